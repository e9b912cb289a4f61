"""Features reduced to a thousand bytes, whose cosine is that of the centred features.

Most of what makes two images alike lies along a few principal axes, and those coordinates are kept
as they are. The rest is what tells one picture from its like. It is *folded*: each of its elements
gets a random sign and is added to one of a few sums, which keeps every product right on average
(Charikar, Chen and Farach-Colton, 2002). Folding needs no sample, so it also serves images that
are unlike any that the axes were learned from. Its noise is damped by weighing it less.

Both parts are linear, so the rest itself is never formed: fold(x − Aᵀu) = fold(x) − fold(A)ᵀu.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .svm_sketch import Basis

# Products of so many bytes stay under 2²⁴, so float32 sums them exactly, in any order.
WIDTH = 992
_ROWS_PER_AXIS = 4  # with fewer, the axes would only fit the sample
_REST_WEIGHT = 0.7


@dataclass(frozen=True)
class Reduction:
    origin: np.ndarray  # float32 (dimension,)
    axes: np.ndarray  # float16 (k, dimension), orthonormal
    signs: np.ndarray  # int8 (dimension,)

    @classmethod
    def learn(cls, sample: np.ndarray) -> Self:
        """From some images' features, which are centred in place."""
        count, dimension = sample.shape
        origin, axes = Basis.of(sample, count)
        signs = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), dimension)
        # One image alone would be all origin, and a few would push each other away.
        origin *= (count - 1) / (count + 1)
        return cls(origin, axes[::-1][: count // _ROWS_PER_AXIS].astype(np.float16), signs)

    def apply(self, features: np.ndarray) -> np.ndarray:
        """int8 (n, WIDTH). Each row has its own scale, which a cosine ignores."""
        centred = features - self.origin
        along = centred @ self._axes.T
        rest = self._fold(centred) - along @ self._folded_axes
        reduced = np.hstack([along, _REST_WEIGHT * rest])
        peaks = np.abs(reduced).max(axis=1, keepdims=True, initial=1e-30)
        return np.rint(127 * (reduced / peaks)).astype(np.int8)

    @cached_property
    def _axes(self) -> np.ndarray:
        return self.axes.astype(np.float32)

    @cached_property
    def _folded_axes(self) -> np.ndarray:
        return self._fold(self._axes)

    def _fold(self, rows: np.ndarray) -> np.ndarray:
        width = WIDTH - len(self.axes)
        sums = np.zeros((len(rows), width), np.float32)
        for start in range(0, len(self.signs), width):
            part = rows[:, start : start + width] * self.signs[start : start + width]
            sums[:, : part.shape[1]] += part
        return sums

    def __getstate__(self) -> dict:
        return {"origin": self.origin, "axes": self.axes, "signs": self.signs}
