"""Sparse coding, as in ScSPM: a patch as a sum of a few words from a learned dictionary."""

import numpy as np

from ...kernels.coding.neighbours import WordIndex
from ...kernels.coding.sparse_coding import SparseCoder, learn_dictionary
from .base import Codes, Coding, Neighbours, Solver


class SparseCoding(Coding):
    def solver(self, words: np.ndarray, index: WordIndex) -> Solver:
        coder = SparseCoder(words, penalty=self.sparsity)

        def solve(found: Neighbours) -> Codes:
            # A code's signs only mirror its words', so it is pooled without them.
            used, weights = coder(found.points)
            return used, np.abs(weights)

        return solve

    def refine(self, words: np.ndarray, sample: np.ndarray, seed: int) -> np.ndarray:
        return learn_dictionary(sample, words, penalty=self.sparsity, seed=seed)

    @property
    def refining_settings(self) -> float:
        return self.sparsity
