"""The proximal term that speeds up the SVM's dual ascent on long, overlapping rows.

Dual ascent needs about 2·C·‖x‖² epochs when the classes overlap: too many for raw pixels.
Tying the weights to an anchor v makes each epoch's problem easy. With the regulariser written
½·Σ rⱼwⱼ² (r is 1 except in columns that were shrunk), add

    ½·Σ (λ − rⱼ)·(wⱼ − vⱼ)²,    so that    λ·w = (λ − r)·v + Σ αᵢyᵢxᵢ.

The rows now act as if they were √λ times shorter. After each epoch the anchor moves to the
weights and, by Nesterov's momentum, beyond them; at a fixed point v = w and the term is gone.
This is accelerated proximal dual coordinate ascent (Shalev-Shwartz and Zhang). The term widens
the true problem's duality gap by ½·Σ (λ − rⱼ)²·(wⱼ − vⱼ)² / rⱼ.

Each class finds its own stiffness λ. It rises while an epoch leaves more undone than it
achieves, and falls back towards 1 when epochs solve their problem with ease.
"""

import numpy as np

from ..kernels.machine.jit import kernel, summing_kernel

# A gap that keeps this share of itself from one epoch to the next is closing too slowly.
SLOW = 0.8
# An epoch was easy if it left a gap under this share of its progress.
EASY = 0.1
STIFFEN = 2.0
RELAX = 1.3


class Anchor:
    """The anchors (classes, dimension) of all classes, their stiffness and their momentum."""

    def __init__(self, weights: np.ndarray, bias: np.ndarray, ridge: np.ndarray) -> None:
        self.stiffness = np.ones(len(weights))
        self._ridge = ridge
        self._point = weights.copy()
        self._previous = weights.copy()
        self._previous_bias = bias.copy()
        self._epochs_downhill = np.zeros(len(weights))
        self._previous_gaps = np.full(len(weights), np.inf)

    def gap(self, weights: np.ndarray) -> float:
        """What the proximal term adds to the duality gap."""
        return _pull(weights, self._point, self.stiffness, self._ridge)

    def move(
        self, weights: np.ndarray, bias: np.ndarray, gaps: np.ndarray, max_stiffness: float
    ) -> None:
        """Start an epoch, given the gaps that the last one left; the model follows in place."""
        travel, overshoot = _progress(weights, self._previous, self._point)
        achieved = self.stiffness * travel / 2
        hard = (gaps > achieved) & (gaps > SLOW * self._previous_gaps)
        factor = np.select([hard, gaps < EASY * achieved], [STIFFEN, 1 / RELAX], 1)
        stiffness = np.clip(self.stiffness * factor, 1, max_stiffness)

        restart = (overshoot > 0) | (stiffness > self.stiffness)
        run = np.where(restart, 0, self._epochs_downhill + 1)
        root = np.sqrt(stiffness / self._ridge.min())
        momentum = np.minimum(run / (run + 3), (root - 1) / (root + 1))

        _move(
            weights, self._previous, self._point, momentum, self.stiffness, stiffness, self._ridge
        )
        # Without the same momentum the bias lags, which the gap would not show.
        lead = momentum * (bias - self._previous_bias)
        self._previous_bias[:] = bias
        bias += lead
        self.stiffness, self._epochs_downhill, self._previous_gaps = stiffness, run, gaps


@summing_kernel
def _pull(
    weights: np.ndarray, point: np.ndarray, stiffness: np.ndarray, ridge: np.ndarray
) -> float:
    total = 0.0
    for label in range(len(weights)):
        for column in range(len(ridge)):
            stretch = point[label, column] - weights[label, column]
            total += ((stiffness[label] - ridge[column]) * stretch) ** 2 / ridge[column]
    return total / 2


@summing_kernel
def _progress(
    weights: np.ndarray, previous: np.ndarray, point: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's squared step, and its product with the gradient: positive if it went uphill."""
    travel, overshoot = np.zeros(len(weights)), np.zeros(len(weights))
    for label in range(len(weights)):
        for column in range(weights.shape[1]):
            step = np.float64(weights[label, column] - previous[label, column])
            travel[label] += step * step
            overshoot[label] += step * (point[label, column] - weights[label, column])
    return travel, overshoot


@kernel
def _move(
    weights: np.ndarray,
    previous: np.ndarray,
    point: np.ndarray,
    momentum: np.ndarray,
    old_stiffness: np.ndarray,
    stiffness: np.ndarray,
    ridge: np.ndarray,
) -> None:
    """Move the anchor, and the weights with it so that Σ αᵢyᵢxᵢ stays as it is."""
    for label in range(len(weights)):
        for column in range(len(ridge)):
            weight = weights[label, column]
            lead = momentum[label] * (weight - previous[label, column])
            old_pull = (old_stiffness[label] - ridge[column]) * (point[label, column] - weight)
            pull = (stiffness[label] - ridge[column]) * lead
            previous[label, column] = weight
            point[label, column] = weight + lead
            weights[label, column] = weight + (pull - old_pull) / stiffness[label]
