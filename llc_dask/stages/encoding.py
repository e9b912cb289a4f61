"""Encode: `map_blocks` from blocks of descriptors to the array of features, which stores itself."""

from collections import defaultdict

import numpy as np

from ..cluster.on_cluster import Workers
from ..errors import JobError
from ..method.model import Embedding
from ..partitioned.features import Features, descriptor_blocks
from ..partitioned.partitions import Workspace
from .splitting import Experiment, rows_in


def features_of(space: Workspace, experiment: Experiment, embedding: Embedding) -> Features:
    """A split's every row. A partition's sides share a chunk, which reads its descriptors once."""
    partitions = defaultdict(list)
    for rows in rows_in((*experiment.train, *experiment.test, *experiment.validation)):
        partitions[rows.partition.key].append(rows)
    chunks = (descriptor_blocks(space, sides, embedding) for sides in partitions.values())
    return Features([block for blocks in chunks for block in blocks], embedding)


def encode_images(workers: Workers, features: Features) -> None:
    workers.compute(features.to_dask(workers.checked), check_finite)


def check_finite(features: np.ndarray, number: int) -> None:
    if not np.isfinite(features.sum()):
        raise JobError("Some features are not numbers. If --codebook was given, check its words.")
