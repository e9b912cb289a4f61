"""Telling a resized or re-saved copy of an image from a picture that is merely similar.

1. Each image leaves a *glance*: its brightness in 8 × 8 cells.
2. Sorting by the signs of random projections brings like glances side by side. Only neighbours
   in a few such orders are compared, and each image keeps its two closest, so the cost is linear.
3. Both files of such a pair are read again. They are copies if they agree everywhere, down to
   their fine detail. A flat picture has none to agree on, so it is never a copy.
"""

import cv2
import numpy as np

from .decoding import Decoding, read_picture

GLANCE = Decoding(longest_side=64)
_CELLS = 8
GLANCE_BYTES = _CELLS**2
_LEAST_SPREAD = 0.25  # of a glance, in grey levels

_ORDERS, _NEIGHBOURS, _PAIRS_KEPT = 12, 3, 2
_MOST_OTHER_SIGNS = 16  # of 64
_GLANCE_LEVELS, _GLANCE_SHARE = 1.5, 0.15  # how far glances may differ, and more with their spread
_ROWS_AT_ONCE = 2**15

_READ_PX, _COMPARED_PX = 1024, (64, 256)
_LOSSLESS = (b"\x89PNG", b"BM", b"II", b"MM", b"P")  # how such files start; saving adds no noise
_LEAST_DETAIL = 0.4  # in grey levels
_LEAST_CORRELATION = 0.75
# Saving moves a neighbourhood by a few levels. Resampling also moves it by a share of its detail.
_LEVELS, _COLOUR_LEVELS = 3, 10
_SHARE_IF_SAVED, _SHARE_IF_RESIZED = 0.05, 0.4


def glance_of(pixels: np.ndarray) -> bytes:
    """From `pixels` that were read as `GLANCE` says."""
    return cv2.resize(pixels, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA).tobytes()


def is_lossless(data: bytes) -> bool:
    return data.startswith(_LOSSLESS)


def exact_size(size: tuple[int, int], lossless: bool) -> int:
    """Files that share this number, unless it is 0, are copies only if their pixels are equal."""
    return lossless * (size[0] << 32 | size[1])


def likely_pairs(glances: bytes, exact_sizes: np.ndarray) -> np.ndarray:
    """Pairs (n, 2) of positions among `glances`, the earlier first, that may be copies."""
    cells = np.frombuffer(glances, np.uint8).reshape(-1, _CELLS**2)
    spreads = np.concatenate([part.std(axis=1, dtype=np.float32) for part in _parts(cells)])
    lively = np.flatnonzero(spreads >= _LEAST_SPREAD)
    random, close = np.random.default_rng(0), [np.zeros((0, 3))]
    for _ in range(_ORDERS):
        signs = _signs(cells[lively], random)
        order = np.argsort(signs, kind="stable")
        signs, members = signs[order], lively[order]
        for apart in range(1, _NEIGHBOURS + 1):
            alike = np.bitwise_count(signs[apart:] ^ signs[:-apart]) <= _MOST_OTHER_SIGNS
            pairs = np.sort(np.column_stack([members[apart:][alike], members[:-apart][alike]]))
            close += [_close(part, cells, spreads, exact_sizes) for part in _parts(pairs)]
        close = [_closest(np.concatenate(close))]
    return close[0][:, :2].astype(np.int64)


