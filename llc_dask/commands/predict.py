"""`predict`: a saved model's best classes for each image or tile, as CSV."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from ..cluster.workers import Threads
from ..datasets.files import BAR, ImageFile
from ..datasets.survey import BLANK, remarks
from ..decoding.regions import Region, Tiling
from ..errors import UserError
from ..method.model import Model
from ..progress import Progress
from ..storage.location import Location
from ..storage.outputs import check_replaceable, check_suffix
from ..storage.tables import csv_bytes, in_decimals
from ..svm.head import Best, Head
from ..svm.novelty import MAX_NOVELTY, NOVELTY_PLACES
from .application import Application, open_application, tell_unread
from .scoring import Scored, key_of_model, score_partition, tile_partition
from .sorting import NOVEL, UNSURE, Folder, Sorter

HEADER = ("path", "predicted", "score", "error", "probability")
_SIGNATURE = b"path,predicted,score,error"
_PARTITIONS_IN_A_WAVE = 8  # for each worker; rows are printed a wave at a time


class Answer(NamedTuple):
    """A row of the table, without its path and region."""

    predicted: str | None = None
    score: str = ""
    error: str = ""
    probability: str = ""
    novelty: str = ""


class Answered(NamedTuple):
    image: ImageFile
    region: Sequence[int] | None
    answers: list[Answer]
    folders: Sequence[Folder] = ()  # to sort it into

    @property
    def was_read(self) -> bool:
        return self.answers[0].error in ("", BLANK)

    def rows(self, has_regions: bool) -> Iterator[tuple]:
        region: Sequence = self.region or [""] * len(Region._fields) * has_regions
        return ((self.image.file_path, *one[:-1], *region, one.novelty) for one in self.answers)


@dataclass(frozen=True)
class Answering:
    head: Head
    min_probability: float
    max_novelty: float

    def of_partition(self, images: Sequence[ImageFile], scored: Scored) -> Iterator[Answered]:
        places: list = [(images[0], tile) for tile in scored.tiles]
        places = places or [(image, image.region) for image in images]
        names, rows = scored.best.names(self.head.classes, self.min_probability), count()
        for (image, region), error in zip(places, scored.errors, strict=True):
            row = next(rows) if error in ("", BLANK) else -1
            if error:
                yield Answered(image, region, [Answer(error=error)], [UNSURE] * (error == BLANK))
            else:
                yield Answered(image, region, *self._answers(scored.best, row, names[row]))

    def _answers(self, best: Best, row: int, given: str) -> tuple[list[Answer], Sequence[Folder]]:
        """A row for each of the top classes. Alone, one holds all the labels that are `given`."""
        novelty, answers = _shown(best.novelty[row], NOVELTY_PLACES), []
        is_novel, head = float(novelty or 0) > self.max_novelty, self.head
        for number, score, chance in zip(*(column[row] for column in best[:3]), strict=True):
            probability = _shown(chance)
            is_unsure = float(probability or 1) < self.min_probability
            name = (
                given if head.is_multilabel and best.classes.shape[1] == 1 else head.classes[number]
            )
            answers.append(
                Answer(
                    None if is_novel or is_unsure else name, _shown(score), "", probability, novelty
                )
            )
        if is_novel or not (given and answers[0].predicted):
            return answers, [NOVEL if is_novel else UNSURE]
        return answers, given.split(BAR) if head.is_multilabel else [given]


def _shown(number: float, places: int = 4) -> str:
    return in_decimals(None if math.isnan(number) else number, places=places)[0]


def predict(
    model: Model,
    sources: Sequence[str],
    out: str | None,
    show: Callable[[bytes], None],
    progress: Progress,
    *,
    top: int = 1,
    min_probability: float = 0,
    max_novelty: float | None = None,
    sort_into: str | None = None,
    tiling: Tiling | None = None,
    **cluster: Any,
) -> bool:
    """Write the table to `out`, or else `show` it as it comes. Return whether all could be read."""
    head, target = model.classifier, Location.of(out) if out else None
    if min_probability and not head.has_probabilities:
        raise UserError(head.why_no_probabilities)
    if not (head.has_probabilities or head.is_one_class):
        progress.say(head.why_no_probabilities)
    if max_novelty is not None and max_novelty < 1:
        head.require_novelty()
    if tiling and sort_into:
        raise UserError("--sort-into copies whole images, so it cannot be combined with --tile.")
    if target:
        check_suffix(target, "--out", ".csv", ".txt")
        check_replaceable(target, _SIGNATURE)
    answering = Answering(
        head, min_probability, MAX_NOVELTY if max_novelty is None else max_novelty
    )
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
        table = [csv_bytes([*HEADER, *Region._fields * has_regions, "novelty"], [])]
        unread = novel = 0
        for answered in _answer(job, model, answering, top, tiling):
            table.append(csv_bytes([], (row for one in answered for row in one.rows(has_regions))))
            unread += sum(not one.was_read for one in answered)
            novel += sum(NOVEL in one.folders for one in answered)
            for one in answered:
                if sorter and one.folders:
                    sorter.copy(one.image, one.folders)
            while table and not target:
                show(table.pop(0))
        if novel:
            progress.say(
                f"No class for {novel:,}, which are unlike the training images: their novelty is "
                f"above {answering.max_novelty:g}. --max-novelty changes that cut."
            )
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
