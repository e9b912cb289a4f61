"""Learning the lists of a two-level search, from the sample that the words come from.

With M words there are √M cells, and each lists 3·√M words. So a search takes an eighth of the
products with 1,024 words, and a sixteenth with 4,096.
"""

import math

import numpy as np

from .neighbours import WordIndex, WordLists

_LEAST_WORDS = 512  # with fewer, finding a cell costs what its list saves
_VOTES = 5  # a descriptor votes for this many nearest words
_LENGTH_PER_CELL = 3


def cell_count(words: int) -> int:
    """0 if so few `words` need no lists."""
    return math.isqrt(words) * (words >= _LEAST_WORDS)


def learn_lists(sample: np.ndarray, words: np.ndarray, cells: np.ndarray) -> WordLists:
    """Each of the `cells` lists the words that its rows are most often near, and then its nearest."""
    owners, _ = WordIndex(cells, exhaustive=False).nearest(sample, 1)
    nearest, _ = WordIndex(words, exhaustive=False).nearest(sample, _VOTES)
    votes = np.bincount((owners * len(words) + nearest).ravel(), minlength=len(cells) * len(words))
    distances = [np.square(words - centre).sum(axis=1) for centre in cells]
    ranked = np.lexsort((distances, -votes.reshape(len(cells), -1)))
    return WordLists(cells, np.sort(ranked[:, : _LENGTH_PER_CELL * len(cells)]).astype(np.int32))
