"""Sparse coding and its dictionary, as in ScSPM (Yang, Yu, Gong and Huang, CVPR 2009).

The code of a descriptor x over unit-length words B minimises

    ‖x − Bc‖² + λ‖c‖₁,

which `feature_sign` solves exactly. ScSPM's release halves the squared error, so its 0.15 is
λ = 0.3 here.

The dictionary minimises the same objective, summed over a sample. It is learned online (Mairal,
Bach, Ponce and Sapiro, 2009): code a batch, then improve the words with the codes held fixed.
The squared error depends on the codes only through

    U = Σ c cᵀ  (M × M)      and      V = Σ c xᵀ  (M × d).

With the other words fixed too and ‖bⱼ‖ = 1, it is a constant minus 2 bⱼ·tⱼ, where

    tⱼ = Vⱼ − Σ_{k≠j} Uⱼₖ bₖ,

so the best word is tⱼ / ‖tⱼ‖. U and V fade from batch to batch, since older codes belong to older
words. A word that goes unused is replaced by one of the descriptors that are coded worst.
"""

import numpy as np

from ..machine.simd import aligned_zeros
from .feature_sign import feature_sign

# Few enough that their products with the words stay in the cache.
BLOCK_DESCRIPTORS = 256

BATCHES = 48
BATCH_DESCRIPTORS_PER_WORD = 8
# The share of U and V that one batch hands to the next.
MEMORY = 0.6
IDLE_BATCHES_UNTIL_DEAD = 3


class SparseCoder:
    """Codes descriptors as sparse combinations of a dictionary's words.

    Parameters
    ----------
    words : (M, d) float32
        Scaled here to unit length. A zero word is never used.
    penalty : float
        λ. A descriptor no longer than λ/2 has an empty code.

    Examples
    --------
    >>> coder = SparseCoder(np.eye(3, dtype=np.float32), penalty=0.5)
    >>> indices, weights = coder(np.array([[0.125, -1, 0.5], [0, 0, 1]], np.float32))
    >>> indices.tolist(), weights.tolist()
    ([[1, 2], [2, 0]], [[-0.75, 0.25], [0.75, 0.0]])
    """

    def __init__(self, words: np.ndarray, *, penalty: float) -> None:
        if not penalty > 0:
            raise ValueError(f"penalty must be positive, not {penalty}")
        if len(words) == 0:
            raise ValueError("the dictionary has no words")
        self.words = _unit_length(words)
        self.penalty = float(penalty)
        precise = self.words.astype(np.float64)
        self._gram = aligned_zeros((len(words), len(words)), np.float32)
        self._gram[:] = precise @ precise.T

    def __call__(self, descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Code each descriptor.

        Parameters
        ----------
        descriptors : (n, d) float32

        Returns
        -------
        indices : (n, K) int32
        weights : (n, K) float32
            K is the largest support, or 1. Shorter codes are padded with word 0 at weight 0.
        """
        descriptors = np.asarray(descriptors, dtype=np.float32)
        word_count, dimensions = self.words.shape
        capacity = min(word_count, dimensions + 1)
        blocks = [
            slice(start, start + BLOCK_DESCRIPTORS)
            for start in range(0, len(descriptors), BLOCK_DESCRIPTORS)
        ]
        codes = [
            feature_sign(descriptors[block] @ self.words.T, self._gram, self.penalty, capacity)
            for block in blocks
        ]

        widest = max((block_indices.shape[1] for block_indices, _ in codes), default=1)
        indices = np.zeros((len(descriptors), widest), np.int32)
        weights = np.zeros((len(descriptors), widest), np.float32)
        for block, (block_indices, block_weights) in zip(blocks, codes, strict=True):
            width = block_indices.shape[1]
            indices[block, :width], weights[block, :width] = block_indices, block_weights
        return indices, weights


def learn_dictionary(
    sample: np.ndarray, start: np.ndarray, *, penalty: float, seed: int
) -> np.ndarray:
    """Learn words over which the sample has good sparse codes.

    Parameters
    ----------
    sample : (n, d) float32
        Training descriptors. The time taken depends on M, and hardly on n.
    start : (M, d) float32
        The first words, such as k-means centres, of any length.
    penalty : float
        The λ that the words will be used with.
    seed : int
        Chooses the batches.

    Returns
    -------
    (M, d) float32
        Words of unit length.

    Examples
    --------
    >>> sample = np.array([[1, 0], [0, 1]], np.float32)
    >>> start = np.array([[3, 1], [1, 3]], np.float32)
    >>> words = learn_dictionary(sample, start, penalty=0.3, seed=0)
    >>> np.allclose(words, sample, atol=1e-3)
    True
    """
    from scipy.sparse import csr_array  # `predict` does without it, and should not wait for it

    random = np.random.default_rng(seed)
    sample = np.asarray(sample, dtype=np.float32)
    word_count, dimensions = start.shape
    words = _unit_length(start)
    zero = ~words.any(axis=1)
    words[zero] = _unit_length(random.normal(size=(zero.sum(), dimensions)))

    code_products = np.zeros((word_count, word_count), np.float32)
    descriptor_products = np.zeros((word_count, dimensions), np.float32)
    idle_batches = np.zeros(word_count, np.int64)
    batch_size = min(len(sample), BATCH_DESCRIPTORS_PER_WORD * word_count)

    for _ in range(BATCHES):
        batch = sample[random.choice(len(sample), batch_size, replace=False)]
        indices, weights = SparseCoder(words, penalty=penalty)(batch)
        rows = np.arange(batch_size).repeat(indices.shape[1])
        codes = csr_array((weights.ravel(), (rows, indices.ravel())), (batch_size, word_count))
        idle_batches += 1
        idle_batches[indices[weights != 0]] = 0
        dead = np.flatnonzero(idle_batches >= IDLE_BATCHES_UNTIL_DEAD)
        errors = np.square(batch - codes @ words).sum(axis=1)
        worst = np.argsort(-errors, kind="stable")[: len(dead)]
        recruits = np.unique(batch[worst[errors[worst] > 0]], axis=0)

        code_products = MEMORY * code_products + (codes.T @ codes).toarray()
        descriptor_products = MEMORY * descriptor_products + codes.T @ batch
        _improve_words(words, code_products, descriptor_products)

        dead = dead[: len(recruits)]
        words[dead] = _unit_length(recruits)
        code_products[dead] = code_products[:, dead] = descriptor_products[dead] = 0
        idle_batches[dead] = 0
    return words


def _unit_length(vectors: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(vectors.astype(np.float64), axis=1, keepdims=True)
    return np.ascontiguousarray(vectors / np.where(norms > 0, norms, 1), dtype=np.float32)


def _improve_words(
    words: np.ndarray, code_products: np.ndarray, descriptor_products: np.ndarray
) -> None:
    """Move each word in turn to its best direction, tⱼ / ‖tⱼ‖."""
    others = code_products - np.diag(code_products.diagonal())
    for word in range(len(words)):
        target = descriptor_products[word] - others[word] @ words
        if (norm := np.linalg.norm(target.astype(np.float64))) > 0:
            words[word] = target / norm
