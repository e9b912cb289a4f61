"""Which columns of a table give the path, the label, the split and the group."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from typing import Literal

from ..decoding.regions import Region
from ..errors import UserError
from .boxes import CORNERS
from .files import has_image_suffix, some_of
from .multilabel import merged, without_lists
from .names import Role, side_name

Columns = dict[str, Sequence[str]]  # the cells under each heading
LabelKind = Literal["headed", "headless", "guessed", ""]  # how sure a table's labels are

# Headings without case or punctuation, the surest first.
PATH_COLUMNS = (
    *("path", "filepath", "filepaths", "imagepath", "imgpath", "paths", "filename", "filenames"),
    *("fname", "file", "imagefile", "imagefilename", "image", "images", "img", "imagename"),
    *("imgname", "imageid", "imgid", "imageindex", "isicid", "fileid", "idcode", "imageurl"),
    *("url", "name", "id"),
)
LABEL_COLUMNS = (
    *("label", "labels", "labelname", "class", "classes", "classname", "category", "categoryname"),
    *("choice", "breed", "species", "diagnosis", "dx", "tag", "tags", "target", "level"),
    *("labelid", "classid", "classindex", "categoryid"),
)
GROUP_COLUMNS = ("group", "groups", "groupid")
_BOX_COLUMNS = ("xmin", "x1", "bboxx1", "bbox", "boxes")
_SPLIT_COLUMNS = ("split", "set", "subset", "partition", "usage", "phase", "dataset")
# The side of a row that says yes, and of one that says no.
_FLAG_COLUMNS: dict[str, tuple[Role, Role]] = {
    **dict.fromkeys(("isvalid", "isval", "isvalidation"), ("val", "train")),
    **dict.fromkeys(("istrain", "istraining", "istrainingimage"), ("train", "test")),
    "istest": ("test", "train"),
}
_REGION_COLUMNS = (["x"], ["y"], ["width", "w"], ["height", "h"])
_CORNER_COLUMNS = (CORNERS, ("x1", "y1", "x2", "y2"), ("bboxx1", "bboxy1", "bboxx2", "bboxy2"))
_NUMBER = re.compile(r"[-+]?\d{1,9}([.,]\d*)?([eE][-+]?0?\d)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_NO_FRACTIONS = "Give pixels, and not fractions."
_NO_VALUE = {"", "na", "nan", "n/a", "#n/a", "<na>", "null", "none", "unknown", "-", "?"}
_YES, _NO = {"true", "1", "1.0", "yes"}, {"false", "0", "0.0", "no"}
_NEVER_LABELS = {"", "unnamed0", "index", "fold", "kfold", "group", "width", "height", "size"}
_NEVER_LABELS |= {"caption", "text", "note", "notes", "date", "predicted", *PATH_COLUMNS}


def column_key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def path_column(table: str, columns: Columns) -> str:
    """File names beat ids, which a table may have as well."""
    known = _among(columns, PATH_COLUMNS)
    of_files = [
        heading
        for heading in [*known, *columns]
        if any(map(has_image_suffix, columns[heading][:20])) and "mask" not in heading.lower()
    ]
    for heading in [*_among(columns, ["path"]), *of_files, *known]:
        return heading
    raise UserError(f"{table} needs a column named path, but has {some_of(columns, 10)}.")


def take_roles(
    table: str, columns: Columns, lines: list[int]
) -> tuple[str, Sequence[Role | None]] | None:
    """Remove the column that gives the split, and return its heading and each row's side."""
    for heading in dict.fromkeys([*_among(columns, [*_SPLIT_COLUMNS, *_FLAG_COLUMNS]), *columns]):
        key, cells = column_key(heading), columns[heading]
        if key in LABEL_COLUMNS or not any(cells):
            continue
        is_named = key in _SPLIT_COLUMNS or key in _FLAG_COLUMNS
        if not (is_named or _role(key, cells[0])):
            continue
        roles = {cell: _role(key, cell) for cell in set(cells)}
        found = set(roles.values())
        is_sure = key == "split" or key in _FLAG_COLUMNS or (is_named and "train" in found)
        if not is_sure and (None in found or "train" not in found or len(found) < 2):
            continue
        for line, cell in zip(lines, cells, strict=True):
            if not roles[cell]:
                allowed = "true or false" if key in _FLAG_COLUMNS else "train, test or val"
                raise UserError(f"{table}, line {line}: {heading} must be {allowed}, not {cell!r}.")
        return heading, [roles[cell] for cell in columns.pop(heading)]
    return None


def take_groups(columns: Columns) -> Sequence[str] | None:
    """Remove the column that gives the groups, and return each row's."""
    for heading in _among(columns, GROUP_COLUMNS):
        return [
            "" if cell.lower() in _NO_VALUE else cell.removesuffix(".0")
            for cell in columns.pop(heading)
        ]
    return None


def take_regions(table: str, columns: Columns, lines: list[int]) -> list[Region | None] | None:
    """Remove the columns that give the regions, and return each row's. An empty one is none."""
    headings = [_among(columns, names)[:1] for names in _REGION_COLUMNS]
    if not all(headings[:2]) or not any(headings[2:]):  # a size alone, or a place alone
        return None
    if not all(headings):
        raise UserError(f"A region needs x, y, width and height, and {table} has only three.")
    regions: list[Region | None] = []
    for place, numbers in _pixels(table, columns, [one for (one,) in headings], lines):
        if numbers and (min(numbers[2:]) < 1 or max(numbers[2:]) == 1):
            raise UserError(
                f"{place}: the region is {numbers[2]:g} × {numbers[3]:g}. {_NO_FRACTIONS}"
            )
        regions.append(Region(*map(round, numbers)) if numbers else None)
    return regions


