"""Images that are not examples: segmentation masks, and copies of the data set inside itself."""

import posixpath
import re
from collections import Counter

from .files import ImageFile, read_images, some_of
from .names import IMAGE_WORDS, can_only_be_a_side, side_name, words
from .tree import Folder, counted

_SURE_MASK_WORDS = {"gt", "groundtruth", "trimaps", "segmentations", "segmaps"}
_MASK_WORDS = _SURE_MASK_WORDS | {"mask", "masks", "label", "labels", "seg", "segmentation"}
_MASK_WORDS |= {"annotation", "annotations"}
_PICTURE_WORDS = IMAGE_WORDS | {"original", "originals", "raw", "input", "inputs", "rgb", "photos"}
_MASK_MARK = re.compile(
    r"[ _.-](mask|gt|seg|segmentation|label|trimap)([ _-]?\d+)?$|^(mask|gt)[_-]", re.IGNORECASE
)
_MASK_WORD = re.compile("mask", re.IGNORECASE)


def drop_masks(root: Folder, notes: list[str]) -> None:
    """Take out folders of masks, and files such as `1_mask.png` beside `1.png`."""
    folders: list[Folder] = []
    files: list[str] = []
    for parent in root.walk():
        masks = _mask_folders(parent)
        folders += [parent.children.pop(name) for name in masks]
        stems = [_stem(image) for image in parent.loose]
        marked = {stem: bare for stem in stems if (bare := _MASK_MARK.sub("", stem)) != stem}
        present = set(stems)
        is_mask = [marked.get(stem) in present for stem in stems]
        files += [i.path for i, mask in zip(parent.loose, is_mask, strict=True) if mask]
        parent.loose = [i for i, mask in zip(parent.loose, is_mask, strict=True) if not mask]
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
    named = {name: found for name in parent.children if (found := _mask_words(name, parent))}
    others = [child for name, child in parent.children.items() if name not in named]
    if not named or not (others or parent.loose):
        return []
    if any(re.search("(no|non|un|without)[ _-]?mask", name.lower()) for name in parent.children):
        return []
    picture_names = [set(words(o.name)) for o in others if _holds_pictures(o.name)]
    stems = Counter(_bare(image) for other in others for image in other.images())
    stems.update(map(_bare, parent.loose))
    suffixes = {_suffix(image) for other in others for image in other.images()}

    def holds_masks(folder: Folder, found: set[str]) -> bool:
        rest = set(words(folder.name)) - _MASK_WORDS - {"ground", "truth", "class", "object"}
        if found & _SURE_MASK_WORDS or any(rest <= names for names in picture_names):
            return True
        if folder.is_nested and folder.children.keys() <= parent.children.keys() - named.keys():
            return True
        # Two classes can both be numbered from 1, but then they share a format too.
        images = list(folder.images())
        if all(_MASK_WORD.search(_stem(i)) and stems[_bare(i)] for i in images):
            return all(_suffix(image) not in (".jpg", ".jpeg") for image in images)
        if len(others) == 1 and all(_suffix(image) in suffixes for image in images):
            return False
        return all(stems[_bare(image)] == 1 for image in images)

    return [name for name, found in named.items() if holds_masks(parent.children[name], found)]


def _mask_words(name: str, parent: Folder) -> set[str]:
    found = set(words(name))
    if {"ground", "truth"} <= found:
        return {"groundtruth"}
    is_alone = found - {"fine", "coarse"} - _PICTURE_WORDS == {"gt"}
    if not is_alone and _MASK_MARK.sub("", name) not in parent.children:
        found.discard("gt")  # as in the class `Ford GT`
    if side_name(name):
        found.discard("seg")  # as in `seg_train`
    return found & _MASK_WORDS


def _holds_pictures(name: str) -> bool:
    found = set(words(name))
    if side := side_name(name):
        return can_only_be_a_side(name) or not _PICTURE_WORDS.isdisjoint(found | side.rest)
    return bool(found) and found <= _PICTURE_WORDS


def _stem(image: ImageFile) -> str:
    return image.path[image.path.rfind("/") + 1 :].rpartition(".")[0]


def _bare(image: ImageFile) -> str:
    """Equal for `mask3.png`, `3_mask.png` and `image3.png`."""
    return _MASK_WORD.sub("", re.sub("image|img", "", _MASK_MARK.sub("", _stem(image)))).strip(
        "_- "
    )


def _suffix(image: ImageFile) -> str:
    return posixpath.splitext(image.path)[1].lower()
