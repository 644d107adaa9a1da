"""Made-up rows that run over a predictor's range, for drawing what the model says."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.data import Level, Numbers, as_table
from surefit.formula.builder import codes_for
from surefit.formula.design import Factor
from surefit.formula.expressions import column_expression
from surefit.model.model import Model
from surefit.model.predict import Scored
from surefit.passes.sample import Sample


class Predictors:
    """The data columns that a design reads, on the fitted rows.

    `values` holds numbers or, for a column that is in `levels`, positions among those.
    """

    def __init__(self, sample: Sample) -> None:
        design, frame, rows = sample.recipe.design, sample.frame, sample.positions
        self.names = design.variables
        self.values: dict[str, Any] = {}
        self.levels: dict[str, list[Level]] = {}
        self.references: dict[str, int] = {}
        for factor in design.factors.values():
            if factor.levels and (name := factor.expression.column):
                self.levels[name], self.references[name] = list(factor.levels), factor.reference
        unread = {name: design.roles[name] for name in self.names if name not in frame.columns}
        self.sample = sample
        self.columns = columns = frame.columns | frame.table.read(unread)
        for name in self.names:
            each = columns[name]
            if name not in self.levels and isinstance(each, Numbers) and not each.boolean:
                self.values[name] = each.values if sample.rows.index is None else each.values[rows]
                if not _is_indicator(self.values[name]):
                    continue
            labels = each.as_labels() if isinstance(each, Numbers) else each
            levels = self.levels.setdefault(name, labels.present(frame.counted))
            self.values[name] = codes_for(Factor(column_expression(name), tuple(levels)), each)[0][
                rows
            ]

    def span(self, name: str, margin: float = 0.0) -> Floats:
        """Return evenly spaced values over a number's range."""
        low, high = float(self.values[name].min()), float(self.values[name].max())
        extra = margin * (high - low) if high > low else 0.5
        return np.linspace(low - extra, high + extra, 200)

    def typical(self, name: str) -> Level:
        """Return the median, or the commonest level."""
        if name in self.levels:
            return self.levels[name][np.bincount(self.values[name]).argmax()]
        return float(np.median(self.values[name]))

    def examples(self, name: str) -> list[Any]:
        """Return the levels, or a low, a middle and a high value."""
        if name in self.levels:
            return self.levels[name]
        some = np.quantile(self.values[name], [0.1, 0.5, 0.9], method="nearest")
        return list(np.unique(some).astype(float).tolist())


def _is_indicator(values: Any) -> bool:
    return bool(values.min() == 0 and values.max() == 1 and ((values == 0) | (values == 1)).all())


def score_grid(model: Model, columns: Mapping[str, Any], offset: float) -> Scored:
    """Score made-up rows at a fixed offset. Those that the model cannot judge get NaN."""
    scored = Scored(model, as_table(columns), unseen="nan", bare=True)
    scored.eta += offset
    return scored
