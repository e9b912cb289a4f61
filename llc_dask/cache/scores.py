"""Scores: an array (images, classes), kept as zarr blocks and seen as a Dask array."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..method.model import Embedding, Head
from ..partitioned.descriptors import DescriptorSource
from ..partitioned.features import DescriptorBlock, Features, Wrap
from .blocks import Block, Payload, key_of

if TYPE_CHECKING:
    import dask.array as da
    from dask.delayed import Delayed

VERSION = 1


@dataclass(frozen=True)
class Scores:
    features: Features
    head: Delayed
    model_key: str  # names the embedding and the head together
    classes: int

    def to_dask(self, wrap: Wrap = lambda function: function) -> da.Array:
        """float32 (images, classes)."""
        score = wrap(partial(scores_of, self.model_key))
        return self.features.map_blocks(score, self.classes, self.head)


def scores_of(
    model_key: str,
    block: DescriptorBlock,
    embedding: Embedding,
    head: Head,
    source: DescriptorSource | None = None,
) -> np.ndarray:
    def make() -> Payload:
        return Payload(arrays={"scores": head.scores(block.features(embedding, source))})

    stored = Block(block.space.cache, "evaluate", key_of(VERSION, model_key, block.key))
    return stored.load(make).arrays["scores"]
