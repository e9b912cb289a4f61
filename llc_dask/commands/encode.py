"""`encode`: a saved model's features of each image, for the user's own learner."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..cluster.workers import Crew
from ..datasets.files import ImageFile
from ..errors import JobError, UserError
from ..formats import matlab, zarr_export
from ..method.model import Embedding
from ..partitioned.features import Features
from ..partitioned.partitions import Partition
from ..progress import Progress
from ..stages.applying import blocks_of, encode_partition, workspace_for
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
        crew, count = job.crew, sum(map(len, job.groups))
        if suffix == ".mat":
            matlab.check_target(target, count * embedding.dimension)
        space = workspace_for(embedding, job.cache, keeps_features=True)
        with crew.stage("encode"):
            task, shared = partial(encode_partition, space), crew.held(embedding)
            surveyed = crew.map(task, job.partitions, shared, after_crash=Partition.suspected)
        job.tell_remarks(surveyed)

        images = []
        for group, found in zip(job.groups, surveyed, strict=True):
            for image, finding in zip(group, found.findings, strict=True):
                if isinstance(finding, str):
                    progress.say(f"Skipped {image.path}: {finding}")
                else:
                    images.append(image)
        if images:
            blocks = [block for one in surveyed for block in blocks_of(space, one, embedding)]
            features = Features(blocks, embedding)
            with crew.stage("export"):
                if suffix == ".mat":
                    _write_matlab(crew, features, images, target)
                else:
                    assert job.scratch is not None
                    _write_zarr(crew, features, images, job.scratch, target)
    if not images:
        raise JobError("No image could be read, so nothing was written.")
    progress.say(f"Wrote {len(images):,} × {embedding.dimension:,} features to {target}")
    return tell_unread(progress, count - len(images), count)


def _write_zarr(
    crew: Crew, features: Features, images: list[ImageFile], scratch: Output, target: Location
) -> None:
    aside = scratch.staging(scratch.folder)
    stored = zarr_export.start_export(aside, images, features.embedding.dimension)
    array = features.to_dask(crew.checked).rechunk(stored.chunks, method="tasks")
    crew.compute(array, partial(zarr_export.write_chunk, stored))
    zarr_export.finish_export(aside, Output(target, scratch.lease))


def _write_matlab(
    crew: Crew, features: Features, images: list[ImageFile], target: Location
) -> None:
    chunks = crew.compute(features.to_dask(crew.checked), lambda chunk, number: chunk)
    matlab.write_features(target, np.concatenate(chunks), images)
