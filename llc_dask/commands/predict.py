"""`predict`: a saved model's best classes for each image or tile, as a table."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from ..cache.blocks import Block, key_of
from ..cluster.workers import Threads
from ..datasets.catalogue import one_image
from ..datasets.files import ImageFile
from ..datasets.survey import remarks
from ..decoding.pictures import decoder_versions
from ..decoding.regions import Tiling
from ..errors import UserError
from ..formats.predictions import csv_lines, header_of
from ..method.model import Model
from ..progress import Progress
from ..storage.location import Location
from ..storage.tables import csv_bytes
from ..svm.novelty import MAX_NOVELTY
from .answers import STRANGE, UNREAD, VERDICTS, Answers, Question
from .application import Application, open_application, tell_unread
from .prediction_table import Table
from .sorting import Sorter

_STANDARD_INPUT = "-"
_PARTITIONS_IN_A_WAVE = 8  # for each worker; rows are printed a wave at a time


def predict(
    model: Model,
    sources: Sequence[str],
    out: str | None,
    show: Callable[[bytes], None],
    progress: Progress,
    *,
    update: bool = False,
    top: int = 1,
    min_probability: float = 0,
    max_novelty: float | None = None,
    sort_into: str | None = None,
    tiling: Tiling | None = None,
    **cluster: Any,
) -> bool:
    """Write the table to `out`, or else `show` it as it comes. Return whether all could be read."""
    head = model.classifier
    if min_probability and not head.has_probabilities:
        raise UserError(head.why_no_probabilities)
    if not (head.has_probabilities or head.is_one_class):
        progress.say(head.why_no_probabilities)
    if max_novelty is not None and max_novelty < 1:
        head.require_novelty()
    if tiling and sort_into:
        raise UserError("--sort-into copies whole images, so it cannot be combined with --tile.")
    if update and not out:
        raise UserError("--update needs --out, the table to bring up to date.")
    cut = MAX_NOVELTY if max_novelty is None else max_novelty
    question = Question(top, float(min_probability), float(cut), tiling)
    salt = key_of(model.key, vars(question), decoder_versions()) if out else ""
    table = Table.of(Location.of(out), model, salt, update) if out else None
    sorter = Sorter(Location.of(sort_into), head.classes) if sort_into else None

    if _STANDARD_INPUT not in sources:
        answered = _of_all(model, question, sources, table, show, progress, sorter, cluster)
    elif len(sources) > 1:
        raise UserError("Give either - or the images, and not both.")
    elif table or sorter or any(cluster.values()):
        if not (sources := list(_lines())):
            raise UserError("Standard input names no images.")
        answered = _of_all(model, question, sources, table, show, progress, sorter, cluster)
    else:
        answered = _of_each_line(model, question, show, progress)

    counts, scored, remarked = Counter[str](), 0, list[tuple[ImageFile, str]]()
    for images, answers in answered:
        counts += answers.counts
        scored += len(images)
        remarked += (pair for pair in zip(images, answers.remarks, strict=True) if pair[1])
    for sentence in remarks(remarked):
        progress.say(sentence)
    if counts[STRANGE]:
        progress.say(
            f"No class for {counts[STRANGE]:,}, which are unlike the training images: their "
            f"novelty is above {cut:g}. --max-novelty changes that cut."
        )
    if update or not progress.is_watched:
        verdicts = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS)
        kept = (
            f" Kept {len(table.stamps) - scored:,} that have not changed."
            if table and update
            else ""
        )
        progress.say(f"Scored {counts.total():,}{' tiles' * bool(tiling)}: {verdicts}.{kept}")
    return tell_unread(progress, counts[UNREAD], len(table.stamps) if table else scored)


def _of_all(
    model: Model,
    question: Question,
    sources: Sequence[str],
    table: Table | None,
    show: Callable[[bytes], None],
    progress: Progress,
    sorter: Sorter | None,
    cluster: dict[str, Any],
) -> Iterator[tuple[Sequence[ImageFile], Answers]]:
    """Each partition's answers, which are also shown or written, and sorted."""
    if sorter:
        sorter.check_sources(sources)
    with open_application(
        sources,
        table.target if table else None,
        progress,
        exclude=[sorter.folder] if sorter else [],
        one_by_one=bool(question.tiling),
        choose=table.choose if table else None,
        **cluster,
    ) as job:
        if sorter:
            sorter.check_images(sources, job.found)
        header = header_of(bool(question.tiling) or any(image.region for image in job.found))
        unshown, parts = csv_bytes(header, []), []
        stage, task = "predict" if job.groups[1:] else "", partial(question.answer, job.cache)
        wave = _wave(job, question)
        for images, answers in job.in_waves(stage, task, model, model.settings, wave):
            if isinstance(answers.rows, Block):
                parts.append(answers.rows)
            else:
                show(unshown + csv_lines(header, (row for its in answers.rows for row in its)))
                unshown = b""
            for image, folders in zip(images, answers.folders, strict=False):
                if sorter and folders:
                    sorter.copy(image, folders)
            yield images, answers
        if sorter:
            progress.say(f"Copied the images into the folders of {sorter.folder}")
        if table and job.scratch:
            aside = job.scratch.staging(job.scratch.folder) / "table"
            job.workers.map(partial(table.write, header, parts), [aside])
            job.scratch.lease.check()
            aside.move_to(table.target)
            progress.say(f"Wrote the predictions to {table.target}")


def _wave(job: Application, question: Question) -> int:
    if question.tiling and isinstance(job.workers, Threads):
        return 1  # this process holds one large image at a time, and its threads share the tiles
    return max(len(job.groups) if job.cache else _PARTITIONS_IN_A_WAVE * job.workers.count(), 1)


def _of_each_line(
    model: Model, question: Question, show: Callable[[bytes], None], progress: Progress
) -> Iterator[tuple[Sequence[ImageFile], Answers]]:
    """Each path is answered before the next is read, so another program can wait for its row."""
    show(csv_bytes(header := header_of(bool(question.tiling)), []))
    with Threads(progress).as_current():
        for path in _lines():
            answers = question.answer(None, images := [one_image(path)], model)
            assert isinstance(answers.rows, list)
            show(csv_lines(header, answers.rows[0]))
            yield images, answers


def _lines() -> Iterator[str]:
    lines = (os.fsdecode(line).removeprefix("\ufeff").rstrip("\r\n") for line in sys.stdin.buffer)
    return filter(str.strip, lines)
