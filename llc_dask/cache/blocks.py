"""The cache's unit: one task's result, named by what made it.

A block is a zarr group. Its own `zarr.json` is written last, and is the marker that the block is
done. The marker is checksummed and lists every chunk's checksum, so a block is either read whole
and right, or made again.
"""

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..errors import JobError
from ..storage.location import Location, read_many, write_many
from .arrays import METADATA, from_files, to_files


@dataclass(frozen=True)
class Payload:
    """What a block holds: `facts` that JSON can carry, and `arrays`."""

    facts: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    compressed: bool = False  # whether the arrays are worth compressing


class Entry(NamedTuple):
    computed: bool
    seconds: float  # that making the block took, whenever that was


Ledger = dict[tuple[str, str], Entry]  # by stage and key
_ledger: ContextVar[Ledger] = ContextVar("ledger")


class Damaged(JobError):
    """The block is missing, unfinished or altered."""

    def __str__(self) -> str:
        return "The cache was changed during the run. Run the same command to carry on."


def key_of(*inputs: Any) -> str:
    """A name for the result of `inputs`: settings, and anything that JSON can carry."""
    text = json.dumps(inputs, default=lambda section: section.model_dump(), sort_keys=True)
    return _digest(text)


@contextmanager
def recording() -> Iterator[Ledger]:
    """Note every block that this thread makes or reuses."""
    ledger: Ledger = {}
    token = _ledger.set(ledger)
    try:
        yield ledger
    finally:
        _ledger.reset(token)


@dataclass(frozen=True)
class Block:
    cache: Location | None  # without one, a block is made whenever it is asked for
    stage: str
    key: str

    def ensure(self, make: Callable[[], Payload]) -> dict[str, Any]:
        """The block's facts, making it if it is not marked as done. Its chunks are not read."""
        with suppress(Damaged):
            return self.facts()
        return self._make(make).facts

    def load(self, make: Callable[[], Payload]) -> Payload:
        """The block's payload, making it again if any part of it is damaged."""
        with suppress(Damaged):
            return self.read()
        return self._make(make)

    def arrays(self, make: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """The same, for a block of arrays alone."""
        return self.load(lambda: Payload(arrays=make())).arrays

    def read(self) -> Payload:
        marker, arrays = self._marker(), {}
        stored = marker["arrays"]
        contents = self._read_files(
            f"{n}/{chunk}" for n in stored for chunk in stored[n]["checksums"]
        )
        for name, array in stored.items():
            files = dict(zip(array["checksums"], contents, strict=False))
            if _checksums(files) != array["checksums"]:
                raise Damaged
            try:
                arrays[name] = from_files(files | {METADATA: array["metadata"].encode()})
            except ValueError:
                raise Damaged from None
        return Payload(marker["facts"], arrays)

    def facts(self) -> dict[str, Any]:
        return self._marker()["facts"]

    def remove(self) -> None:
        """The marker goes first, so that no one takes what is left for a block."""
        self._at(METADATA).remove()
        self._at(METADATA).parent.remove_tree()

    def _make(self, make: Callable[[], Payload]) -> Payload:
        started = time.perf_counter()
        self.store(payload := make(), started)
        return payload

    def store(self, payload: Payload, started: float) -> None:
        """Write what has been in the making since `started`, by `time.perf_counter`."""
        if self.cache is None:
            return
        arrays = {}

        def every_file() -> Iterator[tuple[Location, memoryview]]:
            for name, array in payload.arrays.items():
                files = to_files(array, compressed=payload.compressed)
                yield from ((self._at(f"{name}/{file}"), data) for file, data in files.items())
                metadata = bytes(files.pop(METADATA)).decode()
                arrays[name] = {"metadata": metadata, "checksums": _checksums(files)}

        write_many(every_file())
        seconds = time.perf_counter() - started
        marker = {"key": self.key, "seconds": seconds, "facts": payload.facts, "arrays": arrays}
        attributes = {"marker": marker, "checksum": _digest(json.dumps(marker))}
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        self._at(METADATA).write_bytes(json.dumps(group).encode())
        _ledger.get({})[self.stage, self.key] = Entry(True, seconds)

    def _marker(self) -> dict[str, Any]:
        if self.cache is None:
            raise Damaged
        try:
            attributes = json.loads(*self._read_files([METADATA]))["attributes"]
            marker = attributes["marker"]
            intact = attributes["checksum"] == _digest(json.dumps(marker))
        except (ValueError, KeyError, TypeError):
            raise Damaged from None
        if not intact or marker["key"] != self.key:
            raise Damaged
        _ledger.get({}).setdefault((self.stage, self.key), Entry(False, marker["seconds"]))
        return marker

    def _read_files(self, names: Iterable[str]) -> Iterator[bytes]:
        for content in read_many(map(self._at, names)):
            if isinstance(content, FileNotFoundError | IsADirectoryError):
                raise Damaged
            if isinstance(content, OSError):
                raise content
            yield content

    def _at(self, name: str) -> Location:
        assert self.cache is not None
        return self.cache / f"{self.stage}/{self.key}/{name}"


def _checksums(chunks: dict[str, Any]) -> dict[str, str]:
    """The CRC-32C that ends each chunk. zarr checks it against the data."""
    return {name: bytes(data[-4:]).hex() for name, data in chunks.items()}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
