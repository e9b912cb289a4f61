"""The confusion matrix as amounts of one ink, which a palette then colours."""

import io

import numpy as np
from PIL import Image
from scipy import sparse

MOST_CLASSES_WITH_COUNTS = 24
DARK = 140  # above this much ink, a count is written in white
PALETTE = np.column_stack(
    [
        np.interp(range(256), [0, 128, 255], c)
        for c in ([255, 84, 8], [255, 150, 40], [255, 205, 96])
    ]
).astype(np.uint8)
_MOST_PX = 900


def cells_of(confusion: sparse.csr_array) -> list[list[int]]:
    """The row, column and count of each cell that is not 0."""
    cells = confusion.tocoo()
    return np.column_stack([cells.row, cells.col, cells.data]).tolist()


def ink_of(confusion: sparse.csr_array) -> np.ndarray:
    """From 0 to 255: the root of each cell's share of its row, so that rare mistakes show.

    Of very many classes several share a pixel, which shows the darkest of their cells.
    """
    cells, count = confusion.tocoo(), confusion.shape[0]
    side = min(count, _MOST_PX)
    amounts = np.ceil(255 * np.sqrt(cells.data / confusion.sum(axis=1)[cells.row]))
    ink = np.zeros((side, side), np.uint8)
    at = cells.row.astype(int) * side // count, cells.col.astype(int) * side // count
    np.maximum.at(ink, at, amounts.astype(np.uint8))
    return ink


def cells_png(confusion: sparse.csr_array) -> bytes:
    return _png(Image.fromarray(ink_of(confusion)))


def scale_png() -> bytes:
    return _png(Image.fromarray(np.arange(256, dtype=np.uint8)[None]))


def _png(ink: Image.Image) -> bytes:
    ink.putpalette(PALETTE.tobytes())
    file = io.BytesIO()
    ink.save(file, "PNG", compress_level=3)
    return file.getvalue()
