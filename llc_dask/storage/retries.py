"""Which storage failures are tried again, and for how long."""

import errno
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from ..errors import StorageError, UserError

T = TypeVar("T")

PATIENCE_VARIABLE = "LLC_DASK_STORAGE_PATIENCE"

_REFUSALS = (PermissionError, FileNotFoundError, FileExistsError, NotADirectoryError)
_BOTOCORE_PREAMBLE = re.compile(
    r"^An error occurred \(\w+\) when calling the \w+ operation( \(.*?\))?: "
)


class StorageRefusal(StorageError):
    """Storage answered, and said no: wrong credentials, no such bucket, no permission."""


@contextmanager
def refusals_as_user_errors() -> Iterator[None]:
    """Before work starts, a refusal is a mistake in the command or the credentials."""
    try:
        yield
    except StorageRefusal as refusal:
        raise UserError(f"{refusal}.") from None


def patience_seconds(variable: str = PATIENCE_VARIABLE, default: float = 60) -> float:
    typed = os.environ.get(variable) or default
    with suppress(ValueError):
        if (seconds := float(typed)) >= 0:
            return seconds
    raise UserError(f"{variable} must be a number of seconds, not {typed!r}.")


def with_retries(
    operation: Callable[[], T],
    *,
    action: str,
    is_transient: Callable[[BaseException], bool],
    expected: tuple[type[OSError], ...] = (),
) -> T:
    """Run `operation`. Any failure but an `expected` one ends as a `StorageError`.

    Patience starts at the first failure. Long work is done in steps, each with its own.
    """
    first_failure = None
    pause = 0.1
    while True:
        try:
            return operation()
        except (MemoryError, StorageError, UserError):
            raise
        except Exception as error:
            transient = is_transient(error)
            if not transient and isinstance(error, expected):
                raise
            message = f"Cannot {action}: {one_line(error)}"
            if not transient:
                read_only = getattr(error, "errno", None) == errno.EROFS
                refused = read_only or isinstance(error, _REFUSALS)
                raise (StorageRefusal if refused else StorageError)(message) from error
            if first_failure is None:
                first_failure = time.monotonic()
            waited = time.monotonic() - first_failure
            if waited >= patience_seconds():
                raise StorageError(f"{message} (tried for {waited:.0f} s)") from error
        time.sleep(pause)
        pause = min(2 * pause, 3)


def one_line(error: BaseException) -> str:
    if status := getattr(error, "status", None):  # a web server's answer
        return f"HTTP {status}, {getattr(error, 'message', '')}"
    text = getattr(error, "strerror", None) or str(error.__cause__ or error)
    text = _BOTOCORE_PREAMBLE.sub("", text)
    return " ".join(text.split()).rstrip(".") or type(error).__name__
