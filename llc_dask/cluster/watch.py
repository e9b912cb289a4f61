"""Waiting on a call that may never return."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

Result = TypeVar("Result")

_SECONDS_BETWEEN_CHECKS = 0.5


def watched(call: Callable[[], Result], check: Callable[[], None]) -> Result:
    """The result of `call`, unless `check`, which is repeated meanwhile, raises first.

    A timeout would not do: it would also cut off a large result that is still arriving.
    """
    outcome: Future[Result] = Future()

    def attend() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=attend, daemon=True).start()  # a pool's thread would hold up the exit
    while not wait([outcome], _SECONDS_BETWEEN_CHECKS).done:
        check()
    return outcome.result()
