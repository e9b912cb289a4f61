"""Images named, and labelled, by the rows of a table."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple, cast

from ..decoding.regions import Region
from ..errors import UserError
from ..storage.location import Location
from .columns import (
    Columns,
    LabelKind,
    column_key,
    has_unread_boxes,
    path_column,
    take_boxes,
    take_groups,
    take_labels,
    take_regions,
    take_roles,
)
from .files import Contents, ImageFile, Side, has_image_suffix, image_file, some_of
from .folders import folder_contents
from .lookup import MISSING, PathIndex, at_paths
from .multilabel import NO_LABELS, merged
from .names import Role, role_of_path
from .records import Records, TableFault, read_records


class Row(NamedTuple):
    line: int
    path: str
    label: str
    role: Role | None
    group: str
    region: Region | None


class Table(NamedTuple):
    name: str
    rows: list[Row]
    unused: list[str]  # headings
    notes: list[str]
    labels: LabelKind = ""
    has_boxes: bool = False  # if so, they are its rows' regions
    has_unread_boxes: bool = False
    naming: Sequence[str] = ()  # the headings of the path and the region

    @property
    def is_about_images(self) -> bool:
        """Whether it must name images. A list of classes, for one, only numbers things."""
        first = self.rows[0]
        has_ids = self.labels == "headed" and not first.path.isdigit()
        return bool(self.labels or first.group) and (has_ids or has_image_suffix(first.path))

    @property
    def lack_of_labels(self) -> str:
        others = some_of(self.unused, 10) or "only images"
        return f"{self.name} needs a column named label, but has {others}."

    def fault(self, where_and_what: str) -> TableFault:
        is_explicit = self.labels == "headed" or any(any(row[3:]) for row in self.rows)
        return TableFault(f"{self.name}, {where_and_what}", ["label"] * is_explicit)


Tables = dict[str, tuple[Table, list[ImageFile]]]  # by name, each with its rows' files


def table_contents(
    location: Location,
    *,
    labelled: bool,
    among: Contents | None = None,
    exclude: Sequence[Location] = (),
    role: Role | None = None,
) -> Contents:
    """The images of a table's rows. Unless `labelled`, only their paths are needed.

    If most paths lead nowhere from the table, they are sought `among` other images, or else
    below the table's folder. `role` says which side is meant where an id is on both.
    """
    records = read_records(location, str(location))
    table = table_of(str(location), records, labelled=labelled, may_guess=True)
    folder = location.parent
    images = at_paths([row.path for row in table.rows], folder)
    if 2 * sum(image.problem == MISSING for image in images) > len(images):
        index = PathIndex((among or folder_contents(folder, exclude)).images)
        role = role or role_of_path(posixpath.splitext(location.name)[0])
        sought = find_rows(table, index, role, "", folder)
        images = [b if a.problem == MISSING else a for a, b in zip(images, sought, strict=True)]
    if not labelled:
        parts, columns = dict[str, ImageFile](), dict[str, dict[str, Any]]()
        for row, image, others in zip(table.rows, images, _others(table, records), strict=True):
            label = "" if row.label == NO_LABELS else row.label
            part = image.placed(image.path, label).part(row.region)
            if (first := parts.setdefault(part.path, part)).label != part.label:
                parts[part.path] = replace(first, label=merged([first.label, part.label]))
            columns.setdefault(part.path, others)
        return Contents([*parts.values()], columns=columns)
    if images and all(image.problem == MISSING for image in images):
        raise UserError(
            f"None of the images of {location} was found: {some_of((i.path for i in images), 3)}. "
            "Give their folder as IMAGES, and the table as --train."
        )
    if table.unused and not table.labels and not among:
        raise UserError(table.lack_of_labels)
    return labelled_rows(table, images)


def _others(table: Table, records: Records) -> Iterator[dict[str, Any]]:
    """Each row's cells but those that name its image."""
    kept = [heading for heading in records.header if heading and heading not in table.naming]
    rows = records.values or (dict(zip(records.header, row, strict=True)) for row in records.rows)
    return ({heading: row.get(heading) for heading in kept} for row in rows)


def read_table(
    location: Location, name: str, *, labelled: bool = True, may_guess: bool = True
) -> Table:
    """Unless `labelled`, doubts about labels and sides don't matter."""
    return table_of(name, read_records(location, name), labelled=labelled, may_guess=may_guess)


def table_of(name: str, records: Records, *, labelled: bool, may_guess: bool) -> Table:
    try:
        return _table(name, records, labelled, may_guess)
    except UserError as error:
        raise TableFault(str(error), records.header) from None


