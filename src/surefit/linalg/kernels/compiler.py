"""Compiling a kernel once, and the few instructions that Numba has no words for."""

import contextlib
import functools
import logging
import threading
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic
from numpy.typing import NDArray

from surefit.linalg.kernels.cache import KernelCache

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Kernel: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Callable[..., Any])

FOUR = ir.VectorType(ir.DoubleType(), 4)

VECTOR = types.Array(types.float64, 1, "C", readonly=True)
MATRIX = types.Array(types.float64, 2, "C", readonly=True)
CUBE = types.Array(types.float64, 3, "C", readonly=True)
INDEX = types.Array(types.int32, 2, "C", readonly=True)
WHOLE = types.Array(types.int64, 1, "C", readonly=True)


@functools.cache
def _say_so() -> None:
    logging.getLogger("surefit").warning(
        "surefit is compiling its kernels for large data. This takes a few seconds, once."
    )


class _Announcer(event.Listener):  # type: ignore[misc]
    """Hears of a compilation only when the cache has failed to supply it."""

    def on_start(self, _: object) -> None:
        _say_so()

    def on_end(self, _: object) -> None:
        return None


def _jit(reorder: bool, **options: bool) -> Any:
    allowed = {"reassoc", "contract"} if reorder else {"contract"}
    return numba.njit(fastmath=allowed, error_model="numpy", **options)


def helper(reorder: bool) -> Callable[[F], F]:
    """Make a function that only kernels call. One that keeps its order is inlined."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": not reorder}
    return _jit(reorder, **options)


def kernel(*signature: Any, reorder: bool = True) -> Callable[[Callable[..., Any]], Kernel]:
    """Compile on first use, for one signature that serves writable and read-only arrays alike.

    `reorder` lets sums become vector code. Turn it off for a short sum of scattered values: with
    AVX-512 that would become gather instructions, which take up to three times as long.
    """

    def decorate(function: Callable[..., Any]) -> Kernel:
        compiled = _jit(reorder, nogil=True)(function)
        ready = threading.Event()

        def call(*arguments: Any) -> Any:
            if not ready.is_set():
                with global_compiler_lock, event.install_listener("numba:compile", _Announcer()):
                    if not ready.is_set():
                        # Beside the source if that can be written, and else in the user's cache.
                        with contextlib.suppress(RuntimeError):
                            compiled._cache = KernelCache(function)
                        compiled.compile(signature)
                        compiled.disable_compile()
                        ready.set()
            return compiled(*arguments)

        return call

    return decorate


def instruction(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function for kernels from one that takes LLVM's builder and the arguments."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            result = emit(builder, *arguments)
            return context.get_dummy_value() if result is None else result

        typers = {
            1: lambda _, a: (signature, generate),
            2: lambda _, a, b: (signature, generate),
            3: lambda _, a, b, c: (signature, generate),
            4: lambda _, a, b, c, d: (signature, generate),
            5: lambda _, a, b, c, d, e: (signature, generate),
            7: lambda _, a, b, c, d, e, f, g: (signature, generate),
        }
        return intrinsic(typers[len(signature.args)])

    return decorate


@instruction(types.float64(types.float64, types.float64))
def less(builder: Any, value: Any, centre: Any) -> Any:
    """Subtract, so that (x - c) * b can never be turned into x * b - c * b."""
    # Numba adds its fast-math flags only to an instruction that has none.
    return builder.fsub(value, centre, flags=["contract"])


@instruction(types.CPointer(types.float64)(types.int64))
def floats_at(builder: Any, address: Any) -> Any:
    """Return a pointer. Whoever gave the address keeps the memory alive."""
    return builder.inttoptr(address, ir.DoubleType().as_pointer())


@instruction(types.CPointer(types.int32)(types.int64))
def integers_at(builder: Any, address: Any) -> Any:
    """The same for 32-bit integers."""
    return builder.inttoptr(address, ir.IntType(32).as_pointer())


@instruction(types.int64(types.float64))
def bits_of(builder: Any, value: Any) -> Any:
    """Read a float as an integer."""
    return builder.bitcast(value, ir.IntType(64))


def fetch(builder: Any, address: Any) -> None:
    """Ask for some memory that will be read soon. Any address is harmless."""
    pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.inttoptr(address, pointer), flag(0), flag(2), flag(1)])


prefetch = instruction(types.void(types.int64))(fetch)
