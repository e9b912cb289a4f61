"""What rounding the stored features costs in accuracy, and what each way to keep them takes.

    python -m benchmarks.stored_features IMAGES [options of run]

The runs share one cache, so they have the same descriptors and codebooks. Sizes cover all splits,
and leave out each row's step and the blocks' metadata, which every form needs.
"""

import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numcodecs import zstd

from benchmarks.measuring import print_table, run_job
from llc_dask.cache.arrays import METADATA, from_files, to_files

CHUNK = "c/0/0"


def stored_levels(cache: Path, bits: int) -> Iterator[np.ndarray]:
    """Each block's rounded features (rows, dimension), if they have that many bits."""
    for folder in cache.glob("encode/**/levels"):
        levels = from_files({name: (folder / name).read_bytes() for name in (METADATA, CHUNK)})
        if 8 * levels.itemsize == bits:
            yield levels


def bytes_by_form(levels: np.ndarray) -> dict[str, int]:
    rows, dimension = levels.shape
    values, bitmap = levels[levels != 0], np.packbits(levels != 0)
    # As compressed sparse rows: each value's column, and where each row starts.
    indices = values.size * np.min_scalar_type(dimension - 1).itemsize + 4 * (rows + 1)
    return {
        "plain": levels.nbytes,
        "Zstandard, as stored": len(to_files(levels, compressed=True)[CHUNK]),
        "indices": values.nbytes + indices,
        "bitmap": values.nbytes + bitmap.nbytes,
        "bitmap and Zstandard": len(zstd.compress(bitmap.tobytes() + values.tobytes(), 1)),
    }


def main(images: str, options: list[str], scratch: Path) -> None:
    cache, rows = scratch / "cache", []
    for bits in (32, 16, 8):
        setting = f"pooling.bits={bits}"
        _, report = run_job(images, scratch / "out", *options, "--cache", cache, "--set", setting)
        sizes, zeros, count = Counter[str](), 0, 0
        for levels in stored_levels(cache, bits):
            sizes.update(bytes_by_form(levels))
            zeros, count = zeros + np.count_nonzero(levels == 0), count + levels.size
        accuracy = f"{report['mean_class_accuracy']:.2%}"
        rows.append([bits, accuracy, f"{zeros / count:.1%}", *(n / 1e6 for n in sizes.values())])
    print_table(["bits", "accuracy", "zeros", *(f"{form}, MB" for form in sizes)], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as name:
        main(sys.argv[1], sys.argv[2:], Path(name))
