"""Whether the labels of a folder or archive come from its subfolders, or from tables inside it."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection

from ..errors import UserError
from ..storage.location import Location
from .files import HELD_OUT, Contents, ImageFile, Side, some_of
from .layout import label_by_folder
from .lookup import MISSING, PathIndex, role_of_image
from .names import SHARD_SUFFIXES, Role, held_out, role_of_path
from .tables import find_rows, labelled_rows, read_table

# More than this in one folder are notes on single images, not tables.
_MOST_TABLES_IN_A_FOLDER = 40


def label(contents: Contents, known_classes: Collection[str] = ()) -> Contents:
    """A table that labels most of the images wins, unless it only repeats the folders."""
    names = _table_names(contents)
    tables, guessed, faults = _read_tables(contents, names)
    try:
        by_folder = label_by_folder(contents, known_classes)
    except UserError as error:
        if not tables:
            raise UserError(" ".join([str(error), *faults[:3], *_shard_notes(contents)])) from None
        result = _by_tables(contents, tables)
    else:
        # A column that is only guessed to hold labels never overrules class folders.
        sure = {name: table for name, table in tables.items() if name not in guessed}
        has_classes = len({image.label for image in by_folder.images}) > 1
        if tables and (not has_classes or _tables_say_more(sure, by_folder)):
            result = _by_tables(contents, tables)
        else:
            result = by_folder
            if names:
                result.notes.append(
                    f"The folders give the labels, and these are not used: {some_of(names)}. "
                    "To use a table or list, give it as --train or --test."
                )
                result.notes += faults[:3]
    result.notes += _shard_notes(contents)
    return result


def _table_names(contents: Contents) -> list[str]:
    crowd = Counter(map(posixpath.dirname, contents.tables))
    names = [n for n in contents.tables if crowd[posixpath.dirname(n)] <= _MOST_TABLES_IN_A_FOLDER]
    stems = {image.path.rpartition(".")[0] for image in contents.images} if names else set()
    return sorted(name for name in names if name.rpartition(".")[0] not in stems)


def _read_tables(
    contents: Contents, names: list[str]
) -> tuple[dict[str, Contents], set[str], list[str]]:
    """What each table with labels gives, which have no heading for them, and why others failed."""
    tables, guessed, faults = {}, set(), []
    index = PathIndex(contents.images if names else ())
    for name in names:
        if "submission" in name.lower():  # Kaggle's sample has made-up labels
            continue
        location = contents.tables[name]
        try:
            table = read_table(location, name)
            if not table.has_labels:
                faults += [f"{name} has no column named label."] * bool(table.unused)
                continue
            images = find_rows(table, index, _role(name), name[: name.rfind("/") + 1], location)
            if any(image.problem != MISSING for image in images):
                tables[name] = labelled_rows(table, images)
                if not table.has_label_heading:
                    guessed.add(name)
            else:
                faults.append(f"{name} names none of these images.")
        except UserError as error:
            faults.append(str(error))
    return tables, guessed, faults


def _tables_say_more(tables: dict[str, Contents], by_folder: Contents) -> bool:
    folder_labels = {image.location: image.label for image in by_folder.images}
    rows = [i for table in tables.values() for i in table.images if i.location in folder_labels]
    if 2 * len({image.location for image in rows}) <= len(folder_labels):
        return False
    # Lists of other people's splits, as a benchmark ships several, are for the user to choose from.
    roles = Counter(map(_role, tables))
    has_split = any(image.side for image in rows) or (roles["train"] == 1 and len(roles) > 1)
    if has_split and not any(image.side for image in by_folder.images):
        return True
    return not any(_repeats_folders(table.images, folder_labels) for table in tables.values())


def _repeats_folders(images: list[ImageFile], folder_labels: dict[Location, str]) -> bool:
    """Whether the labels start with their folders' names, or just number the folders."""
    pairs = {(folder_labels[i.location], i.label) for i in images if i.location in folder_labels}
    is_one_to_one = len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})
    if is_one_to_one and all(label.isdigit() for _, label in pairs):
        return True
    return all(f"{label} ".lower().startswith(f"{folder} ".lower()) for folder, label in pairs)


def _by_tables(contents: Contents, tables: dict[str, Contents]) -> Contents:
    by_role: dict[Role | None, list[str]] = defaultdict(list)
    for name in tables:
        by_role[_role(name)].append(name)
    trains = by_role.get("train") or by_role.get(None) or list(tables)
    images, tests = _merged(tables, trains), list[str]()
    for side in reversed(HELD_OUT):
        names = [name for name in by_role.get(side, []) if name not in trains]
        held = _on_side(_merged(tables, names), side)
        # Contests fill the test table's labels with one placeholder.
        if names and not len(held) > len({image.label for image in held}) == 1:
            # A table of all labels may stand beside one that picks the test images.
            paths = {image.path for image in held}
            others = [image for image in images if image.path not in paths]
            images, tests = (others if tests else _on_side(others, "train")) + held, tests + names

    notes = [*contents.notes, f"The labels are taken from {some_of(trains + tests)}."]
    notes += dict.fromkeys(note for name in trains + tests for note in tables[name].notes)
    if tests:
        notes.append(f"The images of {some_of(tests)} are held out.")
    elif not any(image.side for image in images):
        images = _with_sides_of_folders(images, notes)
    if unused := sorted(tables.keys() - {*trains, *tests}):
        notes.append(f"These tables are not used: {some_of(unused)}.")

    used = {image.file_path for image in images}
    left_out = Counter(posixpath.dirname(i.path) for i in contents.images if i.path not in used)
    if left_out:
        counts = some_of(f"{name or 'loose'} ({n})" for name, n in sorted(left_out.items()))
        notes.append(f"Left out the other images: {counts}.")
    return Contents(images, ignored=contents.ignored + left_out.total(), notes=notes)


def _merged(tables: dict[str, Contents], names: list[str]) -> list[ImageFile]:
    images: dict[str, ImageFile] = {}
    for name in names:
        for image in tables[name].images:
            first = images.setdefault(image.path, image)
            if (first.label, first.side) != (image.label, image.side):
                raise UserError(
                    f"The tables {some_of(names)} disagree on {image.path}. "
                    "Choose one with --train, and perhaps another with --test."
                )
    return list(images.values())


def _with_sides_of_folders(images: list[ImageFile], notes: list[str]) -> list[ImageFile]:
    """One table may label the images of both `train/` and `test/`."""
    roles = list(map(role_of_image, images))
    tested = held_out(set(roles))
    if None in roles or "train" not in roles or tested not in roles:
        return images
    notes.append(f"The train and {tested} folders are taken as the split.")
    pairs = zip(images, roles, strict=True)
    return [i.placed(i.path, i.label, role) for i, role in pairs if role != "unlabelled"]


def _on_side(images: list[ImageFile], side: Side) -> list[ImageFile]:
    return [image.placed(image.path, image.label, side) for image in images]


def _role(table: str) -> Role | None:
    """The side that a table's name, or its own folder's, speaks of."""
    return role_of_path("/".join(posixpath.splitext(table)[0].split("/")[-2:]))


def _shard_notes(contents: Contents) -> list[str]:
    shards = sorted(
        path for path in contents.others if path.endswith(SHARD_SUFFIXES) or ".tfrecord-" in path
    )
    return [f"Images and labels in shards are not read: {some_of(shards, 3)}."] if shards else []
