"""What each kind of term must say about itself."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from surefit.arrays import Floats
from surefit.sql.arithmetic import Arithmetic

_NEGLIGIBLE = 1e-150


class Encoding(ABC):
    """How one value becomes columns of the design, with all that was learned from the rows.

    An encoding is a dataclass of plain values, which is also its saved form. `is_valid` guards
    against a file that holds impossible ones.
    """

    kind: ClassVar[str]
    """Its tag in a saved model."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of its columns, with none left out."""

    @property
    def spans_intercept(self) -> bool:
        """Whether its columns add up to 1, so that one goes when the model has a constant."""
        return False

    @abstractmethod
    def suffix(self, column: int, reduced: bool) -> str:
        """Return what follows the expression in a column's name."""

    def level_name(self, column: int) -> str:
        """Name a column beneath its variable in a table."""
        return self.suffix(column, False)[1:-1]

    @abstractmethod
    def is_valid(self) -> bool:
        """Tell whether its values could have been learned."""


class Transform(Encoding):
    """An encoding of a number."""

    @property
    def has_steps(self) -> bool:
        """Whether its columns jump as the number changes, so that a slope would miss the effect."""
        return False

    @property
    def fields(self) -> range | None:
        """The labels of its columns, or None for a single column."""
        return None

    @property
    def size(self) -> int:
        return len(self.fields or [0])

    def suffix(self, column: int, reduced: bool) -> str:
        return f"[{self.fields[column]}]" if self.fields else ""

    @abstractmethod
    def apply(self, x: Floats) -> Floats:
        """Return one value, or one row of values, for each of `x`."""

    def slopes(self, x: Floats) -> Floats:
        """Return the derivatives of those. By default, `apply` must take complex numbers."""
        return self.apply(x + _NEGLIGIBLE * 1j).imag / _NEGLIGIBLE  # type: ignore[arg-type]

    @abstractmethod
    def sql(self, sql: Arithmetic, x: str, coef: Floats) -> str:
        """Write the sum of its columns times `coef`, for an `x` of ordinary size."""

    def guarded_sql(self, sql: Arithmetic, x: str, coef: Floats) -> str:
        """Write the same for any `x`, without underflow, and with NULL for an overflow."""
        at_zero = sql.number(float(self.apply(np.zeros(1))[0] @ coef))

        def guarded(x: str) -> str:
            usual = sql.below(x, self._largest_safe(coef)), self.sql(sql, x, coef)
            return sql.case([(sql.below(x, _NEGLIGIBLE), at_zero), usual])

        return sql.using([x], guarded)

    @np.errstate(over="ignore", invalid="ignore")  # overflow is what it looks for
    def _largest_safe(self, coef: Floats) -> float:
        """Find how large `x` may be before the sum is sure to count as an overflow."""
        low, high = -100.0, 308.0
        for _ in range(16):
            middle = (low + high) / 2
            columns = abs(self.apply(np.array([-1, 1]) * 10**middle))
            fits = (columns < 1e304).all() and (columns @ abs(coef) < 1e302).all()
            low, high = (middle, high) if fits else (low, middle)
        return float(10**low)
