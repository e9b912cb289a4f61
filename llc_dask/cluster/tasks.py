"""A function as a cluster runs it: after the checks, and keeping account of its blocks."""

from collections.abc import Callable
from typing import Any

from distributed import get_worker

from ..cache.blocks import recording
from ..progress import redirected
from .checks import Expectation, prepare_worker
from .workers import Task


class CheckedTask(Task):
    """Its account goes to the client as an event, which arrives before the result is announced."""

    def __init__(
        self, function: Callable[..., Any], threads: int, expectation: Expectation, topic: str
    ) -> None:
        super().__init__(function, threads)
        self._expectation, self._topic = expectation, topic

    def __call__(self, *arguments: Any) -> Any:
        try:
            worker = get_worker()
        except ValueError:  # a user may compute our arrays anywhere
            return super().__call__(*arguments)

        def report(share: float) -> None:
            worker.log_event(self._topic, {"task": str(key), "share": share})

        key = worker.get_current_task()
        prepare_worker(self._expectation)
        with recording() as ledger, redirected(report):
            result = super().__call__(*arguments)
        if ledger:
            entries = [(*block, *entry) for block, entry in ledger.items()]
            worker.log_event(self._topic, {"blocks": entries})
        return result