def take_boxes(table: str, columns: Columns, lines: list[int]) -> list[Region | None] | None:
    """The same, from the columns of two corners. A box may have no area."""
    headings = next((its for keys in _CORNER_COLUMNS if len(its := _among(columns, keys)) == 4), [])
    rows = _pixels(table, columns, headings, lines) if headings else []
    if not any(numbers for _, numbers in rows):
        return None
    if max(max(numbers) for _, numbers in rows if numbers) < 2:
        raise UserError(f"No box of {table} reaches past the first pixel. {_NO_FRACTIONS}")

    def box(x1: int, y1: int, x2: int, y2: int) -> Region:
        return Region(min(x1, x2), min(y1, y2), abs(x2 - x1), abs(y2 - y1))  # drawn either way

    return [box(*map(round, numbers)) if numbers else None for _, numbers in rows]


def _pixels(
    table: str, columns: Columns, headings: Sequence[str], lines: list[int]
) -> list[tuple[str, list[float]]]:
    """Remove some columns, and return each row's place and numbers. An empty row has none."""
    rows = list(zip(*(columns.pop(heading) for heading in headings), strict=True))
    # 1.248 and 1,248 have decimals only if another number shows that mark to be a decimal one.
    plain = {cell for row in rows for cell in row if not _MAYBE_THOUSANDS.fullmatch(cell)}
    marks = {mark for mark in ".," if any(mark in cell for cell in plain)}

    def number(place: str, cell: str) -> float:
        if (_MAYBE_THOUSANDS.fullmatch(cell) and cell[-4] not in marks) or not _NUMBER.fullmatch(
            cell
        ):
            raise UserError(
                f"{place}: {', '.join(headings[:3])} and {headings[3]} must be numbers of pixels, "
                f"with nothing that may separate thousands, and not {cell!r}."
            )
        return float(cell.replace(",", "."))

    places = (f"{table}, line {line}" for line in lines)
    return [
        (place, [] if {*map(str.lower, row)} <= _NO_VALUE else [number(place, c) for c in row])
        for place, row in zip(places, rows, strict=True)
    ]


def has_unread_boxes(columns: Columns) -> bool:
    return bool(_among(columns, _BOX_COLUMNS))


def take_labels(
    table: str, columns: Columns, lines: list[int], notes: list[str], may_guess: bool
) -> tuple[LabelKind, Sequence[str]]:
    """Remove the columns that give the labels, and return each row's. It may be empty."""
    kind, cells = _take_label_cells(table, columns, lines, notes, may_guess)
    return kind, without_lists(table, cells, lines)


def _take_label_cells(
    table: str, columns: Columns, lines: list[int], notes: list[str], may_guess: bool
) -> tuple[LabelKind, Sequence[str]]:
    known = [heading for heading in _among(columns, LABEL_COLUMNS) if any(columns[heading])]
    if known := known or _among(columns, ["label", "labels"]):
        first = known[0]
        rivals = [other for other in known if not _same_classes(columns[first], columns[other])]
        if rivals and column_key(first) not in ("label", "labels"):
            raise UserError(
                f"In {table}, each of {some_of([first, *rivals])} may be the labels. "
                "Rename the one you mean to label."
            )
        return "headed", columns.pop(first)

    others = [h for h in columns if column_key(h) not in _NEVER_LABELS and any(columns[h])]
    if others == ["column 2"]:
        return "headless", columns.pop(others[0])
    if may_guess and len(others) == 1 and len(set(columns[others[0]])) < len(lines):
        notes.append(f"The column {others[0]} of {table} is taken as the labels.")
        return "guessed", columns.pop(others[0])
    strays = {heading: _strays(columns[heading]) for heading in others if may_guess}
    flags = [h for h in strays if 2 * len(strays[h]) < len([*filter(None, columns[h])])]
    if len(flags) < 2:
        return "", [""] * len(lines)
    for heading, row in ((one, row) for one in flags for row in strays[one]):
        raise UserError(
            f"{table}, line {lines[row]}: {heading} must be 0 or 1, not {columns[heading][row]!r}. "
            "Mend the cell, or remove the column if it is no label."
        )
    rows = zip(*(columns.pop(heading) for heading in flags), strict=True)
    marked = [
        merged(compress(flags, (_mark(cell) == 1 for cell in row))) if any(row) else ""
        for row in rows
    ]
    notes.append(f"The columns {some_of(flags)} of {table} are taken as the classes.")
    return "guessed", marked


def _strays(cells: Sequence[str]) -> list[int]:
    """The rows that neither mark a label nor deny it. -1 denies it, unless 0 does."""
    marks = {cell: _mark(cell) for cell in set(cells) - {""}}
    known = (0, 1) if 0 in marks.values() else (-1, 1)
    return [row for row, cell in enumerate(cells) if cell and marks[cell] not in known]


@lru_cache(maxsize=256)
def _mark(cell: str) -> float | None:
    if _NUMBER.fullmatch(cell):
        return float(cell.replace(",", "."))
    return 1 if cell.lower() in (*_YES, "y", "x") else 0 if cell.lower() in (*_NO, "n") else None


def _among(columns: Columns, keys: Sequence[str]) -> list[str]:
    by_key = {column_key(heading): heading for heading in columns}
    return [by_key[key] for key in keys if key in by_key]


def _role(key: str, cell: str) -> Role | None:
    if key in _FLAG_COLUMNS:
        yes, no = _FLAG_COLUMNS[key]
        return yes if cell.lower() in _YES else no if cell.lower() in _NO else None
    side = side_name(cell)
    return side.role if side and (not side.rest or key in _SPLIT_COLUMNS) else None


def _same_classes(first: Sequence[str], second: Sequence[str]) -> bool:
    """As a class's name and its number."""
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))
