"""The images in a zip or tar archive, or in the archives inside one."""

import io
import lzma
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from ..errors import StorageError, UserError, first_line
from ..progress import tell
from ..storage.location import FileInfo, Location
from .files import (
    MAX_FILE_BYTES,
    TOO_LARGE,
    Contents,
    Delegate,
    has_image_suffix,
    is_litter,
)
from .unpacking import Member, is_kept, unpack_once

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")

# An archive may unpack to this many times its size, or to the floor if that is more.
MAX_EXPANSION = 100
EXPANSION_FLOOR_BYTES = 250_000_000
_BYTES_PER_ENTRY = 4096
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError)
_ZIP_ENCRYPTED, _ZIP_UTF8_NAME = 0x1, 0x800


class _Entry(NamedTuple):
    name: str  # a folder's ends in a slash
    size: int
    open: Callable[[], IO[bytes]] | None  # None for a link, a device or a folder


class _Allowance:
    """The bytes that an archive may still unpack to."""

    def __init__(self, archive_bytes: int) -> None:
        self.limit = max(MAX_EXPANSION * archive_bytes, EXPANSION_FLOOR_BYTES)
        self.spent = 0

    def spend(self, size: int) -> None:
        self.spent += max(size, _BYTES_PER_ENTRY)
        if self.spent > self.limit:
            raise UserError(
                f"it unpacks to over {self.limit // 10**6} MB, the limit for an archive of its "
                "size. If you trust it, unpack it yourself and give the folder"
            )


def archive_contents(
    archive: Location, identity: str, scratch: Location, delegate: Delegate | None = None
) -> Contents:
    """Unpack an archive's images below `scratch`, unless those of `identity` are there."""
    info = archive.info() if archive.is_local else None
    work = partial(unpack_if_shared, archive, info, identity, scratch)
    elsewhere = partial(delegate, [work]) if delegate else None
    return unpack_once(scratch, identity, lambda: _members(archive), elsewhere)


def unpack_if_shared(
    archive: Location, info: FileInfo | None, identity: str, scratch: Location
) -> None:
    """A worker's part. An archive that only the client has is left to the client."""
    if not archive.is_local or archive.info() == info:
        unpack_once(scratch, identity, lambda: _members(archive))


def _members(archive: Location) -> Iterator[Member]:
    try:
        with ExitStack() as stack:
            path = Path(archive.url)
            if not archive.is_local:
                path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "archive")
                archive.download(path)
            size = path.stat().st_size
            file = stack.enter_context(path.open("rb"))
            for member in _outer_members(file, _Allowance(size)):
                tell("unpack", file.tell(), size)
                yield member
            tell("unpack", size, size)
    except (UserError, PermissionError, *_DAMAGE) as error:
        raise UserError(f"Cannot unpack {archive}: {str(error).splitlines()[0]}.") from None
    except OSError as error:
        # The gzip and bzip2 readers report damage as an OSError with no number.
        kind = StorageError if error.errno else UserError
        raise kind(f"Cannot unpack {archive}: {error}.") from error


def tar_members(file: IO[bytes], size: int, is_wanted: Callable[[str], bool]) -> Iterator[Member]:
    """From one pass over a tar of that `size`. Raises a `UserError` that only names the damage."""
    try:
        for path, entry in _visible_entries(file, _Allowance(size)):
            yield _member(path, entry, is_wanted)
    except (OSError, *_DAMAGE) as error:
        raise UserError(first_line(error)) from None


def _outer_members(file: IO[bytes], allowance: _Allowance) -> Iterator[Member]:
    has_images = False
    for path, entry in _visible_entries(file, allowance):
        has_images |= has_image_suffix(path)
        yield _member(path, entry)
    if has_images:
        return
    # Caltech-101's official zip holds a tar of the images, beside a tar of annotations.
    for path, entry in _visible_entries(file, allowance):
        suffix = next((s for s in ARCHIVE_SUFFIXES if path.lower().endswith(s)), None)
        if suffix and entry.open:
            with tempfile.TemporaryFile() as inner, entry.open() as source:
                shutil.copyfileobj(source, inner)
                yield from _inner_members(inner, path[: -len(suffix)], allowance)


