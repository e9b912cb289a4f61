"""Local colour statistics (Clinchant et al., 2007): the mean and deviation of colour in each bin.

They say what SIFT leaves out: how bright a place is, its hue, and how much either varies. A bin
has six bytes: the means of Y, Cr and Cb, and their deviations times `DEVIATION_GAIN`. A grey image
has only Y to measure, and gets the same bytes as it would in RGB.
"""

import math

import cv2
import numpy as np

from ..machine.jit import kernel
from ..patches import grid_centres, padded_for_patches

BINS, VALUES = 4, 6
DEVIATION_GAIN = 4  # or the small deviations of Cr and Cb would round to nothing
_NO_COLOUR = 128


def colour_statistics(
    pixels: np.ndarray, *, step_px: int, bin_px: int, padding_px: int
) -> tuple[np.ndarray, np.ndarray]:
    """Patches (n, 96) of uint8 `pixels`, RGB or grey, and their centres (rows, columns, 2).

    Examples
    --------
    >>> pixels = np.tile(np.array([90, 110], np.uint8), (8, 4))
    >>> values, _ = colour_statistics(pixels, step_px=1, bin_px=2, padding_px=0)
    >>> values.shape, values[0, :6].tolist()
    ((1, 96), [100, 128, 128, 40, 0, 0])
    """
    span = BINS * bin_px
    planes = cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb) if pixels.ndim == 3 else pixels
    padded, top, left = padded_for_patches(planes, span, padding_px)
    rows, columns = ((side - span) // step_px + 1 for side in padded.shape[:2])
    spacing = math.gcd(step_px, bin_px)
    bins = _measure_bins(np.atleast_3d(padded), bin_px, spacing)
    middle = (span - 1) / 2
    centres = grid_centres(rows, columns, middle - left, middle - top, step_px)
    return _gather(bins, rows, columns, step_px // spacing, bin_px // spacing), centres


@kernel
def _measure_bins(planes: np.ndarray, bin_px: int, spacing: int) -> np.ndarray:
    """The six bytes of the bin whose corner is at each point of a lattice."""
    height, width, depth = planes.shape
    rows, columns = (height - bin_px) // spacing + 1, (width - bin_px) // spacing + 1
    bins = np.zeros((rows, columns, VALUES), np.uint8)
    bins[:, :, 1:3] = _NO_COLOUR
    lines, share = planes.reshape(height, width * depth), np.float32(1 / bin_px**2)
    down, across = np.empty((2, 2, width * depth), np.float32)
    rounded = np.empty((2, width * depth), np.uint8)
    reach = (width - bin_px + 1) * depth
    for row in range(rows):
        down[:], across[:] = 0, 0
        for y in range(row * spacing, row * spacing + bin_px):
            for i in range(width * depth):
                value = np.float32(lines[y, i])
                down[0, i] += value
                down[1, i] += value * value
        for moment in range(2):
            for x in range(bin_px):
                shifted = down[moment, x * depth :]
                for i in range(reach):
                    across[moment, i] += shifted[i]
        for i in range(reach):
            mean = across[0, i] * share
            deviation = np.sqrt(max(across[1, i] * share - mean * mean, np.float32(0)))
            deviation = min(np.float32(DEVIATION_GAIN) * deviation, np.float32(255))
            rounded[0, i] = np.int32(mean + np.float32(0.5))
            rounded[1, i] = np.int32(deviation + np.float32(0.5))
        for plane in range(depth):
            for column in range(columns):
                at = np.uint64(column * spacing * depth + plane)
                bins[row, column, plane], bins[row, column, 3 + plane] = (
                    rounded[0, at],
                    rounded[1, at],
                )
    return bins


@kernel
def _gather(bins: np.ndarray, rows: int, columns: int, step: int, bin_step: int) -> np.ndarray:
    """`step` and `bin_step` count lattice points. A bin is copied as three pairs of bytes."""
    pairs = bins.view(np.uint16)
    values = np.empty((rows * columns, BINS * BINS, VALUES // 2), np.uint16)
    for row in range(rows):
        for column in range(columns):
            for down in range(BINS):
                for across in range(BINS):
                    y, x = row * step + down * bin_step, column * step + across * bin_step
                    for pair in range(VALUES // 2):
                        value = pairs[np.uint64(y), np.uint64(x), pair]
                        values[np.uint64(row * columns + column), down * BINS + across, pair] = (
                            value
                        )
    return values.view(np.uint8).reshape(rows * columns, BINS * BINS * VALUES)
