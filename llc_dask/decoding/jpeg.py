"""Telling a JPEG that lacks only its end marker from one that lacks part of its picture.

The decoder cannot: it refuses both, yet takes a tail of zeros for picture.
"""

import io
import re
import zlib
from collections.abc import Iterator

from PIL import Image

from .unreadable import UnreadableImage

_END = b"\xff\xd9"
_SCAN = 0xDA
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
# With every restart marker, since a decoder that waits for one skips all else.
_NOISE = b"".join(bytes(range(90, 250, 5)) + bytes([0xFF, 0xD0 + n]) for n in (*range(8), 0))


def has_end_marker(data: bytes) -> bool:
    # Padding or a trailer may follow it, and one before the first scan is a thumbnail's.
    return data.endswith(_END) or data.rfind(_END) > next(_scans(data), len(data))


def with_end_marker(data: bytes, channels: int) -> bytes:
    """Mend a file that has no end marker, or refuse it if more is missing."""
    # One zero may be data, and a last 0xFF is half of a marker.
    body = data[: len(data.rstrip(b"\0")) + 1].removesuffix(b"\xff")
    # If the picture is all there, what follows cannot change it.
    if _has_all_scans(body, channels) and _checksum(body + _END) == _checksum(body + _NOISE + _END):
        return body + _END
    fault = "ends in zeros" if data.endswith(bytes(4)) else "is truncated"
    raise UnreadableImage(f"damaged image: the file {fault}")


def _scans(data: bytes) -> Iterator[int]:
    """Where the header of each scan starts."""
    position = 0
    while segment := _SEGMENT.search(data, position):
        position = segment.start(2) + int.from_bytes(segment[2])
        if segment[1][0] == _SCAN and position <= len(data):
            yield segment.end()


def _has_all_scans(data: bytes, channels: int) -> bool:
    """Whether the scans bring the last bit of all 64 coefficients, in every channel."""
    finished = 0
    for start in _scans(data):
        scanned_channels = data[start]
        after_channels = start + 1 + 2 * scanned_channels
        first, last, bits = data[after_channels : after_channels + 3]
        if bits & 0x0F == 0:
            finished += scanned_channels * (last - first + 1)
    return finished >= 64 * channels


def _checksum(data: bytes) -> int:
    return zlib.crc32(Image.open(io.BytesIO(data), formats=["JPEG"]).tobytes())
