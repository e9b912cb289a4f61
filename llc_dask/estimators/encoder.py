"""The pooled image encoder as a scikit-learn transformer."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from ..formats.model_file import load_model, model_bytes
from ..method.descriptors.patches import Patches
from ..method.encoder import ChannelEncoder
from ..method.model import Model
from ..method.settings import Settings
from ..method.training import standardised
from ..options import flatten
from ..storage.location import Location
from .batches import EncodedExamples, learn_embedding
from .images import Images, examples_of
from .parameters import RandomState, changes_for, seed_from, settings_of


class LLCEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turn each image into one vector: describe, code, pool and normalise.

    It takes images as `LLCClassifier` does, or their `Patches`: your own descriptors, or those of
    `DenseSIFT`, whose settings it then adopts. The parameters are those of `LLCClassifier`,
    without `C` and with the preset "llc"; the `svm` and `augment` settings do not concern it.

    Attributes
    ----------
    embedding_ : Embedding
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
        preset: str = "llc",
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
        examples, parameters = examples_of(X), self.get_params()
        labels = [""] * len(examples) if y is None else [str(label) for label in y]
        check_consistent_length(examples, labels)
        if given := [one.source for one in examples if isinstance(one.source, Patches)]:
            adopted = given[0].descriptor_for(given).model_dump()
            parameters["settings"] = flatten({"descriptor": adopted}) | flatten(self.settings or {})
        settings, seed = settings_of(parameters), seed_from(self.random_state)

        embedding = learn_embedding(examples, labels, settings, seed, self.threads)
        self.embedding_ = standardised(
            embedding, EncodedExamples(examples, embedding, self.threads)
        )
        return self

    def transform(self, X: Images) -> np.ndarray:
        """float32 (n, dimension), each row of length 1, as the SVM sees it."""
        check_is_fitted(self)
        examples, done = examples_of(X), 0
        features = np.empty((len(examples), self.embedding_.dimension), np.float32)
        for batch in EncodedExamples(examples, self.embedding_, self.threads).features():
            features[done : done + len(batch)] = batch
            done += len(batch)
        return features

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model with no classes, which `llc-dask encode` and `--codebook` read."""
        check_is_fitted(self)
        Location.of(path).write_bytes(model_bytes(Model(self.embedding_)))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read the embedding of any model file. Its settings become the parameters."""
        embedding = load_model(path).embedding
        encoder = cls(settings=changes_for(embedding.settings))
        encoder.embedding_ = embedding
        return encoder

    @property
    def settings_(self) -> Settings:
        return self.embedding_.settings

    @property
    def encoders_(self) -> tuple[ChannelEncoder, ...]:
        return self.embedding_.encoders

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.dimension