def _table(name: str, records: Records, labelled: bool, may_guess: bool) -> Table:
    header, lines, cells, _ = records
    for key, count in Counter(map(column_key, header)).items():
        if count > 1 and key in ("path", "label", "split", "group", "x", "y"):
            raise UserError(f"{name} has {count} columns named {key}; keep one.")
    if not cells:
        raise UserError(f"{name} has no rows, and so no images.")
    columns: Columns = dict(zip(header, zip(*cells, strict=True), strict=True))
    paths = columns.pop(path_column(name, columns))
    boxes = take_boxes(name, columns, lines)
    regions = boxes or take_regions(name, columns, lines) or [None] * len(paths)
    naming = [heading for heading in header if heading not in columns]
    groups = take_groups(columns) or [""] * len(paths)
    how = "boxes" if boxes else "regions, by its x, y, width and height"
    notes = [f"The rows of {name} are {how}."] * any(regions)
    roles: Sequence[Role | None] = [None] * len(paths)
    if labelled and (split := take_roles(name, columns, lines)):
        heading, roles = split
        notes.append(f"The table's column {heading} is taken as the split.")
    kind: LabelKind = ""
    labels: Sequence[str] = [""] * len(paths)
    with nullcontext() if labelled else suppress(UserError):
        kind, labels = take_labels(name, columns, lines, notes, may_guess)

    rows = []
    for line, path, label, *facts in zip(lines, paths, labels, roles, groups, regions, strict=True):
        if "\n" in path + label:
            raise UserError(f"{name}, line {line}: a cell spans lines. Is a quote left open?")
        if not path:
            raise UserError(f"{name}, line {line}: the path is missing.")
        path = path.replace("\\", "/")
        path = str(Location.of(path)) if "://" in path else posixpath.normpath(path)
        rows.append(Row(line, path, label, *facts))
    if boxes and kind:
        if empty := [row.path for row in rows if row.region and not all(row.region[2:])]:
            notes.append(f"Left out boxes with no area ({len(empty)}), in {some_of(empty, 3)}.")
        rows = [
            row._replace(label=NO_LABELS, region=None) if _is_bare(row) else row for row in rows
        ]
    elif bare := [str(row.line) for row in rows if row.label == NO_LABELS]:
        notes.append(f"Rows of {name} with no label ({len(bare)}): line {some_of(bare)}.")
    unused = [heading for heading, column in columns.items() if heading and any(column)]
    return Table(name, rows, unused, notes, kind, bool(boxes), has_unread_boxes(columns), naming)


def _is_bare(row: Row) -> bool:
    """Whether a row among boxes only names its image."""
    return not all(row.region[2:]) if row.region else not row.label


def find_rows(
    table: Table, index: PathIndex, role: Role | None, folder: str, base: Location
) -> list[ImageFile]:
    """Each row's image, for a table that lies in the `folder` of an index, and at `base`."""
    images = []
    for row in table.rows:
        found = index.matches(row.path, row.label, row.role or role, folder)
        if len(found) > 1:
            raise table.fault(
                f"line {row.line}: {row.path} may be any of "
                f"{some_of(sorted(image.path for image in found), 3)}. Write whole paths, or give "
                "the right folder as IMAGES and the table as --train."
            )
        images.append(found[0] if found else image_file(row.path, base, MISSING))
    return images


def labelled_rows(table: Table, images: list[ImageFile]) -> Contents:
    """Give each row's image its label, side and group. Rows with no label are left out."""
    if table.has_unread_boxes:
        raise UserError(
            f"{table.name} has boxes in a form that is not read. Give them as xmin, ymin, xmax and "
            "ymax, or remove their columns to use whole images."
        )
    contents = Contents(notes=list(table.notes), labels_from=table.name)
    wanted = [bool(r.label or not table.labels) and r.role != "unlabelled" for r in table.rows]
    # A contest's table has no labels on its test side, so its split is of no use.
    is_split = all(wanted) or {row.role for row in compress(table.rows, wanted)} != {"train"}
    seen: dict[str, tuple[Row, ImageFile]] = {}
    for row, file in compress(zip(table.rows, images, strict=True), wanted):
        side, label = cast(Side, row.role) if is_split else None, row.label or file.label
        image = replace(file.part(row.region), label=label, side=side, group=row.group)
        first, earlier = seen.setdefault(image.path, (row, image))
        if first[3:] != row[3:]:
            raise table.fault(
                f"lines {first.line} and {row.line}: {row.path} is given twice, with different "
                "splits or groups."
            )
        if earlier.label != label:
            seen[image.path] = first, replace(earlier, label=merged([earlier.label, label]))
    contents.images = [image for _, image in seen.values()]
    if lines := [str(row.line) for row, kept in zip(table.rows, wanted, strict=True) if not kept]:
        contents.notes.append(
            f"Left out rows of {table.name} with no label ({len(lines)}): line {some_of(lines)}."
        )
    contents.ignored = len(lines)
    if table.unused:
        contents.notes.append(f"Columns of {table.name} not used: {', '.join(table.unused)}.")
    return contents
