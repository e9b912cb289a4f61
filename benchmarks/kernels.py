"""One image's work on one core: ours, the best parts, the usual recipe, and the bare products.

python -m benchmarks.kernels IMAGES
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measuring import best_milliseconds, print_cpu, print_table
from benchmarks.peers import best_parts, usual_recipe
from benchmarks.peers.job import read_grey
from llc_dask.kernels.coding.neighbours import WordIndex
from llc_dask.kernels.machine import int8_product
from llc_dask.kernels.machine.int8_product import PANEL, ROWS, score_tile
from llc_dask.kernels.machine.jit import kernel
from llc_dask.kernels.machine.simd import aligned_scratch
from llc_dask.method.encoder import ChannelEncoder, encode_image
from llc_dask.method.k_means import learn_channel
from llc_dask.method.settings import Channel

IMAGES = 100


@kernel
def bare_int8_product(rows: np.ndarray, packed: np.ndarray, columns: np.ndarray) -> float:
    scores, steps = aligned_scratch(ROWS, columns.shape[1]), np.ones(ROWS, np.float32)
    checksum = 0.0
    for start in range(0, len(rows) - ROWS + 1, ROWS):
        for panel in range(columns.shape[1] // PANEL):
            score_tile(rows[start : start + ROWS], steps, packed, columns, panel, scores, True)
        checksum += scores[0, 0]
    return checksum


def main(folder: Path) -> None:
    print_cpu()
    cv2.setNumThreads(1)
    threadpool_limits(1)
    paths = sorted(folder.glob("*/*.jpg"))
    images = [read_grey(str(path)) for path in paths[:: max(1, len(paths) // IMAGES)]]
    channel = Channel()
    ours = [channel.descriptor.describe(image) for image in images]
    sample = np.vstack([one.values[::5] for one in ours])
    codebook = learn_channel(sample, channel, seed=0)
    encoder, words = ChannelEncoder(channel, codebook), codebook.words

    prepared = [best_parts.padded_and_smoothed(image) for image in images]
    theirs = [best_parts.describe(image) for image in images]
    every = [best_parts.vl_dsift(image, lambda rows, _: rows.copy()) for image in prepared]
    as_bytes = [(255 * rows).astype(np.uint8) for rows in every]
    unskipped = [(rows, np.arange(len(rows)) % 16, np.zeros(0, int)) for rows in every]
    best, usual = best_parts.encoder(words), usual_recipe.encoder(words)
    index = encoder.coder.index
    columns, products = words.T.copy(), np.empty((max(map(len, every)), len(words)), np.float32)

    def over(function, items):
        return lambda: [function(item) is None for item in items]

    sift = {
        "llc-dask": over(channel.descriptor.describe, images),
        "`vl_dsift`, fast mode, bare": over(best_parts.vl_dsift, prepared),
        "`cv2.SIFT` on a grid": over(usual_recipe.describe, images),
    }
    coding = {
        "llc-dask": over(lambda image: encode_image(image, encoder), ours),
        "faiss and NumPy": over(best, theirs),
        "scikit-learn and NumPy, no patch skipped": over(usual, unskipped),
        "bare float32 product": over(lambda x: np.matmul(x, columns, products[: len(x)]), every),
    }
    if int8_product.IS_FAST:
        coding["bare int8 product"] = over(
            lambda rows: bare_int8_product(rows, index._packed, index._columns), as_bytes
        )

    times = best_milliseconds(sift, len(images), rounds=2)
    print_table(
        ["dense SIFT", "ms", "÷ ours"], [(k, v, v / times["llc-dask"]) for k, v in times.items()]
    )
    times = best_milliseconds(coding, len(images))
    limit = times["bare float32 product"]
    print_table(
        ["search, coding and pooling", "ms", "÷ ours", "÷ float32 product"],
        [(name, ms, ms / times["llc-dask"], ms / limit) for name, ms in times.items()],
    )

    rows = encoder.project(sample)
    same = index.nearest(rows, 5)[0] == WordIndex(words, int8=False).nearest(rows, 5)[0]
    count = sum(map(len, every))
    print(
        f"{count / len(images):.0f} patches an image; strong: "
        f"{sum(len(one.values) for one in ours) / count:.1%} for us, "
        f"{sum(len(one[0]) for one in theirs) / count:.1%} for the best parts. "
        f"{same.all(axis=1).mean():.3%} of {len(rows):,} descriptors have the same neighbours "
        "in int8 as in float32.\n"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
