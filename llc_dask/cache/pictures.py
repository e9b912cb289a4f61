"""A partition's images: which can be read, what they are, and their pixels."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..errors import JobError
from ..images.copies import GLANCE
from ..images.crashes import crashing
from ..images.decoding import UnreadableImage, decoder_versions, read_pictures
from ..images.depth import Ranges
from ..images.files import ImageFile, Withheld, read_images
from ..images.survey import Survey
from ..method.augmentation import ORIGINAL, Transform
from .blocks import Block, Damaged, Payload, key_of
from .partitions import Partition, Rows, Workspace

VERSION = 2
_KEPT_BYTES = 128 * 2**20  # of pixels; images beyond that are read again for each channel


@dataclass(frozen=True)
class Surveyed:
    """A partition, and for each image its `Survey` or the reason why it has none."""

    partition: Partition
    findings: Sequence[Survey | str]
    decoders: str

    @cached_property
    def readable(self) -> dict[int, Survey]:
        return {n: found for n, found in enumerate(self.findings) if isinstance(found, Survey)}

    @property
    def has_deep_images(self) -> bool:
        return any(survey.extent for survey in self.readable.values())

    def rows(
        self, positions: Sequence[int], ranges: Ranges, transform: Transform = ORIGINAL
    ) -> Rows:
        contents = key_of([self.readable[position].hash for position in positions])
        ranges = ranges if self.has_deep_images else {}
        return Rows(self.partition, tuple(positions), contents, self.decoders, ranges, transform)


@dataclass(frozen=True)
class Described:
    """Each partition's images, and what was found of them."""

    groups: Sequence[Sequence[ImageFile]]
    surveyed: Sequence[Surveyed]

    @cached_property
    def surveys(self) -> dict[str, Survey]:
        """Of each readable image, by path."""
        return {path: found for path, found in self._findings() if isinstance(found, Survey)}

    @cached_property
    def unreadable(self) -> dict[str, str]:
        """The reason, by path."""
        return {path: found for path, found in self._findings() if isinstance(found, str)}

    def readable(self) -> Iterator[tuple[ImageFile, Survey]]:
        for images, surveyed in zip(self.groups, self.surveyed, strict=True):
            yield from ((images[n], survey) for n, survey in surveyed.readable.items())

    def _findings(self) -> Iterator[tuple[str, Survey | str]]:
        for images, surveyed in zip(self.groups, self.surveyed, strict=True):
            yield from zip((image.path for image in images), surveyed.findings, strict=True)


class _Decoded(NamedTuple):
    survey: Survey
    pixels: list[np.ndarray]  # for each channel
    ranges: Ranges


class Pictures:
    """Reads a partition's images. One that is asked for again is not decoded again."""

    def __init__(self, space: Workspace, partition: Partition) -> None:
        self._space, self._partition = space, partition
        self._kept: dict[int, _Decoded] = {}
        self._room = _KEPT_BYTES
        self._decodings = [*space.settings.decodings, GLANCE]

    @cached_property
    def surveyed(self) -> Surveyed:
        """From the cache, or else from decoding every image."""
        partition = self._partition
        with suppress(Damaged):
            return self._parsed(partition, self._block(partition).facts())
        withheld = dict(partition.withheld)
        if partition.suspect:
            withheld |= crashing(self._files, self._decodings)
        started = time.perf_counter()
        findings: dict[int, Survey | str] = {**withheld}
        others = [n for n in range(len(self._files)) if n not in withheld]
        for position, result in zip(others, self._decode(others, {}), strict=True):
            findings[position] = result.survey if isinstance(result, _Decoded) else str(result)
            if isinstance(result, Withheld):
                withheld[position] = str(result)
        in_order = (findings[position] for position in sorted(findings))
        payload = Payload({"images": [x if isinstance(x, str) else x.to_json() for x in in_order]})
        partition = replace(partition, withheld=dict(sorted(withheld.items())), suspect=False)
        self._block(partition).store(payload, started)
        return self._parsed(partition, payload.facts)

    def pixels(self, rows: Rows, channel: int) -> Iterator[np.ndarray]:
        """Each row's pixels, as the channel of that number wants them."""
        results = self._decode(rows.positions, rows.ranges)
        for position, result in zip(rows.positions, results, strict=True):
            expected = self.surveyed.readable[position].hash
            if not isinstance(result, _Decoded) or result.survey.hash != expected:
                raise changed(self._files[position].location)
            yield rows.transform.apply(result.pixels[channel])

    def check_unchanged(self, rows: Rows) -> None:
        """A damaged survey is made again, from files that may no longer be the same."""
        readable = self.surveyed.readable.keys() >= set(rows.positions)
        if not readable or self.surveyed.rows(rows.positions, {}).contents != rows.contents:
            raise changed("An image")

    @cached_property
    def _files(self) -> list[ImageFile]:
        return self._partition.files()

    def _decode(
        self, positions: Sequence[int], ranges: Ranges
    ) -> Iterator[_Decoded | UnreadableImage]:
        kept = {
            n: one for n, one in self._kept.items() if one.ranges == ranges or not one.survey.extent
        }
        files = [self._files[position] for position in positions if position not in kept]
        contents = read_images(files, missing_ok=self._space.missing_ok)
        for position in positions:
            yield kept.get(position) or self._decode_one(position, next(contents), ranges)

    def _decode_one(
        self, position: int, data: bytes | UnreadableImage, ranges: Ranges
    ) -> _Decoded | UnreadableImage:
        if isinstance(data, UnreadableImage):
            return data
        try:
            *pictures, glanced = read_pictures(data, self._decodings, ranges)
        except UnreadableImage as error:
            return error
        survey = Survey.of(hashlib.sha256(data).hexdigest()[:32], pictures, glanced)
        decoded = _Decoded(survey, [picture.pixels for picture in pictures], ranges)
        self._room -= sum(pixels.nbytes for pixels in decoded.pixels)
        if self._room >= 0:
            self._kept[position] = decoded
        return decoded

    def _block(self, partition: Partition) -> Block:
        # Being withheld can change while a file does not, so it is part of the key.
        key = key_of(VERSION, partition.key, decoder_versions(), partition.withheld)
        return Block(self._space.cache, "describe", key)

    @staticmethod
    def _parsed(partition: Partition, facts: dict) -> Surveyed:
        findings = [x if isinstance(x, str) else Survey.from_json(x) for x in facts["images"]]
        return Surveyed(partition, findings, key_of(VERSION, decoder_versions()))


def changed(what: object) -> JobError:
    return JobError(f"{what} changed during the run. Run the same command again.")
