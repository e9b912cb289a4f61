"""A job's work and span, from its tasks' own times and dependencies.

*Work* is the time of all tasks and of the client. *Span* is the longest chain of them, which no
number of workers could shorten. The client waits for each wave of tasks before it starts the next,
so the span is the client's own time plus the longest chain of each wave.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from distributed import Client, Scheduler, SchedulerPlugin


class Chains(SchedulerPlugin):
    """On the scheduler: follows one client's tasks for a run. It leaves with a killed client."""

    def __init__(self, client: str) -> None:
        self.name, self._client = f"llc-dask-chains-{uuid.uuid4().hex}", client
        self._expected: set[Any] = set()
        self._chains: dict[Any, float] = {}  # the longest that ends in each task of this wave
        self._work = self._span = 0.0

    def start(self, scheduler: Scheduler) -> None:  # type: ignore[override]
        self._scheduler = scheduler
        scheduler.handlers[self.name] = self.end_wave  # `run_on_scheduler` would log every call

    def update_graph(self, scheduler: Scheduler, *, client: str, tasks: list, **_: Any) -> None:
        if client == self._client:
            self._expected.update(tasks)

    def transition(self, key: Any, start: str, finish: str, *_: Any, **facts: Any) -> None:
        if finish == "forgotten":
            self._expected.discard(key)
            self._chains.pop(key, None)
        elif (start, finish) == ("processing", "memory") and key in self._expected:
            times = (one for one in facts.get("startstops", ()) if one["action"] == "compute")
            seconds = sum(one["stop"] - one["start"] for one in times)
            inputs = self._scheduler.tasks[key].dependencies
            before = max((self._chains.get(task.key, 0) for task in inputs), default=0)
            self._chains[key], self._work = before + seconds, self._work + seconds
            self._span = max(self._span, before + seconds)

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self._client:
            scheduler.plugins.pop(self.name, None)
            scheduler.handlers.pop(self.name, None)

    def end_wave(self, is_last: bool = False) -> tuple[float, float]:
        if is_last:
            self.remove_client(self._scheduler, self._client)
        wave = self._work, self._span
        self._chains, self._work, self._span = {}, 0.0, 0.0
        return wave


class Stopwatch:
    """On the client. All its time is serial, but for what it spends `waiting`."""

    def __init__(self, client: Client, ask: Callable[[Callable[[], Any]], Any]) -> None:
        """`ask` makes a call that a lost scheduler would leave unanswered."""
        self._client, self._ask, self._plugin = client, ask, ""
        self._lock, self._waiters, self._since = threading.Lock(), 0, 0.0
        self.reset(time.perf_counter())

    def reset(self, started: float) -> None:
        self._started, self._idle, self._work, self._span = started, 0.0, 0.0, 0.0

    def follow_tasks(self) -> None:
        if not self._plugin:
            self._plugin = (chains := Chains(self._client.id)).name
            self._ask(lambda: self._client.register_plugin(chains))

    def stop_following(self) -> None:
        """Take the plugin off the scheduler, where a user's own client may stay for long."""
        if self._plugin:
            self._end_wave(is_last=True)
            self._plugin = ""

    @contextmanager
    def waiting(self) -> Iterator[None]:
        busy = time.thread_time()
        with self._lock:  # threads that wait side by side are idle only once
            self._since = self._since if self._waiters else time.perf_counter()
            self._waiters += 1
        yield
        with self._lock:
            self._waiters -= 1
            self._idle += 0 if self._waiters else time.perf_counter() - self._since
            self._idle -= time.thread_time() - busy
            work, span = self._end_wave() if self._plugin else (0, 0)
            self._work, self._span = self._work + work, self._span + span

    def read(self) -> tuple[float, float]:
        """Work and span so far, in seconds."""
        serial = time.perf_counter() - self._started - self._idle
        return round(serial + self._work, 3), round(serial + self._span, 3)

    def _end_wave(self, *, is_last: bool = False) -> tuple[float, float]:
        def call() -> tuple[float, float]:
            return self._client.sync(getattr(self._client.scheduler, self._plugin), is_last=is_last)

        return self._ask(call)
