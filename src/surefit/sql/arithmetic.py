"""Floating-point arithmetic in SQL that gives NumPy's results, with NULL in place of NaN.

Left alone, PostgreSQL aborts a query on any overflow or underflow, and DuckDB on an argument
outside a function's domain. Both rank NaN above every number. So no method here ever returns NaN.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from surefit.sql.dialect import Dialect, Operand

HUGE = 1e303
"""Up to 100,000 numbers below this can be added without overflow."""

LOG_LARGEST, LOG_SMALLEST = 709.78, -744.0


class Arithmetic(Dialect):
    """NULL in any operand gives NULL."""

    @property
    def infinity(self) -> str:
        return self.number(math.inf)

    def defined(self, value: str) -> str:
        """Turn NaN into NULL, which SQLite does by itself."""
        if self.duckdb:
            return self.using([value], lambda x: self.when(f"NOT ISNAN({x})", x))
        return f"NULLIF({value}, 'NaN')" if self.postgres else value

    def below(self, value: str, size: float) -> str:
        """Test a value's magnitude."""
        return f"ABS({value}) < {self.number(size)}"

    def negative(self, value: Operand) -> Operand:
        return f"(- {value})" if isinstance(value, str) else -value

    def add(self, values: Sequence[Operand]) -> str:
        def widened(x: str) -> str:
            return self.when(self.below(x, 1e305), x, f"{x} * {self.infinity}")

        large = [x for x in values if isinstance(x, str) or abs(x) > 1e280]
        if self.postgres and len(large) > 1:
            values = [self.using([x], widened) if x in large else x for x in values]
        total = self.join("+", [self.written(x) for x in values])
        return self.defined(total) if len(large) > 1 else total

    def multiply(self, a: Operand, b: Operand, term: bool = False) -> str:
        """In a `term` of the linear predictor the operands are finite, and overflow may be NULL."""
        a, b = (a, b) if isinstance(b, str) else (b, a)
        if self.postgres and not isinstance(a, str) and a:
            return self._scaled(b, "*", a, term)
        product = self._checked(a, "*", b, term) if self.postgres else self._plain(a, "*", b)
        return product if term or (not isinstance(a, str) and a) else self.defined(product)

    def divide(self, a: Operand, b: Operand) -> str:
        if not isinstance(b, str) and b:
            return self._scaled(a, "/", b, False) if self.postgres else self._plain(a, "/", b)

        def ratio(x: str, y: str) -> str:
            usual = self._checked(x, "/", y, False) if self.postgres else f"{x} / {y}"
            both_infinite = f"ABS({x}) = {self.infinity} AND ABS({y}) = {self.infinity}"
            return self.case(
                [(f"{y} = 0", f"{x} * {self.infinity}"), (both_infinite, "NULL")], usual
            )

        return self.defined(self.using([a, b], ratio))

    def _plain(self, a: Operand, operator: str, b: Operand) -> str:
        return f"({self.written(a)} {operator} {self.written(b)})"

    def _scaled(self, value: Operand, operator: str, constant: float, term: bool) -> str:
        """In PostgreSQL, multiply or divide by a constant."""
        gain = abs(constant) if operator == "*" else 1 / abs(constant)

        def scaled(x: str) -> str:
            branches = [(self.below(x, 1e-320 / gain), "0")] if gain < 1 else []
            highest = (HUGE if term else 1.797e308) / gain
            branches.append((self.below(x, highest), self._plain(x, operator, constant)))
            beyond = f"{x} * {self.number(math.copysign(math.inf, constant))}"
            return self.case(branches, None if term else beyond)

        return self.using([value], scaled)

    def _checked(self, a: Operand, operator: str, b: Operand, term: bool) -> str:
        """In PostgreSQL, multiply or divide, after judging the result's size by logarithms."""

        def checked(x: str, y: str) -> str:
            size = f"{self._log_size(x)} {'+' if operator == '*' else '-'} {self._log_size(y)}"
            beyond = "NULL" if term else f"SIGN({x}) * SIGN({y}) * {self.infinity}"
            return self._by_size(
                size, f"{x} {operator} {y}", beyond, math.log(HUGE) if term else LOG_LARGEST
            )

        return self.using([a, b], checked)

    def _log_size(self, x: str) -> str:
        return f"LN(NULLIF(ABS({x}), 0))"

    def _by_size(self, log_size: str, value: str, beyond: str, most: float = LOG_LARGEST) -> str:
        """In PostgreSQL, give 0 where the value would underflow and `beyond` where it overflows."""
        bucket = f"WIDTH_BUCKET({log_size}, {LOG_SMALLEST}, {most:.2f}, 1)"
        return f"CASE {bucket} WHEN 0 THEN 0 WHEN 2 THEN {beyond} ELSE {value} END"

    def power(self, base: Operand, exponent: Operand) -> str:
        def raised(x: str, y: str) -> str:
            value = f"POWER({x}, {y})"
            if self.postgres:
                size = self.multiply(
                    y if isinstance(exponent, str) else exponent, self._log_size(x)
                )
                value = self._by_size(size, value, f"POWER(SIGN({x}), {y}) * {self.infinity}")
            if not isinstance(exponent, str) and exponent >= 0 and exponent.is_integer():
                return value
            if exponent == 0.5:
                return self.when(f"{x} >= 0", f"SQRT({x})")
            pole = f"{x} = 0 AND {y} < 0", self.infinity
            real = f"{x} >= 0 OR {y} = FLOOR({y})", value
            return self.case([pole, real, (f"{x} = - {self.infinity}", f"POWER(- {x}, {y})")])

        return self.using([base, exponent], raised)

    def exp(self, value: Operand) -> str:
        if not self.postgres:
            return f"EXP({self.written(value)})"
        return self.using([value], lambda x: self._by_size(x, f"EXP({x})", self.infinity))

    def clamped_exp(self, value: str) -> str:
        """Stop short of overflow and underflow. The value is written once, as for `bounded`."""
        return f"EXP({self.bounded(value, -740, 700)})"

    def if_between(self, value: str, low: float, high: float, body: Callable[[str], str]) -> str:
        """Write a function of a long value, which is NULL unless that is within limits."""
        if self.duckdb:
            between = f"BETWEEN {self.number(low)} AND {self.number(high)}"
            return self.let(value, lambda x: self.when(f"{x} {between}", body(x)))
        # The others would need a subquery to name it, which a generated column may not have.
        below, above = (
            min(math.nextafter(low, -math.inf), low - 1e-300),
            math.nextafter(high, math.inf),
        )
        value = self.bounded(value, below, above)
        return body(f"NULLIF(NULLIF({value}, {self.number(below)}), {self.number(above)})")

    def expm1(self, x: str) -> str:
        series = f"{x} * (1 + {x} * (0.5e0 + {x} / 6))"
        branches = [(self.below(x, 1e-17), x), (self.below(x, 1e-4), series)]
        return self.case(branches, f"{self.exp(x)} - 1")

    def log(self, x: str) -> str:
        return self.case([(f"{x} > 0", f"LN({x})"), (f"{x} = 0", self.number(-math.inf))])

    def log1p(self, x: str) -> str:
        series = f"{x} * (1 - {x} * (0.5e0 - {x} / 3))"
        branches = [(self.below(x, 1e-17), x), (self.below(x, 1e-4), series)]
        return self.case(branches, self.log(f"(1 + {x})"))

    def polynomial(self, x: str, coefficients: Sequence[float]) -> str:
        """Evaluate by Horner's rule, from the highest power down."""
        numbers = map(self.number, coefficients)
        return functools.reduce(lambda total, term: f"({total} * {x} + {term})", numbers)

    def normal_cdf(self, eta: str) -> str:
        """No database has erfc, so use exp(-z**2) times a polynomial for the smooth rest."""

        def tail(z: str) -> str:
            ratio = f"((3 - ABS({z})) / (3 + ABS({z})))"
            scaled = self.let(ratio, lambda u: self.polynomial(u, _erfcx_series()))
            lower = f"(EXP(-({z} * {z})) * {scaled} / (3 + ABS({z})) / 2)"
            branches = [
                (f"{z} < -27", "0e0"),
                (f"{z} > 27", "1e0"),
                (self.below(z, 1e-17), "0.5e0"),
            ]
            return self.case([*branches, (f"{z} < 0", lower)], f"1 - {lower}")

        return self.let(f"({eta} / {self.number(math.sqrt(2))})", tail)


@functools.cache
def _erfcx_series() -> list[float]:
    """Fit (3 + z) erfcx(z) as a polynomial in (3 - z) / (3 + z), to about 1e-14."""
    from scipy.special import erfcx

    series = np.polynomial.Chebyshev.interpolate(
        lambda u: 6 / (1 + u) * erfcx(3 * (1 - u) / (1 + u)), 22
    )
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()
