"""Encode: `map_blocks` from each partition's descriptors to its stored features."""

import uuid
from collections.abc import Sequence
from functools import partial
from itertools import groupby

import numpy as np

from ..cache.blocks import Block
from ..cluster.current import current_workers
from ..datasets.files import ImageFile
from ..errors import UserError
from ..method.model import Embedding
from ..partitioned.batches import StoredRows, encode_rows
from ..partitioned.described import DescribedImages
from ..partitioned.descriptors import DescriptorSource
from ..partitioned.features import Features, array_of
from ..partitioned.partitions import Workspace
from ..partitioned.surveys import Rows
from ..sizing.room import check_room_to_encode
from ..storage.location import Location
from .describing import describe


def encode(
    descriptors: DescribedImages,
    codebook: Embedding,
    *,
    apart: np.ndarray | None = None,
    keep: bool = True,
) -> Features:
    """Code each image's descriptors, pool the codes, and store the vectors.

    Parameters
    ----------
    descriptors : DescribedImages
    codebook : Embedding
        From `learn_codebook`, or the `embedding` of a model. Its descriptors must be these.
    apart : array (images,)
        Rows that differ here are stored apart, so that reading one side never reads the other.
    keep : bool
        If false, nothing is stored, and the features are computed whenever they are read.

    Returns
    -------
    Features
        A row for each row of `descriptors`.
    """
    workspace, source = descriptors.workspace, descriptors.source
    keep = keep and workspace.cache is not None
    if workspace.settings.descriptors != codebook.settings.descriptors:
        raise UserError("The codebook is for other descriptors. Describe with its `settings`.")
    runs = list(descriptors.by_partition(codebook.ranges, apart))
    # A partition's sides share a chunk, which reads its descriptors once.
    chunks = [
        [*its] for _, its in groupby((rows for rows, _ in runs), lambda rows: id(rows.partition))
    ]
    if not (keep and chunks):
        stored = [[StoredRows.of(rows, codebook) for rows, _ in runs]]
    elif source:
        stored = [encode_partition(workspace, chunks[0], codebook, source)]
    else:
        from dask.delayed import delayed  # late, like all of Dask: `predict` does without it

        check_room_to_encode(workspace.cache, [rows for rows, _ in runs], codebook)
        workers = current_workers()
        blocks = array_of("descriptors", chunks, [sum(map(len, chunk)) for chunk in chunks])
        encoded = blocks.map_blocks(
            workers.task(partial(encode_partition, workspace)),
            delayed(codebook, name=f"codebook-{uuid.uuid4().hex}", traverse=False),
            meta=np.empty(0, object),
        )
        stored = workers.compute(encoded)
    rows = workspace, descriptors.image_set, descriptors.relations, descriptors.ids
    every = [one for chunk in stored for one in chunk]
    return Features(*rows, codebook, every, [ids for _, ids in runs], keep, source)


def features_of(
    images: Sequence[ImageFile],
    embedding: Embedding,
    store: Location | None = None,
    *,
    keep: bool = False,
) -> Features:
    """Describe and encode a few new `images` in this process, which reads each only once."""
    descriptors = describe(
        images, store, settings=embedding.settings, missing_ok=True, fingerprints=False
    )
    return encode(descriptors, embedding, keep=keep)


def encode_partition(
    workspace: Workspace,
    chunk: Sequence[Rows],
    embedding: Embedding,
    source: DescriptorSource | None = None,
) -> list[StoredRows]:
    """Where the features of these rows lie, once those that were missing are made."""
    source = source or DescriptorSource(workspace, chunk[0].partition)
    stored = [StoredRows.of(rows, embedding) for rows in chunk]
    for channel, encoder in enumerate(embedding.encoders):
        for one in stored:
            for number, key in enumerate(one.keys[channel]):
                make = partial(encode_rows, source, one.rows, channel, embedding)
                block = Block(workspace.cache, "encode", key)
                block.ensure(partial(make, one.positions(encoder, number)))
    return stored
