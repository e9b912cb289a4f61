"""Copies: the client pairs images whose glances are alike, and workers compare their files."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ..cache.blocks import Block, Payload, key_of
from ..cache.pictures import Described, changed
from ..cluster.workers import Workers
from ..images.copies import are_copies, likely_pairs
from ..images.decoding import decoder_versions
from ..images.files import ImageFile, read_images
from ..images.relations import Relations, joined
from ..storage.location import Location

VERSION = 1
_PAIRS_PER_TASK = 128


class _File(NamedTuple):
    image: ImageFile
    hash: str


def find_relations(
    workers: Workers, cache: Location, described: Described, groups: Sequence[Sequence[str]]
) -> Relations:
    """The given `groups`, and the copies among the readable images."""
    firsts: dict[str, ImageFile] = {}
    glances, twins = [], []
    for image, survey in described.readable():
        if (first := firsts.setdefault(survey.hash, image)) is image:
            glances.append(survey.glance)
        else:
            twins.append((first.path, image.path))
    images, hashes = list(firsts.values()), list(firsts)
    pairs = [[_File(images[n], hashes[n]) for n in pair] for pair in likely_pairs(glances).tolist()]
    bundles = [pairs[n : n + _PAIRS_PER_TASK] for n in range(0, len(pairs), _PAIRS_PER_TASK)]
    verdicts = (one for task in workers.map(partial(compare_pairs, cache), bundles) for one in task)
    copies = [
        (one.image.path, other.image.path)
        for (one, other), is_copy in zip(pairs, verdicts, strict=True)
        if is_copy
    ]
    return Relations(groups, joined(twins + copies), joined(twins))


def compare_pairs(cache: Location, pairs: Sequence[Sequence[_File]]) -> list[bool]:
    def make() -> Payload:
        files = [file for pair in pairs for file in pair]
        contents = map(_unchanged, files, read_images([file.image for file in files]))
        return Payload({"copies": [are_copies(next(contents), next(contents)) for _ in pairs]})

    key = key_of(VERSION, decoder_versions(), [[file.hash for file in pair] for pair in pairs])
    return Block(cache, "split", key).ensure(make)["copies"]


def _unchanged(file: _File, data: object) -> bytes:
    if not isinstance(data, bytes) or not hashlib.sha256(data).hexdigest().startswith(file.hash):
        raise changed(file.image.location)
    return data
