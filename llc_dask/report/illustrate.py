"""Thumbnails and the words' patches for the report, from a few images, on workers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import cv2
import numpy as np

from ..cache.blocks import Block, Damaged, Payload, key_of
from ..cluster.workers import Workers
from ..datasets.files import ImageFile, in_parts
from ..datasets.opening import Opened, open_images
from ..decoding.depth import Ranges
from ..decoding.pictures import UnreadableImage, decode, read_pictures
from ..evaluation.mistakes import pictured_images
from ..evaluation.outcome import Outcome
from ..method.encoder import ChannelEncoder
from ..method.model import Embedding
from ..storage.location import Location
from .pictures import PATCH_PX, THUMBNAIL_PX, Illustrations, Vocabulary, Word, jpeg

VERSION = 2
_SAMPLED_IMAGES, _SAMPLED_FOR_NETWORKS = 64, 32  # a network is ten times as slow
_IMAGES_PER_TASK = 16
_PATCHES_SEARCHED = 2000  # of one image, in each channel
_WORDS_SHOWN = 24
_PATCHES_SHOWN = 8


@dataclass(frozen=True)
class _Sighting:
    """What one image, at one patch size, shows of a channel's words."""

    image: str
    words: np.ndarray  # the nearest to each patch that was searched
    best: dict[int, tuple[float, np.ndarray]]  # by shown word: its nearest patch, and how far


def illustrate(workers: Workers, cache: Location, outcome: Outcome) -> Illustrations:
    """Cached like any stage, so that a repeated run reads no image."""
    pictured, embedding = pictured_images(outcome), outcome.model.embedding
    count = _SAMPLED_FOR_NETWORKS if embedding.settings.networks else _SAMPLED_IMAGES
    sampled = outcome.splits[0].train or outcome.tested
    sample = _across_classes([one.image for one in sampled])[:count]
    key = key_of(
        [VERSION, [encoder.fingerprint for encoder in embedding.encoders], embedding.ranges],
        [[(i.path, i.location.url, i.size, i.token) for i in one] for one in (sample, pictured)],
    )
    block = Block(cache, "report", key)
    with suppress(Damaged):
        return Illustrations.from_json(**block.read().facts)
    pictures = _draw(workers, sample, pictured, embedding)
    # An image that was away may be back for the next run.
    if (len(pictures.thumbnails), pictures.sampled_images) == (len(pictured), len(sample)):
        block.ensure(lambda: Payload(pictures._asdict()))
    return pictures


def _draw(
    workers: Workers,
    sample: Sequence[ImageFile],
    pictured: Sequence[ImageFile],
    embedding: Embedding,
) -> Illustrations:
    with workers.stage("report"):
        sighted = workers.map(
            partial(sight_words, embedding=embedding), in_parts(sample, _IMAGES_PER_TASK)
        )
        thumbnails = thumbnails_of(workers, pictured, embedding.ranges)
    vocabularies = [
        _vocabulary(encoder, [sighting for task in sighted for sighting in task[number]])
        for number, encoder in enumerate(embedding.encoders)
    ]
    seen = {sighting.image for task in sighted for channel in task for sighting in channel}
    return Illustrations(thumbnails, vocabularies, len(seen))


def thumbnails_of(workers: Workers, images: Sequence[ImageFile], ranges: Ranges) -> dict[str, str]:
    """JPEGs, by path."""
    by_file = sorted(images, key=attrgetter("path"))  # so that regions share a decoding
    drawn = workers.map(partial(draw_thumbnails, ranges), in_parts(by_file, _IMAGES_PER_TASK))
    return {path: data for task in drawn for path, data in task.items()}


def draw_thumbnails(ranges: Ranges, images: Sequence[ImageFile]) -> dict[str, str]:
    thumbnails = {}
    for image, opened in zip(images, open_images(images, ranges, missing_ok=True), strict=True):
        # An image that was spoilt or removed since it was scored must not cost the run its results.
        with suppress(UnreadableImage):
            if isinstance(opened, Opened):
                pixels = decode(
                    opened.source, longest_side=THUMBNAIL_PX, colour=True, ranges=ranges
                )
                thumbnails[image.path] = jpeg(pixels)
    return thumbnails


