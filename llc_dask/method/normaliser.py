"""From each channel's pooled vector to the one row that the SVM sees."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..kernels.jit import summing_kernel
from .settings import Pooling

# No dimension is magnified more than ten times as much as a typical one.
_LEAST_DEVIATION = 0.1


@dataclass(frozen=True)
class Normaliser:
    """Root, standardising, then L2 to `length`; `mean` and `gain` are empty unless learned."""

    sqrt: bool
    length: float
    mean: np.ndarray
    gain: np.ndarray

    def write(self, pooled: np.ndarray, out: np.ndarray, row: int = 0, column: int = 0) -> None:
        """Normalise the rows of `pooled` into `out`, starting at `row` and `column`."""
        _normalise(pooled, self.sqrt, self.mean, self.gain, self.length, out, row, column)


def learn_normaliser(pooling: Pooling, length: float, training: Iterable[np.ndarray]) -> Normaliser:
    """`training` yields blocks of the channel's pooled rows, and is read only to standardise."""
    mean: np.ndarray = np.zeros(0)
    gain: np.ndarray = np.zeros(0)
    if pooling.standardise:
        count, sums, squares = 0, np.zeros(1), np.zeros(1)
        for block in training:
            values = block.astype(np.float64)
            if pooling.sqrt:
                values = np.sign(values) * np.sqrt(np.abs(values))
            count, sums, squares = (
                count + len(values),
                sums + values.sum(0),
                squares + (values**2).sum(0),
            )
        mean = sums / count
        deviation = np.sqrt((squares / count - mean**2).clip(0))
        floor = max(_LEAST_DEVIATION * deviation.mean(), 1e-9)
        # A dimension that never varied has taught nothing, whatever a test image does there.
        gain = (deviation > 1e-6 * np.abs(mean)) / np.maximum(deviation, floor)
    return Normaliser(pooling.sqrt, length, mean.astype("f4"), gain.astype("f4"))


def join(normalisers: Sequence[Normaliser], pooled: Sequence[np.ndarray]) -> np.ndarray:
    """Each channel's pooled rows (n, dᵢ), normalised and side by side: (n, Σ dᵢ), of length 1."""
    features = np.empty((len(pooled[0]), sum(part.shape[1] for part in pooled)), np.float32)
    column = 0
    for normaliser, part in zip(normalisers, pooled, strict=True):
        normaliser.write(part, features, column=column)
        column += part.shape[1]
    return features


@summing_kernel
def _normalise(
    pooled: np.ndarray,
    sqrt: bool,
    mean: np.ndarray,
    gain: np.ndarray,
    length: float,
    out: np.ndarray,
    first_row: int,
    first_column: int,
) -> None:
    for row in range(len(pooled)):
        source = pooled[row]
        target = out[first_row + row, first_column : first_column + len(source)]
        for i in range(len(source)):
            target[i] = np.copysign(np.sqrt(abs(source[i])), source[i]) if sqrt else source[i]
        for i in range(len(mean)):
            target[i] = (target[i] - mean[i]) * gain[i]
        squares = np.float32(0)
        for i in range(len(target)):
            squares += target[i] * target[i]
        factor = np.float32(length / np.sqrt(squares) if squares > 0 else 0)
        for i in range(len(target)):
            target[i] *= factor
