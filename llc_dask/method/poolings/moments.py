"""Pooling the Fisher vector's statistics, beside a channel's own pooling or in its place."""

from collections.abc import Hashable

import numpy as np
from pydantic import Field

from ...kernels.machine.simd import aligned_zeros
from ...kernels.pooling.moments import moment_of, pool_powers, word_statistics
from ...kernels.pooling.residuals import damp_residuals
from ...options import Section
from ..codings.base import Coder, Codes, Neighbours, Statistics
from .base import Entries, Levels, Pool, by_word

Powers = tuple[np.ndarray, np.ndarray]  # the sums of r and r², and their counts


class Moments(Section):
    """The `moments.*` settings. Each moment's value is its weight, beside the pooling's 1."""

    first: float = Field(0.0, ge=0)
    second: float = Field(0.0, ge=0)
    neighbours: int = Field(2, ge=1, le=128)
    levels: Levels = ((1, 1),)

    def pools(self) -> list[tuple[Pool, float]]:
        return [
            (MomentPool(order=order, neighbours=self.neighbours, levels=self.levels), weight)
            for order, weight in ((1, self.first), (2, self.second))
            if weight
        ]


class MomentPool(Pool):
    """One moment. Weak patches are left out."""

    NEEDS_CODES = False

    order: int
    neighbours: int

    @property
    def words_needed(self) -> int:
        return self.neighbours

    def values_per_word(self, width: int) -> int:
        return width

    def learn(self, sample: np.ndarray, coder: Coder) -> Statistics:
        nearest, _ = coder.index.nearest(sample, min(self.neighbours, len(coder.words)))
        shift, precision = word_statistics(sample, coder.words, nearest)
        return {"shift": shift, "precision": precision}

    def learned_shapes(self, words: int, width: int) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(["shift", "precision"], (words, width))

    @property
    def accumulator(self) -> Hashable:
        return self.neighbours, self.levels

    def start(self, coder: Coder) -> Powers:
        count, width = coder.index.words.shape
        powers = aligned_zeros((self.cells, count, 2, width), np.float32)
        return powers, np.zeros((self.cells, count), np.int32)

    def add(
        self, coder: Coder, found: Neighbours, codes: Codes, cells: np.ndarray, pooled: Powers
    ) -> None:
        count = min(self.neighbours, len(coder.words))
        pool_powers(found.lanes, found.words, count, coder.index.words, cells, *pooled)

    def finish(self, coder: Coder, cells: np.ndarray, pooled: Powers) -> np.ndarray:
        statistics = coder.statistics
        sums = moment_of(self.order, *pooled, statistics["shift"], statistics["precision"])
        damp_residuals(sums)
        return sums

    def entries(self, coder: Coder, found: Neighbours, codes: Codes) -> Entries:
        near = found.words[:, : self.neighbours]
        shift, precision = coder.statistics["shift"][near], coder.statistics["precision"][near]
        residuals = (found.points[:, None] - coder.words[near]).astype(np.float64)
        if self.order == 1:
            return by_word(near, (residuals - shift) * precision)
        return by_word(near, np.square(residuals * precision) - 1)
