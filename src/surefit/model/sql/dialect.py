"""The pieces of SQL that differ between databases, and arithmetic that is safe in all of them.

Outside its domain a function gives NULL, where PostgreSQL and DuckDB would abort the query.
"""

import functools
import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from surefit.errors import DataError, FormulaError, choose, quote

DIALECTS = ("duckdb", "postgres", "sqlite")
LONGEST = 50_000_000


class Dialect:
    """Every method takes and returns SQL that is safe to use as an operand."""

    def __init__(self, name: str) -> None:
        self.name = choose("dialect", "postgres" if name == "postgresql" else name, DIALECTS)
        self.sqlite = self.name == "sqlite"

    def identifier(self, name: str) -> str:
        # SQLite would take a double-quoted name that does not exist for a string.
        mark = "`" if self.sqlite else '"'
        if "\0" in name:
            raise DataError(f"SQL cannot name the column {quote(name)}. Rename it.", [name])
        return mark + name.replace(mark, mark * 2) + mark

    def text(self, value: str) -> str:
        """Write a string. Backslashes and control characters go by code, whatever the settings."""
        if "\0" in value:
            raise DataError(f"SQL cannot hold the level {quote(value)}. Clean the data and refit.")
        function, parts = (
            "CHAR" if self.sqlite else "CHR",
            re.split(r"([\\\x01-\x1f\x7f-\x9f])", value),
        )
        pieces = [
            f"{function}({ord(part)})" if k % 2 else "'" + part.replace("'", "''") + "'"
            for k, part in enumerate(parts)
        ]
        return pieces[0] if len(pieces) == 1 else f"({' || '.join(pieces)})"

    def number(self, value: float) -> str:
        """Write a float. With an exponent, it is never taken for an integer or a short decimal."""
        if math.isinf(value):
            sign = "-" * (value < 0)
            return f"({sign}9e999)" if self.sqlite else self.real(f"'{sign}Infinity'")
        text = repr(abs(float(value)))
        text += "" if "e" in text else "e0"
        return f"(-{text})" if value < 0 else text

    def real(self, value: str) -> str:
        return f"CAST({value} AS {'REAL' if self.sqlite else 'DOUBLE PRECISION'})"

    def numeric_column(self, name: str, boolean: bool) -> str:
        column = self.identifier(name)
        if self.sqlite:  # it would cast any text to 0
            return self.when(f"{column} = {self.real(column)}", self.real(column))
        value = self.real(f"CAST({column} AS INTEGER)" if boolean else column)
        return value if boolean else f"NULLIF({value}, 'NaN')"

    def text_column(self, name: str, dates: bool) -> str:
        """Trim a column's text as `predict` does. Midnight is no part of a date's name."""
        code = "CHAR" if self.sqlite else "CHR"
        text = f"REPLACE(CAST({self.identifier(name)} AS TEXT), {code}(160), ' ')"
        text = f"REPLACE({text}, ' 00:00:00', '')" if dates else text
        return f"TRIM({text}, {' || '.join(f'{code}({k})' for k in (32, 9, 10, 13, 12288))})"

    def when(self, test: str, then: str, otherwise: str | None = None) -> str:
        rest = "" if otherwise is None else f" ELSE {otherwise}"
        return _limited(f"CASE WHEN {test} THEN {then}{rest} END")

    def flag(self, test: str) -> str:
        """Return 1, 0 or NULL as a number."""
        return self.real(f"CAST(({test}) AS INTEGER)")

    def join(self, operator: str, parts: Sequence[str]) -> str:
        """Combine parts, in groups, because databases limit the depth of an expression."""
        while len(parts) > 40:
            parts = [self.join(operator, parts[k : k + 40]) for k in range(0, len(parts), 40)]
        return parts[0] if len(parts) == 1 else _limited(f"({f' {operator} '.join(parts)})")

    def extreme(self, largest: bool, *values: str) -> str:
        """Unlike the rest, this ignores NULL except in SQLite."""
        name = ("MIN", "MAX")[largest] if self.sqlite else ("LEAST", "GREATEST")[largest]
        return f"{name}({', '.join(values)})"

    def exp(self, value: str) -> str:
        """For a value that is not NULL. PostgreSQL makes an error of underflow and overflow."""
        return f"EXP({self.extreme(False, self.extreme(True, value, '-700'), '709')})"

    def expm1(self, x: str) -> str:
        return self.when(
            f"ABS({x}) < 1e-4", f"{x} * (1 + {x} * (0.5e0 + {x} / 6))", f"{self.exp(x)} - 1"
        )

    def polynomial(self, x: str, coefficients: Sequence[float]) -> str:
        """Evaluate by Horner's rule, from the highest power down."""
        numbers = map(self.number, coefficients)
        return _limited(functools.reduce(lambda total, term: f"({total} * {x} + {term})", numbers))

    def let(self, value: str, name: str, body: Callable[[str], str]) -> str:
        """Name a value that is needed many times."""
        return f"(SELECT {body(name)} FROM (SELECT {value} AS {name}) AS {name}_once)"

    def normal_cdf(self, eta: str) -> str:
        """No database has erfc, so use exp(-z**2) times a polynomial for the smooth rest."""

        def tail(z: str) -> str:
            scaled = self.let(
                f"((3 - ABS({z})) / (3 + ABS({z})))",
                "u",
                lambda u: self.polynomial(u, _erfcx_series()),
            )
            lower = f"({self.exp(f'-({z} * {z})')} * {scaled} / (3 + ABS({z})) / 2)"
            return self.when(f"{z} < 0", lower, f"1 - {lower}")

        return self.let(f"({eta} / {self.number(math.sqrt(2))})", "z", tail)


@functools.cache
def _erfcx_series() -> list[float]:
    """Fit (3 + z) erfcx(z) as a polynomial in (3 - z) / (3 + z), to about 1e-14."""
    from scipy.special import erfcx

    series = np.polynomial.Chebyshev.interpolate(
        lambda u: 6 / (1 + u) * erfcx(3 * (1 - u) / (1 + u)), 22
    )
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


def _limited(sql: str) -> str:
    if len(sql) > LONGEST:
        raise FormulaError(f"The SQL would have over {LONGEST:,} characters. Simplify the formula.")
    return sql
