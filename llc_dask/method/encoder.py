"""One channel, from an image's descriptors to its pooled vector."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .codebook import Codebook, Space
from .coding import Coded, CodedImage, Coder
from .descriptors.base import Descriptors
from .normaliser import Pooled
from .poolings.base import Pool, pool_together
from .settings import Channel


@dataclass(frozen=True)
class ChannelEncoder:
    settings: Channel
    codebook: Codebook

    @cached_property
    def dimension(self) -> int:
        return self.settings.feature_count(len(self.codebook.words))

    def encode(self, descriptors: Descriptors) -> np.ndarray:
        """The pooled vector, not yet normalised; several parts have their weights as lengths."""
        pools, weights = zip(*self._pools, strict=True)
        parts = pool_together(pools, self.coded(descriptors))
        if len(parts) == 1:
            return parts[0]
        for part, weight in zip(parts, weights, strict=True):
            part *= weight / (np.linalg.norm(part) or 1)
        return np.concatenate(parts)

    def credit(self, descriptors: Descriptors, worth: np.ndarray) -> np.ndarray:
        """Divide the `worth` of each value of `encode` among the patches that made it."""
        image, pools = self.coded(descriptors), [pool for pool, _ in self._pools]
        ends = np.cumsum([pool.dimension(*self.codebook.words.shape) for pool in pools])
        parts = zip(pools, np.split(worth, ends[:-1]), strict=True)
        return np.sum([pool.credit(image, its_worth) for pool, its_worth in parts], axis=0)

    def pool(self, images: Iterable[Descriptors], count: int) -> Pooled:
        """The vectors of `count` images, rounded as they are stored."""
        shape = count, self.dimension
        return Pooled.of(map(self.encode, images), shape, self.settings.pooling.bits)

    def coded(self, descriptors: Descriptors) -> CodedImage:
        return CodedImage(self.coder, descriptors, self.prepare, self._weak)

    @cached_property
    def prepare(self) -> Space:
        """Takes stored descriptors (n, d) to the space of the words."""
        return Space(self.settings, self.codebook.projection)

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
        searched = max(pool.words_needed for pool, _ in self._pools)
        return Coder(self.settings.coding, self.codebook.words, self.codebook.statistics, searched)

    @cached_property
    def _pools(self) -> list[tuple[Pool, float]]:
        return self.settings.pools

    @cached_property
    def _weak(self) -> Coded:
        zero = np.zeros((1, self.settings.descriptor.dimension + 2), np.uint8)  # with a position
        return Coded(self.coder, slice(0, 1), self.prepare(zero))

    def __getstate__(self) -> dict:
        # The coder suits this CPU, and is quicker to rebuild than to send.
        return {"settings": self.settings, "codebook": self.codebook}
