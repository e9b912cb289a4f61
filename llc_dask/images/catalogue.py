"""The one way in: from what the user typed to a list of image files."""

import tempfile
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from llc_dask.errors import UserError
from llc_dask.images import datasets
from llc_dask.images.archives import ARCHIVE_SUFFIXES, archive_contents
from llc_dask.images.decoding import UnreadableImage
from llc_dask.images.files import Contents, ImageFile, Progress, image_file, read_images, some_of
from llc_dask.images.folders import OUTPUT_MARKER, folder_contents
from llc_dask.images.layout import label_by_folder
from llc_dask.images.tables import TABLE_SUFFIXES, table_contents
from llc_dask.storage.location import Location, write_many
from llc_dask.storage.retrying import StorageRefusal, refusals_as_user_errors

__all__ = [
    "OUTPUT_MARKER",
    "Catalogue",
    "ImageFile",
    "catalogue",
    "fetch",
    "find_images",
    "read_images",
]


_WHAT_TO_GIVE = (
    "Give a folder of class folders, a zip or tar archive of one, a CSV table, "
    f"or one of the names {some_of(datasets.NAMES)}."
)


@dataclass(frozen=True)
class Catalogue:
    """The labelled images of a job."""

    images: tuple[ImageFile, ...]  # sorted by path
    ignored: int  # files that are not images, and images left out
    notes: tuple[str, ...]  # sentences for the summary
    lost: tuple[ImageFile, ...] = ()  # not in `images`: the listing shows them to be unreadable

    @property
    def unreadable(self) -> tuple[tuple[str, str], ...]:
        """The path of each lost image, and the reason."""
        return tuple((image.path, image.problem) for image in self.lost)


@refusals_as_user_errors()
def catalogue(
    source: str,
    *,
    test_source: str | None = None,
    scratch: Location,
    exclude: Sequence[Location] = (),
    on_progress: Progress | None = None,
) -> Catalogue:
    """List and label the images of a folder, archive, table or named data set.

    Parameters
    ----------
    source, test_source
        Paths, URLs or names. With a `test_source`, training paths start with ``train/``.
    scratch
        Where archives and named data sets are unpacked, for the workers to read.
    exclude
        Folders that are never listed.
    on_progress
        Told of "download" and "unpack", in bytes.
    """
    on_progress = on_progress or _no_progress
    if test_source is None:
        contents = _labelled(source, scratch, exclude, on_progress)
    else:
        train = _labelled(source, scratch, [*exclude, Location.of(test_source)], on_progress)
        classes = {image.label for image in train.images}
        test = _labelled(test_source, scratch, exclude, on_progress, classes)
        contents = _joined(train, test)
    images = _with_one_spelling(sorted(contents.images, key=lambda image: image.path))
    return Catalogue(
        images=tuple(image for image in images if not image.problem),
        ignored=contents.ignored,
        notes=tuple(contents.notes),
        lost=tuple(image for image in images if image.problem),
    )


@refusals_as_user_errors()
def check_exists(source: str) -> None:
    """Refuse a mistyped source before any folder is made for its results."""
    if source not in datasets.NAMES and not (location := Location.of(source)).exists():
        raise UserError(f"{location} does not exist. {_WHAT_TO_GIVE}")


@refusals_as_user_errors()
def find_images(sources: Sequence[str], *, scratch: Location) -> list[ImageFile]:
    """Every image that is named by `sources` or found in them, readable or not.

    A file keeps its path as given. Other paths are relative to their source, and start with
    it when there are several sources.
    """
    found = []
    for source in sources:
        location = Location.of(source)
        try:
            contents = _contents(source, scratch, (), _no_progress, labelled=False)
        except StorageRefusal:
            if not location.is_local:
                raise
            found.append(image_file(source, location, "no permission to read the file"))
            continue
        if contents is None:
            found.append(image_file(source, location, location.info() or "no such file"))
            continue
        _require_images(source, contents)
        prefix = source.rstrip("/") + "/" if len(sources) > 1 else ""
        labels = _labels_if_any(contents)
        for image in sorted(contents.images, key=lambda image: image.path):
            label = image.label or labels.get(image.path, "")
            found.append(image.placed(prefix + image.path, label))
    return found


