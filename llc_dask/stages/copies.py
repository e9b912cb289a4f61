"""Copies: workers pair images whose fingerprints are alike, and then compare their files."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, compress, islice
from typing import NamedTuple, TypeVar, cast

import numpy as np

from ..cache.blocks import Block, Payload, key_of
from ..cluster.current import current_workers
from ..cluster.workers import Workers
from ..datasets.files import ImageFile
from ..datasets.opening import HASH_BYTES, Opened, open_images
from ..datasets.survey import Survey
from ..datasets.targets import Targets
from ..decoding.pictures import decoder_versions
from ..decoding.saving import LOSSLESS
from ..errors import UserError
from ..partitioned.described import DescribedImages
from ..partitioned.reader import changed
from ..partitioned.surveys import ImageSet
from ..splitting.copies import are_copies
from ..splitting.fingerprints import Candidate, Fingerprints, as_array, candidates_in, leaves_of
from ..splitting.folds import numbered
from ..splitting.relations import Relations, joined, sets_by_key, sets_of_copies, variant_groups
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


def group_copies(descriptors: DescribedImages) -> DescribedImages:
    """Find the images that are copies or variants of one picture.

    Parameters
    ----------
    descriptors : DescribedImages

    Returns
    -------
    DescribedImages
        The same rows. Copies now share a number in `groups`, as related images already did.
    """
    if not descriptors.workspace.fingerprints:
        raise UserError("Finding copies needs the fingerprints that `describe` was told to skip.")
    workers, cache, described = (
        current_workers(),
        descriptors.workspace.cache,
        descriptors.image_set,
    )
    images, readable = described.images, np.unique(descriptors.numbers)
    hashes = np.frombuffer(b"".join(one.hashes for one in described.surveyed), f"V{HASH_BYTES}")
    _, firsts, inverse = np.unique(hashes[readable], return_index=True, return_inverse=True)
    is_first = (originals := readable[firsts[inverse]]) == readable
    equal = zip(originals[~is_first].tolist(), readable[~is_first].tolist(), strict=True)
    twins = joined((images[first].path, images[other].path) for first, other in equal)

    distinct = [n for n in readable[is_first].tolist() if _is_whole_file(images[n])]
    prints = _fingerprints(described)
    candidates = _candidates(workers, prints, np.array(distinct, int))

    def pair_of(one: Candidate) -> _Pair:
        numbers = [one.image, one.other, *one.witnesses]
        return _Pair([images[n] for n in numbers], hashes[numbers].tolist(), one.pose)

    waves = _runs(_runs(map(pair_of, candidates), _PAIRS_PER_TASK), _TASKS_IN_A_WAVE)
    by_task = (task for wave in waves for task in workers.map(partial(compare_pairs, cache), wave))
    found = sets_of_copies(compress(candidates, chain.from_iterable(by_task)), prints)
    copies = joined([*twins, *([images[n].path for n in numbers] for numbers in found)])
    groups = *descriptors.relations.groups, *variant_groups(images)
    relations = Relations(joined([*groups, *_regions_by_content(described, hashes)]), copies, twins)
    return replace(descriptors, relations=relations)


def _is_whole_file(image: ImageFile) -> bool:
    """Comparing regions would decode their large files again for every pair."""
    return not image.region and isinstance(getattr(image, "content", b""), bytes)


def _fingerprints(described: ImageSet) -> Fingerprints:
    # A size, in either direction, and a way of saving.
    saved = [
        (max(found.size), min(found.size), found.encoding) if isinstance(found, Survey) else ()
        for found in described.findings
    ]
    return Fingerprints(
        as_array(b"".join(one.fingerprints for one in described.surveyed)),
        numbered(Targets.of_images(described.images).names),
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


def _regions_by_content(described: ImageSet, hashes: np.ndarray) -> list[list[str]]:
    """A file and its regions are a group, and so are those of equal files."""
    if not (cut := {survey.cut_from for _, survey in described.readable()} - {""}):
        return []
    files = (
        (found.cut_from or own.tobytes().hex(), image.path)
        for image, found, own in zip(described.images, described.findings, hashes, strict=True)
        if isinstance(found, Survey)
    )
    return [paths for paths in sets_by_key(one for one in files if one[0] in cut) if paths[1:]]


def compare_pairs(cache: Location | None, pairs: Sequence[_Pair]) -> list[bool]:
    def make() -> Payload:
        contents = open_images([image for pair in pairs for image in pair.images], {})
        verdicts = []
        for pair in pairs:
            first, second, *witnesses = map(_unchanged, pair.images, pair.hashes, contents)
            verdicts.append(are_copies(first, second, pair.pose, witnesses))
        return Payload({"copies": verdicts})

    inputs = [(b"".join(pair.hashes).hex(), pair.pose) for pair in pairs]
    return Block(cache, "split", key_of(VERSION, decoder_versions(), inputs)).ensure(make)["copies"]


def _unchanged(image: ImageFile, expected: bytes, opened: object) -> bytes:
    if not isinstance(opened, Opened) or opened.hash != expected:
        raise changed(image.location)
    return cast(bytes, opened.source)


def _runs(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while run := list(islice(remaining, size)):
        yield run
