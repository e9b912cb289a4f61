"""Dense SIFT as a scikit-learn transformer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from ..errors import UserError
from ..images.depth import Ranges
from ..method.describing import Descriptors, decoding_for, describe
from ..method.model import pixel_source
from ..method.preparing import appearance
from ..method.settings import Descriptor
from .images import Example, Images, on_threads, opened, rows_of
from .parameters import settings_of


@dataclass(frozen=True)
class Patches:
    """One image's descriptors, kept compact. Patches without contrast are not listed."""

    stored: Descriptors
    settings: Descriptor

    @property
    def descriptors(self) -> np.ndarray:
        """float32 (n, d), each of about unit length."""
        return appearance(self.stored.values, self.stored.scale, self.settings)

    @property
    def centres(self) -> np.ndarray:
        """float32 (n, 2) as x and y, in an image of `size`."""
        return self.stored.centres[: len(self.stored.values)]

    @property
    def size(self) -> tuple[int, int]:
        """The image's height and width, after shrinking."""
        return self.stored.size


class DenseSIFT(TransformerMixin, BaseEstimator):
    """Describe each image by the patches of a regular grid. It learns nothing.

    Parameters
    ----------
    preset : str
        Its first channel gives the descriptor, and the value of each keyword left at None.
    longest_side : int
        A larger image is shrunk to this many pixels.
    step : int
        Pixels between patches.
    bins : int or sequence of int
        The side of a patch's bins in pixels; each size gives a grid of its own.
    settings : dict
        Any other ``descriptor.KEY``.
    threads : int
        By default one for each core, up to 8.

    Examples
    --------
    >>> image = np.random.default_rng(0).random((32, 48))
    >>> (patches,) = DenseSIFT(step=8).transform([image])
    >>> patches.descriptors.shape, patches.centres.shape, patches.size
    ((35, 128), (35, 2), (32, 48))
    """

    def __init__(
        self,
        preset: str = "default",
        *,
        longest_side: int | None = None,
        step: int | None = None,
        bins: int | Sequence[int] | None = None,
        settings: Mapping[str, Any] | None = None,
        threads: int | None = None,
    ) -> None:
        self.preset = preset
        self.longest_side = longest_side
        self.step = step
        self.bins = bins
        self.settings = settings
        self.threads = threads

    def fit(self, X: Images, y: object = None) -> Self:
        """Only check the parameters."""
        settings_of(self.get_params())
        return self

    def transform(self, X: Images) -> list[Patches]:
        """The `Patches` of each image, which `LLCEncoder` takes in place of the images."""
        wanted = next(iter(settings_of(self.get_params()).channels.values())).descriptor
        return on_threads(
            lambda row: Patches(describe_row(row, [wanted], {})[0], wanted),
            rows_of(X),
            self.threads,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        return tags


def describe_row(row: Example, wanted: Sequence[Descriptor], ranges: Ranges) -> list[Descriptors]:
    """Each of the `wanted` kinds of descriptors, from an image or from its `Patches`."""
    if isinstance(row.source, Patches):
        if any(settings != row.source.settings for settings in wanted):
            raise UserError(
                "These patches were made with other descriptor settings than the encoder's. "
                "Set those on DenseSIFT alone, and fit again."
            )
        return [row.source.stored] * len(wanted)
    with opened(row) as image:
        pixels = pixel_source(image, ranges)
        return [describe(row.transform.apply(pixels(**decoding_for(one))), one) for one in wanted]
