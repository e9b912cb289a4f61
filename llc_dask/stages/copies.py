"""Copies: workers pair images whose fingerprints are alike, and then compare their files."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, compress, islice
from typing import NamedTuple, TypeVar

import numpy as np

from ..cache.blocks import Block, Payload, key_of
from ..cluster.on_cluster import Workers
from ..datasets.files import ImageFile, read_images
from ..datasets.opening import HASH_BYTES, hash_of
from ..datasets.survey import Survey
from ..decoding.pictures import decoder_versions
from ..decoding.saving import LOSSLESS
from ..partitioned.reader import Described, changed
from ..splitting.copies import are_copies
from ..splitting.fingerprints import Candidate, Fingerprints, as_array, candidates_in, leaves_of
from ..splitting.folds import numbered
from ..splitting.relations import Relations, joined, sets_by_key, sets_of_copies
from ..storage.location import Location

VERSION = 2
_PAIRS_PER_TASK = 64
_TASKS_IN_A_WAVE = 512  # bounds what the client and the scheduler hold
_LEAVES_IN_A_WAVE = 32
Item = TypeVar("Item")


class _Pair(NamedTuple):
    images: list[ImageFile]  # the two, and then any witnesses
    hashes: list[bytes]
    pose: int


def find_relations(
    workers: Workers, cache: Location, described: Described, groups: Sequence[Sequence[str]]
) -> Relations:
    """The given `groups`, and the copies among the readable images."""
    images = [image for group in described.groups for image in group]
    hashes = np.frombuffer(b"".join(one.hashes for one in described.surveyed), f"V{HASH_BYTES}")
    readable = np.flatnonzero([isinstance(found, Survey) for _, found in described.findings()])
    _, firsts, inverse = np.unique(hashes[readable], return_index=True, return_inverse=True)
    is_first = (originals := readable[firsts[inverse]]) == readable
    equal = zip(originals[~is_first].tolist(), readable[~is_first].tolist(), strict=True)
    twins = joined((images[first].path, images[other].path) for first, other in equal)

    # Comparing regions would decode their large files again for every pair.
    distinct = [n for n in readable[is_first].tolist() if not images[n].region]
    prints = _fingerprints(described)
    candidates = _candidates(workers, prints, np.array(distinct, int))

    def pair_of(one: Candidate) -> _Pair:
        numbers = [one.image, one.other, *one.witnesses]
        return _Pair([images[n] for n in numbers], hashes[numbers].tolist(), one.pose)

    waves = _runs(_runs(map(pair_of, candidates), _PAIRS_PER_TASK), _TASKS_IN_A_WAVE)
    by_task = (task for wave in waves for task in workers.map(partial(compare_pairs, cache), wave))
    found = sets_of_copies(compress(candidates, chain.from_iterable(by_task)), prints)
    copies = joined([*twins, *([images[n].path for n in numbers] for numbers in found)])
    return Relations(joined([*groups, *_regions_by_content(described, hashes)]), copies, twins)


def _fingerprints(described: Described) -> Fingerprints:
    # A size, in either direction, and a way of saving.
    saved = [
        (max(found.size), min(found.size), found.encoding) if isinstance(found, Survey) else ()
        for _, found in described.findings()
    ]
    return Fingerprints(
        as_array(b"".join(one.fingerprints for one in described.surveyed)),
        numbered([image.label for image, _ in described.findings()]),
        numbered(saved),
        np.array([LOSSLESS in one[2:] for one in saved]),
        np.arange(len(saved)),
    )


def _candidates(workers: Workers, prints: Fingerprints, rows: np.ndarray) -> list[Candidate]:
    """Among those `rows`: each pair once, the closest first."""
    leaves = (prints.take(leaf) for leaf in leaves_of(prints.values, rows))
    waves = (workers.map(candidates_in, wave) for wave in _runs(leaves, _LEAVES_IN_A_WAVE))
    pairs: dict[frozenset[int], Candidate] = {}
    for one in sorted(one for wave in waves for leaf in wave for one in leaf):
        pairs.setdefault(frozenset((one.image, one.other)), one)
    return list(pairs.values())


def _regions_by_content(described: Described, hashes: np.ndarray) -> list[list[str]]:
    """A file and its regions are a group, and so are those of equal files."""
    if not (cut := {survey.cut_from for _, survey in described.readable()} - {""}):
        return []
    files = (
        (found.cut_from or own.tobytes().hex(), image.path)
        for (image, found), own in zip(described.findings(), hashes, strict=True)
        if isinstance(found, Survey)
    )
    return [paths for paths in sets_by_key(one for one in files if one[0] in cut) if paths[1:]]


def compare_pairs(cache: Location, pairs: Sequence[_Pair]) -> list[bool]:
    def make() -> Payload:
        contents = read_images([image for pair in pairs for image in pair.images])
        verdicts = []
        for pair in pairs:
            first, second, *witnesses = map(_unchanged, pair.images, pair.hashes, contents)
            verdicts.append(are_copies(first, second, pair.pose, witnesses))
        return Payload({"copies": verdicts})

    inputs = [(b"".join(pair.hashes).hex(), pair.pose) for pair in pairs]
    return Block(cache, "split", key_of(VERSION, decoder_versions(), inputs)).ensure(make)["copies"]


def _unchanged(image: ImageFile, expected: bytes, data: object) -> bytes:
    if not isinstance(data, bytes) or hash_of(data) != expected:
        raise changed(image.location)
    return data


def _runs(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while run := list(islice(remaining, size)):
        yield run
