"""What the user sees on stderr while waiting: a bar with time left, or plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

Update = Callable[[float], None]  # takes the share that is done, from 0 to 1
_SECONDS_BETWEEN_LINES = 10
_update: ContextVar[Update] = ContextVar("update", default=lambda share: None)
Listener = Callable[[str, int, int], None]
_listener: ContextVar[Listener] = ContextVar("listener", default=lambda activity, done, total: None)


def advance(share: float) -> None:
    """Tell how much of the present work is done. In a task, that reaches the client's bar."""
    _update.get()(share)


@contextmanager
def redirected(update: Update = lambda share: None) -> Iterator[Update]:
    """Meanwhile `advance` calls `update`. Yields what it called before."""
    token = _update.set(update)
    try:
        yield token.old_value if callable(token.old_value) else lambda share: None
    finally:
        _update.reset(token)


def tell(activity: str, done: int, total: int) -> None:
    """Like `advance`, for work that may not be needed, such as a download. `total` may be 0."""
    _listener.get()(activity, done, total)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


class Progress:
    def __init__(self, *, quiet: bool = False, bars: bool = True) -> None:
        self._quiet, self._bars = quiet, bars and not quiet

    @property
    def is_watched(self) -> bool:
        return sys.stderr.isatty()

    def say(self, message: str) -> None:
        """In a log, the line starts with the time."""
        stamp = "" if self.is_watched else time.strftime("%Y-%m-%dT%H:%M:%S%z ")
        if not self._quiet:
            print(stamp + printable(message), file=sys.stderr, flush=True)

    def fail(self, message: str) -> None:
        """The last line of a command that will exit with 1. Like every error, it has no time."""
        if not self._quiet:
            print(printable(f"Error: {message}"), file=sys.stderr, flush=True)

    @contextmanager
    def stage(self, name: str) -> Iterator[Update]:
        show = _bar if self.is_watched and self._bars else self._lines
        with show(name) as update:
            yield update

    @contextmanager
    def activities(self) -> Iterator[None]:
        """Meanwhile each activity that `tell` names is shown as a stage."""
        with ExitStack() as stack:
            current: dict[str, Update] = {}

            def show(activity: str, done: int, total: int) -> None:
                if activity not in current:
                    stack.close()
                    current.clear()
                    current[activity] = stack.enter_context(self.stage(activity))
                current[activity](done / total if total else 0)

            with listening(show):
                yield

    @contextmanager
    def _lines(self, name: str) -> Iterator[Update]:
        started = told = time.monotonic()

        def update(share: float) -> None:
            nonlocal told
            now = time.monotonic()
            if 0 < share < 1 and now - told >= _SECONDS_BETWEEN_LINES:
                told = now
                self.say(
                    f"{name}: {share:.0%}, about {(now - started) * (1 / share - 1):.0f} s left"
                )

        yield update
        self.say(f"{name}: done in {time.monotonic() - started:.1f} s")


@contextmanager
def _bar(name: str) -> Iterator[Update]:
    from rich import console, progress

    columns = [
        progress.TextColumn("{task.description:<10}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    ]
    with progress.Progress(
        *columns, console=console.Console(stderr=True), redirect_stdout=False
    ) as bar:
        task = bar.add_task(name, total=1)
        yield lambda share: bar.update(task, completed=min(share, 0.999))
        bar.update(task, completed=1)


def printable(text: str) -> str:
    """`text` with what would command a terminal, as a file's name might, spelt out."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def in_units(size: float) -> str:
    """A number of bytes, for people.

    >>> in_units(3_600_000_000)
    '3.6 GB'
    """
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
