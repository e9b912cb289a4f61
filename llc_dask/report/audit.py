"""Likely wrong labels and duplicates, as tables and as a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from ..datasets.files import BAR, ImageFile
from ..job import Job
from ..storage.tables import csv_bytes, in_decimals
from ..svm.out_of_fold import OutOfFold
from .files import library_versions
from .rendering import render

NAMES = ("suspects.csv", "duplicates.csv", "skipped.csv", "audit.html")
_SUSPECTS_SHOWN, _SETS_SHOWN, _COPIES_SHOWN = 96, 48, 6


class Suspect(NamedTuple):
    image: ImageFile
    suggested: str  # the best class but its own; or its labels, with the least likely mark changed
    probability: float  # of that class, or that the mark is wrong
    margin: float  # negative if the suggestion is the likelier


def suspects_in(images: Sequence[ImageFile], held_out: OutOfFold) -> list[Suspect]:
    """The likeliest mistake first. `images` has one for each row, and a copy follows its image."""
    targets, scores, rows = held_out.targets, held_out.scores, np.arange(len(held_out.rows))
    marks, chances = targets.marks(), held_out.link.probabilities(scores)
    if targets.is_multilabel:
        chances = np.abs(marks - chances)
        best = chances.argmax(axis=1)
        margins = 1 - 2 * chances[rows, best]
    else:
        best = np.where(marks, -np.inf, scores).argmax(axis=1)
        margins, marks = scores[marks] - scores[rows, best], np.zeros_like(marks)
    marks[rows, best] ^= True
    firsts: dict[str, Suspect] = {}
    for n in np.argsort(held_out.rows):
        image, suggested = images[held_out.rows[n]], BAR.join(compress(targets.classes, marks[n]))
        firsts.setdefault(image.path, Suspect(image, suggested, chances[n, best[n]], margins[n]))
    return sorted(firsts.values(), key=lambda one: (one.margin, one.image.path))


@dataclass(frozen=True)
class Audit:
    job: Job
    suspects: Sequence[Suspect]
    copies: Sequence[Sequence[ImageFile]]
    skipped: Sequence[tuple[str, str]]  # path and reason
    ignored: int
    notes: Sequence[str]

    @cached_property
    def duplicates(self) -> list[Sequence[ImageFile]]:
        """Those under different labels first."""
        return sorted(self.copies, key=lambda images: not _disagree(images))

    @cached_property
    def doubted(self) -> list[Suspect]:
        """Those that another class fits better than their own."""
        return [one for one in self.suspects if one.margin < 0]

    @property
    def is_multilabel(self) -> bool:
        return any(one.image.is_multilabel for one in self.suspects[:1])

    @property
    def pictured(self) -> list[ImageFile]:
        copies = (image for its in self.duplicates[:_SETS_SHOWN] for image in its[:_COPIES_SHOWN])
        shown = [*(one.image for one in self.doubted[:_SUSPECTS_SHOWN]), *copies]
        return list({image.path: image for image in shown}.values())

    def files(self, thumbnails: Mapping[str, str]) -> dict[str, bytes]:
        suspects = (
            (one.image.path, one.image.label, one.suggested, *in_decimals(one.probability))
            for one in self.suspects
        )
        duplicates = (
            (number, image.path, image.label)
            for number, images in enumerate(self.duplicates, start=1)
            for image in images
        )
        page = render(
            "audit.html",
            audit=self,
            suspects=self.doubted[:_SUSPECTS_SHOWN],
            sets=[
                (_disagree(its), its[:_COPIES_SHOWN], len(its))
                for its in self.duplicates[:_SETS_SHOWN]
            ],
            thumbnails=thumbnails,
            versions=library_versions(),
        )
        contents = (
            csv_bytes(["path", "label", "suggested", "probability"], suspects),
            csv_bytes(["group", "path", "label"], duplicates),
            csv_bytes(["path", "reason"], self.skipped),
            page.encode(),
        )
        return dict(zip(NAMES, contents, strict=True))

    def summary(self) -> str:
        others = "Other labels fit" if self.is_multilabel else "Another class fits"
        lines = [
            *self.notes,
            f"{others} {len(self.doubted):,} of {len(self.suspects):,} images better "
            "than their own.",
            f"Sets of duplicates: {len(self.copies):,}, of which "
            f"{sum(map(_disagree, self.copies)):,} are under different labels.",
            f"{len(self.skipped):,} skipped. Results are in {self.job.out}",
        ]
        return "\n".join(lines)


def _disagree(images: Sequence[ImageFile]) -> bool:
    return len({image.label for image in images}) > 1
