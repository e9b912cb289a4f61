"""What the name of a folder or table says about its part in a data set.

Names are compared by whole words, so `seg_train` and `TrainSet` say "train", and `latest` and
`testudo` say nothing.
"""

import posixpath
import re
from collections.abc import Collection
from functools import lru_cache
from typing import Literal, NamedTuple

Role = Literal["train", "test", "val", "unlabelled"]

_ROLE_WORDS: dict[Role, str] = {
    "train": "train training trainval trn",
    "test": "test testing tests tst holdout heldout",
    "val": "val valid validation validate validating dev eval evaluation",
    "unlabelled": "pred predict prediction predictions inference unlabeled unlabelled",
}
_ROLES = {word: role for role, text in _ROLE_WORDS.items() for word in text.split()}
# These are sides beside another side, but alone they may well be classes.
_EVERYDAY = {"train", "training", "valid", "dev", "eval", "evaluation", "pred", "prediction"}

IMAGE_WORDS = {"image", "images", "img", "imgs", "jpg", "jpeg", "png", "data", "dataset"}
_FILLER = IMAGE_WORDS | {"set", "sets", "split", "dir", "folder", "files", "list", "v"}
_FILLER |= {"public", "private", "final"}
PART_WORDS = {"shard", "part", "batch", "chunk", "fold", "split"}

SHARD_SUFFIXES = (".parquet", ".tar", ".tar.gz", ".tgz")
UNREAD_SHARDS = (".arrow", ".tfrecord", ".tfrecords", ".tfrec", ".rec", ".mdb", ".cls")
# Files that may hold labels, each with its remedy.
UNREAD_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods", ".numbers"), "Save the workbook as CSV."),
    **dict.fromkeys(UNREAD_SHARDS, "Of shards, only Parquet and WebDataset's tars are read."),
    ".xml": "Of XML, only Pascal VOC's is read: give the labels as a CSV table.",
}
MASK_SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".gif", ".pgm", ".pbm")
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".txt", ".lst", ".list", ".parquet")
_TABLE_WORDS = {"label", "labels", "metadata", "annotations", "list", "project", "export", "gt"}
_TABLE_WORDS |= {"coco", "instances", "result"}

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")
_ROLE, _FILL = "|".join(_ROLES), "|".join(_FILLER - {"v"})
_RUN_TOGETHER = re.compile(f"({_ROLE})({_FILL}|labels)|({_FILL}|seg)({_ROLE})")


class SideName(NamedTuple):
    role: Role
    rest: frozenset[str]  # the words that say something else, such as "seg" or "station"


def words(name: str) -> list[str]:
    """The words of a name, without its numbers.

    >>> words("FER2013Train"), words("testset-2")
    (['fer', 'train'], ['test', 'set'])
    """
    found: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        pair = _RUN_TOGETHER.fullmatch(word)
        found += filter(None, pair.groups()) if pair else [word]
    return found


@lru_cache(maxsize=4096)
def side_name(name: str) -> SideName | None:
    """The side that a name speaks of, if it speaks of just one."""
    found = words(name.lower()) if name.lower() in _ROLES else words(name)
    roles = {_ROLES[word] for word in found if word in _ROLES}
    rest = frozenset(found).difference(_FILLER, _ROLES)
    if roles == {"train", "val"} or "trainval" in found:
        return SideName("train", rest | {"val"})
    if "unlabelled" in roles:
        return SideName("unlabelled", rest)
    return SideName(roles.pop(), rest) if len(roles) == 1 else None


def side_among(name: str, siblings: Collection[str]) -> SideName | None:
    """As `side_name`, and also of `petstrain` beside `petstest`."""
    if found := re.fullmatch("(.+)(train|test|val)", name):
        twins = (found[1] + word for word in ("train", "test", "val") if word != found[2])
        if not side_name(name) and any(twin in siblings for twin in twins):
            return SideName(_ROLES[found[2]], frozenset([found[1]]))
    return side_name(name)


def can_only_be_a_side(name: str) -> bool:
    """True of `test` and `train_images`, but not of `train`, `valid` or `test_tube`."""
    side = side_name(name)
    return side is not None and not side.rest and name.lower() not in _EVERYDAY


def role_of_path(path: str) -> Role | None:
    """The side that is named by the innermost part of a path that names one."""
    sides = map(side_name, reversed(path.split("/")))
    return next((side.role for side in sides if side), None)


def role_of_table(path: str) -> Role | None:
    """The side that a table's name, or its own folder's, speaks of."""
    return role_of_path("/".join(path.rpartition(".")[0].split("/")[-2:]))


def is_container(name: str) -> bool:
    """Whether a name, such as `JPEGImages`, says no more than that images are inside."""
    found = set(words(name))
    return bool(found) and found <= IMAGE_WORDS | {"all", "raw", "original", "set", "v"}


def may_be_label_table(path: str) -> bool:
    """Text and JSON files serve many ends, so they count only if their names hint at labels."""
    if not path.lower().endswith((*TABLE_SUFFIXES, ".xml")):
        return False
    stem, suffix = posixpath.splitext(posixpath.basename(path))
    if suffix.lower() not in (".txt", ".json"):
        return True
    return any(word in _TABLE_WORDS or word in _ROLES for word in words(stem))
