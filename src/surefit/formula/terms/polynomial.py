"""Polynomials: plain powers, and R's orthogonal ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surefit import limits
from surefit.arrays import Floats
from surefit.formula.terms.base import Transform
from surefit.formula.terms.options import Unsuitable, whole_option
from surefit.io.values import Values
from surefit.sql.arithmetic import Arithmetic


@dataclass(frozen=True)
class Powers(Transform):
    """x, x**2, ..., x**degree."""

    degree: int

    kind = "powers"

    @property
    def fields(self) -> range:
        return range(self.degree)

    def apply(self, x: Floats) -> Floats:
        return np.stack([x ** (k + 1) for k in range(self.degree)]).T

    def is_valid(self) -> bool:
        return 0 < self.degree <= limits.DEGREE

    def level_name(self, column: int) -> str:
        return f"power {column + 1}"

    def sql(self, sql: Arithmetic, x: str, coef: Floats) -> str:
        return sql.polynomial(x, [*coef[::-1], 0.0])


@dataclass(frozen=True)
class Orthogonal(Transform):
    """R's `poly`: p[0] = 1 / norms[0], and then by a three-term recurrence,

    p[k + 1] = ((x - shifts[k]) * p[k] - norms[k] * p[k - 1]) / norms[k + 1].
    """

    shifts: list[float]
    norms: list[float]

    kind = "orthogonal"

    @classmethod
    def learn(cls, x: Values, degree: Any = 1, raw: Any = False) -> Transform:
        degree = whole_option("degree", degree, 1, limits.DEGREE)
        if raw:
            return Powers(degree)
        if (few := x.few(degree)) is not None:
            raise Unsuitable(f"degree {degree} needs more than the {len(few)} distinct values")
        state, mean = cls([], [float(np.sqrt(x.size))]), x.mean

        def moment(part: Floats) -> Floats:
            return (part - mean) * state._columns(part, len(state.shifts))[-1] ** 2

        def square(part: Floats) -> Floats:
            k = len(state.shifts) - 1
            *_, before, current = state._columns(part, k)
            return state._raise(k, part, current, before) ** 2

        for _ in range(degree):
            state.shifts.append(mean + float(x.total(moment)))
            state.norms.append(float(np.sqrt(x.total(square))))
        return state

    def _columns(self, x: Floats, degree: int) -> list[Floats]:
        columns = [0 * x, np.full(len(x), 1 / self.norms[0])]
        for k in range(degree):
            columns.append(self._raise(k, x, columns[-1], columns[-2]) / self.norms[k + 1])
        return columns

    def _raise(self, k: int, x: Floats, current: Floats, before: Floats) -> Floats:
        return (x - self.shifts[k]) * current - self.norms[k] * before

    @property
    def fields(self) -> range:
        return range(1, len(self.shifts) + 1)

    def apply(self, x: Floats) -> Floats:
        return np.stack(self._columns(x, len(self.shifts))[2:]).T

    def is_valid(self) -> bool:
        if not 0 < len(self.shifts) == len(self.norms) - 1 <= limits.DEGREE:
            return False
        return bool(np.isfinite(self.shifts + self.norms).all()) and min(self.norms) > 0

    def sql(self, sql: Arithmetic, x: str, coef: Floats) -> str:
        return sql.join(
            "+", [self._column_sql(sql, x, k + 1, coef[k]) for k in range(len(coef)) if coef[k]]
        )

    def _column_sql(self, sql: Arithmetic, x: str, degree: int, coef: float) -> str:
        # As a product over its roots, which stays accurate where plain powers of x would cancel.
        centre, norms = self.shifts[0], self.norms[1 : degree + 1]
        jacobi = np.diag(np.subtract(self.shifts[:degree], centre)) + np.diag(norms[:-1], -1)
        factors = [
            f"(({x} - {sql.number(centre)} - {sql.number(root)}) / {sql.number(norm)})"
            for root, norm in zip(np.linalg.eigvalsh(jacobi), norms, strict=True)
        ]
        return sql.join("*", [sql.number(coef / self.norms[0]), *factors])
