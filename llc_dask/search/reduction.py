"""Features reduced to a thousand bytes, whose cosine is that of the centred features.

Most of what makes two images alike lies along a few principal axes, and those coordinates are kept
as they are. The rest is what tells one picture from its like. It is *folded*: each of its elements
gets a random sign and is added to one of a few sums, which keeps every product right on average
(Charikar, Chen and Farach-Colton, 2002). Folding needs no sample, so it also serves images that
are unlike any that the axes were learned from. Its noise is damped by weighing it less,
and by making many coarse sums rather than few fine ones.

Both parts are linear, so the rest itself is never formed: fold(x − Aᵀu) = fold(x) − fold(A)ᵀu.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..svm.sketch import Basis, fold, random_signs

_AXES, _SUMS = 128, 1728  # a byte for each coordinate, and half a byte for each sum
BYTES = _AXES + _SUMS // 2
_ROWS_PER_AXIS = 6  # with fewer, the axes would only fit the sample
_REST_WEIGHT = 0.7
_STEPS_IN_A_DEVIATION = 3  # of the sums; the best for 16 levels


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
        # One image alone would be all origin, and a few would push each other away.
        origin *= (count - 1) / (count + 1)
        kept = axes[::-1][: min(count // _ROWS_PER_AXIS, _AXES)]
        return cls(origin, kept.astype(np.float16), random_signs(dimension))

    def apply(self, features: np.ndarray) -> np.ndarray:
        """Bytes (n, BYTES), for `unpacked`. Each row has its own scale, which a cosine ignores."""
        centred = features - self.origin
        along = centred @ self._axes.T
        rest = _REST_WEIGHT * (fold(centred, self.signs, _SUMS) - along @ self._folded_axes)
        finest = np.abs(along).max(axis=1, initial=1e-30) / 127
        steps = np.maximum(rest.std(axis=1) / _STEPS_IN_A_DEVIATION, finest)[:, None]
        along = np.pad(np.rint(along / steps), ((0, 0), (0, _AXES - len(self.axes))))
        high, low = np.split(np.rint(rest / steps).clip(-7, 7).astype(np.int8), 2, axis=1)
        return np.hstack([along.astype(np.int8), high << 4 | low & 15])

    @cached_property
    def _axes(self) -> np.ndarray:
        return self.axes.astype(np.float32)

    @cached_property
    def _folded_axes(self) -> np.ndarray:
        return fold(self._axes, self.signs, _SUMS)

    def __getstate__(self) -> dict:
        return {"origin": self.origin, "axes": self.axes, "signs": self.signs}


def unpacked(stored: np.ndarray) -> np.ndarray:
    """The vectors, an int8 to each element. Their products are under 2²⁴, so exact in float32."""
    halves = stored[:, _AXES:]
    return np.hstack([stored[:, :_AXES], halves >> 4, halves << 4 >> 4])
