"""Pooling how the patches differ from their words, as VLAD does. Weak patches are left out."""

import numpy as np

from ...kernels.residuals import damp_residuals, pool_residuals
from ..coding import Coded, CodedImage
from .base import Entries, Pooling


class ResidualPooling(Pooling):
    def values_per_word(self, width: int) -> int:
        return width

    def add(self, block: Coded, cells: np.ndarray, pooled: np.ndarray) -> None:
        if not block.is_weak:
            words = block.coder.words
            by_word = pooled.reshape(-1, *words.shape)
            pool_residuals(block.rows, words, block.main_words, cells, by_word)

    def finish(self, image: CodedImage, pooled: np.ndarray) -> None:
        damp_residuals(pooled.reshape(-1, *image.coder.words.shape))

    def entries(self, block: Coded) -> Entries:
        if block.is_weak:
            return np.zeros((1, 0), int), np.zeros((1, 0))
        residuals = block.rows[:, None] - block.coder.words[block.main_words]
        width, flat = residuals.shape[2], (len(residuals), -1)
        columns = block.main_words[..., None] * width + np.arange(width)
        return columns.reshape(flat), residuals.reshape(flat)
