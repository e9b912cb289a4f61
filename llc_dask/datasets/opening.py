"""From image files to what the decoder takes. Regions of one file share one reading of it."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ..decoding.depth import Ranges
from ..decoding.pictures import Source, UnreadableImage, read_whole
from ..decoding.saving import LOSSLESS, encoding_of
from .files import ImageFile, ImageInMemory, read_images

HASH_BYTES = 16


class Opened(NamedTuple):
    source: Source
    hash: bytes  # of the file's bytes, and of the region
    encoding: int
    cut_from: str = ""  # for a region, the hash of its file


def open_images(
    images: Sequence[ImageFile], ranges: Ranges, *, missing_ok: bool = False
) -> Iterator[Opened | UnreadableImage]:
    """Each image, or why it cannot be had, in order."""
    runs = [list(run) for _, run in groupby(images, lambda i: i.location if i.region else object())]
    stored = [run[0] for run in runs if not isinstance(run[0], ImageInMemory)]
    files = read_images(stored, missing_ok=missing_ok)
    for run in runs:
        data = run[0].content if isinstance(run[0], ImageInMemory) else next(files)
        if isinstance(data, UnreadableImage):
            yield from [data] * len(run)
        elif not isinstance(data, bytes):
            yield Opened(data, hash_of(run[0].path.encode()), LOSSLESS)
        elif run[0].region:
            yield from _regions(run, data, ranges)
        else:
            yield Opened(data, hash_of(data), encoding_of(data))


def hash_of(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:HASH_BYTES]


def _regions(
    images: Sequence[ImageFile], data: bytes, ranges: Ranges
) -> Iterator[Opened | UnreadableImage]:
    try:
        whole, of_file, encoding = read_whole(data, ranges), hash_of(data), encoding_of(data)
    except UnreadableImage as error:
        yield from [error] * len(images)
        return
    for image in images:
        assert image.region is not None
        try:
            part = whole.cropped(image.region)
        except UnreadableImage as error:
            yield error
        else:
            own = hash_of(of_file + image.region.fragment.encode())
            yield Opened(part, own, encoding, of_file.hex())
