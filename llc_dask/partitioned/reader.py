"""A partition's images: which can be read, what they are, and their pixels."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..cache.blocks import Block, Damaged, Payload, key_of
from ..datasets.crashes import crashing
from ..datasets.files import ImageFile, Withheld
from ..datasets.opening import HASH_BYTES, Opened, open_images
from ..datasets.survey import Survey
from ..decoding.depth import Ranges
from ..decoding.pictures import UnreadableImage, decoder_versions, read_pictures
from ..errors import JobError
from ..method.augmentation import ORIGINAL, Transform
from ..splitting.fingerprints import FINGERPRINT, FINGERPRINT_BYTES, fingerprint_of
from .partitions import Partition, Rows, Workspace

VERSION = 4
_KEPT_BYTES = 128 * 2**20  # of pixels; images beyond that are read again for each channel


@dataclass(frozen=True)
class Surveyed:
    """A partition, and for each image its `Survey` or the reason why it has none.

    What differs for every image is joined, since the client holds it for millions.
    """

    partition: Partition
    findings: Sequence[Survey | str]
    hashes: bytes  # of the files' bytes
    fingerprints: bytes  # for finding copies
    decoders: str

    @property
    def readable(self) -> dict[int, Survey]:
        return {n: found for n, found in enumerate(self.findings) if isinstance(found, Survey)}

    @cached_property
    def has_deep_images(self) -> bool:
        return any(survey.extent for survey in self.readable.values())

    def hash(self, position: int) -> str:
        return self.hashes[HASH_BYTES * position : HASH_BYTES * (position + 1)].hex()

    def rows(
        self, positions: Sequence[int], ranges: Ranges, transform: Transform = ORIGINAL
    ) -> Rows:
        contents = key_of([self.hash(position) for position in positions])
        ranges = ranges if self.has_deep_images else {}
        return Rows(self.partition, tuple(positions), contents, self.decoders, ranges, transform)


@dataclass(frozen=True)
class Described:
    """Each partition's images, and what was found of them."""

    groups: Sequence[Sequence[ImageFile]]
    surveyed: Sequence[Surveyed]

    @cached_property
    def unreadable(self) -> dict[str, str]:
        """The reason, by path."""
        return {image.path: found for image, found in self.findings() if isinstance(found, str)}

    def readable(self) -> Iterator[tuple[ImageFile, Survey]]:
        return ((image, found) for image, found in self.findings() if isinstance(found, Survey))

    def findings(self) -> Iterator[tuple[ImageFile, Survey | str]]:
        for images, surveyed in zip(self.groups, self.surveyed, strict=True):
            yield from zip(images, surveyed.findings, strict=True)


class _Decoded(NamedTuple):
    survey: Survey
    hash: bytes
    fingerprint: bytes
    pixels: list[np.ndarray]  # for each channel
    ranges: Ranges


class Pictures:
    """Reads a partition's images. One that is asked for again is not decoded again."""

    def __init__(self, space: Workspace, partition: Partition) -> None:
        self._space, self._partition = space, partition
        self._kept: dict[int, _Decoded] = {}
        self._room = _KEPT_BYTES
        self._decodings = [*space.settings.decodings, FINGERPRINT]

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
        count = len(self._files)
        findings: list[Survey | str] = [withheld.get(position, "") for position in range(count)]
        hashes, fingerprints = [bytes(HASH_BYTES)] * count, [bytes(FINGERPRINT_BYTES)] * count
        others = [n for n in range(count) if n not in withheld]
        for n, result in zip(others, self._decode(others, {}), strict=True):
            if isinstance(result, _Decoded):
                findings[n], hashes[n], fingerprints[n] = (
                    result.survey,
                    result.hash,
                    result.fingerprint,
                )
            else:
                findings[n] = str(result)
            if isinstance(result, Withheld):
                withheld[n] = str(result)
        joined = {"hashes": b"".join(hashes).hex(), "fingerprints": b"".join(fingerprints).hex()}
        payload = Payload({"images": findings} | joined)
        partition = replace(partition, withheld=dict(sorted(withheld.items())), suspect=False)
        self._block(partition).store(payload, started)
        return self._parsed(partition, payload.facts)

    def pixels(self, rows: Rows, channel: int) -> Iterator[np.ndarray]:
        """Each row's pixels, as the channel of that number wants them."""
        results = self._decode(rows.positions, rows.ranges)
        for position, result in zip(rows.positions, results, strict=True):
            if not isinstance(result, _Decoded) or result.hash.hex() != self.surveyed.hash(
                position
            ):
                raise changed(self._files[position].location)
            yield rows.transform.apply(result.pixels[channel])

    def check_unchanged(self, rows: Rows) -> None:
        """A damaged survey is made again, from files that may no longer be the same."""
        if self.surveyed.rows(rows.positions, {}).contents != rows.contents:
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
        contents = open_images(files, ranges, missing_ok=self._space.missing_ok)
        for position in positions:
            yield kept.get(position) or self._decode_one(position, next(contents), ranges)

    def _decode_one(
        self, position: int, opened: Opened | UnreadableImage, ranges: Ranges
    ) -> _Decoded | UnreadableImage:
        if isinstance(opened, UnreadableImage):
            return opened
        try:
            *pictures, grey = read_pictures(opened.source, self._decodings, ranges)
        except UnreadableImage as error:
            return error
        facts = Survey.of(pictures, opened), opened.hash, fingerprint_of(grey.pixels)
        decoded = _Decoded(*facts, [picture.pixels for picture in pictures], ranges)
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
        shared = {found: found for found in findings}
        joined = bytes.fromhex(facts["hashes"]), bytes.fromhex(facts["fingerprints"])
        decoders = key_of(VERSION, decoder_versions())
        return Surveyed(partition, [shared[found] for found in findings], *joined, decoders)


def changed(what: object) -> JobError:
    return JobError(f"{what} changed during the run. Run the same command again.")
