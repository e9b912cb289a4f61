"""A file or folder, on a disk or behind a URL. All file access goes through it."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import StorageError, UserError
from . import addresses, local
from .listing import FileInfo, Listing
from .packs import member_at, member_name
from .retries import one_line, refusals_as_user_errors, with_retries

__all__ = ["FileInfo", "Location", "read_many", "write_many"]

_REQUESTS_AT_ONCE = 16
_GAP_BYTES = 2**15  # fewer are quicker to read than to pass over with another request


@dataclass(frozen=True, slots=True)
class Location:
    """An absolute path or an fsspec URL.

    It holds no credentials: each process finds its own. Names are literal, never patterns.
    Transient failures are retried; what persists is a `StorageError`.
    """

    url: str

    @classmethod
    def of(cls, text_or_path: str | os.PathLike[str] | Location) -> Location:
        """The location that a user means by a path or URL, which must hold no secret."""
        if isinstance(text_or_path, Location):
            return text_or_path
        location = cls(addresses.as_meant(str(text_or_path)))
        if location.is_local:
            return location
        from fsspec import get_filesystem_class

        try:
            get_filesystem_class(location.url.partition("://")[0])
        except (ImportError, ValueError) as error:
            raise UserError(f"Cannot use {location}: {error}") from None
        return location

    def __truediv__(self, relative: str) -> Location:
        return Location(addresses.joined(self.url, relative)) if relative else self

    def __str__(self) -> str:
        return self.url

    @property
    def is_local(self) -> bool:
        return not addresses.is_url(self.url)

    @property
    def is_on_the_web(self) -> bool:
        return self.url.startswith(("http://", "https://"))

    @property
    def requests_at_once(self) -> int:
        """Threads hide a network's delay, and gain nothing on a disk."""
        return 1 if self.is_local else _REQUESTS_AT_ONCE

    @property
    def name(self) -> str:
        return addresses.parent_and_name(self.url)[1]

    @property
    def parent(self) -> Location:
        return Location(addresses.parent_and_name(self.url)[0])

    def is_within(self, other: Location) -> bool:
        """Whether this is `other` or lies below it. Neither has to exist."""
        if self.is_local and other.is_local:
            return local.is_within(self.url, other.url)
        return f"{self.url}/".startswith(f"{other.url.removesuffix('/')}/")

    def read_bytes(self) -> bytes:
        """Read the file, in one request.

        Raises `FileNotFoundError` if it is missing. On a disk, `PermissionError` and
        `IsADirectoryError` pass too, as facts about this file rather than about the storage.
        """
        if member := member_at(self.url):
            return Location(member.pack).read_part(member.start, member.size)
        return self._call("read", self._backend.read, expected=self._of_this_file)

    def read_part(self, start: int, size: int) -> bytes:
        """The same, for some of its bytes."""
        return self._call("read", self._backend.read_part, start, size, expected=self._of_this_file)

    def write_bytes(self, data: bytes | memoryview) -> None:
        """Write the file whole or not at all, making its folders. `data` must be contiguous."""
        view = memoryview(data)
        self._call("write", self._backend.write, view.cast("B") if view.nbytes else memoryview(b""))

    def download(self, target: Path) -> None:
        """Copy a URL too large for memory to a disk."""
        from .downloads import Transfer

        transfer = Transfer(target)
        while not transfer.is_complete:
            self._call("download", transfer.advance)

    def exists(self) -> bool:
        return self._call("look at", self._backend.exists)

    def info(self) -> FileInfo | None:
        """The file's size and change token; None for a folder or a missing file."""
        if member := member_at(self.url):
            return (info := Location(member.pack).info()) and info._replace(size=member.size)
        return self._call("look at", self._backend.info)

    def files(self) -> dict[str, FileInfo]:
        """Every file below this folder, by relative path; none if the folder is missing."""
        return self.listing().files

    def listing(self, skip: Callable[[str], bool] = lambda name: False) -> Listing:
        """Everything below this folder, but for the files and folders whose name `skip` accepts."""
        found = self._call("list", self._backend.listing, skip)
        while found.next_page:
            found.add_page(self._call("list", self._backend.listing, skip, found.next_page))
        return found

    def move_to(self, target: Location) -> None:
        """Rename the file within its storage, replacing `target` whole."""
        self._call("move", self._backend.move, target.url)

    def remove(self) -> None:
        """Remove the file, if it is there."""
        self._call("remove", self._backend.remove)

    def remove_if_empty(self) -> None:
        """Remove the folder, unless it holds something. Behind a URL, an empty one is none."""
        if self.is_local:
            with suppress(OSError):
                os.rmdir(self.url)

    def remove_tree(self) -> None:
        """Remove the folder and all below it, if it is there. Links are not followed."""
        next_page = self._call("remove", self._backend.remove_tree)
        while next_page:
            next_page = self._call("remove", self._backend.remove_tree, next_page)

    def check_writable(self) -> None:
        """Raise a `UserError` unless files can be written in this folder, which is made."""
        probe = self / f".{os.urandom(8).hex()}.probe"
        with refusals_as_user_errors():
            self._call("write to", lambda _: self._backend.write(probe.url, memoryview(b"probe")))
            probe.remove()

    def free_bytes(self) -> int | None:
        """The room left on the disk; None where storage does not tell."""
        return self._call("look at", self._backend.free_bytes)

    @property
    def _of_this_file(self) -> tuple[type[OSError], ...]:
        return FileNotFoundError, *(PermissionError, IsADirectoryError) * self.is_local

    @property
    def _backend(self) -> ModuleType:
        # The network libraries take longer to import than a local prediction takes.
        return local if self.is_local else import_module(".remote", __package__)

    def _call(
        self,
        verb: str,
        operation: Callable[..., Any],
        *arguments: object,
        expected: tuple[type[OSError], ...] = (),
    ) -> Any:
        return with_retries(
            lambda: operation(self.url, *arguments),
            action=f"{verb} {self.url}",
            is_transient=self._backend.is_transient,
            expected=expected,
        )


