"""From a partition's scores to its rows of `predict`'s table."""

import json
import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from ..datasets.files import BAR, ImageFile
from ..datasets.survey import BLANK
from ..decoding.regions import Region, Tiling
from ..formats.predictions import PLACES, Row
from ..method.model import Model
from ..storage.location import Location
from ..svm.head import Best, Head
from .scoring import score_partition, tile_partition
from .sorting import NOVEL, UNSURE, Folder

VERDICTS = CLASSIFIED, DOUBTED, STRANGE, UNREAD = "with a class", "unsure", "novel", "unreadable"


class Answers(NamedTuple):
    """Of a partition. Each list has an entry for each image."""

    rows: list[list[Row]] | Location  # or the file that holds them
    folders: list[Sequence[Folder]]  # to sort it into
    remarks: list[str]  # what the decoder left out
    counts: Counter[str]  # of the images or tiles, by verdict


@dataclass(frozen=True)
class Question:
    """All that decides an image's rows, besides the image and the model."""

    top: int
    min_probability: float
    max_novelty: float
    tiling: Tiling | None

    def answer(
        self,
        cache: Location | None,
        staging: Location | None,
        images: Sequence[ImageFile],
        model: Model,
    ) -> Answers:
        """With `staging`, the rows are left there for the worker that writes the table."""
        arguments = cache, model.key if cache else "", self.top, images, model
        scored = (
            tile_partition(self.tiling, *arguments) if self.tiling else score_partition(*arguments)
        )
        places = [(0, Region(*tile)) for tile in scored.tiles]
        places_of_images = [(number, image.region) for number, image in enumerate(images)]
        names = scored.best.names(model.classifier.classes, self.min_probability)
        rows: list[list[Row]] = [[] for _ in images]
        folders, counts, scored_rows = list[Sequence[Folder]](), Counter[str](), count()
        for (number, region), error in zip(places or places_of_images, scored.errors, strict=True):
            row = next(scored_rows) if error in ("", BLANK) else -1
            if error:
                its, verdict = [{"error": error}], DOUBTED if error == BLANK else UNREAD
            else:
                its, verdict = self._rows(model.classifier, scored.best, row, names[row])
            place = {"path": images[number].file_path} | (region._asdict() if region else {})
            rows[number] += (place | one for one in its)
            counts[verdict] += 1
            if verdict == CLASSIFIED:
                folders.append(
                    names[row].split(BAR) if model.classifier.is_multilabel else [names[row]]
                )
            else:
                folders.append({DOUBTED: [UNSURE], STRANGE: [NOVEL]}.get(verdict, []))
        if staging:
            (file := staging / os.urandom(8).hex()).write_bytes(json.dumps(rows).encode())
        return Answers(file if staging else rows, folders, scored.remarks, counts)

    def _rows(self, head: Head, best: Best, row: int, given: str) -> tuple[list[Row], str]:
        """One for each of the top classes. Alone, it holds all the labels that are `given`."""
        novelty, rows = _rounded(best.novelty[row], "novelty"), []
        is_novel, is_joined = (
            (novelty or 0) > self.max_novelty,
            head.is_multilabel and self.top == 1,
        )
        for number, score, chance in zip(*(column[row] for column in best[:3]), strict=True):
            probability = _rounded(chance, "probability")
            is_unsure = probability is not None and probability < self.min_probability
            name = None if is_novel or is_unsure else given if is_joined else head.classes[number]
            figures = {"score": _rounded(score, "score"), "probability": probability}
            rows.append({"predicted": name, "novelty": novelty} | figures)
        return rows, STRANGE if is_novel else CLASSIFIED if given and rows[0][
            "predicted"
        ] else DOUBTED


def _rounded(number: float, column: str) -> float | None:
    return None if math.isnan(number) else round(float(number), PLACES[column])
