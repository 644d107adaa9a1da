"""Actual against expected: totals of the response and of its predictions, in groups of rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from surefit.analysis.fit_with_data import averaging_weights
from surefit.arrays import Floats, Integers
from surefit.errors import DataError, FormulaError, quote
from surefit.formula.frame import is_lenient
from surefit.formula.terms import Levels
from surefit.formula.terms.preparation import Bands
from surefit.io import Labels, Numbers
from surefit.model.grid import with_predictors
from surefit.model.model import Model
from surefit.model.predict_classes import scorer
from surefit.model_frame.frame import ModelFrame, Part

MOST_LEVELS = 1000


@dataclass(frozen=True)
class Experience:
    """Each row's totals.

    Its exposure includes its weight and trials, and is 0 without a prediction.
    """

    exposure: Floats
    actual: Floats
    expected: Floats

    @classmethod
    def of(cls, model: Model, sample: ModelFrame, unseen: str) -> "Experience":
        if model.spec.likelihood.has_classes:
            raise FormulaError(
                "Actual against expected is not offered for several classes. Use evaluate()."
            )
        task = partial(_totals, model=model, lenient=is_lenient(unseen))
        exposure, actual, expected = sample.collect(task).T
        if not (known := ~np.isnan(expected)).any():
            raise DataError("No row has both a response and a prediction.")
        return cls(*(np.where(known, each, 0.0) for each in (exposure, actual, expected)))

    @property
    def rates(self) -> Floats:
        return self.expected / np.where(self.exposure > 0, self.exposure, np.nan)

    def totals(self, groups: Integers, size: int) -> dict[str, Any]:
        return {name: np.bincount(groups, values, size) for name, values in vars(self).items()}

    def table(self, groups: Integers, index: "pd.Index[Any]") -> pd.DataFrame:
        table = pd.DataFrame(self.totals(groups, len(index)), index)
        table = table[table["exposure"] > 0]
        return table.assign(
            actual_rate=table["actual"] / table["exposure"],
            expected_rate=table["expected"] / table["exposure"],
            ratio=table["actual"] / table["expected"],
        )

    def bins(self, order_by: Floats, number: int) -> Integers:
        """Cut into bins of about equal exposure. Rows that tie stay together."""
        if not (isinstance(number, int) and 1 <= number <= MOST_LEVELS):
            raise FormulaError(f"bins must be a whole number from 1 to {MOST_LEVELS:,}.")
        places = _ranks(order_by)
        sizes = np.bincount(places, self.exposure * ~np.isnan(order_by))
        middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
        bins = (middles * number).astype(np.intp).clip(0, number - 1)
        return np.unique(bins, return_inverse=True)[1][places]

    def gini(self) -> float:
        """Twice the area between the diagonal and the Lorenz curve, ordered by the predicted rate."""
        places = _ranks(self.rates)
        x, y = (
            np.append(0, np.bincount(places, each).cumsum())
            for each in (self.exposure, self.actual)
        )
        return float(1 - 2 * np.trapezoid(y / y[-1], x / x[-1]))


def _ranks(values: Floats) -> Integers:
    """Number the distinct values in order. Those that differ only by rounding errors are tied."""
    distinct, places = np.unique(np.nan_to_num(values), return_inverse=True)
    rises = np.diff(distinct) > 1e-12 * abs(distinct[1:])
    return np.append(0, rises.cumsum())[places]


def _totals(part: Part, model: Model, lenient: bool) -> Floats:
    spec, at = model.spec, part.positions
    if not part.rows.height:
        return np.empty((0, 3))
    weights = averaging_weights(part.rows, spec)
    exposure: Any = 1.0
    if spec.extras.exposure is not None and not spec.likelihood.family.classifies:
        exposure = part.frame.numbers(spec.extras.exposure)[at]
    elif spec.has_offset and spec.likelihood.link.name == "log":
        exposure = np.exp(np.asarray(part.frame.offset(spec.extras, spec.offsets))[at])
    mean = scorer(model)(model, part.frame.table, part.rows, lenient).means()[at]
    y = part.rows.collect(lambda block: block.response)
    return np.column_stack([weights * exposure, weights * y, weights * mean])


def by_column(experience: Experience, sample: ModelFrame, name: str, bins: int) -> pd.DataFrame:
    """A number with more values than twice `bins` is cut into bands.

    Gaps have a row of their own.
    """

    def column(part: Part) -> Any:
        return with_predictors(part, sample.spec.design, [name]).columns[name]

    design = sample.spec.design
    is_coded = any(x.levels and x.expression.column == name for x in design.factors.values())
    if not (is_coded or sample.parts.run(lambda part: int(isinstance(column(part), Labels)))):
        values = sample.collect(lambda part: np.asarray(column(part).values, float)[part.positions])
        gaps = np.isnan(values)
        if len(np.unique(values[~gaps])) > 2 * bins:
            tops = pd.Series(values).groupby(experience.bins(values, bins)).max().dropna()
            bands = Bands(tuple(tops.iloc[: max(len(tops) - 1, 1)]), right=True)
            labels = bands.apply(Numbers(values), gaps).as_labels()
            return _with_gaps(experience, labels.codes, labels.levels, name)
    seen = sample.parts.run(lambda part: column(part).as_labels().seen(part.frame.counted, name))
    if len(levels := seen.ordered()) > MOST_LEVELS:
        raise DataError(
            f"{quote(name)} has over {MOST_LEVELS:,} levels, which are too many to list.", [name]
        )
    known = Levels(tuple(levels))
    codes = sample.collect(lambda part: known.codes(column(part).as_labels())[part.positions])
    return _with_gaps(experience, codes, levels, name)


def _with_gaps(
    experience: Experience, codes: Integers, levels: list[Any], name: str
) -> pd.DataFrame:
    index = pd.Index([*levels, "(missing)"], name=name)
    return experience.table(np.where(codes < 0, len(levels), codes), index)


def lift(experience: Experience, bins: int, other: Experience | None) -> pd.DataFrame:
    """Sort by the predicted rate or, for a double lift, by its ratio to another model's."""
    index = pd.RangeIndex(1, bins + 1, name="bin")
    if other is None:
        return experience.table(experience.bins(experience.rates, bins), index)
    if len(other.actual) != len(experience.actual) or not np.allclose(
        other.actual, experience.actual
    ):
        raise DataError("A double lift needs two models that score the same rows and response.")
    groups = experience.bins(experience.expected / other.expected, bins)
    table = experience.table(groups, index)
    others = pd.Series(np.bincount(groups, other.expected, bins), index)
    return table.assign(other_rate=others / table["exposure"])
