"""Likely wrong labels and duplicates, as tables and as a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..datasets.files import ImageFile
from ..job import Job
from ..storage.tables import csv_bytes, in_decimals
from ..svm.calibration import probabilities
from ..svm.out_of_fold import OutOfFold
from .files import library_versions
from .rendering import render

NAMES = ("suspects.csv", "duplicates.csv", "skipped.csv", "audit.html")
_SUSPECTS_SHOWN, _SETS_SHOWN, _COPIES_SHOWN = 96, 48, 6


class Suspect(NamedTuple):
    image: ImageFile
    suggested: str  # the best class but its own
    probability: float  # of that class
    margin: float  # its own class's score, less that one's


def suspects_in(
    images: Sequence[ImageFile], classes: Sequence[str], held_out: OutOfFold
) -> list[Suspect]:
    """The likeliest mistake first. `images` has one for each row, and a copy follows its image."""
    rows, others = np.arange(len(held_out.rows)), held_out.scores.copy()
    others[rows, held_out.labels] = -np.inf
    best = others.argmax(axis=1)
    margins = held_out.scores[rows, held_out.labels] - others[rows, best]
    chances = probabilities(held_out.scores, held_out.temperature or 1)[rows, best]
    firsts: dict[str, Suspect] = {}
    for n in np.argsort(held_out.rows):
        image = images[held_out.rows[n]]
        firsts.setdefault(image.path, Suspect(image, classes[best[n]], chances[n], margins[n]))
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
        lines = [
            *self.notes,
            f"Another class fits {len(self.doubted):,} of {len(self.suspects):,} images better "
            "than their own.",
            f"Sets of duplicates: {len(self.copies):,}, of which "
            f"{sum(map(_disagree, self.copies)):,} are under different labels.",
            f"{len(self.skipped):,} skipped. Results are in {self.job.out}",
        ]
        return "\n".join(lines)


def _disagree(images: Sequence[ImageFile]) -> bool:
    return len({image.label for image in images}) > 1
