"""The data sets that can be asked for by name."""

import hashlib
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import StorageError
from ..storage.location import Location
from .archives import archive_contents
from .files import Contents, Delegate
from .unpacking import Member, unpack_once


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str


DOWNLOADS = {
    "caltech101": Download(
        "https://data.caltech.edu/records/mzrjq-6wc02/files/caltech-101.zip",
        "331234750fc7f77520e50d9565e8b6907b03565e30320da1401130db08c61f91",
    ),
    "caltech256": Download(
        "https://data.caltech.edu/records/nyy15-4j048/files/256_ObjectCategories.tar",
        "08ff01b03c65566014ae88eb0490dbe4419fc7ac4de726ee1163e39fd809543e",
    ),
}
NAMES = ("digits", *DOWNLOADS)
DIGIT_SIDE = 40


def dataset_contents(name: str, scratch: Location, delegate: Delegate | None = None) -> Contents:
    """A named data set's images, stored below `scratch`."""
    if name == "digits":
        return unpack_once(scratch, f"digits at {DIGIT_SIDE} pixels", _digits)
    download = DOWNLOADS[name]
    archive = _archive(download)
    return archive_contents(archive, download.sha256, scratch, delegate)


def download_folder() -> Location:
    """Where this user's downloads are kept."""
    return Location.of(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "llc-dask"


def _digits() -> Iterator[Member]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    for index, (ink, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        small = Image.fromarray(np.round(255 - ink * 255 / 16).astype(np.uint8))
        file = io.BytesIO()
        small.resize((DIGIT_SIDE, DIGIT_SIDE), Image.Resampling.BICUBIC).save(file, "PNG")
        yield Member(f"{label}/{index:04}.png", file.getvalue())


def _archive(download: Download) -> Location:
    source = Location(download.url)
    archive = download_folder() / source.name
    if archive.info() and _sha256(Path(archive.url)) == download.sha256:
        return archive
    archive.parent.check_writable()
    unverified = Path(f"{archive}.{os.urandom(4).hex()}.partial")
    try:
        source.download(unverified)
        if (found := _sha256(unverified)) != download.sha256:
            raise StorageError(f"{source} has the SHA-256 checksum {found}, not {download.sha256}")
        Location.of(unverified).move_to(archive)
    except StorageError as error:
        raise StorageError(
            f"{error}. If you have the archive, give its path in place of the name."
        ) from error
    finally:
        unverified.unlink(missing_ok=True)
    return archive


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
