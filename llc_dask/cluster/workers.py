"""Whatever computes a stage's Dask graphs: the threads of this process, or a cluster."""

from __future__ import annotations

import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Self

from threadpoolctl import threadpool_limits

from ..kernels.machine.threads import default_threads, map_on
from ..progress import Progress, redirected

in_use: ContextVar[Workers | None] = ContextVar("workers", default=None)


class Workers(ABC):
    is_one_machine = True  # so a lone task can borrow all their cores

    def __init__(self, progress: Progress | None = None) -> None:
        self.progress = progress or Progress(quiet=True)
        self.seconds: dict[str, float] = {}  # by stage
        self._callers, self._is_abandoned = 1, False  # of `each`

    @abstractmethod
    def count(self) -> int:
        """How many tasks can run at once."""

    @abstractmethod
    def task(self, function: Callable[..., Any], *, one_of: int = 0) -> Task:
        """`function`, made fit to be a task. If it is `one_of` a few, they share the idle cores."""

    @abstractmethod
    def get(self, graph: Any, keys: Any, *, after_crash: Any = None, **_: Any) -> Any:
        """The results of some of a graph's tasks. This is what Dask calls a scheduler."""

    def keep(self, graph: Any, keys: list, *, dealt: bool = False) -> list[Any]:
        """The same, but as inputs of later graphs: left where they are made, or `dealt` round."""
        return list(self.get(graph, keys))

    def share(self, networks: Iterable[str]) -> None:  # noqa: B027
        """Let all later tasks use the networks of these digests. Threads have them already."""

    @abstractmethod
    def map(self, function: Callable[[Any], Any], items: Sequence) -> list[Any]:
        """`function(item)` for each item, in order."""

    def compute(self, collection: Any, *, after_crash: Any = None) -> list[Any]:
        """Each partition of a Dask bag, or each chunk of an array.

        One that kills its workers is computed again, from the collection `after_crash` if given.
        """
        from dask.core import flatten  # late, like all of Dask: `predict` does without it

        def optimised(one: Any) -> tuple[Any, list]:
            keys = one.__dask_keys__()
            return one.__dask_optimize__(one.__dask_graph__(), keys), list(flatten(keys))

        other = None if after_crash is None else partial(optimised, after_crash)
        return list(self.get(*optimised(collection), after_crash=other))

    def each(self, function: Callable[[Any], Any], items: Sequence, at_once: int = 1) -> list[Any]:
        """`function(item)` for each item, here on the client. Each gets its stretch of the bar."""
        shares = [0.0] * len(items)

        def update(number: int, share: float) -> None:
            shares[number] = share
            whole(sum(shares) / len(shares))

        def call(number: int) -> Any:
            with redirected(partial(update, number)):
                return function(items[number])

        before, self._callers = self._callers, max(min(at_once, len(items)), 1)
        with redirected() as whole, map_on(self._callers) as each:
            try:
                results = list(each(call, range(len(items))))
            except BaseException:
                self._is_abandoned = self._callers > 1  # the other threads must not wait on
                raise
        self._callers = before
        return results

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Show and time a stage; its tasks move the bar."""
        started = time.perf_counter()
        with self.progress.stage(name) as update, redirected(update):
            yield
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - started

    @contextmanager
    def as_current(self) -> Iterator[Self]:
        """Meanwhile, the stages compute on these workers."""
        token = in_use.set(self)
        try:
            yield self
        finally:
            in_use.reset(token)


class Task:
    """A function that, while it runs, has some `threads` as its current workers."""

    def __init__(self, function: Callable[..., Any], threads: int) -> None:
        self.function, self._threads = function, max(threads, 1)
        self.__name__: str = getattr(function, "func", function).__name__  # as Dask shows it
        self._token = uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token  # never an earlier task's, which may have failed

    def __call__(self, *arguments: Any) -> Any:
        with Threads(threads=self._threads).as_current():
            return self.function(*arguments)


class Threads(Workers):
    """For work too small to be worth a cluster. The kernels release the interpreter's lock."""

    def __init__(self, progress: Progress | None = None, threads: int | None = None) -> None:
        super().__init__(progress)
        self._threads = threads or default_threads()

    def count(self) -> int:
        return self._threads

    def task(self, function: Callable[..., Any], *, one_of: int = 0) -> Task:
        return Task(function, one_of and self._threads // one_of)

    def get(self, graph: Any, keys: Any, *, after_crash: Any = None, **_: Any) -> Any:
        from dask import local, threaded

        with threadpool_limits(1), redirected():
            if self._threads == 1:
                return local.get_sync(graph, keys)
            return threaded.get(graph, keys, num_workers=self._threads)

    def map(self, function: Callable[[Any], Any], items: Sequence) -> list[Any]:
        task, results = self.task(function, one_of=len(items)), []
        threads = max(min(self._threads, len(items)), 1)
        with redirected() as update, threadpool_limits(1), map_on(threads) as each:
            for result in each(task, items):
                results.append(result)
                update(len(results) / len(items))
        return results