def sight_words(images: Sequence[ImageFile], embedding: Embedding) -> list[list[_Sighting]]:
    """Each channel's sightings."""
    sightings: list[list[_Sighting]] = [[] for _ in embedding.encoders]
    sources = open_images(images, embedding.ranges, missing_ok=True)
    for image, opened in zip(images, sources, strict=True):
        with suppress(UnreadableImage):
            if isinstance(opened, Opened):
                pictures = read_pictures(
                    opened.source, embedding.settings.decodings, embedding.ranges
                )
                for found, encoder, picture in zip(
                    sightings, embedding.encoders, pictures, strict=True
                ):
                    found.extend(_sight(image.path, picture.pixels, encoder))
    return sightings


def _sight(path: str, pixels: np.ndarray, encoder: ChannelEncoder) -> Iterator[_Sighting]:
    descriptor, count = encoder.settings.descriptor, len(encoder.codebook.words)
    pixels = descriptor.enlarged(pixels)
    if descriptor.IN_COLOUR and pixels.ndim == 2:  # or its patches could not stand beside others
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    shown = np.linspace(0, count - 1, min(count, _WORDS_SHOWN)).astype(int).tolist()
    share = _PATCHES_SEARCHED // len(descriptor.bins)
    # One size at a time, since descriptors do not record theirs.
    for bin_px in descriptor.bins:
        described = descriptor.model_copy(update={"bins": (bin_px,), "enlarge": 1}).describe(pixels)
        searched = np.random.default_rng(0).permutation(len(described.values))[:share]
        rows = encoder.project(described.values[searched])
        words, distances = (column[:, 0] for column in encoder.coder.index.nearest(rows, 1))
        best = {}
        for word in shown:
            if len(own := np.flatnonzero(words == word)):
                nearest = own[distances[own].argmin()]
                centre = described.centres[searched[nearest]]
                patch = _cut(pixels, centre, descriptor.patch_side(bin_px))
                best[word] = float(distances[nearest]), patch
        yield _Sighting(path, words, best)


def _cut(pixels: np.ndarray, centre: np.ndarray, side_px: int) -> np.ndarray:
    """A patch at the size it is shown. Grey ones get full contrast, as descriptors give them."""
    patch = cv2.getRectSubPix(pixels, (side_px, side_px), centre.tolist())
    if patch.ndim == 2:
        patch = cv2.normalize(patch, patch, 0, 255, cv2.NORM_MINMAX)
    method = cv2.INTER_AREA if side_px > PATCH_PX else cv2.INTER_CUBIC
    return cv2.resize(patch, (PATCH_PX, PATCH_PX), interpolation=method)


def _vocabulary(encoder: ChannelEncoder, sightings: Sequence[_Sighting]) -> Vocabulary:
    uses = np.zeros(len(encoder.codebook.words), int)
    for sighting in sightings:
        uses += np.bincount(sighting.words, minlength=len(uses))
    words = []
    for word in sorted({word for one in sightings for word in one.best}, key=lambda w: -uses[w]):
        patches: dict[str, np.ndarray] = {}  # one to an image, or neighbours would fill the row
        for one in sorted((s for s in sightings if word in s.best), key=lambda s: s.best[word][0]):
            patches.setdefault(one.image, one.best[word][1])
        strip = list(patches.values())[:_PATCHES_SHOWN]
        words.append(Word(word, jpeg(np.hstack(strip)), len(strip)))
    return Vocabulary(uses.tolist(), words)


def _across_classes(images: Sequence[ImageFile]) -> list[ImageFile]:
    """One image of every class before a second of any."""
    seen = Counter[str]()
    turns = {}
    for image in images:  # already shuffled, by the hash that made the partitions
        seen[image.label] += 1
        turns[image.path] = seen[image.label]
    return sorted(images, key=lambda image: turns[image.path])
