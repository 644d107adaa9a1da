"""Tail areas and quantiles. Infinite degrees of freedom mean a known dispersion."""

import math
from numbers import Real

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


def wald_columns(estimates: Floats, se: Floats, df: Array, level: float) -> dict[str, Floats]:
    """Return estimates with their tests and intervals. An error of zero allows no test."""
    statistic = estimates / np.where(se > 0, se, np.nan)
    reach = critical_value(level, df) * se
    tests = {"statistic": statistic, "p_value": two_sided_p(statistic, df)}
    return {
        "estimate": estimates,
        "se": se,
        **tests,
        "lower": estimates - reach,
        "upper": estimates + reach,
    }


def wald_result(chi_squared: float, rank: int, df: float) -> tuple[float, float]:
    """Return the statistic, which is F if `df` is finite, and its p-value."""
    statistic = chi_squared if math.isinf(df) or not rank else chi_squared / rank
    return statistic, upper_p(statistic, rank, df)
