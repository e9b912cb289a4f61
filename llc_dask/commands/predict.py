"""Applying a saved model to new images, in this process or on a cluster."""

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..cluster.connection import cluster_for
from ..errors import JobError, UserError
from ..images.catalogue import find_images
from ..images.decoding import UnreadableImage
from ..images.files import ImageFile, read_images
from ..kernels.threads import default_threads
from ..method.describing import decoding_for
from ..method.model import Model
from ..progress import Progress
from ..storage.location import Location

_BATCH_IMAGES = 32
_BATCH_BYTES = 32 * 2**20  # of results
_BATCHES_IN_FLIGHT = 8  # for each worker


class Result(NamedTuple):
    image: ImageFile
    vector: np.ndarray | None  # None if the image could not be read
    error: str = ""


class _Batch(NamedTuple):
    images: Sequence[ImageFile]
    suspect: bool = False  # workers have died on it


@contextmanager
def images_named(sources: Sequence[str], progress: Progress) -> Iterator[list[ImageFile]]:
    """The images in `sources`; archives stay unpacked until the context ends."""
    with tempfile.TemporaryDirectory(prefix="llc-dask-") as scratch:
        yield find_images(sources, scratch=Location.of(scratch), say=progress.say)


def apply_model(
    model: Model,
    method: Callable[[Model, bytes], np.ndarray],
    images: Sequence[ImageFile],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress,
) -> Iterator[Result]:
    """`Model.scores` or `Model.features` of each image, in order. A cluster only if asked."""
    size = max(1, min(_BATCH_IMAGES, _BATCH_BYTES // model.classifier.weights[0].nbytes))
    batches = [_Batch(images[start : start + size]) for start in range(0, len(images), size)]
    task = partial(apply_to_batch, method)
    with ExitStack() as stack:
        if workers or scheduler or os.environ.get("DASK_SCHEDULER_ADDRESS"):
            results = _on_cluster(task, batches, model, workers, scheduler, progress, stack)
        else:
            results = _on_threads(task, batches, model, stack)
        update = stack.enter_context(progress.stage("encode")) if len(batches) > 1 else None
        for done, batch in enumerate(results, start=1):
            yield from batch
            if update:
                update(done / len(batches))


def export_features(
    model: Model, sources: Sequence[str], out: str, progress: Progress, **cluster: Any
) -> bool:
    """Write the features of the images in `sources`, and return whether all could be read."""
    from ..formats.exports import write_features_matlab, write_features_zarr

    def rows(images: Sequence[ImageFile]) -> Iterator[tuple[ImageFile, np.ndarray]]:
        readable = 0
        for image, vector, error in apply_model(
            model, Model.features, images, progress=progress, **cluster
        ):
            if vector is None:
                progress.say(f"Skipped {image.path}: {error}")
            else:
                readable += 1
                yield image, vector
        if not readable:
            raise JobError("No image could be read, so nothing was written.")

    target, dimension = Location.of(out), model.classifier.weights.shape[1]
    suffix = os.path.splitext(target.name)[1].lower()
    if suffix not in (".zarr", ".mat", ""):
        raise UserError(
            f"--out must end in .zarr or .mat, not {suffix}: these hold each row's path too. "
            'For a NumPy array, use zarr.open("FEATURES.zarr")["features"][:].'
        )
    with images_named(sources, progress) as images:
        if suffix == ".mat":
            count = write_features_matlab(target, rows(images), dimension, len(images))
        else:
            count = write_features_zarr(target, rows(images), dimension)
    progress.say(f"Wrote {count:,} × {dimension:,} features to {target}")
    return count == len(images)


def apply_to_batch(
    method: Callable[[Model, bytes], np.ndarray], batch: _Batch, model: Model
) -> list[Result]:
    crashers = {}
    if batch.suspect:
        from ..images.crashes import crashing

        channels = model.settings.channels.values()
        crashers = crashing(batch.images, [decoding_for(one.descriptor) for one in channels])
    results = []
    for image, data in zip(batch.images, read_images(batch.images, missing_ok=True), strict=True):
        try:
            if image.path in crashers:
                raise UnreadableImage(crashers[image.path])
            if isinstance(data, UnreadableImage):
                raise data
            results.append(Result(image, method(model, data)))
        except UnreadableImage as error:
            results.append(Result(image, None, str(error)))
    return results


def _on_threads(
    task: Callable[..., Any], batches: list[_Batch], model: Model, stack: ExitStack
) -> Iterator[list[Result]]:
    """The kernels release the interpreter's lock, so threads use the cores."""
    from threadpoolctl import threadpool_limits

    count = default_threads()
    stack.enter_context(threadpool_limits(1))
    threads = stack.enter_context(ThreadPoolExecutor(count))
    ahead: deque[Future] = deque()
    for batch in batches:
        ahead.append(threads.submit(task, batch, model))
        if len(ahead) > count:
            yield ahead.popleft().result()
    while ahead:
        yield ahead.popleft().result()


def _on_cluster(
    task: Callable[..., Any],
    batches: list[_Batch],
    model: Model,
    count: int | None,
    scheduler: str | None,
    progress: Progress,
    stack: ExitStack,
) -> Iterator[list[Result]]:
    connect = stack.enter_context(cluster_for(count, scheduler))
    from ..cluster.checks import expecting
    from ..cluster.workers import Workers

    images = [image for batch in batches for image in batch.images]
    workers = Workers(connect(), stack.enter_context(expecting(images, None)), progress)
    shared = workers.held(model)
    # In waves, so that results reach the client no faster than it writes them.
    while batches:
        wave = _BATCHES_IN_FLIGHT * max(1, workers.count())
        yield from workers.run(
            lambda items: workers.map_bag(task, items, shared),
            batches[:wave],
            after_crash=lambda batch: batch._replace(suspect=True),
        )
        batches = batches[wave:]
