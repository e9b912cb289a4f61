"""The descriptor of the LLC authors' release."""

import numpy as np

from ...decoding.pictures import Decoding
from ...kernels.describing.authors_sift import authors_sift
from ...kernels.describing.sift import BYTE_SCALE
from .base import Grid
from .sift import Gradients, as_fractions


class AuthorsSift(Gradients):
    @property
    def decoding(self) -> Decoding:
        return super().decoding._replace(resample="bicubic")

    def grid(self, pixels: np.ndarray, bin_px: int) -> Grid:
        padded = np.pad(as_fractions(pixels), self.padding, mode="edge")
        values, centres = authors_sift(padded, step_px=self.step, bin_px=bin_px)
        rounded = np.rint(values / BYTE_SCALE).astype(np.uint8)
        strong = rounded.any(axis=1)
        return Grid(rounded[strong], centres - self.padding, strong)
