"""PCA whitening: rotate descriptors onto their principal axes, and even out the variances."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

_LEAST_VARIANCE = 1e-6


@dataclass(frozen=True)
class Projection:
    """x ↦ (x − `mean`) · `axes`, with `mean` (d,) and `axes` (d, components)."""

    mean: np.ndarray
    axes: np.ndarray

    def apply(self, descriptors: np.ndarray) -> np.ndarray:
        return (descriptors - self.mean) @ self.axes


def learn_whitening(
    sample: Iterable[np.ndarray], *, components: int | None = None, strength: float = 1.0
) -> Projection:
    """Whiten a `sample` that comes in blocks (n, d), keeping its strongest `components`.

    A `strength` under 1 evens the variances only partly, and so magnifies less noise.
    The result is scaled as a whole to a mean squared length of 1, like SIFT's, so that the
    coders' penalties mean the same with and without it.

    Examples
    --------
    >>> sample = np.random.default_rng(0).normal(size=(500, 2)) * [9, 1]
    >>> learn_whitening([sample]).apply(sample).var(axis=0).round(2).tolist()
    [0.5, 0.5]
    """
    count, sums, products = 0, np.zeros(1), np.zeros(1)
    for block in sample:
        rows = block.astype(np.float64)
        count, sums, products = count + len(rows), sums + rows.sum(axis=0), products + rows.T @ rows
    mean = sums / count
    covariance = products / count - np.outer(mean, mean)
    variances, axes = np.linalg.eigh(covariance)
    variances, axes = variances[::-1][:components].clip(0), axes[:, ::-1][:, :components]
    # An eigenvector's sign is up to the library; results should not be.
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    gains = (variances + _LEAST_VARIANCE) ** (-strength / 2)
    gains[variances < 1e-3 * _LEAST_VARIANCE] = 0  # what never varied, as hue in grey images
    gains /= np.sqrt(max(variances @ gains**2, _LEAST_VARIANCE))
    return Projection(mean.astype(np.float32), np.ascontiguousarray(axes * gains, np.float32))
