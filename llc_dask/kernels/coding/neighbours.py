"""The k nearest words of each descriptor, found in 8 bits.

1. Round the descriptor x and every word b to bytes, about the words' mean. The distances of the
   rounded points, ‖x‖² + ‖b‖² − 2 x·b, are *rough* distances.
2. If the codebook has `WordLists`, find the cell that is roughly nearest. Only the words on its
   list go on.
3. Keep the k words that are roughly nearest, and rank them by their float32 distances, ties to
   the lowest index.

The exhaustive search has no step 2, and finds the true neighbours by one more:

4. Rounding moves each point a little: its *drift*. By the triangle inequality, no distance changes
   by more than two drifts. So measure every word whose rough distance is that close to the k-th.

Sums are of integers or in a fixed order, so every CPU finds the same words. Each vector lane holds
a descriptor of its own, so that choosing the nearest words needs no branch.
"""

from typing import NamedTuple

import numpy as np

from ..machine.int8_product import HIGHEST_LEVEL, PANEL, ROWS, SHORT_LENGTH, ZERO_POINT, score_tile
from ..machine.jit import inlined_kernel, kernel
from ..machine.simd import (
    LANES,
    aligned_scratch,
    aligned_zeros,
    at_most,
    float_bits,
    float_of,
    in_order,
    load,
    lowest_bit,
    minimum,
    round_up,
    smallest,
    splat,
    store,
    tagged,
    total,
    whole_lanes,
)

_TILE = max(PANEL, LANES)  # descriptors that are searched side by side
_FLOAT_ERROR = 2e-5  # of the squared norms: covers float32's own rounding
_FAR = np.float32(2.0**126)
_NONE = 0x7FFFFFFF << 32  # the key of word 0, beyond any distance


class WordLists(NamedTuple):
    """Cells of descriptor space, each with the words that its descriptors are most often near."""

    cells: np.ndarray  # float32 (cells, d), their centres
    lists: np.ndarray  # int32 (cells, length)


class _Rounded(NamedTuple):
    """A point is about the mean + its `levels` · its step."""

    levels: np.ndarray  # int8 (n, d)
    steps: np.ndarray
    norms: np.ndarray  # squared, about the mean
    sums: np.ndarray  # of the levels


class _Table(NamedTuple):
    """Lists of points to search."""

    points: np.ndarray
    numbers: np.ndarray  # int32 (lists, length), among the points
    levels: np.ndarray  # uint8 (lists, length, d)
    steps: np.ndarray
    norms: np.ndarray
    largest_step: float


