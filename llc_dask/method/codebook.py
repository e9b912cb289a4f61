"""What a channel learns, and the space in which its words lie."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..kernels.coding.byte_projection import ByteProjection
from ..kernels.coding.neighbours import WordLists
from ..kernels.coding.whitening import Projection
from ..kernels.describing.sift import BYTE_SCALE
from .codings.base import Coder, Statistics
from .settings import Channel


@dataclass(frozen=True)
class Codebook:
    """`words` (M, d) in the space that `projection` leads to, and what pooling knows of them."""

    words: np.ndarray
    projection: Projection | None = None
    statistics: Statistics = field(default_factory=dict)
    lists: WordLists | None = None  # of a large codebook, for the approximate search

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {
            "words": self.words,
            **self.statistics,
            **(self.lists._asdict() if self.lists else {}),
        }
        if self.projection:
            arrays |= {"centre": self.projection.mean, "axes": self.projection.axes}
        return arrays

    @classmethod
    def from_arrays(cls, stored: Mapping[str, np.ndarray]) -> Self:
        # Copied, since numba would compile anew for read-only arrays.
        arrays = {name: array.copy() for name, array in stored.items()}
        is_whitened = "axes" in arrays
        projection = Projection(arrays.pop("centre"), arrays.pop("axes")) if is_whitened else None
        lists = WordLists(arrays.pop("cells"), arrays.pop("lists")) if "lists" in arrays else None
        return cls(arrays.pop("words"), projection, arrays, lists)

    def coder(self, channel: Channel) -> Coder:
        searched = channel.words_searched
        return Coder(channel.coding, self.words, self.statistics, searched, self.lists)

    def fits(self, channel: Channel) -> bool:
        """The compiled kernels check no bounds, so a file must not be able to mislead them."""
        count, dimension = len(self.words), channel.descriptor.dimension
        wanted: dict[str, tuple[int, ...]] = {"words": (count, channel.word_width)}
        for pool, _ in channel.pools:
            wanted |= pool.learned_shapes(count, channel.word_width)
        if channel.whitening.enabled:
            wanted |= {"centre": (dimension,), "axes": (dimension, channel.components)}
        if self.lists:
            cells, length = self.lists.lists.shape
            wanted |= {"cells": (cells, channel.word_width), "lists": (cells, length)}
            if not (cells and length and np.isin(self.lists.lists, range(count)).all()):
                return False
        return count > 0 and {name: array.shape for name, array in self.arrays().items()} == wanted


def appearance(values: np.ndarray, channel: Channel) -> np.ndarray:
    """What stored patches (n, d) look like; their positions are left out."""
    return channel.descriptor.appearance(values[:, : channel.descriptor.dimension])


class Projector:
    """From a channel's stored descriptors to points in the space of its words."""

    def __init__(self, channel: Channel, projection: Projection | None) -> None:
        self._channel, self._projection = channel, projection
        self._from_bytes = None
        if projection and (gains := channel.descriptor.gains) is not None:
            self._from_bytes = ByteProjection.of(projection, gains)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Appearance, whitened if there is a projection, and then position if it counts."""
        channel, whitening = self._channel, self._channel.whitening
        weight = np.float32(channel.descriptor.position * BYTE_SCALE)
        softness = whitening.softness if self._projection and whitening.unit_length else None
        if self._from_bytes:
            return self._from_bytes.apply(values, softness, float(weight))
        rows = appearance(values, channel)
        if self._projection:
            rows = self._projection.apply(rows)
        if softness is not None:  # rows that are much shorter than it stay short
            rows /= np.sqrt(np.einsum("nd,nd->n", rows, rows) + (softness**2 + 1e-12))[:, None]
        return np.hstack([rows, values[:, -2:] * weight]) if weight else rows
