"""A `Location` as a zarr store, so that what zarr writes is atomic and retried like all else."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Any

from zarr.abc.store import Store
from zarr.core.buffer import Buffer, BufferPrototype

from .location import Location


class LocationStore(Store):
    """It reads and writes whole files, which is all that unsharded arrays need."""

    supports_writes = supports_deletes = supports_listing = True

    def __init__(self, root: Location) -> None:
        super().__init__()
        self._root = root

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LocationStore) and other._root == self._root

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: Any = None
    ) -> Buffer | None:
        try:
            data = await asyncio.to_thread((self._root / key).read_bytes)
        except FileNotFoundError:
            return None
        return prototype.buffer.from_bytes(data)

    async def get_partial_values(self, prototype: BufferPrototype, key_ranges: Iterable) -> Any:
        raise NotImplementedError

    async def exists(self, key: str) -> bool:
        return bool(await asyncio.to_thread((self._root / key).info))

    async def set(self, key: str, value: Buffer) -> None:
        await asyncio.to_thread((self._root / key).write_bytes, value.as_numpy_array().data)

    async def delete(self, key: str) -> None:
        await asyncio.to_thread((self._root / key).remove)

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for path in await asyncio.to_thread(self._root.files):
            if path.startswith(prefix):
                yield path

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        paths = await asyncio.to_thread((self._root / prefix).files)
        for name in sorted({path.partition("/")[0] for path in paths}):
            yield name
