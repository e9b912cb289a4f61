"""Computing on a cluster: progress, failures, and the account of what was computed."""

import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any
from weakref import WeakKeyDictionary

import dask
import numpy as np
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.local import nested_get
from distributed import Client, Future, KilledWorker

from ..cache.blocks import Entry, Ledger, recording
from ..datasets.files import ImageFile
from ..errors import JobError
from ..progress import Progress, advance, listening
from ..storage.location import Location
from ..storage.retries import patience_seconds
from ..version import __version__
from .checks import Expectation, check_workers, expecting
from .connection import Cluster
from .graph import Graph
from .networks import HeldNetwork
from .span import Stopwatch
from .tasks import CheckedTask
from .watch import watched
from .workers import Workers

_ATTEMPTS = 3  # Dask itself gives a task four workers in each
_SECONDS_UNTIL_WAITING_IS_TOLD = 10
_PATIENCE = "LLC_DASK_WORKER_PATIENCE"
_LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": "8 GB"}
_LOST_SCHEDULER = "Lost the scheduler. Run the same command to carry on."
_sending = threading.Lock()  # Dask's settings are for all threads
# By digest, the networks that a user's own calls of the stages have left on each client's workers.
_for_stages: WeakKeyDictionary[Client, dict[str, HeldNetwork]] = WeakKeyDictionary()


@contextmanager
def open_workers(
    cluster: Cluster, cache: Location | None, progress: Progress
) -> Iterator["ClusterWorkers"]:
    """The cluster's workers, once they are there. They are the current ones meanwhile."""
    with expecting(cache) as expectation:
        workers = ClusterWorkers(cluster, progress, expectation)
        try:
            workers._meet()
            with workers.as_current():
                yield workers
        finally:
            with suppress(Exception):  # a lost scheduler has no plugin left
                workers.stopwatch.stop_following()
                workers._stop_sharing()


def work_aside(workers: "ClusterWorkers", name: str, works: Sequence[Callable[[], None]]) -> None:
    """Long tasks as a stage of its own, before the images are known."""
    workers.expect(())
    with workers.stage(name):
        workers.map(_with_progress, works)


def _with_progress(work: Callable[[], None]) -> None:
    told = 0.0

    def forward(activity: str, done: int, total: int) -> None:
        nonlocal told
        if total and abs(done / total - told) > 0.01:
            advance(told := done / total)

    with listening(forward):
        work()