@refusals_as_user_errors()
def fetch(name: str, destination: Location, *, on_progress: Progress | None = None) -> Location:
    """Write a named data set's class folders into `destination`, and return it.

    Files that are there already are left alone; if one differs, nothing is written.
    """
    if name not in datasets.NAMES:
        raise UserError(f"There is no data set {name!r}. Choose from {some_of(datasets.NAMES)}.")
    on_progress = on_progress or _no_progress
    destination.check_writable()
    # The system's temporary folder is often in memory, and too small.
    datasets.download_folder().check_writable()
    with tempfile.TemporaryDirectory(dir=datasets.download_folder().url) as scratch:
        contents = datasets.dataset_contents(name, Location.of(scratch), on_progress)
        images = [image for image in label_by_folder(contents).images if not image.problem]
        _copy(images, destination, on_progress)
    return destination


def _copy(images: list[ImageFile], destination: Location, on_progress: Progress) -> None:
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
            on_progress("copy", done, len(missing))

    write_many(files())


def _contents(
    source: str,
    scratch: Location,
    exclude: Sequence[Location],
    on_progress: Progress,
    *,
    labelled: bool,
) -> Contents | None:
    """What a folder, archive, table or name holds; None for any other file, or for nothing."""
    location = Location.of(source)
    if info := location.info():
        if location.name.lower().endswith(TABLE_SUFFIXES):
            return table_contents(location, labelled=labelled)
        if location.name.lower().endswith(ARCHIVE_SUFFIXES):
            return archive_contents(location, f"{location} {info}", scratch, on_progress)
        return None
    contents = folder_contents(location, exclude) if location.exists() else None
    if source in datasets.NAMES:
        # A folder that only `--out digits` made must not hide the name.
        is_ours = any(f"{folder}/".startswith(f"{location}/") for folder in exclude)
        if contents is None or (is_ours and not contents.images):
            return datasets.dataset_contents(source, scratch, on_progress)
    return contents


def _labelled(
    source: str,
    scratch: Location,
    exclude: Sequence[Location],
    on_progress: Progress,
    known_classes: Collection[str] = (),
) -> Contents:
    location = Location.of(source)
    contents = _contents(source, scratch, exclude, on_progress, labelled=True)
    if contents is None:
        fault = "is not a folder or an archive" if location.exists() else "does not exist"
        raise UserError(f"{location} {fault}. {_WHAT_TO_GIVE}")
    _require_images(source, contents)
    return contents if contents.images[0].label else label_by_folder(contents, known_classes)


def _require_images(source: str, contents: Contents) -> None:
    if not contents.images:
        others = f" Files that are not named as images: {contents.ignored}." * bool(
            contents.ignored
        )
        raise UserError(" ".join([f"{source} holds no images.{others}", *contents.notes]))


def _labels_if_any(contents: Contents) -> dict[str, str]:
    """Each image's class by its path, if the folders are laid out as classes."""
    try:
        images = label_by_folder(contents, keep_paths=True).images
        return {image.path: image.label for image in images}
    except UserError:
        return {}


def _joined(train: Contents, test: Contents) -> Contents:
    """One source's images as the training side, and another's as the test side."""
    training = [
        image.placed(image.path if image.side else f"train/{image.path}", image.label, "train")
        for image in train.images
        if image.side != "test"
    ]
    testing = [image for image in test.images if image.side != "train"]
    paths_clash = not {image.path for image in training}.isdisjoint(i.path for i in testing)
    prefix = "test/" if paths_clash else ""
    images = training + [
        image.placed(prefix + image.path, image.label, "test") for image in testing
    ]
    notes = train.notes + test.notes
    if unused := len(train.images) + len(test.images) - len(images):
        notes.append(f"Test images were given apart, so {unused} of that split are left out.")
    return Contents(images, ignored=train.ignored + test.ignored + unused, notes=notes)


def _with_one_spelling(images: list[ImageFile]) -> list[ImageFile]:
    """Make one class of labels that look the same, but encode an accent or a space differently."""

    def look(label: str) -> str:
        return unicodedata.normalize("NFC", label).replace("\N{NO-BREAK SPACE}", " ")

    labels = sorted({image.label for image in images})
    chosen = {look(label): label for label in labels}
    if len(chosen) == len(labels):
        return images
    return [i.placed(i.path, chosen[look(i.label)], i.side) for i in images]


def _no_progress(activity: str, done: int, total: int) -> None:
    pass
