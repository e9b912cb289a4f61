"""A linear SVM, one class against the rest, trained on a stream of batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import sgemm

from llc_dask.kernels.jit import kernel, summing_kernel

TOLERANCE = 0.03
MAX_EPOCHS = 1000
SWEEPS = 6
GRAM_CACHE_BYTES = 128 * 2**20
EASY = 25.0
TARGET = 2.0
BIAS = 0.05
STALL = 0.002


@dataclass(frozen=True)
class Epoch:
    """Estimates from one pass: the objective over all classes, and the gap as a share of it."""

    objective: float
    gap: float


@dataclass(frozen=True)
class LinearModel:
    """Scores are `features @ weights.T + bias`; `weights` is (classes, dimension)."""

    weights: np.ndarray
    bias: np.ndarray
    history: tuple[Epoch, ...]
    converged: bool


def balanced_weights(labels: np.ndarray) -> np.ndarray:
    """Row weights of mean 1 that give every class present the same total."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return len(labels) / (len(counts) * counts[classes])


class DualSVM:
    """The solver's state: call `partial_fit` on every batch, then `end_epoch`, and repeat."""

    def __init__(self, n_classes: int, *, c: float, seed: int) -> None:
        self.n_classes = n_classes
        self.c = c
        self.history: list[Epoch] = []
        self.weights = np.zeros((n_classes, 0), np.float32)
        self._random = np.random.default_rng(seed)
        self._duals = np.zeros((0, n_classes), np.float32)
        self._origin = np.zeros(0, np.float32)
        self._bias = np.full(n_classes, 2 / n_classes - 1)
        self._bias_anchor = self._bias.copy()
        self._stiffness = 1.0
        self._anchor = self._previous = self.weights
        self._run = np.zeros(n_classes)
        self._loss = np.zeros(n_classes)
        self._row_gap = np.zeros(n_classes)
        self._grams: dict[bytes, np.ndarray] = {}
        self._gram_bytes = 0
        self._move_due = False

    @property
    def bias(self) -> np.ndarray:
        """The bias for rows as they are given, not centred."""
        shift = np.einsum("kd,d->k", self.weights, self._origin, dtype=np.float64)
        return (self._bias - shift).astype(np.float32)

    def partial_fit(self, features, rows, labels, row_weights) -> None:
        kept = np.flatnonzero(row_weights > 0)
        if not len(kept):
            return
        if not self._origin.size:
            self._start(features[kept])
        if self._move_due:
            self._move_anchors()
        rows, labels, costs = rows[kept], labels[kept], self.c * row_weights[kept]
        centred = np.empty((len(kept), features.shape[1]), np.float32)
        _centre(features, kept, self._origin, centred)
        if rows.max() >= len(self._duals):
            self._duals = np.pad(self._duals, ((0, 2 * rows.max() + 1 - len(self._duals)), (0, 0)))
        gram = self._gram(centred, rows)
        scores = sgemm(1.0, centred.T, self.weights.T, trans_a=True).T + self._bias[:, None]
        signs = np.where(labels == np.arange(self.n_classes)[:, None], 1.0, -1.0)
        before = np.ascontiguousarray(self._duals[rows].T, np.float64)
        slack = 1 - signs * scores
        loss = costs * np.maximum(slack, 0) ** 2
        self._loss += loss.sum(axis=1)
        self._row_gap += (loss - before * slack + before**2 / (4 * costs)).sum(axis=1)
        coupling = gram.astype(np.float64) / self._stiffness + self._bias_step
        orders = np.array([self._random.permutation(len(rows)) for _ in range(SWEEPS)])
        duals = before.copy()
        _sweep(coupling, signs, 1 / (2 * costs), orders, scores, duals)
        self._duals[rows] = duals.T
        change = signs * (self._duals[rows].T - before)
        self._bias += self._bias_step * change.sum(axis=1)
        step = (change / self._stiffness).astype(np.float32)
        self.weights = sgemm(1.0, centred.T, step.T, 1.0, self.weights.T, overwrite_c=True).T

    def end_epoch(self) -> Epoch:
        objective = _dots(self.weights, self.weights).sum() / 2 + self._loss.sum()
        gap = self._row_gap.sum() + ((self._bias - self._bias_anchor) ** 2).sum() / self._bias_step
        self.parts = [self._row_gap.sum()/objective, gap/objective]
        if self._stiffness > 1:
            pull = self._anchor - self.weights
            gap += (self._stiffness - 1) ** 2 * _dots(pull, pull).sum() / 2
        self.history.append(Epoch(float(objective), float(gap / objective)))
        self._loss[:] = self._row_gap[:] = 0
        self._move_due = True
        return self.history[-1]

    def _start(self, features):
        self._origin = features.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.weights = np.zeros((self.n_classes, features.shape[1]), np.float32)
        centred = (features - self._origin).astype(np.float32)
        spread = _dots(centred, centred).mean()
        if 2 * self.c * spread > EASY:
            self._stiffness = 2 * self.c * spread / TARGET
            self._anchor, self._previous = self.weights.copy(), self.weights.copy()
        self._bias_step = BIAS * (spread / self._stiffness + 1 / (2 * self.c))

    def _move_anchors(self):
        self._move_due = False
        self._bias, self._bias_anchor = 2 * self._bias - self._bias_anchor, self._bias
        if self._stiffness == 1:
            return
        progress = self.weights - self._previous
        uphill = _dots(self._anchor - self.weights, progress) > 0
        self._run = np.where(uphill, 0, self._run + 1)
        root = np.sqrt(self._stiffness)
        momentum = np.minimum(self._run / (self._run + 3), (root - 1) / (root + 1))
        anchor = self.weights + momentum[:, None].astype(np.float32) * progress
        self._previous[:] = self.weights
        self.weights += np.float32(1 - 1 / self._stiffness) * (anchor - self._anchor)
        self._anchor = anchor

    def _gram(self, centred, rows):
        key = rows.tobytes()
        if key in self._grams:
            return self._grams[key]
        gram = centred @ centred.T
        if self._gram_bytes + gram.nbytes <= GRAM_CACHE_BYTES:
            self._grams[key] = gram
            self._gram_bytes += gram.nbytes
        return gram


