"""Scoring levels that the training rows lacked, as a fold of a cross-validation often does.

Ridge on a column for every level leaves effects that add up to zero, and gives zero to a level with
no rows. So a new level gets the plain average over the known ones, whichever is the reference.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from surefit.arrays import Floats
from surefit.formula.design import Design
from surefit.formula.syntax import walk

ROWS_AT_ONCE = 200_000


@dataclass(frozen=True)
class KnownLevels:
    """The training values of each column that is a factor, and which of those columns interact."""

    values: dict[str, pd.Series]
    interacting: set[str]

    @classmethod
    def of(cls, design: Design, rows: pd.DataFrame) -> "KnownLevels":
        values = {}
        for factor in design.factors.values():
            if factor.levels and len(names := factor.expression.variables) == 1:
                own = rows[names[0]].drop_duplicates()
                if not any(
                    getattr(x, "function", "") == "cut" for x in walk(factor.expression.node)
                ):
                    values[names[0]] = own
        together = (design.variables_of(span.term) for span in design.spans)
        return cls(values, {name for names in together if len(names) > 1 for name in names})

    def averaged(self, rows: pd.DataFrame, link: Callable[[pd.DataFrame], Floats]) -> Floats:
        """Return the linear predictor, given one that is NaN at a new level."""
        known = rows.assign(**{name: own.iloc[0] for name, own in self.values.items()})
        is_new = {
            name: is_unscored(link(known.assign(**{name: rows[name]}))) & rows[name].notna()
            for name in self.values
        }
        base = rows.assign(
            **{name: rows[name].astype(object).mask(is_new[name], known[name]) for name in is_new}
        ).infer_objects()
        at_base = link(base)
        eta, is_scored = at_base.copy(), ~is_unscored(at_base)
        for name, flags in is_new.items():
            if len(new := np.flatnonzero(flags & is_scored)):
                tried = new if name in self.interacting else new[:1]  # else all move alike
                eta[new] += self._over_levels(base.iloc[tried], name, link) - at_base[tried]
        return eta

    def _over_levels(
        self, rows: pd.DataFrame, name: str, link: Callable[[pd.DataFrame], Floats]
    ) -> Floats:
        """Average each row's linear predictor over a column's known levels."""
        levels, means = self.values[name].to_numpy(), []
        step = max(ROWS_AT_ONCE // len(levels), 1)
        for start in range(0, len(rows), step):
            some = rows.iloc[start : start + step]
            repeated = some.iloc[np.arange(len(some)).repeat(len(levels))]
            eta = link(repeated.assign(**{name: np.tile(levels, len(some))}))
            means.append(eta.reshape(len(some), len(levels), *eta.shape[1:]).mean(axis=1))
        return np.concatenate(means)


def is_unscored(predictions: Floats) -> Any:
    """Flag the rows that have no prediction."""
    return np.isnan(predictions).reshape(len(predictions), -1).any(axis=1)
