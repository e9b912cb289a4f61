"""Running a stage's tasks: progress, failures, and the account of what was computed."""

import queue
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import dask.array as da
import dask.bag as db
from dask.delayed import Delayed, delayed
from distributed import Future, KilledWorker, futures_of, get_worker

from ..cache.blocks import Ledger
from ..errors import JobError
from ..progress import Progress, Update
from .checks import Expectation, check_workers
from .connection import Cluster
from .tasks import Sealed, Task, objects, opened
from .watch import watched

_ROUNDS = 3  # Dask itself gives a task four workers in each
_SECONDS_UNTIL_WAITING_IS_TOLD = 10
_LOST_SCHEDULER = "Lost the scheduler. Run the same command to carry on."


class Workers:
    """The cluster, as the stages use it."""

    def __init__(self, cluster: Cluster, expectation: Expectation, progress: Progress) -> None:
        self.ledger: Ledger = {}
        self.seconds: dict[str, float] = {}
        self.progress = progress
        self._cluster, self._client, self._expectation = cluster, cluster.client, expectation
        self._update: Update = lambda share: None
        self._alone_since: float | None = None
        self._started_once: dict[Callable[[], Any], Future] = {}
        while self.count() < cluster.size:
            self._check_alive()
            time.sleep(0.02)
        self._shares: dict[str, float] = {}
        self._client.subscribe_topic(self._topic, self._hear)
        if not cluster.foreman:
            self._wait_for(partial(check_workers, self._client, expectation))

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Show and time a stage; `run` moves its bar."""
        started = time.perf_counter()
        with self.progress.stage(name) as self._update:
            yield
        self._update = lambda share: None
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - started

    def parts(self, count: int) -> Iterator[int]:
        """Count through the equal parts of a stage, giving each its stretch of the bar."""
        whole = self._update
        for part in range(count):
            self._update = partial(lambda done, share: whole((done + share) / count), part)
            yield part
        self._update = whole

    def spare_threads(self, tasks: int) -> int:
        """The cores for each of a few `tasks`, if our own workers would otherwise be idle."""
        return max(1, self._cluster.size // tasks) if self._cluster.foreman else 1

    def shared(self, value: Any) -> Delayed:
        """A value for many tasks. It stays in the graph, so it outlives any worker."""
        return delayed(value, name=f"shared-{uuid.uuid4().hex}", traverse=False)

    def held(self, value: Any) -> Delayed:
        """A shared value for several graphs, sent to the cluster only once."""
        with _large_graphs_allowed():
            return self._client.persist(self.shared(value))

    def count(self) -> int:
        return len(self._client.nthreads())

    def delayed(self, function: Callable[..., Any], *shared: Delayed) -> Delayed:
        """One task, whose result other tasks can share."""
        task = self._task(function)
        return delayed(task, name=task.key)(*shared, dask_key_name=task.key)

    def map_bag(
        self, function: Callable[..., Any], items: Sequence, *shared: Delayed
    ) -> list[Future]:
        """Start `function(item, *shared)` for each item, as a bag with one item to a partition."""
        bag = db.from_sequence(map(Sealed, items), partition_size=1)
        return self._start(bag.map(self._task(function), *shared))

    def map_blocks(
        self, function: Callable[..., Any], items: Sequence, *shared: Delayed
    ) -> list[Future]:
        """The same, over an array with one item to a block."""
        sealed = objects([Sealed(item) for item in items])
        array = da.from_array(sealed, chunks=1, name=f"items-{uuid.uuid4().hex}")
        task = self._task(function)
        return self._start(array.map_blocks(task.on_block, *shared, name=task.key, meta=sealed[:0]))

    def submit(
        self, function: Callable[..., Any], *inputs: Any, beside: Future | None = None
    ) -> Future:
        """Start one task, if possible on the worker that ran `beside`.

        Futures among `inputs` arrive as their values.
        """
        task = self._task(function)
        options: dict[str, Any] = {"key": task.key}
        if beside is not None:
            while not beside.done():
                self._check_alive()
                time.sleep(0.02)
            if holders := self._wait_for(partial(self._client.who_has, [beside]))[beside.key]:
                options |= {"workers": holders, "allow_other_workers": True}
        with _large_graphs_allowed():
            return self._client.submit(task, *inputs, **options)

    def once(self, function: Callable[[], Any]) -> Future:
        """Start one task, unless it has been started before."""
        if function not in self._started_once:
            self._started_once[function] = self.submit(function)
        return self._started_once[function]

    def call(self, functions: Sequence[Callable[[], Any]]) -> list[Any]:
        """The result of each function, called as a task of its own."""
        return self.run(lambda pending: [self.submit(function) for function in pending], functions)

    def attempt(self, function: Callable[[], Any]) -> Any:
        """The function's result, or None if workers die on it."""
        return dict(self._completed({self.submit(function): 0}, 1)).get(0)

    def run(
        self,
        start: Callable[[Sequence], list[Future]],
        items: Sequence,
        *,
        after_crash: Callable[[Any], Any] = lambda item: item,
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
                for position, value in self._completed(futures, len(items)):
                    results[position] = value
                pending = {n: after_crash(item) for n, item in pending.items() if n not in results}
        if pending:
            raise JobError(
                "Workers kept dying under one task, most likely for lack of memory. "
                "Give each worker more, or use fewer words or pooling levels."
            )
        return [results[position] for position in range(len(items))]

    def reporter(self) -> Update:
        """A function by which a long task moves the bar."""
        return partial(_report, self._topic)

    def _completed(self, futures: dict[Future, int], total: int) -> Iterator[tuple[int, Any]]:
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        self._shares = {}
        try:
            while futures:
                try:
                    future = finished.get(timeout=0.5)
                except queue.Empty:
                    self._check_alive()
                else:
                    position = futures.pop(future)
                    self._shares.pop(str(future.key), None)
                    if future.cancelled():
                        raise JobError(_LOST_SCHEDULER)
                    with suppress(KilledWorker):
                        yield position, opened(self._wait_for(future.result), self.ledger)
                    future.release()
                self._update((total - len(futures) + sum(list(self._shares.values()))) / total)
        finally:
            for future in futures:
                future.release()

    def _wait_for(self, call: Callable[[], Any]) -> Any:
        """Even a finished task's result can block for good, if it is lost with the last worker."""
        try:
            return watched(call, self._check_alive)
        except CancelledError:
            raise JobError(_LOST_SCHEDULER) from None
        except OSError:
            self._check_alive()  # or else the error is the task's own
            raise

    def _start(self, collection: Any) -> list[Future]:
        with _large_graphs_allowed():
            futures = futures_of(self._client.persist(collection))
        return sorted(futures, key=lambda future: future.key[1])

    def _task(self, function: Callable[..., Any]) -> Task:
        return Task(function, self._expectation)

    @property
    def _topic(self) -> str:
        return f"llc-dask-{self._client.id}"

    def _hear(self, event: tuple[float, dict[str, Any]]) -> None:
        self._shares[event[1]["task"]] = event[1]["share"]

    def _check_alive(self) -> None:
        if self._cluster.foreman and self._cluster.foreman.poll() is not None:
            raise JobError("The local workers have stopped. Run the same command to carry on.")
        try:
            alone = not self.count()
        except (OSError, AttributeError):
            raise JobError(_LOST_SCHEDULER) from None
        if not alone:
            self._alone_since = None
        elif self._alone_since is None:
            self._alone_since = time.monotonic()
        elif time.monotonic() - self._alone_since > _SECONDS_UNTIL_WAITING_IS_TOLD:
            self._alone_since = float("inf")
            self.progress.say("Waiting for a worker to join the cluster.")


def _report(topic: str, share: float) -> None:
    worker = get_worker()
    worker.log_event(topic, {"task": str(worker.get_current_task()), "share": share})


@contextmanager
def _large_graphs_allowed() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
