"""Descriptors of colour. No patch is weak: a flat one still has a colour."""

from functools import cache

import cv2
import numpy as np

from ...decoding.pictures import Decoding
from ...kernels.describing.colour_statistics import BINS, DEVIATION_GAIN, VALUES, colour_statistics
from ...kernels.describing.sift import BYTE_SCALE
from ...kernels.describing.symmetry import Poses, poses_of
from ...kernels.patches import normalise_contrast, pixel_patches
from .base import Descriptor, Grid

# Brightness changes with the light more than hue does, and a deviation is smaller than a mean.
_PLANE_GAINS = np.array([0.5, 1.5, 1.5], np.float32)
_STATISTICS_GAINS = np.tile(
    BYTE_SCALE * np.outer([1, 2 / DEVIATION_GAIN], _PLANE_GAINS).ravel(), BINS * BINS
).astype(np.float32)


class ColourStatistics(Descriptor):
    """The mean and the deviation of brightness and two colour differences, in 4 × 4 bins."""

    BINS_ACROSS, VALUES_PER_BIN, IN_COLOUR = BINS, VALUES, True

    def grid(self, pixels: np.ndarray, bin_px: int) -> Grid:
        values, centres = colour_statistics(
            pixels, step_px=self.step, bin_px=bin_px, padding_px=self.padding
        )
        return Grid(values, centres, np.ones(centres.shape[:2], bool))

    def appearance(self, values: np.ndarray) -> np.ndarray:
        return values * self.gains

    @property
    def decoding(self) -> Decoding:
        return super().decoding._replace(colour="if any")

    @property
    def gains(self) -> np.ndarray:
        return _STATISTICS_GAINS

    @property
    def poses(self) -> Poses:
        return _statistics_poses()


class ColourBins(Descriptor):
    """A square of bins, each its mean colour."""

    VALUES_PER_BIN, IN_COLOUR = 3, True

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
        return super().appearance(values) * np.tile(_PLANE_GAINS, 4)


@cache
def _statistics_poses() -> Poses:
    slopes = np.zeros((2, BINS, BINS, VALUES))
    slopes[0, :, :, 0] = 2 * np.arange(BINS) - (BINS - 1)  # of the bins' mean brightness
    slopes[1] = slopes[0].transpose(1, 0, 2)
    return poses_of(slopes, lambda symmetry: slice(None))
