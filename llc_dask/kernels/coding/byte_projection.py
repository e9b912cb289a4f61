"""Whitening straight from a descriptor's bytes, by the CPU's 8-bit dot products.

Where a descriptor is just its bytes v times gains g, whitening is one affine map:

    (g ⊙ v − mean) · axes = v · (g ⊙ axes) − mean · axes.

When the axes are learned, each column of g ⊙ axes is rounded to 7 bits. They are then exact in the
instruction that the search for words uses, which is several times as fast as float32 and needs no
copy of the bytes as floats.
"""

from typing import Self

import numpy as np

from ..machine import int8_product
from ..machine.int8_product import PANEL, ROWS, score_tile
from ..machine.jit import kernel
from ..machine.simd import LANES, aligned_scratch, aligned_zeros, load, round_up, splat, total
from .whitening import Projection


def rounded_for_bytes(projection: Projection, gains: np.ndarray) -> Projection:
    levels, steps = _levels(projection, gains)
    return Projection(projection.mean, (np.rint(levels) * steps / gains[:, None]).astype("f4"))


class ByteProjection:
    """A projection that `rounded_for_bytes` made, laid out for `score_tile`."""

    def __init__(self, levels: np.ndarray, steps: np.ndarray, offsets: np.ndarray) -> None:
        dimension, self._components = levels.shape
        columns = np.zeros((round_up(self._components, max(PANEL, LANES)), dimension), np.int8)
        columns[: self._components] = np.rint(levels.T)
        self._packed = int8_product.pack(columns)
        self._columns = aligned_zeros((3, len(columns)), np.float32)
        self._columns[:2, : self._components] = offsets, -steps

    @classmethod
    def of(cls, projection: Projection, gains: np.ndarray) -> Self | None:
        """None if the axes were not rounded, or the bytes do not come in fours."""
        levels, steps = _levels(projection, gains)
        is_rounded = np.abs(levels - np.rint(levels)).max() < 1e-3
        if not is_rounded or len(gains) % 4:
            return None
        return cls(levels, steps, -projection.mean.astype(np.float64) @ projection.axes)

    def apply(
        self, values: np.ndarray, softness: float | None = None, position: float = 0
    ) -> np.ndarray:
        """float32 points, from uint8 `values`, with the rest of the way to the words done too.

        With a `softness` they get unit length. With a weight for `position`, their
        positions follow.
        """
        values = np.ascontiguousarray(values).view()
        values.flags.writeable = False  # as from storage, or numba would compile twice
        finish = np.float32(-1 if softness is None else softness**2 + 1e-12), np.float32(position)
        return _project(values, self._packed, self._columns, self._components, *finish)


def _levels(projection: Projection, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scaled = projection.axes.astype(np.float64) * gains[:, None]
    steps = np.maximum(np.abs(scaled).max(axis=0), 1e-30) / int8_product.HIGHEST_LEVEL
    return scaled / steps, steps


@kernel
def _project(
    values: np.ndarray,
    packed: np.ndarray,
    columns: np.ndarray,
    components: int,
    least_squares: np.float32,
    position: np.float32,
) -> np.ndarray:
    dimension, width = 4 * packed.shape[1], components + 2 * (position != 0)
    rows, ones = aligned_scratch(len(values), width), np.ones(ROWS, np.float32)
    tile, products = np.zeros((ROWS, dimension), np.uint8), aligned_scratch(ROWS, columns.shape[1])
    factors = np.ones(ROWS, np.float32)
    for start in range(0, len(values), ROWS):
        count = min(ROWS, len(values) - start)
        for row in range(count):
            for i in range(dimension):
                tile[row, i] = values[np.uint64(start + row), i]
        for panel in range(len(packed)):
            score_tile(tile, 0, ones, packed, columns, panel, products, False)
        for row in range(count if least_squares >= 0 else 0):
            squares = splat(0)
            for i in range(row * columns.shape[1], (row + 1) * columns.shape[1], LANES):
                squares = squares + load(products, i) * load(products, i)
            factors[row] = np.float32(1) / np.sqrt(total(squares) + least_squares)
        for row in range(count):
            at, factor = np.uint64(start + row), factors[row]
            for i in range(components):
                rows[at, i] = factor * products[row, i]
            for i in range(width - components):
                rows[at, components + i] = position * np.float32(values[at, dimension + i])
    return rows
