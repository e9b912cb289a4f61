"""One run of a comparison, set beside the first."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..errors import UserError
from ..options import as_typed, flatten
from .intervals import Answers, Interval
from .outcome import Outcome, StageRecord
from .rankings import Rankings
from .split_outcome import deviation_of


class Tested(NamedTuple):
    """A variant's answers, and for each its split and image."""

    answers: Answers | Rankings
    splits: np.ndarray
    paths: list[str]


@dataclass(frozen=True)
class Variant:
    """What a comparison keeps of one run."""

    changes: dict[str, str]  # the varied keys, with their values as typed
    metric: str  # what the next three are of
    scores: list[float]  # each split's
    mean: float
    interval: Interval
    validation_accuracy: float | None
    accuracy: float | None
    per_class_accuracy: dict[str, float | None]
    train_images: int
    test_images: int
    stages: list[StageRecord]
    settings: dict[str, Any]
    repeats: str  # what the `scores` are of
    tested: Tested = field(repr=False)
    notes: tuple[str, ...] = ()
    skipped: Sequence[tuple[str, str]] = ()  # path and reason
    ignored: int = 0

    @classmethod
    def of(cls, changes: dict[str, str], outcome: Outcome) -> "Variant":
        if outcome.score is None or outcome.interval is None:
            raise UserError(f"There is nothing to compare. {outcome.why_no_score}")
        return cls(
            changes,
            outcome.metric,
            [score or 0.0 for score in outcome.split_scores],
            outcome.score,
            outcome.interval,
            outcome.validation_accuracy,
            outcome.accuracy,
            outcome.per_class_accuracy,
            len(outcome.splits[0].train),
            len(outcome.splits[0].test),
            outcome.stages,
            outcome.model.settings.model_dump(mode="json"),
            outcome.repeats,
            Tested(
                outcome.answers if outcome.has_accuracy else outcome.rankings,
                outcome.split_numbers,
                [one.image.path for one in outcome.tested],
            ),
            (*outcome.warnings, *outcome.notes),
            outcome.skipped,
            outcome.ignored,
        )

    @property
    def name(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.changes.items())

    @property
    def deviation(self) -> float:
        return deviation_of(self.scores) or 0.0

    def differences(self, first: "Variant") -> list[float]:
        """From `first`, split by split."""
        return [mine - theirs for mine, theirs in zip(self.scores, first.scores, strict=True)]

    def other_changes(self, first: "Variant") -> dict[str, str]:
        """Its settings that differ from those of `first`, beside the keys that were varied."""
        mine, theirs = flatten(self.settings), flatten(first.settings)
        channels = list(self.settings["channels"])
        changed = {}
        if channels != list(first.settings["channels"]):
            changed["channels"] = "+".join(channels)
        for key in [key for key in mine if mine[key] != theirs.get(key, mine[key])]:
            # A key that is the same in every channel is named once, as it would be typed.
            plain = key.split(".", 2)[-1] if key.startswith("channels.") else key
            is_shared = all(mine.get(f"channels.{name}.{plain}") == mine[key] for name in channels)
            if not {key, plain} & self.changes.keys():
                changed[plain if is_shared else key] = as_typed(mine[key])
        return {key: value for key, value in changed.items() if key not in self.changes}

    def paired(self, first: "Variant") -> tuple[float, float]:
        """Its gain over `first` on the images that both tested, and the p-value of that."""
        rows = {key: row for row, key in enumerate(zip(*self.tested[1:], strict=True))}
        mine = np.array([rows.get(key, -1) for key in zip(*first.tested[1:], strict=True)])
        if not (shared := mine >= 0).any():
            return self.mean - first.mean, 1.0
        theirs: Any = first.tested.answers[shared]
        return self.tested.answers[mine[shared]].gain_over(theirs)
