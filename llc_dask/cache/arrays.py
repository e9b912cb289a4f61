"""Arrays as zarr 3 files, in memory. `Location` moves them, atomically and with retries.

A chunk is its values followed by their CRC-32C: compressing would cost more than computing them
again. zarr lays out the metadata. The cache's chunks are packed here, since zarr copies each one
twice on the way in and once on the way out, which was a tenth of a job's time.
"""

import json
from functools import cache

import google_crc32c
import numpy as np
import zarr
from zarr.codecs import Crc32cCodec

METADATA = "zarr.json"


def to_files(array: np.ndarray) -> dict[str, memoryview]:
    """The metadata and the one chunk of an array of numbers, by name."""
    files = {METADATA: memoryview(metadata(array.shape, array.dtype, array.shape))}
    if array.size:
        files["c" + "/0" * array.ndim] = chunk(array)
    return files


def from_files(files: dict[str, bytes]) -> np.ndarray:
    """The reverse of `to_files`, read-only. Raises `ValueError` if the chunk fails its checksum."""
    layout = json.loads(files[METADATA])
    shape, dtype = layout["shape"], np.dtype(layout["data_type"]).newbyteorder("<")
    if 0 in shape:
        return np.zeros(shape, dtype)
    content = np.frombuffer(files["c" + "/0" * len(shape)], np.uint8)
    if content[-4:].tobytes() != _checksum(content[:-4]):
        raise ValueError("the chunk fails its checksum")
    return content[:-4].view(dtype).reshape(shape)


def chunk(array: np.ndarray) -> memoryview:
    values = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)
    return np.append(values, np.frombuffer(_checksum(values), np.uint8)).data


def metadata(shape: tuple[int, ...], dtype: np.dtype, chunks: tuple[int, ...]) -> bytes:
    grid = {"name": "regular", "configuration": {"chunk_shape": [max(side, 1) for side in chunks]}}
    return json.dumps(_template(dtype) | {"shape": shape, "chunk_grid": grid}).encode()


def written_by_zarr(array: np.ndarray) -> dict[str, bytes]:
    """The files of a small array of any type, text included."""
    files: dict = {}
    stored = zarr.create_array(
        files,
        shape=array.shape,
        dtype=str if array.dtype.kind == "T" else array.dtype,
        chunks=tuple(max(side, 1) for side in array.shape),
        compressors=[Crc32cCodec()],
        config={"write_empty_chunks": True},
    )
    stored[...] = array
    return {name: content.to_bytes() for name, content in files.items()}


@cache
def _template(dtype: np.dtype) -> dict:
    return json.loads(written_by_zarr(np.zeros(1, dtype))[METADATA])


def _checksum(values: np.ndarray) -> bytes:
    return int(google_crc32c.value(values)).to_bytes(4, "little")
