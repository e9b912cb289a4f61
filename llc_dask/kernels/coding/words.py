"""Before and after k-means: a start that needs few passes, and the repair of its result."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..machine.jit import kernel
from ..machine.threads import Map
from .neighbours import WordIndex

LEAST_SEPARATION = 0.01
_RACE_ROWS_PER_WORD = 24
_RACE_PASSES = 3
_REPAIR_ROUNDS = 8
_ROWS_AT_ONCE = 2048


def race_starts(
    sample: np.ndarray, count: int, *, starts: int, seed: int, each: Map = map
) -> np.ndarray:
    """`race` in this process, for `count` words or as many as `sample` (n, d) has distinct rows."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(sample))
    return race(
        [distinct_rows(sample, count, random) for _ in range(starts)],
        len(sample),
        lambda rows, words, passes: _move_to_means(sample, order[rows], words, passes, each),
        lambda rows, words: distortion(sample[order[rows]], words),
    )


def race(
    starts: Sequence[np.ndarray],
    rows: int,
    move: Callable[[slice, np.ndarray, int], np.ndarray],
    judge: Callable[[slice, np.ndarray], float],
) -> np.ndarray:
    """The best of several `starts`, on a shuffled sample of so many `rows`.

    Each start runs briefly on a subsample and is judged on other rows. The winner then sees ever
    larger subsamples. Early passes move words far, and small samples are enough to tell where.
    `move` makes passes of k-means over some rows, and `judge` gives their distortion.
    """
    size = _RACE_ROWS_PER_WORD * len(starts[0])
    runners = [move(slice(size), words, _RACE_PASSES) for words in starts]
    best = min(runners, key=partial(judge, slice(-size, None))) if starts[1:] else runners[0]
    while (size := 2 * size) < rows:
        best = move(slice(size), best, 2)
    return best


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


def _move_to_means(
    sample: np.ndarray, used: np.ndarray, words: np.ndarray, passes: int, each: Map
) -> np.ndarray:
    """Passes of k-means over the rows that are `used`, which are never all copied at once."""

    def search(index: WordIndex, rows: np.ndarray) -> np.ndarray:
        return index.nearest(sample[rows], 1)[0][:, 0]

    blocks = np.array_split(used, -(-len(used) // _ROWS_AT_ONCE))
    for _ in range(passes):
        nearest = np.concatenate(list(each(partial(search, WordIndex(words)), blocks)))
        words = _means(sample, used, nearest, words)
    return words


@kernel
def _means(
    sample: np.ndarray, used: np.ndarray, nearest: np.ndarray, words: np.ndarray
) -> np.ndarray:
    sums, counts = np.zeros(words.shape), np.zeros(len(words))
    for number, row in enumerate(used):
        word = nearest[number]
        counts[word] += 1
        for i in range(sample.shape[1]):
            sums[word, i] += sample[row, i]
    means = np.empty_like(words)
    for word in range(len(words)):
        for i in range(words.shape[1]):
            means[word, i] = sums[word, i] / counts[word] if counts[word] else words[word, i]
    return means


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
