"""Dense SIFT with a flat window: the descriptor of VLFeat's `vl_dsift` in fast mode.

A patch is 4 × 4 bins, `bin_px` apart, each a histogram of 8 gradient orientations.

1. Take central differences, and share each pixel's magnitude linearly between the two nearest
   orientations. That gives 8 planes.
2. A pixel also counts linearly towards the nearest bins, so a bin is its plane filtered with a
   triangle of half-width `bin_px`. All patches share that filtering, which is what makes dense
   SIFT cheap. Bins only ever lie on a lattice of gcd(step, bin) pixels; nothing else is computed.
   A wide triangle is a weighted sum of narrow ones. So pixels are filtered only as widely as the
   lattice's spacing, and bins of several sizes can share that.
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
    """SIFT on a grid of patches, in two halves: `histograms_of`, then `assemble`.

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
        (histograms,) = histograms_of(image, [self])
        values, centres, strong = self.assemble(histograms, image.shape, tonal_range(image))
        grid = np.zeros((*strong.shape, DIMENSION), np.uint8)
        grid[strong] = values
        return grid, centres, strong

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


def histograms_of(image: np.ndarray, sifts: Sequence[DenseSift]) -> list[np.ndarray]:
    """Steps 1 and 2, from a float32 image in 0–1 to each one's lattice (n, 8), row by row."""

    @functools.cache
    def narrow(top: int, left: int, sigma: float, spacing: int) -> np.ndarray:
        padded = cv2.copyMakeBorder(image, top, top, left, left, cv2.BORDER_REPLICATE)
        if sigma:
            padded = cv2.GaussianBlur(padded, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)
        return _filter_bins(padded, _triangle(spacing))

    def widened(sift: DenseSift) -> np.ndarray:
        bins = narrow(*sift._padding(image.shape), sift.smooth * sift.bin_px / 6, sift._spacing)
        if len(weights := _triangle(sift.bin_px // sift._spacing)) > 1:
            bins = cv2.sepFilter2D(bins, -1, weights, weights, borderType=cv2.BORDER_REPLICATE)
        return bins[1:-2, 1:-2].copy().reshape(-1, ORIENTATIONS)

    return list(map(widened, sifts))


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


@functools.cache
def _triangle(half_width: int) -> np.ndarray:
    offsets = np.arange(1 - half_width, half_width)
    return ((half_width - np.abs(offsets)) / half_width**2).astype(np.float32)


@kernel
def _filter_bins(image: np.ndarray, triangle: np.ndarray) -> np.ndarray:
    """The histograms (rows, columns, 8) of a lattice whose spacing is the triangle's half-width.

    It has one point before the image and two after it. Beyond those, all histograms are alike.
    """
    (height, width), spacing = image.shape, len(triangle) // 2 + 1
    rows, columns = (height - 1) // spacing + 4, (width - 1) // spacing + 4
    margin, span = len(triangle), (columns + 1) * spacing - 1
    # Only the last few rows of the planes are ever needed, so they stay in the cache.
    length = -(-(span + 1) * ORIENTATIONS // _STRETCH) * _STRETCH
    recent, starts = aligned_scratch(len(triangle), length), np.empty(len(triangle), np.int64)
    scratch = np.empty((3, width), np.float32)
    # Sixteen lanes span two histograms. The second is surplus, and needs room at the end.
    line = aligned_scratch(1, length)[0]
    bins = np.empty((rows * columns + 1, ORIENTATIONS), np.float32)

    ready = 0
    for row in range(rows):
        top = row * spacing - margin
        while ready <= min(max(top + len(triangle) - 1, 0), height - 1):
            _orient_row(image, ready, margin, span, scratch, recent[ready % len(recent)])
            ready += 1
        for tap in range(len(triangle)):
            starts[tap] = min(max(top + tap, 0), height - 1) % len(recent) * length
        _weigh_rows(recent, starts, triangle, line)

        for column in range(columns):
            histogram = splat(0)
            for tap in range(len(triangle)):
                pixel = (column * spacing + tap) * ORIENTATIONS
                histogram = histogram + splat(triangle[tap]) * load(line, pixel)
            store(bins, (row * columns + column) * ORIENTATIONS, histogram)
    return bins[:-1].reshape(rows, columns, ORIENTATIONS)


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
    image: np.ndarray, y: int, margin: int, span: int, scratch: np.ndarray, planes: np.ndarray
) -> None:
    """Step 1 for one row, into `planes`: 8 values for each of `span` pixels, from −`margin`."""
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
    for pixel in range(span):
        # Unsigned indices spare numba its test for a negative one.
        at, first = np.uint64(min(max(pixel - margin, 0), width - 1)), pixel * ORIENTATIONS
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
    """Steps 3 and 4; `step` and `bin_step` count lattice points.

    Each loop takes a row of patches, so that no patch waits for its own square roots.
    """
    values, count = np.empty((rows * columns, DIMENSION), np.uint8), 0
    strong = np.zeros((rows, columns), np.bool_)
    patches, (clips, scales) = aligned_scratch(columns, DIMENSION), aligned_scratch(2, columns)
    next_bin = bin_step * ORIENTATIONS
    for row in range(rows):
        kept = 0
        for column in range(columns):
            squares = splat(0)
            for i in range(0, DIMENSION, LANES):  # two bins at a time
                bin_row, bin_column = divmod(i // ORIENTATIONS, BINS)
                y, x = row * step + bin_row * bin_step, column * step + bin_column * bin_step
                at = y * bins.shape[1] + x * ORIENTATIONS
                pair = load_halves(bins, at, at + next_bin) * load(window, i)
                store(patches, kept * DIMENSION + i, pair)
                squares = squares + pair * pair
            norm = np.sqrt(total(squares))
            strong[row, column], clips[kept] = norm > max(least_norm, 1e-12), _CLIP * norm
            kept += strong[row, column]
        for patch in range(kept):
            clipped_squares, most = splat(0), splat(clips[patch])
            for i in range(0, DIMENSION, LANES):
                clipped = minimum(load(patches, patch * DIMENSION + i), most)
                clipped_squares = clipped_squares + clipped * clipped
            scales[patch] = np.float32(1 / BYTE_SCALE) / np.sqrt(total(clipped_squares))
        for patch in range(kept):
            most, scale = splat(clips[patch]), splat(scales[patch])
            for i in range(0, DIMENSION, LANES):
                scaled = minimum(load(patches, patch * DIMENSION + i), most) * scale
                store_bytes(values, (count + patch) * DIMENSION + i, scaled + splat(0.5))
        count += kept
    return values[:count], strong
