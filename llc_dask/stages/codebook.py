"""Codebook: every partition gives a few training descriptors, and k-means learns the words."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np

from ..cache.blocks import Block, Damaged, key_of
from ..cluster.current import current_workers
from ..cluster.graph import Graph
from ..errors import UserError
from ..formats.codebook_file import load_codebooks
from ..method.codebook import Codebook
from ..method.k_means import learn_channel
from ..method.model import Embedding
from ..method.sampling import draw, quotas, seed_of
from ..method.settings import Channel
from ..partitioned import descriptors as stored_descriptors
from ..partitioned.described import DescribedImages
from ..partitioned.descriptors import DescriptorSource
from ..partitioned.partitions import Workspace
from ..partitioned.surveys import Rows

VERSION = 4
# Multiplications in a pass. Under this, a pass is too short to repay its trip through a scheduler.
_LEAST_PRODUCTS = 2e10
_PARTITIONS_PER_TASK = 4  # one partition's training images are too little work for a task
Share = tuple[Rows, dict[int, list[int]]]  # with how many descriptors each gives to each channel


def learn_codebook(
    descriptors: DescribedImages,
    *,
    seed: int = 0,
    words: np.ndarray | str | os.PathLike[str] | None = None,
) -> Embedding:
    """Learn each channel's whitening and words, from training images.

    Parameters
    ----------
    descriptors : DescribedImages
        The rows to learn from. Every class has an equal say.
    seed : int
    words : array (M, d), or a path or URL
        Your own words, or a file as for ``--codebook``. They are checked, and none are learned.

    Returns
    -------
    Embedding
        All that `encode` needs. Its `words` has each channel's, by name.
    """
    workspace, originals = descriptors.workspace, descriptors[descriptors.is_original]
    settings, ranges = workspace.settings, originals.ranges
    if words is not None:
        return Embedding.of(settings, load_codebooks(words, settings), ranges)
    if not len(originals):
        raise UserError("There are no images to learn a codebook from.")
    runs = [rows for rows, _ in originals.by_partition(ranges)]
    labels = originals[np.unique(originals.ids, return_index=True)[1]].targets.names
    inputs = seed, [rows.key for rows in runs], labels

    codebooks, missing = dict[int, Codebook](), dict[int, tuple[Block, Channel]]()
    for number, channel in enumerate(settings.channels.values()):
        versions = VERSION, stored_descriptors.VERSION, channel.descriptor.VERSION
        key = key_of(versions, channel.learned_settings, inputs)
        missing[number] = (block := Block(workspace.cache, "codebook", key)), channel
        with suppress(Damaged):
            codebooks[number] = Codebook.from_arrays(block.read().arrays)
            del missing[number]
    if missing:
        shares = _shares(runs, labels, {n: channel for n, (_, channel) in missing.items()})
        codebooks |= _learn(workspace, shares, missing, seed)
    return Embedding.of(settings, [codebooks[number] for number in sorted(codebooks)], ranges)


def is_large(channel: Channel) -> bool:
    return channel.codebook.sample * channel.codebook.words * channel.word_width >= _LEAST_PRODUCTS


def _learn(
    workspace: Workspace,
    shares: Sequence[Sequence[Share]],
    missing: Mapping[int, tuple[Block, Channel]],
    seed: int,
) -> dict[int, Codebook]:
    """`learn` runs in a task, or for a large codebook drives the workers of several machines."""
    workers = current_workers()
    large = [n for n, (_, one) in missing.items() if is_large(one) and not workers.is_one_machine]
    # All channels are sampled at once, so each image is read once.
    graph = Graph(workers)
    drawn = [graph.add(sample_partitions, workspace, seed, its) for its in shares]
    samples = {number: graph.add(join_samples, number, *drawn) for number in missing}
    if large:  # they are learned in graphs of their own
        samples = dict(zip(missing, graph.keep([*samples.values()]), strict=True))
    add = partial(graph.add, learn, one_of=len(missing) - len(large))
    small = {n: add(samples[n], *missing[n], seed) for n in missing.keys() - large}
    codebooks = dict(zip(small, graph.compute([*small.values()]), strict=True))
    return codebooks | {n: learn(samples[n], *missing[n], seed) for n in large}


def sample_partitions(
    workspace: Workspace, seed: int, shares: Sequence[Share]
) -> dict[int, np.ndarray]:
    """Each channel's draw from some partitions' training images."""
    drawn: dict[int, list[np.ndarray]] = defaultdict(list)
    for rows, counts in shares:
        source = DescriptorSource(workspace, rows.partition)
        for channel, wanted in counts.items():
            giving = {position: n for position, n in zip(rows.positions, wanted, strict=True) if n}
            images = source.described(rows, channel, [*giving])
            for position, image in zip(giving, images, strict=True):
                its_seed = seed_of(seed, source.reader.surveyed.hash(position))
                drawn[channel].append(draw(image.values, giving[position], seed=its_seed))
    return {channel: np.concatenate(parts) for channel, parts in drawn.items()}


def join_samples(channel: int, *samples: Mapping[int, np.ndarray]) -> np.ndarray:
    return np.concatenate([sample[channel] for sample in samples if channel in sample])


def learn(values: object, block: Block, channel: Channel, seed: int) -> Codebook:
    return Codebook.from_arrays(block.arrays(lambda: learn_channel(values, channel, seed).arrays()))


def _shares(
    runs: Sequence[Rows], labels: Sequence[str], channels: Mapping[int, Channel]
) -> list[list[Share]]:
    """What each task draws."""
    wanted = {number: channel.codebook for number, channel in channels.items()}
    counts = {n: iter(quotas(labels, one.sample, one.per_image)) for n, one in wanted.items()}
    shares = [
        (rows, {number: list(islice(count, len(rows))) for number, count in counts.items()})
        for rows in runs
    ]
    shares = [share for share in shares if any(map(any, share[1].values()))]
    size = _PARTITIONS_PER_TASK
    return [shares[start : start + size] for start in range(0, len(shares), size)]
