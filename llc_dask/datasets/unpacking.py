"""Images written once to a folder that workers can read, and reused while they are intact.

Files are joined in packs, each named by a hash of its bytes. A manifest, written last, names them.
So no name can lead outside the folder, and two runs can fill it at the same time.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ..storage.location import FileInfo, Location, write_many
from ..storage.packs import member_name
from .files import BY_DIGEST, Contents, has_image_suffix, image_file
from .names import may_be_label_table

# Part of each folder's name. Raise it when `is_kept` changes, or older folders would lack files.
_VERSION = 5
_PACK_BYTES = 8 * 2**20


class Member(NamedTuple):
    """An entry to unpack. A folder's path ends in a slash; only kept files have data."""

    path: str
    data: bytes = b""
    problem: str = ""


def is_kept(path: str) -> bool:
    """Whether a file's bytes are stored, and not only its name."""
    return has_image_suffix(path) or (may_be_label_table(path) and not path.endswith(".parquet"))


def unpack_once(
    scratch: Location,
    identity: str,
    members: Callable[[], Iterable[Member]],
    elsewhere: Callable[[], None] | None = None,
) -> Contents:
    """The contents of what `identity` names, calling `members` only if they are not stored.

    Before that, `elsewhere` gets a chance to store them.
    """
    contents = unpacked(scratch, identity)
    if contents is None and elsewhere:
        elsewhere()
        contents = unpacked(scratch, identity)
    return unpack(scratch, identity, members()) if contents is None else contents


def unpacked(scratch: Location, identity: str) -> Contents | None:
    """None unless all is stored, and intact."""
    entries = _intact_entries(folder := _folder(scratch, identity))
    return None if entries is None else _contents(folder, entries)


def unpack(
    scratch: Location, identity: str, members: Iterable[Member], *, by_digest: bool = False
) -> Contents:
    """Store the `members` in their own order, or each pack's `by_digest`, which shuffles them."""
    return _contents(folder := _folder(scratch, identity), _store(folder, members, by_digest))


def _folder(scratch: Location, identity: str) -> Location:
    return scratch / f"unpacked-{_digest(ascii((_VERSION, identity)).encode())}"


def _contents(folder: Location, entries: dict[str, Any]) -> Contents:
    contents = Contents()
    packs = [folder / name for name in entries["packs"]]
    for path, (size, digest, problem, pack, start) in entries["files"].items():
        if path.endswith("/"):
            contents.folders.append(path[:-1])
        elif has_image_suffix(path):
            info = problem or FileInfo(size, digest)
            contents.images.append(image_file(path, packs[pack], info, member_name(start, size)))
        else:
            contents.ignored += 1
            contents.others.append(path)
            if is_kept(path) and not problem:
                contents.tables[path] = packs[pack] / member_name(start, size)
    return contents


def _store(folder: Location, members: Iterable[Member], by_digest: bool) -> dict[str, Any]:
    entries: dict[str, Any] = {"files": {}, "packs": []}

    def joined(some: list[tuple[str, Member]]) -> tuple[Location, bytes]:
        pack = bytearray()
        for digest, (path, data, problem) in sorted(some) if by_digest else some:
            place = len(entries["packs"]), len(pack)
            entries["files"][path] = len(data), BY_DIGEST * by_digest + digest, problem, *place
            pack += data
        entries["packs"].append(name := f"files/{_digest(data := bytes(pack))}.pack")
        return folder / name, data

    def packs() -> Iterator[tuple[Location, bytes]]:
        some, size = list[tuple[str, Member]](), 0
        for member in members:
            if size >= _PACK_BYTES:
                yield joined(some)
                some, size = [], 0
            some.append((_digest(member.data), member))
            size += len(member.data)
        yield joined(some)

    write_many(packs())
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


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
