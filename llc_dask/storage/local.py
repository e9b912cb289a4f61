"""Files on a mounted disk.

fsspec's local file system is not used: it gives neither nanosecond file times nor a
guard against link loops. `remote` has the same functions for URLs.
"""

import errno
import os
import shutil
import stat
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from .listing import FileInfo, Listing

# What a network file system reports while its server is away.
_TRANSIENT = {errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EAGAIN, errno.ENOTCONN}
_ABSENT = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG}
_ON_WINDOWS = os.name == "nt"
_WINDOWS_DENIED, _WINDOWS_IN_USE, _WINDOWS_LOCKED, _WINDOWS_INVALID_NAME = 5, 32, 33, 123


def is_transient(error: BaseException) -> bool:
    if getattr(error, "winerror", None) in (_WINDOWS_IN_USE, _WINDOWS_LOCKED):
        return True
    return isinstance(error, OSError) and error.errno in _TRANSIENT


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is in `folder`, as it is written or once links are followed."""
    if Path(os.path.abspath(path)).is_relative_to(os.path.abspath(folder)):
        return True
    real = Path(os.path.realpath(path))
    if real.is_relative_to(os.path.realpath(folder)):
        return True
    # Other spellings of one folder: a bind mount, or another letter case on macOS.
    for above in (real, *real.parents):
        with suppress(OSError):
            if above.samefile(folder):
                return True
    return False


def read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except NotADirectoryError as error:
        raise FileNotFoundError(errno.ENOENT, error.strerror, path) from None


def read_part(path: str, start: int, size: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(start)
        return file.read(size)


def write(path: str, data: memoryview) -> None:
    # Another command may tidy the folder away while it is still empty.
    for _ in range(2):
        with suppress(FileNotFoundError, FileExistsError):
            return _write(path, data)
    return _write(path, data)


def _write(path: str, data: memoryview) -> None:
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    partial = os.path.join(folder, f".{os.urandom(8).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            file.write(data)
        _replace(partial, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(partial)
        raise


def exists(path: str) -> bool:
    return _status(path) is not None


def info(path: str) -> FileInfo | None:
    status = _status(path)
    return _file_info(status) if status and stat.S_ISREG(status.st_mode) else None


def listing(root: str, skip: Callable[[str], bool]) -> Listing:
    """List each folder once: under its own name if it has one here, else under a link's."""
    found = Listing()
    if not os.path.isdir(root):
        return found
    # A link to a folder above the root is a loop too.
    seen = {_identity(parent) for parent in Path(root).resolve().parents}
    pending = deque([(root, "")])
    while pending:
        folder, prefix = pending.popleft()
        if (identity := _identity(folder)) in seen:
            continue
        seen.add(identity)
        try:
            with os.scandir(folder) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except FileNotFoundError:
            continue
        except PermissionError:
            if not prefix:
                raise
            found.problems[prefix] = "no permission to list this folder"
            continue
        for entry in entries:
            if skip(entry.name):
                continue
            path = prefix + entry.name
            try:
                # On Windows a folder's own record of a file lacks its id, and may be out of date.
                status = os.stat(entry.path) if _ON_WINDOWS else entry.stat()
            except OSError as error:
                if is_transient(error):
                    raise
                found.problems[path] = "broken link" if entry.is_symlink() else str(error.strerror)
                continue
            if stat.S_ISREG(status.st_mode):
                found.files[path] = _file_info(status)
            elif stat.S_ISDIR(status.st_mode):
                found.folders.append(path)
                enqueue = pending.append if entry.is_symlink() else pending.appendleft
                enqueue((entry.path, path + "/"))
            else:
                found.problems[path] = "not a regular file"
    return found


def move(path: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    _replace(path, target)


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def remove_tree(path: str) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(path)


def free_bytes(path: str) -> int | None:
    while not os.path.exists(path) and path != os.path.dirname(path):  # a drive may be missing
        path = os.path.dirname(path)
    return shutil.disk_usage(path).free


def _replace(path: str, target: str) -> None:
    try:
        os.replace(path, target)
    except PermissionError as error:
        # Windows replaces no file that is open, be it in another worker or in a spreadsheet.
        if getattr(error, "winerror", None) in (_WINDOWS_DENIED, _WINDOWS_IN_USE):
            reason = "the file is open in another program, or read-only"
            raise OSError(errno.EAGAIN, reason, target) from error
        raise


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError as error:
        if error.errno in _ABSENT or getattr(error, "winerror", None) == _WINDOWS_INVALID_NAME:
            return None
        raise


def _identity(folder: str | Path) -> tuple[int, int] | str:
    status = _status(str(folder))
    # Some of Windows's network drives give every folder the id 0.
    return (status.st_dev, status.st_ino) if status and status.st_ino else os.path.realpath(folder)


def _file_info(status: os.stat_result) -> FileInfo:
    if _ON_WINDOWS:
        # There ctime is the creation time, which a file inherits from the one that it replaces.
        return FileInfo(status.st_size, f"{status.st_mtime_ns}+{status.st_ino}")
    # Copying tools restore the modification time, but cannot restore the change time.
    return FileInfo(status.st_size, f"{status.st_mtime_ns}+{status.st_ctime_ns}")
