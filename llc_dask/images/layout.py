"""Classes, and perhaps a split, from the folders that images lie in.

The rules are tried in the order of `_place`, and docs/images.md has them as a table.
"""

import posixpath
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..errors import UserError
from .extras import drop_copies, drop_masks
from .files import HELD_OUT, SIDES, Contents, ImageFile, Side, some_of
from .names import PART_WORDS, Role, is_container, side_name, words
from .sides import doubt, has_classes, listed, lone_sides_in, sides_in
from .tree import Folder, counted

_HOW_TO_LABEL = (
    "Sort them into one folder for each class, or give a CSV table with the columns path and label."
)


class _Placed(NamedTuple):
    folder: Folder
    label: str
    side: Side | None


def label_by_folder(
    contents: Contents, known_classes: Collection[str] = (), *, keep_paths: bool = False
) -> Contents:
    """Label images by their class folder, and take wrapping folders off their paths.

    A lone folder named in `known_classes` is a class, and never a wrapping folder.
    """
    result = Contents(ignored=contents.ignored, notes=list(contents.notes))
    tree = Folder.of(contents.images)
    drop_masks(tree, result.notes)
    root = _root(tree, known_classes, result.notes)
    if root is not tree:
        result.notes.append(f"The images are taken from the folder {root.path[:-1]}.")
    placed = _place(root, known_classes, result.notes)
    _refuse_shards(placed, contents.others)

    start = 0 if keep_paths else len(root.path)
    for folder, label, side in placed:
        result.images += [i.placed(i.path[start:], label, side) for i in folder.images()]
    if empty := _empty_classes(contents, placed):
        names = some_of(path[len(root.path) :] for path in empty)
        result.notes.append(f"Left out folders with no images: {names}.")
    if outside := [image for image in tree.images() if not image.path.startswith(root.path)]:
        result.notes.append(f"Left out images that are in no class folder {_some(outside)}.")
    result.ignored += len(contents.images) - len(result.images)
    return result


def _root(folder: Folder, known_classes: Collection[str], notes: list[str]) -> Folder:
    """The folder of the classes or sides, below any that wrap it, and rid of copies."""
    folder = folder.unwrapped(known_classes)
    drop_copies(folder, notes)
    if (inner := folder.unwrapped(known_classes)) is not folder:
        return _root(inner, known_classes, notes)
    # As `images/cat` and `images/dog`, beside a `docs/` that has a figure.
    holders = [c for c in folder.children.values() if len(c.class_names()) > 1]
    is_holder = len(holders) == 1 and is_container(holders[0].name)
    if is_holder and holders[0].name not in known_classes and not sides_in(folder):
        return _root(holders[0], known_classes, notes)
    return folder


def _place(root: Folder, known_classes: Collection[str], notes: list[str]) -> list[_Placed]:
    if sides := sides_in(root):
        return _sides_above_classes(root, sides, notes)
    lone = {
        role: unknown
        for role, folders in lone_sides_in(root).items()
        if (unknown := [folder for folder in folders if folder.name not in known_classes])
    }
    if "train" in lone:
        return _sides_above_classes(root, lone, notes)
    if lone:
        return _sides_beside_classes(root, lone, notes)
    if any(sides_in(child.unwrapped()) for child in root.children.values()):
        return _sides_below_classes(root, notes)
    if _is_alphabetical(root):
        notes.append("The folders inside a/, b/ and so on are taken as the classes.")
        return [p for letter in root.children.values() for p in _classes(letter, None, notes)]
    _check_really_classes(root, notes)
    return list(_classes(root, None, notes))


def _classes(parent: Folder, side: Side | None, notes: list[str]) -> Iterator[_Placed]:
    if not parent.children:
        raise UserError(f"The images are in no class folder {_some(parent.loose)}. {_HOW_TO_LABEL}")
    if parent.loose:
        notes.append(f"Left out images that are in no class folder {_some(parent.loose)}.")
    for name, child in parent.children.items():
        yield _Placed(child, name, side)


