"""`predict`: a saved model's best classes for each image or tile, as CSV."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ..cluster.workers import Threads
from ..datasets.files import ImageFile
from ..datasets.survey import BLANK, remarks
from ..decoding.regions import Region, Tiling
from ..errors import UserError
from ..method.model import Model
from ..progress import Progress
from ..storage.location import Location
from ..storage.outputs import check_replaceable, check_suffix
from ..storage.tables import csv_bytes, in_decimals
from ..svm.head import NO_PROBABILITIES
from .application import Application, open_application, tell_unread
from .scoring import Scored, key_of_model, score_partition, tile_partition
from .sorting import Sorter

HEADER = ("path", "predicted", "score", "error", "probability")
_SIGNATURE = b"path,predicted,score,error"
_PARTITIONS_IN_A_WAVE = 8  # for each worker; rows are printed a wave at a time


class Answer(NamedTuple):
    """A row of the table, after the path."""

    predicted: str | None = None
    score: str = ""
    error: str = ""
    probability: str = ""


class Answered(NamedTuple):
    image: ImageFile
    region: Sequence[int] | None
    answers: list[Answer]

    @property
    def was_read(self) -> bool:
        return self.answers[0].error in ("", BLANK)

    def rows(self, header: Sequence[str]) -> Iterator[tuple]:
        region: Sequence = self.region or [""] * (len(header) - len(HEADER))
        return ((self.image.file_path, *answer, *region) for answer in self.answers)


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

    def of_partition(self, images: Sequence[ImageFile], scored: Scored) -> Iterator[Answered]:
        places: list = [(images[0], tile) for tile in scored.tiles]
        places = places or [(image, image.region) for image in images]
        rows = zip(*scored.best, strict=True)
        for (image, region), error in zip(places, scored.errors, strict=True):
            best = next(rows) if error in ("", BLANK) else ()
            yield Answered(image, region, [Answer(error=error)] if error else self.answers(*best))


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
    tiling: Tiling | None = None,
    **cluster: Any,
) -> bool:
    """Write the table to `out`, or else `show` it as it comes. Return whether all could be read."""
    head, target = model.classifier, Location.of(out) if out else None
    if head.temperature is None:
        if min_probability:
            raise UserError(NO_PROBABILITIES)
        progress.say(NO_PROBABILITIES)
    if tiling and sort_into:
        raise UserError("--sort-into copies whole images, so it cannot be combined with --tile.")
    if target:
        check_suffix(target, "--out", ".csv", ".txt")
        check_replaceable(target, _SIGNATURE)
    answering = Answering(head.classes, min_probability)
    sorter = Sorter(Location.of(sort_into), head.classes) if sort_into else None
    if sorter:
        sorter.check_sources(sources)
    options: dict = cluster | {
        "exclude": [sorter.folder] if sorter else [],
        "one_by_one": bool(tiling),
    }
    with open_application(sources, target, progress, **options) as job:
        if sorter:
            sorter.check_images(sources, (image for run in job.groups for image in run))
        has_regions = bool(tiling) or any(image.region for run in job.groups for image in run)
        header, unread = HEADER + Region._fields * has_regions, 0
        table = [csv_bytes(header, [])]
        for answered in _answer(job, model, answering, top, tiling):
            table.append(csv_bytes([], (row for one in answered for row in one.rows(header))))
            unread += sum(not one.was_read for one in answered)
            for one in answered:
                if sorter and one.was_read:
                    sorter.copy(one.image, one.answers[0].predicted)
            while table and not target:
                show(table.pop(0))
        if sorter:
            progress.say(f"Copied the images into the folders of {sorter.folder}")
        if target:
            target.write_bytes(b"".join(table))
            progress.say(f"Wrote the predictions to {target}")
    return tell_unread(progress, unread, sum(map(len, job.groups)))


def _answer(
    job: Application, model: Model, answering: Answering, top: int, tiling: Tiling | None
) -> Iterator[list[Answered]]:
    """Each partition's answers."""
    key, size = key_of_model(model) if job.cache else "", len(job.groups)
    if not job.cache:
        size = _PARTITIONS_IN_A_WAVE * max(1, job.workers.count())
    if tiling and isinstance(job.workers, Threads):
        size = 1  # this process holds one large image at a time, and its threads share the tiles
    task = partial(
        partial(tile_partition, tiling) if tiling else score_partition, job.cache, key, top
    )
    remarked = list[tuple[ImageFile, str]]()
    for images, scored in job.in_waves(
        "predict" if job.groups[1:] else "", task, model, model.settings, size
    ):
        remarked += (pair for pair in zip(images, scored.remarks, strict=True) if pair[1])
        yield list(answering.of_partition(images, scored))
    for sentence in remarks(remarked):
        job.workers.progress.say(sentence)
