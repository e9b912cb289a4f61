"""From an SVM's scores to fair decisions and probabilities, learned on out-of-fold scores.

Features far outnumber images, so the training set is separable and class weights change next to
nothing. A rare class's scores on new images are simply too low. So a class with n training images
gets the *offset* −γ·log n, and the probabilities are the softmax of (score + offset) / T.

γ and the temperature T maximise the likelihood of held-out training images, with every class
weighing alike. As in Platt's scaling, one image in n + 2 is taken to belong to its best other
class, or a few images that are all right would make every answer certain.
"""

from typing import NamedTuple

import numpy as np

_MOST_SCORES = 10**6  # two numbers need no more
# In deviations of the scores: the bounds of log T, and the deviation of a weak prior on γ.
_LOG_TEMPERATURES, _PRIOR = (-7, 5), 2


class Calibration(NamedTuple):
    gamma: float = 0.0
    temperature: float | None = None

    def offsets(self, sizes: np.ndarray) -> np.ndarray:
        """(..., classes), for classes with so many training images. The largest gets 0."""
        return (self.gamma * _rarity(sizes)).astype(np.float32)


class Softmax(NamedTuple):
    """From scores to probabilities, where an image has one class."""

    temperature: float | None = None

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """(..., classes), from `scores` of that shape. They are NaN without a temperature."""
        logits = (scores - scores.max(axis=-1, keepdims=True)) / (self.temperature or np.nan)
        powers = np.exp(logits, dtype=np.float64)
        return powers / powers.sum(axis=-1, keepdims=True)


def effective_count(weights: np.ndarray) -> float:
    """How many rows of equal weight would tell as much as these."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def calibrate(
    scores: np.ndarray, labels: np.ndarray, sizes: np.ndarray, weights: np.ndarray
) -> Calibration:
    """Fit γ and T to rows that their SVMs did not see.

    Parameters
    ----------
    scores, sizes : (n, classes) arrays
        Each row's scores, and each class's training images in the SVM that gave them.
    labels, weights : (n,) arrays

    Examples
    --------
    >>> scores, labels = np.tile([1.0, 0.0], (1000, 1)), (np.arange(1000) % 4 == 0).astype(int)
    >>> fitted = calibrate(scores, labels, np.ones((1000, 2)), np.ones(1000))
    >>> Softmax(fitted.temperature).probabilities(scores[0]).round(2).tolist()
    [0.75, 0.25]
    """
    from scipy.optimize import minimize  # `predict` does without it, and should not wait for it

    if scores.size > _MOST_SCORES:  # drawn by weight, so that rare classes stay
        draws = np.linspace(0, weights.sum(), _MOST_SCORES // scores.shape[1], endpoint=False)
        rows, weights = np.unique(weights.cumsum().searchsorted(draws, "right"), return_counts=True)
        scores, labels, sizes = scores[rows], labels[rows], sizes[rows]
    spread = np.sqrt(scores.var(axis=1, dtype=np.float64).mean()) or 1.0
    scores, rarity, count = scores / spread, _rarity(sizes), effective_count(weights)
    weights = weights * count / weights.sum()

    is_own = labels[:, None] == np.arange(scores.shape[1])
    targets = is_own * (1 - 1 / (count + 2))
    targets[np.arange(len(labels)), np.where(is_own, -np.inf, scores).argmax(1)] = 1 / (count + 2)

    def loss_and_gradient(point: np.ndarray) -> tuple[float, list[float]]:
        gamma, temperature = point[0], np.exp(point[1])
        logits = (scores + gamma * rarity) / temperature
        logits -= logits.max(axis=1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
        errors = weights[:, None] * (np.exp(logits) - targets)
        loss = (gamma / _PRIOR) ** 2 / 2 - weights @ (targets * logits).sum(axis=1)
        by_gamma = gamma / _PRIOR**2 + np.vdot(errors, rarity) / temperature
        return loss, [by_gamma, -np.vdot(errors, logits)]

    bounds = [(None, None), _LOG_TEMPERATURES]
    gamma, log_temperature = minimize(loss_and_gradient, [0, 0], jac=True, bounds=bounds).x
    return Calibration(*(float(f"{spread * x:.4g}") for x in (gamma, np.exp(log_temperature))))


def _rarity(sizes: np.ndarray) -> np.ndarray:
    return np.log(sizes.max(axis=-1, keepdims=True) / sizes)
