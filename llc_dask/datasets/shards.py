"""Large sets in shards. Workers unpack each into the cache, with a table of its labels.

The client reads only those tables, and then treats them like any others.
"""

import json
import posixpath
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any

from ..errors import StorageError, UserError
from ..kernels.machine.threads import default_threads, map_on
from ..progress import tell
from ..storage.location import FileInfo, Location
from ..storage.ranges import open_ranges
from . import webdataset
from .files import Contents, Delegate, ImageFile, image_file
from .names import SHARD_SUFFIXES
from .records import Records, as_cell
from .unpacking import Member, unpack, unpacked

_TABLE = "labels.json"
_IN_A_FIRST_SHARD = re.compile(r"(?<!\d)00+[01](?!\d)[^/]*/[^/]*$")
_LONGEST_CELL = 1000  # longer ones are captions and the like


@dataclass(frozen=True)
class _Shard:
    name: str
    location: Location
    info: FileInfo
    scratch: Location
    shuffled: bool

    @property
    def folder(self) -> str:
        """Its images' paths start with this."""
        return next(self.name[: -len(s)] for s in SHARD_SUFFIXES if self.name.lower().endswith(s))

    def stored(self) -> Contents | None:
        return unpacked(self.scratch, self._identity)

    def unpack(self) -> None:
        """One that only the client can reach is left to the client."""
        if not self.location.is_local or self.location.info() == self.info:
            unpack(self.scratch, self._identity, self._members(), by_digest=self.shuffled)

    @property
    def _identity(self) -> str:
        return repr((self.location.url, self.info, self.shuffled))

    def _members(self) -> Iterator[Member]:
        rows, damage = [], ""
        try:
            with open_ranges(self.location, self.info.size) as file:
                for image, fields in self._examples(file):
                    cells = {key: as_cell(value) for key, value in fields.items()}
                    rows.append(
                        (image.path, {k: v for k, v in cells.items() if len(v) <= _LONGEST_CELL})
                    )
                    yield image
        except UserError as error:
            damage = str(error)
        except PermissionError as error:
            raise UserError(f"Cannot read {self.location}: {error.strerror}.") from None
        if self.location.info() != self.info:
            raise StorageError(f"{self.location} changed while it was read. Run the command again.")
        headings = list(dict.fromkeys(key for _, cells in rows for key in cells))
        columns = {key: [cells.get(key, "") for _, cells in rows] for key in headings}
        table = {"paths": [path for path, _ in rows], "columns": columns, "damage": damage}
        yield Member(_TABLE, json.dumps(table).encode())

    def _examples(self, file: Any) -> Iterator[tuple[Member, dict[str, Any]]]:
        if not self.name.lower().endswith(".parquet"):
            return webdataset.examples_in(file, self.info.size)
        from . import parquet  # pyarrow is slow to import

        return parquet.examples_in(file)


def add_shards(
    contents: Contents, scratch: Location, delegate: Delegate | None, *, shuffled: bool
) -> None:
    """Add the images and tables of its shards.

    Training wants them `shuffled`, so that a partition of mixed classes takes few requests too.
    """
    shards = [
        _Shard(name, *its, scratch, shuffled) for name, its in sorted(contents.shards.items())
    ]
    stored = _unpack_all(shards, delegate)
    by_pattern, damaged, sizes = defaultdict(list), [], []
    for shard in shards:
        found = stored.pop(shard)
        table = json.loads(found.tables[_TABLE].read_bytes())
        if table["damage"]:
            damaged.append((shard, table["damage"], len(found.images)))
        elif found.images:
            images = {i.path: i.placed(f"{shard.folder}/{i.path}", "") for i in found.images}
            contents.images += images.values()
            sizes.append(len(images))
            by_pattern[_pattern(shard.name)].append(
                ([images[path] for path in table["paths"]], table["columns"])
            )
        if table["damage"] or found.images:
            contents.others.remove(shard.name)
            contents.tables.pop(shard.name, None)
            contents.ignored -= 1

    for pattern, parts in by_pattern.items():
        headings = list(dict.fromkeys(key for _, columns in parts for key in columns))
        # With no labels, each shard would pass for a class: right for cat.tar, but not for 000.tar.
        if headings or any(_IN_A_FIRST_SHARD.search(images[0].path) for images, _ in parts):
            records, _ = contents.shard_tables[pattern] = _records(headings, parts)
            for path, *cells in () if shuffled else records.rows:
                contents.columns[path] = dict(zip(records.header[1:], cells, strict=True))
    for shard, damage, seen in damaged:
        # How many it held cannot be known, but they must count against the limit on lost images.
        count = max(seen, statistics.median_low(sizes or [1]))
        reason = f"the shard {shard.name} is damaged ({damage})"
        contents.notes.append(
            f"The images of {shard.name} count as lost, since it is damaged ({damage})."
        )
        names = (f"{shard.folder}/(image {number})" for number in range(1, count + 1))
        contents.lost += (image_file(name, shard.location, reason) for name in names)


def holds_images(location: Location, info: FileInfo) -> bool:
    """Of a Parquet file, from its footer."""
    from . import parquet

    with (
        suppress(UserError),
        open_ranges(location, info.size, 1) as file,
        parquet.opened(file) as opened,
    ):
        return parquet.image_column(opened) is not None
    return False


def _unpack_all(shards: list[_Shard], delegate: Delegate | None) -> dict[_Shard, Contents]:
    def here(works: list) -> None:
        with map_on(default_threads()) as each:
            for done, _ in enumerate(each(call, works), start=1):
                tell("unpack", done, len(works))

    stored: dict[_Shard, Contents] = {}
    for worker in (None, *[delegate] * bool(delegate), here):
        if not (missing := [shard for shard in shards if shard not in stored]):
            break
        if worker:
            worker([partial(_Shard.unpack, shard) for shard in missing])
        with map_on(missing[0].scratch.requests_at_once) as each:
            stored |= {
                shard: its
                for shard, its in zip(missing, each(_Shard.stored, missing), strict=True)
                if its
            }
    for shard in (shard for shard in shards if shard not in stored):
        raise StorageError(f"{shard.location} changed while it was read. Run the command again.")
    return stored


def _pattern(name: str) -> str:
    """Shards that differ only in their numbers are one table.

    >>> _pattern("data/train-00002-of-00008-5f1c3e.parquet")
    'data/train-*.parquet'
    """
    folder, name = posixpath.split(name)
    stem, dot, suffix = name.partition(".")
    return posixpath.join(folder, re.sub(r"\d+(-of-\d+(-[0-9a-f]+)?)?", "*", stem) + dot + suffix)


def _records(headings: list[str], parts: list[tuple]) -> tuple[Records, list[ImageFile]]:
    images, rows = [], list[list[str]]()
    for its_images, columns in parts:
        cells = (columns.get(heading, [""] * len(its_images)) for heading in headings)
        rows += map(list, zip((image.path for image in its_images), *cells, strict=True))
        images += its_images
    header = ["path", *(f"their {key}" if key.lower() == "path" else key for key in headings)]
    return Records(header, list(range(1, len(rows) + 1)), rows), images
