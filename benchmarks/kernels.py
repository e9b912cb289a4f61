"""One image's work on one core: ours, the best parts, the usual recipe, and a bare product.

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
from llc_dask.method.encoder import ChannelEncoder, encode_image
from llc_dask.method.k_means import learn_channel
from llc_dask.method.settings import Channel

IMAGES = 100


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
    unskipped = [(rows, np.arange(len(rows)) % 16, np.zeros(0, int)) for rows in every]
    best, usual = best_parts.encoder(words), usual_recipe.encoder(words)
    exhaustive = ChannelEncoder(Channel(coding={"search": "exhaustive"}), codebook)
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
        "… with the exhaustive search": over(lambda image: encode_image(image, exhaustive), ours),
        "faiss and NumPy": over(best, theirs),
        "… with its IVF index": over(best_parts.ivf_encoder(words), theirs),
        "scikit-learn and NumPy, no patch skipped": over(usual, unskipped),
        "bare float32 product": over(lambda x: np.matmul(x, columns, products[: len(x)]), every),
    }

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

    rows = encoder.project(np.vstack([one.values[2::5] for one in ours]))  # not the sample's
    found, true = (one.coder.search(rows).words for one in (encoder, exhaustive))
    count = sum(map(len, every))
    print(
        f"{count / len(images):.0f} patches an image; strong: "
        f"{sum(len(one.values) for one in ours) / count:.1%} for us, "
        f"{sum(len(one[0]) for one in theirs) / count:.1%} for the best parts. "
        f"The search finds {(found[..., None] == true[:, None]).any(axis=2).mean():.1%} "
        f"of the true neighbours of {len(rows):,} descriptors.\n"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
