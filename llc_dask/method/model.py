"""A trained model: all that it takes to go from an image to its scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..images.decoding import Source, decode
from ..images.depth import Ranges
from .describing import decoding_for, describe
from .encoder import ChannelEncoder
from .normaliser import Normaliser, join
from .settings import Settings


@dataclass(frozen=True)
class Classifier:
    """What is learned after pooling: a normaliser for each channel, and the SVM."""

    normalisers: tuple[Normaliser, ...]
    weights: np.ndarray  # (classes, dimension)
    bias: np.ndarray  # (classes,)

    def scores(self, features: np.ndarray) -> np.ndarray:
        """(n, classes), from normalised `features` (n, dimension)."""
        return features @ self.weights.T + self.bias


@dataclass(frozen=True)
class Model:
    classes: tuple[str, ...]
    settings: Settings
    encoders: tuple[ChannelEncoder, ...]
    classifier: Classifier
    ranges: Ranges = field(default_factory=dict)  # of the deep images that it was trained on

    def features(self, image: Source) -> np.ndarray:
        """The image's vector (dimension,), normalised as the SVM sees it."""
        pooled = [part[None] for part in pool_image(image, self.encoders, self.ranges)]
        return join(self.classifier.normalisers, pooled)[0]

    def scores(self, image: Source) -> np.ndarray:
        """One score for each class; the highest wins, and above 0 the class claims the image."""
        return self.classifier.scores(self.features(image))


def pixel_source(image: Source, ranges: Ranges | None = None) -> Callable[..., np.ndarray]:
    """`decode` bound to the image, done once for channels that ask alike."""
    made: dict[tuple, np.ndarray] = {}

    def pixels(**how: Any) -> np.ndarray:
        if (key := tuple(how.items())) not in made:
            made[key] = decode(image, **how, ranges=ranges)
        return made[key]

    return pixels


def pool_image(
    image: Source, encoders: Sequence[ChannelEncoder], ranges: Ranges
) -> list[np.ndarray]:
    """Each channel's pooled vector."""
    pixels = pixel_source(image, ranges)
    descriptors = [encoder.settings.descriptor for encoder in encoders]
    return [
        encoder.encode(describe(pixels(**decoding_for(descriptor)), descriptor))
        for encoder, descriptor in zip(encoders, descriptors, strict=True)
    ]
