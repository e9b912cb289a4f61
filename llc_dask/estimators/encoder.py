"""The pooled image encoder as a scikit-learn transformer."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from ..method.normaliser import join
from ..presets import flatten
from .fitting import learn_encoders, learn_normalisers, pooled_batches
from .images import Images, ranges_of, rows_of
from .parameters import RandomState, seed_from, settings_of
from .sift import Patches


class LLCEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turn each image into one vector: describe, code, pool and normalise.

    It takes images as `LLCClassifier` does, or the `Patches` of `DenseSIFT`, whose descriptor
    settings it then adopts. The parameters are those of `LLCClassifier`, without `C`; the `svm`
    and `augment` settings do not concern it.

    Attributes
    ----------
    settings_ : Settings
    encoders_ : tuple of ChannelEncoder
        One for each channel; `encoders_[0].codebook.words` is (words, d).

    Examples
    --------
    >>> images = np.random.default_rng(0).random((3, 32, 32))
    >>> LLCEncoder(words=8, levels=(1, 2)).fit_transform(images).shape
    (3, 40)
    """

    def __init__(
        self,
        preset: str = "default",
        *,
        step: int | None = None,
        words: int | None = None,
        neighbours: int | None = None,
        levels: Sequence[int | str] | None = None,
        settings: Mapping[str, Any] | None = None,
        random_state: RandomState = 0,
        threads: int | None = None,
    ) -> None:
        self.preset = preset
        self.step = step
        self.words = words
        self.neighbours = neighbours
        self.levels = levels
        self.settings = settings
        self.random_state = random_state
        self.threads = threads

    def fit(self, X: Images, y: Sequence[Any] | None = None) -> Self:
        """Learn the codebooks from n images; with labels y (n,), every class has an equal say."""
        rows, parameters = rows_of(X), self.get_params()
        labels = [""] * len(rows) if y is None else [str(label) for label in y]
        check_consistent_length(rows, labels)
        if isinstance(first := rows[0].source, Patches):
            adopted = flatten({"descriptor": first.settings.model_dump()})
            parameters["settings"] = adopted | flatten(self.settings or {})
        settings, seed = settings_of(parameters), seed_from(self.random_state)

        self._ranges = {} if isinstance(first, Patches) else ranges_of(rows, self.threads)
        encoders = learn_encoders(rows, labels, settings, self._ranges, seed, self.threads)
        standardises = any(encoder.settings.pooling.standardise for encoder in encoders)
        pooled = (
            list(pooled_batches(rows, encoders, self._ranges, self.threads)) if standardises else []
        )
        self._normalisers = learn_normalisers(pooled, settings)
        self.settings_, self.encoders_ = settings, encoders
        self._n_features_out = sum(encoder.dimension for encoder in encoders)
        return self

    def transform(self, X: Images) -> np.ndarray:
        """float32 (n, dimension), each row of length 1, as the SVM sees it."""
        check_is_fitted(self)
        rows, done = rows_of(X), 0
        features = np.empty((len(rows), self._n_features_out), np.float32)
        for pooled in pooled_batches(rows, self.encoders_, self._ranges, self.threads):
            features[done : done + len(pooled[0])] = join(self._normalisers, pooled)
            done += len(pooled[0])
        return features
