"""Features and codebooks for other programs: zarr groups and MATLAB files."""

import io
import json
import os
import warnings
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from ..cache.arrays import METADATA, chunk, metadata, written_by_zarr
from ..errors import UserError
from ..images.files import ImageFile
from ..method.model import Model
from ..storage.location import Location
from ..storage.outputs import not_ours

FORMAT, VERSION = "llc-dask features", 1
MAX_MATLAB_BYTES = 2**31 - 2**20  # of one variable, in the format that SciPy writes
_CHUNK_BYTES = 16 * 2**20
_MATLAB_HEADER = b"MATLAB 5.0 MAT-file, written by llc-dask"
_ARRAYS = ("features", "paths", "labels")
Row = tuple[ImageFile, np.ndarray]


def write_features_zarr(target: Location, rows: Iterable[Row], dimension: int) -> int:
    """Write a group of `features`, `paths` and `labels`, and return the number of rows.

    New files are written aside, so an earlier export stays whole until this one is complete.
    """
    earlier, attributes = _claim_group(target), {"format": FORMAT, "version": VERSION}
    aside = target / f".{os.urandom(8).hex()}.partial"
    chunk_rows = max(1, _CHUNK_BYTES // (4 * dimension))
    images: list[ImageFile] = []
    rows = iter(rows)
    try:
        while batch := list(islice(rows, chunk_rows)):
            block = np.zeros((chunk_rows, dimension), np.float32)  # the last one is padded
            block[: len(batch)] = [vector for _, vector in batch]
            (aside / f"features/c/{len(images) // chunk_rows}/0").write_bytes(chunk(block))
            images += [image for image, _ in batch]

        layout = metadata((len(images), dimension), np.dtype(np.float32), (chunk_rows, dimension))
        (aside / f"features/{METADATA}").write_bytes(layout)
        for name, texts in (
            ("paths", [i.path for i in images]),
            ("labels", [i.label for i in images]),
        ):
            for file, content in _text_files(texts).items():
                (aside / f"{name}/{file}").write_bytes(content)

        # Without their metadata the arrays do not open, so no reader sees two exports mixed.
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        (target / METADATA).write_bytes(json.dumps(group).encode())
        for path in sorted(earlier, key=lambda path: not path.endswith(METADATA)):
            (target / path).remove()
        for path in sorted(aside.files(), key=lambda path: path.endswith(METADATA)):
            (aside / path).move_to(target / path)
    finally:
        aside.remove_tree()
    return len(images)


def write_features_matlab(target: Location, rows: Iterable[Row], dimension: int, most: int) -> int:
    """The same as one MATLAB file; `most` is the number of rows to expect."""
    if 4 * dimension * most > MAX_MATLAB_BYTES:
        raise UserError("These features are over the 2 GB of a .mat file. Write them as .zarr.")
    check_replaceable(target, _MATLAB_HEADER)
    features, images = np.empty((most, dimension), np.float32), []
    for number, (image, vector) in enumerate(rows):
        features[number] = vector
        images.append(image)
    names = {"paths": [i.path for i in images], "labels": [i.label for i in images]}
    cells = {
        name: np.array([text.encode(errors="backslashreplace").decode() for text in texts], object)
        for name, texts in names.items()
    }
    _write_matlab(target, {"features": features[: len(images)], **cells})
    return len(images)


def write_codebook_matlab(target: Location, model: Model) -> None:
    """Words as the columns of `B`, as in the authors' release; further channels as `B2`, `B3`…"""
    check_replaceable(target, _MATLAB_HEADER)
    variables = {}
    for number, encoder in enumerate(model.encoders, start=1):
        suffix = str(number) * (number > 1)
        variables[f"B{suffix}"] = encoder.codebook.words.T.astype(np.float64)
        if projection := encoder.codebook.projection:
            variables |= {f"centre{suffix}": projection.mean, f"axes{suffix}": projection.axes}
    _write_matlab(target, variables)


def check_replaceable(target: Location, signature: bytes) -> None:
    """Refuse to replace a file that does not carry our `signature` near its start."""
    if not target.exists():
        target.parent.check_writable()
    elif not target.info() or signature not in target.read_bytes()[:4096]:
        raise not_ours(target)


def _write_matlab(target: Location, variables: Mapping[str, Any]) -> None:
    from scipy.io import savemat

    file = io.BytesIO()
    savemat(file, variables, oned_as="column")
    file.seek(0)
    file.write(_MATLAB_HEADER.ljust(116))  # the format's free text
    target.write_bytes(file.getbuffer())


def _claim_group(target: Location) -> list[str]:
    """The files of an earlier export in `target`, which must hold no one else's data."""
    present = [path for path in target.files() if not path.startswith(".")]
    if target.info() or (present and not _is_our_export(target)):
        raise not_ours(target)
    target.check_writable()
    chunks = tuple(f"{name}/c/" for name in _ARRAYS)
    layouts = {f"{name}/{METADATA}" for name in _ARRAYS}
    return [
        path
        for path in present
        if path in layouts or (path.startswith(chunks) and path.rpartition("/")[2].isdigit())
    ]


def _is_our_export(target: Location) -> bool:
    try:
        return json.loads((target / METADATA).read_bytes())["attributes"]["format"] == FORMAT
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return False


def _text_files(texts: list[str]) -> dict[str, bytes]:
    """zarr's usual strings are UTF-8; a name that is not needs the fixed-width kind."""
    try:
        return written_by_zarr(np.array(texts, np.dtypes.StringDType()))
    except (UnicodeEncodeError, TypeError):
        with warnings.catch_warnings(action="ignore"):  # that only Python's zarr may read it
            return written_by_zarr(np.array(texts, np.str_))
