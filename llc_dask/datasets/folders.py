"""The image files below a folder."""

import os
import posixpath
from collections.abc import Collection, Iterator, Sequence

from ..storage.location import Location
from ..storage.markers import OUTPUT_MARKER, our_files
from .files import Contents, has_image_suffix, image_file, is_litter, some_of
from .names import SHARD_SUFFIXES, may_be_label_table


def folder_contents(root: Location, exclude: Sequence[Location] = ()) -> Contents:
    """List a folder, leaving out litter, the `exclude` folders and our own output."""
    listing = root.listing(skip=lambda name: is_litter(name) and name != OUTPUT_MARKER)
    contents = Contents()
    ours = (*_outputs(root, listing.files, contents.notes), *_inside(root, exclude))

    contents.folders = [folder for folder in listing.folders if not f"{folder}/".startswith(ours)]
    for path, info in (listing.files | listing.problems).items():
        if posixpath.basename(path) == OUTPUT_MARKER or path.startswith(ours):
            continue
        # A link to a whole class can be broken too, and must not pass unnoticed.
        may_be_folder = isinstance(info, str) and not os.path.splitext(path)[1]
        if has_image_suffix(path):
            contents.images.append(image_file(path, root, info, below=path))
        elif may_be_folder:
            contents.notes.append(f"Left out {path}: {info}.")
        else:
            contents.ignored += 1
            contents.others.append(path)
            if may_be_label_table(path) and not isinstance(info, str):
                contents.tables[path] = root / path
            if path.lower().endswith(SHARD_SUFFIXES) and not isinstance(info, str):
                contents.shards[path] = root / path, info
    return contents


def _outputs(root: Location, paths: Collection[str], notes: list[str]) -> Iterator[str]:
    """The marked folders to pass over. A marker that lists no results hides no image."""
    for marker in sorted(path for path in paths if path.endswith(f"/{OUTPUT_MARKER}")):
        folder = marker.removesuffix(OUTPUT_MARKER)
        results = our_files(root / folder[:-1]) or []
        inside = (path.removeprefix(folder) for path in paths if path.startswith(folder))
        theirs = sorted(name for name in inside if has_image_suffix(name) and name not in results)
        if theirs and results:
            notes.append(
                f"Left out {folder}, which holds the results of a run, and so these images in it "
                f"({len(theirs)}): {some_of(theirs, 3)}. If they belong, move the results."
            )
        if results or not theirs:
            yield folder


def _inside(root: Location, folders: Sequence[Location]) -> list[str]:
    """The relative paths, each ending in a slash, of those `folders` that lie below `root`."""
    prefix = _real(root)
    below = [path for path in map(_real, folders) if path.startswith(prefix) and path != prefix]
    return [path.removeprefix(prefix) for path in below]


def _real(folder: Location) -> str:
    url = os.path.realpath(folder.url).replace(os.sep, "/") if folder.is_local else folder.url
    return url.rstrip("/") + "/"
