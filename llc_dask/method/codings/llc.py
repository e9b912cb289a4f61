"""Locality-constrained Linear Coding: a patch as a blend of nearby words. Its weights sum to 1."""

import numpy as np

from ...kernels.coding.exact_llc import exact_llc
from ...kernels.coding.llc import llc_weights
from ...kernels.coding.neighbours import WordIndex
from .base import Codes, Coding, Neighbours, Solver


class Llc(Coding):
    """The paper's approximation, which uses only the nearest words."""

    method: str = "llc"

    @property
    def words_needed(self) -> int:
        return self.neighbours

    def solver(self, words: np.ndarray, index: WordIndex) -> Solver:
        def solve(found: Neighbours) -> Codes:
            nearest, distances = found.first(self.neighbours)
            return nearest, llc_weights(found.lanes, index.words, nearest, distances, self.beta)

        return solve

    def main_words(self, found: Neighbours, codes: Codes) -> np.ndarray:
        return codes[0]


class ExactLlc(Coding):
    """Over all words, with a penalty that grows with their distance."""

    def solver(self, words: np.ndarray, index: WordIndex) -> Solver:
        def solve(found: Neighbours) -> Codes:
            weights = exact_llc(found.points, words, penalty=self.locality, sigma=self.sigma)
            return np.tile(np.arange(len(words), dtype=np.int32), (len(weights), 1)), weights

        return solve
