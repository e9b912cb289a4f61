"""The table of `predict`, as CSV, JSON Lines or Parquet."""

import csv
import io
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from ..decoding.regions import Region
from ..errors import UserError
from ..storage.location import Location
from ..storage.outputs import not_ours
from ..storage.ranges import open_ranges
from ..storage.tables import csv_bytes, unescape
from ..svm.novelty import NOVELTY_PLACES

Row = dict[str, Any]
SUFFIXES = (".csv", ".parquet", ".jsonl", ".ndjson", ".txt")
PLACES = {"score": 4, "probability": 4, "novelty": NOVELTY_PLACES}
ORIGIN = ("model", "model_date", "stamp")  # the columns that a file has after the printed ones
_FIRST = ("path", "predicted", "score", "error")
_ROWS_IN_A_GROUP = 50_000


def header_of(has_regions: bool) -> list[str]:
    return [*_FIRST, "probability", *Region._fields * has_regions, "novelty"]


def csv_lines(header: Sequence[str], rows: Iterable[Row]) -> bytes:
    return csv_bytes([], ([_as_text(row.get(name), name) for name in header] for row in rows))


def table_bytes(
    target: Location,
    header: Sequence[str],
    rows: Iterable[tuple[int, Row]],
    others: Mapping[str, Sequence],
) -> bytes:
    """The `rows` come with their image's number, which is its place in the columns of `others`."""
    columns: dict[str, Sequence] = {}
    for name, cells in others.items():
        heading = name
        while heading in (*header, *columns) or (heading != name and heading in others):
            heading = f"input_{heading}"
        columns[heading] = cells
    if _is_parquet(target):
        return _parquet_bytes(header, iter(rows), columns)
    whole = (
        {name: row.get(name) for name in header} | {name: columns[name][n] for name in columns}
        for n, row in rows
    )
    if _is_json(target):
        finite = ({k: None if _is_not_finite(v) else v for k, v in row.items()} for row in whole)
        return "".join(json.dumps(row, default=str) + "\n" for row in finite).encode()
    return csv_bytes([*header, *columns], []) + csv_lines([*header, *columns], whole)


def read_rows(table: Location) -> Iterator[Row]:
    """Its rows, if there is such a file. Anything there but a table of ours is refused."""
    if not (info := table.info()) and table.exists():
        raise not_ours(table)
    if not (info and info.size):
        return
    with open_ranges(table, info.size) as file:
        try:
            rows = _rows_in(table, file)
            first = next(rows, {})
            if tuple(first)[: len(_FIRST)] != _FIRST:
                raise not_ours(table)
        except (ValueError, TypeError, csv.Error):
            raise not_ours(table) from None
        yield first
        try:
            yield from rows
        except (ValueError, csv.Error) as error:
            raise UserError(f"{table} is damaged ({error}). Leave out --update.") from None


def _rows_in(table: Location, file: io.BufferedReader) -> Iterator[Row]:
    if _is_parquet(table):
        from ..datasets import parquet  # pyarrow is slow to import

        with parquet.opened(file) as opened:
            yield from parquet.rows_of(opened)
        return
    lines = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape", newline="")
    if _is_json(table):
        yield from (json.loads(line) for line in lines if line.strip())
    else:
        for row in csv.DictReader(lines, restval=""):
            yield {name: unescape(cell) for name, cell in row.items() if name is not None}


def _parquet_bytes(
    header: Sequence[str], rows: Iterator[tuple[int, Row]], others: Mapping[str, Sequence]
) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def column(cells: Sequence, kind: Any = None) -> Any:
        try:
            return pa.array(cells, kind)
        except (pa.ArrowException, UnicodeError, OverflowError):  # mixed types, or not UTF-8
            texts = (cell if cell is None else _as_utf8(_as_text(cell)) for cell in cells)
            return pa.array(texts, pa.string())

    kinds = dict.fromkeys(PLACES, pa.float64()) | dict.fromkeys(Region._fields, pa.int64())
    own = {name: kinds.get(name, pa.string()) for name in header}
    theirs = {name: column(cells) for name, cells in others.items()}
    schema = pa.schema(own | {name: cells.type for name, cells in theirs.items()})
    with pq.ParquetWriter(file := io.BytesIO(), schema) as writer:
        while some := list(islice(rows, _ROWS_IN_A_GROUP)):
            columns = [column([row.get(name) for _, row in some], own[name]) for name in own]
            columns += (cells.take([number for number, _ in some]) for cells in theirs.values())
            writer.write_table(pa.table(columns, schema=schema))
    return file.getvalue()


def _as_text(cell: Any, name: str = "") -> str:
    if isinstance(cell, float) and name in PLACES:
        return f"{cell:.{PLACES[name]}f}"
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return "" if cell is None else str(cell)


def _as_utf8(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _is_not_finite(cell: Any) -> bool:
    return isinstance(cell, float) and not math.isfinite(cell)


def _is_parquet(table: Location) -> bool:
    return table.name.lower().endswith(".parquet")


def _is_json(table: Location) -> bool:
    return table.name.lower().endswith((".jsonl", ".ndjson"))
