"""The workers that the stages compute on."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from .workers import Threads, Workers, in_use

if TYPE_CHECKING:
    from distributed import Client

_lock = threading.Lock()
_settings: list[Any] = []  # Dask's setting is for all threads, so the last to leave undoes it


def current_workers() -> Workers:
    """Those of the command or estimator that is running; or else the user's client; or threads."""
    if workers := in_use.get():
        return workers
    if client := current_client():
        from .connection import Cluster
        from .on_cluster import ClusterWorkers

        return ClusterWorkers(Cluster(client))
    return Threads()


def current_client() -> "Client | None":
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].default_client()
    return None


@contextmanager
def as_scheduler() -> Iterator[None]:
    """Meanwhile, what a library computes with Dask runs on the current workers."""
    import dask

    def get(graph: Any, keys: Any, **_: Any) -> Any:
        return current_workers().get(graph, keys)

    with _lock:
        _settings.append(None if _settings else dask.config.set(scheduler=get))
    try:
        yield
    finally:
        with _lock:
            if setting := _settings.pop():
                setting.__exit__(None, None, None)
