"""Finding the images that may be copies of each other, in a time that is linear in their number.

An image's *fingerprint* is the 12 × 12 lowest frequencies of its brightness, to 1/256 of a grey
level. That is fine enough to hold some of the sensor's noise, which a copy keeps. So a copy is
nearest to its original even among thousands of frames of one scene.

Mirroring an image changes only the signs of its frequencies, and a quarter turn also transposes
them. The search drops signs and order, so it finds all eight *poses* at once. It compares all pairs
within the leaves of random-projection trees.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..decoding.pictures import Decoding

FINGERPRINT = Decoding(longest_side=300)
_SIDE, _STEPS = 12, 256  # steps to a grey level
FINGERPRINT_BYTES = 2 * _SIDE**2
NEIGHBOURS = 12

_TREES, _LEAF_SIZE = 2, 12_000
_ROWS_AT_ONCE = 256
# In grey levels. Fingerprints may differ more where they have more contrast.
_LEAST_CONTRAST, _LEVELS, _SHARE, _ROUNDING = 0.25, 1.5, 0.25, 0.03
_PAIRS_KEPT = 2
_CLEAR_LEAD = 0.92  # a copy is nearer than this share of the way to the last neighbour


class Fingerprints(NamedTuple):
    """Each array has a row for every image."""

    values: np.ndarray  # int16 (n, side, side)
    labels: np.ndarray
    encodings: np.ndarray  # equal for files of one size that were saved alike
    lossless: np.ndarray
    numbers: np.ndarray  # by which the results name the images

    def take(self, rows: np.ndarray) -> "Fingerprints":
        return Fingerprints(*(column[rows] for column in self))


class Candidate(NamedTuple):
    """Two images that may be copies, and two look-alikes to judge them against."""

    distance: float
    image: int
    other: int
    pose: int  # that makes `other` like `image`
    witnesses: tuple[int, ...]  # two, or none


def fingerprint_of(pixels: np.ndarray) -> bytes:
    """From `pixels` that were read as `FINGERPRINT` says."""
    down, across = map(_cosines, pixels.shape)
    return np.rint(_STEPS * down @ (pixels - 127.5) @ across.T).astype("<i2").tobytes()


def as_array(fingerprints: bytes) -> np.ndarray:
    return np.frombuffer(fingerprints, "<i2").reshape(-1, _SIDE, _SIDE)


def posed(pixels: np.ndarray, pose: int) -> np.ndarray:
    """The bits of `pose` say whether to mirror across, to mirror down, and then to transpose."""
    mirrored = pixels[:: -1 if pose & 2 else 1, :: -1 if pose & 1 else 1]
    return mirrored.swapaxes(0, 1) if pose & 4 else mirrored


def leaves_of(values: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Sets of the `rows`, such that two copies very likely share one."""
    coarse, random = _without_pose(values[:, :4, :4]), np.random.default_rng(0)

    def halved(rows: np.ndarray) -> Iterator[np.ndarray]:
        if len(rows) <= _LEAF_SIZE:
            yield np.sort(rows)
            return
        one, other = coarse[random.choice(rows, 2, replace=False)].astype(np.int64)
        for half in np.array_split(rows[np.argsort(coarse[rows] @ (one - other), stable=True)], 2):
            yield from halved(half)

    for _ in range(_TREES if len(rows) > _LEAF_SIZE else 1):
        yield from halved(rows)


def candidates_in(leaf: Fingerprints) -> list[Candidate]:
    contrasts = np.linalg.norm(_without_pose(leaf.values), axis=1) / _STEPS
    leaf = leaf.take(lively := contrasts >= _LEAST_CONTRAST)
    limits = _LEVELS + _SHARE * contrasts[lively]
    return [
        candidate
        for row, neighbours in _nearest(leaf, limits)
        for candidate in _candidates(leaf.take(np.append(row, neighbours)), limits[row])
    ]


