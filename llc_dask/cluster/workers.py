"""Whatever runs a stage's tasks: a cluster's workers, or the threads of this process."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from ..kernels.machine.threads import default_threads, map_on
from ..progress import Progress, Update

if TYPE_CHECKING:
    import dask.array as da
    from dask.task_spec import TaskRef

    from .graph import Graph

AfterCrash = Callable[[Any], Any]


class Crew(ABC):
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.seconds: dict[str, float] = {}
        self._update: Update = lambda share: None

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Show and time a stage; its tasks move the bar."""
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

    @contextmanager
    def own_progress(self) -> Iterator[Update]:
        """For work of many waves: tasks leave the bar alone, and this moves it."""
        whole, self._update = self._update, lambda share: None
        yield whole
        self._update = whole

    @abstractmethod
    def count(self) -> int:
        """How many tasks can run at once."""

    @abstractmethod
    def checked(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, made fit to be a task."""

    @abstractmethod
    def held(self, value: Any) -> Any:
        """A large value, to be `shared` by the tasks of several calls."""

    @abstractmethod
    def map(
        self,
        function: Callable[..., Any],
        items: Sequence,
        *shared: Any,
        after_crash: AfterCrash = lambda item: item,
    ) -> list[Any]:
        """`function(item, *shared)` for each item, in order."""

    @abstractmethod
    def compute(self, array: da.Array, function: Callable[[Any, int], Any]) -> list[Any]:
        """`function(chunk, number)` for each chunk of rows, called where the chunk is made."""

    @abstractmethod
    def fetch(self, graph: Graph, wanted: Sequence[TaskRef]) -> list[Any]:
        """The results of some of a graph's tasks."""

    def keep(self, graph: Graph, wanted: Sequence[TaskRef]) -> list[Any]:
        """The same, but left where they are made, as inputs of later graphs."""
        return self.fetch(graph, wanted)


class Threads(Crew):
    """For work too small to be worth a cluster. The kernels release the interpreter's lock."""

    def count(self) -> int:
        return default_threads()

    def checked(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def held(self, value: Any) -> Any:
        return value

    def map(
        self,
        function: Callable[..., Any],
        items: Sequence,
        *shared: Any,
        after_crash: AfterCrash = lambda item: item,
    ) -> list[Any]:
        results = []
        with threadpool_limits(1), map_on(self.count()) as each:
            for result in each(lambda item: function(item, *shared), items):
                results.append(result)
                self._update(len(results) / len(items))
        return results

    def compute(self, array: da.Array, function: Callable[[Any, int], Any]) -> list[Any]:
        def reduce(number: int) -> Any:
            return function(array.blocks[number].compute(scheduler="sync"), number)

        return self.map(reduce, range(array.numblocks[0]))

    def fetch(self, graph: Graph, wanted: Sequence[TaskRef]) -> list[Any]:
        from dask.local import get_sync

        return list(get_sync(graph.tasks, [task.key for task in wanted]))
