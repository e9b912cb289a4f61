"""Probabilities and thresholds where an image has several labels, learned on out-of-fold scores.

Each label's probability is a sigmoid of its score (Platt, 1999). A rare label has too few images
to fit one alone, so each is drawn towards the sigmoid of all labels together.

Most images lack any one label, so the SVM seldom scores one above 0. With calibrated probabilities,
a label's F1 is highest if it is given above half of that F1 (Lipton, Elkan and Narayanaswamy,
2014). Its score gets an offset that puts this threshold at 0.
"""

from typing import NamedTuple

import numpy as np

_LEAST_THRESHOLD = 0.1  # or a label that cannot be learned would be given to most images
_USUAL_SLOPE, _LEAST_SLOPE = 4.0, 0.5
_PRIOR = 2.0  # the deviation of a slope and of an intercept, about those that they are drawn to
_MOST_SCORES = 10**6


class Sigmoids(NamedTuple):
    """For each label: its sigmoid's slope, and its probability at a score of 0."""

    slopes: np.ndarray
    thresholds: np.ndarray

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """(..., labels), from `scores` of that shape."""
        return _sigmoid(scores * self.slopes.astype(np.float64) + _logit(self.thresholds))


def fit_sigmoids(scores: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, Sigmoids]:
    """The offsets (labels,), and the sigmoids of scores that include them.

    Parameters
    ----------
    scores, marks : (n, labels) arrays
        The scores of rows that their SVMs did not see, and which labels the rows have.
    """
    some = np.s_[: _MOST_SCORES // scores.shape[1]]
    shared = _platt(scores[some].ravel(), marks[some].ravel(), np.array([_USUAL_SLOPE, 0]))
    fitted = []
    for its_scores, its_marks in zip(scores.T, marks.T, strict=True):
        slope, intercept = _platt(its_scores, its_marks, shared)
        best_f1 = _best_f1(_sigmoid(slope * its_scores + intercept))
        fitted.append((slope, intercept, max(best_f1 / 2, _LEAST_THRESHOLD)))
    slopes, intercepts, thresholds = np.array(fitted, np.float32).T.copy()
    return (intercepts - _logit(thresholds)) / slopes, Sigmoids(slopes, thresholds)


def _platt(scores: np.ndarray, marks: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The slope and the intercept. As in Platt's scaling, no mark is taken to be quite certain."""
    from scipy.optimize import minimize  # `predict` does without it, and should not wait for it

    wanted = np.where(marks, 1 - 1 / (marks.sum() + 2), 1 / ((~marks).sum() + 2))
    inputs = np.column_stack([scores, np.ones(len(scores))])

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        logits, pull = inputs @ point, (point - prior) / _PRIOR**2
        loss = np.logaddexp(0, logits).sum() - wanted @ logits + pull @ (point - prior) / 2
        return loss, (_sigmoid(logits) - wanted) @ inputs + pull

    bounds = [(_LEAST_SLOPE, None), (None, None)]
    return minimize(loss_and_gradient, prior, jac=True, bounds=bounds).x


def _best_f1(probabilities: np.ndarray) -> float:
    """At any threshold, as the probabilities expect it. That is steadier than a few rare marks."""
    found = np.sort(probabilities)[::-1].cumsum()
    f1 = 2 * found / (np.arange(1, len(found) + 1) + probabilities.sum())
    return float(f1.max()) if len(f1) else 1.0


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def _logit(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities / (1 - probabilities))