def _sides_above_classes(
    root: Folder, sides: dict[Role, list[Folder]], notes: list[str]
) -> list[_Placed]:
    """As `train/cat` and `test/cat`."""
    every = sorted((f for folders in sides.values() for f in folders), key=lambda f: f.path)
    if "train" not in sides:
        raise doubt(every, "look like a split, but none is for training")
    trains = [_root(train, (), notes) for train in sides["train"]]
    for train in trains:
        sole = next(iter(train.children)) if len(train.children) == 1 else ""
        if not train.is_nested or is_container(sole) or side_name(sole):
            raise UserError(
                f"{listed(every)} look like a split, but the {train.size} images of {train.path} "
                f"are not in class folders. {_HOW_TO_LABEL} If these are classes, rename them."
            )
    classes = {name for train in trains for name in train.children}
    if beside := [f for name, f in root.children.items() if name in classes and f not in every]:
        raise doubt([*sides["train"], *beside], "hold the same classes at two depths")

    tests = _held_out(sides, classes, notes)
    if tests:
        used = f"{listed(sides['train'], root.path)} and {listed([*tests], root.path)}"
        notes.append(f"The folders {used} are taken as the split.")
    else:
        notes.append(f"The split is drawn from {listed(sides['train'], root.path)}.")
    if unused := [f for f in root.children.values() if f not in (*sides["train"], *tests)]:
        notes.append(f"Left out the images beside the split: {counted(unused)}.")
    if root.loose:
        notes.append(f"Left out images that are in no class folder {_some(root.loose)}.")
    placed = [p for train in trains for p in _classes(train, "train" if tests else None, notes)]
    for folder, side in tests.items():
        placed += _classes(_root(folder, classes, notes), side, notes)
    return placed


def _sides_beside_classes(
    root: Folder, sides: dict[Role, list[Folder]], notes: list[str]
) -> list[_Placed]:
    """As `test/` beside `cat/` and `dog/`."""
    every = [folder for folders in sides.values() for folder in folders]
    rest = Folder(root.path, root.loose, {n: f for n, f in root.children.items() if f not in every})
    rest = rest.unwrapped()
    if len(rest.children) < 2:
        raise doubt(list(root.children.values()), "may be classes, or the sides of a split")
    classes = set(rest.children)
    tests = _held_out(sides, classes, notes)
    if tests:
        notes.append(f"{listed([*tests])} is held out, and the class folders beside it train.")
    if unused := [folder for folder in every if folder not in tests]:
        notes.append(
            f"Left out as sides of a split: {counted(unused)}. Rename any that is a class."
        )
    placed = list(_classes(rest, "train" if tests else None, notes))
    for folder, side in tests.items():
        placed += _classes(folder.unwrapped(classes), side, notes)
    return placed


def _held_out(
    sides: dict[Role, list[Folder]], classes: set[str], notes: list[str]
) -> dict[Folder, Side]:
    """The test and validation folders that have labels."""
    found: dict[Folder, Side] = {}
    for side in HELD_OUT:
        labelled = [folder for folder in sides.get(side, []) if has_classes(folder, classes)]
        if side in sides and not labelled:
            notes.append(f"{listed(sides[side])} has no class folders, so it cannot be scored.")
        found |= dict.fromkeys(labelled, side)
    return found


