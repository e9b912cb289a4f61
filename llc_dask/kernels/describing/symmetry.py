"""Descriptors that stay the same when their image is mirrored or turned by right angles.

Each of those eight symmetries only permutes a descriptor's values. So a patch is put in a standard
pose: the one in which it grows brighter to the right and downwards, and more so to the right.
Words then need not be spent on eight poses of one look.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..machine.jit import kernel
from ..machine.simd import LANES, shuffle_bytes

MIRROR, FLIP, TRANSPOSE = 1, 2, 4  # a pose is a sum of these, done in this order


class Poses(NamedTuple):
    slopes: np.ndarray  # int16 (2, d): weigh the values into how brightness grows across and down
    bins: np.ndarray  # uint8 (8, bins): in each pose, the bin that each one's values come from
    values: np.ndarray  # uint8 (8, LANES): and their order


def poses_of(slopes: np.ndarray, within_bin: Callable[[int], np.ndarray | slice]) -> Poses:
    """For a square of bins with `slopes` (2, side, side, values).

    `within_bin(symmetry)` tells how one of the three symmetries permutes a bin's own values.
    """
    permutations = []
    for pose in range(8):
        order = np.arange(slopes[0].size).reshape(slopes[0].shape)
        if pose & MIRROR:
            order = order[:, ::-1][..., within_bin(MIRROR)]
        if pose & FLIP:
            order = order[::-1][..., within_bin(FLIP)]
        if pose & TRANSPOSE:
            order = order.transpose(1, 0, 2)[..., within_bin(TRANSPOSE)]
        permutations.append(order.ravel())
    size = slopes.shape[-1]
    bins, values = np.divmod(np.array(permutations, np.uint8), size)
    values = np.pad(values[:, :size], ((0, 0), (0, LANES - size)))
    return Poses(slopes.reshape(2, -1).astype(np.int16), bins[:, ::size].copy(), values)


@kernel
def to_standard_pose(
    values: np.ndarray, slopes: np.ndarray, bins: np.ndarray, orders: np.ndarray, allowed: int
) -> None:
    """Permute uint8 `values` (n, d) in place, by those symmetries that are `allowed`.

    If two further columns hold each patch's position, it moves as the whole image would.
    """
    dimension = slopes.shape[1]
    size = dimension // bins.shape[1]
    before, after = np.zeros((2, dimension + LANES), np.uint8)  # a shuffle runs past its bin
    for row in range(len(values)):
        patch = values[row]
        across = down = np.int32(0)
        for i in range(dimension):
            before[i] = patch[i]
            across = np.int32(across + np.int32(slopes[0, i]) * np.int32(patch[i]))
            down = np.int32(down + np.int32(slopes[1, i]) * np.int32(patch[i]))
        pose = MIRROR * (across < 0) + FLIP * (down < 0) + TRANSPOSE * (abs(down) > abs(across))
        pose &= allowed
        for n in range(bins.shape[1]):
            shuffle_bytes(before, size * bins[pose, n], orders[pose], after, size * n)
        for i in range(dimension):
            patch[i] = after[i]
        if len(patch) > dimension:
            x = 255 - patch[-2] if pose & MIRROR else patch[-2]
            y = 255 - patch[-1] if pose & FLIP else patch[-1]
            patch[-2], patch[-1] = (y, x) if pose & TRANSPOSE else (x, y)
