"""Pixels of any depth, scaled to look like their 8-bit form."""

import cv2
import numpy as np

# Cameras store 10, 12 or 14 bits in 16, and files seldom say so.
_WHITE_LEVELS = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)


def to_8_bits(pixels: np.ndarray) -> np.ndarray:
    """Scale an image by the smallest usual range that holds it, or else stretch it.

    >>> to_8_bits(np.array([[0, 2048, 4095]], np.uint16))
    array([[  0, 128, 255]], dtype=uint8)
    """
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == bool:
        return pixels.astype(np.uint8) * np.uint8(255)
    is_float = pixels.dtype.kind == "f"
    if pixels.dtype not in (np.uint16, np.int32, np.float32):
        pixels = pixels.astype(np.float32)
    if is_float and not (finite := np.isfinite(pixels)).all():
        pixels = np.where(finite, pixels, pixels[finite].min() if finite.any() else 0)
    black, white = _range(float(pixels.min()), float(pixels.max()), is_float)
    gain = 255 / ((white - black) or 1)
    return cv2.convertScaleAbs(pixels, alpha=gain, beta=-black * gain).reshape(pixels.shape)


def _range(lowest: float, highest: float, is_float: bool) -> tuple[float, float]:
    if lowest < 0 or highest > _WHITE_LEVELS[-1]:
        return lowest, highest
    if is_float and 0.01 <= highest <= 1:
        return 0, 1
    if is_float and highest < 32:  # as 8 bits this would be all but black
        return 0, highest
    return 0, next(level for level in _WHITE_LEVELS if highest <= level)
