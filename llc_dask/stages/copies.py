"""Copies: the client pairs images whose glances are alike, and workers compare their files."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from ..cache.blocks import Block, Payload, key_of
from ..cache.pictures import Described, changed
from ..cluster.workers import Workers
from ..images.copies import GLANCE_BYTES, are_copies, exact_size, likely_pairs
from ..images.decoding import decoder_versions
from ..images.files import ImageFile, read_images
from ..images.opening import HASH_BYTES, hash_of
from ..images.relations import Relations, joined
from ..images.survey import Survey
from ..storage.location import Location

VERSION = 1
_PAIRS_PER_TASK = 128
_PAIRS_IN_A_WAVE = 2**16  # bounds what the client and the scheduler hold


class _File(NamedTuple):
    image: ImageFile
    hash: bytes


def find_relations(
    workers: Workers, cache: Location, described: Described, groups: Sequence[Sequence[str]]
) -> Relations:
    """The given `groups`, and the copies among the readable images."""
    images, hashes, twins, pairs = _candidates(described)
    copies = list(twins)
    for wave in np.array_split(pairs, len(pairs) // _PAIRS_IN_A_WAVE + 1):
        files = [[_File(images[n], hashes[n].tobytes()) for n in pair] for pair in wave.tolist()]
        tasks = [files[n : n + _PAIRS_PER_TASK] for n in range(0, len(files), _PAIRS_PER_TASK)]
        verdicts = chain.from_iterable(workers.map(partial(compare_pairs, cache), tasks))
        copies += [(one.image.path, other.image.path) for one, other in compress(files, verdicts)]
    return Relations(groups, joined(copies), joined(twins))


def _candidates(
    described: Described,
) -> tuple[list[ImageFile], np.ndarray, list[tuple[str, str]], np.ndarray]:
    """All images and their hashes, the paths of equal files, and pairs that may be copies."""
    images = [image for group in described.groups for image in group]
    hashes = np.frombuffer(b"".join(one.hashes for one in described.surveyed), f"V{HASH_BYTES}")
    readable = np.flatnonzero([isinstance(found, Survey) for _, found in described.findings()])
    _, firsts, inverse = np.unique(hashes[readable], return_index=True, return_inverse=True)
    is_first = (originals := readable[firsts[inverse]]) == readable
    equal = zip(originals[~is_first].tolist(), readable[~is_first].tolist(), strict=True)
    twins = [(images[first].path, images[other].path) for first, other in equal]

    # Comparing regions would decode their large files again for every pair.
    is_first &= np.array([not image.region for image, _ in described.readable()], bool)
    distinct = readable[is_first]
    glances = np.frombuffer(b"".join(one.glances for one in described.surveyed), f"V{GLANCE_BYTES}")
    sizes = np.array([exact_size(one.size, one.is_lossless) for _, one in described.readable()])
    pairs = likely_pairs(glances[distinct].tobytes(), sizes[is_first])
    return images, hashes, twins, distinct[pairs]


def compare_pairs(cache: Location, pairs: Sequence[Sequence[_File]]) -> list[bool]:
    def make() -> Payload:
        files = [file for pair in pairs for file in pair]
        contents = map(_unchanged, files, read_images([file.image for file in files]))
        return Payload({"copies": [are_copies(next(contents), next(contents)) for _ in pairs]})

    key = key_of(
        VERSION, decoder_versions(), [[file.hash.hex() for file in pair] for pair in pairs]
    )
    return Block(cache, "split", key).ensure(make)["copies"]


def _unchanged(file: _File, data: object) -> bytes:
    if not isinstance(data, bytes) or hash_of(data) != file.hash:
        raise changed(file.image.location)
    return data
