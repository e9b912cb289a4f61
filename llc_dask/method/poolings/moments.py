"""Pooling the Fisher vector's statistics, beside a channel's own pooling or in its place."""

from collections.abc import Hashable, Iterator

import numpy as np
from pydantic import Field

from ...kernels.machine.simd import aligned_zeros
from ...kernels.pooling.moments import moment_of, pool_powers, word_statistics
from ...kernels.pooling.residuals import damp_residuals
from ...options import Section
from ..coding import Coded, CodedImage, Coder, Statistics
from .base import Entries, Levels, Pool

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
    def tally(self) -> Hashable:
        return self.neighbours, self.levels

    def start(self, coder: Coder) -> Powers:
        count, width = coder.index.words.shape
        powers = aligned_zeros((self.cells, count, 2, width), np.float32)
        return powers, np.zeros((self.cells, count), np.int32)

    def add(self, block: Coded, cells: np.ndarray, pooled: Powers) -> None:
        words = block.coder.index.words
        pool_powers(
            block.lanes, block.nearest, min(self.neighbours, len(words)), words, cells, *pooled
        )

    def finish(self, image: CodedImage, cells: np.ndarray, pooled: Powers) -> np.ndarray:
        statistics = image.coder.statistics
        sums = moment_of(self.order, *pooled, statistics["shift"], statistics["precision"])
        damp_residuals(sums)
        return sums

    def entries(self, image: CodedImage) -> Iterator[tuple[slice, Entries]]:
        coder, width = image.coder, image.coder.words.shape[1]
        shift, precision = coder.statistics["shift"], coder.statistics["precision"]
        for block in image.blocks():
            near = block.nearest[:, : self.neighbours]
            residuals = (block.rows[:, None] - coder.words[near]).astype(np.float64)
            if self.order == 1:
                terms = (residuals - shift[near]) * precision[near]
            else:
                terms = np.square(residuals * precision[near]) - 1
            columns, flat = near[..., None] * width + np.arange(width), (len(near), -1)
            yield block.patches, (columns.reshape(flat), terms.reshape(flat))
