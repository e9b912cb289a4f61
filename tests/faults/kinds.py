"""The kinds of fault: where each waits, and what it does there."""

import errno
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random

import psutil

from tests.faults.run import Run

BEFORE_THE_RUN = "before the run"
MISSED = None


@dataclass(frozen=True)
class Kind:
    name: str
    place: str  # one of `Run.places_of`, or `BEFORE_THE_RUN`
    # Given the file at hand. Returns the error number for its operation, 0 for none, or `MISSED`.
    strike: Callable[[Run, Path, Random], int | None]
    per_chain: int = 1
    stops: bool = False  # likely to end the run, so a run gets only one such fault
    statuses: tuple[int, ...] = (1,)  # with which it may end the run
    but_in: tuple[str, ...] = ()  # the commands that it does not strike


def kill(role: str, run: Run, file: Path, random: Random) -> int | None:
    if not (candidates := run.processes(role)):
        return MISSED
    try:
        random.choice(candidates).kill()
    except psutil.NoSuchProcess:
        return MISSED
    return 0


def start_rival(run: Run, file: Path, random: Random) -> int:
    run.start_rival()
    return 0


def start_rival_and_kill(run: Run, file: Path, random: Random) -> int:
    run.start_rival()
    run.client.kill()
    return 0


def fail_once(run: Run, file: Path, random: Random) -> int:
    return random.choice([errno.EIO, errno.ESTALE, errno.ETIMEDOUT])


def fail_for_good(run: Run, file: Path, random: Random) -> int:
    run.lasting_errors |= dict.fromkeys(["read", "write", "move", "remove"], errno.EIO)
    return errno.EIO


def fill_disk(run: Run, file: Path, random: Random) -> int:
    if not run.site.has_small_disk:
        run.lasting_errors["write"] = errno.ENOSPC
        return errno.ENOSPC
    with run.site.ballast.open("wb", buffering=0) as ballast:
        try:
            while True:
                ballast.write(bytes(shutil.disk_usage(ballast.name).free + 1))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    return 0


def damage(how: str, run: Run, file: Path, random: Random) -> int | None:
    try:
        content = bytearray(file.read_bytes())
    except FileNotFoundError:
        return MISSED
    if how == "deleted":
        file.unlink(missing_ok=True)
        return 0
    if not content or run.site.ballast.exists():  # a full disk might not take the file back
        return MISSED
    position = random.randrange(len(content))
    if how == "truncated":
        del content[position:]
    else:
        content[position] ^= 1 << random.randrange(8)
    file.write_bytes(content)
    return 0


def damage_somehow(run: Run, file: Path, random: Random) -> int | None:
    return damage(random.choice(DAMAGES), run, file, random)


DAMAGES = ("deleted", "truncated", "bit-flipped")
CLIENT_KILLED = Kind("client killed", "storage", partial(kill, "client"), 2, True, statuses=(-9,))
KINDS = [
    Kind("worker killed", "storage", partial(kill, "worker"), per_chain=4),
    Kind("foreman killed", "storage", partial(kill, "foreman"), stops=True),
    CLIENT_KILLED,
    # One file is replaced in a single step.
    replace(
        CLIENT_KILLED,
        name="client killed in publishing",
        place="move",
        per_chain=1,
    ),
    Kind("two commands at once", "storage", start_rival, stops=True),
    Kind("two at once, the first killed", "storage", start_rival_and_kill, 1, True, (-9,)),
    Kind("transient storage error", "storage", fail_once, per_chain=3),
    Kind("lasting storage error", "storage", fail_for_good, stops=True),
    # A job that is seen not to fit is refused, with status 2.
    Kind("full disk", "write", fill_disk, stops=True, statuses=(1, 2)),
    *(
        Kind(f"cache file {how} before a run", BEFORE_THE_RUN, partial(damage, how))
        for how in DAMAGES
    ),
    *(
        Kind(f"cache file {how} during a run", "cache read", partial(damage, how))
        for how in DAMAGES
    ),
    Kind("compiled code damaged", "code load", damage_somehow),
    # The other commands rightly give another result, which names the image as skipped.
    Kind(
        "image vanishes and returns",
        "image read",
        partial(damage, "deleted"),
        stops=True,
        but_in=("encode", "predict", "index"),
    ),
]
