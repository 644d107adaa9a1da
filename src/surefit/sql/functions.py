"""The formula's row-by-row functions in SQL. NULL in any operand gives NULL."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from surefit.sql.arithmetic import Arithmetic

Writer: TypeAlias = Callable[..., str]
"""It takes an `Arithmetic`, and then the operands."""


def repeating(body: Writer) -> Writer:
    """Adapt a writer that mentions its operands several times."""
    return lambda sql, *values: sql.using(values, partial(body, sql))


def defined_everywhere(name: str) -> Writer:
    """For a function of the database's own that takes every number, and infinity."""
    return lambda sql, x: sql.real(f"{name}({sql.written(x)})")


def defined_if_finite(name: str) -> Writer:
    return repeating(lambda sql, x: sql.when(sql.below(x, math.inf), f"{name}({x})"))


def defined_up_to_one(name: str) -> Writer:
    return repeating(lambda sql, x: sql.when(f"ABS({x}) <= 1", f"{name}({x})"))


def logarithm(base: int) -> Writer:
    def snapped(sql: Arithmetic, log: str) -> str:
        """Undo the rounding that would make floor(log10(1000)) come out as 2."""
        return sql.when(f"ABS({log} - ROUND({log})) < 4e-16 * ABS({log})", f"ROUND({log})", log)

    def body(sql: Arithmetic, x: str) -> str:
        return repeating(snapped)(sql, f"({sql.log(x)} / {sql.number(math.log(base))})")

    return repeating(body)


def extreme(largest: bool) -> Writer:
    return repeating(lambda sql, *xs: sql.when(_all_known(xs), sql.extreme(largest, *xs)))


def clip(sql: Arithmetic, x: str, low: str, high: str) -> str:
    return sql.when(_all_known([x, low, high]), sql.extreme(False, sql.extreme(True, x, low), high))


def where(sql: Arithmetic, test: str, yes: str, no: str) -> str:
    return sql.case([(f"{test} <> 0", yes), (f"{test} = 0", no)])


def _all_known(values: Sequence[str]) -> str:
    return " AND ".join(f"{value} IS NOT NULL" for value in values)
