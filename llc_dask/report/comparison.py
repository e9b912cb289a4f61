"""Variants that ran on the same splits, each set beside the first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..datasets.files import some_of
from ..job import Job
from ..options import as_typed, flatten
from ..storage.tables import csv_bytes
from .files import json_bytes, library_versions
from .intervals import LEVEL, Answers, Interval, holm, paired_p_value
from .outcome import Outcome, StageRecord, deviation_of
from .rendering import bounds, shell_line

FORMAT_VERSION = 1
NAMES = ("comparison.json", "comparison.csv", "skipped.csv")


class Tested(NamedTuple):
    """A variant's answers, and for each its split and image."""

    answers: Answers
    splits: np.ndarray
    paths: list[str]


@dataclass(frozen=True)
class Variant:
    """What a comparison keeps of one run."""

    changes: dict[str, str]  # the varied keys, with their values as typed
    scores: list[float]  # each split's mean per-class accuracy
    mean: float
    interval: Interval
    validation_accuracy: float | None
    accuracy: float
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
        return cls(
            changes,
            [split.mean_class_accuracy or 0.0 for split in outcome.splits],
            outcome.mean_class_accuracy or 0.0,
            outcome.interval or (0.0, 1.0),
            outcome.validation_accuracy,
            outcome.accuracy or 0.0,
            outcome.per_class_accuracy,
            len(outcome.splits[0].train),
            len(outcome.splits[0].test),
            outcome.stages,
            outcome.model.settings.model_dump(mode="json"),
            outcome.repeats,
            Tested(
                outcome.answers,
                np.repeat(range(len(outcome.splits)), [len(one.test) for one in outcome.splits]),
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
        answers, right = first.tested.answers, self.tested.answers.right[mine[shared]]
        columns = answers.right, answers.labels, answers.rounds, answers.units
        theirs = Answers(*(column[shared] for column in columns))
        gain = theirs.weights(by_class=True) @ (1.0 * right - theirs.right)
        return float(gain), paired_p_value(right, theirs)


@dataclass(frozen=True)
class Comparison:
    job: Job  # before any variation
    vary: dict[str, list[str]]
    variants: Sequence[Variant]

    @property
    def notes(self) -> list[str]:
        """Every variant's, each once. One that holds for only some variants names them."""
        sayers = defaultdict(list)
        for variant in self.variants:
            for note in variant.notes:
                sayers[note].append(variant.name)
        return [
            note if len(names) == len(self.variants) else f"With {some_of(names)}: {note}"
            for note, names in sayers.items()
        ]

    @property
    def other_changes(self) -> list[str]:
        """A sentence for each variant that differs from the first in more than was varied."""
        changes = ((one.name, one.other_changes(self.variants[0])) for one in self.variants)
        return [
            f"{name} also differs from the first row in {', '.join(map('='.join, its.items()))}."
            for name, its in changes
            if its
        ]

    @property
    def skipped(self) -> list[tuple[str, str]]:
        """Path and reason, for the images that any variant skipped."""
        return sorted(dict(row for variant in self.variants for row in variant.skipped).items())

    def command(self) -> list[str]:
        words = self.job.command("compare")
        if "--splits" not in words and not self.job.folds:
            words += ["--splits", str(self.job.splits)]
        for key, values in self.vary.items():
            words += ["--vary", f"{key}={','.join(values)}"]
        return words

    @property
    def is_validated(self) -> bool:
        return all(variant.validation_accuracy is not None for variant in self.variants)

    @property
    def winner(self) -> Variant:
        """The best on the validation images, or else the test images. A tie goes to the first."""
        if self.is_validated:
            return max(self.variants, key=lambda variant: variant.validation_accuracy or 0)
        return max(self.variants, key=lambda variant: variant.mean)

    @property
    def choice_in_words(self) -> str:
        if self.is_validated:
            return "The winner was chosen on the validation images."
        return "The winner was chosen on the test images, so its score there flatters it."

    def winning_command(self) -> list[str]:
        """The arguments that train the winner, from the stages that this comparison cached."""
        out = self.job.out.rstrip("/")
        places = {"out": f"{out}/winner", "cache": self.job.cache or f"{out}/cache", "splits": 1}
        return self.job.changed(self.winner.changes).model_copy(update=places).command()

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        first = self.variants[0]
        gains, p_values = zip(*(variant.paired(first) for variant in self.variants), strict=True)
        return [
            {
                "variant": variant.name,
                "mean_class_accuracy": variant.mean,
                "mean_class_accuracy_std": variant.deviation,
                "difference": gain,
                "difference_std": deviation_of(variant.differences(first)),
                "verdict": None if p_value is None else _verdict(gain, p_value),
                "accuracy": variant.accuracy,
                "p_value": p_value,
            }
            for variant, gain, p_value in zip(
                self.variants, gains, [None, *holm(p_values[1:])], strict=True
            )
        ]

    def files(self) -> dict[str, bytes]:
        rows = list(zip(self.rows, self.variants, strict=True))
        document = {
            "format_version": FORMAT_VERSION,
            "job": self.job.model_dump(mode="json"),
            "vary": self.vary,
            "versions": library_versions(),
            "notes": self.notes,
            "winner": self.winner.name,
            "images": {"skipped": len(self.skipped), "ignored": self.variants[0].ignored},
            "variants": [
                row
                | {k: v for k, v in vars(variant).items() if k not in ("tested", "mean")}
                | {"stages": list(map(vars, variant.stages)), "skipped": len(variant.skipped)}
                | {"other_changes": variant.other_changes(self.variants[0])}
                for row, variant in rows
            ],
        }
        table = [
            {key: value for key, value in row.items() if key != "p_value"}
            | {f"{stage}_seconds": seconds for stage, seconds in stage_work(one).items()}
            | dict(zip(("interval_low", "interval_high"), one.interval, strict=True))
            | {"p_value": row["p_value"], "validation_accuracy": one.validation_accuracy}
            for row, one in rows
        ]
        return {
            "comparison.csv": csv_bytes(list(table[0]), [list(row.values()) for row in table]),
            "comparison.json": json_bytes(document),
            "skipped.csv": csv_bytes(["path", "reason"], self.skipped),
        }

    def summary(self) -> str:
        first = self.variants[0]
        lines = [
            ["variant", "accuracy", "95% interval", "difference", *stage_work(first), "verdict"]
        ]
        for row, variant in zip(self.rows, self.variants, strict=True):
            lines.append(
                [
                    variant.name,
                    f"{variant.mean:.1%}",
                    bounds(variant.interval),
                    "" if variant is first else f"{100 * row['difference']:+.1f}",
                    *(f"{seconds:.1f}" for seconds in stage_work(variant).values()),
                    row["verdict"] or "baseline",
                ]
            )
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        notes = [
            *self.other_changes,
            "Stages are in seconds of one core for all splits, whether computed now or reused.",
            "Differences and verdicts are against the first row, by a test on the same images.",
            *[f"The {len(first.scores)} repeats share the given split, with other seeds."]
            * (first.repeats == "seeds" and len(first.scores) > 1),
            self.choice_in_words,
        ]
        counts = (
            f"{len(first.per_class_accuracy)} classes; {len(self.skipped):,} images skipped, "
            f"{first.ignored:,} ignored."
        )
        closing = [
            f"Results are in {self.job.out}",
            f"To train the winner, {self.winner.name}:",
            shell_line(self.winning_command()),
        ]
        opening = [*self.notes, counts, ""]
        return "\n".join([*opening, *table, "", *notes, *closing])


def _verdict(gain: float, p_value: float) -> str:
    return "no clear difference" if p_value >= LEVEL else "better" if gain > 0 else "worse"


def stage_work(variant: Variant) -> dict[str, float]:
    """What each stage cost. On the clock, a variant that reused a stage would look faster."""
    return {s.name: s.work_seconds for s in variant.stages if s.name not in ("catalogue", "split")}
