"""A trained model: an embedding from images to features, and perhaps a head that scores them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

import numpy as np

from ..decoding.depth import Ranges
from ..decoding.pictures import Picture, Source, read_pictures
from ..errors import UserError
from ..kernels.machine.threads import Map
from ..svm.calibration import probabilities
from .codebook import Codebook
from .descriptors.base import Descriptors
from .encoder import ChannelEncoder
from .normaliser import Normaliser, Pooled
from .settings import Settings

Batch = Sequence[Sequence[Pooled]]  # runs of rows, one below another; in each, every channel's

NO_PROBABILITIES = (
    "This model gives no probabilities: it was saved before version 0.3.0, or no class had two "
    "unrelated training images to calibrate them with. Train it again to get them."
)


@dataclass(frozen=True)
class Embedding:
    """All that is learned without labels, a codebook and a normaliser for each channel."""

    settings: Settings
    encoders: tuple[ChannelEncoder, ...]
    normalisers: tuple[Normaliser, ...]
    ranges: Ranges  # of the deep images that it was learned from

    @classmethod
    def of(cls, settings: Settings, codebooks: Sequence[Codebook], ranges: Ranges) -> Self:
        """An embedding that does not standardise yet."""
        channels = settings.channels.values()
        roots = [channel.pooling.sqrt for channel in channels]
        normalisers = map(Normaliser, roots, settings.channel_lengths)
        encoders = map(ChannelEncoder, channels, codebooks)
        return cls(settings, tuple(encoders), tuple(normalisers), ranges)

    @property
    def dimension(self) -> int:
        return sum(encoder.dimension for encoder in self.encoders)

    def scaling(self) -> dict[str, np.ndarray]:
        """What standardising has learned, by name."""
        arrays: dict[str, np.ndarray] = {}
        for number, normaliser in enumerate(self.normalisers):
            arrays |= {f"mean_{number}": normaliser.mean, f"gain_{number}": normaliser.gain}
        return arrays

    def with_scaling(self, arrays: Mapping[str, np.ndarray]) -> Self:
        # Copied, since numba would compile anew for read-only arrays.
        normalisers = (
            replace(normaliser, mean=arrays[f"mean_{n}"].copy(), gain=arrays[f"gain_{n}"].copy())
            for n, normaliser in enumerate(self.normalisers)
        )
        return replace(self, normalisers=tuple(normalisers))

    def read(self, image: Source) -> list[Picture]:
        """The image as each channel wants it."""
        return read_pictures(image, self.settings.decodings, self.ranges)

    def features(self, image: Source) -> np.ndarray:
        """The image's vector (dimension,), as the SVM sees it."""
        return self.features_of(self.read(image))

    def features_of(self, pictures: Sequence[Picture]) -> np.ndarray:
        pixels = [picture.pixels for picture in pictures]
        return self.join([self.pool(self.settings.describe(pixels))])[0]

    def pool(self, image: Sequence[Descriptors], each: Map = map) -> list[Pooled]:
        """One row for each channel, from its descriptors of an image."""
        return list(each(lambda encoder, one: encoder.encode([one], 1), self.encoders, image))

    def join(self, batch: Batch, each: Map = map) -> np.ndarray:
        """The rows (n, dimension), normalised and with their channels side by side."""
        starts = list(accumulate((len(run[0].steps) for run in batch), initial=0))
        features = np.empty((starts[-1], self.dimension), np.float32)

        def fill(run: Sequence[Pooled], row: int) -> None:
            column = 0
            for normaliser, pooled in zip(self.normalisers, run, strict=True):
                normaliser.write(pooled, features, row, column)
                column += pooled.levels.shape[1]

        list(each(fill, batch, starts))
        return features


@dataclass(frozen=True)
class Head:
    """The SVM."""

    classes: tuple[str, ...]
    weights: np.ndarray  # (classes, dimension)
    bias: np.ndarray  # (classes,)
    temperature: float | None = None  # of its probabilities

    def scores(self, features: np.ndarray) -> np.ndarray:
        """(n, classes), from `features` (n, dimension). The highest wins."""
        return features @ self.weights.T + self.bias

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """(n, classes), from its `scores`."""
        if self.temperature is None:
            raise UserError(NO_PROBABILITIES)
        return probabilities(scores, self.temperature)


@dataclass(frozen=True)
class Model:
    embedding: Embedding
    head: Head | None = None

    @property
    def settings(self) -> Settings:
        return self.embedding.settings

    @property
    def classifier(self) -> Head:
        """The head, for work that needs one."""
        if self.head is None:
            raise UserError(
                "This model was learned without labels, so it gives features but no classes. "
                "Use it with encode, or give it to run as --codebook."
            )
        return self.head

    def scores(self, image: Source) -> np.ndarray:
        return self.classifier.scores(self.embedding.features(image))
