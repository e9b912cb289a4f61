"""The k nearest words of each descriptor: exact, but found mostly in 8 bits.

1. Round the descriptor x and every word b to bytes, about the words' mean, and score each word by
   ‖b‖² − 2 x·b, which is its squared distance less ‖x‖². Rounding moves each point a little: its
   drift. By the triangle inequality, no distance changes by more than the two drifts together.
2. Find a rough distance that at least k words are within. A word that misses it by more than
   twice the drifts cannot be among the nearest k. About ten words remain.
3. Rank those by their float32 distances, ties to the lowest index.

Step 2 drops no true neighbour, so the answer does not depend on how step 1 was computed. A CPU
without fast 8-bit products scores in float32 and gets the same neighbours.
"""

from typing import Any

import numpy as np

from ..machine import int8_product
from ..machine.int8_product import PANEL, ROWS, SHORT_LENGTH, ZERO_POINT, score_tile
from ..machine.jit import inlined_kernel, kernel, summing_kernel
from ..machine.simd import (
    LANES,
    aligned_scratch,
    aligned_zeros,
    at_most,
    count_bits,
    float_bits,
    float_of,
    kth_smallest,
    load,
    lowest_bit,
    minimum,
    round_up,
    smallest,
    splat,
    total,
    whole_lanes,
)

_MASK_BITS = 64  # words whose scores are sifted at once
_FLOAT_BLOCK = 256  # descriptors whose float32 scores stay in the cache
_FLOAT_ERROR = 2e-5  # of the squared norms: covers float32's own rounding
_LARGEST = np.finfo(np.float32).max
_NONE = 0x7F800000 << 32  # the key of word 0, infinitely far

