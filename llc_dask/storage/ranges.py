"""Reading a large file a part at a time, for libraries that want a file object."""

import io
from typing import Any

from ..errors import StorageError
from .location import Location

LARGE_REQUEST = 16 * 2**20


class _Ranges(io.RawIOBase):
    def __init__(self, location: Location, size: int) -> None:
        self._location, self._size, self._position = location, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if (size := min(len(buffer), self._size - self._position)) <= 0:
            return 0
        try:
            data = self._location.read_part(self._position, size)
        except FileNotFoundError:
            data = b""
        if len(data) != size:
            raise StorageError(
                f"{self._location} changed while it was read. Run the command again."
            )
        buffer[:size] = data
        self._position += size
        return size


def open_ranges(location: Location, size: int, at_once: int = LARGE_REQUEST) -> io.BufferedReader:
    """A file of that `size`, of which each request reads at least `at_once` bytes."""
    return io.BufferedReader(_Ranges(location, size), max(min(at_once, size), 1))
