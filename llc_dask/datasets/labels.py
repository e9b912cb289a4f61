"""Where the labels of a folder or archive come from. docs/images.md has these rules as a table.

1. A file that may hold the labels is understood, or it stops the job.
2. A guess never overrules what is explicit, and two readings that disagree are refused.
3. Nothing in a table that bears on the split is dropped.
4. Classes that look like accidents are not learned in silence; see `accidents`.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from ..errors import UserError
from .accidents import check_for_masks
from .box_tables import read_voc, without_boxes
from .boxes import yolo_file
from .columns import GROUP_COLUMNS
from .files import HELD_OUT, SIDES, Contents, ImageFile, some_of
from .layout import label_by_folder
from .lookup import MISSING, PathIndex, role_of_image
from .names import SHARD_SUFFIXES, UNREAD_FORMATS, UNREAD_SHARDS, Role, role_of_table
from .records import NotATable, TableFault
from .tables import Row, Table, Tables, find_rows, labelled_rows, read_table, table_of

_MOST_TABLES_IN_A_FOLDER = 40  # more are notes on single images
_SAYS_LABELS = re.compile(r"label|anno|classes|ground.?truth", re.IGNORECASE)


def label(
    contents: Contents, known_classes: Collection[str] = (), *, prefer_boxes: bool = False
) -> Contents:
    refusal = []
    try:
        by_folder = label_by_folder(contents, known_classes)
    except UserError as error:
        by_folder, refusal = Contents(), [str(error)]
    classes = {image.label for image in by_folder.images}
    is_plain = len(classes) > 1 or not classes.isdisjoint(known_classes)
    is_plain &= not contents.shard_tables  # or each shard would pass for a class
    contents, tables = read_voc(contents, is_needed=prefer_boxes or not is_plain)
    others, unread = _read_tables(contents, is_plain)
    tables |= others
    boxes = [name for name, (table, _) in tables.items() if table.has_boxes]
    if is_plain and not prefer_boxes:
        tables |= without_boxes({name: tables[name] for name in boxes}, by_folder)
    labelling = {name: read for name, read in tables.items() if read[0].labels}
    if is_plain and not (prefer_boxes and boxes) and not _tables_say_more(labelling, by_folder):
        labelling = {}

    is_open = not (is_plain or labelling)
    for name, fault in unread.items():
        is_a_side = (
            labelling
            and role_of_table(name)
            and not any(kind in name for kind in (*SHARD_SUFFIXES, *UNREAD_SHARDS))
        )
        if is_open or is_a_side or _SAYS_LABELS.search(posixpath.basename(name)):
            raise UserError(" ".join([fault, *refusal * is_open]))
    if refusal and not labelling:
        raise UserError(*refusal)
    if not labelling:
        check_for_masks(by_folder.images)
    result, used = _by_tables(contents, labelling) if labelling else (by_folder, [])
    used += [name for name in tables if name not in used and _add_split(result, *tables[name])]
    used += contents.shard_tables  # for their images, at the least
    if unused := [name for name in [*_table_names(contents), *boxes, *unread] if name not in used]:
        remedy = (
            "boxes, add --boxes regions"
            if boxes
            else "a table or list, give it as --train or --test"
        )
        result.notes.insert(0, f"Not used: {some_of(dict.fromkeys(unused))}. To use {remedy}.")
    result.lost = contents.lost
    return result


def add_groups(listed: Contents, among: Contents) -> None:
    """Give a list that has no groups those of the tables `among` the images. Its sides stand."""
    if any(image.group for image in listed.images):
        return
    for name in _table_names(among):
        try:
            table = read_table(location := among.tables[name], name, labelled=False)
        except TableFault as fault:
            if not fault.headings.isdisjoint(GROUP_COLUMNS):
                raise
            continue
        if rows := [row._replace(region=None) for row in table.rows if row.group]:
            table, folder = table._replace(rows=rows), name[: name.rfind("/") + 1]
            files = find_rows(table, PathIndex(among.images), role_of_table(name), folder, location)
            if any(file.problem != MISSING for file in files):
                _add_split(listed, table, files)


def _table_names(contents: Contents) -> list[str]:
    names = [name for name in contents.tables if not name.lower().endswith(".xml")]
    crowd = Counter(map(posixpath.dirname, names))
    names = [n for n in names if crowd[posixpath.dirname(n)] <= _MOST_TABLES_IN_A_FOLDER]
    stems = {_stem(image.path) for image in contents.images} if names else set()
    return sorted(name for name in names if _stem(name) not in stems)


def _read_tables(contents: Contents, is_plain: bool) -> tuple[Tables, dict[str, str]]:
    """The tables that name these images, and why other files that may hold labels are unread."""
    names, tables, unread = _table_names(contents), Tables(), {}
    for name, (records, files) in contents.shard_tables.items():
        tables[name] = table_of(name, records, labelled=True, may_guess=True), files
        if not tables[name][0].labels:
            unread[name] = tables[name][0].lack_of_labels
    index = PathIndex(contents.images if names else ())
    for name in (name for name in names if "submission" not in name.lower()):  # Kaggle's is made up
        try:
            table = read_table(location := contents.tables[name], name, may_guess=not is_plain)
            files = find_rows(
                table, index, role_of_table(name), name[: name.rfind("/") + 1], location
            )
            if (
                table.labels
                and not any(r.label for r in table.rows)
                and role_of_table(name) not in HELD_OUT
            ):
                raise table.fault("no row has a label.")
            if any(file.problem != MISSING for file in files):
                tables[name] = table, files
                if table.unused and not (table.labels or is_plain):
                    unread[name] = table.lack_of_labels
            elif table.is_about_images:
                raise table.fault(f"line {table.rows[0].line} and on: names none of these images.")
        except TableFault as fault:
            if fault.is_explicit or not (is_plain or isinstance(fault, NotATable)):
                raise
            if isinstance(fault, NotATable) and fault.is_suspect:
                unread[name] = str(fault)
    if name := yolo_file(contents) or "":
        unread[name] = f"{name} is YOLO's, which is not read. Export as COCO or Pascal VOC."
    read = set(map(_stem, tables))  # as when a workbook has been saved as CSV
    for name in sorted(contents.others):
        remedy = UNREAD_FORMATS.get(posixpath.splitext(name)[1].lower().partition("-")[0])
        if remedy and _stem(name) not in read:
            unread[name] = f"{name} may hold the labels, and is not read. {remedy}"
    return tables, unread


def _tables_say_more(tables: Tables, by_folder: Contents) -> bool:
    """Whether they cover most images, with other labels than the folders, or with a split."""
    folders = {image.location: image.label for image in by_folder.images}
    classes, covered, differ = set(folders.values()), set(), False
    for name, (table, files) in tables.items():
        pairs = zip(table.rows, files, strict=True)
        rows = [
            (folders[f.location], row) for row, f in pairs if row.label and f.location in folders
        ]
        covered |= {file.location for file in files} & folders.keys()
        names = {(folder, row.label) for folder, row in rows}
        renames = len(names) == len(dict(names)) == len({label for _, label in names})
        if renames and all(label.isdigit() for _, label in names):
            continue
        for folder, row in rows:
            if row.region or f" {folder} ".lower() not in f" {row.label} ".lower():
                differ |= table.labels == "headed"
                is_rival = row.label in classes or (table.labels == "headless" and not renames)
                if is_rival and not row.region:
                    raise _disagreement(f"{name} labels {row.path} as {row.label}", folder)
    # Lists of other people's splits, as a benchmark ships several, are for the user to choose from.
    roles = Counter(map(role_of_table, tables))
    splits = roles["train"] == 1 and len(roles) > 1 and not any(i.side for i in by_folder.images)
    return 2 * len(covered) > len(folders) and (differ or splits)


def _by_tables(contents: Contents, tables: Tables) -> tuple[Contents, list[str]]:
    """The images as the tables label them, and the names of the tables that were used."""
    by_role: dict[Role | None, list[str]] = defaultdict(list)
    sure = {role_of_table(name) for name, (table, _) in tables.items() if table.labels != "guessed"}
    for name, (table, _) in tables.items():
        if table.labels != "guessed" or role_of_table(name) not in sure:
            by_role[role_of_table(name)].append(name)
    if not (used := by_role["train"] or by_role[None]):
        raise UserError(f"No table labels training images, beside {some_of(tables)}.")
    notes = list(contents.notes)
    images = _merged(tables, used, notes)
    for side in reversed(HELD_OUT):
        held = _merged(tables, by_role[side], notes)
        # Contests fill the test table's labels with one placeholder.
        is_filled = len(held) > len({image.label for image in held.values()}) == 1
        if held and (not is_filled or any(image.region for image in held.values())):
            # A table of all labels may stand beside one that picks the test images.
            images = {path: replace(i, side=i.side or "train") for path, i in images.items()}
            images |= {path: replace(image, side=side) for path, image in held.items()}
            used = used + by_role[side]
            notes.append(f"The images of {some_of(by_role[side])} are held out.")
    # One table may label the images of both `train/` and `test/`.
    roles = {path: role_of_image(image) for path, image in images.items() if not image.side}
    if len(roles) == len(images) and {"train"} < {*roles.values()} - {"unlabelled"} <= {*SIDES}:
        images = {p: replace(images[p], side=r) for p, r in roles.items() if r != "unlabelled"}
        notes.append("The folders of the table's paths are taken as the split.")

    files = {image.file_path for image in images.values()}
    left_out = Counter(posixpath.dirname(i.path) for i in contents.images if i.path not in files)
    if left_out:
        counts = some_of(f"{name or 'loose'} ({n})" for name, n in sorted(left_out.items()))
        notes.append(f"Left out the other images: {counts}.")
    ignored = contents.ignored + left_out.total()
    return Contents([*images.values()], [], ignored, notes, labels_from=some_of(used)), used


def _merged(tables: Tables, names: list[str], notes: list[str]) -> dict[str, ImageFile]:
    images, read = dict[str, ImageFile](), [labelled_rows(*tables[name]) for name in names]
    notes += (note for rows in read for note in rows.notes)
    for image in (image for rows in read for image in rows.images):
        if images.setdefault(image.path, image) != image:
            raise UserError(
                f"The tables {some_of(names)} disagree on {image.path}. "
                "Choose one with --train, and perhaps another with --test."
            )
    return images


def _add_split(result: Contents, table: Table, files: list[ImageFile]) -> bool:
    """Give the images the table's groups, sides and regions. Returns whether it has any."""
    by_file = defaultdict(list)
    for row, file in zip(table.rows, files, strict=True):
        if row.group or row.region or row.role in SIDES:
            by_file[file.location].append(row)

    def joined(image: ImageFile, row: Row) -> ImageFile:
        side = row.role if row.role != "unlabelled" else None
        # Tables often call a test side the validation side.
        if image.side and side and (image.side == "train") != (side == "train"):
            raise _disagreement(f"{table.name} has {image.path} as {side}", image.side)
        if image.group and row.group and image.group != row.group:
            raise _disagreement(f"{table.name} has {image.path} as {row.group}", image.group)
        merged = replace(image, side=image.side or side, group=image.group or row.group)
        return merged if image.region else merged.part(row.region)

    if by_file:
        images: dict[str, ImageFile] = {}
        for image in result.images:
            for row in by_file.get(image.location) or [Row(0, "", "", None, "", None)]:
                part = joined(image, row)
                images[part.path] = joined(images.get(part.path, part), row)
        result.images = list(images.values())
        result.notes.append(f"Groups, sides or regions are taken from {table.name}.")
    return bool(by_file)


def _disagreement(reading: str, other: str) -> UserError:
    return UserError(
        f"Two readings disagree: {reading}, and its folder or another table as {other}. "
        "Give the table as IMAGES, or move it away."
    )


def _stem(path: str) -> str:
    return path.rpartition(".")[0]