# The rows and the words, and the indices and distances to fill.
Search = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class WordIndex:
    """A codebook prepared for searching.

    Parameters
    ----------
    words : (M, d)
    int8 : whether to score in 8 bits; the neighbours are the same either way.

    Examples
    --------
    >>> index = WordIndex(np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 2.0]]))
    >>> index.nearest(np.array([[0.9, 0.1]]), 2)[0]
    array([[1, 0]], dtype=int32)
    """

    def __init__(self, words: np.ndarray, *, int8: bool = int8_product.IS_FAST) -> None:
        count, dimension = len(words), round_up(words.shape[1], LANES)
        self.words = aligned_zeros((count, dimension), np.float32)
        self.words[:, : words.shape[1]] = words
        self._int8 = int8
        self._mean = self.words.mean(axis=0)
        self._centred = np.zeros((round_up(count, _MASK_BITS), dimension), np.float32)
        self._centred[:count] = self.words - self._mean

        steps = np.maximum(np.abs(self._centred).max(axis=1), 1e-30) / int8_product.HIGHEST_LEVEL
        steps = np.maximum(steps, np.linalg.norm(self._centred, axis=1) / _longest(dimension))
        rounded = np.rint(self._centred / steps[:, None])
        scored = rounded * steps[:, None] if int8 else self._centred
        self._drift = np.linalg.norm(self._centred - scored, axis=1).max()
        norms = np.square(scored).sum(axis=1)
        self._largest_norm = norms.max()
        norms[count:] = np.inf  # the rows that fill the last mask are never near
        self._columns = aligned_zeros((3, len(norms)), np.float32)
        self._columns[:] = norms, 2 * steps, ZERO_POINT * rounded.sum(axis=1)
        self._packed = int8_product.pack(rounded.astype(np.int8))

    def nearest(self, descriptors: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Indices (n, k) and squared distances (n, k) of the nearest words, nearest first."""
        rows = whole_lanes(descriptors)
        if rows.shape[1] != self.words.shape[1] or not 1 <= k <= len(self.words):
            raise ValueError(f"cannot find {k} of {self.words.shape} words for {rows.shape} rows")
        indices, distances = (
            np.empty((len(rows), k), np.int32),
            np.empty((len(rows), k), np.float32),
        )
        search = rows, self.words, indices, distances
        if self._int8:
            prepared = self._mean, self._packed, self._columns, self._drift, self._largest_norm
            _search_int8(search, *prepared)
            return indices, distances
        for start in range(0, len(rows), _FLOAT_BLOCK):
            centred = rows[start : start + _FLOAT_BLOCK] - self._mean
            scores = (-2 * centred) @ self._centred.T
            scores += self._columns[0]
            norms = np.square(centred).sum(axis=1)
            _search_scored(search, start, scores, norms, self._largest_norm)
        return indices, distances


@kernel
def _search_int8(
    search: Search,
    mean: np.ndarray,
    packed: np.ndarray,
    columns: np.ndarray,
    word_drift: float,
    largest_norm: float,
) -> None:
    rows, width = search[0], columns.shape[1]
    scores, room = aligned_scratch(ROWS, width), _room_to_choose(ROWS, width, search[2].shape[1])
    scores[:] = np.inf  # of the words that only fill the last mask
    rounded = np.zeros((ROWS, rows.shape[1]), np.uint8)
    steps = np.zeros(ROWS, np.float32)
    norms = np.zeros(ROWS, np.float32)
    drifts = np.zeros(ROWS, np.float32)
    for start in range(0, len(rows), ROWS):
        _round_to_bytes(rows[start : start + ROWS], mean, word_drift, rounded, steps, norms, drifts)
        for panel in range(-(-len(search[1]) // PANEL)):
            score_tile(rounded, steps, packed, columns, panel, scores, True)
        _choose(search, start, scores, norms, drifts, largest_norm, room)


@kernel
def _search_scored(
    search: Search, start: int, scores: np.ndarray, norms: np.ndarray, largest_norm: float
) -> None:
    room = _room_to_choose(len(scores), scores.shape[1], search[2].shape[1])
    _choose(search, start, scores, norms, np.zeros_like(norms), largest_norm, room)


@inlined_kernel
def _longest(dimension: int) -> np.float32:
    """The length in steps that stays short. Rounding adds at most ½ to an element, or itself."""
    return np.float32(max(SHORT_LENGTH - np.sqrt(dimension) / 2, SHORT_LENGTH / 2))


@summing_kernel
def _round_to_bytes(
    rows: np.ndarray,
    mean: np.ndarray,
    word_drift: float,
    rounded: np.ndarray,
    steps: np.ndarray,
    norms: np.ndarray,
    drifts: np.ndarray,
) -> None:
    """Round each row about `mean`; note its step, squared norm, and drift from any word."""
    dimension, longest = rows.shape[1], _longest(rows.shape[1])
    for row in range(len(rows)):
        lowest, squares = splat(-1e-30), splat(0)
        for i in range(0, dimension, LANES):
            value, centre = load(rows, row * dimension + i), load(mean, i)
            lowest = minimum(lowest, minimum(value - centre, centre - value))
            squares = squares + (value - centre) * (value - centre)
        steps[row] = max(smallest(lowest) / np.float32(-127), np.sqrt(total(squares)) / longest)
    for row in range(len(rows)):
        step, inverse = steps[row], np.float32(1) / steps[row]
        norm = error = np.float32(0)
        for i in range(dimension):
            element = rows[row, i] - mean[i]
            level = np.rint(element * inverse)
            rounded[row, i] = np.int32(level + np.float32(ZERO_POINT))
            norm += level * level
            error += (element - level * step) * (element - level * step)
        norms[row], drifts[row] = norm * step * step, np.sqrt(error) + word_drift


@inlined_kernel
def _room_to_choose(rows: int, width: int, k: int) -> tuple:
    """Allocated once: for each tile, it would take a fifth of a small codebook's search."""
    masks = np.empty((rows * width // _MASK_BITS + 1, 3), np.int64)
    pairs, exact = (
        np.empty((rows * width + 4, 2), np.uint32),
        np.empty(rows * width + 4, np.float32),
    )
    return np.empty(rows, np.float32), masks, pairs, exact, np.empty((rows, k), np.int64)


@inlined_kernel
def _choose(
    search: Search,
    start: int,
    scores: np.ndarray,
    norms: np.ndarray,
    drifts: np.ndarray,
    largest_norm: float,
    room: tuple,
) -> None:
    """Steps 2 and 3, for the rows from `start`. Rough squared distances are `scores` + `norms`.

    How many words remain differs from row to row, which a CPU cannot foresee. So each loop takes
    those of all rows, and nothing in it branches.
    """
    rows, words, indices, distances = search
    limits, masks, pairs, exact, best = room
    k, size = indices.shape[1], min(len(scores), len(rows) - start)
    for row in range(size):
        slack = np.float32(_FLOAT_ERROR) * (norms[row] + np.float32(largest_norm))
        rough = max(_reached_by(k, scores, row) + norms[row] + slack, np.float32(0))
        reach = np.sqrt(rough) + np.float32(2) * drifts[row]
        limits[row] = min(reach * reach - norms[row] + slack, _LARGEST)

    count = _mark_at_most(limits[:size], scores, masks)
    _list_marked(masks, count, pairs)
    _measure(rows[start:], words, pairs, count, exact)
    _keep_nearest(pairs, exact, count, best)
    for row in range(size):
        for rank in range(k):
            at, key = np.uint64(start + row), best[row, rank]
            indices[at, rank], distances[at, rank] = key & 0xFFFFFFFF, float_of(key >> 32)


@inlined_kernel
def _reached_by(k: int, scores: np.ndarray, row: int) -> np.float32:
    """A score that at least k words reach: each lane's minimum belongs to a different word."""
    width = scores.shape[1]
    groups = (k + 7) // 8  # beyond half of 16 lanes the bound gets loose
    reached = -_LARGEST
    for group in range(groups):
        least = splat(np.inf)
        for at in range(row * width + group * _MASK_BITS, (row + 1) * width, groups * _MASK_BITS):
            low = minimum(load(scores, at), load(scores, at + LANES))
            high = minimum(load(scores, at + 2 * LANES), load(scores, at + 3 * LANES))
            least = minimum(least, minimum(low, high))
        reached = max(reached, kth_smallest(least, (k + groups - 1) // groups))
    return reached


@inlined_kernel
def _mark_at_most(limits: np.ndarray, scores: np.ndarray, masks: np.ndarray) -> int:
    """Count the words that score at most their row's limit.

    Each run of words that has any gets a line of `masks`: a bit for each, the row, the first word.
    """
    width, count, line = scores.shape[1], 0, np.uint64(0)
    for row in range(len(limits)):
        limit = splat(limits[row])
        for first in range(0, width, _MASK_BITS):
            bits = 0
            for lane in range(0, _MASK_BITS, LANES):
                bits |= at_most(load(scores, row * width + first + lane), limit) << lane
            masks[line, 0], masks[line, 1], masks[line, 2] = bits, row, first
            line += np.uint64(bits != 0)
            count += count_bits(bits)
    return count


@inlined_kernel
def _list_marked(masks: np.ndarray, count: int, pairs: np.ndarray) -> None:
    """Fill `pairs` with the row and the word of each bit, and then four harmless ones."""
    line = np.uint64(0)
    for pair in range(count):
        bits = masks[line, 0]
        pairs[pair, 0], pairs[pair, 1] = masks[line, 1], masks[line, 2] + lowest_bit(bits)
        masks[line, 0] = bits & (bits - 1)
        line += np.uint64(masks[line, 0] == 0)
    for pair in range(4):
        pairs[np.uint64(count + pair), 0] = pairs[np.uint64(count + pair), 1] = 0


@inlined_kernel
def _measure(
    rows: np.ndarray, words: np.ndarray, pairs: np.ndarray, count: int, exact: np.ndarray
) -> None:
    """The pairs' squared distances. Four at once share the cost of so short a loop."""
    for four in range((count + 3) // 4):
        a = b = c = d = splat(0)
        first = 4 * four
        for i in range(0, rows.shape[1], LANES):
            a = a + _squares(rows, words, pairs, first, i)
            b = b + _squares(rows, words, pairs, first + 1, i)
            c = c + _squares(rows, words, pairs, first + 2, i)
            d = d + _squares(rows, words, pairs, first + 3, i)
        exact[first], exact[first + 1] = total(a), total(b)
        exact[first + 2], exact[first + 3] = total(c), total(d)


@inlined_kernel
def _squares(rows: np.ndarray, words: np.ndarray, pairs: np.ndarray, pair: int, i: int) -> Any:
    row, word, width = pairs[np.uint64(pair), 0], pairs[np.uint64(pair), 1], rows.shape[1]
    difference = load(rows, row * width + i) - load(words, word * width + i)
    return difference * difference


@inlined_kernel
def _keep_nearest(pairs: np.ndarray, exact: np.ndarray, count: int, best: np.ndarray) -> None:
    """Each row's least keys. Distances sort as their bits do, and then the word decides."""
    best[:] = _NONE
    for pair in range(count):
        row, key = pairs[pair, 0], float_bits(exact[pair]) << 32 | pairs[pair, 1]
        for rank in range(best.shape[1]):
            best[row, rank], key = min(best[row, rank], key), max(best[row, rank], key)