class WordIndex:
    """A codebook prepared for searching.

    Parameters
    ----------
    words : (M, d)
    lists : WordLists, optional
    exhaustive : bool
        Whether to find the true neighbours. The lists are then not used.

    Examples
    --------
    >>> index = WordIndex(np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 2.0]]))
    >>> index.nearest(np.array([[0.9, 0.1]]), 2)[0]
    array([[1, 0]], dtype=int32)
    """

    def __init__(
        self, words: np.ndarray, lists: WordLists | None = None, *, exhaustive: bool = True
    ) -> None:
        self.words = aligned_zeros((len(words), round_up(words.shape[1], LANES)), np.float32)
        self.words[:, : words.shape[1]] = words
        self._mean, self._is_exhaustive = self.words.mean(axis=0), exhaustive
        lists = None if exhaustive else lists
        self._cells = lists and self._table(np.array(whole_lanes(lists.cells)))
        self._lists = self._table(self.words, lists and lists.lists)
        self._length = lists.lists.shape[1] if lists else len(words)

    def nearest(self, descriptors: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Indices (n, k) and squared distances (n, k) of the nearest words, nearest first."""
        rows = whole_lanes(descriptors)
        if rows.shape[1] != self.words.shape[1] or not 1 <= k <= self._length:
            raise ValueError(f"cannot find {k} of {self.words.shape} words for {rows.shape} rows")
        rounded, cells = _round(rows, self._mean), np.zeros(len(rows), np.int32)
        if self._cells:
            cells = _search(rows, rounded, cells, self._cells, 1, False)[0].ravel()
        return _search(rows, rounded, cells, self._lists, k, self._is_exhaustive)

    def _table(self, points: np.ndarray, lists: np.ndarray | None = None) -> _Table:
        """By default, one list has all points. Lists are filled to whole tiles with far ones."""
        lists = np.arange(len(points))[None] if lists is None else lists
        numbers = np.pad(lists.astype(np.int32), ((0, 0), (0, -lists.shape[1] % 8)))
        levels, steps, norms, _ = (part[numbers] for part in _round(points, self._mean))
        norms[:, lists.shape[1] :] = _FAR
        unsigned = levels.view(np.uint8) ^ np.uint8(ZERO_POINT)
        return _Table(points, numbers, unsigned, steps, norms, float(steps.max()))


@kernel
def _round(rows: np.ndarray, mean: np.ndarray) -> _Rounded:
    """Step 1. Levels stay low and short enough for the fastest product of every CPU."""
    count, dimension = rows.shape
    levels = np.empty((count, dimension), np.int8)
    steps, norms, sums = np.empty((3, count), np.float32)
    # Rounding adds at most ½ to an element, or itself.
    longest = np.float32(max(SHORT_LENGTH - np.sqrt(dimension) / 2, SHORT_LENGTH / 2))
    for start in range(0, count, LANES):  # in two loops, so that a row need not wait for its step
        for row in range(start, min(start + LANES, count)):
            lowest, squares = splat(-1e-30), splat(0)
            for i in range(0, dimension, LANES):
                value = load(rows, row * dimension + i) - load(mean, i)
                lowest = minimum(lowest, minimum(value, splat(0) - value))
                squares = squares + value * value
            highest = smallest(lowest) * np.float32(-1 / HIGHEST_LEVEL)
            steps[row] = max(highest, np.sqrt(total(squares)) / longest)
        for row in range(np.uint64(start), np.uint64(min(start + LANES, count))):
            inverse, norm, level_sum = np.float32(1) / steps[row], np.int32(0), np.int32(0)
            for i in range(dimension):
                levels[row, i] = level = np.int32(np.rint((rows[row, i] - mean[i]) * inverse))
                norm, level_sum = np.int32(norm + level * level), np.int32(level_sum + level)
            norms[row], sums[row] = np.float32(norm) * steps[row] * steps[row], level_sum
    return _Rounded(levels, steps, norms, sums)


@kernel
def _search(
    rows: np.ndarray, rounded: _Rounded, lists: np.ndarray, table: _Table, k: int, exhaustive: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Steps 3 and 4, for each row in the list of the `table` that `lists` numbers."""
    indices, distances = np.empty((len(rows), k), np.int32), np.empty((len(rows), k), np.float32)
    length, dimension, tags = table.numbers.shape[1], rows.shape[1], 7
    while tags < length - 1:
        tags = 2 * tags + 1
    packed = aligned_scratch(_TILE // PANEL, dimension // 4 * PANEL).view(np.uint32)
    columns, scores = aligned_scratch(3, _TILE), aligned_scratch(length, _TILE)
    rough, best = aligned_scratch(k, _TILE), np.empty((_TILE, k), np.int64)
    packed[:], columns[:], places = 0, 0, rough.view(np.int32)
    order, ends = _grouped(lists, len(table.numbers))

    for number in range(len(table.numbers)):
        words, levels = table.numbers[number], table.levels[number]
        steps, norms = table.steps[number], table.norms[number]
        for start in range(ends[number], ends[number + 1], _TILE):
            tile = order[start : min(start + _TILE, ends[number + 1])]
            _pack(rounded, tile, packed, columns)
            for first in range(0, length, ROWS):
                for panel in range(_TILE // PANEL):
                    score_tile(levels, first, steps, packed, columns, panel, scores, True)
            _keep_least(scores, norms, tags, rough)
            best[:] = _NONE
            for lane in range(len(tile)):
                for rank in range(k):
                    word = words[np.uint32(places[rank, lane] & tags)]
                    _offer(_distance(rows, tile[lane], table.points, word), word, best, lane)
            if exhaustive:
                _measure_close(rows, rounded, tile, table, scores, best)
            for lane in range(len(tile)):
                for rank in range(k):
                    indices[tile[lane], rank] = best[lane, rank] & 0xFFFFFFFF
                    distances[tile[lane], rank] = float_of(best[lane, rank] >> 32)
    return indices, distances


@inlined_kernel
def _grouped(lists: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in the order of their lists, and where each list's rows start."""
    ends, order = np.zeros(count + 2, np.int64), np.empty(len(lists), np.uint32)
    for number in lists:
        ends[number + 2] += 1
    for number in range(count):
        ends[number + 2] += ends[number + 1]
    for row, number in enumerate(lists):
        order[ends[number + 1]] = row
        ends[number + 1] += 1
    return order, ends


@inlined_kernel
def _pack(rounded: _Rounded, tile: np.ndarray, packed: np.ndarray, columns: np.ndarray) -> None:
    """Lay the rows of a `tile` out for `score_tile`, four bytes at a time."""
    fours = rounded.levels.view(np.uint32)
    for lane, row in enumerate(tile):
        for i in range(fours.shape[1]):
            packed[np.uint64(lane // PANEL), np.uint64(i * PANEL + lane % PANEL)] = fours[row, i]
        columns[0, lane], columns[1, lane] = rounded.norms[row], 2 * rounded.steps[row]
        columns[2, lane] = ZERO_POINT * rounded.sums[row]


@inlined_kernel
def _keep_least(scores: np.ndarray, norms: np.ndarray, tags: int, least: np.ndarray) -> None:
    """Each lane's `least` rough distances (k, lanes). Their bits `tags` tell the word's place."""
    for lane in range(0, _TILE, LANES):
        for rank in range(len(least)):
            store(least, rank * _TILE + lane, splat(_FAR))
        for n in range(0, len(norms), 4):  # four words share each load and store
            at = n * _TILE + lane
            a = tagged(load(scores, at) + splat(norms[n]), tags, n)
            b = tagged(load(scores, at + _TILE) + splat(norms[n + 1]), tags, n + 1)
            c = tagged(load(scores, at + 2 * _TILE) + splat(norms[n + 2]), tags, n + 2)
            d = tagged(load(scores, at + 3 * _TILE) + splat(norms[n + 3]), tags, n + 3)
            for rank in range(len(least)):
                held, a = in_order(load(least, rank * _TILE + lane), a)
                held, b = in_order(held, b)
                held, c = in_order(held, c)
                held, d = in_order(held, d)
                store(least, rank * _TILE + lane, held)


@inlined_kernel
def _measure_close(
    rows: np.ndarray,
    rounded: _Rounded,
    tile: np.ndarray,
    table: _Table,
    scores: np.ndarray,
    best: np.ndarray,
) -> None:
    """Step 4. An element drifts by at most half a step."""
    limits = aligned_scratch(1, _TILE)
    for lane in range(_TILE):
        limits[0, lane] = -np.inf
    for lane, row in enumerate(tile):
        drifts = (rounded.steps[row] + table.largest_step) * np.sqrt(rows.shape[1]) / 2
        reach = np.sqrt(float_of(best[lane, -1] >> 32)) + drifts
        slack = _FLOAT_ERROR * (rounded.norms[row] + (SHORT_LENGTH * table.largest_step) ** 2.0)
        limits[0, lane] = reach * reach + slack
    for word in range(len(table.points)):
        for first in range(0, _TILE, LANES):
            rough = load(scores, word * _TILE + first) + splat(table.norms[0, word])
            close = at_most(rough, load(limits, first))
            while close:
                lane, close = first + lowest_bit(close), close & (close - 1)
                _offer(_distance(rows, tile[lane], table.points, word), word, best, lane)


@inlined_kernel
def _distance(rows: np.ndarray, row: int, words: np.ndarray, word: int) -> float:
    width, squares = rows.shape[1], splat(0)
    for i in range(0, width, LANES):
        difference = load(rows, row * width + i) - load(words, word * width + i)
        squares = squares + difference * difference
    return total(squares)


@inlined_kernel
def _offer(distance: float, word: int, best: np.ndarray, lane: int) -> None:
    """Keep a lane's least keys, each once. Distances sort as their bits do, and then words."""
    key = int(float_bits(distance)) << 32 | word
    for rank in range(best.shape[1]):
        held = best[np.uint64(lane), rank]
        best[np.uint64(lane), rank] = min(held, key)
        key = _NONE if held == key else max(held, key)
