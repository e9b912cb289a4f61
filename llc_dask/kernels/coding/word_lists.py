"""Learning the lists of a two-level search, from the sample that the words come from.

Each of 64 cells lists 3 in 16 of the words. Shorter lists cost accuracy, and more cells would leave
the search's tiles half empty.
"""

import numpy as np

from .neighbours import WordIndex, WordLists

CELLS = 64
LEAST_WORDS = 512  # with fewer, finding a cell costs about what its list saves
_SHARE_LISTED, _LEAST_LISTED = 3 / 16, 128
_VOTES = 5  # a descriptor votes for this many nearest words


def learn_lists(sample: np.ndarray, words: np.ndarray, cells: np.ndarray) -> WordLists:
    """A cell lists the words that its rows are most often near, and then those nearest to it."""
    owners, _ = WordIndex(cells, exhaustive=False).nearest(sample, 1)
    nearest, _ = WordIndex(words, exhaustive=False).nearest(sample, _VOTES)
    votes = np.bincount((owners * len(words) + nearest).ravel(), minlength=len(cells) * len(words))
    distances = [np.square(words - centre).sum(axis=1) for centre in cells]
    ranked = np.lexsort((distances, -votes.reshape(len(cells), -1)))
    length = max(int(_SHARE_LISTED * len(words)), _LEAST_LISTED)
    return WordLists(cells, np.sort(ranked[:, :length]).astype(np.int32))
