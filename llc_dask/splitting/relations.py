"""Which images belong together: copies of one picture, and the groups that the user gave."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..datasets.files import ImageFile, some_of
from ..errors import UserError
from .fingerprints import NEIGHBOURS, Candidate, Fingerprints

_ROBOFLOW_VARIANT = re.compile(r"([^/]+)\.rf\.[0-9A-Za-z]+\.\w+$")


@dataclass(frozen=True)
class Relations:
    """Sets of paths, each sorted. A *unit* is all that must stay on one side of a split."""

    groups: Sequence[Sequence[str]] = ()
    copies: Sequence[Sequence[str]] = ()
    same_bytes: Sequence[Sequence[str]] = field(default=(), repr=False)  # each within `copies`

    @cached_property
    def units(self) -> Mapping[str, str]:
        """The first path of each image's unit. An image that is alone is left out."""
        return _firsts(joined([*self.groups, *self.copies]))

    def unit_of(self, path: str) -> str:
        return self.units.get(path, path)

    def ties(self, side: Iterable[str], name: str) -> "Ties":
        return Ties(self, [path for path in side if path in self.units], name)

    def notes(self) -> list[str]:
        sentences = []
        if self.copies:
            surplus = sum(map(len, self.copies)) - len(self.copies)
            sentences.append(
                f"{surplus:,} of the images {'is a copy' if surplus == 1 else 'are copies'} of "
                f"another, such as {self.copies[0][1]} of {self.copies[0][0]}. Copies count as one "
                "image, and `llc-dask audit` lists them."
            )
        if self.groups:
            sentences.append(
                f"{sum(map(len, self.groups)):,} images are in {len(self.groups):,} groups, and no "
                "group is both trained on and scored."
            )
        return sentences


class Ties:
    """Tells what ties an image to one side of a split."""

    def __init__(self, relations: Relations, side: Sequence[str], name: str) -> None:
        kinds = {
            f"same bytes as the {name} image": _firsts(relations.same_bytes),
            f"a copy of the {name} image": _firsts(relations.copies),
            f"in a group with the {name} image": relations.units,
        }
        self._kinds = [
            (words, firsts, {firsts[path]: path for path in reversed(side) if path in firsts})
            for words, firsts in kinds.items()
        ]

    def reason(self, path: str) -> str:
        """Empty if nothing does."""
        for words, firsts, on_side in self._kinds:
            if other := on_side.get(firsts.get(path, "")):
                return f"{words} {other}"
        return ""


def sets_of_copies(pairs: Iterable[Candidate], prints: Fingerprints) -> list[list[int]]:
    """Join pairs of copies, which come closest first.

    A slow drift links pictures that are not alike, so a set stops growing at `NEIGHBOURS`. Files
    that were saved alike may be exposures that lacked witnesses, so they never join a whole class.
    """
    sets: dict[int, list[int]] = {}
    class_sizes = np.bincount(prints.labels)
    for distance, image, other, *_ in pairs:
        members = sorted({*sets.get(image, [image]), *sets.get(other, [other])})
        counts = Counter(prints.labels[members].tolist())
        has_a_class = any(count == class_sizes[label] > 1 for label, count in counts.items())
        is_doubtful = has_a_class and prints.encodings[image] == prints.encodings[other]
        if not distance or (len(members) <= NEIGHBOURS and not is_doubtful):
            sets |= dict.fromkeys(members, members)
    return [members for number, members in sets.items() if number == members[0]]


def variant_groups(images: Sequence[ImageFile]) -> list[list[str]]:
    """Roboflow saves a photograph's augmented variants as `NAME.rf.HASH.jpg`.

    Two classes may each have a photograph of one name.
    """
    named = ((_ROBOFLOW_VARIANT.search(i.file_path), i) for i in images if ".rf." in i.path)
    sets = sets_by_key((f"{image.label}/{found[1]}", image.path) for found, image in named if found)
    return [paths for paths in sets if paths[1:]]


def given_groups(images: Sequence[ImageFile], pattern: str | None) -> list[list[str]]:
    """The groups of a table's column, joined with those of paths that match `pattern` alike.

    A file and its regions are a group too.
    """
    by_column = sets_by_key((image.group, image.path) for image in images if image.group)
    if cut := {image.location for image in images if image.region}:
        by_file = sets_by_key((i.location.url, i.path) for i in images if i.location in cut)
        by_column = joined(by_column + [paths for paths in by_file if paths[1:]])
    if pattern is None:
        return by_column
    by_match = sets_by_key(_matches(images, re.compile(pattern)))
    if all(len(group) == 1 for group in by_match):
        raise UserError(
            f"--group {pattern} puts no two images together. It is sought in paths such as "
            f"{some_of((image.path for image in images[:2]), 2)}, and its first parentheses, if it "
            "has any, name the group."
        )
    return joined(by_column + by_match)


def sets_by_key(pairs: Iterable[tuple[str, str]]) -> list[list[str]]:
    """From pairs of a key and a path."""
    sets = defaultdict(list)
    for key, path in pairs:
        sets[key].append(path)
    return sorted(map(sorted, sets.values()))


def joined(sets: Iterable[Sequence[str]]) -> list[list[str]]:
    """Merge sets that share a member.

    >>> joined(["ab", "de", "bc"])
    [['a', 'b', 'c'], ['d', 'e']]
    """
    parents: dict[str, str] = {}

    def root(path: str) -> str:
        while (parent := parents.setdefault(path, path)) != path:
            parents[path] = parents[parent]
            path = parent
        return path

    for members in sets:
        for path in members:
            parents[root(path)] = root(members[0])
    return sets_by_key((root(path), path) for path in list(parents))


def _matches(images: Sequence[ImageFile], pattern: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    for image in images:
        if (found := pattern.search(image.file_path)) and (name := found[min(pattern.groups, 1)]):
            yield name, image.path


def _firsts(sets: Iterable[Sequence[str]]) -> dict[str, str]:
    return {path: members[0] for members in sets for path in members}
