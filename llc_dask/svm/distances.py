"""Two distances from a class's training images, which novelty is made of."""

from typing import NamedTuple, Self

import numpy as np

_RIDGE = 0.05
_CONSTANT = 100.0  # in the kernel; it makes a combination's weights sum to nearly 1
# Added to a covariance, over all its dimensions: a share of its trace, and at least about the
# least that photographs vary. Training images that are all alike must not make any other strange.
_SHRINKAGE, _LEAST_VARIANCE = 0.1, 0.003


class Hull:
    """The affine hull of some examples (n, d), with a small ridge. Only directions count.

    The squared distance to it is the variance of a Gaussian process with a linear kernel, so
    leaving some examples out has a closed form.
    """

    def __init__(self, examples: np.ndarray) -> None:
        self._examples = _unit(examples)
        gram = self._kernel(self._examples) + _RIDGE * np.eye(len(examples))
        self._inverse = np.linalg.inv(gram)

    def distances(self, vectors: np.ndarray, without: np.ndarray | None = None) -> np.ndarray:
        """Squared (m,), of some `vectors` (m, d), each `without` the examples that (m, n) marks."""
        kernel = self._kernel(_unit(vectors))
        weights, counts = kernel @ self._inverse, np.full(len(vectors), len(self._examples))
        squares = 1 + _CONSTANT - (weights * kernel).sum(axis=1)
        for row, out in enumerate(() if without is None else without):
            its = weights[row, out]
            squares[row] += its @ np.linalg.solve(self._inverse[np.ix_(out, out)], its)
            counts[row] -= len(its)
        return np.where(counts, squares * _for_few(counts), 1)

    def _kernel(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self._examples.T + _CONSTANT


class Gaussians(NamedTuple):
    """In each channel, a Gaussian for each class. The classes share one covariance."""

    centres: np.ndarray  # (classes, channels, d)
    axes: np.ndarray  # (channels, d, d), which whiten
    sizes: np.ndarray  # (classes,): how many examples each centre is the mean of

    @classmethod
    def of(cls, examples: np.ndarray, classes: np.ndarray, count: int) -> Self:
        """From `examples` (n, channels, d), and the number of each among `count` classes."""
        sizes, sums = np.bincount(classes, minlength=count), np.zeros((count, *examples.shape[1:]))
        np.add.at(sums, classes, examples)
        centres = sums / sizes.clip(1)[:, None, None]
        offsets = (examples - centres[classes]).swapaxes(0, 1)
        variances, axes = np.linalg.eigh(offsets.swapaxes(1, 2) @ offsets / max(len(examples), 1))
        added = (_SHRINKAGE * variances.sum(axis=1, keepdims=True)).clip(_LEAST_VARIANCE)
        return cls(centres, axes / np.sqrt(variances + added / axes.shape[1])[:, None], sizes)

    def distances(self, points: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Mahalanobis's (m, channels), squared and by dimension, of `points` from their classes."""
        whitened = (points.astype(np.float64) - self.centres[classes]).swapaxes(0, 1) @ self.axes
        return np.square(whitened).mean(axis=2).T * _for_few(self.sizes[classes])[:, None]


def _for_few(counts: np.ndarray) -> np.ndarray:
    """A few examples miss their class's centre. This factor takes back what that adds."""
    return counts / (counts + 1)


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(np.float64)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
