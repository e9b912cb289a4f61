"""Failures that are told in a sentence, with no traceback."""


class UserError(ValueError):
    """A mistake in the input or the settings. The command exits with 2."""


class JobError(RuntimeError):
    """A failure of the machines that the job runs on. The command exits with 1."""


class StorageError(JobError):
    """Storage failed, and went on failing when tried again."""


def first_line(error: Exception) -> str:
    """Of a library's message, to quote in one of ours."""
    return str(error).strip().partition("\n")[0]
