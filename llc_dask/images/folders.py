"""The image files below a folder."""

import os
from collections.abc import Sequence

from ..storage.location import Location
from .files import Contents, has_image_suffix, image_file, is_litter
from .names import may_be_label_table

OUTPUT_MARKER = ".llc-dask"


def folder_contents(root: Location, exclude: Sequence[Location] = ()) -> Contents:
    """List a folder, leaving out litter, the `exclude` folders and those marked as our output."""
    listing = root.listing(skip=lambda name: is_litter(name) and name != OUTPUT_MARKER)
    marked = [path for path in listing.files if path.endswith("/" + OUTPUT_MARKER)]
    ours = (*(path.removesuffix(OUTPUT_MARKER) for path in marked), *_inside(root, exclude))

    contents = Contents(folders=[f for f in listing.folders if not f"{f}/".startswith(ours)])
    for path, info in (listing.files | listing.problems).items():
        if path == OUTPUT_MARKER or path.startswith(ours):
            continue
        # A link to a whole class can be broken too, and must not pass unnoticed.
        may_be_folder = isinstance(info, str) and not os.path.splitext(path)[1]
        if has_image_suffix(path):
            contents.images.append(image_file(path, root / path, info))
        elif may_be_folder:
            contents.notes.append(f"Left out {path}: {info}.")
        else:
            contents.ignored += 1
            contents.others.append(path)
            if may_be_label_table(path) and not isinstance(info, str):
                contents.tables[path] = root / path
    return contents


def _inside(root: Location, folders: Sequence[Location]) -> list[str]:
    """The relative paths, each ending in a slash, of those `folders` that lie below `root`."""
    prefix = _real(root)
    below = [path for path in map(_real, folders) if path.startswith(prefix) and path != prefix]
    return [path.removeprefix(prefix) for path in below]


def _real(folder: Location) -> str:
    url = os.path.realpath(folder.url).replace(os.sep, "/") if folder.is_local else folder.url
    return url.rstrip("/") + "/"
