"""Run a pass on threads. No thread outlives its pass, so forking is safe between passes."""

import functools
import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import threadpoolctl

T = TypeVar("T")

PROGRESS: ContextVar[Callable[[str], None] | None] = ContextVar("progress", default=None)
"""Told what a long fit is doing now."""


def announce(stage: str) -> None:
    """Tell whoever shows progress what is happening."""
    if listener := PROGRESS.get():
        listener(stage)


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


class _SingleThreadedBlas:
    """Holds BLAS at one thread while any fit runs, and then restores the caller's setting.

    The parallelism is ours, over blocks. BLAS threads would compete with it, and would make the
    last bits of a result depend on their number.
    """

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.limiter: Any = None

    @functools.cached_property
    def controller(self) -> Any:
        return threadpoolctl.ThreadpoolController().select(user_api="blas")

    def enter(self) -> None:
        with self.lock:
            if not self.users:
                self.limiter = self.controller.limit(limits=1)
            self.users += 1

    def leave(self) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.limiter.restore_original_limits()

    def forked(self) -> None:
        """Forget the fits of threads that do not exist in this child process."""
        if self.users:
            self.limiter.restore_original_limits()
        self.lock, self.users = threading.Lock(), 0


_BLAS = _SingleThreadedBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_BLAS.forked)


@contextmanager
def engine() -> Iterator[None]:
    """Enter the state in which all numerical work runs. Overflow is handled, so never warns."""
    _BLAS.enter()
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _BLAS.leave()


def map_and_merge(
    task: Callable[[int], T], count: int, merge: Callable[[T, T], T], threaded: bool = True
) -> T:
    """Merge task(0), ..., task(count - 1) in that order, however many threads compute them."""
    threads = min(thread_count(), count) if threaded and count > 1 else 1
    if threads == 1:
        return functools.reduce(merge, map(task, range(count)))
    job = _Job(task, count, merge, lead=2 * threads)
    helpers = [threading.Thread(target=job.work, daemon=True) for _ in range(threads - 1)]
    for helper in helpers:
        helper.start()
    job.work()
    for helper in helpers:
        helper.join()
    if job.error:
        raise job.error
    return job.total


class _Job(Generic[T]):
    total: T

    def __init__(
        self, task: Callable[[int], T], count: int, merge: Callable[[T, T], T], lead: int
    ) -> None:
        self.task, self.count, self.merge, self.lead = task, count, merge, lead
        self.started = self.merged = 0
        self.waiting: dict[int, T] = {}
        self.error: BaseException | None = None
        self.changed = threading.Condition()

    def work(self) -> None:
        try:
            with np.errstate(all="ignore"):
                while (number := self._claim()) is not None:
                    self._deliver(number, self.task(number))
        except BaseException as error:  # Ctrl-C too: the other threads must stop
            with self.changed:
                self.error = self.error or error
                self.changed.notify_all()

    def _claim(self) -> int | None:
        with self.changed:
            # The lead bounds how many unmerged results can pile up behind a slow block.
            self.changed.wait_for(lambda: self.error or self.started < self.merged + self.lead)
            if self.error or self.started == self.count:
                return None
            self.started += 1
            return self.started - 1

    def _deliver(self, number: int, result: T) -> None:
        with self.changed:
            self.waiting[number] = result
            while self.merged in self.waiting:
                result = self.waiting.pop(self.merged)
                self.total = self.merge(self.total, result) if self.merged else result
                self.merged += 1
            self.changed.notify_all()
