"""The SVM's exact optimum, by Newton's method in float64, to judge the streamed solver by.

It shares no code with `llc_dask`. The objective is quadratic while the same rows lie inside
the margin, so Newton's method with a line search ends after finitely many steps.
"""

import numpy as np
from scipy.linalg import solve
from scipy.optimize import brentq

MAX_STEPS = 500


def objective(
    features: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    *,
    c: float,
    row_weights: np.ndarray,
) -> float:
    """½‖w‖² + C·Σ sᵢ·max(0, 1 − yᵢ(w·xᵢ + b))², summed over the classes."""
    weights = weights.astype(np.float64)
    signs = np.where(labels[:, None] == np.arange(len(weights)), 1.0, -1.0)
    blocks = np.array_split(features, -(-len(features) // 256))
    scores = np.concatenate([block @ weights.T for block in blocks]) + bias
    losses = np.maximum(0, 1 - signs * scores) ** 2
    return float(np.vdot(weights, weights) / 2 + c * (row_weights @ losses).sum())


def exact_optimum(
    features: np.ndarray, labels: np.ndarray, n_classes: int, *, c: float, row_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights (classes, dimension) and biases (classes,) that minimise `objective`."""
    kept = row_weights > 0
    rows, labels, costs = features[kept].astype(np.float64), labels[kept], c * row_weights[kept]
    mean = rows.mean(axis=0)
    rows -= mean
    gram = rows @ rows.T if rows.shape[1] > len(rows) else None
    solutions = [
        _solve_class(rows, gram, np.where(labels == label, 1.0, -1.0), costs)
        for label in range(n_classes)
    ]
    weights = np.array([solution[:-1] for solution in solutions])
    if gram is not None:
        weights = weights @ rows
    return weights, np.array([solution[-1] for solution in solutions]) - weights @ mean


def _solve_class(
    rows: np.ndarray, gram: np.ndarray | None, signs: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    """The weights, or given `gram` each row's share in them, followed by the bias."""
    design = rows if gram is None else gram
    point, scores = np.zeros(design.shape[1] + 1), np.zeros(len(rows))
    for _ in range(MAX_STEPS):
        inside = signs * scores < 1
        if not inside.any():
            step = np.append(-point[:-1], 0)
        elif gram is None:
            step = _ridge_on_columns(rows[inside], signs[inside], costs[inside]) - point
        else:
            step = _ridge_on_rows(gram, inside, signs, costs) - point
        moves = design @ step[:-1] + step[-1]
        if np.abs(moves).max() < 1e-9:
            return point
        metric_step = step[:-1] if gram is None else moves - step[-1]
        norm_terms = (point[:-1] @ metric_step, step[:-1] @ metric_step)
        line = (*norm_terms, 1 - signs * scores, signs * moves, costs)
        if _slope(0, *line) >= 0:
            return point
        length = 1.0 if _slope(1, *line) <= 0 else brentq(_slope, 0, 1, args=line, xtol=1e-15)
        point += length * step
        scores += length * moves
    raise RuntimeError(f"Newton's method did not end in {MAX_STEPS} steps.")


def _slope(
    length: float,
    norm_slope: float,
    norm_curvature: float,
    slack: np.ndarray,
    gain: np.ndarray,
    costs: np.ndarray,
) -> float:
    """The objective's derivative along a step that adds `gain` to the margins."""
    loss_slope = -2 * (costs * gain) @ np.maximum(0, slack - length * gain)
    return float(norm_slope + length * norm_curvature + loss_slope)


def _ridge_on_columns(rows: np.ndarray, signs: np.ndarray, costs: np.ndarray) -> np.ndarray:
    mean_row, mean_sign = costs @ rows / costs.sum(), costs @ signs / costs.sum()
    root = np.sqrt(2 * costs)
    left, values, right = np.linalg.svd(root[:, None] * (rows - mean_row), full_matrices=False)
    weights = (values / (1 + values**2) * ((root * (signs - mean_sign)) @ left)) @ right
    return np.append(weights, mean_sign - weights @ mean_row)


def _ridge_on_rows(
    gram: np.ndarray, inside: np.ndarray, signs: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    system = gram[np.ix_(inside, inside)]
    system[np.diag_indices_from(system)] += 1 / (2 * costs[inside])
    targets = np.column_stack([signs[inside], np.ones(len(system))])
    for_signs, for_ones = solve(system, targets, assume_a="pos").T
    bias = for_signs.sum() / for_ones.sum()
    shares = np.zeros(len(gram))
    shares[inside] = for_signs - bias * for_ones
    return np.append(shares, bias)
