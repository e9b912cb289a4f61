"""A function as workers run it: after the checks, and keeping account of its blocks."""

import uuid
from collections.abc import Callable
from typing import Any

from distributed import get_worker

from ..cache.blocks import recording
from ..datasets.files import OnProgress
from ..progress import Update
from .checks import Expectation, prepare_worker


class Task:
    """Its account goes to the client as an event, which arrives before the result is announced."""

    def __init__(self, function: Callable[..., Any], expectation: Expectation, topic: str) -> None:
        self._function, self._expectation, self._topic = function, expectation, topic
        self.__name__: str = getattr(function, "func", function).__name__  # as Dask shows it
        self.key = f"{self.__name__}-{uuid.uuid4().hex}"

    def __dask_tokenize__(self) -> str:
        return self.key  # never an earlier task's, which may have failed

    def __call__(self, *arguments: Any) -> Any:
        prepare_worker(self._expectation)
        with recording() as ledger:
            result = self._function(*arguments)
        if ledger:
            entries = [(*block, *entry) for block, entry in ledger.items()]
            get_worker().log_event(self._topic, {"blocks": entries})
        return result

    def on_block(self, block: Any, block_id: tuple[int, ...] = (0,)) -> Any:
        return self(block, block_id[0])


def with_progress(work: Callable[[OnProgress], None], report: Update) -> None:
    told = 0.0

    def on_progress(activity: str, done: int, total: int) -> None:
        nonlocal told
        if total and abs(done / total - told) > 0.01:
            report(told := done / total)

    work(on_progress)


def report_progress(topic: str, share: float) -> None:
    worker = get_worker()
    worker.log_event(topic, {"task": str(worker.get_current_task()), "share": share})
