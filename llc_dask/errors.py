"""Failures that are told in a sentence, with no traceback."""

from typing import Any


class UserError(ValueError):
    """A mistake in the input or the settings. The command exits with 2."""


class JobError(RuntimeError):
    """A failure of the machines that the job runs on. The command exits with 1."""


class StorageError(JobError):
    """Storage failed, and went on failing when tried again."""


class Rejected(RuntimeError):
    """The `result` is under --min-accuracy. The command exits with 3."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def first_line(error: Exception) -> str:
    """Of a library's message, to quote in one of ours."""
    return str(error).strip().partition("\n")[0]
