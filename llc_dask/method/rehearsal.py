"""Loading what the later stages need, by taking one made-up image through them."""

import numpy as np

from .encoder import ChannelEncoder
from .sampling import learn_codebook
from .settings import CodebookSettings, Settings

_SIDE_PX = 48
_FEW_WORDS = CodebookSettings(words=8, restarts=1, passes=1)


def rehearse(settings: Settings) -> None:
    """This imports dask-ml, and on a machine's first run compiles kernels for all its workers."""
    noise = np.random.default_rng(0).integers(256, size=(_SIDE_PX, _SIDE_PX, 3), dtype=np.uint8)
    for full in settings.channels.values():
        channel = full.model_copy(update={"codebook": _FEW_WORDS})
        pixels = noise if channel.descriptor.IN_COLOUR else noise[..., 0].copy()
        descriptors = channel.descriptor.describe(pixels)
        codebook = learn_codebook(descriptors.values, channel, seed=0)
        ChannelEncoder(channel, codebook).encode([descriptors], 1)
