"""A trained SVM, from features to scores and probabilities."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..errors import UserError
from .calibration import probabilities

NO_PROBABILITIES = (
    "This model gives no probabilities: it was saved before version 0.3.0, or no class had two "
    "unrelated training images to calibrate them with. Train it again to get them."
)


class Best(NamedTuple):
    """Each array is (images, top), the best first."""

    classes: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray  # NaN without a temperature

    @classmethod
    def of(cls, scores: np.ndarray, temperature: float | None, top: int = 1) -> Self:
        best = np.argsort(-scores, axis=1, kind="stable")[:, :top].copy()
        chances = probabilities(scores, temperature) if temperature else scores * np.nan
        return cls(best, *(np.take_along_axis(one, best, axis=1) for one in (scores, chances)))

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Head:
    classes: tuple[str, ...]
    weights: np.ndarray  # (classes, dimension)
    bias: np.ndarray  # (classes,)
    temperature: float | None = None  # of its probabilities

    def scores(self, features: np.ndarray) -> np.ndarray:
        """(n, classes), from `features` (n, dimension). The highest wins."""
        return features @ self.weights.T + self.bias

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """(n, classes), from its `scores`."""
        if self.temperature is None:
            raise UserError(NO_PROBABILITIES)
        return probabilities(scores, self.temperature)
