"""Encode: `map_blocks` over the partitions, from descriptors to pooled features.

A partition's training rows and test rows are separate blocks, one for each channel, so that an
epoch reads only what it uses.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from ..cache.blocks import Block, Payload, key_of
from ..cluster.workers import Workers
from ..method.encoder import ChannelEncoder
from .codebook import Encoders
from .describe import DescriptorSource, descriptor_key
from .partitions import Rows, Workspace
from .split import Experiment

VERSION = 1


def encode_images(
    workers: Workers, space: Workspace, experiment: Experiment, encoders: Encoders
) -> None:
    # Both sides of a partition go to one task, which reads its descriptors once.
    sides = defaultdict(list)
    for rows in (*experiment.train, *experiment.test):
        sides[id(rows.partition)].append(rows)
    task, shared = partial(encode_partition, space), workers.shared(encoders)
    workers.run(lambda items: workers.map_blocks(task, items, shared), list(sides.values()))


def encode_partition(space: Workspace, sides: Sequence[Rows], encoders: Encoders) -> None:
    wanted = [position for rows in sides for position in rows.positions]
    source = DescriptorSource(space, sides[0].partition, wanted)
    for encoder in encoders:
        for rows in sides:
            block_of(space, rows, encoder).ensure(partial(_pool, source, rows, encoder))


def read_pooled(space: Workspace, rows: Rows, encoder: ChannelEncoder) -> np.ndarray:
    """One channel's features (rows, dimension), not yet normalised."""
    source = DescriptorSource(space, rows.partition, rows.positions)
    block = block_of(space, rows, encoder)
    return block.load(partial(_pool, source, rows, encoder)).arrays["features"]


def block_of(space: Workspace, rows: Rows, encoder: ChannelEncoder) -> Block:
    made_by = VERSION, descriptor_key(encoder.settings.descriptor), encoder.fingerprint
    return Block(space.cache, "encode", key_of(made_by, rows.partition.treatment, rows.hashes))


def _pool(source: DescriptorSource, rows: Rows, encoder: ChannelEncoder) -> Payload:
    features = np.empty((len(rows.positions), encoder.dimension), np.float32)
    for row, descriptors in enumerate(source.read(rows, encoder.settings.descriptor)):
        features[row] = encoder.encode(descriptors)
    return Payload(arrays={"features": features})
