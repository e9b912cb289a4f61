"""An image file, the names that count as one, and how workers get its bytes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from ..decoding.pictures import UnreadableImage
from ..decoding.regions import Region
from ..errors import StorageError
from ..storage.location import FileInfo, Location, read_many, read_members

Side = Literal["train", "val", "test"]
HELD_OUT: tuple[Side, ...] = ("test", "val")
SIDES: tuple[Side, ...] = ("train", *HELD_OUT)
Delegate = Callable[[Sequence[Callable[[], None]]], None]  # has work done elsewhere, and waits

BY_DIGEST = "#"  # starts the token of an image whose pack is in the order of its digests
BAR = "|"  # joins an image's labels
MAX_FILE_BYTES = 500_000_000
TOO_LARGE = f"over the limit of {MAX_FILE_BYTES // 10**6} MB for a file"
NO_PERMISSION = "no permission to read the file"
HOW_TO_INSPECT = "`llc-dask inspect IMAGES --out table.csv` gives a table to edit and run."
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"),
    *(".pgm", ".ppm", ".pbm", ".pnm", ".heic", ".heif", ".hif", ".avif"),
)
_LITTER = {"__macosx", "__pycache__", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"}
_LITTER |= {"@eadir", "#recycle", "$recycle.bin", "system volume information", "lost+found"}
_BATCH_BYTES = 64_000_000


class Withheld(UnreadableImage):
    """Storage would not give the file this time, which says nothing about the next."""


@dataclass(frozen=True, slots=True)
class ImageFile:
    """One image, as known before it is read."""

    path: str  # POSIX, relative to the root; as shown in results
    base: Location  # of the file, or of a folder that it lies `below`
    label: str
    size: int
    token: str  # changes when the file does
    side: Side | None = None  # set when the user gave the split
    problem: str = ""  # why it cannot be read, when the listing already tells
    group: str = ""  # images of one group stay on one side
    below: str = ""  # a million files then share one folder's address
    region: Region | None = None  # if the image is only this part of the file
    is_multilabel: bool = False  # if so, `label` joins any number of labels with `BAR`

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(filter(None, self.label.split(BAR))) if self.is_multilabel else (self.label,)

    @property
    def location(self) -> Location:
        return self.base / self.below

    @property
    def file_path(self) -> str:
        """The `path`, which for a region ends in its fragment, without that."""
        return self.path.removesuffix(self.region.fragment) if self.region else self.path

    def part(self, region: Region | None) -> "ImageFile":
        return replace(self, path=self.path + region.fragment, region=region) if region else self

    def placed(self, path: str, label: str, side: Side | None = None) -> "ImageFile":
        """The same file, under another name or label."""
        facts = self.size, self.token, side, self.problem, self.group, self.below, self.region
        return ImageFile(path, self.base, label, *facts, self.is_multilabel)


@dataclass(frozen=True, slots=True)
class ImageInMemory(ImageFile):
    """An image that is given as its bytes or pixels. Its `path` must tell it from all others."""

    content: Any = field(default=None, compare=False)

    @classmethod
    def of(cls, name: str, content: Any, label: str = "") -> Self:
        return cls(name, Location(name), label, 0, "", content=content)


@dataclass
class Contents:
    """What a folder, archive or table holds."""

    images: list[ImageFile] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    ignored: int = 0
    notes: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # the files that are not images
    tables: dict[str, Location] = field(default_factory=dict)  # those that may hold labels
    shards: dict[str, tuple[Location, FileInfo]] = field(default_factory=dict)  # or archives
    shard_tables: dict[str, Any] = field(default_factory=dict)  # their `Records`, and its images
    lost: list[ImageFile] = field(default_factory=list)  # to damaged shards, with their labels
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)  # a table's others, by path
    labels_from: str = ""  # the tables, if the folders do not give them


def image_file(path: str, base: Location, info: FileInfo | str, below: str = "") -> ImageFile:
    """An unlabelled image, from its size and token or from the reason why it has none."""
    if isinstance(info, str):
        return ImageFile(path, base, "", 0, "", None, info, below=below)
    problem = TOO_LARGE if info.size > MAX_FILE_BYTES else ""
    return ImageFile(path, base, "", info.size, info.token, None, problem, below=below)


def with_a_test_side(images: list[ImageFile]) -> list[ImageFile]:
    """Validation images are the ones to test if there are no others."""
    if any(image.side == "test" for image in images):
        return images
    return [i.placed(i.path, i.label, "test") if i.side == "val" else i for i in images]


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_litter(name: str) -> bool:
    """Whether a file or folder is hidden, or left by an operating system."""
    return name.startswith(".") or name.lower() in _LITTER


def some_of(names: Iterable[str], most: int = 5) -> str:
    """A list short enough for a message.

    >>> some_of("abcd", most=2)
    'a, b and 2 more'
    """
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def in_parts(images: Sequence[ImageFile], size: int) -> list[Sequence[ImageFile]]:
    return [images[start : start + size] for start in range(0, len(images), size)]


def read_images(
    images: Sequence[ImageFile], *, missing_ok: bool = False
) -> Iterator[bytes | UnreadableImage]:
    """Each image's bytes, or why that one file cannot be had, in order.

    Unless `missing_ok`, a listed file that has gone is a `StorageError`: training must not
    depend on the moment at which a folder was away.
    """
    for batch in _batches(images):
        together = read_members(wanted := [i.location for i in batch if not i.problem])
        alone = read_many(location for location in wanted if location not in together)
        results = (together[one] if one in together else next(alone) for one in wanted)
        for image in batch:
            if image.problem:
                yield UnreadableImage(image.problem)
            elif isinstance(result := next(results), bytes):
                yield result
            elif isinstance(result, PermissionError):
                yield Withheld(str(result) if image.location.is_on_the_web else NO_PERMISSION)
            elif missing_ok or image.location.is_on_the_web:
                yield Withheld(
                    "it is a directory" if isinstance(result, IsADirectoryError) else "no such file"
                )
            else:
                raise StorageError(
                    f"{image.location} was listed, but is not there now. Either it was removed, "
                    "or this machine does not share the folder."
                ) from result


def _batches(images: Sequence[ImageFile]) -> Iterator[list[ImageFile]]:
    """Runs of images that are small enough to be in memory together."""
    batch: list[ImageFile] = []
    size = 0
    for image in images:
        if batch and size + image.size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(image)
        size += image.size
    yield batch
