"""`predict`: a saved model's best classes for each image or tile, as CSV."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ..cluster.workers import Threads
from ..datasets.files import ImageFile
from ..datasets.survey import BLANK
from ..decoding.regions import Region, Tiling
from ..errors import UserError
from ..method.model import Model
from ..progress import Progress
from ..storage.location import Location
from ..storage.outputs import check_replaceable, check_suffix
from ..storage.tables import csv_bytes, in_decimals
from ..svm.head import NO_PROBABILITIES
from .application import Application, open_application, tell_unread
from .scoring import Scored, Tiled, key_of_model, score_partition, tile_partition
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

    def answers(self, is_blank: bool, *best: Sequence) -> list[Answer]:
        """From one image's row in each array of `Best`."""
        if is_blank:
            return [Answer(error=BLANK)]
        answers = []
        for number, score, chance in zip(*best, strict=True):
            shown, probability = in_decimals(score, None if math.isnan(chance) else chance)
            is_unsure = float(probability or 1) < self.min_probability
            answers.append(
                Answer(None if is_unsure else self.classes[number], shown, "", probability)
            )
        return answers

    def of_partition(self, images: Sequence[ImageFile], scored: Scored) -> Iterator[Answered]:
        rows = zip(*scored.best, strict=True)
        for image, found in zip(images, scored.surveyed.findings, strict=True):
            if isinstance(found, str):
                yield Answered(image, image.region, [Answer(error=found)])
            else:
                yield Answered(image, image.region, self.answers(found.is_blank, *next(rows)))

    def of_tiles(self, images: Sequence[ImageFile], tiled: Tiled | str) -> Iterator[Answered]:
        (image,) = images
        if isinstance(tiled, str):
            yield Answered(image, image.region, [Answer(error=tiled)])
            return
        for region, *row in zip(tiled.regions.tolist(), tiled.is_blank, *tiled.best, strict=True):
            yield Answered(image, region, self.answers(*row))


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
    waves = partial(job.in_waves, "predict" if job.groups[1:] else "")
    if not tiling:
        surveyed, task = [], partial(score_partition, job.cache, key, top)
        for images, scored in waves(task, model, model.settings, size):
            surveyed.append(scored.surveyed)
            yield list(answering.of_partition(images, scored))
        job.tell_remarks(surveyed)
        return
    # This process holds one large image at a time, and its threads share the tiles.
    size = 1 if isinstance(job.workers, Threads) else size
    for images, tiled in waves(
        partial(tile_partition, job.cache, key, top, tiling), model, model.settings, size
    ):
        if isinstance(tiled, Tiled) and tiled.remark:
            job.workers.progress.say(f"In {images[0].path}, {tiled.remark}.")
        yield list(answering.of_tiles(images, tiled))
