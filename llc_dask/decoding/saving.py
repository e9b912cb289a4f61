"""How a file was saved."""

import zlib

LOSSLESS = 0
_LOSSLESS_STARTS = (b"\x89PNG", b"BM", b"II", b"MM", b"P")
_JPEG_START, _JPEG_TABLE, _JPEG_TABLE_BYTES = b"\xff\xd8", b"\xff\xdb", 69


def encoding_of(data: bytes) -> int:
    """A number for how a file was saved: `LOSSLESS`, or else by its format and a JPEG's quality."""
    if data.startswith(_LOSSLESS_STARTS):
        return LOSSLESS
    if data.startswith(_JPEG_START):
        table = data.rfind(_JPEG_TABLE)  # an earlier one may be a thumbnail's
        return zlib.crc32(data[table : table + _JPEG_TABLE_BYTES])
    return zlib.crc32(data[8:12])  # WEBP, heic or avif
