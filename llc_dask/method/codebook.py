"""What a channel learns, and the space in which its words lie."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..kernels.positions import with_weighted_positions
from ..kernels.sift import BYTE_SCALE
from ..kernels.whitening import Projection, to_unit_length
from .coding import Statistics
from .settings import Channel


@dataclass(frozen=True)
class Codebook:
    """`words` (M, d) in the space that `projection` leads to, and what pooling knows of them."""

    words: np.ndarray
    projection: Projection | None = None
    statistics: Statistics = field(default_factory=dict)

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"words": self.words, **self.statistics}
        if self.projection:
            arrays |= {"centre": self.projection.mean, "axes": self.projection.axes}
        return arrays

    @classmethod
    def from_arrays(cls, stored: Mapping[str, np.ndarray]) -> Self:
        # Copied, since numba would compile anew for read-only arrays.
        arrays = {name: array.copy() for name, array in stored.items()}
        is_whitened = "axes" in arrays
        projection = Projection(arrays.pop("centre"), arrays.pop("axes")) if is_whitened else None
        return cls(arrays.pop("words"), projection, arrays)

    def fits(self, channel: Channel) -> bool:
        """The compiled kernels check no bounds, so a file must not be able to mislead them."""
        count, dimension = len(self.words), channel.descriptor.dimension
        wanted: dict[str, tuple[int, ...]] = {"words": (count, channel.word_width)}
        wanted |= channel.pooling.learned_shapes(count, channel.word_width)
        if channel.whitening.enabled:
            components = channel.whitening.components or dimension
            wanted |= {"centre": (dimension,), "axes": (dimension, components)}
        return count > 0 and {name: array.shape for name, array in self.arrays().items()} == wanted


def appearance(values: np.ndarray, channel: Channel) -> np.ndarray:
    """What stored patches (n, d) look like; their positions are left out."""
    return channel.descriptor.appearance(values[:, : channel.descriptor.dimension])


def prepare(values: np.ndarray, channel: Channel, projection: Projection | None) -> np.ndarray:
    """Appearance, whitened if there is a `projection`, and then position if it counts."""
    rows = appearance(values, channel)
    if projection:
        rows = projection.apply(rows)
        if channel.whitening.unit_length:
            to_unit_length(rows)
    if weight := channel.descriptor.position:
        rows = with_weighted_positions(rows, values, np.float32(weight * BYTE_SCALE))
    return rows
