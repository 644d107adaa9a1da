"""Tail areas and quantiles. Infinite degrees of freedom mean a known dispersion."""

import math
from numbers import Real

from scipy import special

from surefit.arrays import Array
from surefit.errors import FormulaError, option


def two_sided_p(statistic: Array, df: float) -> Array:
    """Return the p-value of a t or z statistic."""
    lower = -abs(statistic)
    return 2 * (special.ndtr(lower) if math.isinf(df) else special.stdtr(df, lower))


def critical_value(level: float, df: float) -> float:
    """Return the multiple of a standard error that a two-sided interval spans."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise FormulaError(
            f"{option('level')} must lie between 0 and 1, such as 0.95, not {level!r}."
        )
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if math.isinf(df) else special.stdtrit(df, tail))


def upper_p(statistic: float, df: float, df_resid: float = math.inf) -> float:
    """Return the p-value of an F statistic, or of a chi-squared one without `df_resid`."""
    if math.isinf(df_resid):
        return float(special.chdtrc(df, statistic)) if df else math.nan
    return float(special.fdtrc(df, df_resid, statistic))
