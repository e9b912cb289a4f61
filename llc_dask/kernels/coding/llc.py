"""Locality-constrained Linear Coding (Wang et al., CVPR 2010), in its approximate form.

A descriptor x is written as a blend of its k nearest words b₁…b_k:

    minimise ‖x − Σ wᵢ bᵢ‖² + ρ ‖w‖²    subject to Σ wᵢ = 1.

Since the weights sum to 1, the residual is Σ wᵢ (bᵢ − x), whose square is wᵀCw with
Cᵢⱼ = (bᵢ − x)·(bⱼ − x). A Lagrange multiplier then gives (C + ρI) w ∝ 1: solve with 1 on the
right, and divide by the sum. The ridge ρ = β · trace(C) follows the scale of the distances.
C + ρI is positive definite, so that sum is positive and the division is safe.
"""

import numpy as np

from ..machine.jit import inlined_kernel, kernel
from ..machine.simd import LANES, load, splat, total


@kernel
def llc_weights(
    rows: np.ndarray, words: np.ndarray, nearest: np.ndarray, distances: np.ndarray, beta: float
) -> np.ndarray:
    """The weights (n, k) of the `nearest` words. Rows and words are `whole_lanes` wide."""
    count, k = nearest.shape
    weights = np.empty((count, k), np.float32)
    # The systems are tiny, so a block of them is solved side by side, one to a lane.
    block = 64
    systems = np.empty((k, k, block))
    solutions = np.empty((k, block))
    for start in range(0, count, block):
        size = min(block, count - start)
        for slot in range(size):
            row = start + slot
            trace = 0.0
            for i in range(k):
                trace += distances[row, i]
            ridge = beta * trace if trace > 0 else 1.0  # 0 when x is every one of its neighbours
            for i in range(k):
                systems[i, i, slot] = distances[row, i] + ridge
                for j in range(i + 1, k):
                    systems[i, j, slot] = _offset_product(
                        rows, row, words, nearest[row, i], nearest[row, j]
                    )
        _solve_for_ones(systems, solutions, size)
        for slot in range(size):
            weight_sum = 0.0
            for i in range(k):
                weight_sum += solutions[i, slot]
            for i in range(k):
                weights[start + slot, i] = solutions[i, slot] / weight_sum
    return weights


@inlined_kernel
def _offset_product(rows: np.ndarray, row: int, words: np.ndarray, a: int, b: int) -> float:
    """(word a − x)·(word b − x)."""
    dimension = rows.shape[1]
    products = splat(0)
    for i in range(0, dimension, LANES):
        x = load(rows, row * dimension + i)
        first, second = load(words, a * dimension + i), load(words, b * dimension + i)
        products = products + (first - x) * (second - x)
    return total(products)


@inlined_kernel
def _solve_for_ones(systems: np.ndarray, solutions: np.ndarray, size: int) -> None:
    """Gaussian elimination on the upper triangles; positive definite systems need no pivoting."""
    k = len(systems)
    solutions[:] = 1.0
    for i in range(k):
        for j in range(i + 1, k):
            for slot in range(size):
                systems[j, i, slot] = systems[i, j, slot] / systems[i, i, slot]
                solutions[j, slot] -= systems[j, i, slot] * solutions[i, slot]
            for column in range(j, k):
                for slot in range(size):
                    systems[j, column, slot] -= systems[j, i, slot] * systems[i, column, slot]
    for i in range(k - 1, -1, -1):
        for j in range(i + 1, k):
            for slot in range(size):
                solutions[i, slot] -= systems[i, j, slot] * solutions[j, slot]
        for slot in range(size):
            solutions[i, slot] /= systems[i, i, slot]
