"""Boxes as labelling tools export them. COCO's JSON and Pascal VOC's XML become rows of a table."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal
from xml.etree import ElementTree

from ..errors import UserError
from ..storage.location import read_many
from .files import Contents, ImageFile
from .multilabel import NO_LABELS, merged

BoxUse = Literal["regions", "labels"]
CORNERS = ("xmin", "ymin", "xmax", "ymax")
Box = dict[str, Any]  # a path, and perhaps a label, the corners and a split
_VOC_LISTS = "ImageSets/"
_YOLO_NAMES = ("data.yaml", "dataset.yaml", "classes.txt", "obj.names", "_darknet.labels")


def coco_boxes(name: str, document: Any) -> list[Box]:
    """A row for each annotation, and one for each image that has none."""
    try:
        names = {one["id"]: one["name"] for one in document["categories"]}
        paths = {one["id"]: one["file_name"] for one in document["images"]}
        boxes, bare = [], dict(paths)
        for one in document.get("annotations", []):
            boxes.append({"path": paths[one["image_id"]], "label": names[one["category_id"]]})
            bare.pop(one["image_id"], None)
            if one.get("bbox"):
                x, y, width, height = map(float, one["bbox"])
                corners = (f"{number:.2f}" for number in (x, y, x + width, y + height))
                boxes[-1].update(zip(CORNERS, corners, strict=True))
    except KeyError as error:
        raise UserError(f"{name} is a COCO file that lacks the key or the id {error}.") from None
    except (TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{name} is a COCO file, but a damaged one: {error}.") from None
    return boxes + [{"path": path, "label": ""} for path in bare.values()]


def voc_boxes(contents: Contents) -> tuple[dict[str, list[Box]], set[str]]:
    """The rows of each folder of XML files, by a name for them; and the files that were used."""
    files = sorted(name for name in contents.tables if name.lower().endswith(".xml"))
    stems = {_stem(image.path) for image in contents.images} if files else set()
    by_folder, used = defaultdict[str, list[Box]](list), set[str]()
    for name, data in zip(files, read_many(map(contents.tables.__getitem__, files)), strict=True):
        try:
            if isinstance(data, OSError):
                raise data
            root = ElementTree.fromstring(data)
        except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
            if _stem(name) in stems:
                raise UserError(f"Cannot read {name}: {error}.") from None
            continue
        if root.tag == "annotation":
            # Files are often renamed together, which leaves the name inside out of date.
            inside = (root.findtext("filename") or "").strip()
            path = _stem(name) if _stem(name) in stems or not inside else inside
            by_folder[posixpath.dirname(name)] += _boxes_in(name, root, path)
            used.add(name)

    if not any(box["label"] for boxes in by_folder.values() for box in boxes):
        return {}, set()
    for folder, boxes in by_folder.items():
        lists = posixpath.join(posixpath.dirname(folder), _VOC_LISTS)
        used |= {name for name in contents.others if name.startswith(lists)}
        if sides := dict(_voc_sides(contents, lists)):
            for box in boxes:
                path = box["path"]
                box["split"] = sides.get(path) or sides.get(_stem(path), "unlabelled")
    return {posixpath.join(folder, "*.xml"): boxes for folder, boxes in by_folder.items()}, used


def _boxes_in(name: str, root: ElementTree.Element, path: str) -> list[Box]:
    boxes = []
    for found in root.findall("object"):  # and not the parts of an object
        corners = [found.findtext(f"bndbox/{corner}") or "" for corner in CORNERS]
        try:
            box = {key: f"{float(text):.2f}" for key, text in zip(CORNERS, corners, strict=True)}
        except ValueError:
            raise UserError(f"{name} has an object whose bndbox is not four numbers.") from None
        boxes.append({"path": path, "label": found.findtext("name")} | box)
    return boxes or [{"path": path, "label": ""} | dict.fromkeys(CORNERS, "")]


def _voc_sides(contents: Contents, lists: str) -> Iterator[tuple[str, str]]:
    """Each listed image's side. Of two for an image, the later holds."""
    for stem in ("trainval", "train", "val", "test"):
        if location := contents.tables.get(f"{lists}Main/{stem}.txt"):
            for line in location.read_bytes().decode("utf-8-sig", "replace").splitlines():
                yield line.strip(), stem.replace("trainval", "train")


def yolo_file(contents: Contents) -> str | None:
    """One of its text files, if the images seem to be labelled in YOLO's way."""
    texts = [name for name in contents.others if name.lower().endswith(".txt")]
    stems = {_stem(image.path) for image in contents.images} if texts else set()
    has_names = any(posixpath.basename(name) in _YOLO_NAMES for name in contents.others)
    own = (name for name in texts if _stem(name) in stems)
    return min((name for name in own if has_names or "labels/" in name.lower()), default=None)


def use_boxes(contents: Contents, use: BoxUse | None) -> None:
    """Keep them as regions, or make them the labels of their whole images."""
    if not any(image.region for image in contents.images):
        if use:
            raise UserError(f"--boxes {use} was given, but the images have no boxes.")
        return
    by_file = defaultdict[str, list[ImageFile]](list)
    for image in contents.images:
        by_file[image.file_path].append(image)
    if use == "labels":
        for path in (path for path, its in by_file.items() if len({i.side for i in its}) > 1):
            raise UserError(f"The boxes of {path} are on different sides of the split.")
        contents.images = [
            replace(its[0], path=path, region=None, label=merged(one.label for one in its))
            for path, its in by_file.items()
        ]
        contents.notes.append("Each whole image has the labels of its boxes.")
        return
    contents.images = [image for image in contents.images if image.label != NO_LABELS]
    if bare := sum(all(one.label == NO_LABELS for one in its) for its in by_file.values()):
        contents.notes.append(f"Left out images with no box: {bare:,}.")
        contents.ignored += bare


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]
