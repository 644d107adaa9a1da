"""Holding BLAS at one thread while a fit runs, and then restoring the caller's setting.

The parallelism is ours, over blocks. BLAS threads would compete with it, and would make the last
bits of a result depend on their number.
"""

import functools
import importlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from threadpoolctl import OpenBLASController, ThreadpoolController

Limits: TypeAlias = list[tuple[Any, int]]
"""Libraries, each with its number of threads."""


@functools.cache
def _libraries(per_thread: bool) -> list[Any]:
    """Return the libraries whose limit is each thread's own, or else those with a shared one."""
    importlib.import_module("scipy.linalg")  # SciPy brings a BLAS of its own

    def is_per_thread(library: Any) -> bool:
        kind = library.internal_api
        return kind == "mkl" or (kind == "openblas" and library.threading_layer == "openmp")

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in found if is_per_thread(library) == per_thread]


def _set_limits(limits: Limits) -> None:
    # threadpoolctl ignores every thread but the first to set OpenBLAS's shared limit. Overlapping
    # fits set it in one thread and restore it in another, so no thread may stay its owner.
    for library, threads in limits:
        OpenBLASController.clear_controlling_thread(force=True)
        library.set_num_threads(threads)
        OpenBLASController.clear_controlling_thread()


def _limit_to_one(per_thread: bool) -> Limits:
    """Return the limits as they were."""
    before = [(library, library.num_threads) for library in _libraries(per_thread)]
    _set_limits([(library, 1) for library, _ in before])
    return before


class _SharedLimit:
    """The first fit to start sets it, and the last to end restores it."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.before: Limits = []

    def enter(self) -> None:
        with self.lock:
            if not self.users:
                self.before = _limit_to_one(per_thread=False)
            self.users += 1

    def leave(self) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                _set_limits(self.before)

    def forked(self) -> None:
        """Forget the fits of threads that do not exist in this child process."""
        if self.users:
            _set_limits(self.before)
        self.lock, self.users = threading.Lock(), 0


_SHARED = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_SHARED.forked)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS at one thread. Every thread that computes must enter this itself."""
    before = _limit_to_one(per_thread=True)
    _SHARED.enter()
    try:
        yield
    finally:
        _SHARED.leave()
        _set_limits(before)
