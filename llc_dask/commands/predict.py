"""`predict`: a saved model's best classes for each image, as CSV."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from ..cache.partitions import Partition
from ..images.files import ImageFile
from ..method.model import Model
from ..progress import Progress
from ..stages.apply import Scored, key_of_model, score_partition, workspace_for
from ..storage.location import Location
from ..storage.outputs import check_replaceable
from ..storage.tables import csv_bytes
from .application import open_application

HEADER = ("path", "predicted", "score", "error")
_PARTITIONS_IN_A_WAVE = 8  # for each worker; rows are printed a wave at a time


def predict(
    model: Model,
    sources: Sequence[str],
    out: str | None,
    show: Callable[[bytes], None],
    progress: Progress,
    *,
    top: int = 1,
    **cluster: Any,
) -> bool:
    """Write the table to `out`, or else `show` it as it comes. Return whether all could be read."""
    classes, target = model.classifier.classes, Location.of(out) if out else None
    if target:
        check_replaceable(target, csv_bytes(HEADER, []).strip())
    with open_application(sources, target, progress, **cluster) as job:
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
                    table.append(csv_bytes([], _rows(images, scored, classes)))
                    surveyed.append(scored.surveyed)
                while table and not target:
                    show(table.pop(0))
        job.tell_remarks(surveyed)
        if target:
            target.write_bytes(b"".join(table))
            progress.say(f"Wrote the predictions to {target}")
    return all(len(one.readable) == len(one.findings) for one in surveyed)


def _rows(images: Sequence[ImageFile], scored: Scored, classes: Sequence[str]) -> Iterator[tuple]:
    best = zip(scored.classes, scored.scores, strict=True)
    for image, found in zip(images, scored.surveyed.findings, strict=True):
        if isinstance(found, str):
            yield image.path, "", "", found
        else:
            for number, score in zip(*next(best), strict=True):
                yield image.path, classes[number], f"{score:.4f}", ""
