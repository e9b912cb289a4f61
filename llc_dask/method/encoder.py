"""From one image's descriptors to its pooled vector: search, coding and pooling in one pass."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..kernels.exact_llc import exact_llc
from ..kernels.llc import llc_codes
from ..kernels.neighbours import WordIndex
from ..kernels.pooling import pool_maximum, pool_sum, pyramid_cells
from ..kernels.residuals import damp_residuals, pool_residuals
from ..kernels.sparse_coding import SparseCoder
from ..kernels.whitening import Projection
from .describing import Descriptors
from .preparing import prepare
from .settings import Channel

Codes = tuple[np.ndarray, np.ndarray]  # each descriptor's words (n, k) and their weights (n, k)
_BLOCK = 1024  # descriptors in flight: few enough to stay in the cache from search to pooling


@dataclass(frozen=True)
class Codebook:
    """What a channel learns: `words` (M, d), in the space that `projection` leads to."""

    words: np.ndarray
    projection: Projection | None = None


@dataclass(frozen=True)
class ChannelEncoder:
    settings: Channel
    codebook: Codebook

    @property
    def dimension(self) -> int:
        return self.settings.feature_count(len(self.codebook.words))

    def encode(self, descriptors: Descriptors) -> np.ndarray:
        """The pooled vector, cell by cell, each cell holding all words; not yet normalised."""
        pooling = self.settings.pooling
        cells = pyramid_cells(descriptors.centres, descriptors.size, pooling.levels)
        if pooling.method == "residual":
            return self._pool_residuals(descriptors, cells)
        pooled = np.zeros((pooling.cells, len(self.codebook.words)), np.float32)
        pool = pool_maximum if pooling.method == "max" else pool_sum
        for patches, (words, weights) in self.codes(descriptors):
            pool(words, weights, cells[patches], pooled)
        if pooling.method == "mean":
            pooled /= np.bincount(cells.ravel(), minlength=len(pooled)).clip(1)[:, None]
        return pooled.ravel()

    def codes(self, descriptors: Descriptors) -> Iterator[tuple[slice, Codes]]:
        """The codes of all patches, a block at a time, in the order of their centres."""
        for patches, rows in self._blocks(descriptors):
            yield patches, self._code(rows)
        strong, every = len(descriptors.values), len(descriptors.centres)
        for start in range(strong, every, 4 * _BLOCK):
            count = min(4 * _BLOCK, every - start)
            words, weights = (part.repeat(count, axis=0) for part in self._weak_code)
            yield slice(start, start + count), (words, weights)

    def prepare(self, values: np.ndarray, scale: float) -> np.ndarray:
        """Stored descriptors (n, d) in the space of the words."""
        return prepare(values, scale, self.settings, self.codebook.projection)

    def neighbourhoods(
        self, descriptors: Descriptors
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """The strong patches in the space of the words, and their codes' words, in blocks."""
        for patches, rows in self._blocks(descriptors):
            yield patches, rows, self._main_words(rows)

    def _main_words(self, rows: np.ndarray) -> np.ndarray:
        """The few words (n, k) that weigh most in each code. The nearest fills a shorter one."""
        k = min(self.settings.coding.neighbours, len(self.codebook.words))
        if self.settings.coding.method == "llc":
            return self.index.nearest(rows, k)[0]  # it has no others, so no weights are needed
        words, weights = self._code(rows)
        heaviest = np.argsort(-weights, axis=1, kind="stable")[:, :k]
        words, weights = (np.take_along_axis(part, heaviest, axis=1) for part in (words, weights))
        return np.where(weights > 0, words, self.index.nearest(rows, 1)[0])

    def _blocks(self, descriptors: Descriptors) -> Iterator[tuple[slice, np.ndarray]]:
        for start in range(0, len(descriptors.values), _BLOCK):
            rows = self.prepare(descriptors.values[start : start + _BLOCK], descriptors.scale)
            yield slice(start, start + len(rows)), rows

    def _pool_residuals(self, descriptors: Descriptors, cells: np.ndarray) -> np.ndarray:
        words = self.codebook.words
        pooled = np.zeros((self.settings.pooling.cells, *words.shape), np.float32)
        for patches, rows, nearest in self.neighbourhoods(descriptors):
            pool_residuals(rows, words, nearest, cells[patches], pooled)
        damp_residuals(pooled)
        return pooled.ravel()

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that `encode` depends on."""
        used: dict = {"descriptor": True, "coding": True, "pooling": {"method", "levels"}}
        used["whitening"] = {"unit_length"}  # the rest of it is in the projection
        digest = hashlib.sha256(self.settings.model_dump_json(include=used).encode())
        projection = self.codebook.projection
        for array in [self.codebook.words, *(vars(projection).values() if projection else ())]:
            digest.update(array.tobytes())
        return digest.hexdigest()

    @cached_property
    def index(self) -> WordIndex:
        return WordIndex(self.codebook.words)

    @cached_property
    def _weak_code(self) -> Codes:
        return self._code(self.prepare(np.zeros((1, self.settings.descriptor.dimension)), 1))

    @cached_property
    def _code(self) -> Callable[[np.ndarray], Codes]:
        coding, words = self.settings.coding, self.codebook.words
        match coding.method:
            case "llc":
                k = min(coding.neighbours, len(words))
                return lambda rows: llc_codes(rows, self.index, neighbours=k, beta=coding.beta)
            case "llc-exact":
                every_word = np.arange(len(words), dtype=np.int32)
                return lambda rows: (
                    np.tile(every_word, (len(rows), 1)),
                    exact_llc(rows, words, penalty=coding.locality, sigma=coding.sigma),
                )
            case "vq":
                return lambda rows: (self.index.nearest(rows, 1)[0], np.ones((len(rows), 1), "f4"))
            case "sparse":
                coder = SparseCoder(words, penalty=coding.sparsity)
                return lambda rows: _magnitudes(coder(rows))

    def __reduce__(self) -> tuple:
        # What is cached suits this CPU, and is quicker to rebuild than to send.
        return ChannelEncoder, (self.settings, self.codebook)


def _magnitudes(codes: Codes) -> Codes:
    """A sparse code's signs only mirror its words', so it is pooled without them."""
    return codes[0], np.abs(codes[1])
