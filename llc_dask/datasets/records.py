"""The cells of a table, whether it is CSV, JSON, JSON Lines, Parquet or a plain list."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ..errors import UserError
from ..storage.location import FileInfo, Location
from ..storage.ranges import open_ranges
from ..storage.tables import unescape
from .boxes import coco_boxes
from .columns import GROUP_COLUMNS, LABEL_COLUMNS, PATH_COLUMNS, column_key
from .files import IMAGE_SUFFIXES, has_image_suffix

_SEPARATORS = ",;\t| "
_HEADER_WITHIN_LINES = 21
_EXPLICIT = {*LABEL_COLUMNS, *GROUP_COLUMNS, "split", "x"}
_COCO_KEYS = ("images", "file_name", "categories")
_JSON_FORMS = "Give an array of objects, or one object a line, each with a path and a label."
_PATH_THEN_LABEL = re.compile(
    rf"(.*?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))(?:[\s,;]+(.*))?", re.IGNORECASE
)


class Records(NamedTuple):
    header: list[str]
    lines: list[int]  # where each row is in the file
    rows: list[list[str]]  # each as long as the header
    values: Sequence[dict[str, Any]] = ()  # each row with its types, where the format has any


class TableFault(UserError):
    """A table that cannot be used. It is explicit if its header speaks of labels or the split."""

    def __init__(self, message: str, header: Iterable[str]) -> None:
        super().__init__(message)
        self.headings = set(map(column_key, header))
        self.is_explicit = not _EXPLICIT.isdisjoint(self.headings)


class NotATable(TableFault):
    """No rows can be made out. It is suspect if it names images, or has been emptied."""

    def __init__(self, message: str, text: str) -> None:
        self.is_suspect = not text.strip() or any(one in text.lower() for one in IMAGE_SUFFIXES)
        super().__init__(message, re.findall(r'"(\w+)":', text) * self.is_suspect)


def read_records(table: Location, name: str) -> Records:
    """Read the table that users know as `name`, whose extension tells its format."""
    try:
        if name.lower().endswith(".parquet"):
            return _from_parquet(name, table)
        data = table.read_bytes()
        return _parsed(name, data.decode("utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read {name}: {error.strerror or error}.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
    # Only its ASCII is looked at, to tell whether it is about the images at all.
    fault = f'{name}, line {line}: not UTF-8. Save it as "CSV UTF-8".'
    text = data.decode("ascii", "ignore").replace("\0", "")
    if found := _find_header(name, text):
        raise TableFault(fault, found[2])
    raise NotATable(fault, text)


def _from_parquet(name: str, table: Location) -> Records:
    from . import parquet  # pyarrow is slow to import

    size = (table.info() or FileInfo(0, "")).size
    try:
        with open_ranges(table, size, 1) as file, parquet.opened(file) as opened:
            if parquet.image_column(opened):
                raise UserError("it is a shard of images, and there are other images beside it")
            return records_of(dict(enumerate(parquet.rows_of(opened), start=1)))
    except UserError as error:
        raise NotATable(f"Cannot read {name} as a table: {error}.", ".jpg") from None


def _parsed(name: str, text: str) -> Records:
    if name.lower().endswith((".json", ".jsonl", ".ndjson")):
        return _from_json(name, text)
    if found := _find_header(name, text):
        return _from_csv(name, text, *found)
    if not name.lower().endswith((".csv", ".tsv")):
        return _from_list(text)
    for separator in _SEPARATORS:
        _, cells = next((r for r in _csv_rows(name, text, separator) if any(r[1])), (0, [""]))
        if has_image_suffix(cells[0]) and not re.search("[,;\t]", cells[0]):
            return _from_csv(name, text, separator, 0, _default_header(len(cells)))
    first_line = text.strip().partition("\n")[0].strip()[:80]
    fault = f"{name} needs a header row with path and label, but starts with {first_line!r}."
    raise NotATable(fault, text)


def _find_header(name: str, text: str) -> tuple[str, int, list[str]] | None:
    """The separator, line and cells of the first row among those that look most like a header."""
    start = "".join(islice(io.StringIO(text, newline=""), _HEADER_WITHIN_LINES + 1))
    best, best_score = None, (0, False)
    for separator in _SEPARATORS:
        rows = [row for row in _csv_rows(name, start, separator) if any(row[1])]
        for (line, cells), (_, below) in zip(rows, [*rows[1:], (0, [])], strict=False):
            if any(map(has_image_suffix, cells)):
                break
            keys = set(map(column_key, cells))
            has_path, has_label = bool(keys & set(PATH_COLUMNS)), bool(keys & set(LABEL_COLUMNS))
            if separator == " " and not (has_path and has_label and len(cells) == len(below)):
                continue
            above_images = len(cells) == len(below) > 1 and any(map(has_image_suffix, below))
            # A comment above a list may use the same words as a header.
            if cells[0].startswith("#") and len(cells) != len(below):
                continue
            score = (2 * has_path + has_label + above_images, len(cells) > 1)
            if (has_path or above_images) and score > best_score:
                best, best_score = (separator, line, cells), score
    return best


def _from_csv(name: str, text: str, separator: str, header_line: int, header: list[str]) -> Records:
    records = Records(header, [], [])
    lowered = [cell.lower() for cell in header]
    for line, cells in _csv_rows(name, text, separator):
        if line <= header_line or not any(cells) or [cell.lower() for cell in cells] == lowered:
            continue
        if any(cells[len(header) :]):
            raise TableFault(
                f"{name}, line {line}: {len(cells)} cells under {len(header)} columns. "
                "Put quotes around a name that holds the separator.",
                header,
            )
        records.lines.append(line)
        records.rows.append([*map(unescape, cells), *[""] * len(header)][: len(header)])
    return records


def _csv_rows(name: str, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise NotATable(f"{name}, line {reader.line_num}: {error}.", text) from None


def _from_list(text: str) -> Records:
    """Lines of `path` or `path label`, where both may hold spaces."""
    stripped = enumerate(map(str.strip, text.splitlines()), start=1)
    lines = {number: line for number, line in stripped if line and not line.startswith("#")}
    all_in_folders = all("/" in line for line in lines.values())
    rows = []
    for line in lines.values():
        if match := _PATH_THEN_LABEL.fullmatch(line):
            path, label = match[1], match[2] or ""
        else:
            start = line.rfind("/") + 1 if all_in_folders else 0
            name, *rest = re.split(r"[\s,;]+", line[start:], maxsplit=1)
            path, label = line[:start] + name, "".join(rest)
        # Further numbers after a class's number are further columns.
        rows.append([path, *(label.split() if re.fullmatch(r"[-\d.\s]*", label) else [label])])
    width = max(map(len, rows), default=1)
    padded = [row + [""] * (width - len(row)) for row in rows]
    return Records(_default_header(width), list(lines), padded)


def _default_header(width: int) -> list[str]:
    return ["path", *(f"column {number}" for number in range(2, width + 1))]


def _from_json(name: str, text: str) -> Records:
    is_coco = text.lstrip().startswith("{") and all(f'"{key}"' in text for key in _COCO_KEYS)
    is_array = is_coco or text.lstrip().startswith("[")
    numbered = [(1, text)] if is_array else enumerate(re.split(r"\r\n?|\n", text), start=1)
    items: dict[int, Any] = {}
    for line, part in numbered:
        try:
            items |= {line: json.loads(part)} if part.strip() else {}
        except json.JSONDecodeError as error:
            fault = f"{name}, line {line + error.lineno - 1}: {error.msg}."
            raise NotATable(f"{fault} {_JSON_FORMS}", text) from None
    if is_array:
        items = dict(enumerate(coco_boxes(name, items[1]) if is_coco else items[1], start=1))
    # A lone object with no path is some other kind of document.
    if not all(isinstance(item, dict) for item in items.values()) or (
        len(items) == 1 and {*PATH_COLUMNS, "data"}.isdisjoint(map(column_key, items[min(items)]))
    ):
        raise NotATable(f"{name} is no table. {_JSON_FORMS}", text)
    return records_of({line: _flattened(item) for line, item in items.items()})


def records_of(items: dict[int, dict[str, Any]]) -> Records:
    """From an object for each line."""
    objects = items.values()
    header = list(dict.fromkeys(key for item in objects for key in item))
    rows = [[as_cell(item.get(key)) for key in header] for item in objects]
    return Records(header, list(items), rows, list(objects))


def _flattened(item: dict[str, Any]) -> dict[str, Any]:
    """Label Studio's full export nests the path in `data`, and the label in `annotations`."""
    if not (isinstance(item.get("data"), dict) and isinstance(item.get("annotations"), list)):
        return item
    choices = {
        choice
        for annotation in item["annotations"]
        for result in annotation.get("result", [])
        for choice in result.get("value", {}).get("choices", [])
    }
    return item["data"] | {"choice": sorted(choices) or None}  # or the task was skipped


def as_cell(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, dict) and "path" in value:  # Hugging Face's image feature
        value = value["path"]
    if value is None:
        return ""
    return (
        value.strip()
        if isinstance(value, str)
        else json.dumps(value, ensure_ascii=False, default=str)
    )
