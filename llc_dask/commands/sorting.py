"""`predict --sort-into`: copies of images in class folders. Nothing is moved or overwritten."""

import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from ..datasets.files import ImageFile
from ..datasets.names import role_of_path
from ..datasets.opening import hash_of
from ..errors import UserError
from ..storage.location import Location

UNSURE, NOVEL = ("unsure",), ("novel",)  # no class can be taken for one of these
Folder = str | tuple[str]
_UNFIT = re.compile(r"""[\x00-\x1f/\\:*?"<>|]|^[.~]|[. ]$""")
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_MOST_BYTES = 200


class Sorter:
    def __init__(self, folder: Location, classes: Sequence[str]) -> None:
        if folder.info():
            raise UserError(f"--sort-into needs a folder, but {folder} is a file.")
        self.folder = folder
        self._names: dict[Folder, str] = {}
        self._tried: dict[tuple[str, str], tuple[Iterator[str], set[bytes]]] = {}
        self._taken: set[str] = set()  # as a disk that ignores case sees them
        # Classes whose names are fit as they are have the first choice.
        folders: list[Folder] = [*sorted(classes, key=lambda name: fit_name(name) != name)]
        for label in [*folders, UNSURE, NOVEL]:
            name = fit_name(label) if isinstance(label, str) else label[0]
            name = next(one for one in _variants(name, "") if one.casefold() not in self._taken)
            self._names[label] = name
            self._taken.add(name.casefold())

    def check_sources(self, sources: Sequence[str]) -> None:
        """Inside a source it is left out of the listing, so only its name can show it labelled."""
        is_labelled = self._is_class(self.folder) or role_of_path(self.folder.name)
        is_inside = any(self.folder.is_within(Location.of(source)) for source in sources)
        if is_labelled and is_inside and self.folder.files():
            raise self._holds_labels()

    def check_images(self, sources: Sequence[str], images: Iterable[ImageFile]) -> None:
        """Refuse a folder whose subfolders label these images."""
        folders = {image.location.parent for image in images}
        if len(folders) > 1 and any(_is_same(Location.of(one), self.folder) for one in sources):
            raise self._holds_labels()
        while not folders >= (parents := {one.parent for one in folders}):
            folders |= parents
        if any(self._is_class(one) and _is_same(one.parent, self.folder) for one in folders):
            raise self._holds_labels()

    def _is_class(self, folder: Location) -> bool:
        return folder.name.casefold() in self._taken

    def _holds_labels(self) -> UserError:
        return UserError(
            f"{self.folder} holds these images in folders, and misjudged copies would land in the "
            "wrong ones. Give --sort-into a folder of its own."
        )

    def copy(self, image: ImageFile, folders: Sequence[Folder]) -> None:
        """Into each of the `folders`. A copy that is there is left alone."""
        try:
            content = image.location.read_bytes()
        except OSError as error:
            raise UserError(f"Cannot copy {image.path}: {error.strerror}.") from None
        stem, suffix = posixpath.splitext(re.split(r"[/\\]", image.file_path)[-1])
        for folder in folders:
            name = f"{self._names[folder]}/{fit_name(stem)}"
            self._write(content, (name, suffix and f".{fit_name(suffix[1:])}"))

    def _write(self, content: bytes, wanted: tuple[str, str]) -> None:
        # Each name is tried once, however many files want it.
        untried, present = self._tried.setdefault(wanted, (_variants(*wanted), set()))
        own = hash_of(content)
        while own not in present:
            if not (target := self.folder / next(untried)).exists():
                target.write_bytes(content)
                present.add(own)
            elif target.info():
                present.add(hash_of(target.read_bytes()))


def fit_name(text: str) -> str:
    """One plain name on any system, which cannot lead out of its folder.

    >>> fit_name("../a/b"), fit_name("NUL"), fit_name("猫 1")
    ('_._a_b', '_NUL', '猫 1')
    """
    while len(text.encode(errors="replace")) > _MOST_BYTES:
        text = text[:-1]
    return "_" * (not text or bool(_DEVICE.fullmatch(text))) + _UNFIT.sub("_", text)


def _is_same(one: Location, other: Location) -> bool:
    return one.is_within(other) and other.is_within(one)


def _variants(stem: str, suffix: str) -> Iterator[str]:
    yield stem + suffix
    yield from (f"{stem}-{number}{suffix}" for number in itertools.count(2))
