"""A narrow stand-in for the SVM's wide rows, on which steps of all rows can be tried together.

Rows interact through their products, xᵢ·xⱼ, and most of that lies in a few strong directions that
all of them share. A row's *sketch* is its coordinates u along those, which are the principal axes
of a sample, and its *rest* ρ = ‖x‖² − ‖u‖². What is left is nearly orthogonal from row to row, so

    ‖Σ aᵢxᵢ‖² ≈ ‖Σ aᵢuᵢ‖² + σ·Σ ρᵢaᵢ²,

where the *damping* σ ≥ 1 makes up for the "nearly".
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from ..kernels.machine.jit import summing_kernel

SAMPLE_ROWS = 1024
_MOST_AXES, _LEAST_AXES = 256, 32
_SKETCH_BYTES = 2**28  # of all rows together


class Basis(NamedTuple):
    origin: np.ndarray  # (dimension,), which rows are centred on
    axes: np.ndarray  # (k, dimension), orthonormal

    @classmethod
    def of(cls, sample: np.ndarray, rows: int) -> Self:
        """For so many `rows`, from a `sample` of them, which is centred in place."""
        origin = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
        sample -= origin
        count = min(max(_SKETCH_BYTES // rows, _LEAST_AXES), _MOST_AXES)
        return cls(origin, _principal_axes(sample, count))

    def refined(self, batches: Iterable[np.ndarray]) -> Self:
        """By a step of the power method over more rows, which are centred in place.

        A small sample gives poor axes, and what they miss of the strong directions costs rounds.
        """
        stretched = np.zeros_like(self.axes)
        for batch in batches:
            batch -= self.origin
            stretched += (self.axes @ batch.T) @ batch
        stretched /= np.linalg.norm(stretched, axis=1, keepdims=True).clip(1e-30)
        return self._replace(axes=_principal_axes(stretched, len(stretched)))


def _principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """At most `count`, of those that rounding has not spoilt."""
    energies, mixes = np.linalg.eigh((rows @ rows.T).astype(np.float64))
    strong = np.flatnonzero(energies > 1e-4 * energies.max(initial=0) + 1e-9)[-count:]
    return (mixes[:, strong] / np.sqrt(energies[strong])).astype(np.float32).T @ rows


class Sketch(NamedTuple):
    """A row's u is its `levels` times its step."""

    levels: np.ndarray  # int8 (n, k)
    steps: np.ndarray
    rests: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, basis: Basis) -> Self:
        """`features` are centred in place."""
        features -= basis.origin
        along = features @ basis.axes.T
        rests = np.einsum("nd,nd->n", features, features) - np.square(along).sum(axis=1)
        steps = np.abs(along).max(axis=1, initial=1e-30) / 127
        # A little rest stands for the rounding of u.
        return cls(np.rint(along / steps[:, None]).astype(np.int8), steps, rests.clip(1e-3))


def random_signs(dimension: int) -> np.ndarray:
    return np.random.default_rng(0).choice(np.array([-1, 1], np.int8), dimension)


def fold(rows: np.ndarray, signs: np.ndarray, width: int) -> np.ndarray:
    """Narrow rows (n, `width`) whose products are right on average, and need no sample.

    Each element gets a random sign and joins one of the sums (Charikar, Chen and Farach-Colton,
    2002).
    """
    sums = np.zeros((len(rows), width), np.float32)
    for start in range(0, len(signs), width):
        part = rows[:, start : start + width] * signs[start : start + width]
        sums[:, : part.shape[1]] += part
    return sums


@summing_kernel
def ascend_sketch(
    sketch: tuple[np.ndarray, np.ndarray, np.ndarray],
    visits: np.ndarray,
    softness: np.ndarray,
    signs: np.ndarray,
    slopes: np.ndarray,
    least: np.ndarray,
    damping: np.ndarray,
    bias_step: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Take the best step at each visited row, for each class, as the sketch foretells it.

    `signs`, the dual's `slopes` at the start and the `least` changes are (rows, classes).
    Returns the changes of the duals, and of each class's weights along the axes.
    """
    levels, steps, rests = sketch
    changes = np.zeros_like(slopes)
    moved = np.zeros((len(damping), levels.shape[1]), np.float32)
    biases, along = np.zeros(len(damping)), np.empty(levels.shape[1], np.float32)
    for row in visits:
        energy = np.float32(bias_step)
        for i in range(len(along)):
            along[i] = steps[row] * np.float32(levels[row, i])
            energy += along[i] * along[i]
        for label in range(len(damping)):
            score = np.float32(biases[label])
            for i in range(len(along)):
                score += along[i] * moved[label, i]
            own, change = damping[label] * rests[row] + softness[row], changes[row, label]
            slope = slopes[row, label] - signs[row, label] * score - own * change
            changes[row, label] = max(change + slope / (energy + own), least[row, label])
            amount = signs[row, label] * (changes[row, label] - change)
            if amount != 0:
                biases[label] += bias_step * amount
                for i in range(len(along)):
                    moved[label, i] += amount * along[i]
    return changes, moved
