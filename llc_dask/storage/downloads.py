"""A download that goes on from the byte at which it was cut."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fsspec.asyn import sync

from ..progress import tell
from .connections import request
from .remote import is_transient

_CHUNK_BYTES = 2**20


class _Answer(NamedTuple):
    """A file's bytes from `start` on."""

    read: Callable[[int], bytes]
    start: int
    size: int  # of the whole file; 0 if unknown
    version: str  # empty if the server gives no sure way to tell two versions apart


class Transfer:
    """The copying of one URL to a disk, which remembers how far it has come."""

    def __init__(self, target: Path) -> None:
        self._target = target
        self._done = self._furthest = self._size = 0
        self._version = ""
        self.is_complete = False

    def advance(self, url: str) -> None:
        """Copy until the end or a cut. A cut is raised only if it came no later than the last."""
        furthest = self._furthest
        try:
            request(url, partial(self._copy, url))
            self.is_complete = True
        except Exception as error:
            if not is_transient(error) or self._furthest == furthest:
                raise

    def _copy(self, url: str, filesystem: Any) -> None:
        if self._version and 0 < self._done < self._size:
            try:
                with _open(filesystem, url, self._done) as rest:
                    is_same_file = (rest.version, rest.size) == (self._version, self._size)
                    if rest.start == 0 or (is_same_file and rest.start == self._done):
                        self._store(rest)
                        return
            except Exception as error:
                # A file that has shrunk refuses the range. Other refusals will come again below.
                if is_transient(error):
                    raise
        with _open(filesystem, url, 0) as whole:
            self._store(whole)

    def _store(self, answer: _Answer) -> None:
        self._done, self._size, self._version = answer.start, answer.size, answer.version
        with self._target.open("r+b" if answer.start else "wb") as file:
            file.seek(answer.start)
            while chunk := answer.read(_CHUNK_BYTES):
                file.write(chunk)
                self._done += len(chunk)
                self._furthest = max(self._furthest, self._done)
                tell("download", self._done, self._size)
        if self._done < self._size:
            raise ConnectionError(f"the answer ended after {self._done} of {self._size} bytes")


def _open(filesystem: Any, url: str, start: int) -> AbstractContextManager[_Answer]:
    openers = {"s3": _open_s3, "http": _open_http, "https": _open_http}
    return openers.get(url.partition("://")[0], _open_other)(filesystem, url, start)


@contextmanager
def _open_http(filesystem: Any, url: str, start: int) -> Iterator[_Answer]:
    async def get() -> Any:
        session = await filesystem.set_session()
        headers = {"Accept-Encoding": "identity"} | _range_from(start)
        return await session.get(filesystem.encode_url(url), headers=headers, raise_for_status=True)

    response = sync(filesystem.loop, get)
    try:
        yield _answer(partial(sync, filesystem.loop, response.content.read), response.headers)
    finally:
        filesystem.loop.call_soon_threadsafe(response.close)


@contextmanager
def _open_s3(filesystem: Any, url: str, start: int) -> Iterator[_Answer]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    response = filesystem.call_s3("get_object", Bucket=bucket, Key=key, **_range_from(start))
    body, headers = response["Body"], response["ResponseMetadata"]["HTTPHeaders"]
    try:
        yield _answer(partial(sync, filesystem.loop, body.read), headers)
    finally:
        filesystem.loop.call_soon_threadsafe(body.close)


@contextmanager
def _open_other(filesystem: Any, url: str, start: int) -> Iterator[_Answer]:
    with filesystem.open(url, "rb") as file:
        yield _Answer(file.read, 0, getattr(file, "size", None) or 0, "")


def _range_from(start: int) -> dict[str, str]:
    return {"Range": f"bytes={start}-"} if start else {}


def _answer(read: Callable[[int], bytes], headers: Mapping[str, str]) -> _Answer:
    start, size = 0, int(headers.get("content-length", 0))
    if span := headers.get("content-range"):  # "bytes 100-999/1000"
        first, total = span.removeprefix("bytes ").partition("-")[0], span.rpartition("/")[2]
        start, size = int(first), int(total) if total.isdigit() else 0
    if headers.get("content-encoding", "identity") != "identity":
        return _Answer(read, start, 0, "")  # the server counts other bytes than we are given
    return _Answer(read, start, size, _version(headers))


def _version(headers: Mapping[str, str]) -> str:
    if etag := headers.get("etag"):
        return "" if etag.startswith("W/") else etag  # a weak one promises no equal bytes
    # A file that changed in this very second may change again under the same date.
    modified = headers.get("last-modified", "")
    return "" if modified == headers.get("date") else modified
