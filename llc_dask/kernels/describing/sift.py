"""Dense SIFT with a flat window: the descriptor of VLFeat's `vl_dsift` in fast mode.

A patch is 4 × 4 bins, `bin_px` apart, each a histogram of 8 gradient orientations.

1. Take central differences, and share each pixel's magnitude linearly between the two nearest
   orientations. That gives 8 planes.
2. A pixel also counts linearly towards the nearest bins, so a bin is its plane filtered with a
   triangle of half-width `bin_px`. All patches share that filtering, which is what makes dense
   SIFT cheap. Bins only ever lie on a lattice of gcd(step, bin) pixels; nothing else is computed.
3. SIFT's Gaussian window (σ = 2 bins) is flattened to its mean over each bin.
4. Normalise, clip at 0.2, normalise again.

Geometry: the first patch's first bin is centred on pixel 0 of the padded image, so the patch's
centre lies 1.5 bins further on. Element index = orientation + 8·column + 32·row.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ..machine.jit import inlined_kernel, kernel, summing_kernel
from ..machine.simd import (
    LANES,
    aligned_scratch,
    load,
    load_halves,
    minimum,
    splat,
    store,
    store_bytes,
    total,
)
from ..patches import grid_centres

ORIENTATIONS = 8
BINS = 4
DIMENSION = BINS * BINS * ORIENTATIONS
BYTE_SCALE = 1 / 255  # an element of a unit vector is at most 1, so nothing clips
_STRETCH = 4 * LANES
_CLIP = np.float32(0.2)
# Below this range, an image's gradients are mostly the rounding of its pixels.
_LEAST_RANGE = 0.1


@dataclass(frozen=True, kw_only=True)
class DenseSift:
    """SIFT on a grid of patches, in two halves: `histograms`, then `assemble`.

    Parameters
    ----------
    padding_px : how far the edges are replicated, so that the border is sampled.
    smooth : blur first with σ = bin / 6, as suits the patch's scale.
    min_contrast : a patch is weak if its norm is under this share of the image's range.

    Examples
    --------
    >>> ramp = np.tile(np.linspace(0, 1, 13, dtype=np.float32), (13, 1))
    >>> values, centres, strong = DenseSift(padding_px=0)(ramp)
    >>> centres.tolist(), values[0, 0, :8].nonzero()[0].tolist()
    ([[[6.0, 6.0]]], [0])
    """

    step_px: int = 4
    bin_px: int = 4
    padding_px: int = 8
    smooth: bool = True
    min_contrast: float = 0.02

    def __call__(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Both halves. Like `assemble`, but values are a grid (rows, columns, 128), 0 if weak."""
        histograms = self.histograms(image)
        values, centres, strong = self.assemble(histograms, image.shape, tonal_range(image))
        grid = np.zeros((*strong.shape, DIMENSION), np.uint8)
        grid[strong] = values
        return grid, centres, strong

    def histograms(self, image: np.ndarray) -> np.ndarray:
        """Steps 1 and 2, from a float32 image in 0–1 to the lattice's points (n, 8), row by row."""
        top, left = self._padding(image.shape)
        padded = cv2.copyMakeBorder(image, top, top, left, left, cv2.BORDER_REPLICATE)
        if self.smooth:
            sigma = self.bin_px / 6
            padded = cv2.GaussianBlur(padded, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)
        return _filter_bins(padded, self.bin_px, self._spacing)

    def assemble(
        self, histograms: np.ndarray, size: Sequence[int], tones: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Steps 3 and 4, for an image of that `size` (height, width) and `tonal_range`.

        Returns
        -------
        values : uint8 (strong patches, 128), unit vectors in steps of `BYTE_SCALE`.
        centres : float32 (rows, columns, 2), as x and y in the unpadded image.
        strong : bool (rows, columns)
        """
        top, left = self._padding(size)
        height, width = size[0] + 2 * top, size[1] + 2 * left
        rows, columns = ((side - self._span) // self.step_px + 1 for side in (height, width))
        spacing = self._spacing
        lattice = histograms.reshape(-(-height // spacing), -(-width // spacing) * ORIENTATIONS)
        lattice.flags.writeable = False  # as from storage, or numba would compile twice
        # Gradients are per pixel, so the same edge looks flatter to a larger, smoother patch.
        least_norm = self.min_contrast * 4 / self.bin_px * max(tones, _LEAST_RANGE)
        steps = self.step_px // spacing, self.bin_px // spacing
        values, strong = _assemble(lattice, rows, columns, *steps, _window(self.bin_px), least_norm)
        x, y = ((self._span - 1) / 2 - padding for padding in (left, top))
        return values, grid_centres(rows, columns, x, y, self.step_px), strong

    @property
    def _span(self) -> int:
        """From a patch's first bin to its last, in pixels."""
        return (BINS - 1) * self.bin_px + 1

    @property
    def _spacing(self) -> int:
        return math.gcd(self.step_px, self.bin_px)

    def _padding(self, size: Sequence[int]) -> list[int]:
        """At the top and the left: more than was asked if the image is smaller than a patch."""
        return [max(self.padding_px, -((side - self._span) // 2)) for side in size]


@summing_kernel
def root_sift(values: np.ndarray) -> np.ndarray:
    """Replace float32 `values` (n, d) by the root of each one's share of its row."""
    for row in range(len(values)):
        row_sum = np.float32(1e-9)
        for i in range(values.shape[1]):
            row_sum += values[row, i]
        inverse = np.float32(1) / row_sum
        for i in range(values.shape[1]):
            values[row, i] = np.sqrt(values[row, i] * inverse)
    return values


def tonal_range(image: np.ndarray) -> float:
    """The spread of the middle 98% of the pixels, which a hot pixel or a caption can't stretch."""
    stride = max(1, math.isqrt(image.size) // 48)
    pixels = np.sort(image[::stride, ::stride], axis=None)
    trimmed = len(pixels) // 100
    return float(pixels[-1 - trimmed] - pixels[trimmed])


@functools.cache
def _window(bin_px: int) -> np.ndarray:
    """The weight of each of the 128 elements."""
    offsets = bin_px * (np.arange(BINS)[:, None] - 1.5) + np.arange(1 - bin_px, bin_px)
    means = np.exp(-0.5 * (offsets / (2 * bin_px)) ** 2).mean(axis=1)
    return np.repeat(np.outer(means, means).ravel(), ORIENTATIONS).astype(np.float32)


@kernel
def _filter_bins(image: np.ndarray, bin_px: int, spacing: int) -> np.ndarray:
    """Steps 1 and 2: the histogram (8,) at every lattice point."""
    height, width = image.shape
    rows, columns = (height - 1) // spacing + 1, (width - 1) // spacing + 1
    reach = bin_px - 1
    triangle = ((bin_px - np.abs(np.arange(-reach, reach + 1))) / bin_px**2).astype(np.float32)
    # Only the last few rows of the planes are ever needed, so they stay in the cache.
    length = -(-(width + 2 * reach + 1) * ORIENTATIONS // _STRETCH) * _STRETCH
    recent, starts = aligned_scratch(len(triangle), length), np.empty(len(triangle), np.int64)
    scratch = np.empty((3, width), np.float32)
    # Sixteen lanes span two histograms. The second is surplus, and needs room at the end.
    line = aligned_scratch(1, length)[0]
    bins = np.empty((rows * columns + 1, ORIENTATIONS), np.float32)

    ready = 0
    for row in range(rows):
        y = row * spacing
        while ready <= min(y + reach, height - 1):
            _orient_row(image, ready, reach, scratch, recent[ready % len(recent)])
            ready += 1
        for tap in range(len(triangle)):
            starts[tap] = min(max(y + tap - reach, 0), height - 1) % len(recent) * length
        _weigh_rows(recent, starts, triangle, line)

        for column in range(columns):
            histogram = splat(0)
            for tap in range(len(triangle)):
                pixel = (column * spacing + tap) * ORIENTATIONS
                histogram = histogram + splat(triangle[tap]) * load(line, pixel)
            store(bins, (row * columns + column) * ORIENTATIONS, histogram)
    return bins[:-1]


@inlined_kernel
def _weigh_rows(
    rows: np.ndarray, starts: np.ndarray, weights: np.ndarray, line: np.ndarray
) -> None:
    """Fill `line` with the weighted sum of the rows at `starts`. Four sums run side by side."""
    for i in range(0, len(line), _STRETCH):
        a = b = c = d = splat(0)
        for tap in range(len(weights)):
            at, weight = starts[tap] + i, splat(weights[tap])
            a, b = a + weight * load(rows, at), b + weight * load(rows, at + LANES)
            c, d = c + weight * load(rows, at + 2 * LANES), d + weight * load(rows, at + 3 * LANES)
        store(line, i, a)
        store(line, i + LANES, b)
        store(line, i + 2 * LANES, c)
        store(line, i + 3 * LANES, d)


@inlined_kernel
def _orient_row(
    image: np.ndarray, y: int, reach: int, scratch: np.ndarray, planes: np.ndarray
) -> None:
    """Step 1 for one row, into `planes`: 8 values a pixel, the ends repeated `reach` times."""
    height, width = image.shape
    here, above, below = image[y], image[max(y - 1, 0)], image[min(y + 1, height - 1)]
    across, magnitudes, angles = scratch[0], scratch[1], scratch[2]
    for x in range(width - 2):
        across[x + 1] = np.float32(0.5) * (here[x + 2] - here[x])
    across[0], across[-1] = here[1] - here[0], here[-1] - here[-2]
    down_scale = np.float32(0.5 if 0 < y < height - 1 else 1.0)
    for x in range(width):
        gx, gy = across[x], down_scale * (below[x] - above[x])
        magnitudes[x] = np.sqrt(gx * gx + gy * gy)
        angles[x] = _angle_in_eighths(gx, gy)

    planes[:] = 0
    for pixel in range(width + 2 * reach):
        # Unsigned indices spare numba its test for a negative one.
        at, first = np.uint64(min(max(pixel - reach, 0), width - 1)), pixel * ORIENTATIONS
        lower = np.int32(angles[at])
        upper_share = magnitudes[at] * (angles[at] - np.float32(lower))
        planes[np.uint64(first + (lower & 7))] = magnitudes[at] - upper_share
        planes[np.uint64(first + ((lower + 1) & 7))] = upper_share


@inlined_kernel
def _angle_in_eighths(gx: float, gy: float) -> Any:
    """atan2 in 0–8, to 0.002 radians, in arithmetic that vectorises."""
    f = np.float32
    ax, ay = abs(gx), abs(gy)
    ratio = min(ax, ay) / (max(ax, ay) + f(1e-30))
    angle = ratio + ratio * (f(1) - ratio) * (f(0.3116) + f(0.0844) * ratio)
    angle = f(2) - angle if ay > ax else angle
    angle = f(4) - angle if gx < 0 else angle
    return f(8) - angle if gy < 0 else angle


@kernel
def _assemble(
    bins: np.ndarray,
    rows: int,
    columns: int,
    step: int,
    bin_step: int,
    window: np.ndarray,
    least_norm: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Steps 3 and 4; `step` and `bin_step` count lattice points."""
    values, count = np.empty((rows * columns, DIMENSION), np.uint8), 0
    strong = np.zeros((rows, columns), np.bool_)
    patch = aligned_scratch(1, DIMENSION)[0]
    next_bin = bin_step * ORIENTATIONS
    for row in range(rows):
        for column in range(columns):
            squares = splat(0)
            for i in range(0, DIMENSION, LANES):  # two bins at a time
                bin_row, bin_column = divmod(i // ORIENTATIONS, BINS)
                y, x = row * step + bin_row * bin_step, column * step + bin_column * bin_step
                at = y * bins.shape[1] + x * ORIENTATIONS
                pair = load_halves(bins, at, at + next_bin) * load(window, i)
                store(patch, i, pair)
                squares = squares + pair * pair
            norm = np.sqrt(total(squares))
            if norm <= max(least_norm, 1e-12):
                continue
            strong[row, column] = True
            squares = splat(0)
            for i in range(0, DIMENSION, LANES):
                pair = minimum(load(patch, i), splat(_CLIP * norm))
                store(patch, i, pair)
                squares = squares + pair * pair
            scale = splat(np.float32(1 / BYTE_SCALE) / np.sqrt(total(squares)))
            first, count = count * DIMENSION, count + 1
            for i in range(0, DIMENSION, LANES):
                store_bytes(values, first + i, load(patch, i) * scale + splat(0.5))
    return values[:count], strong
