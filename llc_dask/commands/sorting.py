"""`predict --sort-into`: copies of images in class folders. Nothing is moved or overwritten."""

import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence

from ..errors import UserError
from ..images.files import ImageFile
from ..storage.location import Location

_UNSURE = "unsure"
_UNFIT = re.compile(r"""[\x00-\x1f/\\:*?"<>|]|^[.~]|[. ]$""")
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_MOST_BYTES = 200


class Sorter:
    def __init__(self, folder: Location, classes: Sequence[str]) -> None:
        if folder.info():
            raise UserError(f"--sort-into needs a folder, but {folder} is a file.")
        self.folder = folder
        self._names: dict[str | None, str] = {}
        taken: set[str] = set()  # as a disk that ignores case sees them
        # Classes whose names are fit as they are have the first choice.
        for label in [*sorted(classes, key=lambda name: fit_name(name) != name), None]:
            name = _UNSURE if label is None else fit_name(label)
            name = next(one for one in _variants(name, "") if one.casefold() not in taken)
            self._names[label] = name
            taken.add(name.casefold())

    def copy(self, image: ImageFile, label: str | None) -> None:
        """Into the folder of `label`, or that of the unsure. A copy that is there is left alone."""
        try:
            content = image.location.read_bytes()
        except OSError as error:
            raise UserError(f"Cannot copy {image.path}: {error.strerror}.") from None
        stem, suffix = posixpath.splitext(re.split(r"[/\\]", image.file_path)[-1])
        for name in _variants(fit_name(stem), suffix and f".{fit_name(suffix[1:])}"):
            target = self.folder / f"{self._names[label]}/{name}"
            if not target.exists():
                target.write_bytes(content)
                break
            info = target.info()
            if info and info.size == len(content) and target.read_bytes() == content:
                break


def fit_name(text: str) -> str:
    """One plain name on any system, which cannot lead out of its folder.

    >>> fit_name("../a/b"), fit_name("NUL"), fit_name("猫 1")
    ('_._a_b', '_NUL', '猫 1')
    """
    while len(text.encode(errors="replace")) > _MOST_BYTES:
        text = text[:-1]
    return "_" * (not text or bool(_DEVICE.fullmatch(text))) + _UNFIT.sub("_", text)


def _variants(stem: str, suffix: str) -> Iterator[str]:
    yield stem + suffix
    yield from (f"{stem}-{number}{suffix}" for number in itertools.count(2))
