"""`encode`: a saved model's features of each image, for the user's own learner."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from .. import stages
from ..cluster.workers import Workers
from ..datasets.files import ImageFile
from ..errors import JobError, UserError
from ..formats import matlab, zarr_export
from ..method.model import Embedding
from ..partitioned.described import DescribedImages
from ..partitioned.features import Features
from ..partitioned.partitions import Workspace
from ..partitioned.surveys import ImageSet, Surveyed
from ..progress import Progress
from ..stages.encoding import features_of
from ..storage.location import Location
from ..storage.outputs import Output
from .application import open_application, tell_unread


def encode(
    embedding: Embedding, sources: Sequence[str], out: str, progress: Progress, **cluster: Any
) -> bool:
    """Write the features of the images in `sources`, and return whether all could be read."""
    target = Location.of(out)
    suffix = os.path.splitext(target.name)[1].lower()
    if suffix not in (".zarr", ".mat", ""):
        raise UserError(
            f"--out must end in .zarr or .mat, not {suffix}: these hold each row's path too. "
            'For a NumPy array, use zarr.open("FEATURES.zarr")["features"][:].'
        )
    (matlab if suffix == ".mat" else zarr_export).check_target(target)

    with open_application(sources, target, progress, **cluster) as job:
        workers, settings, count = job.workers, embedding.settings, sum(map(len, job.groups))
        if suffix == ".mat":
            matlab.check_target(target, count * embedding.dimension)
        task = partial(encode_images, job.cache)
        done = job.in_waves("encode", task, embedding, settings, len(job.groups))
        surveyed = [one for _, one in done]
        job.tell_remarks(surveyed)
        for path, reason in (image_set := ImageSet(job.groups, surveyed)).unreadable.items():
            progress.say(f"Skipped {path}: {reason}")

        workspace = Workspace(job.cache, settings, False, missing_ok=True, fingerprints=False)
        described = DescribedImages.of(workspace, image_set)
        with workers.stage("export"):
            features = stages.encode(described, embedding)  # it finds them all stored
            if (images := features.images) and suffix == ".mat":
                values = np.concatenate(workers.compute(features.to_dask()))
                matlab.write_features(target, values, images)
            elif images:
                assert job.scratch is not None
                _write_zarr(workers, features, job.scratch, target)
    if not images:
        raise JobError("No image could be read, so nothing was written.")
    progress.say(f"Wrote {len(images):,} × {embedding.dimension:,} features to {target}")
    return tell_unread(progress, count - len(images), count)


def encode_images(
    cache: Location | None, images: Sequence[ImageFile], embedding: Embedding
) -> Surveyed:
    return features_of(images, embedding, cache, keep=True).image_set.surveyed[0]


def _write_zarr(workers: Workers, features: Features, scratch: Output, target: Location) -> None:
    aside = scratch.staging(scratch.folder)
    rows = zarr_export.start_export(aside, features.images, features.embedding.dimension)
    array = features.to_dask().rechunk((rows, -1), method="tasks")
    numbers = da.arange(array.numblocks[0], chunks=1)[:, None]
    write = workers.task(partial(zarr_export.write_chunk, aside, len(features)))
    workers.compute(da.map_blocks(write, array, numbers, chunks=(1, 1), meta=np.empty((0, 0))))
    zarr_export.finish_export(aside, Output(target, scratch.lease))
