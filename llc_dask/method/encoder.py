"""One channel, from an image's descriptors to its pooled vector."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .codebook import Codebook, prepare
from .coding import Coded, CodedImage, Coder
from .descriptors.base import Descriptors
from .normaliser import Pooled
from .settings import Channel


@dataclass(frozen=True)
class ChannelEncoder:
    settings: Channel
    codebook: Codebook

    @property
    def dimension(self) -> int:
        return self.settings.feature_count(len(self.codebook.words))

    def encode(self, descriptors: Descriptors) -> np.ndarray:
        """The pooled vector, not yet normalised."""
        return self.settings.pooling.pool(self.coded(descriptors))

    def pool(self, images: Iterable[Descriptors], count: int) -> Pooled:
        """The vectors of `count` images, rounded as they are stored."""
        shape = count, self.dimension
        return Pooled.of(map(self.encode, images), shape, self.settings.pooling.bits)

    def coded(self, descriptors: Descriptors) -> CodedImage:
        return CodedImage(self.coder, descriptors, self.prepare, self._weak)

    def prepare(self, values: np.ndarray) -> np.ndarray:
        """Stored descriptors (n, d) in the space of the words."""
        return prepare(values, self.settings, self.codebook.projection)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that `encode` and its rounding depend on."""
        unused: dict = {"codebook": True, "weight": True, "pooling": {"sqrt", "standardise"}}
        settings = self.settings.model_dump(exclude=unused)
        digest = hashlib.sha256(json.dumps([settings, self.settings.descriptor.VERSION]).encode())
        for array in self.codebook.arrays().values():
            digest.update(array.tobytes())
        return digest.hexdigest()

    @cached_property
    def coder(self) -> Coder:
        return Coder(self.settings.coding, self.codebook.words, self.codebook.statistics)

    @cached_property
    def _weak(self) -> Coded:
        zero = np.zeros((1, self.settings.descriptor.dimension + 2), np.uint8)  # with a position
        return Coded(self.coder, slice(0, 1), self.prepare(zero))

    def __getstate__(self) -> dict:
        # The coder suits this CPU, and is quicker to rebuild than to send.
        return {"settings": self.settings, "codebook": self.codebook}
