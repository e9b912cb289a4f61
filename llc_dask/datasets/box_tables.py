"""Boxes among a folder's files, as tables that may label its images."""

from contextlib import nullcontext, suppress
from dataclasses import replace

from ..errors import UserError
from .boxes import voc_boxes
from .files import Contents
from .lookup import PathIndex
from .multilabel import NO_LABELS
from .names import role_of_table
from .records import records_of
from .tables import Tables, find_rows, table_of


def read_voc(contents: Contents, *, is_needed: bool) -> tuple[Contents, Tables]:
    """The other files, and Pascal VOC's as a table for each folder of them."""
    tables = Tables()
    with nullcontext() if is_needed else suppress(UserError):
        by_name, used = voc_boxes(contents)
        index = PathIndex(contents.images if by_name else ())
        for name, boxes in by_name.items():
            records = records_of(dict(enumerate(boxes, start=1)))
            table = table_of(name, records, labelled=True, may_guess=False)
            folder, base = name[: name.rfind("/") + 1], contents.images[0].base
            if not table.has_boxes:  # none of its images has an object
                rows = [row._replace(label=NO_LABELS) for row in table.rows]
                table = table._replace(rows=rows, has_boxes=True)
            tables[name] = table, find_rows(table, index, role_of_table(name), folder, base)
        left = {name: location for name, location in contents.tables.items() if name not in used}
        others = [name for name in contents.others if name not in used]
        return replace(contents, tables=left, others=others), tables
    return contents, Tables()


def without_boxes(tables: Tables, by_folder: Contents) -> Tables:
    """Beside class folders, only their groups and sides count, unless the two disagree."""
    folders = {image.location: image.label for image in by_folder.images}
    named = {
        file.location: f"{name} has a box of {row.label} in {file.path}"
        for name, (table, files) in tables.items()
        for row, file in zip(table.rows, files, strict=True)
        if row.region and row.label and file.location in folders
    }
    labels = {row.label.casefold() for table, _ in tables.values() for row in table.rows}
    if 2 * len(named) > len(folders) and labels.isdisjoint(map(str.casefold, folders.values())):
        place, reading = next(iter(named.items()))
        raise UserError(
            f"Two readings disagree: {reading}, and its folder is {folders[place]}. To learn the "
            "boxes, add --boxes regions. To learn the folders, move the boxes' files away."
        )
    return {
        name: (table._replace(rows=[r._replace(region=None) for r in table.rows], labels=""), files)
        for name, (table, files) in tables.items()
    }
