"""Images named, and labelled, by the rows of a CSV table."""

import csv
import io
import posixpath
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from llc_dask.errors import UserError
from llc_dask.images.files import Contents, ImageFile, Side, image_file
from llc_dask.images.layout import TEST_NAMES, TRAIN_NAMES, VALIDATION_NAMES
from llc_dask.storage.location import FileInfo, Location
from llc_dask.storage.tables import unescape

TABLE_SUFFIXES = (".csv", ".tsv")


class _Row(NamedTuple):
    line: int
    path: str
    label: str
    split: str


def table_contents(table: Location, *, labelled: bool) -> Contents:
    """The images of a table's rows. Unless `labelled`, only the column `path` is needed."""
    rows = _distinct(table, list(_rows(table, ("path", "label") if labelled else ("path",))))
    contents = Contents()
    sides = _sides(table, rows, contents.notes) if labelled else {}
    # On S3, one listing is far cheaper than a request for each row.
    listed = table.parent.files() if table.url.startswith("s3://") else {}
    for row in rows:
        if labelled and not row.label:
            raise UserError(f"{table}, line {row.line}: {row.path} has no label.")
        if sides and row.split not in sides:
            contents.ignored += 1
            continue
        image = _look_up(row.path, table.parent, listed)
        contents.images.append(image.placed(row.path, row.label, sides.get(row.split)))
    return contents


def _rows(table: Location, required: tuple[str, ...]) -> Iterator[_Row]:
    header, records = _header_and_records(table, required)
    for name in ("path", "label", "split"):
        if header.count(name) > 1:
            raise UserError(f"{table} has {header.count(name)} columns named {name}; keep one.")
    for line, cells in records:
        if not any(cells) or [cell.lower() for cell in cells] == header:
            continue
        if any(cells[len(header) :]):
            raise UserError(
                f"{table}, line {line}: {len(cells)} cells under {len(header)} columns. "
                "Put quotes around a name that holds the separator."
            )
        row = dict(zip(header, map(unescape, cells), strict=False))
        if any("\n" in row.get(name, "") for name in ("path", "label", "split")):
            raise UserError(f"{table}, line {line}: a cell spans lines. Is a quote left open?")
        if not row.get("path"):
            raise UserError(f"{table}, line {line}: the path is missing.")
        path = row["path"].replace("\\", "/")
        path = str(Location.of(path)) if "://" in path else posixpath.normpath(path)
        yield _Row(line, path, row.get("label", ""), row.get("split", "").lower())


def _header_and_records(
    table: Location, required: tuple[str, ...]
) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The first row with the required columns, under the separator that yields one."""
    try:
        text = table.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f'{table}, line {line}: not UTF-8. Save it as "CSV UTF-8".') from None
    except OSError as error:
        raise UserError(f"Cannot read {table}: {error.strerror or error}.") from None
    for separator in ",;\t|":
        records = _records(table, text, separator)
        for line, cells in records:
            header = [cell.lower() for cell in cells]
            if set(required) <= set(header):
                return header, records
            if line > 20:
                break
    first_line = text.strip().partition("\n")[0].strip()[:80]
    raise UserError(
        f"{table} needs a header row with {' and '.join(required)}, but starts with {first_line!r}."
    )


def _records(table: Location, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise UserError(f"{table}, line {reader.line_num}: {error}.") from None


def _distinct(table: Location, rows: list[_Row]) -> list[_Row]:
    first_rows: dict[str, _Row] = {}
    for row in rows:
        first = first_rows.setdefault(row.path, row)
        if (first.label, first.split) != (row.label, row.split):
            raise UserError(
                f"{table}, lines {first.line} and {row.line}: {row.path} is given twice, "
                "with different labels or splits."
            )
    return list(first_rows.values())


def _sides(table: Location, rows: list[_Row], notes: list[str]) -> dict[str, Side]:
    """The side that each value of the column `split` stands for; empty if it has no values."""
    values = {row.split for row in rows}
    if not any(values):
        return {}
    for row in rows:
        if row.split not in TRAIN_NAMES + TEST_NAMES + VALIDATION_NAMES:
            raise UserError(
                f"{table}, line {row.line}: split must be train, test or val, not {row.split!r}."
            )
    notes.append("The table's column split is taken as the split.")
    has_test = not values.isdisjoint(TEST_NAMES)
    if has_test and (unused := sum(row.split in VALIDATION_NAMES for row in rows)):
        notes.append(f"Left out the validation rows ({unused}), since there are test rows.")
    sides: dict[str, Side] = dict.fromkeys(TRAIN_NAMES, "train")
    sides.update(dict.fromkeys(TEST_NAMES if has_test else VALIDATION_NAMES, "test"))
    return sides


def _look_up(path: str, folder: Location, listed: dict[str, FileInfo]) -> ImageFile:
    # macOS stores accents decomposed, and people type them composed.
    spellings = path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)
    for spelling in dict.fromkeys(spellings):
        location = _resolve(spelling, folder)
        if info := listed.get(spelling) or location.info():
            return image_file(path, location, info)
    return image_file(path, _resolve(path, folder), "no such file")


def _resolve(path: str, folder: Location) -> Location:
    if "://" in path or path.startswith(("/", "~/")) or path[1:3] == ":/":
        return Location.of(path)
    while path.startswith("../"):
        folder, path = folder.parent, path[3:]
    return folder / path
