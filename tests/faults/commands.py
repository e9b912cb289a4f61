"""The commands that the fault campaign strikes, and how each one's result is read."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import zarr

from llc_dask.errors import UserError
from llc_dask.formats.index_folder import Index
from llc_dask.storage.location import Location
from tests.support import SMALL_DEFAULT_FLAGS, without_origin

Result = tuple[object, ...]  # its parts, each None if it cannot be opened


@dataclass(frozen=True)
class Command:
    name: str
    target: str  # its --out, and then its cache, below the site's `out`
    cache: str
    read: Callable[[Path], Result]
    is_withdrawn: bool = False  # whether a result cannot be opened while it is replaced

    def arguments(self, model: Path, images: Path, out: Path) -> list:
        given = {"run": [images, *SMALL_DEFAULT_FLAGS], "index": [images, "--model", model]}
        return [self.name, *given.get(self.name, [model, images]), "--out", out / self.target]


def files_of(*names: str) -> Callable[[Path], Result]:
    return lambda out: tuple(
        p.read_bytes() if p.exists() else None for p in map(out.joinpath, names)
    )


def table_in(out: Path) -> Result:
    """Without the stamps, which differ between copies of the images."""
    return (without_origin((out / "p.csv").read_text()) if (out / "p.csv").exists() else None,)


def export_in(out: Path) -> Result:
    try:
        group = zarr.open_group(out / "f.zarr", mode="r")
        return ((group["paths"][:].tolist(), group["features"][:].tobytes()),)
    except (KeyError, FileNotFoundError):
        return (None,)


def index_in(out: Path) -> Result:
    try:
        index = Index.open(Location.of(out))
        rows = [
            (image.path, levels.tobytes())
            for block in index.manifest.blocks
            for image, levels in zip(index.images(block), index.levels(block), strict=True)
        ]
        return ((index.embedding.dimension, index.reduction.axes.tobytes(), sorted(rows)),)
    except UserError:
        return (None,)


COMMANDS = [
    Command("run", "", "cache", files_of("predictions.csv", "model.npz", "scores.npz")),
    Command("encode", "f.zarr", "f.zarr.partial", export_in, is_withdrawn=True),
    Command("predict", "p.csv", "p.csv.partial", table_in),
    Command("index", "", "cache", index_in),
]