def fit_stream(
    read_batch: Callable[[int], np.ndarray],
    batch_rows: Sequence[int],
    labels: np.ndarray,
    n_classes: int,
    *,
    c: float,
    row_weights: np.ndarray,
    seed: int,
    tolerance: float = TOLERANCE,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> LinearModel:
    """Train until the duality gap is within `tolerance` of the objective."""
    svm = DualSVM(n_classes, c=c, seed=seed)
    batches = np.split(np.arange(len(labels)), np.cumsum(batch_rows)[:-1])
    random = np.random.default_rng(seed)
    converged = False
    while not converged and len(svm.history) < MAX_EPOCHS:
        for index in random.permutation(len(batches)):
            rows = batches[index]
            svm.partial_fit(read_batch(int(index)), rows, labels[rows], row_weights[rows])
        epoch = svm.end_epoch()
        if on_epoch:
            on_epoch(epoch)
        converged = epoch.gap <= tolerance
    return LinearModel(svm.weights, svm.bias, tuple(svm.history), converged)


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("kd,kd->k", left, right, dtype=np.float64)


@summing_kernel
def _centre(features: np.ndarray, kept: np.ndarray, origin: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(kept)):
        source = features[kept[row]]
        for column in range(len(origin)):
            out[row, column] = source[column] - origin[column]


@kernel
def _sweep(coupling, signs, softness, orders, scores, duals) -> None:
    for label in range(len(duals)):
        score, dual, sign = scores[label], duals[label], signs[label]
        for order in orders:
            for row in order:
                slope = 1 - sign[row] * score[row] - softness[row] * dual[row]
                step = max(slope / (coupling[row, row] + softness[row]), -dual[row])
                if step != 0:
                    dual[row] += step
                    step *= sign[row]
                    for other in range(len(score)):
                        score[other] += step * coupling[row, other]
