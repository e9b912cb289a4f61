"""From pixels to the descriptors that a channel asks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ..kernels.authors_sift import authors_sift
from ..kernels.patches import group_neighbours, pixel_patches
from ..kernels.positions import with_positions
from ..kernels.sift import BYTE_SCALE, DenseSift, tonal_range
from .settings import Descriptor

Patches = tuple[np.ndarray, np.ndarray, np.ndarray]  # values, centres, whether strong


@dataclass(frozen=True)
class Descriptors:
    """One image's patches. Weak ones all count as the zero vector, so only their centres are kept.

    Attributes
    ----------
    values : (n, d) of the strong patches, in steps of `scale`; x and y are the last two
        columns if `descriptor.position` is set.
    centres : float32 (n + weak, 2) as x and y, the strong patches first.
    size : the image's height and width.
    """

    values: np.ndarray
    scale: float
    centres: np.ndarray
    size: tuple[int, int]


def decoding_for(settings: Descriptor) -> dict[str, Any]:
    """The keywords of `decode` that give the pixels for this descriptor."""
    resample = "bicubic" if settings.kind == "cvpr2010" else "area"
    return {"longest_side": settings.longest_side, "colour": settings.colour, "resample": resample}


def describe(pixels: np.ndarray, settings: Descriptor) -> Descriptors:
    """Describe uint8 `pixels`, decoded as `decoding_for` says, at each of the bin sizes."""
    size = pixels.shape[0], pixels.shape[1]
    if settings.kind == "sift":
        return assemble_sift(*sift_histograms(pixels, settings), size, settings)
    image = pixels if settings.colour else _fractions(pixels)
    grids = (_KINDS[settings.kind](image, bin_px, settings) for bin_px in settings.bins)
    parts = [(values[strong], centres, strong) for values, centres, strong in grids]
    return _joined(parts, size, settings)


def sift_histograms(pixels: np.ndarray, settings: Descriptor) -> tuple[list[np.ndarray], float]:
    """The first half of `describe`: each bin size's histograms, and the image's tonal range."""
    image = _fractions(pixels)
    return [_sift(size, settings).histograms(image) for size in settings.bins], tonal_range(image)


def assemble_sift(
    histograms: Sequence[np.ndarray], tones: float, size: tuple[int, int], settings: Descriptor
) -> Descriptors:
    """The second half."""
    parts = [
        _sift(bin_px, settings).assemble(lattice, size, tones)
        for bin_px, lattice in zip(settings.bins, histograms, strict=True)
    ]
    return _joined(parts, size, settings)


def patch_sides(pixels: np.ndarray, settings: Descriptor) -> np.ndarray:
    """The side in pixels of each patch of `describe`, in the order of its centres."""
    parts = [describe(pixels, settings.model_copy(update={"bins": (b,)})) for b in settings.bins]
    sides = [settings.patch_px(bin_px) for bin_px in settings.bins]
    strong = [len(part.values) for part in parts]
    weak = [len(part.centres) - len(part.values) for part in parts]
    return np.repeat(sides + sides, strong + weak)


def _joined(parts: Sequence[Patches], size: tuple[int, int], settings: Descriptor) -> Descriptors:
    """The patches of all bin sizes, each given with the values of only its strong ones."""
    values = np.concatenate([part[0] for part in parts]) if len(parts) > 1 else parts[0][0]
    centres = np.concatenate([part[1].reshape(-1, 2) for part in parts])
    strong = np.concatenate([part[2].ravel() for part in parts])
    kept = centres.compress(strong, axis=0)
    if settings.position:
        # Weak patches would no longer share one code, so they are dropped.
        values = with_positions(values, kept, *size)
    else:
        kept = np.concatenate([kept, centres.compress(~strong, axis=0)])
    return Descriptors(values, BYTE_SCALE, kept, size)


def _fractions(pixels: np.ndarray) -> np.ndarray:
    return np.multiply(pixels, 1 / 255, dtype=np.float32)


def _sift(bin_px: int, settings: Descriptor) -> DenseSift:
    return DenseSift(
        step_px=settings.step,
        bin_px=bin_px,
        padding_px=settings.padding,
        smooth=settings.smooth,
        min_contrast=settings.min_contrast,
    )


def _cvpr2010(image: np.ndarray, bin_px: int, settings: Descriptor) -> Patches:
    padded = np.pad(image, settings.padding, mode="edge")
    values, centres = authors_sift(padded, step_px=settings.step, bin_px=bin_px)
    rounded = np.rint(values / BYTE_SCALE).astype(np.uint8)
    return rounded, centres - settings.padding, rounded.any(axis=1)


def _groups(image: np.ndarray, bin_px: int, settings: Descriptor) -> Patches:
    """Four SIFT patches, each overlapping its neighbours by half."""
    wider = settings.model_copy(update={"padding": settings.padding + bin_px})
    apart = max(1, round(2 * bin_px / settings.step))
    return group_neighbours(*_sift(bin_px, wider)(image), apart=apart)


def _colour(pixels: np.ndarray, bin_px: int, settings: Descriptor) -> Patches:
    if settings.kind == "tint":
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)
    values, centres = pixel_patches(
        pixels,
        side=settings.patch_px(1),
        step_px=settings.step,
        bin_px=bin_px,
        padding_px=settings.padding,
    )
    return values, centres, np.ones(centres.shape[:2], bool)  # a flat patch still has a colour


_KINDS = {"cvpr2010": _cvpr2010, "groups": _groups, "colour": _colour, "tint": _colour}