def _sides_below_classes(root: Folder, notes: list[str]) -> list[_Placed]:
    """As `cat/train` and `cat/test`."""
    splits = {folder: sides_in(folder.unwrapped()) for folder, _, _ in _classes(root, None, notes)}
    for folder, sides in splits.items():
        if any(len(train.class_names()) > 1 for train in sides.get("train", [])):
            raise doubt(list(splits), f"may be classes, but {folder.path} looks like a data set")
    placed, unsplit, unused = [], [], []
    for folder, sides in splits.items():
        if not sides and len(folder.children) == 1 and not folder.loose:
            (only,) = folder.children.values()
            sides = {named.role: [only]} if (named := side_name(only.name)) else {}
        if not sides:
            unsplit.append(folder)
            placed.append(_Placed(folder, folder.name, "train"))
            continue
        used = {child: side for side in SIDES for child in sides.get(side, [])}
        placed += [_Placed(child, folder.name, side) for child, side in used.items()]
        inner = folder.unwrapped() if len(sides) > 1 else folder
        unused += [child for child in inner.children.values() if child not in used]
        unused += [Folder(folder.path, folder.loose)] * bool(folder.loose)
    if unused:
        notes.append(f"Left out the images beside the split: {counted(unused)}.")
    if all(side == "train" for _, _, side in placed):
        return [entry._replace(side=None) for entry in placed]
    notes.append("The folders inside each class are taken as the split.")
    if unsplit:
        notes.append(f"These classes have no such folders, and only train: {counted(unsplit)}.")
    return placed


def _is_alphabetical(root: Folder) -> bool:
    """As `a/abbey` and `b/bakery`, which is how scene benchmarks file their classes."""
    return bool(root.children) and all(
        letter.isalpha() and not folder.loose and {n[:1] for n in folder.children} == {letter}
        for letter, folder in root.children.items()
    )


def _check_really_classes(root: Folder, notes: list[str]) -> None:
    folders = sorted(root.children.values(), key=lambda folder: folder.path)
    inside = {folder: names for folder in folders if len(names := folder.class_names()) > 1}
    for folder, names in inside.items():
        if sum(name != folder.name and name in root.children for name in names) > 1:
            raise doubt(folders, f"may be classes, but {folder.path} holds those classes again")
        side = side_name(folder.name)
        is_train = side and side.role == "train" and not side.rest
        if is_train and (len(folders) == 2 or 2 * folder.size > root.size):
            raise doubt(folders, f"may be classes, but {folder.path} looks like a side of a split")
    if inside and 2 * sum(folder.size for folder in inside) > root.size:
        notes.append(
            f"Each of {listed(list(inside))} is one class, with all its subfolders. "
            "If the subfolders are the classes, give their folder as IMAGES."
        )


def _refuse_shards(placed: list[_Placed], others: list[str]) -> None:
    """Numbered parts of a data set are no classes, and nor are WebDataset's shards."""
    folders = {label: folder for folder, label, _ in placed}
    patterns = {re.sub(r"\d+", "0", label) for label in folders}
    if len(folders) < 2 or (len(patterns) > 1 and not all(map(is_container, patterns))):
        return
    pattern = patterns.pop()
    stems = {posixpath.splitext(i.path)[0] for i in placed[0].folder.images()}
    sidecars = {suffix for stem, suffix in map(posixpath.splitext, others) if stem in stems}
    padded = all(re.search(r"0\d\d", label) for label in folders)
    # `part1` and `part2` may be machine parts, unless the name speaks of images too.
    found = set(words(pattern))
    is_part = bool(found & PART_WORDS) and found != {"part"}
    if is_part or is_container(pattern) or ".cls" in sidecars or (padded and ".json" in sidecars):
        raise UserError(
            f"{listed(sorted(folders.values(), key=lambda f: f.path))} look like shards of one "
            f"data set, and labels inside shards are not read. {_HOW_TO_LABEL} "
            "If these are classes, rename them."
        )


def _empty_classes(contents: Contents, placed: list[_Placed]) -> list[str]:
    parents = {posixpath.dirname(f.path[:-1]) for f, label, _ in placed if f.name == label}
    with_images = {image.path.rpartition("/")[0] for image in contents.images}
    filled = {path for folder in with_images for path in _lineage(folder)}
    every = {path for folder in contents.folders for path in _lineage(folder)}
    return sorted(path for path in every - filled if posixpath.dirname(path) in parents)


def _lineage(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _some(images: list[ImageFile]) -> str:
    return f"({len(images)}): {some_of(sorted(image.path for image in images))}"
