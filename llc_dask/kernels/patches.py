"""Descriptors of colour, and of groups of neighbouring patches.

Each returns grids like `DenseSift`: values (rows, columns, d) as bytes, and their centres.
"""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .machine.jit import kernel

# Contrast below this is noise, and is not stretched.
_CONTRAST_FLOOR = 0.04


def padded_for_patches(
    pixels: np.ndarray, span: int, padding_px: int
) -> tuple[np.ndarray, int, int]:
    """Edges replicated, further if one patch of `span` needs it; and the top and left margins."""
    top, left = (max(padding_px, -((length - span) // 2)) for length in pixels.shape[:2])
    return cv2.copyMakeBorder(pixels, top, top, left, left, cv2.BORDER_REPLICATE), top, left


def pixel_patches(
    pixels: np.ndarray, *, side: int, step_px: int, bin_px: int, padding_px: int
) -> tuple[np.ndarray, np.ndarray]:
    """Patches of `side` × `side` bins of uint8 `pixels` (H, W, planes), each bin their mean.

    Examples
    --------
    >>> pixels = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    >>> values, centres = pixel_patches(pixels, side=2, step_px=1, bin_px=1, padding_px=0)
    >>> values.tolist(), centres.tolist()
    ([[[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]]], [[[0.5, 0.5]]])
    """
    span = side * bin_px
    padded, top, left = padded_for_patches(pixels, span, padding_px)
    means = cv2.blur(padded, (bin_px, bin_px), anchor=(0, 0))
    windows = sliding_window_view(means, (span, span, pixels.shape[2]))[::step_px, ::step_px, 0]
    rows, columns = windows.shape[:2]
    values = windows[:, :, ::bin_px, ::bin_px].reshape(rows, columns, -1)
    middle = (span - 1) / 2
    return values, grid_centres(rows, columns, middle - left, middle - top, step_px)


def normalise_contrast(patches: np.ndarray) -> np.ndarray:
    """Take each of the `patches` (n, d), in 0–1, about its grey level and to about unit length.

    One mean is removed for all three colours, so a patch's hue stays.
    """
    centred = patches - patches.mean(axis=1, keepdims=True)
    squares = np.einsum("nd,nd->n", centred, centred)
    centred /= np.sqrt(squares + np.float32(patches.shape[1] * _CONTRAST_FLOOR**2))[:, None]
    return centred


def group_neighbours(
    values: np.ndarray, centres: np.ndarray, strong: np.ndarray, *, apart: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join each 2 × 2 of a grid's descriptors, `apart` grid points from each other.

    A group is weak only if all four are.
    """
    rows, columns = (max(length - apart, 1) for length in strong.shape)
    corners = [
        (slice(top, top + rows), slice(left, left + columns))
        for top in (0, len(strong) - rows)
        for left in (0, strong.shape[1] - columns)
    ]
    return (
        np.concatenate([values[corner] for corner in corners], axis=2),
        (centres[corners[0]] + centres[corners[-1]]) / 2,
        np.logical_or.reduce([strong[corner] for corner in corners]),
    )


@kernel
def grid_centres(rows: int, columns: int, x: float, y: float, step_px: float) -> np.ndarray:
    """The points (rows, columns, 2) of a grid that starts at x, y."""
    centres = np.empty((rows, columns, 2), np.float32)
    for row in range(rows):
        for column in range(columns):
            centres[row, column, 0] = x + step_px * column
            centres[row, column, 1] = y + step_px * row
    return centres
