"""From a channel's pooled vectors, as they are stored, to its part of the SVM's rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from ..kernels.pooling.rounding import normalise, round_row
from ..svm.novelty import MEAN_WIDTH

# No dimension is magnified more than ten times as much as a typical one.
_LEAST_DEVIATION = 0.1
_HIGHEST_LEVEL = {8: 2**7 - 1, 16: 2**15 - 1, 32: 2**24}


class Pooled(NamedTuple):
    """Pooled vectors, rounded: a value is its level · |level| · its row's step."""

    levels: np.ndarray  # integers (n, d)
    steps: np.ndarray  # float32 (n,)
    means: np.ndarray  # float32 (n, MEAN_WIDTH): each image's mean descriptor, for its novelty

    @classmethod
    def of(cls, vectors: Iterable[np.ndarray], shape: tuple[int, int], bits: int) -> Self:
        means = np.zeros((shape[0], MEAN_WIDTH), np.float32)
        pooled = cls(np.empty(shape, f"int{bits}"), np.empty(shape[0], np.float32), means)
        for row, vector in enumerate(vectors):
            pooled.steps[row] = round_row(vector, _HIGHEST_LEVEL[bits], pooled.levels[row])
        return pooled

    def take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.levels[rows], self.steps[rows], self.means[rows])

    def values(self) -> np.ndarray:
        levels = self.levels.astype(np.float64)
        return levels * np.abs(levels) * self.steps[:, None]


def _nothing() -> np.ndarray:
    return np.zeros(0, np.float32)


@dataclass(frozen=True)
class Normaliser:
    """Root, standardising, then L2 to `length`; `mean` and `gain` are empty unless learned."""

    sqrt: bool
    length: float
    mean: np.ndarray = field(default_factory=_nothing)
    gain: np.ndarray = field(default_factory=_nothing)

    def write(self, pooled: Pooled, out: np.ndarray, row: int = 0, column: int = 0) -> None:
        """Normalise the rows of `pooled` into `out`, starting at `row` and `column`."""
        levels = pooled.levels.view()
        levels.flags.writeable = False  # as from storage, or numba would compile twice
        options = self.sqrt, self.mean, self.gain, self.length
        normalise(levels, pooled.steps, *options, out, row, column)

    def rooted(self, pooled: Pooled) -> np.ndarray:
        """The first step alone, in float64."""
        values = pooled.values()
        return np.sign(values) * np.sqrt(np.abs(values)) if self.sqrt else values

    def standardising(self, training: Iterable[Pooled]) -> Self:
        """This normaliser, with the mean and gain of the `training` rows."""
        count, sums, squares = 0, np.zeros(1), np.zeros(1)
        for values in map(self.rooted, training):
            count, sums = count + len(values), sums + values.sum(axis=0)
            squares = squares + np.square(values).sum(axis=0)
        mean = sums / count
        deviation = np.sqrt((squares / count - mean**2).clip(0))
        floor = max(_LEAST_DEVIATION * deviation.mean(), 1e-9)
        # A dimension that never varied has taught nothing, whatever a test image does there.
        gain = (deviation > 1e-6 * np.abs(mean)) / np.maximum(deviation, floor)
        return replace(self, mean=mean.astype(np.float32), gain=gain.astype(np.float32))
