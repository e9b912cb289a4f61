"""Images named, and labelled, by the rows of a table."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..errors import UserError
from ..storage.location import Location
from .columns import (
    LABEL_COLUMNS,
    Columns,
    column_key,
    path_column,
    take_groups,
    take_labels,
    take_regions,
    take_roles,
)
from .files import SIDES, Contents, ImageFile, OnProgress, Side, image_file, some_of
from .folders import folder_contents
from .lookup import MISSING, PathIndex, at_paths, role_of_image
from .names import Role, role_of_path
from .records import read_records
from .regions import Region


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
    has_labels: bool = False
    has_label_heading: bool = False  # if not, any labels are a guess


def table_contents(
    location: Location,
    on_progress: OnProgress,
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
    table = read_table(location, str(location), labelled=labelled)
    folder = location.parent
    images = at_paths([row.path for row in table.rows], folder, on_progress)
    if 2 * sum(image.problem == MISSING for image in images) > len(images):
        index = PathIndex((among or folder_contents(folder, exclude)).images)
        role = role or role_of_path(posixpath.splitext(location.name)[0])
        sought = find_rows(table, index, role, "", folder)
        images = [b if a.problem == MISSING else a for a, b in zip(images, sought, strict=True)]
    if not labelled:
        pairs = zip(table.rows, images, strict=True)
        return Contents(
            [image.placed(image.path, row.label).part(row.region) for row, image in pairs]
        )
    if images and all(image.problem == MISSING for image in images):
        raise UserError(
            f"None of the images of {location} was found: {some_of((i.path for i in images), 3)}. "
            "Give their folder as IMAGES, and the table as --train."
        )
    if table.unused and not table.has_labels and not among:
        raise UserError(
            f"{location} needs a column named label, but has {some_of(table.unused, 10)}."
        )
    return labelled_rows(table, images)


def read_table(location: Location, name: str, *, labelled: bool = True) -> Table:
    """A table's distinct rows. Unless `labelled`, doubts about labels and sides don't matter."""
    header, lines, cells = read_records(location, name)
    for key, count in Counter(map(column_key, header)).items():
        if count > 1 and key in ("path", "label", "split", "group", "x", "y"):
            raise UserError(f"{name} has {count} columns named {key}; keep one.")
    if not cells:
        return Table(name, [], [], [])
    columns: Columns = dict(zip(header, zip(*cells, strict=True), strict=True))
    paths = columns.pop(path_column(name, columns))
    groups = take_groups(columns) or [""] * len(paths)
    regions = take_regions(name, columns, lines) or [None] * len(paths)
    notes = [f"The rows of {name} are regions, by its x, y, width and height."] * any(regions)
    roles: Sequence[Role | None] = [None] * len(paths)
    if labelled and (split := take_roles(name, columns, lines)):
        heading, roles = split
        notes.append(f"The table's column {heading} is taken as the split.")
    try:
        labels = take_labels(name, columns, notes)
    except UserError:
        if labelled:
            raise
        labels = None
    has_labels = labels is not None
    labels = labels or [""] * len(paths)

    distinct: dict[tuple, Row] = {}
    rows = zip(lines, paths, labels, roles, groups, regions, strict=True)
    for line, path, label, role, group, region in rows:
        if "\n" in path + label:
            raise UserError(f"{name}, line {line}: a cell spans lines. Is a quote left open?")
        if not path:
            raise UserError(f"{name}, line {line}: the path is missing.")
        if labelled and label.startswith(('{"', '["', "[{", "['")) and "," in label:
            raise UserError(f"{name}, line {line}: {path} has several labels; keep one.")
        path = path.replace("\\", "/")
        path = str(Location.of(path)) if "://" in path else posixpath.normpath(path)
        # One id may name an image on each side.
        is_id = "/" not in path and "." not in path
        first = distinct.setdefault(
            (is_id and role, path, region), Row(line, path, label, role, group, region)
        )
        if labelled and (first.label, first.role) != (label, role):
            raise _given_twice(name, first, line)
    has_label_heading = any(column_key(heading) in LABEL_COLUMNS for heading in header)
    unused = [heading for heading, column in columns.items() if heading and any(column)]
    return Table(name, list(distinct.values()), unused, notes, has_labels, has_label_heading)


def find_rows(
    table: Table, index: PathIndex, role: Role | None, folder: str, base: Location
) -> list[ImageFile]:
    """Each row's image, for a table that lies in the `folder` of an index, and at `base`."""
    images = []
    for row in table.rows:
        found = index.matches(row.path, row.label, row.role or role, folder)
        if len(found) > 1:
            raise UserError(
                f"{table.name}, line {row.line}: {row.path} may be any of "
                f"{some_of(sorted(image.path for image in found), 3)}. Write whole paths, or give "
                "the right folder as IMAGES and the table as --train."
            )
        images.append(found[0] if found else image_file(row.path, base, MISSING))
    # A training image that is missing must not be replaced by the test image of the same id.
    roles = list(map(role_of_image, images))
    if role in ("train", "test") and 2 * roles.count(role) > len(roles):
        other = "test" if role == "train" else "train"
        for number, row in enumerate(table.rows):
            if roles[number] == other and "/" not in row.path and not row.role:
                images[number] = image_file(row.path, base, MISSING)
    return images


def labelled_rows(table: Table, images: list[ImageFile]) -> Contents:
    """Give each row's image its label and side, and leave out the rows that have no use."""
    contents = Contents(notes=list(table.notes))
    has_labels = table.has_labels
    roles = {row.role for row in table.rows if row.label or not has_labels}
    sides: dict[Role | None, Side | None] = {None: None} | {side: side for side in SIDES}
    unlabelled = {row.role for row in table.rows} - roles - {None, "train"}
    if unlabelled and roles == {"train"}:
        sides = {"train": None}
    seen: dict[str, Row] = {}
    left_out: Counter[Role | None] = Counter()
    for row, file in zip(table.rows, images, strict=True):
        image = file.part(row.region)
        if row.role not in sides or row.role in unlabelled:
            left_out[row.role] += 1
        elif has_labels and not row.label:
            raise UserError(f"{table.name}, line {row.line}: {row.path} has no label.")
        elif (first := seen.setdefault(image.path, row)) is row:
            label = row.label or image.label
            contents.images.append(
                replace(image, label=label, side=sides[row.role], group=row.group)
            )
        elif (first.label, first.role) != (row.label, row.role):
            raise _given_twice(table.name, first, row.line)
    for role, count in left_out.items():
        kind = "validation" if role == "val" else role
        contents.notes.append(f"Left out the {kind} rows ({count}), since they have no labels.")
    contents.ignored = left_out.total()
    if table.unused:
        contents.notes.append(f"Columns of {table.name} not used: {', '.join(table.unused)}.")
    labels = {row.label for row in table.rows}
    if joined := sorted(x for x in labels if " " in x and set(x.split()) <= labels):
        contents.notes.append(f"Several labels in one cell make one class: {some_of(joined, 3)}.")
    return contents


def _given_twice(table: str, first: Row, line: int) -> UserError:
    return UserError(
        f"{table}, lines {first.line} and {line}: {first.path} is given twice, "
        "with different labels or splits."
    )
