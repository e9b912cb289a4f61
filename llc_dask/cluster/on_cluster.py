"""Running a stage's tasks: progress, failures, and the account of what was computed."""

import queue
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import dask
import dask.array as da
import dask.bag as db
import numpy as np
from dask.delayed import Delayed, delayed
from dask.task_spec import DataNode, TaskRef
from distributed import Future, KilledWorker, futures_of

from ..cache.blocks import Entry, Ledger, recording
from ..datasets.files import ImageFile, OnProgress
from ..errors import JobError
from ..progress import Progress, Update
from ..storage.location import Location
from ..storage.retries import patience_seconds
from .checks import Expectation, check_workers, expecting
from .connection import Cluster
from .graph import Graph
from .span import Stopwatch
from .tasks import Task, report_progress, with_progress
from .watch import watched
from .workers import AfterCrash, Crew

Collection = TypeVar("Collection", da.Array, Delayed)

_ROUNDS = 3  # Dask itself gives a task four workers in each
_SECONDS_UNTIL_WAITING_IS_TOLD = 10
_PATIENCE = "LLC_DASK_WORKER_PATIENCE"
_LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": "8 GB"}
_LOST_SCHEDULER = "Lost the scheduler. Run the same command to carry on."


@contextmanager
def open_workers(
    cluster: Cluster, cache: Location | None, progress: Progress
) -> Iterator["Workers"]:
    """The cluster's workers, once they are there and known to share the `cache`."""
    with expecting(cache) as expectation:
        workers = Workers(cluster, expectation, progress)
        try:
            yield workers
        finally:
            with suppress(Exception):  # a lost scheduler has no plugin left
                workers.stopwatch.stop_following()


