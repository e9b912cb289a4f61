"""Images that are not examples: segmentation masks, and copies of the data set inside itself."""

import re

from .files import ImageFile, read_images, some_of
from .names import IMAGE_WORDS, MASK_SUFFIXES, side_name, words
from .tree import Folder, counted

_SURE_MASK_WORDS = {"gt", "trimaps", "segmentations", "segmaps"}
_MASK_WORDS = _SURE_MASK_WORDS | {"mask", "masks", "label", "labels", "seg", "segmentation"}
_MASK_WORDS |= {"annotation", "annotations"}
_NEUTRAL_WORDS = IMAGE_WORDS | {"original", "originals", "raw", "input", "inputs", "rgb", "photos"}
_NEUTRAL_WORDS |= {"dir", "class", "object", "fine", "coarse"}
_MASK_MARK = re.compile(
    r"[ _.-](mask|gt|seg|segmentation|label|trimap)([ _-]?\d+)?$|^(mask|gt[_-])[_-]?", re.IGNORECASE
)


def drop_masks(root: Folder, notes: list[str]) -> None:
    """Take out folders of masks, and files such as `1_mask.png` beside `1.png`."""
    folders, files = list[Folder](), list[str]()
    for parent in root.walk():
        folders += [parent.children.pop(name) for name in _mask_folders(parent)]
        stems = set(map(_stem, parent.loose))
        masks = {
            stem for stem in stems if stem != (bare := _MASK_MARK.sub("", stem)) and bare in stems
        }
        files += [image.path for image in parent.loose if masks and _stem(image) in masks]
        parent.loose = [image for image in parent.loose if not masks or _stem(image) not in masks]
    if folders:
        notes.append(f"Left out folders of masks: {counted(folders)}.")
    if files:
        notes.append(f"Left out masks beside their images ({len(files)}): {some_of(files, 3)}.")


def drop_copies(parent: Folder, notes: list[str]) -> None:
    """Take out the subfolders that repeat `parent`, or a folder of classes beside them."""
    copies = []
    seen: dict[frozenset[tuple[str, int]], dict[str, ImageFile]] = {}
    whole: dict[str, ImageFile] = {}
    for name, child in sorted(parent.children.items(), key=lambda item: (len(item[0]), item[0])):
        twin = child.children.get(name)
        if twin and child.loose and _repeats(_by_path(twin), _by_path(child)):
            copies.append(child.children.pop(name))
        if not child.is_nested or side_name(name):
            continue
        inner = child.unwrapped()
        files = _by_path(inner)
        if all(other != name and other in parent.children for other in inner.children):
            whole = whole or _by_path(parent)
            original = whole
        else:
            original = seen.setdefault(frozenset((p, i.size) for p, i in files.items()), files)
        if original is not files and _repeats(files, original):
            copies.append(parent.children.pop(name))
    if copies:
        notes.append(f"Left out folders that are copies of other images: {counted(copies)}.")


def _by_path(folder: Folder) -> dict[str, ImageFile]:
    return {image.path[len(folder.path) :]: image for image in folder.images()}


def _repeats(copy: dict[str, ImageFile], original: dict[str, ImageFile]) -> bool:
    if any(path not in original or original[path].size != i.size for path, i in copy.items()):
        return False
    # Numbered, uncompressed images agree in name and size, so a few are compared by their bytes.
    sample = [min(copy), max(copy)]
    ours, theirs = (list(read_images([files[p] for p in sample])) for files in (copy, original))
    return all(a == b for a, b in zip(ours, theirs, strict=True) if isinstance(a, bytes))


def _mask_folders(parent: Folder) -> list[str]:
    """A name is not enough, since `mask` beside `no_mask` or `hat` is a class."""
    said = {name: {*words(re.sub("(?i)ground.?truth", " gt ", name))} for name in parent.children}
    named = [name for name in said if said[name] & _MASK_WORDS]
    others = {name: child for name, child in parent.children.items() if name not in named}

    def holds_masks(name: str) -> bool:
        folder, rest = parent.children[name], said[name] - _MASK_WORDS - _NEUTRAL_WORDS
        # As `masks` beside `images`, `train_masks` beside `train`, or a copy of the class folders.
        if any(said[one] and said[one] - _NEUTRAL_WORDS == rest for one in others):
            return True
        if rest or said[name] & _SURE_MASK_WORDS:
            return not rest
        if folder.is_nested and folder.children.keys() <= others.keys():
            return True
        # Two classes can both be numbered from 1, but then their files are named and saved alike.
        beside = list(Folder("", parent.loose, others).images())
        names, bare = {image.path.rpartition("/")[2] for image in beside}, set(map(_bare, beside))
        files = ((image.path.rpartition("/")[2], _bare(image)) for image in folder.images())
        return all(
            n not in names and b in bare and n.lower().endswith(MASK_SUFFIXES) for n, b in files
        )

    return [name for name in named if (others or parent.loose) and holds_masks(name)]


def _bare(image: ImageFile) -> str:
    """Equal for `mask3.png`, `3_mask.png` and `image3.png`."""
    return re.sub("^(image|img)[_-]?", "", _MASK_MARK.sub("", _stem(image)))


def _stem(image: ImageFile) -> str:
    return image.path[image.path.rfind("/") + 1 :].rpartition(".")[0]
