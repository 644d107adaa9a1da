"""Something large, cut into parts that are held in memory, on disk or on a cluster."""

import pickle
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NoReturn, TypeVar

from surefit.engine.progress import Meter
from surefit.engine.scope import at_exit
from surefit.engine.spill import Mapped, Record, Spill, pickled, size_of
from surefit.engine.threads import map_and_merge

T = TypeVar("T")
P = TypeVar("P", covariant=True)

MOST_IN_USE = 8
"""Parts that are worked on at once, which bounds the memory that a pass takes."""


class Parts(ABC, Generic[P]):
    """A function gets a part, and then its own entry of each sequence in `each`.

    It may run in another process, and more than once, so it must change nothing that it is given
    and must not refer to these parts.
    """

    heights: list[int]
    """About how many rows each part stands for, to show progress."""

    def __len__(self) -> int:
        return len(self.heights)

    def __reduce__(self) -> NoReturn:
        raise TypeError("A task refers to all the parts, and not just to its own.")

    @abstractmethod
    def run(self, task: Callable[..., T], *each: Sequence[Any]) -> T:
        """Apply `task` to every part, and `add` the results in order."""

    @abstractmethod
    def map(self, change: Callable[..., T], *each: Sequence[Any]) -> "Parts[T]":
        """Apply `change` to every part now, and keep the results where the parts are."""

    @abstractmethod
    def only(self, numbers: Sequence[int]) -> "Parts[P]":
        """Return some of the parts."""

    def whole(self) -> "Whole[P] | None":
        """Return the only part, if there is just one and it is in memory here."""
        return None

    def listed(self, task: Callable[..., T], *each: Sequence[Any]) -> list[T]:
        """Return each part's result."""
        return self.run(lambda *given: [task(*given)], *each)


class Whole(Parts[P]):
    """A single part, in memory."""

    def __init__(self, part: P) -> None:
        self.part, self.heights = part, [0]

    def run(self, task: Callable[..., T], *each: Sequence[Any]) -> T:
        return task(self.part, *(entries[0] for entries in each))

    def map(self, change: Callable[..., T], *each: Sequence[Any]) -> Parts[T]:
        return Whole(self.run(change, *each))

    def only(self, numbers: Sequence[int]) -> Parts[P]:
        return self


@dataclass
class Store:
    """Where the parts of one table go: to memory while there is `room`, and then to disk."""

    room: float
    check: Callable[[], None] = lambda: None
    """Raises an error if the source has changed."""
    spill: Spill = field(default_factory=Spill)
    lock: Any = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        at_exit(self.spill.close)

    def admit(self, part: Any) -> Any:
        """Return the part, or its `Record`."""
        size = size_of(part) if self.room > 0 else 1
        with self.lock:
            self.room -= size
            fits = self.room >= 0
        return part if fits else self.spill.put(part, {})


class Stream(Parts[P]):
    """Parts on this machine. Whatever is made from one that is on disk goes to disk too."""

    def __init__(self, store: Store, kept: list[Any], heights: list[int]) -> None:
        self.store, self.kept, self.heights = store, kept, heights

    @classmethod
    def read(cls, store: Store, loaders: Iterable[Callable[[], Any]]) -> "Stream[Any]":
        """Load and keep some parts, each of which has a `height`."""
        meter = Meter()

        def task(load: Callable[[], Any]) -> tuple[list[Any], list[int]]:
            part = load()
            meter.advance(part.height)
            return [store.admit(part)], [part.height]

        return cls(store, *cls._checked(store, task, loaders))

    @staticmethod
    def _checked(store: Store, task: Callable[[Any], T], items: Iterable[Any]) -> T:
        try:
            result = map_and_merge(task, items, MOST_IN_USE)
        except Exception:
            store.check()  # a file that changed is the cause, whatever the symptom
            raise
        store.check()
        return result

    def _apply(self, task: Callable[..., T], each: tuple[Sequence[Any], ...], keep: bool) -> Any:
        meter, spill = Meter(sum(self.heights)), self.store.spill

        def numbered(number: int) -> Any:
            part = self.kept[number]
            mapped: Mapped = {}
            if isinstance(part, Record):
                part, mapped = spill.get(part)
            result = task(part, *(entries[number] for entries in each))
            meter.advance(self.heights[number])
            if not mapped:
                return [result] if keep else result
            return [spill.put(result, mapped)] if keep else _detached(result)

        return self._checked(self.store, numbered, range(len(self)))

    def run(self, task: Callable[..., T], *each: Sequence[Any]) -> T:
        return self._apply(task, each, keep=False)

    def map(self, change: Callable[..., T], *each: Sequence[Any]) -> Parts[T]:
        return Stream(self.store, self._apply(change, each, keep=True), self.heights)

    def whole(self) -> Whole[P] | None:
        single = len(self) == 1 and not isinstance(self.kept[0], Record)
        return Whole(self.kept[0]) if single else None

    def only(self, numbers: Sequence[int]) -> Parts[P]:
        kept, heights = ([x[k] for k in numbers] for x in (self.kept, self.heights))
        return Stream(self.store, kept, heights)


def _detached(result: T) -> T:
    """Copy a result, since a view would keep its part mapped, and a file descriptor open."""
    body, *buffers = pickled(result)
    return pickle.loads(body, buffers=map(bytearray, buffers))
