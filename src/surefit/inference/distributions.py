"""Tail areas and quantiles. Infinite degrees of freedom mean a known dispersion."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy import special

from surefit.arrays import Array, Floats
from surefit.errors import FormulaError, option


def two_sided_p(statistic: Array, df: Array) -> Array:
    """Return the p-value of a t or z statistic."""
    lower = -abs(statistic)
    return 2 * (special.ndtr(lower) if np.isinf(df).all() else special.stdtr(df, lower))


def critical_value(level: float, df: Array) -> Array:
    """Return the multiple of a standard error that a two-sided interval spans."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise FormulaError(
            f"{option('level')} must lie between 0 and 1, such as 0.95, not {level!r}."
        )
    tail = (1 - level) / 2
    return -(special.ndtri(tail) if np.isinf(df).all() else special.stdtrit(df, tail))


def upper_p(statistic: float, df: float, df_resid: float = math.inf) -> float:
    """Return the p-value of an F statistic, or of a chi-squared one without `df_resid`."""
    if math.isinf(df_resid):
        return float(special.chdtrc(df, statistic)) if df else math.nan
    return float(special.fdtrc(df, df_resid, statistic))


class Reference(NamedTuple):
    """Wald's statistic over its rank, times `scale`, is F with this denominator.

    For single estimates, each field may have an entry for every one.
    """

    df: Array
    scale: Array = 1.0

    def reach(self, level: float) -> Array:
        """Return the multiple of a standard error that a two-sided interval spans."""
        return critical_value(level, self.df) / np.sqrt(self.scale)


def wald_columns(
    estimates: Floats, se: Floats, reference: Reference, level: float
) -> dict[str, Floats]:
    """Return estimates with their tests and intervals. An error of zero allows no test."""
    statistic = estimates / np.where(se > 0, se, np.nan) * np.sqrt(reference.scale)
    reach = reference.reach(level) * se
    tests = {"statistic": statistic, "p_value": two_sided_p(statistic, reference.df)}
    return {
        "estimate": estimates,
        "se": se,
        **tests,
        "lower": estimates - reach,
        "upper": estimates + reach,
    }


class Test(NamedTuple):
    """An F test, or with an infinite denominator a chi-squared one. NaN comes with a `reason`."""

    statistic: float
    df: float
    df_denominator: float
    p_value: float
    reason: str = ""

    @classmethod
    def of(cls, chi_squared: float, df: float, reference: Reference) -> "Test":
        """Refer a statistic that would be chi-squared if the variances were known."""
        statistic = chi_squared * reference.scale / (df if math.isfinite(reference.df) else 1)
        return cls(statistic, df, reference.df, upper_p(statistic, df, reference.df))

    @classmethod
    def none(cls, reason: str, df: float = math.nan) -> "Test":
        return cls(math.nan, df, math.nan, math.nan, reason)

    def as_f(self) -> "Test":
        """Put a chi-squared statistic on the scale of F, so that it can stand among those."""
        if math.isinf(self.df_denominator):
            return self._replace(statistic=self.statistic / self.df)
        return self
