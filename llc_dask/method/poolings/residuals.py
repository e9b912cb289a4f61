"""Pooling how the patches differ from their words, as VLAD does. Weak patches are left out."""

import numpy as np

from ...kernels.pooling.residuals import damp_residuals, pool_residuals
from ..codings.base import Coder, Codes, Neighbours
from .base import Entries, Pooling, by_word


class ResidualPooling(Pooling):
    def values_per_word(self, width: int) -> int:
        return width

    def add(
        self, coder: Coder, found: Neighbours, codes: Codes, cells: np.ndarray, pooled: np.ndarray
    ) -> None:
        words = coder.coding.main_words(found, codes)
        pool_residuals(found.points, coder.words, words, cells, pooled)

    def finish(self, coder: Coder, cells: np.ndarray, pooled: np.ndarray) -> np.ndarray:
        damp_residuals(pooled)
        return pooled

    def entries(self, coder: Coder, found: Neighbours, codes: Codes) -> Entries:
        words = coder.coding.main_words(found, codes)
        return by_word(words, found.points[:, None] - coder.words[words])
