"""A chain of runs in one OUT, in which the rerun after some faults is the victim of the next."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from tests.faults.commands import Result
from tests.faults.kinds import BEFORE_THE_RUN, CLIENT_KILLED, MISSED, Kind
from tests.faults.run import Operation, Run
from tests.faults.site import Site

SURVIVED, RESUMED, FAILED = OUTCOMES = ("survived", "clear error, then resumed", "failed")
SECONDS_FOR_A_RUN = 60
MILD_FAULTS_IN_A_RUN = 5
MOST_DRAWS = 30  # a fault that misses so often shows that the hook no longer sees its place


@dataclass
class Trial:
    number: int
    kind: Kind
    command: str
    draws: int = 0
    moment: int = 0  # how many operations at its place go first
    struck_at: str = ""
    outcome: str = ""
    problem: str = ""


@dataclass(frozen=True)
class Clean:
    """What the job does when it is left alone."""

    earlier: Result
    result: Result
    cold: Counter[str]  # operations by place, from an empty cache
    warm: Counter[str]  # and from a full one

    def operations(self, place: str, cached_share: float) -> float:
        return (1 - cached_share) * self.cold[place] + cached_share * self.warm[place]


class Chain:
    def __init__(self, site: Site, clean: Clean, random: Random) -> None:
        self._site, self._clean, self._random = site, clean, random

    def judge(self, trials: list[Trial]) -> Iterator[Trial]:
        """Yield each trial once its outcome is known."""
        waiting, unsettled = trials, []
        while waiting or unsettled:
            if not unsettled:
                # Mostly from a partly filled cache, which is quicker.
                self._site.start_afresh(max(0, self._random.uniform(-0.25, 0.75)))
            run, struck = self._run_with(self._draw(waiting))
            waiting = [trial for trial in waiting if not trial.struck_at]
            unsettled += struck
            if problem := problem_of(run, [t.kind for t in struck], self._clean):
                if not unsettled:
                    raise SystemExit(f"A run that met no fault {problem}")
                for trial in struck or unsettled:
                    trial.outcome, trial.problem = FAILED, problem
                    yield trial
                # Earlier faults can no longer be shown to be harmless, so they are drawn again.
                for trial in unsettled:
                    if trial.outcome != FAILED:
                        trial.struck_at = ""
                        waiting.append(trial)
                unsettled = []
                continue
            blamed = [trial for trial in struck if trial.kind.stops] or struck
            for trial in struck:
                trial.outcome = RESUMED if run.client.returncode and trial in blamed else SURVIVED
            if run.client.returncode == 0:
                yield from unsettled
                unsettled = []

    def _draw(self, waiting: list[Trial]) -> list[Trial]:
        """Choose the next run's faults and their moments."""
        share = self._site.cached_share()
        stopping = [trial for trial in waiting if trial.kind.stops][:1]
        mild = [trial for trial in waiting if not trial.kind.stops]
        # Only the last run's mild faults may be many, or each miss would cost a run.
        mild = mild[:MILD_FAULTS_IN_A_RUN] if stopping else mild
        stop = self._random.random() if stopping else 1
        for trial in [*mild, *stopping]:
            trial.draws += 1
            if trial.draws > MOST_DRAWS:
                raise SystemExit(f"Fault {trial.number} ({trial.kind.name}) never struck.")
            progress = stop if trial.kind.stops else self._random.uniform(0, stop)
            trial.moment = int(progress * self._clean.operations(trial.kind.place, share))
        return [*mild, *stopping]

    def _run_with(self, armed: list[Trial]) -> tuple[Run, list[Trial]]:
        """Run the job, and tell which of the faults struck."""

        def strike(trial: Trial, file: Path) -> int | None:
            error_number = trial.kind.strike(run, file, self._random)
            if error_number is not MISSED:
                trial.struck_at = str(file).removeprefix(f"{self._site.root}/")
            return error_number

        def answer(run: Run, operation: Operation) -> int:
            places = run.places_of(operation)
            for trial in armed:
                place = trial.kind.place
                is_due = (
                    not trial.struck_at and place in places and run.passed[place] > trial.moment
                )
                if is_due and (error_number := strike(trial, operation.path)) is not MISSED:
                    return error_number
            return 0

        run = Run(self._site)
        for trial in armed:
            if trial.kind.place == BEFORE_THE_RUN and (files := self._site.cached_files()):
                strike(trial, self._random.choice(files))
        run.carry_out(SECONDS_FOR_A_RUN, answer)
        self._site.end_outages()
        return run, [trial for trial in armed if trial.struck_at]


def problem_of(run: Run, struck: list[Kind], clean: Clean) -> str:
    """What was wrong with the way that `run` ended, if anything."""
    status, lines = run.client.returncode, run.output.strip().splitlines()
    last_words = lines[-1] if lines else "no output"
    if run.overran:
        return f"did not end in time: {last_words}"
    if run.lingered:
        return "left processes running"
    if "Traceback" in run.output:
        return f"showed a traceback: {last_words}"
    if not run.site.has_their_files():
        return "removed a file of the user's"
    result = run.site.result()
    if run.rival and run.rival.wait():
        return f"made the second command fail: {(run.site.root / 'rival').read_text()[-300:]}"
    if run.rival or status == 0:
        if result != clean.result and not (run.rival and result == clean.earlier):
            return "left a wrong or missing result"
    elif not all(
        part in (old, new) or (part is None and run.site.command.is_withdrawn)
        for part, old, new in zip(result, clean.earlier, clean.result, strict=True)
    ):
        return "spoilt the earlier result"
    if status == 0:
        return ""
    if not any(status in kind.statuses for kind in struck):
        return f"ended with status {status}: {last_words}"
    was_killed = status in CLIENT_KILLED.statuses
    if not was_killed and not any(line.startswith("Error: ") for line in lines):
        return f"failed without a clear error: {last_words}"
    return ""
