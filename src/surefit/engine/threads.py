"""Run a pass on threads. No thread outlives its pass, so forking is safe between passes."""

import functools
import math
import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sized
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from surefit.arrays import DEVICE
from surefit.engine.blas import single_threaded_blas
from surefit.engine.merge import add
from surefit.engine.scope import scope
from surefit.errors import DataError, option

T = TypeVar("T")

S = TypeVar("S")

_BUSY: ContextVar[bool] = ContextVar("busy", default=False)
"""Whether the cores are taken already, by the pass that this code is a task of."""


def thread_count() -> int:
    """Count the cores that this process may use: its affinity, its quota, or a setting."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for name in ("SUREFIT_NUM_THREADS", "OMP_NUM_THREADS"):
        with suppress(KeyError, ValueError):
            return max(1, int(os.environ[name]))
    return max(1, math.ceil(min(cores or 1, _quota())))


def _quota(root: Path = Path("/sys/fs/cgroup")) -> float:
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((root / name).read_text() for name in names).split())
            if quota > 0:
                return quota / period
    return math.inf


@contextmanager
def engine() -> Iterator[None]:
    """Enter the state in which all numerical work runs. Overflow is handled, so never warns."""
    with single_threaded_blas(), np.errstate(all="ignore"), scope():
        token = DEVICE.set(DEVICE.get())
        try:
            yield
        except RuntimeError as error:
            # PyTorch has a class for this on a GPU, and only these words on the CPU.
            if type(error).__name__ != "OutOfMemoryError" and "allocate memory" not in str(error):
                raise
            raise DataError(
                "PyTorch ran out of memory. Free some on the device, or use "
                f"{option('device', 'cpu')}."
            ) from None
        finally:
            DEVICE.reset(token)


@contextmanager
def alone() -> Iterator[None]:
    """Run passes without starting threads, since something else keeps the cores busy."""
    token = _BUSY.set(True)
    try:
        yield
    finally:
        _BUSY.reset(token)


def map_in_order(task: Callable[[S], T], items: Collection[S], most: float = math.inf) -> list[T]:
    """Return each item's result, computed as `map_and_merge` does."""
    return map_and_merge(lambda item: [task(item)], items, most) if items else []


def map_and_merge(task: Callable[[S], T], items: Iterable[S], most: float = math.inf) -> T:
    """`add` the items' results in order, however many threads (at `most`) compute them.

    One thread at a time draws an item, so a slow iterator, such as a parser, runs beside the tasks.
    If several fail, the error is that of the earliest.
    """
    most = min(most, len(items)) if isinstance(items, Sized) else most
    threads = int(min(thread_count(), most)) if most > 1 and not _BUSY.get() else 1
    if threads == 1:
        return functools.reduce(add, map(task, items))
    job = _Job(task, iter(items), lead=2 * threads)
    with alone():
        helpers = [
            threading.Thread(
                target=copy_context().run, args=(single_threaded_blas()(job.work),), daemon=True
            )
            for _ in range(threads - 1)
        ]
        try:
            for helper in helpers:
                helper.start()
            job.work()
            for helper in helpers:
                helper.join()
        except BaseException as error:  # Ctrl-C while waiting
            job.fail(-1, error)
    if job.errors:
        raise job.errors.pop(min(job.errors))
    return job.total


class _Job(Generic[S, T]):
    total: T

    def __init__(self, task: Callable[[S], T], items: Iterator[S], lead: int) -> None:
        self.task, self.items, self.lead = task, items, lead
        self.started = self.merged = 0
        self.waiting: dict[int, T] = {}
        self.errors: dict[int, BaseException] = {}
        self.changed, self.drawing = threading.Condition(), threading.Lock()

    def work(self) -> None:
        number = -1
        try:
            while True:
                with self.drawing:
                    number = self.started
                    if not self._may_start():
                        return
                    try:
                        item = next(self.items)
                    except StopIteration:
                        return
                    self.started += 1
                self._deliver(number, self.task(item))
                del item
        except BaseException as error:  # Ctrl-C too: the other threads must stop
            self.fail(number if isinstance(error, Exception) else -1, error)

    def fail(self, number: int, error: BaseException) -> None:
        with self.changed:
            self.errors.setdefault(number, error)
            self.changed.notify_all()

    def _may_start(self) -> bool:
        with self.changed:
            # The lead bounds how many unmerged results can pile up behind a slow block.
            self.changed.wait_for(lambda: self.errors or self.started < self.merged + self.lead)
            return not self.errors

    def _deliver(self, number: int, result: T) -> None:
        with self.changed:
            self.waiting[number] = result
            while self.merged in self.waiting:
                result = self.waiting.pop(self.merged)
                self.total = add(self.total, result) if self.merged else result
                self.merged += 1
            self.changed.notify_all()
