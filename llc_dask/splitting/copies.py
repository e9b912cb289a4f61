"""Telling a resized, re-saved or turned copy from a picture that is merely similar.

Two files are copies if they agree everywhere, down to their fine detail. A flat picture has none
to agree on, so it is never a copy.

Frames from a fixed camera agree that well too, but each has its own noise. Two other frames are
*witnesses*: one is taken from each of the pair, which leaves only noise. That of two exposures is
unrelated, and that of a copy follows its original's.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from ..decoding.pictures import decode
from ..decoding.saving import LOSSLESS, encoding_of
from .fingerprints import posed

_READ_PX, _COMPARED_PX = 1024, (64, 256)
_LEAST_DETAIL = 0.4  # in grey levels
_LEAST_CORRELATION = 0.75
# Saving moves a neighbourhood by a few levels. Resampling also moves it by a share of its detail.
_LEVELS, _COLOUR_LEVELS = 3, 10
_SHARE_IF_SAVED, _SHARE_IF_RESIZED = 0.05, 0.4
# The least correlation of noise: outright, and times the root of the pixels. Resizing loses much.
_NOISE_IF_SAVED, _NOISE_IF_RESIZED = (0.1, 6.5), (0.045, 3.3)


def are_copies(first: bytes, second: bytes, pose: int = 0, witnesses: Sequence[bytes] = ()) -> bool:
    """Whether two files hold one picture, once the `second` is put in that `pose`."""
    one, other = _pixels(first), posed(_pixels(second), pose)
    is_resized = one.shape != other.shape
    if not is_resized and np.array_equal(one, other):
        return bool(np.ptp(one, (0, 1)).any())
    if not is_resized and not pose and encoding_of(first) == encoding_of(second) == LOSSLESS:
        return False

    # Well under the smaller one's resolution, where the noise of compression has averaged out.
    height, width = np.minimum(one.shape[:2], other.shape[:2])
    side = max(height, width)
    scale = min(0.5, np.clip(side / 4, *_COMPARED_PX) / side)
    size = max(2, round(width * scale)), max(2, round(height * scale))
    (a, a_colour), (b, b_colour) = _planes(one, size), _planes(other, size)
    unmoved, b = b, _aligned(b, a) if is_resized else b

    a_detail, b_detail = _detail(a), _detail(b)
    if min(np.mean(a_detail**2), np.mean(b_detail**2)) < _LEAST_DETAIL**2:
        return False
    nearby_detail = np.sqrt(_blurred(a_detail**2 + b_detail**2, 1.5) / 2) + 1
    allowed = _LEVELS + (_SHARE_IF_RESIZED if is_resized else _SHARE_IF_SAVED) * nearby_detail
    return bool(
        _correlation(a_detail, b_detail) >= _LEAST_CORRELATION
        and (np.abs(_blurred(a - b, 1)) <= allowed).all()
        and np.abs(_blurred(a_colour - b_colour, 3)).max() <= _COLOUR_LEVELS
        and (not witnesses or _share_noise([unmoved, a], witnesses, is_resized))
    )


def _share_noise(pair: Sequence[np.ndarray], witnesses: Sequence[bytes], is_resized: bool) -> bool:
    frames = (_planes(_pixels(data), pair[0].shape[::-1])[0] for data in witnesses)
    differences = (plane - frame for plane, frame in zip(pair, frames, strict=True))
    # In the band that saving keeps, and clipped, so that a passing object counts for little.
    noise = ((_blurred(one, 0.6) - _blurred(one, 3)).clip(-0.5, 0.5) for one in differences)
    least, by_chance = _NOISE_IF_RESIZED if is_resized else _NOISE_IF_SAVED
    return _correlation(*noise) >= max(least, by_chance / np.sqrt(pair[0].size))


def _pixels(data: bytes) -> np.ndarray:
    return decode(data, longest_side=_READ_PX, colour=True)


def _planes(pixels: np.ndarray, size: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Brightness, and the two colour differences."""
    small = cv2.resize(pixels.astype(np.float32, "C"), size, interpolation=cv2.INTER_AREA)
    planes = cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb)
    return planes[..., 0], planes[..., 1:]


def _blurred(plane: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(np.ascontiguousarray(plane), (0, 0), sigma)


def _detail(plane: np.ndarray) -> np.ndarray:
    return plane - _blurred(plane, 1.5)


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.mean(one * other) / np.sqrt(np.mean(one**2) * np.mean(other**2) + 1e-12))


def _aligned(plane: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Shifted and stretched by a fraction of a pixel, since resizers disagree on the edges."""
    down, across = np.gradient((plane + target) / 2)
    y, x = np.ix_(*(np.linspace(-1, 1, side) for side in plane.shape))
    moves = np.stack([down, across, down * y, across * x], axis=-1)
    amounts = np.linalg.lstsq(moves.reshape(-1, 4), (target - plane).ravel())[0]
    return plane + moves @ amounts.clip(-0.5, 0.5)
