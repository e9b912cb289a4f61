"""Before and after k-means: its start, and the repair of its result."""

import numpy as np

from ..machine.jit import kernel
from .neighbours import WordIndex

LEAST_SEPARATION = 0.01
_REPAIR_ROUNDS = 8


def distortion(sample: np.ndarray, words: np.ndarray) -> float:
    """What k-means minimises: the mean squared distance to the nearest word."""
    return float(WordIndex(words).nearest(sample, 1)[1].mean(dtype=np.float64))


def repair(sample: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Replace words that no row is nearest to, or that nearly repeat an earlier word.

    The rows that are worst served take their places. Only if `sample` has too few different rows
    does the codebook shrink.
    """
    size = len(words)
    for rounds_left in range(_REPAIR_ROUNDS, -1, -1):
        nearest, distances = WordIndex(words).nearest(sample, 1)
        used = np.bincount(nearest[:, 0], minlength=len(words)) > 0
        kept = _spread_out(words[used], size)
        if len(kept) == len(words) or not rounds_left:
            break
        worst_first = np.argsort(-distances[:, 0], kind="stable")
        words = _spread_out(np.concatenate([kept, sample[worst_first]]), size)
    return kept


def distinct_rows(sample: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    found: dict[bytes, int] = {}
    for row in random.permutation(len(sample)):
        found.setdefault(sample[row].tobytes(), row)
        if len(found) == count:
            break
    return sample[list(found.values())]


@kernel
def _spread_out(candidates: np.ndarray, count: int) -> np.ndarray:
    """The first `count` candidates that keep their distance from all those taken before."""
    taken = np.empty((count, candidates.shape[1]), candidates.dtype)
    size = 0
    for candidate in range(len(candidates)):
        clear = True
        for other in range(size):
            squares = 0.0
            for i in range(candidates.shape[1]):
                squares += (candidates[candidate, i] - taken[other, i]) ** 2
                if squares >= LEAST_SEPARATION**2:
                    break
            if squares < LEAST_SEPARATION**2:
                clear = False
                break
        if clear:
            for i in range(candidates.shape[1]):
                taken[size, i] = candidates[candidate, i]
            size += 1
            if size == count:
                break
    return taken[:size]
