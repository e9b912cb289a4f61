"""Descriptors of colour."""

from typing import Self

import cv2
import numpy as np
from pydantic import model_validator

from ...kernels.patches import normalise_contrast, pixel_patches, weigh_tints
from .base import Descriptor, Grid


class ColourBins(Descriptor):
    """A square of bins, each its mean colour. None is weak: a flat patch still has a colour."""

    VALUES_PER_BIN, IN_COLOUR = 3, True

    @model_validator(mode="after")
    def _check_root(self) -> Self:
        if self.root:
            raise ValueError("descriptor.root is for SIFT, not for colour")
        return self

    def grid(self, pixels: np.ndarray, bin_px: int) -> Grid:
        values, centres = pixel_patches(
            pixels, side=self.BINS_ACROSS, step_px=self.step, bin_px=bin_px, padding_px=self.padding
        )
        return Grid(values.reshape(-1, self.dimension), centres, np.ones(centres.shape[:2], bool))


class ColourPatches(ColourBins):
    """6 × 6 bins of RGB, with their contrast normalised."""

    BINS_ACROSS = 6

    def appearance(self, values: np.ndarray) -> np.ndarray:
        return normalise_contrast(super().appearance(values))


class Tints(ColourBins):
    """2 × 2 bins of brightness and colour differences."""

    BINS_ACROSS = 2

    def grid(self, pixels: np.ndarray, bin_px: int) -> Grid:
        return super().grid(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb), bin_px)

    def appearance(self, values: np.ndarray) -> np.ndarray:
        return weigh_tints(super().appearance(values))
