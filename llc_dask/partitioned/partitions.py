"""Images in partitions, as a Dask bag. Each is listed in the cache, so tasks carry only keys."""

from __future__ import annotations

import hashlib
import unicodedata
import uuid
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from os.path import commonprefix
from typing import TYPE_CHECKING, Any, Self

from ..cache.blocks import Block, Payload, key_of
from ..cluster.current import current_workers
from ..datasets.crashes import with_crashes_marked
from ..datasets.files import BY_DIGEST, SIDES, ImageFile, ImageInMemory
from ..decoding.regions import Region
from ..kernels.machine.threads import map_on
from ..method.settings import Settings
from ..storage.location import Location

if TYPE_CHECKING:
    from dask.bag import Bag

VERSION = 4
MOST_IMAGES = 192
_LEAST_DEPTH = 3  # eight partitions, so that a small job also uses several cores
_OF_THE_FILE, _OF_ITS_USE = (
    ("size", "token", "problem", "region"),
    ("path", "label", "side", "group", "is_multilabel"),
)


@dataclass(frozen=True)
class Workspace:
    """What every task of a job needs to know."""

    cache: Location | None
    settings: Settings
    keeps_descriptors: bool = True
    missing_ok: bool = False  # whether a file that has gone is skipped, or ends the job
    fingerprints: bool = True  # whether they are taken, for finding copies


@dataclass(frozen=True)
class Partition:
    """Some images. Tasks know each by its position here."""

    listing: Block | Sequence[ImageFile]  # carried along where it cannot be stored
    key: str  # names the files, and not their labels
    withheld: Mapping[int, str] = field(default_factory=dict)  # why some cannot be had this time

    @classmethod
    def of(cls, images: Sequence[ImageFile], cache: Location | None) -> Self:
        files, uses = (
            {name: [getattr(image, name) for image in images] for name in names}
            for names in (_OF_THE_FILE, _OF_ITS_USE)
        )
        key = key_of(VERSION, files := files | {"url": [image.location.url for image in images]})
        if cache is None or any(isinstance(image, ImageInMemory) for image in images):
            return cls(images, key)
        block = Block(cache, "catalogue", key_of(key, uses))
        block.ensure(lambda: Payload(files | uses))
        return cls(block, key)

    def files(self) -> list[ImageFile]:
        if not isinstance(self.listing, Block):
            return list(self.listing)
        columns = self.listing.facts()
        rows = zip(*(columns[name] for name in ("url", *_OF_THE_FILE, *_OF_ITS_USE)), strict=True)
        return [
            ImageFile(
                path,
                Location(url),
                label,
                size,
                token,
                side,
                problem,
                group,
                region=box and Region(*box),
                is_multilabel=several,
            )
            for url, size, token, problem, box, path, label, side, group, several in rows
        ]


def to_bag(groups: Sequence[Sequence[ImageFile]], cache: Location | None) -> Bag:
    """A bag of images, with a partition for each group."""
    from dask.bag import Bag  # late, like all of Dask: `predict` does without it
    from dask.task_spec import Task

    with map_on(cache.requests_at_once if cache else 1) as each:
        partitions = list(each(partial(Partition.of, cache=cache), groups))
    name = f"images-{uuid.uuid4().hex}"
    read = current_workers().task(Partition.files)
    graph: dict = {(name, n): Task((name, n), read, one) for n, one in enumerate(partitions)}
    bag: Any = Bag(graph, name, len(partitions))
    bag.groups = groups  # so that the client need not read, and hold, a second copy
    return bag


def map_partitions(
    function: Callable[..., Any], images: Bag, settings: Settings, *shared: Any
) -> list[Any]:
    """`function(partition's images, *shared)` for each partition.

    Where workers die on one, its images are first tried apart, to mark any that crash the decoder.
    """
    workers = current_workers()
    workers.share(settings.graphs)
    task = workers.task(partial(_as_partition, function))
    task.__name__ = getattr(function, "func", function).__name__
    marked = images.map_partitions(
        workers.task(partial(with_crashes_marked, decodings=settings.decodings))
    )
    usual, careful = (bag.map_partitions(task, *shared) for bag in (images, marked))
    return [result for (result,) in workers.compute(usual, after_crash=careful)]


def _as_partition(function: Callable[..., Any], images: Iterable[ImageFile], *shared: Any) -> list:
    return [function(list(images), *shared)]


def by_path_hash(images: Sequence[ImageFile]) -> list[list[ImageFile]]:
    """Group images by the leading bits of a hash of their paths, taking more bits where needed.

    So classes are mixed in every group, and an added image disturbs only its own. Regions of a
    file stay together. Given sides stay apart, and the folder that holds all of a side is left out
    of the hash: so the training images have one order, wherever they lie and whatever lies beside.
    """
    groups: list[list[ImageFile]] = []
    for side in SIDES:
        members = [image for image in images if (image.side or "train") == side]
        start = commonprefix([image.file_path for image in members]).rfind("/") + 1  # noqa: RUF071
        hashed = [(_hash_of(image, start), image.path, image) for image in members]
        hashed.sort(key=lambda entry: entry[:2])
        groups += ([image for *_, image in group] for group in _halve(hashed, depth=0))
    return groups


def _halve(hashed: list[tuple], depth: int) -> Iterator[list[tuple]]:
    if (len(hashed) > MOST_IMAGES or depth < _LEAST_DEPTH) and hashed and depth < 64:
        middle = bisect(hashed, 0, key=lambda entry: entry[0] >> (63 - depth) & 1)
        yield from _halve(hashed[:middle], depth + 1)
        yield from _halve(hashed[middle:], depth + 1)
    elif hashed:
        yield hashed


def _hash_of(image: ImageFile, start: int) -> int:
    if image.token.startswith(BY_DIGEST):  # a group's images then lie side by side in their packs
        return int(image.token[1:17], 16)
    name = unicodedata.normalize("NFC", image.file_path[start:]).encode("utf-8", "surrogateescape")
    return int.from_bytes(hashlib.sha256(name).digest()[:8])
