"""Seeded random faults on a tiny job, through the real command.

    python -m benchmarks.faults [--faults 300] [--seed 0] [--only NUMBERS]

A fault strikes at a random one of the job's file operations, and is drawn again if the run ends
first. Cache files, compiled code and images are damaged just as they are about to be read; a cache
file that is damaged before a run is any of them. Starting the job costs more than running it, so a
run meets several mild faults and at most one that is likely to stop it, and its rerun meets the
next ones. For each fault, this is checked:

- The run that it struck ends within a minute, shows no traceback and leaves no process behind.
- That run succeeds, or it prints "Error: ..." and exits with 1. A full disk may also give 2, and
  a killed client says nothing.
- The same command, with storage, space and images back but no damage mended, is run until it
  succeeds. Each of these runs passes the same checks, and may fail only if a new fault struck it.
- The run that succeeds writes predictions.csv, and no run writes any but the clean run's bytes.

An error counts against the run's stopping fault, or against all its faults if none such struck.
A failed check counts against all the faults of the run, or of the runs before if it met none.
`--only` repeats the whole chain of twenty that holds a number. The seed fixes the draws, but not
the order in which two workers reach their files.

Set NUMBA_CACHE_DIR to a folder of compiled kernels to skip the first compilation. It is copied.
"""

import argparse
import signal
import sys
import time
from collections import Counter
from random import Random

from benchmarks.fault_chain import FAILED, OUTCOMES, Chain, Clean, Trial, problem_of
from benchmarks.fault_kinds import KINDS
from benchmarks.fault_run import Run
from benchmarks.fault_site import Site, temporary_site
from benchmarks.measuring import print_table

CHAIN_OF_KINDS = [kind for kind in KINDS for _ in range(kind.per_chain)]
SECONDS_FOR_A_CLEAN_RUN = 600  # it may have every kernel to compile


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--faults", type=int, default=300)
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
        clean = run_clean(site)
        for first in range(1, options.faults + 1, len(CHAIN_OF_KINDS)):
            random = Random(f"{options.seed} {first}")  # its own, so that it can be run alone
            kinds = random.sample(CHAIN_OF_KINDS, len(CHAIN_OF_KINDS))
            trials = list(map(Trial, range(first, options.faults + 1), kinds))
            if options.only and not options.only & {trial.number for trial in trials}:
                continue
            for trial in Chain(site, clean, random).judge(trials):
                judged.append(trial)
                print_trial(trial, options.seed, time.monotonic() - started)
    print_summary(judged)
    sys.exit(1 if any(trial.outcome == FAILED for trial in judged) else 0)


def numbers(text: str) -> set[int]:
    return set(map(int, text.split(",")))


def run_clean(site: Site) -> Clean:
    """Run the job undisturbed, from an empty cache and then from the full one."""

    def count_operations(predictions: bytes | None) -> Counter[str]:
        run = Run(site).carry_out(SECONDS_FOR_A_CLEAN_RUN, lambda *_: 0)
        if problem := problem_of(run, [], predictions):
            sys.exit(f"{run.output}\nThe clean run {problem}")
        return run.passed

    cold = count_operations(None)
    site.keep_as_clean()
    predictions = site.predictions.read_bytes()
    return Clean(predictions, cold, count_operations(predictions))


def print_trial(trial: Trial, seed: int, seconds: float) -> None:
    fault = f"{trial.number} ({trial.kind.name})"
    print(f"{seconds:4.0f} s  fault {fault}: {trial.outcome}", flush=True)
    if trial.outcome == FAILED:
        print(
            f"FAILED {fault} at {trial.struck_at}: the run {trial.problem} "
            f"[--seed {seed} --only {trial.number}]",
            flush=True,
        )


def print_summary(trials: list[Trial]) -> None:
    groups = {kind.name: [trial for trial in trials if trial.kind is kind] for kind in KINDS}
    rows = []
    for name, group in (groups | {"all": trials}).items():
        counts = Counter(trial.outcome for trial in group)
        rows.append([name, len(group), *(counts[outcome] for outcome in OUTCOMES)])
    print()
    print_table(["fault", "trials", *OUTCOMES], rows)


if __name__ == "__main__":
    main()
