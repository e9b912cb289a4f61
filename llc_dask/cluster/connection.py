"""Choosing the cluster: the user's client, a scheduler that they name, or one of our own."""

from __future__ import annotations

import json
import logging
import os
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import JobError, UserError, first_line
from ..machine import core_count, memory_limit
from .foreman import LIGHT_DASK, start_foreman

if TYPE_CHECKING:
    from distributed import Client

_WORKER_BYTES = 1.5e9


@dataclass(frozen=True)
class Cluster:
    client: Client
    foreman: subprocess.Popen | None = None  # if the cluster is ours
    size: int = 1  # the workers to wait for


@contextmanager
def cluster_for(
    workers: int | None,
    scheduler: str | None,
    client: Client | None = None,
    *,
    preload: Sequence[str] = (),
) -> Iterator[Callable[[], Cluster]]:
    """Yields a function that connects. Local workers start to `preload` before it is called."""
    if workers is None and client is None:
        scheduler = scheduler or os.environ.get("DASK_SCHEDULER_ADDRESS")
    with ExitStack() as stack:
        if client is not None:
            yield lambda: Cluster(client)
        elif scheduler:
            yield cache(lambda: Cluster(_remote_client(scheduler, stack)))
        else:
            foreman = stack.enter_context(start_foreman(preload))
            size = workers or default_workers()
            yield cache(lambda: Cluster(_local_client(foreman, size, stack), foreman, size))


def default_workers() -> int:
    """One for each core that this process may use, as far as memory allows."""
    return max(1, min(core_count(), int(memory_limit() / _WORKER_BYTES) - 1))


def _local_client(foreman: subprocess.Popen, size: int, stack: ExitStack) -> Client:
    import dask
    from distributed import LocalCluster

    stack.enter_context(_quiet_dask())
    with dask.config.set(LIGHT_DASK):
        cluster = LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        )
    stack.enter_context(cluster)
    assert foreman.stdin is not None
    with suppress(OSError):  # a dead foreman is noticed in the wait for its workers
        os.write(foreman.stdin.fileno(), f"{size} {cluster.scheduler_address}\n".encode())
    client = stack.enter_context(_connected(cluster))
    stack.callback(foreman.communicate)  # workers go first, or the scheduler would wait for them
    return client


def _remote_client(scheduler: str, stack: ExitStack) -> Client:
    stack.enter_context(_quiet_dask())
    address = _address_of(scheduler)
    try:
        return stack.enter_context(_connected(address))
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = first_line(error)
        kind = JobError if isinstance(error, OSError) else UserError  # only that is worth a retry
        raise kind(f"Cannot reach the scheduler at {scheduler}: {cause}") from None


def _connected(scheduler: object) -> Client:
    """A client that is closed at once if it cannot connect.

    Dask would leave that to the garbage collector. Closing takes a lock that is held while any
    later client starts its thread, so a collection in that thread would stop it from starting.
    """
    from distributed import Client

    class ClosingClient(Client):
        def start(self, **options: object) -> None:
            try:
                super().start(**options)
            except BaseException:
                self.close()
                raise

    return ClosingClient(scheduler, set_as_default=False)


def _address_of(scheduler: str) -> str:
    """A scheduler file is read here, since Dask would wait for ever for a missing one."""
    if "://" in scheduler or re.search(r":\d+$", scheduler):
        return scheduler
    try:
        return json.loads(Path(scheduler).expanduser().read_bytes())["address"]
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(
            f"{scheduler} is neither a scheduler file nor an address with a port."
        ) from None


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """Dask logs tracebacks for what the job survives, or tells in its own words."""
    loggers = [logging.getLogger(name) for name in ("distributed", "tornado", "asyncio")]
    loggers += [logging.getLogger(f"distributed.{name}") for name in ("client", "scheduler")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
