"""Seeded random faults on tiny jobs, through the real `run`, `encode`, `predict --out` and `index`.

    python -m tests.faults [--faults 1000] [--seed 0] [--only NUMBERS]

A fault strikes at a random one of the job's file operations, and is drawn again if the run ends
first. Cache files, compiled code and images are damaged just as they are about to be read; a cache
file that is damaged before a run is any of them. Starting the job costs more than running it, so a
run meets several mild faults and at most one that is likely to stop it, and its rerun meets the
next ones. OUT starts with an earlier result, and files of the user's. This is checked:

- The run that it struck ends within a minute, shows no traceback and leaves no process behind.
- That run succeeds, or it prints "Error: ..." and exits with 1. A full disk may also give 2, and
  a killed client says nothing.
- The same command, with storage, space and images back but no damage mended, is run until it
  succeeds. Each of these runs passes the same checks, and may fail only if a new fault struck it.
- The run that succeeds leaves the clean run's result. One that fails leaves each file as it was
  or as it should be, and an export whole or unopenable. The user's files stay.
- A second command on the same OUT succeeds, and the two leave the whole result of one of them.

An error counts against the run's stopping fault, or against all its faults if none such struck.
A failed check counts against all the faults of the run, or of the runs before if it met none.
The commands take turns, each with a chain of all kinds of fault, and `--only` repeats the whole
chain that holds a number. The seed fixes the draws, but not the order in which two workers reach
their files.

Set NUMBA_CACHE_DIR to a folder of compiled kernels to skip the first compilation. It is copied.
"""

import argparse
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import cycle, repeat
from random import Random

from benchmarks.measuring import print_table
from tests.faults.chain import FAILED, OUTCOMES, Chain, Clean, Trial, problem_of
from tests.faults.commands import COMMANDS, Command
from tests.faults.kinds import KINDS
from tests.faults.run import Operation, Run
from tests.faults.site import Site, temporary_site

CHAIN_OF_KINDS = [kind for kind in KINDS for _ in range(kind.per_chain)]
SECONDS_FOR_A_CLEAN_RUN = 600  # it may have every kernel to compile


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=numbers, metavar="NUMBERS", help="such as 7,112")
    options = parser.parse_args()
    if options.only and not options.only <= set(range(1, options.faults + 1)):
        parser.error(f"--only takes numbers from 1 to {options.faults}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it tidies up

    started, judged = time.monotonic(), []
    with temporary_site() as site:
        if not site.has_small_disk:
            print("No small disk could be mounted, so a full disk is only simulated.")
        cleans: dict[str, Clean] = {}
        for command, trials, random in chains(options.faults, options.seed):
            if options.only and not options.only & {trial.number for trial in trials}:
                continue
            site.command = command
            clean = cleans[command.name] = cleans.get(command.name) or run_clean(site, command)
            for trial in Chain(site, clean, random).judge(trials):
                judged.append(trial)
                print_trial(trial, options.seed, time.monotonic() - started)
    print_summary(judged)
    sys.exit(1 if any(trial.outcome == FAILED for trial in judged) else 0)


def numbers(text: str) -> set[int]:
    return set(map(int, text.split(",")))


def chains(count: int, seed: int) -> Iterator[tuple[Command, list[Trial], Random]]:
    first, commands = 1, cycle(COMMANDS)
    while first <= count:
        command, random = next(commands), Random(f"{seed} {first}")  # so that it can be run alone
        kinds = [kind for kind in CHAIN_OF_KINDS if command.name not in kind.but_in]
        random.shuffle(kinds)
        yield (
            command,
            list(map(Trial, range(first, count + 1), kinds, repeat(command.name))),
            random,
        )
        first += len(kinds)


def run_clean(site: Site, command: Command) -> Clean:
    """Run the job undisturbed, from an empty cache and then from the full one."""

    def keep_full_cache(run: Run, operation: Operation) -> int:
        if operation.verb == "move" and run.passed["move"] == 1:
            site.keep_cache()
        return 0

    earlier = site.make_earlier_result(command)
    cold = Run(site).carry_out(SECONDS_FOR_A_CLEAN_RUN, keep_full_cache)
    result = site.result()
    if cold.client.returncode or None in result or result == earlier:
        sys.exit(f"{cold.output}\nThe clean run gave no result of its own.")
    site.start_afresh(1)
    warm = Run(site).carry_out(SECONDS_FOR_A_CLEAN_RUN, lambda *_: 0)
    if problem := problem_of(warm, [], clean := Clean(earlier, result, cold.passed, warm.passed)):
        sys.exit(f"{warm.output}\nThe clean run {problem}")
    return clean


def print_trial(trial: Trial, seed: int, seconds: float) -> None:
    fault = f"{trial.number} ({trial.command}, {trial.kind.name})"
    print(f"{seconds:4.0f} s  fault {fault}: {trial.outcome}", flush=True)
    if trial.outcome == FAILED:
        print(
            f"FAILED {fault} at {trial.struck_at}: the run {trial.problem} "
            f"[--seed {seed} --only {trial.number}]",
            flush=True,
        )


def print_summary(trials: list[Trial]) -> None:
    groups = {kind.name: [trial for trial in trials if trial.kind is kind] for kind in KINDS}
    groups |= {c.name: [trial for trial in trials if trial.command == c.name] for c in COMMANDS}
    rows = []
    for name, group in (groups | {"all": trials}).items():
        counts = Counter(trial.outcome for trial in group)
        rows.append([name, len(group), *(counts[outcome] for outcome in OUTCOMES)])
    print()
    print_table(["fault", "trials", *OUTCOMES], rows)


if __name__ == "__main__":
    main()
