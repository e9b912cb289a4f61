"""k-means on the cluster, for a large sample or codebook: dask-ml makes every pass.

One task whitens and shuffles the sample, which becomes a Dask array. Its chunks follow from its
length, so the sums are the same on any cluster. A last task repairs and stores the words.
"""

import threading
import time
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from operator import attrgetter
from typing import NamedTuple

import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed

from ..cache.blocks import Block, Payload
from ..cluster.on_cluster import Workers
from ..kernels.coding.whitening import Projection
from ..kernels.coding.words import distinct_rows, distortion, race, repair
from .codebook import Codebook
from .sampling import completed, k_means, learn_space
from .settings import Channel

# Multiplications in a pass. Under this, all passes take one core a few seconds.
LEAST_PRODUCTS = 5e10
_LEAST_CHUNK_ROWS, _MOST_CHUNKS = 8192, 64


class _Sample(NamedTuple):
    projection: Projection | None
    points: np.ndarray
    starts: list[np.ndarray]


def is_large(channel: Channel) -> bool:
    return channel.codebook.sample * channel.codebook.words * channel.word_width >= LEAST_PRODUCTS


def load_on_client() -> None:
    """Import dask-ml while the client has only to wait for workers."""
    threading.Thread(target=import_module, args=["dask_ml.cluster.k_means"]).start()


def learn_on_cluster(
    workers: Workers, block: Block, channel: Channel, seed: int, values: Delayed
) -> Codebook:
    """`values` are the sampled descriptors, as they are stored."""
    started = time.perf_counter()
    sample = workers.persist(workers.delayed(partial(prepare_sample, channel, seed), values))
    ((count, starts),) = workers.results([workers.delayed(size_and_starts, sample)])
    size = max(_LEAST_CHUNK_ROWS, -(-count // _MOST_CHUNKS))
    whole = da.from_delayed(
        delayed(attrgetter("points"))(sample), (count, channel.word_width), "f4"
    )
    points = workers.persist(whole.rechunk((size, -1), method="tasks"))

    def judge(rows: slice, words: np.ndarray) -> float:
        return sum(workers.compute(points[rows], partial(total_distortion, words)))

    def move(rows: slice, words: np.ndarray, passes: int) -> np.ndarray:
        with workers.as_scheduler():
            return k_means(points[rows], words, passes)

    with workers.own_progress():
        words = move(slice(None), race(starts, count, move, judge), channel.codebook.passes)
    store = partial(store_codebook, block, channel, seed, words, time.perf_counter() - started)
    return workers.results([workers.delayed(store, sample)])[0]


def prepare_sample(channel: Channel, seed: int, values: np.ndarray) -> _Sample:
    random, settings = np.random.default_rng(seed), channel.codebook
    projection, points = learn_space(random.permutation(values), channel)
    starts = [distinct_rows(points, settings.words, random) for _ in range(settings.restarts)]
    return _Sample(projection, points, starts)


def size_and_starts(sample: _Sample) -> tuple[int, Sequence[np.ndarray]]:
    return len(sample.points), sample.starts


def total_distortion(words: np.ndarray, points: np.ndarray, number: int) -> float:
    return len(points) * distortion(points, words)


def store_codebook(
    block: Block, channel: Channel, seed: int, words: np.ndarray, seconds: float, sample: _Sample
) -> Codebook:
    started, (projection, points, _) = time.perf_counter() - seconds, sample
    points = np.require(points, requirements="W")  # or numba would compile anew
    codebook = completed(repair(points, words.copy()), projection, points, channel, seed)
    block.store(Payload({"sample": len(points)}, codebook.arrays()), started)
    return codebook
