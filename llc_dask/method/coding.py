"""From patches to their codes: which words each is made of, and how much of each."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat

from ..kernels.coding.exact_llc import exact_llc
from ..kernels.coding.llc import llc_weights
from ..kernels.coding.neighbours import WordIndex
from ..kernels.coding.sparse_coding import SparseCoder
from ..kernels.machine.simd import whole_lanes
from ..options import Section
from .descriptors.base import Descriptors

Codes = tuple[np.ndarray, np.ndarray]  # each patch's words (n, k) and their weights (n, k)
Statistics = Mapping[str, np.ndarray]  # what a pooling has learned about the words, by name
_BLOCK = 1024  # descriptors in flight: few enough to stay in the cache from search to pooling


class Coding(Section):
    method: Literal["llc", "llc-exact", "vq", "sparse"] = "llc"
    neighbours: int = Field(5, ge=1, le=128)
    beta: float = Field(0.03, ge=1e-6)
    locality: PositiveFloat = 1e4
    sigma: PositiveFloat = 0.1
    sparsity: PositiveFloat = 0.3


class Coder:
    """A codebook's words (M, d), made ready to code with."""

    def __init__(
        self, settings: Coding, words: np.ndarray, statistics: Statistics, searched: int = 0
    ) -> None:
        """Each search finds the words that a code needs, and at least `searched`."""
        self.settings, self.words, self.statistics = settings, words, statistics
        self.index = WordIndex(words)
        self.neighbours = min(settings.neighbours, len(words))
        for_code = self.neighbours if settings.method == "llc" else 1
        self.searched = min(max(searched, for_code), len(words))

    @cached_property
    def sparse(self) -> Callable[[np.ndarray], Codes]:
        return SparseCoder(self.words, penalty=self.settings.sparsity)


@dataclass(frozen=True)
class Coded:
    """Some patches of an image. Whatever is asked about them, they are searched only once.

    Attributes
    ----------
    patches : which of the image's centres they have.
    rows : (n, d) in the space of the words.
    """

    coder: Coder
    patches: slice
    rows: np.ndarray

    @cached_property
    def main_words(self) -> np.ndarray:
        """The few words (n, k) that weigh most in each code. The nearest fills a shorter one."""
        if self.coder.settings.method == "llc":
            return self._first(self.coder.neighbours)[0]  # it has no others, so needs no weights
        heaviest = np.argsort(-self.codes[1], axis=1, kind="stable")[:, : self.coder.neighbours]
        words, weights = (np.take_along_axis(part, heaviest, axis=1) for part in self.codes)
        return np.where(weights > 0, words, self.nearest[:, :1])

    @property
    def nearest(self) -> np.ndarray:
        """The words (n, searched), nearest first."""
        return self._search[0]

    @cached_property
    def lanes(self) -> np.ndarray:
        """The rows, as wide as the index's words."""
        return whole_lanes(self.rows)

    @cached_property
    def _search(self) -> tuple[np.ndarray, np.ndarray]:
        return self.coder.index.nearest(self.lanes, self.coder.searched)

    def _first(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        words, distances = (np.ascontiguousarray(found[:, :count]) for found in self._search)
        return words, distances

    @cached_property
    def codes(self) -> Codes:
        coder, settings = self.coder, self.coder.settings
        match settings.method:
            case "llc":
                words, distances = self._first(coder.neighbours)
                weights = llc_weights(
                    self.lanes, coder.index.words, words, distances, settings.beta
                )
                return words, weights
            case "llc-exact":
                weights = exact_llc(
                    self.rows, coder.words, penalty=settings.locality, sigma=settings.sigma
                )
                every_word = np.arange(len(coder.words), dtype=np.int32)
                return np.tile(every_word, (len(weights), 1)), weights
            case "vq":
                return self._first(1)[0], np.ones((len(self.rows), 1), np.float32)
            case "sparse":
                # A sparse code's signs only mirror its words', so it is pooled without them.
                words, weights = coder.sparse(self.rows)
                return words, np.abs(weights)


@dataclass(frozen=True)
class CodedImage:
    """An image's patches, to be coded a block at a time."""

    coder: Coder
    descriptors: Descriptors
    prepare: Callable[[np.ndarray], np.ndarray]  # from stored values to the space of the words
    weak: Coded  # one patch of no contrast, which stands for all such

    def blocks(self) -> Iterator[Coded]:
        """The strong patches, in the order of their centres."""
        values = self.descriptors.values
        for patches in _parts(0, len(values), _BLOCK):
            yield Coded(self.coder, patches, self.prepare(values[patches]))

    def weak_codes(self) -> Iterator[tuple[slice, Codes]]:
        """The other patches, which follow them."""
        for patches in _parts(len(self.descriptors.values), len(self.descriptors.centres), _BLOCK):
            words, weights = (
                part.repeat(patches.stop - patches.start, 0) for part in self.weak.codes
            )
            yield patches, (words, weights)


def _parts(start: int, stop: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]
