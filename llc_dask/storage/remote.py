"""Files behind a URL, through fsspec. `local` has the same functions for paths."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import aiohttp
import botocore.exceptions

from .connections import request, timeout_seconds
from .listing import FileInfo, Listing
from .retries import with_retries

_REMOVALS_AT_ONCE = 16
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
    # Found a moment ago, and then not: the service that hands them out did not answer.
    botocore.exceptions.NoCredentialsError,
)
_TOKEN_FIELDS = ("ETag", "etag", "Last-Modified", "mtime", "created")


def is_transient(error: BaseException) -> bool:
    # fsspec wraps the real failure, at times in a FileNotFoundError.
    cause = error.__cause__ or error
    if isinstance(cause, botocore.exceptions.CredentialRetrievalError):
        return cause.kwargs.get("provider") == "container-role"  # a service, not a user's script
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
    return _call("cat_file", url)


def read_part(url: str, start: int, size: int) -> bytes:
    return _call("cat_file", url, start=start, end=start + size) if size else b""


def write(url: str, data: memoryview) -> None:
    if not url.startswith("s3://"):
        _call("makedirs", url.rpartition("/")[0], exist_ok=True)
        _call("pipe_file", url, bytes(data))
        return
    _call(
        "pipe_file",
        url,
        bytes(data) if len(data) < 2 * _PART_BYTES else _Parts(data),
        chunksize=_PART_BYTES,
        max_concurrency=3,
        # The socket's timeout starts only once the body is sent, which a frozen server prevents.
        timeout=timeout_seconds() + len(data) / _SLOWEST_UPLOAD_BYTES_PER_SECOND,
    )


def exists(url: str) -> bool:
    return _details(url) is not None


def info(url: str) -> FileInfo | None:
    details = _details(url)
    return _file_info(details) if details and details["type"] == "file" else None


def listing(url: str, skip: Callable[[str], bool], page: str = "") -> Listing:
    """One page of the listing, so that a failure costs only that page."""
    entries, next_page = _page_below(url, page)
    found = Listing(next_page=next_page)
    for path, details in entries.items():
        if not path or any(skip(name) for name in path.split("/")):
            continue
        if path.endswith("/"):
            found.folders.append(path.rstrip("/"))
        else:
            found.files[path] = _file_info(details)
    return found


def move(url: str, target: str) -> None:
    request(url, lambda files: files.cp_file(_path(files, url), _path(files, target)))
    # Retried by itself: if only the answer is lost, there is nothing left to copy again.
    _remove_patiently(url)


def remove(url: str) -> None:
    with suppress(FileNotFoundError):
        _call("rm_file", url)


def remove_tree(url: str, page: str = "") -> str:
    """Remove one page of files, and return the next page, if there is one."""
    # fsspec's recursive `rm` would read brackets and stars in names as patterns.
    entries, next_page = _page_below(url, page)
    with ThreadPoolExecutor(_REMOVALS_AT_ONCE) as threads:
        list(threads.map(_remove_patiently, (f"{url}/{path}" for path in entries)))
    return next_page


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


def _call(method: str, url: str, *arguments: object, **options: object) -> Any:
    return request(
        url, lambda files: getattr(files, method)(_path(files, url), *arguments, **options)
    )


def _path(filesystem: Any, url: str) -> str:
    # s3fs would drop the slash that ends a folder's placeholder.
    return url if url.startswith("s3://") else filesystem._strip_protocol(url)


def _remove_patiently(url: str) -> None:
    with_retries(partial(remove, url), action=f"remove {url}", is_transient=is_transient)


def _details(url: str) -> dict[str, Any] | None:
    try:
        return _call("info", url)
    except FileNotFoundError as error:
        if is_transient(error):
            raise
        return None
    except PermissionError:
        if url.startswith("s3://"):
            # The answer to a HEAD has no body. A listing is refused with the reason.
            _page_below(f"{url}/.probe", "")
        raise


def _page_below(url: str, page: str) -> tuple[dict[str, dict[str, Any]], str]:
    """Some files' details by relative path, and the next page."""
    try:
        if url.startswith("s3://"):
            return request(url, partial(_page_of_bucket, url, page))
        return request(url, partial(_all_below, url)), ""
    except FileNotFoundError as error:
        if page or is_transient(error):
            raise
        return {}, ""


def _page_of_bucket(url: str, page: str, s3: Any) -> tuple[dict[str, dict[str, Any]], str]:
    bucket, _, prefix = f"{url.rstrip('/')}/".removeprefix("s3://").partition("/")
    position = {"ContinuationToken": page} if page else {}
    answer = s3.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, **position)
    entries = {
        entry["Key"].removeprefix(prefix): entry | {"size": entry["Size"]}
        for entry in answer.get("Contents", [])
    }
    return entries, answer["NextContinuationToken"] if answer.get("IsTruncated") else ""


def _all_below(url: str, filesystem: Any) -> dict[str, dict[str, Any]]:
    prefix = _path(filesystem, url).rstrip("/") + "/"
    found = filesystem.find(url, detail=True)
    return {name[len(prefix) :]: found[name] for name in found if name.startswith(prefix)}


def _file_info(details: dict[str, Any]) -> FileInfo:
    token = next((details[name] for name in _TOKEN_FIELDS if name in details), "")
    return FileInfo(details["size"] or 0, str(token).strip('"'))
