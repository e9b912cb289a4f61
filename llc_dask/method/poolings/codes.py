"""Pooling the codes' weights: one value for each word in each cell."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from ...kernels.pooling.pyramid import pool_maximum, pool_sum
from ..coding import Coded, CodedImage, Codes
from .base import Entries, Pooling


class CodePooling(Pooling):
    POOLS_CODES = True

    def values_per_word(self, width: int) -> int:
        return 1

    @abstractmethod
    def gather(self, codes: Codes, cells: np.ndarray, by_cell: np.ndarray) -> None:
        """Take `codes` into `by_cell` (cells, M)."""

    def add(self, block: Coded, cells: np.ndarray, pooled: np.ndarray) -> None:
        self.gather(block.codes, cells, pooled.reshape(self.cells, -1))

    def finish(self, image: CodedImage, cells: np.ndarray, pooled: np.ndarray) -> np.ndarray:
        for patches, codes in image.weak_codes():
            self.gather(codes, cells[patches], pooled.reshape(self.cells, -1))
        return pooled

    def entries(self, image: CodedImage) -> Iterator[tuple[slice, Entries]]:
        yield from ((block.patches, block.codes) for block in image.blocks())
        yield from image.weak_codes()


class MaxPooling(CodePooling):
    method: str = "max"

    def gather(self, codes: Codes, cells: np.ndarray, by_cell: np.ndarray) -> None:
        pool_maximum(*codes, cells, by_cell)

    def claims(self, amounts: np.ndarray, pooled: np.ndarray) -> np.ndarray:
        """Patches that tie for a maximum, as all weak ones do, share it."""
        return (amounts == pooled) & (amounts > 0)


class MeanPooling(CodePooling):
    def gather(self, codes: Codes, cells: np.ndarray, by_cell: np.ndarray) -> None:
        pool_sum(*codes, cells, by_cell)

    def finish(self, image: CodedImage, cells: np.ndarray, pooled: np.ndarray) -> np.ndarray:
        sums = super().finish(image, cells, pooled)
        sums /= np.bincount(cells.ravel(), minlength=self.cells).clip(1)[:, None, None]
        return sums


class NoPooling(MaxPooling):
    """For a channel of moments alone."""

    POOLS_CODES = False

    def values_per_word(self, width: int) -> int:
        return 0
