"""Pooling the codes' weights: one value for each word in each cell."""

import numpy as np

from ...kernels.pooling import pool_maximum, pool_sum
from ..coding import Coded, CodedImage
from .base import Entries, Pooling


class CodePooling(Pooling):
    POOLS_CODES = True

    def values_per_word(self, width: int) -> int:
        return 1

    def entries(self, block: Coded) -> Entries:
        return block.codes


class MaxPooling(CodePooling):
    method: str = "max"

    def add(self, block: Coded, cells: np.ndarray, pooled: np.ndarray) -> None:
        pool_maximum(*block.codes, cells, pooled.reshape(self.cells, -1))

    def claims(self, amounts: np.ndarray, pooled: np.ndarray) -> np.ndarray:
        """Patches that tie for a maximum, as all weak ones do, share it."""
        return (amounts == pooled) & (amounts > 0)


class MeanPooling(CodePooling):
    def add(self, block: Coded, cells: np.ndarray, pooled: np.ndarray) -> None:
        pool_sum(*block.codes, cells, pooled.reshape(self.cells, -1))

    def finish(self, image: CodedImage, pooled: np.ndarray) -> None:
        by_cell = pooled.reshape(self.cells, -1)
        by_cell /= np.bincount(self.cells_of(image).ravel(), minlength=self.cells).clip(1)[:, None]