class ClusterWorkers(Workers):
    def __init__(
        self,
        cluster: Cluster,
        progress: Progress | None = None,
        expectation: Expectation | None = None,
    ) -> None:
        super().__init__(progress)
        self.ledger: Ledger = {}
        self.work_and_span: dict[str, tuple[float, float]] = {}  # by stage
        self._cluster, self._client = cluster, cluster.client
        self.is_one_machine = bool(cluster.foreman)
        self._expectation = expectation or Expectation(__version__, (), None)
        self._topic = f"llc-dask-{self._client.id}"
        self._shares: dict[str, float] = {}  # of the long tasks that are running
        self._networks = {} if expectation else _for_stages.setdefault(self._client, {})
        self._alone_since: float | None = None
        self._patience, self._has_told_of_waiting = patience_seconds(_PATIENCE, 3600), False
        self.stopwatch = Stopwatch(self._client, self._wait_for)

    def expect(self, images: Sequence[ImageFile]) -> None:
        """Refuse workers that are unfit or do not see these images. Our own need no such check."""
        if not self._cluster.foreman:
            readable = [image for image in images if not image.problem]
            self._expectation = replace(self._expectation, images=(*readable[:1], *readable[-1:]))
            self._wait_for(partial(check_workers, self._client, self._expectation))
        self.stopwatch.follow_tasks()

    def count(self) -> int:
        return len(self._client.nthreads())

    def task(self, function: Callable[..., Any], *, one_of: int = 0) -> CheckedTask:
        spare = self._cluster.size // (one_of * self._callers) if one_of else 1
        return CheckedTask(function, spare, self._expectation, self._topic)

    def get(self, graph: Any, keys: Any, *, after_crash: Any = None, **_: Any) -> Any:
        """Dask gives up on a task after losing four workers under it, though pre-emption or a
        neighbouring task may be to blame. So such tasks are started again.
        """
        wanted = started = list(flatten([keys]))
        results: dict[int, Any] = {}
        for attempt in range(1 + _ATTEMPTS):
            if not (pending := [n for n in range(len(wanted)) if n not in results]):
                return nested_get(keys, {key: results[n] for n, key in enumerate(wanted)})
            if attempt == 1 and after_crash:
                graph, started = after_crash()
            if attempt < _ATTEMPTS:
                futures = self.keep(graph, [started[n] for n in pending])
                with self.stopwatch.waiting():
                    results.update(self._completed(dict(zip(futures, pending, strict=True))))
                if len(results) < len(wanted):
                    self._check_alive()  # by its answer, the scheduler has forgotten the failure
        raise JobError(
            "Workers kept dying under one task, most likely for lack of memory. "
            "Give each worker more, or use fewer words or pooling levels."
        )

    def keep(self, graph: Any, keys: list, *, dealt: bool = False) -> list[Future]:
        if isinstance(graph, dict):  # Dask would hash a plain one, by pickling all its values
            graph = HighLevelGraph.from_collections(uuid.uuid4().hex, graph)
        with _sending, dask.config.set(_LARGE_GRAPHS):
            futures = list(self._client.get(graph, keys, sync=False))
        if not (dealt and (workers := self._client.nthreads())):
            return futures
        move = partial(self._client.submit, copy, allow_other_workers=True, pure=False)
        return [move(one, workers=worker) for one, worker in zip(futures, cycle(workers))]

    def share(self, networks: Iterable[str]) -> None:
        for digest in set(networks) - self._networks.keys():
            self._wait_for(partial(self._client.register_plugin, plugin := HeldNetwork(digest)))
            self._networks[digest] = plugin

    def map(self, function: Callable[[Any], Any], items: Sequence) -> list[Any]:
        graph = Graph(self)
        return graph.compute([graph.add(function, item, one_of=len(items)) for item in items])

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        before = self.stopwatch.read()
        with super().stage(name), recording() as ledger:  # of blocks that the client itself uses
            yield
        self.ledger = ledger | self.ledger
        work, span = np.subtract(self.stopwatch.read(), before).round(3).tolist()
        self.work_and_span[name] = work, span

    def _meet(self) -> None:
        # An adaptive cluster starts a worker only once a task waits for one.
        bait = [] if self._cluster.foreman else [self._client.submit(int, pure=False)]
        while self.count() < self._cluster.size and not any(one.done() for one in bait):
            self._check_alive()
            time.sleep(0.02)
        self._client.subscribe_topic(self._topic, self._hear)

    def _stop_sharing(self) -> None:
        while self._networks:
            _, plugin = self._networks.popitem()
            self._wait_for(partial(self._client.unregister_worker_plugin, plugin.name))

    def _completed(self, futures: dict[Future, int]) -> Iterator[tuple[int, Any]]:
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        total, running = len(futures), {str(future.key) for future in futures}
        try:
            while futures:
                try:
                    done = [finished.get(timeout=0.5)]
                except queue.Empty:
                    self._check_alive()
                else:
                    done += [finished.get() for _ in range(finished.qsize())]
                    yield from ((futures[future], value) for future, value in self._values(done))
                    for future in done:
                        del futures[future]
                        running.discard(str(future.key))
                        future.release()
                if self._is_abandoned:
                    raise CancelledError
                shares = (share for key, share in self._shares.copy().items() if key in running)
                advance((total - len(futures) + sum(shares)) / total)
        finally:
            for future in futures:
                future.release()

    def _values(self, done: Sequence[Future]) -> Iterator[tuple[Future, Any]]:
        """Those that did not fail come in one request. Those that killed workers are left out."""
        if any(future.cancelled() for future in done):
            raise JobError(_LOST_SCHEDULER)
        failed = {future for future in done if future.status == "error"}
        for futures in [[one for one in done if one not in failed], *([one] for one in failed)]:
            with suppress(KilledWorker):
                values = self._wait_for(partial(self._client.gather, futures))
                yield from zip(futures, values, strict=True)

    def _wait_for(self, call: Callable[[], Any]) -> Any:
        """Even a finished task's result can block for good, if it is lost with the last worker."""
        try:
            return watched(call, self._check_alive)
        except CancelledError:
            raise JobError(_LOST_SCHEDULER) from None
        except OSError:
            self._check_alive()  # or else the error is the task's own
            raise

    def _hear(self, event: tuple[float, dict[str, Any]]) -> None:
        _, message = event
        if "share" in message:
            self._shares[message["task"]] = message["share"]
        for stage, key, computed, seconds in message.get("blocks", ()):
            if computed or (stage, key) not in self.ledger:
                self.ledger[stage, key] = Entry(computed, seconds)

    def _check_alive(self) -> None:
        if self._cluster.foreman and self._cluster.foreman.poll() is not None:
            raise JobError("The local workers have stopped. Run the same command to carry on.")
        try:
            alone = not self.count()
        except (OSError, AttributeError):
            raise JobError(_LOST_SCHEDULER) from None
        if not alone:
            self._alone_since, self._has_told_of_waiting = None, False
        elif self._alone_since is None:
            self._alone_since = time.monotonic()
        elif (waited := time.monotonic() - self._alone_since) > self._patience:
            raise JobError(
                f"The cluster had no worker for {waited:.0f} s. Start one, or raise {_PATIENCE}."
            )
        elif waited > _SECONDS_UNTIL_WAITING_IS_TOLD and not self._has_told_of_waiting:
            self._has_told_of_waiting = True
            self.progress.say(
                f"Waiting for a worker to join the cluster, for {self._patience:g} s at the most. "
                f"{_PATIENCE} sets that."
            )
