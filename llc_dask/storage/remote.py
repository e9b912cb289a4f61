"""Files behind a URL, through fsspec. `local` has the same functions for paths."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import aiohttp
import botocore.exceptions
import botocore.session
import fsspec

from llc_dask.storage.listing import FileInfo, Listing
from llc_dask.storage.retrying import patience_seconds, with_retries

_PART_BYTES = 8 * 2**20
_SLOWEST_UPLOAD_BYTES_PER_SECOND = 100_000
_NETWORK_ERRORS = (
    ConnectionError,
    TimeoutError,
    aiohttp.ClientConnectionError,
    aiohttp.ClientPayloadError,
    botocore.exceptions.ConnectionError,
    botocore.exceptions.HTTPClientError,
    botocore.exceptions.IncompleteReadError,
)
_TOKEN_FIELDS = ("ETag", "etag", "Last-Modified", "mtime", "created")
_connecting = threading.Lock()


def is_transient(error: BaseException) -> bool:
    # fsspec wraps the real failure, at times in a FileNotFoundError.
    cause = error.__cause__ or error
    if isinstance(cause, botocore.exceptions.ClientError):
        if cause.response["Error"].get("Code") in ("RequestTimeout", "IncompleteBody"):
            return True
        status = cause.response["ResponseMetadata"]["HTTPStatusCode"]
    elif isinstance(cause, aiohttp.ClientResponseError):
        status = cause.status
    else:
        return isinstance(error, _NETWORK_ERRORS) or isinstance(cause, _NETWORK_ERRORS)
    return status in (408, 429, 500, 502, 503, 504)


def read(url: str) -> bytes:
    return _filesystem(url).cat_file(url)


def write(url: str, data: memoryview) -> None:
    filesystem = _filesystem(url)
    if not url.startswith("s3://"):
        filesystem.makedirs(url.rpartition("/")[0], exist_ok=True)
        filesystem.pipe_file(url, bytes(data))
        return
    filesystem.pipe_file(
        url,
        bytes(data) if len(data) < 2 * _PART_BYTES else _Parts(data),
        chunksize=_PART_BYTES,
        max_concurrency=3,
        # The socket's timeout starts only once the body is sent, which a frozen server prevents.
        timeout=_timeout_seconds() + len(data) / _SLOWEST_UPLOAD_BYTES_PER_SECOND,
    )


def download(url: str, target: Path, on_progress: Callable[[int, int], None]) -> None:
    hooks = {"progress": lambda size, done, **_: on_progress(done, size or 0)}
    _filesystem(url).get_file(url, str(target), callback=fsspec.Callback(hooks=hooks))


def exists(url: str) -> bool:
    return _details(url) is not None


def info(url: str) -> FileInfo | None:
    details = _details(url)
    return _file_info(details) if details and details["type"] == "file" else None


def listing(url: str, skip: Callable[[str], bool]) -> Listing:
    found = Listing()
    for path, details in _below(url).items():
        if not path or any(skip(name) for name in path.split("/")):
            continue
        if path.endswith("/"):
            found.folders.append(path.rstrip("/"))
        else:
            found.files[path] = _file_info(details)
    return found


def move(url: str, target: str) -> None:
    _filesystem(url).cp_file(url, target)
    # Retried by itself: if only the answer is lost, there is nothing left to copy again.
    with_retries(lambda: remove(url), action=f"remove {url}", is_transient=is_transient)


def remove(url: str) -> None:
    with suppress(FileNotFoundError):
        _filesystem(url).rm_file(url)


def remove_tree(url: str) -> None:
    # fsspec's recursive `rm` would read brackets and stars in names as patterns.
    for path in _below(url):
        remove(f"{url}/{path}")


def free_bytes(url: str) -> int | None:
    return None


class _Parts:
    """A buffer that is copied a part at a time, since botocore takes no memoryview."""

    def __init__(self, data: memoryview) -> None:
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, part: slice) -> bytes:
        return bytes(self._data[part])


def _details(url: str) -> dict[str, Any] | None:
    try:
        return _filesystem(url).info(url)
    except FileNotFoundError as error:
        if is_transient(error):
            raise
        return None
    except PermissionError:
        # The answer to a HEAD has no body. A listing is refused with the reason.
        _below(f"{url}/.probe")
        raise


def _below(url: str) -> dict[str, dict[str, Any]]:
    filesystem = _filesystem(url)
    prefix = filesystem._strip_protocol(url).rstrip("/") + "/"
    try:
        found = filesystem.find(url, detail=True)
    except FileNotFoundError:
        return {}
    return {name[len(prefix) :]: found[name] for name in found if name.startswith(prefix)}


def _file_info(details: dict[str, Any]) -> FileInfo:
    token = next((details[name] for name in _TOKEN_FIELDS if name in details), "")
    return FileInfo(details["size"] or 0, str(token).strip('"'))


def _timeout_seconds() -> float:
    return max(patience_seconds() / 2, 1)


def _filesystem(url: str) -> fsspec.AbstractFileSystem:
    aws_settings = tuple((name, os.environ[name]) for name in os.environ if name[:4] == "AWS_")
    with _connecting:
        return _connect(url.partition("://")[0], _timeout_seconds(), os.getpid(), aws_settings)


@cache
def _connect(protocol: str, timeout: float, *cache_key: object) -> fsspec.AbstractFileSystem:
    if protocol in ("http", "https"):
        limits = aiohttp.ClientTimeout(sock_connect=timeout, sock_read=timeout)
        options = {"timeout": limits, "trust_env": True}
        return fsspec.filesystem(protocol, client_kwargs=options, skip_instance_cache=True)
    if protocol != "s3":
        return fsspec.filesystem(protocol, use_listings_cache=False)
    try:
        credentials = botocore.session.Session().get_credentials()
    except botocore.exceptions.BotoCoreError as error:  # such as a misspelt profile
        raise PermissionError(str(error)) from error
    filesystem = fsspec.filesystem(
        "s3",
        anon=credentials is None,
        # With more, every GET is preceded by a HEAD.
        max_concurrency=1,
        use_listings_cache=False,
        skip_instance_cache=True,
        config_kwargs={
            "connect_timeout": timeout,
            "read_timeout": timeout,
            "max_pool_connections": 32,
            "retries": {"total_max_attempts": 1},
        },
    )
    # Retries are ours alone, so that their time is bounded.
    filesystem.retries = 1
    return filesystem