def _inner_members(file: IO[bytes], folder: str, allowance: _Allowance) -> Iterator[Member]:
    """An inner archive's members, below `folder`; none unless it holds images."""
    others, has_images = [], False
    for path, entry in _visible_entries(file, allowance):
        member = _member(f"{folder}/{path}", entry)
        if has_image_suffix(path):
            has_images = True
            yield member
        else:
            others.append(member)
    if has_images:
        yield from others


def _member(path: str, entry: _Entry, is_wanted: Callable[[str], bool] = is_kept) -> Member:
    if not is_wanted(path):
        return Member(path)
    if entry.open is None:
        return Member(path, problem="a link or special file in the archive")
    if entry.size > MAX_FILE_BYTES:
        return Member(path, problem=TOO_LARGE)
    with entry.open() as source:
        # Without a size, zipfile inflates all that there is before it minds the declared size.
        return Member(path, source.read(entry.size + 1))


def _visible_entries(file: IO[bytes], allowance: _Allowance) -> Iterator[tuple[str, _Entry]]:
    file.seek(0)
    is_zip = file.read(2) == b"PK" and zipfile.is_zipfile(file)
    file.seek(0)
    for entry in (_zip_entries if is_zip else _tar_entries)(file, allowance):
        name = entry.name.replace("\\", "/")
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if ".." in parts or (parts and name.startswith("/")):
            raise UserError(f"its entry {entry.name!r} points outside the archive")
        if parts and not any(map(is_litter, parts)):
            yield "/".join(parts) + "/" * name.endswith("/"), entry


def _zip_entries(file: IO[bytes], allowance: _Allowance) -> Iterator[_Entry]:
    with zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            allowance.spend(info.file_size)
            if info.flag_bits & _ZIP_ENCRYPTED:
                raise UserError("it needs a password. Unpack it yourself and give the folder")
            # zipfile inflates the other methods with no bound on memory.
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise UserError("it is not compressed by Deflate. Unpack it and give the folder")
        for info in archive.infolist():
            name = info.orig_filename
            if not info.flag_bits & _ZIP_UTF8_NAME:
                # macOS and Linux store a name's own bytes, without saying that they are UTF-8.
                name = name.encode("cp437").decode("utf-8", "surrogateescape")
            is_link = stat.S_ISLNK(info.external_attr >> 16)
            yield _Entry(name, info.file_size, None if is_link else partial(archive.open, info))


def _tar_entries(file: IO[bytes], allowance: _Allowance) -> Iterator[_Entry]:
    try:
        archive = tarfile.open(fileobj=file, encoding="utf-8", tarinfo=_TarHeader)  # noqa: SIM115
    except tarfile.ReadError:
        raise UserError("it is damaged, or neither a zip nor a tar archive") from None
    with archive:
        earlier: dict[str, tarfile.TarInfo] = {}
        for info in archive:
            target = earlier[info.name] = earlier.get(info.linkname, info) if info.islnk() else info
            allowance.spend(target.size)
            opener = partial(_open_tar_member, archive, target) if target.isfile() else None
            yield _Entry(info.name + "/" * info.isdir(), target.size, opener)
        # tarfile takes a cut or a spoilt header for the end, and stops before the checksum.
        assert archive.fileobj is not None
        if archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:
            raise UserError("it is cut short")
        while rest := archive.fileobj.read(io.DEFAULT_BUFFER_SIZE):
            allowance.spend(len(rest))
            if rest.strip(b"\0"):
                raise UserError("it is damaged")


def _open_tar_member(archive: tarfile.TarFile, info: tarfile.TarInfo) -> IO[bytes]:
    source = archive.extractfile(info)
    assert source is not None
    return source


class _TarHeader(tarfile.TarInfo):
    """Refuses a vast extended header, which tarfile would read whole into memory."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if self.type in (b"L", b"K", b"x", b"g", b"X") and self.size > 2**24:
            raise UserError(f"an entry has a header of {self.size // 10**6} MB")
        return super()._proc_member(archive)  # type: ignore[misc]
