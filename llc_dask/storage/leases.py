"""One writer at a time in a folder, on any storage whose listings are up to date.

A command writes a file of its own in the lease's folder, and then lists it. If it is alone, it
holds the lease. Of two that come at once, at least one sees the other, and steps back.

The holder keeps changing its file. One that stops changing is a killed command's, and is removed.
That needs no agreed clock, and no locks, which buckets and some network disks lack.
"""

import os
import random
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count

from ..errors import JobError, StorageError
from .location import Location

LEASES = ".llc-dask-lease"
_RENEWAL_SECONDS, _STALE_SECONDS, _POLL_SECONDS = 5.0, 30.0, 0.5
_SECONDS_TO_LEAVE = 2  # after a failure or Ctrl-C, which must not wait for storage that is away


class Lease:
    def __init__(self, folder: Location) -> None:
        self.name = os.urandom(16).hex()
        self._folder, self._leases = folder, folder / LEASES
        self._file, self._renewals = self._leases / self.name, count()
        self._seen: dict[tuple[str, bytes], float] = {}  # when each file first had each content

    def check(self) -> None:
        """Call this before publishing: a command that stood still may have lost its lease."""
        if not self._file.info():
            raise JobError(f"Another command has taken {self._folder} over. Run this one again.")

    def try_to_take(self) -> bool:
        if self._has_rivals():
            return False
        self._renew()
        if has_rivals := self._has_rivals():
            self._file.remove()
        return not has_rivals

    def keep_until(self, done: threading.Event) -> None:
        while not done.wait(_RENEWAL_SECONDS):
            with suppress(StorageError):  # the job's own requests will tell
                if self._file.info():
                    self._renew()
        with suppress(StorageError):
            self._file.remove()
        self._leases.remove_if_empty()

    def _renew(self) -> None:
        self._file.write_bytes(f"{_machine()}\n{os.getpid()}\n{next(self._renewals)}".encode())

    def _has_rivals(self) -> bool:
        names = self._leases.listing(skip=lambda name: name[0] == "." or name == self.name).files
        return any(map(self._is_held, names))

    def _is_held(self, name: str) -> bool:
        try:
            content = (self._leases / name).read_bytes()
        except FileNotFoundError:
            return False
        since = self._seen.setdefault((name, content), time.monotonic())
        if is_dead := _has_ended(content) or time.monotonic() - since > _STALE_SECONDS:
            (self._leases / name).remove()
        return not is_dead


@contextmanager
def leased(folder: Location, say: Callable[[str], None]) -> Iterator[Lease]:
    """Wait until no other command writes in `folder`, and keep others waiting meanwhile."""
    lease, done = Lease(folder), threading.Event()
    if not lease.try_to_take():
        say(f"Waiting for another command that writes to {folder}")
        while not lease.try_to_take():
            time.sleep(_POLL_SECONDS * random.uniform(0.5, 1.5))
    (keeper := threading.Thread(target=lease.keep_until, args=[done], daemon=True)).start()
    patience: float | None = _SECONDS_TO_LEAVE
    try:
        yield lease
        patience = None
    finally:
        done.set()
        keeper.join(patience)


def _machine() -> str:
    """Equal only where process ids mean the same. Containers may share a name, and not ids."""
    import psutil

    ids = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return f"{socket.gethostname()} {psutil.boot_time()} {ids}"


def _has_ended(content: bytes) -> bool:
    """Whether the holder was a process of this machine that is gone. Then no one need wait."""
    import psutil

    machine, _, rest = content.decode(errors="replace").partition("\n")
    if machine != _machine() or not (pid := rest.partition("\n")[0]).isdigit():
        return False
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    return True
