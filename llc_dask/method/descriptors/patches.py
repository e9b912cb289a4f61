"""One image's local descriptors: the user's own, or those of `DenseSIFT`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ...errors import UserError
from ...kernels.describing.positions import with_positions
from .base import Descriptor, Descriptors
from .given import Given

_ROWS_TO_MEASURE = 100  # of each image


class Patches:
    """An image's local descriptors, for `LLCEncoder` to code and pool.

    Parameters
    ----------
    descriptors : (n, d) array
        Of any dimension and scale. An image may have none.
    centres : (n, 2) array
        Each descriptor's x and y in pixels.
    size : (height, width)
        Of the image, in the same pixels.

    Examples
    --------
    >>> Patches(np.ones((2, 64)), centres=[[5, 5], [30, 10]], size=(20, 40)).descriptors.shape
    (2, 64)
    """

    def __init__(self, descriptors: ArrayLike, centres: ArrayLike, size: Sequence[int]) -> None:
        values, places = (np.array(part, np.float32, order="C") for part in (descriptors, centres))
        places = places if places.size else places.reshape(0, 2)
        if values.ndim != 2 or places.shape != (len(values), 2) or len(size) != 2 or min(size) < 1:
            raise UserError(
                "Patches take descriptors (n, d), centres (n, 2) and the image's (height, width), "
                f"not {values.shape}, {places.shape} and {tuple(size)}."
            )
        if not (np.isfinite(values).all() and np.isfinite(places).all()):
            raise UserError("Descriptors and their centres must be finite numbers.")
        if ((places < -0.5) | (places > (size[1], size[0]))).any():
            raise UserError(
                f"Some centres lie outside the image of {tuple(size)}. "
                "Centres are x and y, and the size is height and width."
            )
        self.stored = Descriptors(values, places, (int(size[0]), int(size[1])))

    @property
    def descriptors(self) -> np.ndarray:
        """float32 (n, d)."""
        return self.stored.values

    @property
    def centres(self) -> np.ndarray:
        """float32 (n, 2) as x and y, in an image of `size`."""
        return self.stored.centres[: len(self.stored.values)]

    @property
    def size(self) -> tuple[int, int]:
        """The image's height and width."""
        return self.stored.size

    def descriptor_for(self, training: Sequence["Patches"]) -> Descriptor:
        """The settings that an encoder adopts from the `training` images, of which this is one."""
        width = self.descriptors.shape[1]
        for patches in training:
            patches.stored_for(Given(kind="given", width=width))
        rows = np.concatenate([one.descriptors[:_ROWS_TO_MEASURE] for one in training])
        # Medians, so that a few wild rows do not shrink the others to a point.
        lengths = np.linalg.norm(rows - np.median(rows, axis=0), axis=1) if len(rows) else rows
        spread = float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
        return Given(kind="given", width=width, scale=1 / spread)

    def stored_for(self, wanted: Descriptor) -> Descriptors:
        stored, width = self.stored, self.descriptors.shape[1]
        if not isinstance(wanted, Given) or wanted.width != width:
            raise UserError(
                f"These patches have {width} values of your own, but the encoder is for "
                f"{wanted.dimension} of the kind {wanted.kind}."
            )
        if not wanted.position:
            return stored
        return replace(stored, values=with_positions(stored.values, stored.centres, *stored.size))


class DensePatches(Patches):
    """`DenseSIFT`'s patches, kept compact. Those without contrast are not listed."""

    def __init__(self, stored: Descriptors, settings: Descriptor) -> None:
        self.stored, self.settings = stored, settings

    @property
    def descriptors(self) -> np.ndarray:
        """float32 (n, d), each of about unit length."""
        return self.settings.appearance(self.stored.values[:, : self.settings.dimension])

    def descriptor_for(self, training: Sequence[Patches]) -> Descriptor:
        return self.settings

    def stored_for(self, wanted: Descriptor) -> Descriptors:
        if wanted != self.settings:
            raise UserError(
                "These patches were made with other descriptor settings than the encoder's. "
                "Set those on DenseSIFT alone, and fit again."
            )
        return self.stored
