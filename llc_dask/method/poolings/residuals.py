"""Pooling how the patches differ from their words, as VLAD does. Weak patches are left out."""

from collections.abc import Iterator

import numpy as np

from ...kernels.pooling.residuals import damp_residuals, pool_residuals
from ..coding import Coded, CodedImage
from .base import Entries, Pooling


class ResidualPooling(Pooling):
    def values_per_word(self, width: int) -> int:
        return width

    def add(self, block: Coded, cells: np.ndarray, pooled: np.ndarray) -> None:
        pool_residuals(block.rows, block.coder.words, block.main_words, cells, pooled)

    def finish(self, image: CodedImage, cells: np.ndarray, pooled: np.ndarray) -> np.ndarray:
        damp_residuals(pooled)
        return pooled

    def entries(self, image: CodedImage) -> Iterator[tuple[slice, Entries]]:
        for block in image.blocks():
            residuals = block.rows[:, None] - image.coder.words[block.main_words]
            width, flat = residuals.shape[2], (len(residuals), -1)
            columns = block.main_words[..., None] * width + np.arange(width)
            yield block.patches, (columns.reshape(flat), residuals.reshape(flat))
