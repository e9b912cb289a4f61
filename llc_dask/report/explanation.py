"""An image beside the map of its evidence, or of where it is strange."""

from typing import NamedTuple

import cv2
import numpy as np

from ..method.evidence import Evidence
from .figures import drawing, saved
from .rendering import readable

SIGNATURE = "llc-dask explain"
SIDE_PX = 800
# The same for every image and model, so that weak evidence looks weak.
_FULL_COLOUR, _FULL_ERROR = 10, 2.5


class _Scale(NamedTuple):
    colours: str
    low: float
    high: float
    label: str


def evidence_figure(pixels: np.ndarray, evidence: Evidence, title: str, kind: str) -> bytes:
    """`pixels` are RGB."""
    heat = cv2.GaussianBlur(evidence_map(evidence, *_size(pixels)), (0, 0), SIDE_PX / 160)
    scale = _Scale(
        "RdBu_r", -_FULL_COLOUR, _FULL_COLOUR, "Added to the score, were all the image alike"
    )
    return _beside(pixels, heat * heat.size, scale, title, kind)


def strangeness_figure(pixels: np.ndarray, errors: np.ndarray, title: str, kind: str) -> bytes:
    heat = cv2.resize(errors, _size(pixels)[::-1], interpolation=cv2.INTER_CUBIC)
    scale = _Scale("Reds", 1, _FULL_ERROR, "Error of the patches, against the image's mean")
    return _beside(pixels, heat, scale, title, kind)


def _size(pixels: np.ndarray) -> tuple[int, int]:
    zoom = SIDE_PX / max(pixels.shape[:2])
    return max(1, round(pixels.shape[0] * zoom)), max(1, round(pixels.shape[1] * zoom))


def _beside(pixels: np.ndarray, heat: np.ndarray, scale: _Scale, title: str, kind: str) -> bytes:
    height, width = heat.shape
    extent = 0, width, height, 0
    with drawing([title], (9.4, 1 + 4 * np.clip(height / width, 0.5, 1.3))) as figure:
        figure.set_layout_engine("constrained")
        plain, mapped = figure.subplots(1, 2, subplot_kw={"xticks": [], "yticks": []})
        plain.imshow(pixels, extent=extent)
        colours = mapped.imshow(heat, scale.colours, extent=extent, vmin=scale.low, vmax=scale.high)
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        mapped.imshow(grey, "gray", extent=extent, alpha=0.2, vmin=0, vmax=255)
        figure.colorbar(colours, ax=mapped, label=scale.label, extend="both")
        figure.suptitle(readable(title))
        return saved(figure, kind, SIGNATURE)


def evidence_map(evidence: Evidence, height: int, width: int) -> np.ndarray:
    """Each patch's share spread evenly over its pixels, so the map sums to the shares."""
    limits = np.array([width, height])
    starts = np.floor(evidence.boxes[:, :2] * limits).clip(0, limits - 1).astype(int)
    ends = np.ceil(evidence.boxes[:, 2:] * limits).clip(starts + 1, limits).astype(int)
    density = evidence.shares / (ends - starts).prod(axis=1)
    # A box is marked at its four corners, and summing down and across fills it in.
    corners = np.zeros((height + 1, width + 1))
    for rows, row_sign in ((starts[:, 1], 1), (ends[:, 1], -1)):
        for columns, column_sign in ((starts[:, 0], 1), (ends[:, 0], -1)):
            np.add.at(corners, (rows, columns), row_sign * column_sign * density)
    return corners.cumsum(axis=0).cumsum(axis=1)[:height, :width]
