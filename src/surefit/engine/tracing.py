"""Recording what a formula does to arrays, by handing it symbols in their place."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from surefit.arrays import NumPy, Symbolic

_FOLDED = {"add", "subtract", "multiply", "divide", "negative", "abs", "minimum", "maximum"}
_FOLDED |= {"exp", "expm1", "log", "log1p", "sqrt", "power"}
"""Steps that are worked out at once if their operands are constants."""


_OPERATORS = {
    "add": ("add", False),
    "subtract": ("subtract", False),
    "multiply": ("multiply", False),
    "divide": ("divide", False),
    "equal": ("equal", False),
    "less": ("less", False),
    "less_equal": ("less_equal", False),
    "greater": ("less", True),
    "greater_equal": ("less_equal", True),
}
"""NumPy's name for each, with the step that it is and whether its operands are swapped."""


class Untraceable(Exception):
    """The formula does something that the kernel has no operation for."""


def _binary(name: str, swapped: bool = False) -> Callable[..., "Symbol"]:
    return lambda a, b: a.xp.record(name, *((b, a) if swapped else (a, b)))


class Symbol(Symbolic):
    """One step: an operation on earlier symbols. Truth is 1 and falsehood 0."""

    xp: "Tracer"
    ndim = 1

    def __init__(self, xp: "Tracer", operation: str, operands: tuple[Any, ...]) -> None:
        self.xp = xp
        self.operation = operation
        self.operands = operands
        self.number = len(xp.steps)

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __lt__, __gt__ = _binary("less"), _binary("less", True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", True)
    __and__, __or__ = _binary("multiply"), _binary("maximum")
    __eq__ = _binary("equal")  # type: ignore[assignment]

    def __ne__(self, other: object) -> Any:
        return 1 - (self == other)

    def __neg__(self) -> "Symbol":
        return self.xp.record("negative", self)

    def __abs__(self) -> "Symbol":
        return self.xp.record("abs", self)

    def __pow__(self, exponent: "float | Symbol") -> Any:
        if isinstance(exponent, Symbol):
            raise Untraceable
        if exponent < 0 and exponent in (-0.5, -1, -1.5, -2):
            return 1 / self**-exponent
        if exponent == 0:
            return self.xp.ones_like(self)
        if exponent in (1, 0.5):
            return self if exponent == 1 else self.xp.sqrt(self)
        if exponent in (1.5, 2, 3):
            return self * self ** (exponent - 1)
        return self.xp.record("power", self, exponent)

    def __matmul__(self, other: "Symbol") -> "Symbol":
        return (self * other).sum()

    def clip(self, low: float | None, high: float | None = None) -> "Symbol":
        above = self if low is None else self.xp.maximum(self, low)
        return above if high is None else self.xp.minimum(above, high)

    def sum(self, axis: int = -1) -> "Symbol":
        return self.xp.record("sum", self)

    def max(self) -> "Symbol":
        return self.xp.record("max", self)

    def any(self) -> bool:
        """Give the answer that was guessed, and arrange for the guess to be checked."""
        guards, guesses = self.xp.guards, self.xp.guesses
        guards.append((self != 0).max())
        return len(guards) <= len(guesses) and guesses[len(guards) - 1]

    @property
    def is_reduction(self) -> bool:
        return self.operation in ("sum", "max", "tdot", "gram")

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Untraceable

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """Serve a NumPy number on the left of an operator, and refuse NumPy's other functions."""
        if method != "__call__" or options or ufunc.__name__ not in _OPERATORS:
            raise Untraceable
        name, swapped = _OPERATORS[ufunc.__name__]
        return self.xp.record(name, *(inputs[::-1] if swapped else inputs))

    def __getattr__(self, name: str) -> NoReturn:
        """A user's family may use any method of an array."""
        raise Untraceable if hasattr(np.ndarray, name) else AttributeError(name)

    __bool__ = __float__ = __array__ = __getitem__ = __setitem__ = __len__ = _refuse
    __rpow__ = __mod__ = __floordiv__ = __invert__ = __pos__ = __rand__ = __ror__ = _refuse


class Tracer(NumPy):
    """The namespace of symbols. A step that is repeated is recorded once."""

    def __init__(self, guesses: tuple[bool, ...]) -> None:
        self.steps: dict[tuple[Any, ...], Symbol] = {}
        self.guesses = guesses
        self.guards: list[Symbol] = []

    def __getattr__(self, name: str) -> Any:
        if name not in ("exp", "expm1", "log", "log1p", "sqrt", "minimum", "maximum", "where"):
            raise Untraceable
        return lambda *operands: self.record(name, *operands)

    def special(self, name: str, values: Any) -> NoReturn:
        raise Untraceable

    def ones_like(self, _: Any) -> Symbol:
        return self.leaf("constant", 1.0)

    def leaf(self, kind: str, value: float) -> Symbol:
        """Return a constant, or the input or the product with X of a given number."""
        return self.steps.setdefault((kind, repr(value)), Symbol(self, kind, (value,)))

    def record(self, operation: str, *given: Any) -> Symbol:
        if not all(isinstance(x, Symbol) or np.ndim(x) == 0 for x in given):
            raise Untraceable
        operands = [x if isinstance(x, Symbol) else self.leaf("constant", float(x)) for x in given]
        if any(x.is_reduction for x in operands):
            raise Untraceable
        if operation in _FOLDED and all(x.operation == "constant" for x in operands):
            values = [x.operands[0] for x in operands]
            return self.leaf("constant", float(getattr(np, operation)(*values)))
        key = operation, *(x.number for x in operands)
        return self.steps.setdefault(key, Symbol(self, operation, tuple(operands)))
