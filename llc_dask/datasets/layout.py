"""Classes, and perhaps a split, from the folders that images lie in.

The rules are tried in the order of `_place`, and docs/images.md has them as a table.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from ..errors import UserError
from .extras import drop_copies, drop_masks
from .files import HELD_OUT, SIDES, Contents, ImageFile, Side, some_of
from .names import PART_WORDS, Role, can_only_be_a_side, is_container, side_among, side_name, words
from .tree import Folder, counted

Placed = list[tuple[Folder, str, Side | None]]  # each with its images' label and side
Sides = dict[Role, list[Folder]]


def label_by_folder(
    contents: Contents, known_classes: Collection[str] = (), *, keep_paths: bool = False
) -> Contents:
    """Label images by their class folder, and take wrapping folders off their paths.

    A lone folder named in `known_classes` is a class, and never a wrapping folder.
    """
    notes, tree = list(contents.notes), Folder.of(contents.images)
    filled = {folder.path[:-1] for folder in tree.walk()}
    drop_masks(tree, notes)
    if (root := _root(tree, known_classes, notes)) is not tree:
        notes.append(f"The images are taken from the folder {root.path[:-1]}.")
    placed = _place(root, known_classes, notes)
    _refuse_shards(placed, contents.others)

    # Whatever has no place is named, by the outermost folder that has none.
    used = {folder for folder, _, _ in placed}
    stray, loose, pending = [], list[ImageFile](), [tree]
    while pending:
        if (folder := pending.pop()) not in used and used.isdisjoint(folder.walk()):
            stray.append(folder)
        elif folder not in used:
            loose += folder.loose
            pending += folder.children.values()
    if stray:
        notes.append(f"Left out folders that are no class of a labelled side: {counted(stray)}.")
    if loose:
        notes.append(f"Left out images that are in no class folder {_some(loose)}.")
    beside = {posixpath.dirname(f.path[:-1]) for f, label, _ in placed if f.name == label}
    if empty := [p for p in contents.folders if p not in filled and posixpath.dirname(p) in beside]:
        notes.append(f"Left out folders with no images: {some_of(sorted(empty))}.")

    start = 0 if keep_paths else len(root.path)
    images = [i.placed(i.path[start:], name, side) for f, name, side in placed for i in f.images()]
    return Contents(images, [], contents.ignored + len(contents.images) - len(images), notes)


def _root(folder: Folder, known_classes: Collection[str], notes: list[str]) -> Folder:
    """The folder of the classes or sides, below any that wrap it, and rid of copies."""
    folder = folder.unwrapped(known_classes)
    drop_copies(folder, notes)
    if (inner := folder.unwrapped(known_classes)) is not folder:
        return _root(inner, known_classes, notes)
    # As `images/cat` and `images/dog`, beside a `docs/` that has a figure.
    holders = [c for c in folder.children.values() if len(c.class_names()) > 1]
    is_holder = len(holders) == 1 and is_container(holders[0].name)
    if is_holder and holders[0].name not in known_classes and not _sides_in(folder):
        return _root(holders[0], known_classes, notes)
    return folder


def _place(root: Folder, known_classes: Collection[str], notes: list[str]) -> Placed:
    if sides := _sides_in(root) or _lone_sides_in(root, known_classes):
        return _sides_above_classes(root, sides, notes)
    if any(_sides_in(child.unwrapped()) for child in root.children.values()):
        return _sides_below_classes(root, notes)
    letters = root.children.items()
    is_filed = all(not f.loose and {name[0] for name in f.children} == {a} for a, f in letters)
    if is_filed and "".join(root.children).isalpha():
        notes.append("The folders inside a/, b/ and so on are taken as the classes.")
        return [one for _, folder in letters for one in _classes(folder, None)]
    _check_really_classes(root, notes)
    return _classes(root, None)


def _classes(parent: Folder, side: Side | None) -> Placed:
    if not parent.children:
        raise UserError(f"The images are in no class folder {_some(parent.loose)}.")
    return [(child, name, side) for name, child in parent.children.items()]


def _sides_in(parent: Folder) -> Sides:
    """The subfolders of each side; nothing unless two sides belong together.

    They do if their names differ only in the side, as `seg_train` and `seg_test`, if they hold the
    same classes, or if one is a plain `train`. `train_station` and `test_tube` are classes.
    """
    named = {
        f: side for n, f in parent.children.items() if (side := side_among(n, parent.children))
    }
    trains = {folder: side.rest - {"val"} for folder, side in named.items() if side.role == "train"}
    others = {folder: side.rest for folder, side in named.items() if side.role != "train"}
    classes = set().union(*map(Folder.class_names, trains))
    sharing = [folder for folder in others if len(folder.class_names() & classes) > 1]
    is_clear = len(classes) > 1 or len(named) == len(parent.children)
    rests = set(trains.values())
    if not (rests & set(others.values()) or (others and is_clear and frozenset() in rests)):
        if not sharing:
            return {}
        if all(named[f].rest and words(f.name)[0] == named[f].role for f in (*trains, *sharing)):
            raise _doubt([*trains, *sharing], "may be classes, or the sides of a split")
    # Of `train` and `train_augmented` the plainer is meant; `train1` and `train2` both are.
    sides: Sides = defaultdict(list)
    for folder, (role, rest) in sorted(named.items(), key=lambda item: len(item[1].rest)):
        if not sides[role] or len(rest) == len(named[sides[role][0]].rest):
            sides[role].append(folder)
    return dict(sides)


def _lone_sides_in(parent: Folder, known_classes: Collection[str]) -> Sides:
    """Sides that lie among class folders, such as `test` beside `cat` and `dog`."""
    sides: Sides = defaultdict(list)
    for name, child in sorted(parent.children.items()):
        if (side := side_name(name)) and name not in known_classes:
            repeats_classes = any(c != name and c in parent.children for c in child.class_names())
            if can_only_be_a_side(name) or repeats_classes:
                sides[side.role].append(child)
    return dict(sides)


def _sides_above_classes(root: Folder, sides: Sides, notes: list[str]) -> Placed:
    """As `train/cat` and `test/cat`. Without a `train/`, the class folders beside `test/` train."""
    every = [folder for folders in sides.values() for folder in folders]
    rest = Folder(root.path, [], {n: f for n, f in root.children.items() if f not in every})
    if "train" not in sides and len(rest.unwrapped().children) < 2:
        raise _doubt(root.children.values(), "may be classes, or else none is for training")
    trains = [_root(train, (), notes) for train in sides.get("train", [rest])]
    for train in trains:
        sole = next(iter(train.children)) if len(train.children) == 1 else ""
        if not train.is_nested or is_container(sole) or side_name(sole):
            raise _doubt(every, f"look like a split, but {train.path} has no class folders")
    classes = {name for train in trains for name in train.children}
    if "train" in sides and (beside := [rest.children[n] for n in classes & rest.children.keys()]):
        raise _doubt([*sides["train"], *beside], "hold the same classes at two depths")

    held: dict[Folder, Side] = {}
    for side in HELD_OUT:
        for folder in sides.get(side, []):
            # A flat folder has no labels. Nor has `test/unknown`, which only pleases a data loader.
            found = set(folder.unwrapped(classes).children) if folder.is_nested else set()
            held |= {folder: side} if len(found) > 1 or found & classes - {"unknown"} else {}
    if held and "train" in sides:
        used = f"{_listed(sides['train'], root.path)} and {_listed(held, root.path)}"
        notes.append(f"The folders {used} are taken as the split.")
    elif held:
        notes.append(f"{_listed(held)} is held out, and the class folders beside it train.")
    placed = [one for train in trains for one in _classes(train, "train" if held else None)]
    return placed + [one for f in held for one in _classes(_root(f, classes, notes), held[f])]


def _sides_below_classes(root: Folder, notes: list[str]) -> Placed:
    """As `cat/train` and `cat/test`. A class with no such folders only trains."""
    placed: Placed = []
    for name, folder in root.children.items():
        sides = _sides_in(folder.unwrapped())
        if not sides and len(folder.children) == 1 and not folder.loose:
            sides = {s.role: [f] for n, f in folder.children.items() if (s := side_name(n))}
        if any(len(train.class_names()) > 1 for train in sides.get("train", [])):
            raise _doubt(
                root.children.values(), f"may be classes, but {name} looks like a data set"
            )
        sides = sides or {"train": [folder]}
        placed += [(inner, name, side) for side in SIDES for inner in sides.get(side, [])]
    if all(side == "train" for _, _, side in placed):
        return [(folder, name, None) for folder, name, _ in placed]
    notes.append("The folders inside each class are taken as the split.")
    return placed


def _check_really_classes(root: Folder, notes: list[str]) -> None:
    folders = root.children.values()
    inside = {folder: names for folder in folders if len(names := folder.class_names()) > 1}
    for folder, names in inside.items():
        if sum(name != folder.name and name in root.children for name in names) > 1:
            raise _doubt(folders, f"may be classes, but {folder.path} holds those classes again")
        is_train = side_name(folder.name) == ("train", frozenset())
        if is_train and (len(folders) == 2 or 2 * folder.size > root.size):
            raise _doubt(folders, f"may be classes, but {folder.path} looks like a side of a split")
    if inside and 2 * sum(folder.size for folder in inside) > root.size:
        notes.append(
            f"Each of {_listed(inside)} is one class, with all its subfolders. "
            "If the subfolders are the classes, give their folder as IMAGES."
        )


def _refuse_shards(placed: Placed, others: list[str]) -> None:
    """Numbered parts of a data set are no classes, and nor are WebDataset's shards."""
    folders = {label: folder for folder, label, _ in placed}
    patterns = {re.sub(r"\d+", "0", label) for label in folders}
    stems = {posixpath.splitext(i.path)[0] for folder, _, _ in placed[:1] for i in folder.images()}
    sidecars = {suffix for stem, suffix in map(posixpath.splitext, others) if stem in stems}
    padded = all(re.search(r"0\d\d", label) for label in folders)
    # `part1` and `part2` may be machine parts, unless the name speaks of images too.
    found = {word for pattern in patterns for word in words(pattern)}
    is_part = bool(found & PART_WORDS) and found != {"part"}
    is_part |= ".cls" in sidecars or (padded and ".json" in sidecars)
    if len(folders) > 1 and (all(map(is_container, patterns)) or (len(patterns) == 1 and is_part)):
        raise _doubt(
            folders.values(), "look like shards or parts, and no labels were found in them"
        )


def _doubt(folders: Iterable[Folder], reason: str) -> UserError:
    return UserError(
        f"{_listed(folders)} {reason}. If these are classes, rename them. If not, give the folder "
        "of class folders or a CSV table as IMAGES, or name the sides with --train and --test."
    )


def _listed(folders: Iterable[Folder], root: str = "") -> str:
    return some_of(sorted(folder.path.removeprefix(root) for folder in folders))


def _some(images: list[ImageFile]) -> str:
    return f"({len(images)}): {some_of(sorted(image.path for image in images))}"
