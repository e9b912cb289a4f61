"""Codebook: every partition gives a few training descriptors, and k-means learns the words.

A small codebook is learned in one task, and a large one on the whole cluster.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from typing import Any

import numpy as np
from distributed import Future

from ..cache.blocks import Block, Damaged, Payload, key_of
from ..cluster.on_cluster import Workers
from ..method import k_means
from ..method.codebook import Codebook
from ..method.rehearsal import rehearse
from ..method.sampling import draw, learn_codebook, quotas, seed_of
from ..method.settings import Channel
from ..partitioned import descriptors
from ..partitioned.descriptors import DescriptorSource
from ..partitioned.partitions import Rows, Workspace
from .splitting import Experiment, images_in

VERSION = 2
_PARTITIONS_PER_TASK = 4  # one partition's training images are too little work for a task
Share = tuple[Rows, dict[int, list[int]]]  # with how many descriptors each gives to each channel


@dataclass(frozen=True)
class _Lesson:
    """One channel's codebook for one split."""

    experiment: Experiment
    number: int
    channel: Channel
    block: Block


def get_ready_to_learn(workers: Workers, space: Workspace) -> None:
    """On a first run, have one worker load what comes next while the others describe images."""
    if space.cache and (space.cache / "codebook").exists():
        return
    if any(map(k_means.is_large, space.settings.channels.values())):
        k_means.load_on_client()
    else:
        workers.once(rehearse, space.settings)


def learn_codebooks(
    workers: Workers, space: Workspace, experiments: Sequence[Experiment]
) -> list[list[Codebook]]:
    """Each experiment's codebooks, one for each channel."""
    channels = list(space.settings.channels.values())
    lessons = [
        _Lesson(experiment, number, channel, _block_of(space, experiment, channel))
        for experiment in experiments
        for number, channel in enumerate(channels)
    ]
    with workers.accounting():
        cached = [_cached(lesson.block) for lesson in lessons]
    missing = [lesson for lesson, codebook in zip(lessons, cached, strict=True) if not codebook]
    small = [lesson for lesson in missing if not k_means.is_large(lesson.channel)]
    learned = iter(workers.run(partial(_start, workers, space), small))

    def learn_anew(lesson: _Lesson) -> Codebook:
        if not k_means.is_large(lesson.channel):
            return next(learned)
        seed = lesson.experiment.seed
        samples = workers.map_bag(partial(sample_partitions, space, seed), _shares([lesson]))
        values = workers.delayed(partial(joined_samples, lesson.number), *samples)
        return k_means.learn_on_cluster(workers, lesson.block, lesson.channel, seed, values)

    codebooks = (one or learn_anew(lesson) for lesson, one in zip(lessons, cached, strict=True))
    return [list(islice(codebooks, len(channels))) for _ in experiments]


def _start(workers: Workers, space: Workspace, lessons: Sequence[_Lesson]) -> list[Future]:
    futures = []
    # A lone k-means goes to the worker that has loaded it, at the latest while the others sample.
    engine = workers.once(rehearse, space.settings) if len(lessons) == 1 else None
    options = {"threads": workers.spare_threads(len(lessons)), "report": workers.reporter()}
    for seed, group in groupby(lessons, lambda lesson: lesson.experiment.seed):
        together = list(group)  # a split's channels are sampled at once, so each image is read once
        samples = workers.map_bag(partial(sample_partitions, space, seed), _shares(together))
        for lesson in together:
            task = partial(learn, lesson.block, lesson.channel, lesson.number, seed=seed, **options)
            futures.append(workers.submit(task, *samples, beside=engine))
    return futures


def sample_partitions(
    space: Workspace, seed: int, shares: Sequence[Share]
) -> dict[int, np.ndarray]:
    """Each channel's draw from some partitions' training images."""
    drawn: dict[int, list[np.ndarray]] = defaultdict(list)
    for rows, counts in shares:
        source = DescriptorSource(space, rows.partition)
        for channel, wanted in counts.items():
            giving = {position: n for position, n in zip(rows.positions, wanted, strict=True) if n}
            for position, image in zip(giving, source.read(rows, channel, [*giving]), strict=True):
                its_seed = seed_of(seed, source.pictures.surveyed.hash(position))
                drawn[channel].append(draw(image.values, giving[position], seed=its_seed))
    return {channel: np.concatenate(parts) for channel, parts in drawn.items()}


def learn(
    block: Block, channel: Channel, number: int, *samples: list[dict], **options: Any
) -> Codebook:
    def make() -> Payload:
        values = joined_samples(number, *samples)
        return Payload({"sample": len(values)}, learn_codebook(values, channel, **options).arrays())

    return Codebook.from_arrays(block.load(make).arrays)


def joined_samples(number: int, *samples: list[dict]) -> np.ndarray:
    """One channel's. Each of the `samples` is a bag's partition, which has one item."""
    return np.concatenate([sample[number] for (sample,) in samples if number in sample])


def _cached(block: Block) -> Codebook | None:
    """Read once, so that no damage can come between a look at the block and its use."""
    try:
        return Codebook.from_arrays(block.read().arrays)
    except Damaged:
        return None


def _shares(lessons: Sequence[_Lesson]) -> list[list[Share]]:
    """What each task draws."""
    groups = lessons[0].experiment.originals
    labels = [image.label for image in images_in(groups)]
    wanted = {lesson.number: lesson.channel.codebook for lesson in lessons}
    counts = {n: iter(quotas(labels, one.sample, one.per_image)) for n, one in wanted.items()}
    shares = [
        (rows, {number: list(islice(count, len(rows))) for number, count in counts.items()})
        for rows, _ in groups
    ]
    shares = [share for share in shares if any(map(any, share[1].values()))]
    size = _PARTITIONS_PER_TASK
    return [shares[start : start + size] for start in range(0, len(shares), size)]


def _block_of(space: Workspace, experiment: Experiment, channel: Channel) -> Block:
    key = key_of(
        [VERSION, descriptors.VERSION, channel.descriptor.VERSION],
        channel.learned_settings,
        [experiment.seed, [group.rows.key for group in experiment.originals]],
        experiment.labels(experiment.originals).tolist(),
    )
    return Block(space.cache, "codebook", key)
