"""Exact LLC: a code over all the words, kept local by a penalty (Wang et al., CVPR 2010).

For a descriptor x and words b₁…b_M::

    minimise ‖x − Σ cᵢbᵢ‖² + λ Σ (dᵢcᵢ)²   subject to Σ cᵢ = 1,
    where dᵢ = exp((‖x − bᵢ‖ − maxⱼ ‖x − bⱼ‖) / σ) lies in (0, 1].

The paper solves an M × M system for each descriptor. One of the descriptor's own size is enough.
Call pᵢ = 1 / (λdᵢ²) a word's freedom, and r = x − Σ cᵢbᵢ the residual. At the optimum the gradient
is the same for every word, so cᵢ = pᵢ (bᵢ·r + ν), and the constraint fixes ν::

    cᵢ = pᵢ / Σp + pᵢ (bᵢ − m)·r,       with the weighted mean m = Σ pᵢbᵢ / Σp.

Putting that into the definition of r gives what Woodbury's identity would::

    (I + S) r = x − m,                   with the scatter S = Σ pᵢ (bᵢ − m)(bᵢ − m)ᵀ.

Forming S costs M·d² for each descriptor, but applying it to a vector costs only M·d, and for a
block of descriptors it is two matrix products with the words. A local code has few free words, so
I + S has few eigenvalues far from 1 and conjugate gradients soon converge. The descriptors for
which they do not are solved directly.

Freedoms span many orders of magnitude, so the work is in float64.
"""

import numpy as np

from ..machine.jit import summing_kernel

# The bound on the error of a weight at which conjugate gradients stop.
TOLERANCE = 1e-5
# By this many steps they have cost about as much as the direct solution.
MAX_STEPS = 60
# The least λdᵢ², relative to the farthest word's squared distance. A small σ would otherwise
# make it underflow, and the system singular.
PENALTY_FLOOR = 1e-9


def exact_llc(
    descriptors: np.ndarray, words: np.ndarray, *, penalty: float, sigma: float
) -> np.ndarray:
    """Code each descriptor over the whole codebook.

    Parameters
    ----------
    descriptors : (n, d) float32
        A few hundred at a time is fastest; the work takes several (n, M) arrays.
    words : (M, d) float32
    penalty : float
        λ, the penalty on the farthest word. A word nearer by Δ pays exp(−2Δ / σ) of it, so a
        smaller σ needs a far larger λ.
    sigma : float
        σ, in the units of the descriptors. The smaller, the more local the code.

    Returns
    -------
    (n, M) float32
        The codes, each summing to 1.

    Examples
    --------
    A point a quarter of the way between two words takes next to nothing from a distant third.

    >>> words = np.array([[0], [1], [5]], np.float32)
    >>> codes = exact_llc(np.array([[0.25]], np.float32), words, penalty=100, sigma=0.5)
    >>> [round(float(weight), 3) for weight in codes[0]]
    [0.75, 0.25, 0.0]
    """
    if not (0 < penalty < np.inf and sigma > 0):
        raise ValueError(f"penalty and sigma must be positive, not {penalty} and {sigma}")
    descriptors = np.ascontiguousarray(descriptors, dtype=np.float64)
    words = np.ascontiguousarray(words, dtype=np.float64)

    freedoms = _freedoms(descriptors, words, penalty, sigma)
    shares = freedoms / freedoms.sum(axis=1, keepdims=True)
    means = shares @ words
    offsets = descriptors - means

    residuals, unsolved = _conjugate_gradients(offsets, words, freedoms)
    for row in unsolved:
        spread = (words - means[row]) * np.sqrt(freedoms[row])[:, None]
        residuals[row] = np.linalg.solve(np.eye(words.shape[1]) + spread.T @ spread, offsets[row])

    corrections = residuals @ words.T
    _centre_and_weigh(corrections, freedoms, np.arange(len(descriptors)))
    return (shares + corrections).astype(np.float32)


def _freedoms(
    descriptors: np.ndarray, words: np.ndarray, penalty: float, sigma: float
) -> np.ndarray:
    """pᵢ = 1 / (λdᵢ²) for every descriptor and word: (n, M)."""
    squares = descriptors @ (-2 * words.T)
    squares += _row_products(descriptors, descriptors)[:, None]
    squares += _row_products(words, words)
    distances = np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
    farthest = distances.max(axis=1, keepdims=True)
    penalties = penalty * np.exp((distances - farthest) * (2 / sigma))
    return 1 / np.maximum(penalties, PENALTY_FLOOR * farthest**2)


def _conjugate_gradients(
    offsets: np.ndarray, words: np.ndarray, freedoms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve every row's (I + S) r = x − m, and list the rows that did not converge.

    Each row takes its own steps and stops by itself, so it does not depend on the others.
    """
    # An error e left in the equation moves no weight by more than ‖e‖ √(max p) / 2.
    allowed = 4 * TOLERANCE**2 / freedoms.max(axis=1)
    solutions = np.zeros_like(offsets)
    rows = np.arange(len(offsets))
    errors, directions = offsets.copy(), offsets.copy()
    squares = _row_products(errors, errors)

    for _ in range(MAX_STEPS):
        going = squares > allowed[rows]
        rows, errors, directions, squares = (
            array[going] for array in (rows, errors, directions, squares)
        )
        if len(rows) == 0:
            break
        # These weights sum to 0, so the words need no centring in the second product.
        weights = directions @ words.T
        _centre_and_weigh(weights, freedoms, rows)
        images = directions + weights @ words

        steps = (squares / _row_products(directions, images))[:, None]
        solutions[rows] += steps * directions
        errors -= steps * images
        previous, squares = squares, _row_products(errors, errors)
        directions = errors + (squares / previous)[:, None] * directions
    return solutions, rows


@summing_kernel
def _centre_and_weigh(products: np.ndarray, freedoms: np.ndarray, rows: np.ndarray) -> None:
    """Turn each bᵢ·v into pᵢ (bᵢ − m)·v in place, with p from the given rows of `freedoms`."""
    for position, row in enumerate(rows):
        product, freedom = products[position], freedoms[row]
        weighted, total = 0.0, 0.0
        for word in range(len(product)):
            weighted += freedom[word] * product[word]
            total += freedom[word]
        mean = weighted / total
        for word in range(len(product)):
            product[word] = freedom[word] * (product[word] - mean)


def _row_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", left, right)