def are_copies(first: bytes, second: bytes) -> bool:
    """Whether two files hold one picture."""
    one, other = (read_picture(x, longest_side=_READ_PX, colour=True) for x in (first, second))
    is_resized = one.size != other.size
    if not is_resized and is_lossless(first) and is_lossless(second):
        return np.array_equal(one.pixels, other.pixels) and bool(np.ptp(one.pixels, (0, 1)).any())

    # Well under the smaller one's resolution, where the noise of compression has averaged out.
    height, width = np.minimum(one.pixels.shape[:2], other.pixels.shape[:2])
    side = max(height, width)
    scale = min(0.5, np.clip(side / 4, *_COMPARED_PX) / side)
    size = max(2, round(width * scale)), max(2, round(height * scale))
    (a, a_colour), (b, b_colour) = _planes(one.pixels, size), _planes(other.pixels, size)
    if is_resized:
        b = _aligned(b, a)

    a_detail, b_detail = a - _blurred(a, 1.5), b - _blurred(b, 1.5)
    energies = np.mean(a_detail**2), np.mean(b_detail**2)
    if min(energies) < _LEAST_DETAIL**2:
        return False
    correlation = np.mean(a_detail * b_detail) / np.sqrt(np.prod(energies))
    nearby_detail = np.sqrt(_blurred(a_detail**2 + b_detail**2, 1.5) / 2) + 1
    allowed = _LEVELS + (_SHARE_IF_RESIZED if is_resized else _SHARE_IF_SAVED) * nearby_detail
    return bool(
        correlation >= _LEAST_CORRELATION
        and (np.abs(_blurred(a - b, 1)) <= allowed).all()
        and np.abs(_blurred(a_colour - b_colour, 3)).max() <= _COLOUR_LEVELS
    )


def _planes(pixels: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Brightness, and the two colour differences."""
    small = cv2.resize(pixels.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    planes = cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb)
    return planes[..., 0], planes[..., 1:]


def _blurred(plane: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(np.ascontiguousarray(plane), (0, 0), sigma)


def _aligned(plane: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Shifted and stretched by a fraction of a pixel, since resizers disagree on the edges."""
    down, across = np.gradient((plane + target) / 2)
    y, x = np.ix_(*(np.linspace(-1, 1, side) for side in plane.shape))
    moves = np.stack([down, across, down * y, across * x], axis=-1)
    amounts = np.linalg.lstsq(moves.reshape(-1, 4), (target - plane).ravel())[0]
    return plane + moves @ amounts.clip(-0.5, 0.5)


def _parts(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)


def _signs(cells: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """64 bits for each glance. The planes see differences of neighbouring cells."""
    planes = random.normal(size=(64, _CELLS - 1, _CELLS - 1))
    planes = np.pad(planes, ((0, 0), (1, 1), (1, 1)))
    planes = np.diff(planes, axis=1)[:, :, 1:] + np.diff(planes[::-1], axis=2)[:, 1:]
    planes -= planes.mean(axis=(1, 2), keepdims=True)
    # Whole numbers, so that every CPU finds the same signs.
    whole = np.rint(64 * planes.reshape(64, -1)).astype(np.float32)
    whole[:, 0] -= whole.sum(axis=1)
    bits = [np.packbits(part @ whole.T > 0, axis=1) for part in _parts(cells)]
    return np.concatenate(bits).view(np.uint64)[:, 0]


def _close(
    pairs: np.ndarray, cells: np.ndarray, spreads: np.ndarray, exact_sizes: np.ndarray
) -> np.ndarray:
    """Those `pairs` whose glances are close, with their distance as a third column."""
    differences = cells[pairs[:, 0]].astype(np.float32) - cells[pairs[:, 1]]
    distances = np.sqrt(np.einsum("ij,ij->i", differences, differences) / _CELLS**2)
    is_close = distances <= _GLANCE_LEVELS + _GLANCE_SHARE * spreads[pairs[:, 0]]
    one, other = exact_sizes[pairs].T
    is_close &= (distances == 0) | (one != other) | (one == 0)
    return np.column_stack([pairs, distances])[is_close]


def _closest(close: np.ndarray) -> np.ndarray:
    """Of rows (earlier, later, distance), the few closest for each later image, each once."""
    rows = np.unique(close[:, [1, 2, 0]], axis=0)
    rank = np.arange(len(rows)) - np.searchsorted(rows[:, 0], rows[:, 0])
    return rows[rank < _PAIRS_KEPT][:, [2, 0, 1]]
