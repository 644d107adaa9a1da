"""Four numbers in one register, for kernels that scatter and gather. Addresses are in bytes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from surefit.linalg.kernels.compiler import FOUR, instruction


class _FourType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("surefit.four")


register_model(_FourType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FOUR))
_FOUR = _FourType()


def _vector(builder: Any, values: Any) -> Any:
    vector = FOUR(ir.Undefined)
    for k, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.IntType(32)(k))
    return vector


@instruction(_FOUR(*[types.float64] * 4))
def four(builder: Any, *values: Any) -> Any:
    return _vector(builder, values)


@instruction(_FOUR(types.int64))
def load(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, FOUR.as_pointer()), align=8)


@instruction(types.void(types.int64, _FOUR))
def store(builder: Any, address: Any, values: Any) -> None:
    builder.store(values, builder.inttoptr(address, FOUR.as_pointer()), align=8)


@instruction(types.void(types.int64, _FOUR))
def add_at(builder: Any, address: Any, values: Any) -> None:
    place = builder.inttoptr(address, FOUR.as_pointer())
    builder.store(builder.fadd(builder.load(place, align=8), values), place, align=8)


@instruction(_FOUR(_FOUR, _FOUR))
def plus(builder: Any, left: Any, right: Any) -> Any:
    return builder.fadd(left, right)


@instruction(_FOUR(types.float64, _FOUR))
def times(builder: Any, scale: Any, values: Any) -> Any:
    return builder.fmul(_vector(builder, [scale] * 4), values)


@instruction(_FOUR(_FOUR, _FOUR))
def product(builder: Any, left: Any, right: Any) -> Any:
    return builder.fmul(left, right)


@instruction(types.float64(_FOUR))
def total(builder: Any, values: Any) -> Any:
    a, b, c, d = (builder.extract_element(values, ir.IntType(32)(k)) for k in range(4))
    return builder.fadd(builder.fadd(a, b), builder.fadd(c, d))
