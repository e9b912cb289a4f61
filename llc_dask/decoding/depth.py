"""Pixels of any depth to 8 bits: which values are shown as black, and which as white."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

Ranges = Mapping[str, tuple[float, float]]
"""The values shown as black and white, by `Extent.kind`."""

# Cameras store 10, 12 or 14 bits in 16, and files seldom say so.
_WHITE_LEVELS = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
# What programs write, without declaring it, where nothing was measured.
_USUAL_NO_DATA = (0, 999, 9999, 99_999, 999_999, 2**15 - 1, 2**15, 2**16 - 1)
_HUGE = 2**31 - 1
_SAMPLED_PIXELS = 2_000_000
_ROWS_AT_ONCE = 256


class Extent(NamedTuple):
    """The values of a deep image, without no-data and hot pixels."""

    kind: str  # how they are stored, such as "uint16" or "float"
    low: float
    high: float


def shared_ranges(extents: Iterable[Extent]) -> dict[str, tuple[float, float]]:
    """For each kind, a range that holds all its extents; coarse, so that one more seldom moves it.

    >>> shared_ranges([Extent("uint16", 40, 800), Extent("uint16", 160, 3200)])
    {'uint16': (0.0, 4095.0)}
    """
    ends: dict[str, list[float]] = defaultdict(list)
    for kind, low, high in extents:
        ends[kind] += low, high
    return {kind: _range(Extent(kind, min(ends[kind]), max(ends[kind]))) for kind in sorted(ends)}


def to_8_bits(
    pixels: np.ndarray, ranges: Ranges | None = None, no_data: float | None = None
) -> tuple[np.ndarray, Extent | None]:
    """The pixels scaled by the range of their kind, or else by their own, and their extent.

    >>> to_8_bits(np.array([[0, 2048, 4095]], np.uint16))
    (array([[  0, 128, 255]], dtype=uint8), Extent(kind='uint16', low=0.0, high=4095.0))
    """
    if pixels.dtype == np.uint8:
        return pixels, None
    if pixels.dtype == bool:
        return pixels.astype(np.uint8) * np.uint8(255), None
    values = _without_hot_pixels(_without_usual_no_data(_sorted_sample(pixels, no_data)))
    if not values.size:
        return np.zeros(pixels.shape, np.uint8), None
    kind = "float" if pixels.dtype.kind == "f" else pixels.dtype.name
    extent = Extent(kind, float(values[0]), float(values[-1]))
    shown = (ranges or {}).get(kind)
    if shown is None or _leaves_blank(values, *shown):
        shown = _range(extent)
    return _scaled(pixels, *shown, no_data), extent


def by_own_depth(shares: np.ndarray) -> np.ndarray:
    """Alpha or ink as 8 bits. It is never stretched, and may be 65,535 beside 12-bit colour."""
    if shares.dtype == np.uint8:
        return shares
    highest = float(shares.max(initial=0, where=np.isfinite(shares)))
    return _scaled(shares, 0, _white_level(highest, is_float=shares.dtype.kind in "fb"))


def _sorted_sample(pixels: np.ndarray, no_data: float | None) -> np.ndarray:
    step = math.ceil(math.sqrt(pixels.shape[0] * pixels.shape[1] / _SAMPLED_PIXELS))
    sample = pixels[::step, ::step]
    return np.sort(sample[_is_measured(sample, no_data)]).astype(np.float64)


def _is_measured(pixels: np.ndarray, no_data: float | None) -> np.ndarray:
    with np.errstate(over="ignore"):  # `no_data` may be beyond the type of the pixels
        return np.isfinite(pixels) & (pixels != (math.nan if no_data is None else no_data))


def _without_usual_no_data(values: np.ndarray) -> np.ndarray:
    """Drop the lowest or highest value if it is a usual marker, and far from all the others."""
    if not values.size:
        return values
    markers = [end for end in values[[0, -1]] if abs(end) in _USUAL_NO_DATA or abs(end) >= _HUGE]
    others = values[~np.isin(values, markers)]
    if not others.size or others[0] == others[-1]:  # a mask or a drawing
        return values
    return _near(values, others[0], others[-1], reach=2)


def _without_hot_pixels(values: np.ndarray) -> np.ndarray:
    # A thousandth of a large image, or a hundredth of a small one.
    few = max(values.size // 1000, min(values.size // 100, 64))
    if not few or values[few] == values[-few - 1]:  # those few are all there is to see
        return values
    return _near(values, values[few], values[-few - 1], reach=1)


def _near(values: np.ndarray, low: float, high: float, reach: int) -> np.ndarray:
    margin = reach * (high - low)
    return values[(low - margin <= values) & (values <= high + margin)]


def _leaves_blank(values: np.ndarray, black: float, white: float) -> bool:
    if values[0] == values[-1]:  # its brightness is all that it has
        return False
    grey_levels = 255 * np.ptp(values[[0, -1]].clip(black, white)) / (white - black)
    return bool(grey_levels < 4 or np.mean((values < black) | (values > white)) > 0.9)


def _range(extent: Extent) -> tuple[float, float]:
    """The usual range that holds `extent`, or round numbers if that would show little of it."""
    kind, low, high = extent
    is_float, spread = kind == "float", high - low
    if kind == "int8":
        return -128.0, 127.0
    if low < 0:
        black = -(2.0 ** math.ceil(math.log2(max(-low, high if is_float else high + 1))))
        white = -black if is_float else -black - 1
        is_poor = spread < white or high <= 0
    else:
        black, white = 0.0, _white_level(high, is_float)
        is_exact = white == 255 and not is_float
        is_poor = not is_exact and spread < min(low, white / 8)
    return _rounded_outwards(low, high) if spread and is_poor else (black, white)


def _white_level(highest: float, is_float: bool) -> float:
    if is_float and (highest == 0 or 0.01 <= highest <= 1):
        return 1.0
    # As 8 bits, floats under 32 would be all but black.
    if highest > _WHITE_LEVELS[-1] or (is_float and highest < 32):
        return _rounded_outwards(0, highest)[1]
    return float(next(level for level in _WHITE_LEVELS if highest <= level))


def _rounded_outwards(low: float, high: float) -> tuple[float, float]:
    """To multiples of 1, 2 or 5 times a power of ten, at most a quarter of the way apart."""
    quarter = high / 4 - low / 4
    power = 10.0 ** math.floor(math.log10(quarter))
    step = power * (5 if quarter >= 5 * power else 2 if quarter >= 2 * power else 1)
    return min(low, math.floor(low / step) * step), max(high, math.ceil(high / step) * step)


def _scaled(
    pixels: np.ndarray, black: float, white: float, no_data: float | None = None
) -> np.ndarray:
    scaled = np.empty(pixels.shape, np.uint8)
    # A narrow range far from zero needs 64 bits, too many to hold for a whole large image.
    for top in range(0, len(pixels), _ROWS_AT_ONCE):
        rows = pixels[top : top + _ROWS_AT_ONCE]
        values = np.where(_is_measured(rows, no_data), rows.astype(np.float64), black)
        levels = (values.clip(black, white) - black) * (255 / (white - black))
        scaled[top : top + _ROWS_AT_ONCE] = levels.round()
    return scaled
