"""Lending a lone task the idle cores. Kernels release the interpreter's lock, so threads do."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

from ...machine import core_count

Map = Callable[..., Iterable[Any]]  # `map`, or one from `map_on`
_MOST_THREADS = 8  # more would wait for the interpreter's lock


def default_threads() -> int:
    return min(core_count(), _MOST_THREADS)


@contextmanager
def map_on(threads: int) -> Iterator[Map]:
    """A `map` whose calls share `threads`, and see the caller's context variables."""

    def each(function: Callable[..., Any], *columns: Iterable[Any]) -> Iterable[Any]:
        context = copy_context()  # copied again for each call: only one thread may be in it
        return pool.map(lambda *item: context.copy().run(function, *item), *columns)

    with ThreadPoolExecutor(threads) as pool:
        yield each if threads > 1 else map
