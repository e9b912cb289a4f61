"""What every way of pooling has: a pyramid of cells, each with some values for every word."""

import re
from abc import abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from ...kernels.pooling.pyramid import pyramid_cells
from ...options import Section, as_list
from ..coding import Coded, CodedImage, Coder, Statistics

Entries = tuple[np.ndarray, np.ndarray]  # for each patch (n, e), columns of a cell and amounts


def _as_level(value: Any) -> Any:
    """`4` is 4 × 4 cells, and `3x1` is three rows of one."""
    if isinstance(value, str):
        sides = re.split("[xX×]", value)
        return sides * 2 if len(sides) == 1 else sides
    return (value, value) if isinstance(value, int) else value


def _as_number(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.isdigit() else value


Side = Annotated[int, Field(ge=1, le=32)]
Levels = Annotated[
    tuple[Annotated[tuple[Side, Side], BeforeValidator(_as_level)], ...],
    BeforeValidator(as_list),
    Field(min_length=1),
]


class Pool(Section):
    """One way of summing up an image's patches: a part of a channel's vector."""

    levels: Levels = ((1, 1), (2, 2), (4, 4))

    @abstractmethod
    def values_per_word(self, width: int) -> int:
        """In one cell, for words of `width` dimensions."""

    @abstractmethod
    def add(self, block: Coded, cells: np.ndarray, pooled: Any) -> None:
        """Take some patches, which lie in `cells` (n, levels), into `pooled`."""

    @abstractmethod
    def entries(self, image: CodedImage) -> Iterator[tuple[slice, Entries]]:
        """What patches put into a cell, so that `credit` can trace it back."""

    def start(self, coder: Coder) -> Any:
        """What `add` adds to: by default, zeros (cells, M, values for each word)."""
        count, width = coder.words.shape
        return np.zeros((self.cells, count, self.values_per_word(width)), np.float32)

    def finish(self, image: CodedImage, cells: np.ndarray, pooled: Any) -> np.ndarray:
        """The values, cell by cell and word by word, once all strong patches are in `pooled`."""
        return pooled

    @property
    def tally(self) -> Hashable:
        """Pools that give the same value here share one `start`, and one `add` of each patch."""
        return id(self)

    @property
    def words_needed(self) -> int:
        """How many of each patch's nearest words it uses, beside those of the code."""
        return 0

    def claims(self, amounts: np.ndarray, pooled: np.ndarray) -> np.ndarray:
        """How far each amount made the `pooled` value that it went into."""
        return amounts

    def learn(self, sample: np.ndarray, coder: Coder) -> Statistics:
        """What it needs to know of the words, from the `sample` (n, d) that they come from."""
        return {}

    def learned_shapes(self, words: int, width: int) -> dict[str, tuple[int, ...]]:
        """Of the arrays that `learn` gives."""
        return {}

    @property
    def cells(self) -> int:
        return sum(rows * columns for rows, columns in self.levels)

    def dimension(self, words: int, width: int) -> int:
        return self.cells * words * self.values_per_word(width)

    def cells_of(self, image: CodedImage) -> np.ndarray:
        """Each patch's cell (patches, levels)."""
        return pyramid_cells(image.descriptors.centres, image.descriptors.size, self.levels)

    def credit(self, image: CodedImage, worth: np.ndarray) -> np.ndarray:
        """Divide each pooled value's `worth` among the patches, as they contributed to it."""
        (pooled,), cells = pool_together([self], image), self.cells_of(image)

        def claims() -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
            for patches, (columns, amounts) in self.entries(image):
                for level in cells[patches].T:
                    at = level[:, None] * (len(pooled) // self.cells) + columns
                    yield patches, at, self.claims(amounts, pooled[at]).astype(np.float64)

        totals = np.zeros(len(pooled))
        for _, at, amounts in claims():
            np.add.at(totals, at, amounts)
        rates = np.divide(worth, totals, out=np.zeros_like(totals), where=totals != 0)
        credit = np.zeros(len(cells))
        for patches, at, amounts in claims():
            credit[patches] += (rates[at] * amounts).sum(axis=1)
        return credit


class Pooling(Pool):
    """The `pooling.*` settings: a channel's main pool, and how its whole vector is treated."""

    POOLS_CODES: ClassVar[bool] = False

    method: str
    sqrt: bool = False
    standardise: bool = False
    bits: Annotated[Literal[8, 16, 32], BeforeValidator(_as_number)] = 8


def pool_together(pools: Sequence[Pool], image: CodedImage) -> list[np.ndarray]:
    """Each pool's vector, from one search of each patch."""
    sharing = {pool.tally: pool for pool in pools}
    work = {key: (pool.cells_of(image), pool.start(image.coder)) for key, pool in sharing.items()}
    for block in image.blocks():
        for key, (cells, pooled) in work.items():
            sharing[key].add(block, cells[block.patches], pooled)
    return [pool.finish(image, *work[pool.tally]).ravel() for pool in pools]
