"""Learning the lists of a two-level search, from the sample that the words come from.

Each of 64 cells lists 6·√M of the M words. So a search takes a quarter of the products with 1,024
words, and a ninth with 4,096. Shorter lists cost accuracy, and more cells leave tiles half empty.
"""

import math

import numpy as np

from .neighbours import WordIndex, WordLists

CELLS = 64
LEAST_WORDS = 512  # with fewer, finding a cell costs about what its list saves
_VOTES = 5  # a descriptor votes for this many nearest words


def learn_lists(sample: np.ndarray, words: np.ndarray, cells: np.ndarray) -> WordLists:
    """A cell lists the words that its rows are most often near, and then those nearest to it."""
    owners, _ = WordIndex(cells, exhaustive=False).nearest(sample, 1)
    nearest, _ = WordIndex(words, exhaustive=False).nearest(sample, _VOTES)
    votes = np.bincount((owners * len(words) + nearest).ravel(), minlength=len(cells) * len(words))
    distances = [np.square(words - centre).sum(axis=1) for centre in cells]
    ranked = np.lexsort((distances, -votes.reshape(len(cells), -1)))
    return WordLists(cells, np.sort(ranked[:, : 6 * math.isqrt(len(words))]).astype(np.int32))
