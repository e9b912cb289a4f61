"""Learning a channel's codebook from a sample of training descriptors."""

import hashlib
import threading
from collections import Counter
from collections.abc import Sequence

import dask
import dask.array as da
import numpy as np

from ..errors import UserError
from ..kernels.coding.byte_projection import rounded_for_bytes
from ..kernels.coding.whitening import Projection, learn_whitening
from ..kernels.coding.words import race_starts, repair
from ..kernels.machine.threads import map_on
from ..progress import Update
from .codebook import Codebook, Projector, appearance
from .codings.base import Coder
from .settings import Channel, CodebookSettings

# Fixed, so that the order of the sums does not depend on the number of threads.
_KMEANS_CHUNKS = 8
_ROWS_AT_ONCE = 8192
_dask_config_lock = threading.Lock()


def quotas(labels: Sequence[str], total: int, lump: int = 1) -> list[int]:
    """How many descriptors each image gives: `total` in all, evenly over classes and their images.

    They are given a `lump` at a time, so that of very many images only some need be described.

    Examples
    --------
    >>> quotas(["a", "a", "a", "b"], 8)
    [1, 1, 2, 4]
    >>> quotas(["a", "a", "a", "b"], 8, lump=4)
    [0, 0, 4, 4]
    """
    counts, seen = Counter(labels), Counter[str]()
    shares = []
    for label in labels:
        share, number = max(total // lump // len(counts), 1), seen[label]
        shares.append((number + 1) * share // counts[label] - number * share // counts[label])
        seen[label] += 1
    return [lump * share for share in shares]


def draw(values: np.ndarray, count: int, *, seed: int) -> np.ndarray:
    """`count` of one image's descriptors (n, d), or all of them if it has fewer."""
    if count >= len(values):
        return values.copy()
    return values[np.random.default_rng(seed).choice(len(values), count, replace=False)]


def seed_of(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=4).digest())


def learn_codebook(
    values: np.ndarray,
    channel: Channel,
    *,
    seed: int,
    threads: int = 1,
    report: Update = lambda share: None,
) -> Codebook:
    """Whitening, k-means and repair, on strong descriptors (n, d) as they are stored."""
    projection, sample = learn_space(values, channel)
    report(0.3)
    words = learn_words(sample, channel.codebook, seed=seed, threads=threads)
    report(0.6)
    return completed(words, projection, sample, channel, seed=seed)


def learn_space(values: np.ndarray, channel: Channel) -> tuple[Projection | None, np.ndarray]:
    """The whitening, and the `values` as float32 points in the space of the words."""
    if not len(values):
        raise UserError(
            "The training images are blank: no patch has enough contrast to learn words from. "
            "If they are only very faint, lower descriptor.min_contrast."
        )
    parts = np.array_split(values, -(-len(values) // _ROWS_AT_ONCE))
    whitening, projection = channel.whitening, None
    if whitening.enabled:
        looks = (appearance(part, channel) for part in parts)
        projection = learn_whitening(
            looks, components=whitening.components, strength=whitening.strength
        )
        if (gains := channel.descriptor.gains) is not None:
            projection = rounded_for_bytes(projection, gains)
    project = Projector(channel, projection)
    # Filled in place: the sample is a task's largest array.
    sample = np.empty((len(values), channel.word_width), np.float32)
    for part, place in zip(parts, np.array_split(sample, len(parts)), strict=True):
        place[:] = project(part)
    return projection, sample


def completed(
    words: np.ndarray,
    projection: Projection | None,
    sample: np.ndarray,
    channel: Channel,
    seed: int,
) -> Codebook:
    """k-means's `words`, with all that the channel's coding and pooling need of them."""
    words = channel.coding.refine(words, sample, seed)
    coder, statistics = Coder(channel.coding, words, {}), dict[str, np.ndarray]()
    for pool, _ in channel.pools:
        if pool.learned_shapes(*words.shape).keys() - statistics.keys():
            statistics |= pool.learn(sample, coder)
    return Codebook(words, projection, statistics)


def learn_words(
    sample: np.ndarray, settings: CodebookSettings, *, seed: int, threads: int = 1
) -> np.ndarray:
    """k-means on float32 rows (n, d) of about unit length."""
    with map_on(threads) as each:
        start = race_starts(sample, settings.words, starts=settings.restarts, seed=seed, each=each)
    return repair(sample, _k_means_here(sample, start, settings.passes, threads))


def k_means(rows: da.Array, start: np.ndarray, passes: int) -> np.ndarray:
    """dask-ml's passes over `rows`, on whichever scheduler Dask is set to."""
    # Slow to import. Unlike the KMeans class, the function leaves the final labels and inertia
    # uncomputed, which saves a pass.
    from dask_ml.cluster.k_means import k_means as lloyd

    _, words, _ = lloyd(rows, len(start), init=start, max_iter=passes, tol=0)
    return np.ascontiguousarray(words, np.float32)


def _k_means_here(sample: np.ndarray, start: np.ndarray, passes: int, threads: int) -> np.ndarray:
    rows = da.from_array(sample, chunks=(-(-len(sample) // _KMEANS_CHUNKS), -1), name=False)
    with _dask_config_lock, dask.config.set(scheduler="threads", num_workers=threads):
        return k_means(rows, start, passes)
