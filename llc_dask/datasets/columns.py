"""Which columns of a table give the path, the label, the split and the group."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import Literal

from ..decoding.regions import Region
from ..errors import UserError
from .files import has_image_suffix, some_of
from .names import Role, side_name

Columns = dict[str, Sequence[str]]  # the cells under each heading
LabelKind = Literal["headed", "headless", "guessed", ""]  # how sure a table's labels are
SEVERAL_LABELS = "Several labels to an image are not read yet: keep one."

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
_PIXELS = re.compile(r"[-+]?\d{1,9}([.,]\d*)?([eE][-+]?0?\d)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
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
    rows = list(zip(*(columns.pop(heading) for (heading,) in headings), strict=True))
    # 1.248 and 1,248 have decimals only if another number shows that mark to be a decimal one.
    plain = {cell for row in rows for cell in row if not _MAYBE_THOUSANDS.fullmatch(cell)}
    marks = {mark for mark in ".," if any(mark in cell for cell in plain)}
    return [_region(f"{table}, line {n}", row, marks) for n, row in zip(lines, rows, strict=True)]


def _region(place: str, cells: Sequence[str], decimal_marks: set[str]) -> Region | None:
    if all(cell.lower() in _NO_VALUE for cell in cells):
        return None
    for cell in cells:
        is_doubtful = _MAYBE_THOUSANDS.fullmatch(cell) and cell[-4] not in decimal_marks
        if is_doubtful or not _PIXELS.fullmatch(cell):
            raise UserError(
                f"{place}: x, y, width and height must be numbers of pixels, with nothing that may "
                f"separate thousands, and not {cell!r}."
            )
    x, y, width, height = (float(cell.replace(",", ".")) for cell in cells)
    if min(width, height) < 1 or max(width, height) == 1:
        raise UserError(
            f"{place}: the region is {width:g} × {height:g}. Give pixels, and not fractions."
        )
    return Region(round(x), round(y), round(width), round(height))


def has_boxes(columns: Columns) -> bool:
    return bool(_among(columns, _BOX_COLUMNS))


def take_labels(
    table: str, columns: Columns, lines: list[int], notes: list[str], may_guess: bool
) -> tuple[LabelKind, Sequence[str]]:
    """Remove the columns that give the labels, and return each row's. It may be empty."""
    known = [heading for heading in _among(columns, LABEL_COLUMNS) if any(columns[heading])]
    if known := known or _among(columns, ["label"]):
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
    flags = [h for h in others if {cell.lower() for cell in columns[h]} <= {*_YES, *_NO, ""}]
    if len(flags) < 2 or not may_guess:
        return "", [""] * len(lines)
    rows = zip(*(columns.pop(heading) for heading in flags), strict=True)
    marked = [list(compress(flags, (cell.lower() in _YES for cell in row))) for row in rows]
    for line, marks in zip(lines, marked, strict=True):
        if marks[1:]:
            raise UserError(f"{table}, line {line} marks {some_of(marks)}. {SEVERAL_LABELS}")
    notes.append(f"The columns {some_of(flags)} of {table} are taken as the classes.")
    return "guessed", ["".join(marks) for marks in marked]


def check_single_labels(table: str, labels: Sequence[str], lines: list[int]) -> None:
    """A name may hold a comma or a space, unless it is made of other labels."""
    distinct = dict.fromkeys(labels)
    for label in distinct:
        parts, words = re.split(r"\s*[|;,]\s*", label), label.split()
        is_joined = len(parts) > 1 and ("|" in label or any(part in distinct for part in parts))
        is_list = label.startswith(('{"', '["', "[{", "['")) and "," in label
        if is_joined or is_list or (len(words) > 1 and all(word in distinct for word in words)):
            raise UserError(
                f"{table}, line {lines[labels.index(label)]}: {label} looks like several labels. "
                f"{SEVERAL_LABELS} If it is one class, rename it."
            )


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
