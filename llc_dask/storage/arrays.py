"""Arrays as zarr's files, in memory.

zarr only encodes and decodes here. The files themselves go through `Location`, so they are
written atomically, failures are retried, and a missing chunk is an error and never zeros.
"""

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec
from zarr.core.buffer import cpu

METADATA = "zarr.json"


def to_files(array: np.ndarray, chunks: tuple[int, ...] | None = None) -> dict[str, memoryview]:
    """The metadata and chunks of `array`, by name; one chunk unless told.

    Chunks are checksummed but not compressed: compressing costs more than computing them again.
    """
    files: dict = {}
    stored = zarr.create_array(
        files,
        shape=array.shape,
        dtype=str if array.dtype.kind == "T" else array.dtype,
        chunks=tuple(max(side, 1) for side in chunks or array.shape),
        compressors=[Crc32cCodec()],
        config={"write_empty_chunks": True},
    )
    stored[...] = array
    return {name: content.as_numpy_array().data for name, content in files.items()}


def from_files(files: dict[str, bytes]) -> np.ndarray:
    """The reverse of `to_files`. Raises `ValueError` if a chunk fails its checksum."""
    store = {name: cpu.Buffer.from_bytes(content) for name, content in files.items()}
    return np.asarray(zarr.open_array(store, mode="r", zarr_format=3)[...])
