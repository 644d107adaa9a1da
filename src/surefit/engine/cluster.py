"""Parts on the workers of a Dask cluster. Scheduling, transport and recovery are all Dask's."""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from surefit.engine.merge import add
from surefit.engine.parts import P, Parts
from surefit.engine.progress import Meter
from surefit.engine.spill import size_of
from surefit.engine.threads import alone, engine
from surefit.errors import COMMAND_LINE, DataError, FormulaError, SurefitError, quote

T = TypeVar("T")

FAN_IN = 16
"""Results that one task merges."""


def connect(address: str) -> Any:
    """Return a client of the scheduler there, or say why there is none."""
    try:
        from distributed import Client
    except ImportError:
        raise FormulaError(
            '--scheduler needs Dask, which is not installed. Run `pip install "dask[distributed]"`.'
        ) from None
    try:
        return Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot reach a Dask scheduler at {quote(address)}: {error}") from None


def current_client() -> Any:
    """Return the client that Dask would compute with, or None."""
    from dask.base import get_scheduler

    client = getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "submit") else None


@dataclass(frozen=True)
class Box:
    """Hides a value from Dask's graph tools, but tells its size, so that it is not moved about."""

    value: Any
    size: int = 0

    def __sizeof__(self) -> int:
        return self.size


class Call:
    """A function as a worker runs it. Our errors come back as values, so that the first wins."""

    def __init__(self, function: Callable[..., Any], keep: bool = False) -> None:
        self.function = function
        self.keep = keep
        self.command_line = COMMAND_LINE.get()
        self.__name__ = "surefit"

    def __call__(self, *given: Any) -> Box:
        values = [each.value if isinstance(each, Box) else each for each in given]
        if failure := next((x for x in values if isinstance(x, SurefitError)), None):
            return Box(failure)
        token = COMMAND_LINE.set(self.command_line)
        try:
            with engine(), alone():
                value = self.function(*values)
        except SurefitError as error:
            return Box(error.with_traceback(None))
        finally:
            COMMAND_LINE.reset(token)
        return Box(value, size_of(value) if self.keep else 0)


def _merge(first: Any, *rest: Any) -> Any:
    return functools.reduce(add, rest, copy.deepcopy(first))  # a task may be run again


class OnCluster(Parts[P]):
    """Each part is a future. If its worker dies, Dask makes it again from its source."""

    def __init__(
        self, client: Any, futures: list[Any], heights: list[int], check: Callable[[], None]
    ) -> None:
        self.client = client
        self.futures = futures
        self.heights = heights
        self.check = check

    @classmethod
    def of(
        cls, client: Any, futures: list[Any], check: Callable[[], None] = lambda: None
    ) -> "OnCluster[Any]":
        """Wait for boxed parts, each of which has a `height`. `check` runs after each pass."""
        parts: OnCluster[Any] = cls(client, futures, [0] * len(futures), check)
        return cls(client, futures, parts.listed(lambda part: part.height), check)

    def _submit(self, call: Call, each: tuple[Sequence[Any], ...]) -> list[Any]:
        boxes = ([Box(entry) for entry in entries] for entries in each)
        return list(self.client.map(call, self.futures, *boxes, pure=False))

    def run(self, task: Callable[..., T], *each: Sequence[Any]) -> T:
        meter = Meter(sum(self.heights))
        results = self._submit(Call(task), each)
        level, merge = results, Call(_merge)
        while len(level) > 1:
            level = [
                self.client.submit(merge, *level[k : k + FAN_IN], pure=False)
                for k in range(0, len(level), FAN_IN)
            ]
        if meter.listener:
            from distributed import as_completed

            heights = {future.key: rows for future, rows in zip(results, self.heights, strict=True)}
            for future in as_completed(results):
                meter.advance(heights[future.key])
        del results  # so that each is freed once it is merged
        value = level[0].result().value
        self.check()
        if isinstance(value, SurefitError):
            raise value
        return value

    def map(self, change: Callable[..., T], *each: Sequence[Any]) -> Parts[T]:
        # An error in making a part comes out of the next pass over it.
        return OnCluster(
            self.client, self._submit(Call(change, keep=True), each), self.heights, self.check
        )

    def only(self, numbers: Sequence[int]) -> Parts[P]:
        futures, heights = ([x[k] for k in numbers] for x in (self.futures, self.heights))
        return OnCluster(self.client, futures, heights, self.check)
