"""A Dask graph, written task by task. `dask.delayed` would copy it for every task that is added."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

from dask.task_spec import Task, TaskRef

_ADDED_AT_ONCE = 4


class Graph:
    def __init__(self, wrap: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
        """`wrap` makes a function fit to be a task."""
        self.tasks: dict[Any, Task] = {}
        self._wrap, self._token = wrap, uuid.uuid4().hex

    def add(self, function: Callable[..., Any], *inputs: Any) -> TaskRef:
        """Among `inputs`, other tasks and futures arrive as their values."""
        key = f"{function.__name__}-{self._token}", len(self.tasks)
        self.tasks[key] = Task(key, self._wrap(function), *inputs)
        return TaskRef(key)

    def total(self, terms: Sequence[TaskRef]) -> TaskRef:
        """Their sum, as a tree. Its order is fixed, so it has the same bits on any cluster."""
        while len(terms) > 1:
            starts = range(0, len(terms), _ADDED_AT_ONCE)
            terms = [self.add(add_up, *terms[n : n + _ADDED_AT_ONCE]) for n in starts]
        return terms[0]


def add_up(*terms: Sequence) -> list:
    """Each term is a list of arrays."""
    return [sum(others, first) for first, *others in zip(*terms, strict=True)]
