"""An image beside the map of its tiles' answers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import cv2
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .explanation import SIGNATURE
from .figures import drawing, figure_label, saved
from .rendering import readable

_COLOURS = np.delete(colormaps["tab10"](range(10)), 7, axis=0)  # grey is for the other classes
_GREY, _OPACITY = (0.5, 0.5, 0.5, 1), 0.65


def class_map(
    pixels: np.ndarray,
    tiles: np.ndarray,
    classes: Sequence[str],
    winners: np.ndarray,
    strengths: np.ndarray,
    kind: str,
) -> bytes:
    """Each tile in its winner's colour, as strongly as it is likely. A blank one has strength 0."""
    counts = np.bincount(winners[strengths > 0], minlength=len(classes))
    named = [n for n in np.argsort(-counts, kind="stable")[: len(_COLOURS)] if counts[n]]
    palette = np.tile(_GREY, (len(classes), 1))
    palette[named] = _COLOURS[: len(named)]
    names = [figure_label(classes[n], n + 1, needs_fonts=kind != "svg") for n in named]
    entries = [
        (f"{name} ({counts[n]:,})", palette[n]) for name, n in zip(names, named, strict=True)
    ]
    if others := counts.sum() - counts[named].sum():
        entries.append((f"other classes ({others:,})", _GREY))

    colours = palette[winners]
    colours[:, 3] = _OPACITY * strengths
    with _beside(pixels, tiles, names) as (figure, mapped):
        _fill(mapped, tiles, colours)
        # Given apart, since a label that starts with an underscore would be left out.
        handles, labels = [Patch(color=one) for _, one in entries], [text for text, _ in entries]
        figure.legend(handles, labels, title="Class (tiles)", loc="outside right upper")
        return saved(figure, kind, SIGNATURE)


def value_map(
    pixels: np.ndarray, tiles: np.ndarray, title: str, values: np.ndarray, least: float, kind: str
) -> bytes:
    """Each tile's value in red, from `least` to 1."""
    with _beside(pixels, tiles, [title]) as (figure, mapped):
        cells = _fill(mapped, tiles, values, cmap="Reds", vmin=least, vmax=1, alpha=_OPACITY)
        figure.colorbar(cells, ax=mapped, label=readable(title))
        return saved(figure, kind, SIGNATURE)


@contextmanager
def _beside(
    pixels: np.ndarray, tiles: np.ndarray, names: Sequence[str]
) -> Iterator[tuple[Figure, Axes]]:
    width, height = tiles[-1, :2] + tiles[-1, 2:]
    with drawing(names, (11, 0.8 + 4.2 * np.clip(height / width, 0.6, 1.3))) as figure:
        figure.set_layout_engine("constrained")
        plain, mapped = figure.subplots(1, 2, sharex=True, sharey=True)
        grey, extent = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (0, width, height, 0)
        plain.imshow(pixels, extent=extent)
        mapped.imshow(grey, "gray", extent=extent, vmin=0, vmax=255)
        yield figure, mapped


def _fill(axes: Axes, tiles: np.ndarray, values: np.ndarray, **style: Any) -> QuadMesh:
    """Where tiles overlap, a point shows the one whose centre is nearest."""
    edges = []
    for starts, side in ((np.unique(tiles[:, n]), tiles[0, n + 2]) for n in (0, 1)):
        edges.append([0, *(starts[:-1] + starts[1:] + side) / 2, starts[-1] + side])
    grid = values.reshape(len(edges[1]) - 1, len(edges[0]) - 1, *values.shape[1:])
    return axes.pcolormesh(*edges, grid, rasterized=True, **style)
