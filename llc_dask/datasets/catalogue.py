"""The one way in: from what the user typed to a list of image files."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..decoding.pictures import UnreadableImage
from ..errors import UserError
from ..progress import tell
from ..storage.location import Location, write_many
from ..storage.markers import our_files
from ..storage.retries import StorageRefusal, refusals_as_user_errors
from . import named
from .accidents import settle_classes
from .boxes import BoxUse, use_boxes
from .files import (
    BAR,
    HOW_TO_INSPECT,
    NO_PERMISSION,
    SIDES,
    Contents,
    Delegate,
    ImageFile,
    has_image_suffix,
    image_file,
    read_images,
    some_of,
    with_a_test_side,
)
from .labels import label
from .layout import label_by_folder
from .multilabel import NO_LABELS, settle_labels
from .sources import WHAT_TO_GIVE, Reader, require_images


@dataclass(frozen=True)
class Catalogue:
    """The labelled images of a job."""

    images: tuple[ImageFile, ...]  # sorted by path
    ignored: int  # files that are not images, and images left out
    notes: tuple[str, ...]  # sentences for the summary
    lost: tuple[ImageFile, ...] = ()  # not in `images`: the listing shows them to be unreadable
    has_table: bool = False  # if so, the first note names it

    def reading(self) -> list[str]:
        """How the images were understood, in sentences."""
        classes = Counter(label for image in self.images for label in image.labels)
        sides = Counter(image.side for image in self.images)
        kind = "with {:,} labels" if self.is_multilabel else "in {:,} classes"
        counts = some_of((f"{name} ({classes[name]:,})" for name in sorted(classes)), 12)
        given = ", ".join(f"{sides[side]:,} {side}" for side in SIDES if sides[side])
        lost = some_of((f"{path} ({reason})" for path, reason in self.unreadable), 3)
        return [
            f"Found {len(self.images):,} images {kind.format(len(classes))}: {counts}.",
            self._task(),
            f"The split is given: {given}." if given else "No split is given.",
            *["The labels are taken from the folders."] * (not self.has_table),
            *self.notes,
            *[f"These cannot be read ({len(self.lost):,}): {lost}."] * bool(self.lost),
        ]

    @property
    def is_multilabel(self) -> bool:
        return any(image.is_multilabel for image in self.images[:1])

    def _task(self) -> str:
        what = "region" if any(image.region for image in self.images) else "image"
        if self.is_multilabel:
            counts = Counter(min(len(image.labels), 2) for image in self.images)
            most = max(self.images, key=lambda image: len(image.labels))
            return (
                f"The task is several labels to each {what}. {counts[0]:,} have none, and "
                f"{counts[2]:,} have two or more; {most.path} has {some_of(most.labels)}."
            )
        if len(trained := {i.label for i in self.images if i.side in (None, "train")}) == 1:
            return f"The task is one class: to tell {what}s of {trained.pop()} from all others."
        return f"The task is one class to each {what}."

    @property
    def unreadable(self) -> tuple[tuple[str, str], ...]:
        """The path of each lost image, and the reason."""
        return tuple((image.path, image.problem) for image in self.lost)


@refusals_as_user_errors()
def catalogue(
    source: str,
    *,
    train_source: str | None = None,
    test_source: str | None = None,
    scratch: Location,
    exclude: Sequence[Location] = (),
    delegate: Delegate | None = None,
    boxes: BoxUse | None = None,
    label_separator: str | None = None,
) -> Catalogue:
    """List and label the images of a folder, archive, table or named data set.

    Parameters
    ----------
    source, train_source, test_source
        Paths, URLs or names. With a `test_source`, training paths start with ``train/``.
        With a `train_source`, `source` is only where the paths of lists are sought.
    scratch
        Where archives and named data sets are unpacked, for the workers to read.
    exclude
        Folders that are never listed.
    delegate
        Has a worker unpack an archive.
    boxes, label_separator
        As the command's options.
    """
    reader = Reader(scratch, exclude, delegate, prefer_boxes=bool(boxes), shuffled=True)
    try:
        use_boxes(contents := reader.job_images(source, train_source, test_source), boxes)
        is_bare = boxes == "labels" and any(image.label == NO_LABELS for image in contents.images)
        settle_labels(contents, label_separator or (BAR if is_bare else None))
        settle_classes(contents)
    except UserError as error:
        raise UserError(f"{error} {HOW_TO_INSPECT}") from None
    images = sorted(with_a_test_side(contents.images), key=lambda image: image.path)
    origin = [f"The labels are taken from {contents.labels_from}."] * bool(contents.labels_from)
    return Catalogue(
        images=tuple(image for image in images if not image.problem),
        ignored=contents.ignored,
        notes=(*origin, *contents.notes),
        lost=(*(image for image in images if image.problem), *contents.lost),
        has_table=bool(origin),
    )


@refusals_as_user_errors()
def check_exists(source: str) -> None:
    """Refuse a mistyped source before any folder is made for its results."""
    if source not in named.NAMES and not (location := Location.of(source)).exists():
        raise UserError(f"{location} does not exist. {WHAT_TO_GIVE}")


def check_apart(sources: Sequence[str], folder: Location, option: str) -> None:
    """Our folders are left out of every listing, so they cannot be ones that hold the images."""
    is_inside = any(folder.is_within(Location.of(source)) for source in sources)
    if is_inside and not our_files(folder) and any(map(has_image_suffix, folder.files())):
        raise UserError(
            f"{folder} holds the images, or some of them. Give {option} a folder of its own."
        )


@refusals_as_user_errors()
def find_images(
    sources: Sequence[str],
    *,
    scratch: Location,
    exclude: Sequence[Location] = (),
    say: Callable[[str], None] = lambda note: None,
    delegate: Delegate | None = None,
    columns: dict[str, dict[str, Any]] | None = None,
) -> list[ImageFile]:
    """Every image that is named by `sources` or found in them, readable or not.

    A file keeps its path as given. Other paths are relative to their source, and start with
    it when there are several sources. `say` is told of what is left out, and `columns` gains
    the other cells of each image that a table names.
    """
    found, reader = [], Reader(scratch, exclude, delegate)
    for source in sources:
        location = Location.of(source)
        try:
            contents = reader.contents(source)
        except StorageRefusal:
            if not location.is_local:
                raise
            found.append(image_file(source, location, NO_PERMISSION))
            continue
        if contents is None:
            found.append(image_file(source, location, location.info() or "no such file"))
            continue
        require_images(source, contents)
        for note in contents.notes:
            say(note)
        prefix = source.rstrip("/") + "/" if len(sources) > 1 else ""
        labels = _labels_if_any(contents)
        for image in sorted(contents.images + contents.lost, key=lambda image: image.path):
            name = image.label or labels.get(image.path, "")
            found.append(image.placed(prefix + image.path, name))
        if columns is not None:
            columns |= {prefix + path: cells for path, cells in contents.columns.items()}
    return found


def one_image(path: str) -> ImageFile:
    """The file at `path`. Whatever is wrong with that is its `problem`."""
    try:
        return image_file(path, location := Location.of(path), location.info() or "no such file")
    except StorageRefusal as error:
        return image_file(path, location, str(error))
    except ValueError as error:  # the path may hold a secret, so it is not repeated
        return image_file("", Location("/"), str(error))


@refusals_as_user_errors()
def fetch(name: str, destination: Location) -> Location:
    """Write a named data set's class folders into `destination`, and return it.

    Files that are there already are left alone; if one differs, nothing is written.
    """
    if name not in named.NAMES:
        raise UserError(f"There is no data set {name!r}. Choose from {some_of(named.NAMES)}.")
    destination.check_writable()
    # The system's temporary folder is often in memory, and too small.
    named.download_folder().check_writable()
    with tempfile.TemporaryDirectory(dir=named.download_folder().url) as scratch:
        contents = named.dataset_contents(name, Location.of(scratch))
        images = [image for image in label_by_folder(contents).images if not image.problem]
        _copy(images, destination)
    return destination


def _copy(images: list[ImageFile], destination: Location) -> None:
    listing = destination.listing()
    present = listing.files | listing.problems
    kept = [image for image in images if image.path in present]
    theirs = read_images([image_file(i.path, destination / i.path, present[i.path]) for i in kept])
    for image, data in zip(kept, theirs, strict=True):
        if isinstance(data, UnreadableImage) or data != image.location.read_bytes():
            raise UserError(
                f"{destination / image.path} exists, and is not the data set's file. "
                "Move it, or fetch to another folder."
            )
    missing = [image for image in images if image.path not in present]

    def files() -> Iterator[tuple[Location, bytes]]:
        for done, image in enumerate(missing, start=1):
            yield destination / image.path, image.location.read_bytes()
            tell("copy", done, len(missing))

    write_many(files())


def _labels_if_any(contents: Contents) -> dict[str, str]:
    """Each image's class by its path, if the folders are laid out as classes."""
    try:
        if contents.shard_tables:
            return {image.path: image.label for image in label(contents).images}
        images = label_by_folder(contents, keep_paths=True).images
        return {image.path: image.label for image in images}
    except UserError:
        return {}
