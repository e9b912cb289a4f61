"""Classes, and perhaps a split, from the folders that images lie in."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from llc_dask.errors import UserError
from llc_dask.images.files import Contents, ImageFile, Side, some_of

TRAIN_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing")
VALIDATION_NAMES = ("val", "valid", "validation")


def label_by_folder(
    contents: Contents, known_classes: Collection[str] = (), *, keep_paths: bool = False
) -> Contents:
    """Label images by their class folder, and take wrapping folders off their paths.

    A lone folder named in `known_classes` is a class, and never a wrapping folder.
    """
    result = Contents(ignored=contents.ignored, notes=list(contents.notes))
    root = _unwrap(contents.images, "", known_classes)
    if root:
        result.notes.append(f"The images are taken from the folder {root[:-1]}.")
    sides = _side_folders(_by_folder(contents.images, root), root, result.notes)
    start = 0 if keep_paths else len(root)
    for folder, side in sides.items():
        classes = _by_folder(contents.images, folder)
        loose = classes.pop("", [])
        for label, images in classes.items():
            result.images += [i.placed(i.path[start:], label, side) for i in images]
        if loose:
            _leave_out_loose(loose, has_classes=bool(classes), notes=result.notes)
        if empty := sorted(_subfolders(contents.folders, folder) - classes.keys()):
            names = some_of(folder[len(root) :] + name for name in empty)
            result.notes.append(f"Left out folders with no images: {names}.")
    if outside := [image for image in contents.images if not image.path.startswith(root)]:
        _leave_out_loose(outside, has_classes=True, notes=result.notes)
    result.ignored += len(contents.images) - len(result.images)
    return result


def _by_folder(images: Iterable[ImageFile], root: str) -> dict[str, list[ImageFile]]:
    """The images below `root`, by the subfolder that they are in; loose ones under ""."""
    groups = defaultdict(list)
    for image in images:
        if image.path.startswith(root):
            name, slash, _ = image.path[len(root) :].partition("/")
            groups[name if slash else ""].append(image)
    return dict(groups)


def _subfolders(folders: Iterable[str], root: str) -> set[str]:
    return {path[len(root) :].partition("/")[0] for path in folders if path.startswith(root)}


def _mostly_in_subfolders(images: list[ImageFile], folder: str) -> bool:
    return 2 * sum("/" in image.path[len(folder) :] for image in images) > len(images)


def _unwrap(images: list[ImageFile], root: str, known_classes: Collection[str]) -> str:
    """Go down through folders that only wrap other folders."""
    groups = _by_folder(images, root)
    names = groups.keys() - {""}
    if len(names) == 1 and (name := names.pop()) not in known_classes:
        inner = f"{root}{name}/"
        if _mostly_in_subfolders(groups[name], inner):
            return _unwrap(groups[name], inner, known_classes)
    return root


def _side_folders(
    groups: dict[str, list[ImageFile]], root: str, notes: list[str]
) -> dict[str, Side | None]:
    """The folders that hold class folders: the root itself, or its training and test sides."""

    def named(names: tuple[str, ...]) -> list[str]:
        return [name for wanted in names for name in sorted(groups) if name.lower() == wanted]

    def has_classes(name: str) -> bool:
        return _mostly_in_subfolders(groups[name], f"{root}{name}/")

    trains, tests = named(TRAIN_NAMES), named(TEST_NAMES + VALIDATION_NAMES)
    if not (trains and tests):
        return {root: None}
    train = trains[0]
    if not has_classes(train):
        raise UserError(
            f"{train}/ and {tests[0]}/ look like a split, but the {len(groups[train])} images of "
            f"{train}/ are not in class folders. Sort them into one folder for each class, or "
            "give a CSV table of their labels."
        )
    train_root = _unwrap(groups[train], f"{root}{train}/", ())
    sides: dict[str, Side | None]
    if test := next(filter(has_classes, tests), None):
        classes = _by_folder(groups[train], train_root)
        sides = {train_root: "train", _unwrap(groups[test], f"{root}{test}/", classes): "test"}
        notes.append(f"The folders {train}/ and {test}/ are taken as the split.")
    else:
        sides = {train_root: None}
        notes.append(f"{tests[0]}/ has no class folders, so the split is drawn from {train}/.")
    if unused := sorted(groups.keys() - {train, test}):
        counts = some_of(f"{name or 'loose'} ({len(groups[name])})" for name in unused)
        notes.append(f"Left out the images beside the split: {counts}.")
    return sides


def _leave_out_loose(loose: list[ImageFile], *, has_classes: bool, notes: list[str]) -> None:
    names = f"({len(loose)}): {some_of(sorted(image.path for image in loose))}"
    if not has_classes:
        raise UserError(
            f"The images are in no class folder {names}. Sort them into one folder for each "
            "class, or give a CSV table with the columns path and label."
        )
    notes.append(f"Left out images that are in no class folder {names}.")
