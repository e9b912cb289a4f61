"""A trained model: all that it takes to go from an image to its scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..images.decoding import decode, from_array
from ..settings import Settings
from .describing import decoding_for, describe
from .encoding import ChannelEncoder
from .normalising import Normaliser, join

Image = bytes | np.ndarray  # a file's content, or pixels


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

    def features(self, image: Image) -> np.ndarray:
        """The image's vector (dimension,), normalised as the SVM sees it."""
        pooled = [part[None] for part in pool_image(image, self.encoders)]
        return join(self.classifier.normalisers, pooled)[0]

    def scores(self, image: Image) -> np.ndarray:
        """One score for each class; the highest wins, and above 0 the class claims the image."""
        return self.classifier.scores(self.features(image))


def pixel_source(image: Image) -> Callable[..., np.ndarray]:
    """`decode` or `from_array` bound to the image, done once for channels that ask alike."""
    made: dict[tuple, np.ndarray] = {}

    def pixels(**how: object) -> np.ndarray:
        if (key := tuple(how.items())) not in made:
            convert: Callable = decode if isinstance(image, bytes) else from_array
            made[key] = convert(image, **how)
        return made[key]

    return pixels


def pool_image(image: Image, encoders: Sequence[ChannelEncoder]) -> list[np.ndarray]:
    """Each channel's pooled vector."""
    pixels = pixel_source(image)
    descriptors = [encoder.settings.descriptor for encoder in encoders]
    return [
        encoder.encode(describe(pixels(**decoding_for(descriptor)), descriptor))
        for encoder, descriptor in zip(encoders, descriptors, strict=True)
    ]
