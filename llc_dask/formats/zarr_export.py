"""Features for other programs, as a zarr group that xarray and Dask open.

zarr makes its files in memory. `Location` then writes them, atomically and with retries.
"""

import json
import warnings
from collections.abc import Sequence

import numpy as np
import zarr
from zarr.buffer import cpu
from zarr.codecs import Crc32cCodec, ZstdCodec

from ..datasets.files import ImageFile
from ..storage.location import Location, write_many
from ..storage.markers import OUTPUT_MARKER
from ..storage.outputs import Output, not_ours

FORMAT, VERSION = "llc-dask features", 1
_METADATA = "zarr.json"
_ARRAYS = ("features", "paths", "labels")
_CHUNK_BYTES = 16 * 2**20


def check_target(target: Location) -> None:
    """Refuse a folder that holds anything but an earlier export."""
    present = any(not path.startswith(".") for path in target.files())
    if target.info() or (present and not _is_our_export(target)):
        raise not_ours(target)


def start_export(aside: Location, images: Sequence[ImageFile], dimension: int) -> int:
    """Write all but the features' chunks `aside`, and return how many rows those have."""
    files: dict = {}
    zarr.create_group(files, attributes={"format": FORMAT, "version": VERSION})
    texts = {"paths": [i.path for i in images], "labels": [i.label for i in images]}
    with warnings.catch_warnings(action="ignore"):  # that only Python may read fixed-width text
        for name, values in texts.items():
            zarr.create_array(files, name=name, data=_text(values), dimension_names=["image"])
    rows = _features_in(files, len(images), dimension).chunks[0]
    write_many((aside / name, data.to_bytes()) for name, data in files.items())
    return rows


def write_chunk(aside: Location, images: int, features: np.ndarray, number: np.ndarray) -> None:
    """One task writes one whole chunk: two that shared one would lose rows."""
    files: dict = {}
    _features_in(files, images, features.shape[1]).blocks[number.item()] = features
    name = f"features/c/{number.item()}/0"
    (aside / name).write_bytes(files[name].to_bytes())


def finish_export(aside: Location, output: Output) -> None:
    """Put the arrays in place. Until now, an earlier export has stayed whole.

    The group's attributes mark it as ours. zarr would warn of a marker file among its arrays.
    """
    check_target(target := output.folder)
    # An array opens only while it has its metadata, so no reader sees two exports mixed.
    layouts = [f"{name}/{_METADATA}" for name in _ARRAYS]
    output.swap(
        {_METADATA: aside / _METADATA},
        dict.fromkeys([*layouts, OUTPUT_MARKER]),
        dict.fromkeys(filter(_is_chunk, target.files())),
        {path: aside / path for path in filter(_is_chunk, aside.files())},
        {path: aside / path for path in layouts},
    )
    # xarray warns of a group that is not consolidated, and zarr that this is not yet a standard.
    names = (path for path in target.files() if path.rpartition("/")[2] == _METADATA)
    files: dict = {name: cpu.Buffer.from_bytes((target / name).read_bytes()) for name in names}
    with warnings.catch_warnings(action="ignore"):
        zarr.consolidate_metadata(files)
    (target / _METADATA).write_bytes(files[_METADATA].to_bytes())


def _features_in(files: dict, images: int, dimension: int) -> zarr.Array:
    return zarr.create_array(
        files,
        name="features",
        shape=(images, dimension),
        chunks=(min(images, max(1, _CHUNK_BYTES // (4 * dimension))), dimension),
        dtype=np.float32,
        compressors=[ZstdCodec(level=1), Crc32cCodec()],
        dimension_names=["image", "feature"],
        config={"write_empty_chunks": True},
    )


def _is_chunk(path: str) -> bool:
    name, *rest = path.split("/")
    return name in _ARRAYS and rest[:1] == ["c"] and rest[-1].isdigit()


def _is_our_export(target: Location) -> bool:
    try:
        return json.loads((target / _METADATA).read_bytes())["attributes"]["format"] == FORMAT
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return False


def _text(values: list[str]) -> np.ndarray:
    """zarr's usual strings are UTF-8; a name that is not needs the fixed-width kind."""
    try:
        return np.array(values, np.dtypes.StringDType())
    except (UnicodeEncodeError, TypeError):
        return np.array(values, np.str_)
