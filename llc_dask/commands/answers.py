"""From a partition's scores to its rows of `predict`'s table."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple

from ..cache.blocks import Block, Payload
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
_FOLDERS: dict[str, list[Folder]] = {DOUBTED: [UNSURE], STRANGE: [NOVEL], UNREAD: []}


class Answers(NamedTuple):
    """Of a partition. Each list has an entry for each image."""

    rows: list[list[Row]] | Block  # or the block that holds them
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

    def answer(self, cache: Location | None, images: Sequence[ImageFile], model: Model) -> Answers:
        """With a `cache`, the rows are left there for the worker that writes the table."""
        score = partial(tile_partition, self.tiling) if self.tiling else score_partition
        scored, head = (
            score(cache, model.key if cache else "", self.top, images, model),
            model.classifier,
        )
        tiles: list[tuple[int, Region | None]] = [(0, Region(*tile)) for tile in scored.tiles]
        places = tiles or [(number, image.region) for number, image in enumerate(images)]
        names, scored_rows = scored.best.names(head.classes, self.min_probability), count()
        rows: list[list[Row]] = [[] for _ in images]
        folders, counts = list[Sequence[Folder]](), Counter[str]()
        for (number, region), error in zip(places, scored.errors, strict=True):
            row = next(scored_rows) if error in ("", BLANK) else -1
            if error:
                its, verdict = [{"error": error}], DOUBTED if error == BLANK else UNREAD
            else:
                its, verdict = self._rows(head, scored.best, row, names[row])
            place = {"path": images[number].file_path} | (region._asdict() if region else {})
            rows[number] += (place | one for one in its)
            counts[verdict] += 1
            if verdict == CLASSIFIED:
                folders.append(names[row].split(BAR) if head.is_multilabel else [names[row]])
            else:
                folders.append(_FOLDERS[verdict])
        if not cache:
            return Answers(rows, folders, scored.remarks, counts)
        # Never reused: an image that could not be had this time must be tried again.
        block = Block(cache, "rows", os.urandom(16).hex())
        block.ensure(lambda: Payload({"rows": rows}))
        return Answers(block, folders, scored.remarks, counts)

    def _rows(self, head: Head, best: Best, row: int, given: str) -> tuple[list[Row], str]:
        """One for each of the top classes. Alone, it holds all the labels that are `given`."""
        novelty, rows = _rounded(best.novelty[row], "novelty"), []
        is_novel = (novelty or 0) > self.max_novelty
        for number, score, chance in zip(*(column[row] for column in best[:3]), strict=True):
            probability = _rounded(chance, "probability")
            is_unsure = probability is not None and probability < self.min_probability
            name = given if head.is_multilabel and self.top == 1 else head.classes[number]
            figures = {
                "score": _rounded(score, "score"),
                "probability": probability,
                "novelty": novelty,
            }
            rows.append({"predicted": None if is_novel or is_unsure else name} | figures)
        if is_novel:
            return rows, STRANGE
        return rows, CLASSIFIED if given and rows[0]["predicted"] else DOUBTED


def _rounded(number: float, column: str) -> float | None:
    return None if math.isnan(number) else round(float(number), PLACES[column])
