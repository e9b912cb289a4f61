"""Arrays as zarr 3 files, in memory. `Location` moves them, atomically and with retries.

A chunk is its values, perhaps compressed by Zstandard, and then their CRC-32C. They are packed
here, since zarr copies each one twice on the way in and once on the way out, which was a tenth of
a job's time. numcodecs is imported late, because `predict` should not wait for it.
"""

import json

import google_crc32c
import numpy as np

METADATA = "zarr.json"
_ZSTD_LEVEL = 1
_ZSTD = {"name": "zstd", "configuration": {"level": _ZSTD_LEVEL, "checksum": False}}


def to_files(array: np.ndarray, *, compressed: bool = False) -> dict[str, memoryview]:
    """The metadata and the one chunk of an array of numbers, by name."""
    codecs = [{"name": "bytes", "configuration": {"endian": "little"}}, *[_ZSTD] * compressed]
    sides = [max(side, 1) for side in array.shape]
    layout = {"zarr_format": 3, "node_type": "array", "shape": array.shape}
    layout |= {"data_type": array.dtype.name, "fill_value": array.dtype.type(0).item()}
    layout["chunk_grid"] = {"name": "regular", "configuration": {"chunk_shape": sides}}
    layout |= {"chunk_key_encoding": {"name": "default"}, "codecs": [*codecs, {"name": "crc32c"}]}
    files = {METADATA: memoryview(json.dumps(layout).encode())}
    if array.size:
        data = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)
        if compressed:
            from numcodecs import zstd

            data = np.frombuffer(zstd.compress(data, _ZSTD_LEVEL), np.uint8)
        files["c" + "/0" * array.ndim] = np.append(data, _checksum(data)).data
    return files


def from_files(files: dict[str, bytes]) -> np.ndarray:
    """The reverse of `to_files`, read-only. Raises `ValueError` if the chunk fails its checksum."""
    layout = json.loads(files[METADATA])
    shape, dtype = layout["shape"], np.dtype(layout["data_type"]).newbyteorder("<")
    if 0 in shape:
        return np.zeros(shape, dtype)
    data, checksum = np.split(np.frombuffer(files["c" + "/0" * len(shape)], np.uint8), [-4])
    if not np.array_equal(checksum, _checksum(data)):
        raise ValueError("the chunk fails its checksum")
    if _ZSTD in layout["codecs"]:
        from numcodecs import zstd

        data = np.frombuffer(zstd.decompress(data), np.uint8)
    return data.view(dtype).reshape(shape)


def _checksum(data: np.ndarray) -> np.ndarray:
    return np.array([google_crc32c.value(data)], "<u4").view(np.uint8)
