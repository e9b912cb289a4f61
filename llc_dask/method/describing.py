"""From pixels to the descriptors that a channel asks for."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ..kernels.authors_sift import authors_sift
from ..kernels.patches import group_neighbours, pixel_patches
from ..kernels.sift import BYTE_SCALE, dense_sift
from ..settings import Descriptor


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
    """The keywords of `decode` and `from_array` that give the pixels for this descriptor."""
    resample = "bicubic" if settings.kind == "cvpr2010" else "area"
    return {"longest_side": settings.longest_side, "colour": settings.colour, "resample": resample}


def describe(pixels: np.ndarray, settings: Descriptor) -> Descriptors:
    """Describe uint8 `pixels`, decoded as `decoding_for` says, at each of the bin sizes."""
    image = pixels if settings.colour else np.multiply(pixels, 1 / 255, dtype=np.float32)
    values, strong_centres, weak_centres = [], [], []
    for bin_px in settings.bins:
        grid, centres, strong = _KINDS[settings.kind](image, bin_px, settings)
        strong, centres = strong.ravel(), centres.reshape(-1, 2)
        values.append(grid.reshape(len(strong), -1).compress(strong, axis=0))
        strong_centres.append(centres.compress(strong, axis=0))
        weak_centres.append(centres.compress(~strong, axis=0))
    joined = np.concatenate(values) if len(values) > 1 else values[0]
    if settings.position:
        # Weak patches would no longer share one code, so they are dropped.
        centres = np.concatenate(strong_centres)
        shares = ((centres + 0.5) / pixels.shape[1::-1]).clip(0, 1)
        joined = np.hstack([joined, np.rint(shares / BYTE_SCALE).astype(np.uint8)])
    else:
        centres = np.concatenate(strong_centres + weak_centres)
    return Descriptors(joined, BYTE_SCALE, centres, (pixels.shape[0], pixels.shape[1]))


def patch_sides(pixels: np.ndarray, settings: Descriptor) -> np.ndarray:
    """The side in pixels of each patch of `describe`, in the order of its centres."""
    parts = [describe(pixels, settings.model_copy(update={"bins": (b,)})) for b in settings.bins]
    sides = [settings.patch_px(bin_px) for bin_px in settings.bins]
    strong = [len(part.values) for part in parts]
    weak = [len(part.centres) - len(part.values) for part in parts]
    return np.repeat(sides + sides, strong + weak)


Grid = tuple[np.ndarray, np.ndarray, np.ndarray]  # values, centres, whether strong


def _sift(image: np.ndarray, bin_px: int, settings: Descriptor) -> Grid:
    return dense_sift(
        image,
        step_px=settings.step,
        bin_px=bin_px,
        padding_px=settings.padding,
        smooth=settings.smooth,
        min_contrast=settings.min_contrast,
    )


def _cvpr2010(image: np.ndarray, bin_px: int, settings: Descriptor) -> Grid:
    padded = np.pad(image, settings.padding, mode="edge")
    values, centres = authors_sift(padded, step_px=settings.step, bin_px=bin_px)
    rounded = np.rint(values / BYTE_SCALE).astype(np.uint8)
    return rounded, centres - settings.padding, rounded.any(axis=1)


def _groups(image: np.ndarray, bin_px: int, settings: Descriptor) -> Grid:
    """Four SIFT patches, each overlapping its neighbours by half."""
    wider = settings.model_copy(update={"padding": settings.padding + bin_px})
    apart = max(1, round(2 * bin_px / settings.step))
    return group_neighbours(*_sift(image, bin_px, wider), apart=apart)


def _colour(pixels: np.ndarray, bin_px: int, settings: Descriptor) -> Grid:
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


_KINDS = {
    "sift": _sift,
    "cvpr2010": _cvpr2010,
    "groups": _groups,
    "colour": _colour,
    "tint": _colour,
}
