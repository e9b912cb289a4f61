"""The stages of training, in one process. Images are described anew for each pass over them."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..images.depth import Ranges
from ..kernels.svm import LinearModel, fit_stream
from ..method.augmentation import ORIGINAL, copies_by_class
from ..method.codebook import draw, learn_codebook, quotas, seed_of
from ..method.encoder import ChannelEncoder
from ..method.normaliser import Normaliser, learn_normaliser
from ..method.settings import Augment, Settings, Svm
from ..method.training import CANDIDATES, assign_folds, row_weights, validate
from .images import Example, on_threads, thread_count
from .sift import describe_row

Encoders = tuple[ChannelEncoder, ...]
_BATCH_ROWS = 256


def learn_encoders(
    rows: Sequence[Example],
    labels: Sequence[str],
    settings: Settings,
    ranges: Ranges,
    seed: int,
    threads: int | None,
) -> Encoders:
    """Each channel's codebook, from a few descriptors of every image."""
    channels = list(settings.channels.values())
    counts = [quotas(labels, channel.codebook.sample) for channel in channels]

    def sample(row: Example) -> list[tuple[np.ndarray, float]]:
        described = describe_row(row, [channel.descriptor for channel in channels], ranges)
        return [
            (draw(one.values, count[row.number], seed=seed_of(seed, row.number)), one.scale)
            for one, count in zip(described, counts, strict=True)
        ]

    samples, encoders = on_threads(sample, rows, threads), []
    for number, channel in enumerate(channels):
        values, scales = zip(*(drawn[number] for drawn in samples), strict=True)
        codebook = learn_codebook(
            np.concatenate(values), scales[0], channel, seed=seed, threads=thread_count(threads)
        )
        encoders.append(ChannelEncoder(channel, codebook))
    return tuple(encoders)


def with_copies(rows: Sequence[Example], labels: Sequence[str], augment: Augment) -> list[Example]:
    copies = copies_by_class(labels, augment)
    return [
        row._replace(transform=transform)
        for row, label in zip(rows, labels, strict=True)
        for transform in [ORIGINAL, *copies[label]]
    ]


def pooled_batches(
    rows: Sequence[Example], encoders: Encoders, ranges: Ranges, threads: int | None
) -> Iterator[list[np.ndarray]]:
    """For each batch of rows, each channel's pooled vectors (rows, dimension)."""

    def pool(row: Example) -> list[np.ndarray]:
        described = describe_row(row, [encoder.settings.descriptor for encoder in encoders], ranges)
        return [encoder.encode(one) for encoder, one in zip(encoders, described, strict=True)]

    for start in range(0, len(rows), _BATCH_ROWS):
        vectors = on_threads(pool, rows[start : start + _BATCH_ROWS], threads)
        yield [np.stack(channel) for channel in zip(*vectors, strict=True)]


def learn_normalisers(
    batches: Sequence[list[np.ndarray]], settings: Settings
) -> tuple[Normaliser, ...]:
    """`batches` are read only for channels that standardise."""
    return tuple(
        learn_normaliser(channel.pooling, length, [batch[number] for batch in batches])
        for number, (channel, length) in enumerate(
            zip(settings.channels.values(), settings.channel_lengths, strict=True)
        )
    )


def choose_c(
    batches: Sequence[np.ndarray], rows: Sequence[Example], labels: np.ndarray, svm: Svm, seed: int
) -> float:
    if svm.c != "auto":
        return svm.c
    folds = assign_folds([str(row.number) for row in rows], labels)
    data = batches.__getitem__, [len(batch) for batch in batches], labels, folds
    return max(CANDIDATES, key=lambda c: validate(*data, svm, c=c, seed=seed))


def learn_svm(
    batches: Sequence[np.ndarray], labels: np.ndarray, svm: Svm, c: float, seed: int
) -> LinearModel:
    data = batches.__getitem__, [len(batch) for batch in batches], labels, labels.max() + 1
    return fit_stream(*data, c=c, row_weights=row_weights(labels, svm), seed=seed)