def read_many(locations: Iterable[Location]) -> Iterator[bytes | OSError]:
    """Each file's bytes, or the `OSError` of `read_bytes`, in order; URLs are read 16 ahead."""
    pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    ahead: deque[Future[bytes | OSError]] = deque()
    try:
        for location in locations:
            if location.is_local and not ahead:
                yield _bytes_or_error(location)
                continue
            ahead.append(pool.submit(_bytes_or_error, location))
            if len(ahead) == _REQUESTS_AT_ONCE:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def read_members(locations: Sequence[Location]) -> dict[Location, bytes]:
    """Those that lie side by side in a remote pack, with one request for each such run."""
    members = {
        one: found for one in locations if not one.is_local and (found := member_at(one.url))
    }
    runs: list[list[Location]] = []
    end = "", 0
    for location in sorted(members, key=members.__getitem__):
        pack, start, size = members[location]
        if pack != end[0] or start > end[1] + _GAP_BYTES:
            runs.append([])
        runs[-1].append(location)
        end = pack, start + size
    runs = [run for run in runs if run[1:]]
    ends = [(members[run[0]], members[run[-1]]) for run in runs]
    spans = (Location(a.pack) / member_name(a.start, z.start + z.size - a.start) for a, z in ends)
    return {
        one: data[(start := members[one].start - first.start) : start + members[one].size]
        for run, (first, _), data in zip(runs, ends, read_many(spans), strict=True)
        if isinstance(data, bytes)
        for one in run
    }


def write_many(files: Iterable[tuple[Location, bytes | memoryview]]) -> None:
    """Write each file; small ones behind URLs go 16 at once."""
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        pending: deque[Future[None]] = deque()
        for location, data in files:
            if location.is_local or len(data) > 2**24:
                location.write_bytes(data)
                continue
            pending.append(pool.submit(location.write_bytes, data))
            if len(pending) == _REQUESTS_AT_ONCE:
                pending.popleft().result()
        for write in pending:
            write.result()


def _bytes_or_error(location: Location) -> bytes | OSError:
    try:
        return location.read_bytes()
    except OSError as error:
        return error
    except StorageError as error:
        cause = error.__cause__
        if not (location.is_on_the_web and cause) or location._backend.is_transient(cause):
            raise
        return PermissionError(one_line(cause))  # the server will not give this one file
