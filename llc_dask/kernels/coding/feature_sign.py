"""Feature-sign search: the exact minimum of ‖x − Bc‖² + λ‖c‖₁ (Lee, Battle, Raina and Ng, 2006).

With the Gram matrix G = BᵀB and the products q = Bᵀx, the words' correlations with the residual
are g = q − Gc. A code is optimal exactly when

    gᵢ = sign(cᵢ) · λ/2  where cᵢ ≠ 0,      |gᵢ| ≤ λ/2  elsewhere.

If the support A and its signs s were known, the first condition would be the linear system
G_AA c_A = q_A − s·λ/2. The search guesses them, starting from c = 0:

1. Add the word that most breaks the second condition, with the sign of its correlation. If none
   does, stop.
2. Solve the system, and move c straight towards the solution. If a weight reaches zero on the
   way, stop there, drop its word and repeat this step.

Every move lowers the objective, so no guess recurs and the search ends at the optimum. The
Cholesky factor L of G_AA grows by a row for each added word, and is redone from a dropped one on.

A new word that is a combination of the active ones makes G_AA singular. The objective then falls
steadily along the null direction until some weight reaches zero. A tiny pivot in place of zero
puts the solution far out in that direction, so step 2 makes just that exchange.
"""

import numpy as np

from ..machine.jit import inlined_kernel, summing_kernel

# A correlation must pass λ/2 by more than its float32 rounding, or twin words would take turns.
TOLERANCE = 1e-6
SMALLEST_SQUARED_PIVOT = 1e-12
# A search adds a word about twice for each that it keeps; this only ends a cycle due to rounding.
ADDITIONS_PER_PLACE = 50


