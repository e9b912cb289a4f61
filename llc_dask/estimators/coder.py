"""LLC for anyone's descriptors, as a scikit-learn transformer."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from ..cluster.workers import Threads
from ..errors import UserError
from ..method.codings.base import Coder
from ..method.k_means import learn_channel
from ..method.sampling import draw
from ..method.settings import Channel
from ..overrides import resolve
from .parameters import RandomState, seed_from
from .svm import FLOATS

_BLOCK_ROWS = 4096
_DEFAULT = Channel()


class LLCCoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Write each row as a blend of its nearest words, with weights that sum to 1.

    The rows may have any dimension, origin and scale.

    Parameters
    ----------
    words : int
        How many words to learn. Too few different rows give fewer.
    neighbours : int
        The words that code one row; 1 is hard assignment.
    beta : float
        The ridge on the weights, as a share of the squared distances to the neighbours.
    codebook : (words, d) array
        Use these words, and learn none.
    sample : int
        The most rows to learn from.
    random_state : int, RandomState or None

    Attributes
    ----------
    codebook_ : (words, d) array, in the units of the rows

    Examples
    --------
    >>> coder = LLCCoder(codebook=[[0], [100], [500]], neighbours=2, beta=1e-6)
    >>> coder.fit_transform([[25.0]]).toarray().astype(float).round(3).tolist()
    [[0.75, 0.25, 0.0]]
    """

    def __init__(
        self,
        words: int = _DEFAULT.codebook.words,
        *,
        neighbours: int = _DEFAULT.coding.neighbours,
        beta: float = _DEFAULT.coding.beta,
        codebook: ArrayLike | None = None,
        sample: int = _DEFAULT.codebook.sample,
        random_state: RandomState = 0,
    ) -> None:
        self.words = words
        self.neighbours = neighbours
        self.beta = beta
        self.codebook = codebook
        self.sample = sample
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the words from X (n, d); with a `codebook`, only check that it fits X."""
        rows, channel = validate_data(self, X, dtype=FLOATS), self._channel()
        if self.codebook is None:
            seed = seed_from(self.random_state)
            sample = draw(rows, channel.codebook.sample, seed=seed)
            self._measure(sample)
            with Threads().as_current():
                words = learn_channel(self._to_unit(sample), channel, seed).words
            self.codebook_ = words.astype(np.float64) * self._spread + self._origin
        else:
            self.codebook_ = check_array(self.codebook, dtype=np.float64, copy=True)
            if (width := self.codebook_.shape[1]) != rows.shape[1]:
                raise UserError(f"The words have {width} values, but X has {rows.shape[1]}.")
            self._measure(self.codebook_)
        self._coding, self._n_features_out = channel.coding, len(self.codebook_)
        return self

    def transform(self, X: ArrayLike) -> csr_matrix:
        """The codes: sparse float32 (n, words), with `neighbours` entries in each row."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=FLOATS, reset=False)
        coder = Coder(self._coding, self._to_unit(self.codebook_), {})
        found = (
            coder.search(self._to_unit(rows[its])) for its in gen_batches(len(rows), _BLOCK_ROWS)
        )
        blocks, k = map(coder.solve, found), min(self._coding.neighbours, len(coder.words))
        words, weights = (np.concatenate(part).ravel() for part in zip(*blocks, strict=True))
        starts = k * np.arange(len(rows) + 1)
        return csr_matrix((weights, words, starts), (len(rows), len(coder.words))).sorted_indices()

    def _channel(self) -> Channel:
        changes = {
            "descriptor": {"kind": "given", "width": self.n_features_in_},
            "codebook": {"words": self.words, "sample": self.sample},
            "coding": {"neighbours": min(self.neighbours, self.words), "beta": self.beta},
            "coding.search": "exhaustive",  # a few wild rows would spoil the rounding of others
        }
        return next(iter(resolve("llc", changes).channels.values()))

    def _measure(self, rows: np.ndarray) -> None:
        """Medians, so that a few wild rows do not shrink the others to a point."""
        self._origin = np.median(rows, axis=0).astype(np.float64)
        lengths = np.linalg.norm(rows - self._origin, axis=1)
        self._spread = np.median(lengths[lengths > 0]) if lengths.any() else 1.0

    def _to_unit(self, rows: np.ndarray) -> np.ndarray:
        """The kernels expect float32 of about unit length; codes ignore origin and scale."""
        return np.ascontiguousarray((rows - self._origin) / self._spread, np.float32)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
