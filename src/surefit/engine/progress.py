"""Telling whoever shows progress what a long fit is doing."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

PATIENCE = 0.7
"""Seconds before anything is shown."""

LONG_PASS = 0.2
"""Seconds after which a pass is counted and shown."""


@dataclass
class _Listener:
    show: Callable[[str], None]
    stage: str = "Starting"
    passes: int = 0


_LISTENER: ContextVar[_Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(show: Callable[[str], None] | None) -> Iterator[None]:
    """Send progress to `show`, or nowhere."""
    token = _LISTENER.set(_Listener(show) if show else None)
    try:
        yield
    finally:
        _LISTENER.reset(token)


def announce(stage: str) -> None:
    """Say what is happening now."""
    if listener := _LISTENER.get():
        listener.stage = stage
        listener.show(stage)


class Meter:
    """Counts the rows of one pass."""

    def __init__(self, total: int = 0) -> None:
        self.listener, self.start = _LISTENER.get(), time.perf_counter()
        self.total, self.done, self.number = total, 0, 0

    def advance(self, rows: int) -> None:
        """Note that some more rows are done."""
        self.done += rows
        listener, seconds = self.listener, time.perf_counter() - self.start
        if listener and seconds > LONG_PASS and self.done:
            if not self.number:
                self.number = listener.passes = listener.passes + 1
            of = f" of {self.total:,}" if self.total else ""
            listener.show(
                f"{listener.stage}. Pass {self.number}: {self.done:,}{of} rows, "
                f"{self.done / seconds:,.0f} rows/s"
            )


@contextmanager
def progress() -> Iterator[None]:
    """Show what long work is doing, in a terminal or a notebook, unless that is shown already."""
    if _LISTENER.get() or not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield
        return
    from rich.console import Console
    from rich.text import Text

    status = Console(stderr=True).status("Starting")
    timer = threading.Timer(PATIENCE, status.start)
    timer.start()
    try:
        with listening(lambda stage: status.update(Text(stage))):
            yield
    finally:
        timer.cancel()
        timer.join()
        status.stop()
