"""The rows of highest cosine with each query: exact, and a block at a time."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

_ROWS_AT_ONCE = 128  # as floats, they stay in the cache


class Vectors(NamedTuple):
    levels: np.ndarray  # int8 (n, width)
    gains: np.ndarray  # float32 (n,), which bring them to length 1

    @classmethod
    def of(cls, levels: np.ndarray) -> Self:
        squares = np.einsum("nw,nw->n", levels, levels, dtype=np.int32)
        return cls(levels, (squares.clip(1) ** -0.5).astype(np.float32))


def most_similar(
    queries: Vectors, blocks: Iterable[Vectors], top: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's best rows, numbered through all blocks, and their cosines. Ties go to the first.

    Examples
    --------
    >>> rows = Vectors.of(np.array([[1, 0], [3, 4], [0, 9]], np.int8))
    >>> most_similar(Vectors.of(np.array([[0, 1]], np.int8)), [rows, rows], 3)[0].tolist()
    [[2, 5, 1]]
    """
    floats, seen = queries.levels.astype(np.float32), 0
    rows: np.ndarray = np.zeros((len(floats), 0), np.int64)
    best: np.ndarray = np.zeros((len(floats), 0), np.float32)
    for levels, gains in blocks:
        parts = np.array_split(levels, len(levels) // _ROWS_AT_ONCE + 1)
        products = np.hstack([floats @ part.astype(np.float32).T for part in parts])
        numbers = np.broadcast_to(np.arange(seen, seen := seen + len(levels)), products.shape)
        rows, best = np.hstack([rows, numbers]), np.hstack([best, products * gains])
        if best.shape[1] > top:
            kept = _highest(best, top)
            rows, best = (one[kept].reshape(-1, top) for one in (rows, best))
    order = np.argsort(-best, axis=1, kind="stable")
    rows, best = (np.take_along_axis(one, order, axis=1) for one in (rows, best))
    return rows, (best * queries.gains[:, None]).clip(-1, 1)


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    """Marks `count` in each row."""
    least = np.partition(values, -count, axis=1)[:, -count, None]
    above, level = values > least, values == least
    return above | (level & (level.cumsum(axis=1) <= count - above.sum(axis=1, keepdims=True)))
