"""The estimators' source of batches: images in this process, described anew for each pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..datasets.survey import is_blank
from ..decoding.depth import Ranges
from ..decoding.pictures import read_pictures
from ..kernels.machine.threads import Map, map_on
from ..method.descriptors.base import Descriptors
from ..method.descriptors.patches import Patches
from ..method.model import Batch, Embedding
from ..method.normaliser import Pooled
from ..method.sampling import draw, learn_codebook, quotas, seed_of
from ..method.settings import Settings
from ..method.training import BATCH_ROWS, rows_in_budget
from .images import Example, on_threads, opened, ranges_of, thread_count


def describe(
    example: Example, settings: Settings, ranges: Ranges, each: Map = map
) -> tuple[list[Descriptors], bool]:
    """Each channel's descriptors, from an image or from its `Patches`, and whether it is blank."""
    if isinstance(example.source, Patches):
        channels = settings.channels.values()
        return [example.source.stored_for(one.descriptor) for one in channels], False
    with opened(example) as image:
        pictures = read_pictures(image, settings.decodings, ranges)
    pixels = [example.transform.apply(one.pixels) for one in pictures]
    return settings.describe(pixels, each), is_blank(pictures)


def learn_embedding(
    examples: Sequence[Example],
    labels: Sequence[str],
    settings: Settings,
    seed: int,
    threads: int | None,
) -> Embedding:
    """Each channel's codebook, from a few descriptors of every image."""
    ranges = ranges_of([one for one in examples if not isinstance(one.source, Patches)], threads)
    channels = settings.channels.values()
    counts = [quotas(labels, one.codebook.sample, one.codebook.per_image) for one in channels]

    def sample(example: Example) -> list[np.ndarray]:
        return [
            draw(described.values, count[example.number], seed=seed_of(seed, example.number))
            for described, count in zip(describe(example, settings, ranges)[0], counts, strict=True)
        ]

    giving = [one for one in examples if any(count[one.number] for count in counts)]
    samples = zip(*on_threads(sample, giving, threads), strict=True)
    codebooks = [
        learn_codebook(np.concatenate(drawn), channel, seed=seed, threads=thread_count(threads))
        for drawn, channel in zip(samples, channels, strict=True)
    ]
    return Embedding.of(settings, codebooks, ranges)


@dataclass(frozen=True)
class EncodedExamples:
    """`Batches` that are encoded whenever they are asked for."""

    examples: Sequence[Example]
    embedding: Embedding
    threads: int | None
    blank: list[int] = field(default_factory=list)  # the numbers of those found so, so far

    @property
    def sizes(self) -> list[int]:
        count, size = len(self.examples), self._size
        return [min(size, count - start) for start in range(0, count, size)]

    def pooled(self, number: int) -> Batch:
        def pool(example: Example) -> list[Pooled]:
            embedding = self.embedding
            described, blank = describe(example, embedding.settings, embedding.ranges, each)
            if blank:
                self.blank.append(example.number)
            return embedding.pool(described, each)

        examples = self.examples[number * self._size : (number + 1) * self._size]
        # A lone image's channels share the cores instead.
        is_lone = len(examples) == 1 and len(self.embedding.encoders) > 1
        with map_on(thread_count(self.threads) if is_lone else 1) as each:
            channels = zip(*on_threads(pool, examples, self.threads), strict=True)
        return [[Pooled(*map(np.concatenate, zip(*rows, strict=True))) for rows in channels]]

    def features(self) -> Iterator[np.ndarray]:
        return (self.embedding.join(self.pooled(number)) for number in range(len(self.sizes)))

    @property
    def _size(self) -> int:
        return min(BATCH_ROWS, rows_in_budget(self.embedding.dimension))


class KeptExamples(EncodedExamples):
    """The same, but encoded once."""

    def pooled(self, number: int) -> Batch:
        return self._batches[number]

    @cached_property
    def _batches(self) -> list[Batch]:
        return [EncodedExamples.pooled(self, number) for number in range(len(self.sizes))]
