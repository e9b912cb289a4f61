"""Lending a lone task the idle cores. Kernels release the interpreter's lock, so threads do."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

Map = Callable[..., Iterable[Any]]  # `map`, or a thread pool's


@contextmanager
def map_on(threads: int) -> Iterator[Map]:
    with ThreadPoolExecutor(threads) as pool:
        yield pool.map if threads > 1 else map