class Workers(Crew):
    """The cluster, as the stages use it."""

    def __init__(self, cluster: Cluster, expectation: Expectation, progress: Progress) -> None:
        super().__init__(progress)
        self.ledger: Ledger = {}
        self.work_and_span: dict[str, tuple[float, float]] = {}  # by stage
        self._cluster, self._client, self._expectation = cluster, cluster.client, expectation
        self._alone_since: float | None = None
        self._started_once: dict[Callable[[], Any], Future] = {}
        self._shares: dict[str, float] = {}
        self.stopwatch = Stopwatch(self._client, self._wait_for)
        self._patience, self._has_told_of_waiting = patience_seconds(_PATIENCE, 3600), False
        # An adaptive cluster starts a worker only once a task waits for one.
        bait = [] if cluster.foreman else [self._client.submit(int, pure=False)]
        while self.count() < cluster.size and not any(one.done() for one in bait):
            self._check_alive()
            time.sleep(0.02)
        self._client.subscribe_topic(self._topic, self._hear)

    def expect(self, images: Sequence[ImageFile]) -> None:
        """Refuse workers that are unfit or do not see these images. Our own need no such check."""
        if not self._cluster.foreman:
            readable = [image for image in images if not image.problem]
            self._expectation = replace(self._expectation, images=(*readable[:1], *readable[-1:]))
            self._wait_for(partial(check_workers, self._client, self._expectation))
        self.stopwatch.follow_tasks()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        before = self.stopwatch.read()
        with super().stage(name):
            yield
        work, span = np.subtract(self.stopwatch.read(), before).round(3).tolist()
        self.work_and_span[name] = work, span

    @contextmanager
    def accounting(self) -> Iterator[None]:
        """Count the blocks that the client itself uses."""
        with recording() as ledger:
            yield
        self.ledger = ledger | self.ledger

    def spare_threads(self, tasks: int) -> int:
        """The cores for each of a few `tasks`, if our own workers would otherwise be idle."""
        return max(1, self._cluster.size // tasks) if self._cluster.foreman else 1

    def count(self) -> int:
        return len(self._client.nthreads())

    def checked(self, function: Callable[..., Any]) -> Task:
        return Task(function, self._expectation, self._topic)

    def held(self, value: Any) -> Delayed:
        """Sent once. It stays in the scheduler's graph, since scattered data dies with a worker."""
        shared = delayed(value, name=f"held-{uuid.uuid4().hex}", traverse=False)
        with dask.config.set(_LARGE_GRAPHS):
            return self._client.persist(shared)

    def delayed(self, function: Callable[..., Any], *inputs: Any) -> Delayed:
        """One task, whose result other tasks can share. Others among `inputs` arrive as values."""
        task = self.checked(function)
        return delayed(task, name=task.key)(*inputs, dask_key_name=task.key)

    def results(self, tasks: Sequence[Delayed]) -> list[Any]:
        return self.run(partial(self._client.compute, optimize_graph=False), tasks)

    def map(
        self,
        function: Callable[..., Any],
        items: Sequence,
        *shared: Any,
        after_crash: AfterCrash = lambda item: item,
    ) -> list[Any]:
        def start(pending: Sequence) -> list[Future]:
            return self.map_bag(function, pending, *shared)

        return [result for (result,) in self.run(start, items, after_crash=after_crash)]

    def map_bag(
        self, function: Callable[..., Any], items: Sequence, *shared: Delayed
    ) -> list[Future]:
        """Start `function(item, *shared)` for each item, as a bag with one item to a partition."""
        name = f"items-{uuid.uuid4().hex}"  # `from_sequence` would hash every item for one
        graph: dict = {(name, n): DataNode((name, n), [item]) for n, item in enumerate(items)}
        bag = db.Bag(graph, name, len(items)).map(self.checked(function), *shared)
        return sorted(futures_of(self._client.persist(bag)), key=lambda future: future.key[1])

    def compute(self, array: da.Array, function: Callable[[Any, int], Any]) -> list[Any]:
        def start(pending: Sequence[int]) -> list[Future]:
            task, chunks = self.checked(function), ((1,) * array.numblocks[0], 1)
            meta = np.empty((0, 0), object)
            results = array.map_blocks(task.on_block, name=task.key, chunks=chunks, meta=meta)
            parts = results.to_delayed().ravel()
            return self._client.compute([parts[number] for number in pending], optimize_graph=False)

        return self.run(start, range(array.numblocks[0]))

    def work_aside(self, name: str, work: Callable[[OnProgress], None]) -> None:
        """One long task as a stage of its own, before the images are known."""
        self.expect(())
        with self.stage(name):
            self.call([partial(with_progress, work, self.reporter())])

    def submit(
        self, function: Callable[..., Any], *inputs: Any, beside: Future | None = None
    ) -> Future:
        """Start one task, if possible on the worker that ran `beside`.

        Futures among `inputs` arrive as their values.
        """
        task = self.checked(function)
        options: dict[str, Any] = {"key": task.key}
        if beside is not None:
            with self.stopwatch.waiting():
                while not beside.done():
                    self._check_alive()
                    time.sleep(0.02)
            if holders := self._wait_for(partial(self._client.who_has, [beside]))[beside.key]:
                options |= {"workers": holders, "allow_other_workers": True}
        return self._client.submit(task, *inputs, **options)

    def once(self, function: Callable[..., Any], *inputs: Any) -> Future:
        """Start one task, unless that function has been started before."""
        if function not in self._started_once:
            self._started_once[function] = self.submit(partial(function, *inputs))
        return self._started_once[function]

    def call(self, functions: Sequence[Callable[[], Any]]) -> list[Any]:
        """The result of each function, called as a task of its own."""
        return self.run(lambda pending: [self.submit(function) for function in pending], functions)

    def attempt(self, function: Callable[[], Any]) -> Any:
        """The function's result, or None if workers die on it."""
        with self.stopwatch.waiting():
            return dict(self._completed({self.submit(function): 0}, 1)).get(0)

    def fetch(self, graph: Graph, wanted: Sequence[TaskRef]) -> list[Any]:
        return self.run(partial(self.keep, graph), wanted)

    def keep(self, graph: Graph, wanted: Sequence[TaskRef]) -> list[Future]:
        with dask.config.set(_LARGE_GRAPHS):
            return list(self._client.get(graph.tasks, [one.key for one in wanted], sync=False))

    def as_scheduler(self) -> dask.config.set:
        """While this lasts, what a library computes with Dask runs here, as our own tasks do."""

        def get(graph: Any, keys: Any, **_: Any) -> Any:
            def start(_: Sequence) -> list[Future]:
                return [self.submit(tuple, self._client.get(graph, keys, sync=False))]

            return self.run(start, [graph])[0]

        return dask.config.set(_LARGE_GRAPHS, scheduler=get)

    def persist(self, collection: Collection) -> Collection:
        """Start its tasks, whose results stay on the workers."""
        return self._client.persist(collection)

    def run(
        self,
        start: Callable[[Sequence], list[Future]],
        items: Sequence,
        *,
        after_crash: AfterCrash = lambda item: item,
    ) -> list[Any]:
        """The result for each item, in order. `start` turns items into one future each.

        Dask gives up on a task after losing four workers under it, though pre-emption or a
        neighbouring task may be to blame. Such items are started again, through `after_crash`.
        """
        results: dict[int, Any] = {}
        pending = dict(enumerate(items))
        for _ in range(_ROUNDS):
            if pending:
                futures = dict(zip(start(list(pending.values())), pending, strict=True))
                with self.stopwatch.waiting():
                    results.update(self._completed(futures, len(items)))
                pending = {n: after_crash(item) for n, item in pending.items() if n not in results}
        if pending:
            raise JobError(
                "Workers kept dying under one task, most likely for lack of memory. "
                "Give each worker more, or use fewer words or pooling levels."
            )
        return [results[position] for position in range(len(items))]

    def reporter(self) -> Update:
        """A function by which a long task moves the bar."""
        return partial(report_progress, self._topic)

    def _completed(self, futures: dict[Future, int], total: int) -> Iterator[tuple[int, Any]]:
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        self._shares = {}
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
                        self._shares.pop(str(future.key), None)
                        future.release()
                self._update((total - len(futures) + sum(list(self._shares.values()))) / total)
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

    @property
    def _topic(self) -> str:
        return f"llc-dask-{self._client.id}"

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
