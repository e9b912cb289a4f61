"""Reading a partition's images: which can be read, what they are, and their pixels."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..cache.blocks import Block, Damaged, Payload, key_of
from ..datasets.files import ImageFile, Withheld
from ..datasets.opening import HASH_BYTES, Opened, open_images
from ..datasets.survey import Survey
from ..decoding.depth import Ranges
from ..decoding.pictures import UnreadableImage, decoder_versions, read_pictures
from ..errors import JobError
from ..method.descriptors.patches import Patches
from ..method.encoder import Image
from ..splitting.fingerprints import FINGERPRINT, FINGERPRINT_BYTES, fingerprint_of
from .partitions import Partition, Workspace
from .surveys import Rows, Surveyed

VERSION = 4
_KEPT_BYTES = 128 * 2**20  # of pixels; images beyond that are read again for each channel
_NO_HASH, _NO_FINGERPRINT = bytes(HASH_BYTES), bytes(FINGERPRINT_BYTES)


class _Decoded(NamedTuple):
    survey: Survey
    hash: bytes
    fingerprint: bytes
    channels: Sequence[Image]
    ranges: Ranges


class ImageReader:
    """An image that is asked for again is not decoded again."""

    def __init__(
        self, workspace: Workspace, partition: Partition, files: Sequence[ImageFile] = ()
    ) -> None:
        self._workspace, self._partition, self._known_files = workspace, partition, files
        self._kept: dict[int, _Decoded] = {}
        self._room = _KEPT_BYTES

    @cached_property
    def surveyed(self) -> Surveyed:
        """From the cache, or else from decoding every image."""
        partition, started = self._partition, time.perf_counter()
        with suppress(Damaged):
            return self._parsed(partition, self._block(partition).facts())
        withheld, count = dict(partition.withheld), len(self._files)
        findings: list[Survey | str] = [withheld.get(position, "") for position in range(count)]
        hashes, fingerprints = [_NO_HASH] * count, [_NO_FINGERPRINT] * count
        others = [n for n in range(count) if n not in withheld]
        for n, result in zip(others, self._decode(others, {}), strict=True):
            if isinstance(result, _Decoded):
                findings[n], hashes[n], fingerprints[n] = result[:3]
            else:
                findings[n] = str(result)
            if isinstance(result, Withheld):
                withheld[n] = str(result)
        prints = b"".join(fingerprints) if self._workspace.fingerprints else b""
        facts = {"images": findings, "hashes": b"".join(hashes).hex(), "fingerprints": prints.hex()}
        partition = replace(partition, withheld=dict(sorted(withheld.items())))
        self._block(partition).store(Payload(facts), started)
        return self._parsed(partition, facts)

    def pixels(self, rows: Rows, channel: int) -> Iterator[Image]:
        """Each row's pixels, as the channel of that number wants them, or the user's patches."""
        results = self._decode(rows.positions, rows.ranges)
        for n, result in zip(rows.positions, results, strict=True):
            if not isinstance(result, _Decoded) or result.hash.hex() != self.surveyed.hash(n):
                raise changed(self._files[n].location)
            image = result.channels[channel]
            yield rows.transform.apply(image) if isinstance(image, np.ndarray) else image

    def check_unchanged(self, rows: Rows) -> None:
        """A damaged survey is made again, from files that may no longer be the same."""
        if self.surveyed.rows(rows.positions, {}).contents != rows.contents:
            raise changed("An image")

    @cached_property
    def _files(self) -> Sequence[ImageFile]:
        return self._known_files or self._partition.files()

    def _decode(
        self, positions: Sequence[int], ranges: Ranges
    ) -> Iterator[_Decoded | UnreadableImage]:
        kept = {
            n: one for n, one in self._kept.items() if one.ranges == ranges or not one.survey.extent
        }
        files = [self._files[position] for position in positions if position not in kept]
        contents = open_images(files, ranges, missing_ok=self._workspace.missing_ok)
        for position in positions:
            yield kept.get(position) or self._decode_one(position, next(contents), ranges)

    def _decode_one(
        self, position: int, opened: Opened | UnreadableImage, ranges: Ranges
    ) -> _Decoded | UnreadableImage:
        if isinstance(opened, UnreadableImage):
            return opened
        settings = self._workspace.settings
        if isinstance(patches := opened.source, Patches):
            given = [patches.stored_for(descriptor) for descriptor in settings.descriptors]
            survey = Survey(patches.size, None, "", False, opened.encoding, "")
            return _Decoded(survey, opened.hash, _NO_FINGERPRINT, given, ranges)
        # Only files are compared, to find copies.
        is_printed = self._workspace.fingerprints and isinstance(opened.source, bytes)
        try:
            decodings = settings.decodings + [FINGERPRINT] * is_printed
            pictures = read_pictures(opened.source, decodings, ranges)
        except UnreadableImage as error:
            return error
        fingerprint = fingerprint_of(pictures.pop().pixels) if is_printed else _NO_FINGERPRINT
        channels = [picture.pixels for picture in pictures]
        decoded = _Decoded(Survey.of(pictures, opened), opened.hash, fingerprint, channels, ranges)
        self._room -= sum(pixels.nbytes for pixels in channels)
        if self._room >= 0:
            self._kept[position] = decoded
        return decoded

    def _block(self, partition: Partition) -> Block:
        # Being withheld can change while a file does not, so it is part of the key.
        how = decoder_versions(), self._workspace.fingerprints
        key = key_of(VERSION, partition.key, how, partition.withheld)
        return Block(self._workspace.cache, "describe", key)

    @staticmethod
    def _parsed(partition: Partition, facts: dict) -> Surveyed:
        findings = [x if isinstance(x, str) else Survey.from_json(x) for x in facts["images"]]
        shared = {found: found for found in findings}
        joined = bytes.fromhex(facts["hashes"]), bytes.fromhex(facts["fingerprints"])
        decoders = key_of(VERSION, decoder_versions())
        return Surveyed(partition, [shared[found] for found in findings], *joined, decoders)


def changed(what: object) -> JobError:
    return JobError(f"{what} changed during the run. Run the same command again.")
