"""From patches to their codes: which words each is made of, and how much of each."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat

from ...kernels.coding.neighbours import WordIndex, WordLists
from ...kernels.machine.simd import whole_lanes
from ...options import Section

Codes = tuple[np.ndarray, np.ndarray]  # each patch's words (n, k) and their weights (n, k)
NO_CODES: Codes = np.zeros((0, 0), np.int32), np.zeros((0, 0), np.float32)
Statistics = Mapping[str, np.ndarray]  # what a pooling has learned about the words, by name
_MOST_OF_A_LIST = 1 / 8  # a search for more words would miss too many, so it looks at all


class Neighbours(NamedTuple):
    """Some patches, and the words nearest to each."""

    points: np.ndarray  # (n, d) in the space of the words
    lanes: np.ndarray  # the same, padded to the width of the index's words
    words: np.ndarray  # (n, k), the nearest first
    distances: np.ndarray  # (n, k), squared

    def first(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The nearest few words, and their distances."""
        words, distances = self.words[:, :count], self.distances[:, :count]
        return np.ascontiguousarray(words), np.ascontiguousarray(distances)


Solver = Callable[[Neighbours], Codes]


class Coding(Section):
    """The `coding.*` settings, and what they do. A method needs only its `solver`."""

    POOLING: ClassVar[dict[str, Any]] = {}  # the `pooling.*` defaults that suit its codes

    method: str
    search: Literal["approximate", "exhaustive"] = "approximate"
    neighbours: int = Field(5, ge=1, le=128)
    beta: float = Field(0.03, ge=1e-6)
    locality: PositiveFloat = 1e4
    sigma: PositiveFloat = 0.1
    sparsity: PositiveFloat = 0.3

    @abstractmethod
    def solver(self, words: np.ndarray, index: WordIndex) -> Solver:
        """The function that codes patches with these `words` (M, d)."""

    @property
    def words_needed(self) -> int:
        """How many of each patch's nearest words the solver uses."""
        return 1

    def main_words(self, found: Neighbours, codes: Codes) -> np.ndarray:
        """The few words (n, k) that weigh most in each code. The nearest fills a shorter one."""
        heaviest = np.argsort(-codes[1], axis=1, kind="stable")[:, : self.neighbours]
        words, weights = (np.take_along_axis(part, heaviest, axis=1) for part in codes)
        return np.where(weights > 0, words, found.words[:, :1])

    def refine(self, words: np.ndarray, sample: np.ndarray, seed: int) -> np.ndarray:
        """The words to code with, from those that k-means found in the `sample` (n, d)."""
        return words

    @property
    def refining_settings(self) -> Any:
        """All that decides `refine`."""
        return None


class Coder:
    """A codebook's words (M, d), made ready to code with."""

    def __init__(
        self,
        coding: Coding,
        words: np.ndarray,
        statistics: Statistics,
        searched: int = 0,
        lists: WordLists | None = None,
    ) -> None:
        """Each search finds the words that a code needs, and at least `searched`."""
        self.coding, self.words, self.statistics = coding, words, statistics
        self._searched = min(max(searched, coding.words_needed), len(words))
        if lists and self._searched > _MOST_OF_A_LIST * lists.lists.shape[1]:
            lists = None
        self.index = WordIndex(words, lists, exhaustive=coding.search == "exhaustive")
        self.solve = coding.solver(words, self.index)

    def search(self, points: np.ndarray) -> Neighbours:
        lanes = whole_lanes(points)
        return Neighbours(points, lanes, *self.index.nearest(lanes, self._searched))
