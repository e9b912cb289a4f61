"""`predict`: a saved model's best classes for each image, as CSV."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ..cache.partitions import Partition
from ..errors import UserError
from ..images.files import ImageFile
from ..method.model import NO_PROBABILITIES, Model
from ..progress import Progress
from ..stages.apply import Scored, key_of_model, score_partition, workspace_for
from ..storage.location import Location
from ..storage.outputs import check_replaceable
from ..storage.tables import csv_bytes, in_decimals
from .application import open_application
from .sorting import Sorter

HEADER = ("path", "predicted", "score", "error", "probability")
BLANK = "the image is blank"
_SIGNATURE = b"path,predicted,score,error"
_PARTITIONS_IN_A_WAVE = 8  # for each worker; rows are printed a wave at a time


class Answer(NamedTuple):
    """A row of the table, after the path."""

    predicted: str | None = None
    score: str = ""
    error: str = ""
    probability: str = ""


@dataclass(frozen=True)
class Answering:
    classes: Sequence[str]
    min_probability: float

    def answers(self, *best: Sequence) -> list[Answer]:
        """From one image's row in each array of `Best`."""
        answers = []
        for number, score, chance in zip(*best, strict=True):
            shown, probability = in_decimals(score, None if math.isnan(chance) else chance)
            is_unsure = float(probability or 1) < self.min_probability
            answers.append(
                Answer(None if is_unsure else self.classes[number], shown, "", probability)
            )
        return answers

    def of_partition(self, scored: Scored) -> Iterator[list[Answer]]:
        rows = zip(*scored.best, strict=True)
        for found in scored.surveyed.findings:
            if isinstance(found, str):
                yield [Answer(error=found)]
            else:
                best = next(rows)
                yield [Answer(error=BLANK)] if found.is_blank else self.answers(*best)


def predict(
    model: Model,
    sources: Sequence[str],
    out: str | None,
    show: Callable[[bytes], None],
    progress: Progress,
    *,
    top: int = 1,
    min_probability: float = 0,
    sort_into: str | None = None,
    **cluster: Any,
) -> bool:
    """Write the table to `out`, or else `show` it as it comes. Return whether all could be read."""
    head, target = model.classifier, Location.of(out) if out else None
    if head.temperature is None:
        if min_probability:
            raise UserError(NO_PROBABILITIES)
        progress.say(NO_PROBABILITIES)
    if target:
        check_replaceable(target, _SIGNATURE)
    answering = Answering(head.classes, min_probability)
    sorter = Sorter(Location.of(sort_into), head.classes) if sort_into else None
    exclude = [sorter.folder] if sorter else []
    with open_application(sources, target, progress, exclude=exclude, **cluster) as job:
        crew, count = job.crew, len(job.partitions)
        space = workspace_for(model.embedding, job.cache, keeps_features=False)
        task = partial(score_partition, space, key_of_model(model) if target else "", top)
        shared, table, surveyed = crew.held(model), [csv_bytes(HEADER, [])], []
        size = count if target else _PARTITIONS_IN_A_WAVE * max(1, crew.count())
        with crew.stage("predict") if count > 1 else nullcontext():
            for wave in crew.parts(-(-count // size)):
                part = slice(wave * size, (wave + 1) * size)
                results = crew.map(
                    task, job.partitions[part], shared, after_crash=Partition.suspected
                )
                for images, scored in zip(job.groups[part], results, strict=True):
                    answered = list(zip(images, answering.of_partition(scored), strict=True))
                    rows = ((image.path, *one) for image, its in answered for one in its)
                    table.append(csv_bytes([], rows))
                    surveyed.append(scored.surveyed)
                    if sorter:
                        _sort(sorter, answered)
                while table and not target:
                    show(table.pop(0))
        job.tell_remarks(surveyed)
        if sorter:
            progress.say(f"Copied the images into the folders of {sorter.folder}")
        if target:
            target.write_bytes(b"".join(table))
            progress.say(f"Wrote the predictions to {target}")
    return all(len(one.readable) == len(one.findings) for one in surveyed)


def _sort(sorter: Sorter, answered: Sequence[tuple[ImageFile, list[Answer]]]) -> None:
    for image, (best, *_) in answered:
        if best.error in ("", BLANK):
            sorter.copy(image, best.predicted)
