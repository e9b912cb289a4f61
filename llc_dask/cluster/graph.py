"""A Dask graph, written task by task. `dask.delayed` would copy it for every task that is added."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

from dask.task_spec import Task, TaskRef

from .workers import Workers

_ADDED_AT_ONCE = 4


class Graph:
    def __init__(self, workers: Workers) -> None:
        self._tasks: dict[Any, Task] = {}
        self._workers, self._token = workers, uuid.uuid4().hex

    def add(self, function: Callable[..., Any], *inputs: Any, one_of: int = 0) -> TaskRef:
        """Among `inputs`, other tasks and futures arrive as their values."""
        task = self._workers.task(function, one_of=one_of)
        key = f"{task.__name__}-{self._token}", len(self._tasks)
        self._tasks[key] = Task(key, task, *inputs)
        return TaskRef(key)

    def compute(self, wanted: Sequence[TaskRef]) -> list[Any]:
        return list(self._workers.get(self._tasks, [task.key for task in wanted]))

    def keep(self, wanted: Sequence[TaskRef], *, dealt: bool = False) -> list[Any]:
        return self._workers.keep(self._tasks, [task.key for task in wanted], dealt=dealt)

    def total(self, terms: Sequence[TaskRef]) -> TaskRef:
        """Their sum, as a tree. Its order is fixed, so it has the same bits on any cluster."""
        while len(terms) > 1:
            starts = range(0, len(terms), _ADDED_AT_ONCE)
            terms = [self.add(add_up, *terms[n : n + _ADDED_AT_ONCE]) for n in starts]
        return terms[0]


def add_up(*terms: Sequence) -> list:
    """Each term is a list of arrays."""
    return [sum(others, first) for first, *others in zip(*terms, strict=True)]
