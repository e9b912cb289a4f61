"""What travels to a worker, and what comes back."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from distributed.protocol import pickle

from ..cache.blocks import Ledger, recording
from .checks import Expectation, prepare_worker


class Done(NamedTuple):
    value: Any
    ledger: Ledger


class Sealed:
    """A value that is pickled once. Dask would rebuild all its images' records at every hop."""

    def __init__(self, value: Any) -> None:
        self.pickled = pickle.dumps(value)


class Task:
    """A function as workers run it: after the checks, and keeping account of its blocks."""

    def __init__(self, function: Callable[..., Any], expectation: Expectation) -> None:
        self._function, self._expectation = Sealed(function), expectation
        self.__name__: str = getattr(function, "func", function).__name__  # as Dask shows it
        self.key = f"{self.__name__}-{uuid.uuid4().hex}"

    def __dask_tokenize__(self) -> str:
        return self.key  # never an earlier task's, which may have failed

    def __call__(self, *arguments: Any) -> Done:
        prepare_worker(self._expectation)
        with recording() as ledger:
            function, *values = (opened(one, ledger) for one in (self._function, *arguments))
            return Done(function(*values), ledger)

    def on_block(self, block: np.ndarray, *shared: Any) -> np.ndarray:
        return objects([self(block[0], *shared)])


def opened(value: Any, ledger: Ledger) -> Any:
    """What is `Sealed`, or a task's value with its account added to `ledger`, or else `value`."""
    if isinstance(value, Sealed):
        return pickle.loads(value.pickled)
    if isinstance(value, list | np.ndarray) and len(value) == 1 and isinstance(value[0], Done):
        value = value[0]  # a bag's partition, or an array's block
    if not isinstance(value, Done):
        return value
    for block, entry in value.ledger.items():
        if entry.computed or block not in ledger:
            ledger[block] = entry
    return value.value


def objects(items: Sequence) -> np.ndarray:
    return np.fromiter(items, object, len(items))
