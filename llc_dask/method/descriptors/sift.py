"""Descriptors of gradient orientations: dense SIFT, and groups of its patches."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from ...kernels.describing.sift import (
    BINS,
    BYTE_SCALE,
    ORIENTATIONS,
    DenseSift,
    histograms_of,
    root_sift,
    tonal_range,
)
from ...kernels.describing.symmetry import FLIP, MIRROR, TRANSPOSE, Poses, poses_of
from ...kernels.patches import group_neighbours
from .base import Descriptor, Descriptors, Grid, Packed


class Gradients(Descriptor):
    """What the kinds of SIFT have in common."""

    BINS_ACROSS, VALUES_PER_BIN = BINS, ORIENTATIONS

    @model_validator(mode="after")
    def _check_bins(self) -> Self:
        if min(self.bins) < 2:
            raise ValueError("descriptor.bins must be at least 2 for SIFT")
        return self

    def appearance(self, values: np.ndarray) -> np.ndarray:
        return root_sift(values.astype(np.float32)) if self.root else super().appearance(values)

    def dense_sift(self, bin_px: int, more_padding_px: int = 0) -> DenseSift:
        return DenseSift(
            step_px=self.step,
            bin_px=bin_px,
            padding_px=self.padding + more_padding_px,
            smooth=self.smooth,
            min_contrast=self.min_contrast,
        )


class Sift(Gradients):
    """Dense SIFT, as VLFeat's.

    Where patches are no further apart than bins, each bin's histogram is part of sixteen
    descriptors. The cache then keeps the histograms, in a third of the bytes.
    """

    VERSION = 2

    kind: str = "sift"

    @property
    def gains(self) -> np.ndarray | None:
        return None if self.root else np.full(self.dimension, BYTE_SCALE)

    @property
    def poses(self) -> Poses:
        return _poses()

    def grid(self, pixels: np.ndarray, bin_px: int) -> Grid:
        return self._assembled(*self._histograms(pixels, [bin_px]), [bin_px])[0]

    def grids(self, pixels: np.ndarray) -> list[Grid]:
        return self._assembled(*self._histograms(pixels, self.bins), self.bins)

    def pack(self, pixels: np.ndarray) -> Packed:
        if not self._shares_histograms:
            return super().pack(pixels)
        return self._histograms(self.enlarged(pixels), self.bins)

    def unpack(self, facts: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Descriptors:
        if not self._shares_histograms:
            return super().unpack(facts, arrays)
        return self.joined(self._assembled(facts, arrays, self.bins), facts["size"])

    def _histograms(self, pixels: np.ndarray, bins: Sequence[int]) -> Packed:
        image = as_fractions(pixels)
        lattices = zip(bins, histograms_of(image, [*map(self.dense_sift, bins)]), strict=True)
        facts = {"size": image.shape, "tonal_range": tonal_range(image)}
        return facts, {f"histograms_{px}": lattice for px, lattice in lattices}

    def _assembled(
        self, facts: Mapping[str, Any], arrays: Mapping[str, np.ndarray], bins: Sequence[int]
    ) -> list[Grid]:
        image = facts["size"], facts["tonal_range"]
        return [Grid(*self.dense_sift(n).assemble(arrays[f"histograms_{n}"], *image)) for n in bins]

    @property
    def _shares_histograms(self) -> bool:
        """With any other step, the lattice has several points for each patch, and is the larger."""
        return not (self.keep_pixels or any(bin_px % self.step for bin_px in self.bins))


class SiftGroups(Gradients):
    """Four SIFT patches, each overlapping its neighbours by half."""

    BINS_ACROSS, VERSION = 6, 2

    @property
    def dimension(self) -> int:
        return 4 * BINS * BINS * ORIENTATIONS

    def grid(self, pixels: np.ndarray, bin_px: int) -> Grid:
        single = self.dense_sift(bin_px, more_padding_px=bin_px)(as_fractions(pixels))
        apart = max(1, round(2 * bin_px / self.step))
        values, centres, strong = group_neighbours(*single, apart=apart)
        return Grid(values[strong], centres, strong)

    def appearance(self, values: np.ndarray) -> np.ndarray:
        return super().appearance(values) / (1 if self.root else 2)


def as_fractions(pixels: np.ndarray) -> np.ndarray:
    fractions = pixels.astype(np.float32)
    fractions *= np.float32(1 / 255)
    return fractions


@cache
def _poses() -> Poses:
    eighths = np.arange(ORIENTATIONS)
    directions = np.rint(100 * np.array([np.cos(eighths * np.pi / 4), np.sin(eighths * np.pi / 4)]))
    # A reflection takes each orientation to twice its axis, less itself.
    twice_axis = {MIRROR: 4, FLIP: 0, TRANSPOSE: 2}
    slopes = np.broadcast_to(directions[:, None, None], (2, BINS, BINS, ORIENTATIONS))
    return poses_of(slopes, lambda symmetry: (twice_axis[symmetry] - eighths) % ORIENTATIONS)
