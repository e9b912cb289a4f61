"""Variants that ran on the same splits, each set beside the first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..images.files import some_of
from ..job import Job
from ..storage.tables import csv_bytes
from .files import json_bytes, library_versions
from .outcome import Outcome, StageRecord, deviation_of, mean_of
from .rendering import shell_line
from .summary import untested_note

FORMAT_VERSION = 1
NAMES = ("comparison.json", "comparison.csv", "skipped.csv")
LEAST_SPLITS = 3  # for a verdict


@dataclass(frozen=True)
class Variant:
    """What a comparison keeps of one run."""

    changes: dict[str, str]  # the varied keys, with their values as typed
    scores: list[float]  # each split's mean per-class accuracy
    accuracy: float
    per_class_accuracy: dict[str, float | None]
    train_images: int
    test_images: int
    stages: list[StageRecord]
    settings: dict[str, Any]
    notes: tuple[str, ...] = ()
    skipped: Sequence[tuple[str, str]] = ()  # path and reason
    ignored: int = 0

    @classmethod
    def of(cls, changes: dict[str, str], outcome: Outcome) -> "Variant":
        return cls(
            changes,
            [split.mean_class_accuracy or 0.0 for split in outcome.splits],
            outcome.accuracy or 0.0,
            outcome.per_class_accuracy,
            len(outcome.splits[0].train),
            len(outcome.splits[0].test),
            outcome.stages,
            outcome.model.settings.model_dump(mode="json"),
            (*outcome.notes, *untested_note(outcome)),
            outcome.skipped,
            outcome.ignored,
        )

    @property
    def name(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.changes.items())

    @property
    def mean(self) -> float:
        return mean_of(self.scores) or 0.0

    @property
    def deviation(self) -> float:
        return deviation_of(self.scores) or 0.0

    def differences(self, first: "Variant") -> list[float]:
        """From `first`, split by split."""
        return [mine - theirs for mine, theirs in zip(self.scores, first.scores, strict=True)]

    def verdict(self, first: "Variant") -> str | None:
        """A difference counts only if it exceeds the sum of the two sample deviations."""
        if self is first or len(self.scores) < LEAST_SPLITS:
            return None
        if abs(self.mean - first.mean) <= self.deviation + first.deviation:
            return "no clear difference"
        return "better" if self.mean > first.mean else "worse"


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
    def skipped(self) -> list[tuple[str, str]]:
        """Path and reason, for the images that any variant skipped."""
        return sorted(dict(row for variant in self.variants for row in variant.skipped).items())

    def command(self) -> list[str]:
        words = self.job.command("compare")
        if "--splits" not in words:
            words += ["--splits", str(self.job.splits)]
        for key, values in self.vary.items():
            words += ["--vary", f"{key}={','.join(values)}"]
        return words

    @property
    def winner(self) -> Variant:
        """The one with the highest mean; a tie goes to the earlier."""
        return max(self.variants, key=lambda variant: variant.mean)

    def winning_command(self) -> list[str]:
        """The arguments that train the winner, from the stages that this comparison cached."""
        out = self.job.out.rstrip("/")
        places = {"out": f"{out}/winner", "cache": self.job.cache or f"{out}/cache", "splits": 1}
        return self.job.changed(self.winner.changes).model_copy(update=places).command()

    def rows(self) -> list[dict[str, Any]]:
        first = self.variants[0]
        return [
            {
                "variant": variant.name,
                "mean_class_accuracy": variant.mean,
                "mean_class_accuracy_std": variant.deviation,
                "difference": mean_of(variant.differences(first)),
                "difference_std": deviation_of(variant.differences(first)),
                "verdict": variant.verdict(first),
                "accuracy": variant.accuracy,
            }
            for variant in self.variants
        ]

    def files(self) -> dict[str, bytes]:
        rows = list(zip(self.rows(), self.variants, strict=True))
        document = {
            "format_version": FORMAT_VERSION,
            "job": self.job.model_dump(mode="json"),
            "vary": self.vary,
            "versions": library_versions(),
            "notes": self.notes,
            "images": {"skipped": len(self.skipped), "ignored": self.variants[0].ignored},
            "variants": [
                row
                | vars(variant)
                | {"stages": list(map(vars, variant.stages)), "skipped": len(variant.skipped)}
                for row, variant in rows
            ],
        }
        table = [row | {f"{k}_seconds": v for k, v in stage_work(one).items()} for row, one in rows]
        return {
            "comparison.csv": csv_bytes(list(table[0]), [list(row.values()) for row in table]),
            "comparison.json": json_bytes(document),
            "skipped.csv": csv_bytes(["path", "reason"], self.skipped),
        }

    def summary(self) -> str:
        first = self.variants[0]
        lines = [["variant", "accuracy %", "difference", *stage_work(first), "verdict"]]
        for row, variant in zip(self.rows(), self.variants, strict=True):
            difference = f"{100 * row['difference']:+.1f} ± {100 * row['difference_std']:.1f}"
            lines.append(
                [
                    variant.name,
                    f"{100 * variant.mean:.1f} ± {100 * variant.deviation:.1f}",
                    "" if variant is first else difference,
                    *(f"{seconds:.1f}" for seconds in stage_work(variant).values()),
                    row["verdict"] or "",
                ]
            )
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        notes = [
            "Stages are in seconds of one core for all splits, whether computed now or reused."
        ]
        if len(first.scores) < LEAST_SPLITS:
            notes.append(f"A verdict needs at least {LEAST_SPLITS} splits.")
        counts = (
            f"{len(first.per_class_accuracy)} classes; {len(self.skipped):,} images skipped, "
            f"{first.ignored:,} ignored."
        )
        closing = [
            f"Results are in {self.job.out}",
            f"To train the one that scored highest, {self.winner.name}:",
            shell_line(self.winning_command()),
        ]
        opening = [*self.notes, counts, ""]
        return "\n".join([*opening, *table, "", *notes, *closing])


def stage_work(variant: Variant) -> dict[str, float]:
    """What each stage cost. On the clock, a variant that reused a stage would look faster."""
    return {s.name: s.work_seconds for s in variant.stages if s.name not in ("catalogue", "split")}