@summing_kernel
def feature_sign(
    products: np.ndarray, gram: np.ndarray, penalty: float, capacity: int
) -> tuple[np.ndarray, np.ndarray]:
    """Find the sparse code of each descriptor from its products with the words.

    Parameters
    ----------
    products : (n, M) float32
        Each descriptor's product with each unit-length word.
    gram : (M, M) float32
        The words' products with each other.
    penalty : float
        λ.
    capacity : int
        Room for active words: one more than the words' rank is always enough.

    Returns
    -------
    indices : (n, K) int32
    weights : (n, K) float32
        K is the largest support, or 1. Shorter codes are padded with word 0 at weight 0.

    Examples
    --------
    Over orthogonal words, each product just shrinks by λ/2.

    >>> products = np.array([[0.125, -1, 0.5]], np.float32)
    >>> indices, weights = feature_sign(products, np.eye(3, dtype=np.float32), 0.5, 3)
    >>> indices.tolist(), weights.tolist()
    ([[1, 2]], [[-0.75, 0.25]])
    """
    indices = np.zeros((len(products), capacity), np.int32)
    weights = np.zeros((len(products), capacity), np.float32)
    # Stores are much faster if they start on a cache line.
    room = np.empty(len(gram) + 16, np.float32)
    correlations = room[-np.int64(room.ctypes.data) % 64 // 4 :][: len(gram)]
    active = np.empty(capacity, np.uint32)
    signs, code, goal = np.empty(capacity), np.empty(capacity), np.empty(capacity)
    factor, halfway = np.empty((capacity, capacity)), np.empty(capacity)
    threshold = penalty / 2
    widest = 1

    for row, product in enumerate(products):
        size = 0
        for _ in range(ADDITIONS_PER_PLACE * capacity):
            _correlate(correlations, product, gram, active, code, size)
            word = _largest_magnitude(correlations)
            scale = threshold
            for place in range(size):
                scale += abs(code[place])
            if size == capacity or not abs(correlations[word]) > threshold + TOLERANCE * scale:
                break
            active[size], signs[size], code[size] = word, np.sign(correlations[word]), 0.0
            changed = size
            size += 1

            while changed >= 0:
                for place in range(changed, size):
                    target = product[active[place]] - signs[place] * threshold
                    _extend_factor(factor, halfway, gram, active, place, target)
                _substitute_back(goal, factor, halfway, size)
                changed = _advance(code, goal, signs, size)
                if changed >= 0:
                    size -= 1
                    for place in range(changed, size):
                        active[place] = active[place + 1]
                        signs[place], code[place] = signs[place + 1], code[place + 1]

        for place in range(size):
            indices[row, place], weights[row, place] = active[place], code[place]
        widest = max(widest, size)
    return indices[:, :widest].copy(), weights[:, :widest].copy()


@inlined_kernel
def _correlate(
    correlations: np.ndarray,
    product: np.ndarray,
    gram: np.ndarray,
    active: np.ndarray,
    code: np.ndarray,
    size: int,
) -> None:
    """Set g = q − Gc, but 0 for the active words, which are not candidates."""
    for word in range(len(product)):
        correlations[word] = product[word]
    # Four rows of G to a pass, because storing g costs more than the arithmetic.
    grouped = size - size % 4
    for place in range(0, grouped, 4):
        a, b, c, d = active[place], active[place + 1], active[place + 2], active[place + 3]
        wa, wb = np.float32(code[place]), np.float32(code[place + 1])
        wc, wd = np.float32(code[place + 2]), np.float32(code[place + 3])
        for word in range(len(product)):
            correlations[word] -= (
                wa * gram[a, word] + wb * gram[b, word] + wc * gram[c, word] + wd * gram[d, word]
            )
    for place in range(grouped, size):
        a, wa = active[place], np.float32(code[place])
        for word in range(len(product)):
            correlations[word] -= wa * gram[a, word]
    for place in range(size):
        correlations[active[place]] = 0


@inlined_kernel
def _largest_magnitude(values: np.ndarray) -> int:
    """The first index of the largest |value|.

    Without its sign bit a float32 sorts as an integer does, and loops over integers vectorise.
    """
    largest = np.int32(0)
    for i in range(len(values)):
        largest = max(largest, np.int32(np.float32(values[i]).view(np.int32) & 0x7FFFFFFF))
    first = beyond = np.int32(len(values))
    for i in range(len(values)):
        magnitude = np.int32(np.float32(values[i]).view(np.int32) & 0x7FFFFFFF)
        first = min(first, np.int32(i) if magnitude == largest else beyond)
    return int(first)


@inlined_kernel
def _extend_factor(
    factor: np.ndarray,
    halfway: np.ndarray,
    gram: np.ndarray,
    active: np.ndarray,
    place: int,
    target: float,
) -> None:
    """Fill one row of L, and of the solution of L·halfway = targets, from the rows before it.

    The diagonal holds reciprocals, to spare the divisions.
    """
    word = active[place]
    squared_pivot = float(gram[word, word])
    for earlier in range(place):
        entry = np.float64(gram[active[earlier], word])
        for column in range(earlier):
            entry -= factor[place, column] * factor[earlier, column]
        entry *= factor[earlier, earlier]
        factor[place, earlier] = entry
        squared_pivot -= entry * entry
        target -= entry * halfway[earlier]
    factor[place, place] = 1 / np.sqrt(max(squared_pivot, SMALLEST_SQUARED_PIVOT))
    halfway[place] = target * factor[place, place]


@inlined_kernel
def _substitute_back(goal: np.ndarray, factor: np.ndarray, halfway: np.ndarray, size: int) -> None:
    """Solve Lᵀ·goal = halfway."""
    for place in range(size - 1, -1, -1):
        value = halfway[place]
        for later in range(size - 1, place, -1):
            value -= factor[later, place] * goal[later]
        goal[place] = value * factor[place, place]


@inlined_kernel
def _advance(code: np.ndarray, goal: np.ndarray, signs: np.ndarray, size: int) -> int:
    """Move towards the goal until a weight reaches zero; return its place, or −1 on arrival."""
    fraction, blocking = 1.0, -1
    for place in range(size):
        if goal[place] * signs[place] < 0:
            crossing = code[place] / (code[place] - goal[place])
            if crossing < fraction:
                fraction, blocking = crossing, place
    for place in range(size):
        code[place] += fraction * (goal[place] - code[place])
    return blocking
