"""A trained model: an embedding from images to features, and perhaps a head that scores them."""

import hashlib
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..cache.blocks import key_of
from ..decoding.depth import Ranges
from ..errors import UserError
from ..kernels.machine.threads import Map
from ..svm.head import Head
from .codebook import Codebook
from .encoder import ChannelEncoder
from .normaliser import Normaliser, Pooled
from .settings import Settings

_ROWS_AT_ONCE = 64  # for one thread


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

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that makes features of pixels."""
        poolings = [channel.pooling.model_dump() for channel in self.settings.channels.values()]
        channels = [encoder.fingerprint for encoder in self.encoders]
        digest = hashlib.sha256(repr([channels, poolings, self.settings.channel_lengths]).encode())
        for array in self.scaling().values():
            digest.update(array.tobytes())
        return digest.hexdigest()

    @property
    def words(self) -> dict[str, np.ndarray]:
        """Each channel's words (M, d), by its name."""
        names = self.settings.channels
        return {name: one.codebook.words for name, one in zip(names, self.encoders, strict=True)}

    def join(self, channels: Sequence[Pooled], each: Map = map) -> np.ndarray:
        """The rows (n, dimension), normalised and with their channels side by side."""
        features = np.empty((len(channels[0].steps), self.dimension), np.float32)

        def fill(row: int) -> None:
            column = 0
            for normaliser, pooled in zip(self.normalisers, channels, strict=True):
                normaliser.write(
                    pooled.take(slice(row, row + _ROWS_AT_ONCE)), features, row, column
                )
                column += pooled.levels.shape[1]

        list(each(fill, range(0, len(features), _ROWS_AT_ONCE)))
        return features


@dataclass(frozen=True)
class Model:
    embedding: Embedding
    head: Head | None = None
    date: str = ""  # of its training, in UTC; models before format 4 have none
    stored_id: str = ""  # which spares hashing a large model each time that it is loaded

    @cached_property
    def id(self) -> str:
        """A hash of what it has learned, so equal models have one id wherever they were trained."""
        if self.stored_id:
            return self.stored_id
        digest = hashlib.sha256(ascii(self.head and self.head.classes).encode())
        for array in self.arrays().values():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]

    @cached_property
    def key(self) -> str:
        """Names its answers in a cache. Unlike the `id`, it follows every change to the file."""
        link = [np.asarray(value).tolist() for value in self.classifier.link]
        return key_of(self.embedding.fingerprint, replace(self, stored_id="").id, link)

    def arrays(self) -> dict[str, np.ndarray]:
        """By their names in the model's file."""
        arrays = (self.head.arrays() if self.head else {}) | self.embedding.scaling()
        for number, encoder in enumerate(self.embedding.encoders):
            arrays |= {f"{name}_{number}": one for name, one in encoder.codebook.arrays().items()}
        return arrays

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


def today() -> str:
    """SOURCE_DATE_EPOCH sets it, as for other files that must be the same when made again."""
    seconds = float(os.environ.get("SOURCE_DATE_EPOCH") or time.time())
    return time.strftime("%Y-%m-%d", time.gmtime(seconds))
