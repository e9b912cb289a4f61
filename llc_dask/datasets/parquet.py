"""Parquet, as a table of labels or as a shard that holds the images too.

Hugging Face writes an image as its `bytes` and its `path`, and a class as a number whose name is in
the file's metadata.
"""

import io
import json
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from ..errors import UserError, first_line
from .columns import LABEL_COLUMNS, column_key
from .files import MAX_FILE_BYTES, TOO_LARGE, has_image_suffix
from .unpacking import Member

Fields = dict[str, Any]
_ROWS_AT_ONCE = 256


@contextmanager
def opened(file: IO[bytes]) -> Iterator[pq.ParquetFile]:
    """Meanwhile damage is a `UserError` that only names it."""
    try:
        yield pq.ParquetFile(file, page_checksum_verification=True)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise UserError(first_line(error).rstrip(".")) from None


def image_column(parquet: pq.ParquetFile) -> str | None:
    columns = [field.name for field in parquet.schema_arrow if _holds_bytes(field.type)]
    return min(columns, key=lambda name: not name.lower().startswith(("im", "jp")), default=None)


def rows_of(parquet: pq.ParquetFile, columns: list[str] | None = None) -> Iterator[Fields]:
    """With classes by name. A lone column of classes is the label, whatever it is called."""
    names = _class_names(parquet.schema_arrow)
    is_labelled = any(column_key(name) in LABEL_COLUMNS for name in parquet.schema_arrow.names)
    for batch in parquet.iter_batches(_ROWS_AT_ONCE, columns=columns, use_threads=False):
        for row in batch.to_pylist():
            for column in names.keys() & row.keys():
                heading = column if is_labelled or len(names) > 1 else "label"
                row[heading] = _named(row.pop(column), names[column])
            yield row


def examples_in(file: IO[bytes]) -> Iterator[tuple[Member, Fields]]:
    """Each row's image, and its other cells. A file with no images has none."""
    with opened(file) as parquet:
        if (column := image_column(parquet)) is None:
            return
        others = [field.name for field in parquet.schema_arrow if not _holds_bytes(field.type)]
        taken = set[str]()
        for number, row in enumerate(rows_of(parquet, [column, *others])):
            cell = row.pop(column)
            data, path = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, "")
            name = posixpath.basename((path or "").replace("\\", "/"))
            if not has_image_suffix(name):
                name = f"{number:06}{_suffix_of(data or b'')}"
            while name in taken:  # two classes may each have had a 1.jpg
                name = f"{number:06}-{name}"
            taken.add(name)
            problem = TOO_LARGE * (len(data) > MAX_FILE_BYTES) if data else "its row has no bytes"
            yield Member(name, b"" if problem else data, problem), row


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    names = {}
    with suppress(KeyError, TypeError, ValueError, AttributeError):  # others write no such metadata
        for column, feature in json.loads(schema.metadata[b"huggingface"])["info"][
            "features"
        ].items():
            # A list of classes has been written in both of these ways.
            inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if inner.get("_type") == "ClassLabel":
                names[column] = inner["names"]
    return names


def _named(cell: Any, names: list[str]) -> Any:
    """An image whose class is withheld has -1."""
    if isinstance(cell, list):
        return [_named(one, names) for one in cell]
    if not isinstance(cell, int) or cell >= len(names):
        return cell
    return names[cell] if cell >= 0 else None


def _suffix_of(data: bytes) -> str:
    with suppress(OSError, ValueError, Image.DecompressionBombError):
        suffix = f".{Image.open(io.BytesIO(data)).format}".lower()
        return suffix if has_image_suffix(suffix) and suffix != ".jpeg" else ".jpg"
    return ".jpg"
