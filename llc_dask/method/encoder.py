"""One channel, from an image to its vector. `encode_image` is the method, from top to bottom."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..kernels.pooling.pyramid import pyramid_cells
from ..svm.novelty import MEAN_WIDTH
from .codebook import Codebook, Projector, appearance
from .codings.base import NO_CODES, Coder, Codes, Neighbours
from .descriptors.base import Descriptors
from .normaliser import Pooled
from .poolings.base import Pool
from .settings import Channel

Image = np.ndarray | Descriptors  # its pixels, or its descriptors where they were stored
_AVERAGED = 1500  # patches; more would tell no more of their mean
_BLOCK = 4096  # patches in flight: enough to fill the tiles of a search, and few enough to cache


def encode_image(image: Image, encoder: "ChannelEncoder") -> np.ndarray:
    """Describe, project, code, pool and normalise one image.

    Parameters
    ----------
    image : uint8 array (height, width[, 3]), or Descriptors
    encoder : ChannelEncoder
        A channel's settings, and the codebook that was learned for them.

    Returns
    -------
    float32 array (encoder.dimension,)
        It is stored at this scale. A `Normaliser` gives it its length among the other channels.
    """
    coder = encoder.coder
    pools = {pool.accumulator: pool for pool, _ in encoder.pools}

    # Describe: a grid of patches, each with its descriptor and its cells in the pyramid.
    patches = encoder.settings.descriptor.describe(image)
    cells = {key: pyramid_cells(patches.centres, patches.size, pools[key].levels) for key in pools}
    pooled = {key: pool.start(coder, patches) for key, pool in pools.items()}

    for block in in_blocks(0, len(patches.values)):
        # Project: whiten the descriptors, and append their positions if those count.
        points = encoder.project(patches.values[block])
        # Code: find each point's nearest words, and the weights with which they reconstruct it.
        found = coder.search(points)
        codes = coder.solve(found) if encoder.needs_codes else NO_CODES
        # Pool: take the codes into their cells.
        for key, pool in pools.items():
            pool.add(coder, found, codes, cells[key][block], pooled[key])

    # Patches without contrast all count as the zero vector, so they share one code.
    for key, pool in pools.items():
        for block in in_blocks(len(patches.values), len(patches.centres) * pool.POOLS_CODES):
            pool.add(coder, *encoder.weak_patches(block), cells[key][block], pooled[key])

    # Normalise: where there are several pools, each gets its weight as its length.
    parts = []
    for pool, weight in encoder.pools:
        parts.append(pool.finish(coder, cells[pool.accumulator], pooled[pool.accumulator]).ravel())
        if len(encoder.pools) > 1:
            parts[-1] *= weight / (np.linalg.norm(parts[-1]) or 1)
    return np.concatenate(parts)


def mean_descriptor(patches: Descriptors, channel: Channel) -> np.ndarray:
    """(MEAN_WIDTH,), before any whitening. A wider one is wrapped around and summed."""
    some = patches.values[:: len(patches.values) // _AVERAGED + 1 | 1]
    if channel.descriptor.gains is not None and len(some):  # the bytes' own mean will do
        some = cv2.reduce(some, 0, cv2.REDUCE_AVG, dtype=cv2.CV_32F)
    mean = np.ones(len(some), np.float32) @ appearance(some, channel) / max(len(some), 1)
    return np.bincount(np.arange(len(mean)) % MEAN_WIDTH, mean, MEAN_WIDTH)


def in_blocks(start: int, stop: int) -> list[slice]:
    return [slice(first, min(first + _BLOCK, stop)) for first in range(start, stop, _BLOCK)]


@dataclass(frozen=True)
class ChannelEncoder:
    """A channel's settings and codebook, with what `encode_image` prepares from them once."""

    settings: Channel
    codebook: Codebook

    @cached_property
    def dimension(self) -> int:
        return self.settings.feature_count(len(self.codebook.words))

    def encode(self, images: Iterable[Image], count: int) -> Pooled:
        """The vectors of `count` images, rounded as they are stored, and their mean descriptors."""
        means = np.zeros((count, MEAN_WIDTH), np.float32)

        def vectors() -> Iterator[np.ndarray]:
            for row, patches in enumerate(map(self.settings.descriptor.describe, images)):
                means[row] = mean_descriptor(patches, self.settings)
                yield encode_image(patches, self)

        shape = count, self.dimension
        return Pooled.of(vectors(), shape, self.settings.pooling.bits)._replace(means=means)

    @cached_property
    def project(self) -> Projector:
        return Projector(self.settings, self.codebook.projection)

    @cached_property
    def coder(self) -> Coder:
        return self.codebook.coder(self.settings)

    @cached_property
    def pools(self) -> list[tuple[Pool, float]]:
        return self.settings.pools

    @cached_property
    def needs_codes(self) -> bool:
        return any(pool.needs_codes for pool, _ in self.pools)

    def weak_patches(self, block: slice) -> tuple[Neighbours, Codes]:
        """The search for one patch without contrast, and its code for each patch of a `block`."""
        found, codes = self._weak
        words, weights = (part.repeat(block.stop - block.start, axis=0) for part in codes)
        return found, (words, weights)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that `encode` depends on."""
        unused: dict = {"codebook": True, "weight": True, "pooling": {"sqrt", "standardise"}}
        settings = self.settings.model_dump(exclude=unused)
        digest = hashlib.sha256(json.dumps([settings, self.settings.descriptor.VERSION]).encode())
        for array in self.codebook.arrays().values():
            digest.update(array.tobytes())
        return digest.hexdigest()

    @cached_property
    def _weak(self) -> tuple[Neighbours, Codes]:
        zero = np.zeros((1, self.settings.descriptor.dimension + 2), np.uint8)  # with a position
        found = self.coder.search(self.project(zero))
        return found, self.coder.solve(found)

    def __getstate__(self) -> dict:
        # The coder suits this CPU, and is quicker to rebuild than to send.
        return {"settings": self.settings, "codebook": self.codebook}
