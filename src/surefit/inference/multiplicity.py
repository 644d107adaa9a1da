"""Tests and intervals that hold for a whole family of contrasts at once."""

import math

import numpy as np

from surefit.arrays import Floats
from surefit.inference.distributions import Reference


def adjusted(
    columns: dict[str, Floats],
    reference: Reference,
    level: float,
    method: str,
    size: int,
    means: int,
) -> dict[str, Floats]:
    """Each `size` rows are a family, which compares some `means`.

    Holm's method has no intervals of its own, so they are Bonferroni's.
    """
    if method == "holm":
        p_values = np.concatenate([_holm(own) for own in columns["p_value"].reshape(-1, size)])
        reach = reference.reach(1 - (1 - level) / size)
    else:
        from scipy.stats import studentized_range

        df = reference.df
        distinct, where = np.unique(np.broadcast_to(df, len(columns["se"])), return_inverse=True)
        reach = studentized_range.ppf(level, means, distinct)[where] / np.sqrt(2 * reference.scale)
        p_values = studentized_range.sf(abs(columns["statistic"]) * math.sqrt(2), means, df)
        # Far out, the integral has no digits left, and the bounds are all but equal to it.
        p_values = p_values.clip(columns["p_value"], size * columns["p_value"])
    estimate, half = columns["estimate"], reach * columns["se"]
    return columns | {"p_value": p_values, "lower": estimate - half, "upper": estimate + half}


def _holm(p_values: Floats) -> Floats:
    order = np.argsort(p_values)  # a test that does not exist comes last, and does not count
    remaining = np.count_nonzero(~np.isnan(p_values)) - np.arange(len(order))
    result = np.empty(len(order))
    result[order] = np.maximum.accumulate(p_values[order] * remaining).clip(None, 1.0)
    return result
