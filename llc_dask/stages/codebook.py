"""Codebook: every partition gives a few training descriptors, and one task learns the words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from distributed import Future

from ..cache.blocks import Block, Damaged, Payload, key_of, recording
from ..cluster.workers import Workers
from ..formats.model_file import codebook_arrays, codebook_from
from ..kernels.sift import BYTE_SCALE
from ..method.codebook import draw, learn_codebook, load_k_means, quotas, seed_of
from ..method.encoder import ChannelEncoder, Codebook
from ..method.settings import Channel
from .describe import DescriptorSource, descriptor_key
from .partitions import Rows, Workspace, bundled, images_in
from .split import Experiment

VERSION = 1
_IMAGES_PER_TASK = 192  # one partition's training images are too little work for a task
Encoders = tuple[ChannelEncoder, ...]
Share = tuple[Rows, list[list[int]]]  # with how many descriptors each gives to each channel


@dataclass(frozen=True)
class _Lesson:
    """One channel's codebook for one split."""

    experiment: Experiment
    channel: Channel
    block: Block


def get_ready_to_learn(workers: Workers, space: Workspace) -> None:
    """On a first run, have one worker load k-means while the others have images to describe."""
    if not (space.cache / "codebook").files():
        workers.once(load_k_means)


def learn_codebooks(
    workers: Workers, space: Workspace, experiments: Sequence[Experiment]
) -> list[Encoders]:
    """Each experiment's encoders, one for each channel."""
    channels = list(space.settings.channels.values())
    lessons = [
        _Lesson(experiment, channel, _block_of(space, experiment, channel))
        for experiment in experiments
        for channel in channels
    ]
    with recording() as ledger:
        cached = [_cached(lesson.block) for lesson in lessons]
    workers.ledger |= {
        block: entry for block, entry in ledger.items() if block not in workers.ledger
    }
    missing = [lesson for lesson, codebook in zip(lessons, cached, strict=True) if not codebook]
    learned = iter(workers.run(partial(_start, workers, space), missing))
    codebooks = (codebook or next(learned) for codebook in cached)
    return [tuple(ChannelEncoder(c, next(codebooks)) for c in channels) for _ in experiments]


def _start(workers: Workers, space: Workspace, missing: Sequence[_Lesson]) -> list[Future]:
    futures = {}
    # A lone k-means goes to the worker that has loaded it, at the latest while the others sample.
    engine = workers.once(load_k_means) if len(missing) == 1 else None
    for index in sorted({lesson.experiment.index for lesson in missing}):
        # A split's channels are sampled together, so each image is read once.
        together = [lesson for lesson in missing if lesson.experiment.index == index]
        experiment, channels = together[0].experiment, [lesson.channel for lesson in together]
        sample = partial(sample_partitions, space, channels, experiment.seed)
        samples = workers.map_bag(sample, _shares(experiment, channels))
        for number, lesson in enumerate(together):
            threads = workers.spare_threads(len(missing))
            options = {"seed": experiment.seed, "threads": threads, "report": workers.reporter()}
            task = partial(learn, lesson.block, lesson.channel, number, **options)
            futures[lesson.block] = workers.submit(task, *samples, beside=engine)
    return [futures[lesson.block] for lesson in missing]


def sample_partitions(
    space: Workspace, channels: Sequence[Channel], seed: int, shares: Sequence[Share]
) -> list[np.ndarray]:
    """Each channel's draw from some partitions' training images."""
    drawn = [_sample_rows(space, channels, seed, share) for share in shares]
    return [np.concatenate(parts) for parts in zip(*drawn, strict=True)]


def _sample_rows(
    space: Workspace, channels: Sequence[Channel], seed: int, share: Share
) -> list[np.ndarray]:
    rows, counts = share
    source = DescriptorSource(space, rows.partition, rows.positions)
    return [
        np.concatenate(
            [
                draw(descriptors.values, count, seed=seed_of(seed, content))
                for descriptors, count, content in zip(
                    source.read(rows, channel.descriptor), wanted, rows.hashes, strict=True
                )
            ]
        )
        for channel, wanted in zip(channels, counts, strict=True)
    ]


def learn(
    block: Block, channel: Channel, number: int, *samples: list[np.ndarray], **options: Any
) -> Codebook:
    def make() -> Payload:
        values = np.concatenate([sample[number] for sample in samples])
        codebook = learn_codebook(values, BYTE_SCALE, channel, **options)
        return Payload({"sample": len(values)}, codebook_arrays(codebook))

    return codebook_from(block.load(make).arrays)


def _cached(block: Block) -> Codebook | None:
    """Read once, so that no damage can come between a look at the block and its use."""
    try:
        return codebook_from(block.read().arrays)
    except Damaged:
        return None


def _shares(experiment: Experiment, channels: Sequence[Channel]) -> list[list[Share]]:
    """What each task draws."""
    labels = [image.label for image in images_in(experiment.originals)]
    counts = [iter(quotas(labels, channel.codebook.sample)) for channel in channels]
    return [
        [(rows, [list(islice(count, len(rows.positions))) for count in counts]) for rows in bundle]
        for bundle in bundled(experiment.originals, _IMAGES_PER_TASK)
    ]


def _block_of(space: Workspace, experiment: Experiment, channel: Channel) -> Block:
    sparsity = channel.coding.sparsity if channel.coding.method == "sparse" else None
    key = key_of(
        VERSION,
        [descriptor_key(channel.descriptor), channel.descriptor],
        [channel.whitening, channel.codebook, sparsity, experiment.seed],
        [[rows.hashes for rows in experiment.originals], experiment.ranges],
        [image.label for image in images_in(experiment.originals)],
    )
    return Block(space.cache, "codebook", key)