def _nearest(leaf: Fingerprints, limits: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The nearest few rows, for each row that has another within its limit."""
    if (count := min(NEIGHBOURS, len(limits) - 1)) < 1:
        return
    points = _without_pose(leaf.values) / np.float32(_STEPS)
    points -= points.mean(axis=0)  # or float32 would lose the noise of a fixed scene
    squares, encodings = np.square(points).sum(axis=1), leaf.encodings
    is_unusual = encodings != np.bincount(encodings).argmax()
    for rows in np.array_split(np.arange(len(points)), len(points) // _ROWS_AT_ONCE + 1):
        distances = -2 * points[rows] @ points.T
        distances += squares
        distances[np.arange(len(rows)), rows] = np.inf
        for near in np.flatnonzero(distances.min(axis=1) + squares[rows] <= limits[rows] ** 2):
            row, its = rows[near], distances[near]
            yield row, np.sort(its.argpartition(count - 1)[:count])
            # Re-saved frames share their format's errors, and so can hide their originals.
            others = np.flatnonzero(encodings != encodings[row]) if is_unusual[row] else rows[:0]
            if len(others) > count:
                yield row, np.sort(others[its[others].argpartition(count - 1)[:count]])


def _candidates(images: Fingerprints, limit: float) -> Iterator[Candidate]:
    """Of the first of the `images`, among the others."""
    values, labels, encodings, lossless, numbers = images
    differences = (_in_every_pose(values) - values[0]) / _STEPS
    brightness = np.abs(differences[0, :, 0, 0])
    differences[..., 0, 0] = 0  # formats round the mean differently, which would hide the noise
    by_pose = np.sqrt(np.square(differences).sum(axis=(2, 3)))
    # Between classes, the pose may be the very thing to learn.
    by_pose[1:, labels != labels[0]] = np.inf
    poses, distances = by_pose.argmin(axis=0), by_pose.min(axis=0)
    order = 1 + np.argsort(distances[1:], stable=True)

    # A camera's other frames are upright, and mostly saved alike. Copies are neither.
    look_alikes = order[by_pose[0, order] <= limit]
    is_crowded = len(look_alikes) == NEIGHBOURS
    is_alike, is_close = encodings == encodings[0], distances <= limit
    if is_crowded:  # this spares reading most frames again
        is_close &= ~is_alike | (distances <= _CLEAR_LEAD * distances[order[-1]])
    is_close &= ~(is_alike & lossless) | (distances + brightness <= _ROUNDING)
    for other in order[is_close[order]][:_PAIRS_KEPT]:
        # Witnesses that were saved like one of the pair come first, since their errors cancel.
        rest = look_alikes[look_alikes != other]
        unlike = encodings[rest] != encodings[[other, 0], None]
        ranked = np.lexsort(unlike[::-1])
        witnesses = numbers[rest[ranked][is_crowded | ~unlike.all(axis=0)[ranked]][:2]].tolist()
        facts = float(distances[other]), int(numbers[0]), int(numbers[other]), int(poses[other])
        yield Candidate(*facts, tuple(witnesses) if len(witnesses) == 2 else ())


def _in_every_pose(values: np.ndarray) -> np.ndarray:
    """(poses, n, side, side): the fingerprints of the `posed` images."""
    odd, even = (-1.0) ** np.arange(_SIDE), np.ones(_SIDE)
    signs = np.array([np.outer(down, across) for down in (even, odd) for across in (even, odd)])
    mirrored = signs[:, None] * values
    return np.concatenate([mirrored, mirrored.swapaxes(2, 3)])


def _without_pose(values: np.ndarray) -> np.ndarray:
    """Rows that are the same in every pose, and no farther apart. The mean is left out."""
    sizes, side = np.abs(values), values.shape[1]
    turned, below = sizes.swapaxes(1, 2), np.tri(side, dtype=bool)
    ordered = np.where(below, np.maximum(sizes, turned), np.minimum(sizes, turned))
    return ordered.reshape(-1, side**2)[:, 1:]


@lru_cache(maxsize=512)
def _cosines(length: int) -> np.ndarray:
    """The first rows of the cosine transform, scaled so that distances are in grey levels."""
    frequencies = np.arange(_SIDE)[:, None]
    waves = np.cos(np.pi * frequencies * (np.arange(length) + 0.5) / length)
    return waves * np.where(frequencies, np.sqrt(2), 1) * (frequencies < length) / length
