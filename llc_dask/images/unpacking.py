"""Images written once to a folder that workers can read, and reused while they are intact.

Files are stored under a hash of their bytes, and a manifest, written last, gives their names.
So no name can lead outside the folder, and two runs can fill it at the same time.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ..storage.location import FileInfo, Location, write_many
from .files import Contents, has_image_suffix, image_file
from .names import may_be_label_table

# Part of each folder's name. Raise it when `is_kept` changes, or older folders would lack files.
_VERSION = 2


class Member(NamedTuple):
    """An entry to unpack. A folder's path ends in a slash; only kept files have data."""

    path: str
    data: bytes = b""
    problem: str = ""


def is_kept(path: str) -> bool:
    """Whether a file's bytes are stored, and not only its name."""
    return has_image_suffix(path) or may_be_label_table(path)


def unpack_once(
    scratch: Location,
    identity: str,
    members: Callable[[], Iterable[Member]],
    elsewhere: Callable[[], None] | None = None,
) -> Contents:
    """The contents of what `identity` names, calling `members` only if they are not stored.

    Before that, `elsewhere` gets a chance to store them.
    """
    folder = scratch / f"unpacked-{_digest(ascii((_VERSION, identity)).encode())}"
    entries = _intact_entries(folder)
    if entries is None and elsewhere:
        elsewhere()
        entries = _intact_entries(folder)
    if entries is None:
        entries = _store(folder, members())
    contents = Contents()
    for path, (size, digest, problem) in entries.items():
        if path.endswith("/"):
            contents.folders.append(path[:-1])
        elif has_image_suffix(path):
            info = problem or FileInfo(size, digest)
            contents.images.append(image_file(path, _stored_at(folder, digest), info))
        else:
            contents.ignored += 1
            contents.others.append(path)
            if is_kept(path) and not problem:
                contents.tables[path] = _stored_at(folder, digest)
    return contents


def _store(folder: Location, members: Iterable[Member]) -> dict[str, Any]:
    entries = {}

    def files() -> Iterator[tuple[Location, bytes]]:
        for path, data, problem in members:
            digest = _digest(data)
            entries[path] = len(data), digest, problem
            if is_kept(path) and not problem:
                yield _stored_at(folder, digest), data

    write_many(files())
    manifest = {"entries": entries, "seal": _seal(folder, entries)}
    (folder / "manifest.json").write_bytes(json.dumps(manifest).encode())
    return entries


def _intact_entries(folder: Location) -> dict[str, Any] | None:
    try:
        manifest = json.loads((folder / "manifest.json").read_bytes())
        entries, seal = manifest["entries"], manifest["seal"]
    except (FileNotFoundError, ValueError, KeyError):
        return None
    return entries if seal == _seal(folder, entries) else None


def _seal(folder: Location, entries: dict[str, Any]) -> str:
    """A hash that changes with the manifest's entries, and with any stored file."""
    stored = (folder / "files").listing(skip=lambda name: name.startswith(".")).files
    return _digest(json.dumps([entries, sorted(stored.items())]).encode())


def _stored_at(folder: Location, digest: str) -> Location:
    return folder / f"files/{digest[:2]}/{digest[2:]}"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
