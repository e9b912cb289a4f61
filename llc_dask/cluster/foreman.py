"""The local cluster's workers, and the process that keeps them alive.

Dask's nannies would import the libraries once for each worker, after the client has, and run
the user's script again in each. The foreman imports them once, while the client does the same,
and forks the workers, so that a crashed one is back at once. It leaves when its standard input
closes, which happens however the client ends.

Only Linux forks safely. Elsewhere each worker is a new process that does its own importing.
"""

import asyncio
import gc
import logging
import multiprocessing
import multiprocessing.connection
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

_MAX_DEATHS_A_MINUTE = 100  # for each worker; more means that none can start
_START_METHOD = "fork" if sys.platform == "linux" else "spawn"
_ENVIRONMENT = {
    # One worker, one core.
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
    "VECLIB_MAXIMUM_THREADS": "1",  # Apple's Accelerate, which threadpoolctl cannot limit
    # Every task needs buffers like the last one's. Returned to the system, they would be
    # faulted in again page by page.
    "MALLOC_MMAP_THRESHOLD_": str(2**28),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_ARENA_MAX": "1",
}
# Dask's self-monitoring feeds a dashboard that this cluster does not have, and takes a tenth of
# a core. Its pages would import a plotting library.
LIGHT_DASK = {
    "distributed.scheduler.http.routes": ["distributed.http.health"],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.disk": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}


@contextmanager
def start_foreman(preload: Sequence[str] = ()) -> Iterator[subprocess.Popen]:
    """Start the foreman, which imports `preload` and waits for a line of orders."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, _START_METHOD, *preload],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env=os.environ | _ENVIRONMENT,
        **_apart_from_ctrl_c(),
    )
    try:
        yield process
    finally:
        with suppress(BrokenPipeError):
            process.communicate()


def _apart_from_ctrl_c() -> dict[str, Any]:
    """Ctrl-C is for the client, which then dismisses the foreman."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"process_group": 0}


def _take_standard_input() -> int:
    """Move the client's pipe to a descriptor that neither libraries nor new processes touch.

    On Windows, importing NumPy or starting Python hangs while a thread reads standard input.
    """
    pipe = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return pipe


def _supervise(start_method: str, preload: Sequence[str]) -> None:
    """Keep the workers running until standard input closes."""
    pipe = _take_standard_input()
    lines: list[str] = []
    told, dismissed = threading.Event(), threading.Event()

    def listen() -> None:
        # Unbuffered, since a forked worker would inherit the buffer's lock.
        while received := os.read(pipe, 4096):
            lines.append(received.decode())
            told.set()
        if not told.is_set():
            os._exit(0)
        dismissed.set()

    threading.Thread(target=listen, daemon=True).start()
    if start_method == "fork":
        _preload(preload)
    told.wait()
    size, scheduler = lines[0].split()
    count = int(size)
    context = multiprocessing.get_context(start_method)
    workers: list[multiprocessing.process.BaseProcess] = []
    starts: list[float] = []
    with tempfile.TemporaryDirectory(prefix="llc-dask-", ignore_cleanup_errors=True) as scratch:
        orders = scheduler, scratch, start_method, preload
        while not dismissed.is_set() and len(starts) < _MAX_DEATHS_A_MINUTE * count:
            workers = [worker for worker in workers if worker.is_alive()]
            starts = [moment for moment in starts if moment > time.monotonic() - 60]
            while len(workers) < count:
                workers.append(context.Process(target=_work, args=orders))  # type: ignore[attr-defined]
                workers[-1].start()
                starts.append(time.monotonic())
            dismissed.wait(0.1)
        for worker in workers:
            worker.kill()  # safe at any moment: blocks are written atomically
        for worker in workers:
            worker.join()


def _preload(modules: Sequence[str]) -> None:
    gc.disable()
    import numpy as np

    from ..kernels.pooling.pyramid import pyramid_cells

    for module in modules:
        import_module(module)
    pyramid_cells(np.zeros((1, 2)), (1, 1), [(1, 1)])  # numba sets itself up on its first call
    gc.freeze()
    gc.set_threshold(100_000)  # a worker may still have dask-ml to import
    gc.enable()


def _work(scheduler: str, scratch: str, start_method: str, preload: Sequence[str]) -> None:
    import dask
    from distributed import Worker

    def leave_with_foreman() -> None:
        foreman = multiprocessing.parent_process()
        assert foreman is not None
        foreman.join()
        os._exit(0)

    async def serve() -> None:
        async with Worker(
            scheduler,
            nthreads=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            memory_limit=0,  # results go to storage, so there is nothing to spill
            local_directory=scratch,
        ) as worker:
            await worker.finished()

    logging.disable(logging.CRITICAL)  # failures reach the user through the client
    threading.Thread(target=leave_with_foreman, daemon=True).start()
    if start_method != "fork":
        _preload(preload)
    with dask.config.set(LIGHT_DASK):
        asyncio.run(serve())


if __name__ == "__main__":
    _supervise(sys.argv[1], sys.argv[2:])
    os._exit(0)
