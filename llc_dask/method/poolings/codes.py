"""Pooling the codes' weights: one value for each word in each cell."""

import numpy as np

from ...kernels.pooling.pyramid import pool_codes
from ..codings.base import Coder, Codes, Neighbours
from .base import Entries, Pooling


class CodePooling(Pooling):
    POOLS_CODES = True

    def values_per_word(self, width: int) -> int:
        return 1

    def add(
        self, coder: Coder, found: Neighbours, codes: Codes, cells: np.ndarray, pooled: np.ndarray
    ) -> None:
        pool_codes(*codes, cells, self.TAKES_MAXIMUM, pooled.reshape(self.cells, -1))

    def entries(self, coder: Coder, found: Neighbours, codes: Codes) -> Entries:
        return codes


class MaxPooling(CodePooling):
    TAKES_MAXIMUM = True

    method: str = "max"


class MeanPooling(CodePooling):
    def finish(self, coder: Coder, cells: np.ndarray, pooled: np.ndarray) -> np.ndarray:
        pooled /= np.bincount(cells.ravel(), minlength=self.cells).clip(1)[:, None, None]
        return pooled


class NoPooling(CodePooling):
    """For a channel of moments alone."""

    POOLS_CODES = False

    def values_per_word(self, width: int) -> int:
        return 0
