"""This process's connections to remote storage, and the credentials that they carry."""

import errno
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import aiohttp
import botocore.exceptions
import botocore.session
import fsspec

from .retries import patience_seconds

T = TypeVar("T")

# The answer to a HEAD has no body, so there an expired token is a bare 400.
_BAD_TOKEN = ("400", "InvalidToken", "TokenRefreshRequired")
_connections: dict[tuple, fsspec.AbstractFileSystem] = {}
_connecting = threading.Lock()


def timeout_seconds() -> float:
    return max(patience_seconds() / 2, 1)


def request(url: str, operation: Callable[[fsspec.AbstractFileSystem], T]) -> T:
    """Run `operation` on the URL's file system. Any lack of permission is a `PermissionError`."""
    try:
        return _request_once(url, operation)
    except PermissionError:
        if not url.startswith("s3://"):
            raise
    # The credentials may have expired, or the look-up that found none may have timed out.
    return _request_once(url, operation)


def _request_once(url: str, operation: Callable[[fsspec.AbstractFileSystem], T]) -> T:
    protocol, _, rest = url.partition("://")
    # These name the host in each request; the others connect to one.
    host = "" if protocol in ("s3", "http", "https") else rest.partition("/")[0]
    aws_settings = tuple((name, os.environ[name]) for name in os.environ if name[:4] == "AWS_")
    key = protocol, host, timeout_seconds(), os.getpid(), aws_settings
    with _connecting:
        if key not in _connections:
            _connections[key] = _connect(protocol, host, timeout_seconds())
        filesystem = _connections[key]
    try:
        with _with_plain_errors(url):
            return operation(filesystem)
    except (PermissionError, botocore.exceptions.NoCredentialsError):
        with _connecting:
            if _connections.get(key) is filesystem:
                del _connections[key]
        raise


@contextmanager
def _with_plain_errors(url: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, aiohttp.ClientResponseError) as error:
        # fsspec reports every failed look at an HTTP address as a missing file.
        answer = error.__cause__ if isinstance(error, FileNotFoundError) else error
        if isinstance(answer, aiohttp.ClientResponseError):
            if answer.status in (401, 403):
                reason = f"no permission (HTTP {answer.status})"
                raise PermissionError(errno.EACCES, reason) from answer
            if answer.status in (404, 410):
                raise FileNotFoundError(errno.ENOENT, "no such file", url) from None
        if isinstance(answer, aiohttp.ClientError):
            raise answer from None
        raise
    except OSError as error:
        if isinstance(cause := error.__cause__, botocore.exceptions.ClientError) and (
            cause.response["Error"].get("Code") in _BAD_TOKEN
        ):
            raise PermissionError(errno.EACCES, error.strerror) from cause
        raise


def _connect(protocol: str, host: str, timeout: float) -> fsspec.AbstractFileSystem:
    if protocol in ("http", "https"):
        limits = aiohttp.ClientTimeout(sock_connect=timeout, sock_read=timeout)
        options = {"timeout": limits, "trust_env": True}
        return fsspec.filesystem(protocol, client_kwargs=options, skip_instance_cache=True)
    if protocol != "s3":
        return fsspec.core.url_to_fs(f"{protocol}://{host}", use_listings_cache=False)[0]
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
