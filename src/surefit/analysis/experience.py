"""Actual against expected: totals of the response and of its predictions, in groups of rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from surefit.arrays import Flags, Floats, Integers
from surefit.combinations import Feature, require_combination
from surefit.errors import DataError, FormulaError, choose, quote
from surefit.formula.design import Design
from surefit.formula.frame import is_lenient
from surefit.formula.terms import Levels
from surefit.formula.terms.bands import Bands
from surefit.inference.statistics import averaging_weights
from surefit.io import Labels, Numbers
from surefit.model.grid import only_used_as_levels, shown_column
from surefit.model.model import Model
from surefit.model.predict_classes import scorer
from surefit.model_frame.copies import is_binary
from surefit.model_frame.exposure import Exposure, exposure_of
from surefit.model_frame.frame import ModelFrame, Part
from surefit.wording import say

MOST_LEVELS = 1000
OVER_TIME = ("log", "cloglog")
"""The links under which events are totalled against the time at risk."""
TOTALS = ("exposure", "actual", "expected")
RATES = ("actual_rate", "expected_rate", "other_rate")


@dataclass(frozen=True)
class Experience:
    """Each row's exposure, response and prediction, in a form that can be added up over rows.

    The first three include the row's weight and trials, and are 0 where it has no prediction.
    """

    exposure: Floats
    actual: Floats
    expected: Floats
    events: Floats
    """How many events or claims are behind the response."""
    policies: Floats
    """How many policies or people each row stands for."""
    meaning: Exposure
    """What the exposure is. Where that is not known, each row has one unit."""

    @classmethod
    def of(cls, model: Model, sample: ModelFrame, unseen: str) -> "Experience":
        require_combination(model.spec.design, Feature.EXPERIENCE)
        if model.spec.likelihood.has_classes:
            raise FormulaError(
                "Actual against expected is not offered for several classes. Use evaluate()."
            )
        task = partial(_totals, model=model, lenient=is_lenient(unseen))
        columns = sample.collect(task).T
        known = ~np.isnan(columns[2])
        if not known.any():
            raise DataError("No row has both a response and a prediction.")
        exposure, actual, expected, events = np.where(known, columns, 0.0)
        meaning = exposure_of(model.spec, OVER_TIME)
        return cls(exposure, actual, expected, events, _policies(sample), meaning)

    @property
    def rates(self) -> Floats:
        """Each row's prediction per unit of exposure."""
        return self.expected / np.where(self.exposure > 0, self.exposure, np.nan)

    def only(self, flags: Flags) -> "Experience":
        """Return it with nothing for the other rows."""
        own: Any = {name: np.where(flags, getattr(self, name), 0.0) for name in (*TOTALS, "events")}
        return replace(self, **own)

    def at(self, flags: Flags) -> "Experience":
        """Return it without the other rows."""
        return replace(
            self, **{x: getattr(self, x)[flags] for x in (*TOTALS, "events", "policies")}
        )

    def has_same_rows(self, other: "Experience") -> bool:
        return len(other.actual) == len(self.actual) and np.allclose(other.actual, self.actual)

    def totals(self, groups: Integers, n_groups: int) -> dict[str, Any]:
        """Add up each of the three fields by group, given each row's group number."""
        return {name: np.bincount(groups, getattr(self, name), n_groups) for name in TOTALS}

    def table(self, groups: Integers, index: "pd.Index[Any]") -> pd.DataFrame:
        """Return the totals and rates of each group that has any exposure."""
        table = pd.DataFrame(self.totals(groups, len(index)), index)
        table = table[table["exposure"] > 0]
        table.attrs["significant"] = dict.fromkeys(RATES, 2)
        table.attrs["notes"] = [*filter(None, [self.meaning.note])]
        return table.assign(
            actual_rate=table["actual"] / table["exposure"],
            expected_rate=table["expected"] / table["exposure"],
            ratio=table["actual"] / table["expected"],
        )

    def bins(self, order_by: Floats, n_bins: int) -> Integers:
        """Return each row's bin, for bins of about equal exposure. Rows that tie stay together."""
        if not (isinstance(n_bins, int) and 1 <= n_bins <= MOST_LEVELS):
            raise FormulaError(f"bins must be a whole number from 1 to {MOST_LEVELS:,}.")
        ranks = _ranks(order_by)
        exposure_by_rank = np.bincount(ranks, self.exposure * ~np.isnan(order_by))
        middles = (exposure_by_rank.cumsum() - exposure_by_rank / 2) / exposure_by_rank.sum()
        bin_by_rank = (middles * n_bins).astype(np.intp).clip(0, n_bins - 1)
        _, without_empty_bins = np.unique(bin_by_rank, return_inverse=True)
        return without_empty_bins[ranks]

    def gini(self) -> float:
        """Return twice the area between the diagonal and the Lorenz curve of the predicted rate."""
        if self.meaning.question:
            return math.nan
        ranks = _ranks(self.rates)

        def cumulative_share(values: Floats) -> Floats:
            running = np.append(0, np.bincount(ranks, values).cumsum())
            return running / running[-1]

        area = np.trapezoid(cumulative_share(self.actual), cumulative_share(self.exposure))
        return float(1 - 2 * area)


def _policies(sample: ModelFrame) -> Floats:
    """A weight says how many a row stands for, unless it is the exposure of a rate."""
    spec, rows = sample.spec, sample.rows
    if not spec.extras.weights or (spec.precisions and _is_rate(sample)):
        return np.ones(rows.height)
    trials = rows.collect(lambda block: block.trials) if spec.extras.trials else 1.0
    return np.asarray(averaging_weights(rows, spec) / trials)


def _is_rate(sample: ModelFrame) -> bool:
    """Whole responses are counts, unless weights under 1 turn every one into a count too."""
    spec, rows = sample.spec, sample.rows
    if exposure_of(spec).name or is_binary(sample):
        return False
    y, weights = rows.collect(lambda block: block.response), averaging_weights(rows, spec)
    if not spec.likelihood.family.discrete or (y % 1).any():
        return True
    return bool(weights.min() < 1 and np.allclose(y * weights, (y * weights).round(), 0, 0.01))


def _ranks(values: Floats) -> Integers:
    """Number the distinct values in order. Those that differ only by rounding errors are tied."""
    distinct, places = np.unique(np.nan_to_num(values), return_inverse=True)
    rises = np.diff(distinct) > 1e-12 * abs(distinct[1:])
    return np.append(0, rises.cumsum())[places]


def _totals(part: Part, model: Model, lenient: bool) -> Floats:
    """Return the exposure, actual, expected and events of a part's rows, as columns."""
    spec, at = model.spec, part.positions
    if not part.rows.height:
        return np.empty((0, 4))
    weights = averaging_weights(part.rows, spec)
    exposure = exposure_of(spec, OVER_TIME).of_part(part)
    mean = scorer(model)(model, part.frame.table, part.rows, lenient).means()[at]
    y = part.rows.collect(lambda block: block.response)
    repeats = 1.0 if part.frame.repeats is None else part.frame.repeats[at]
    events = weights * y if spec.likelihood.family.discrete else repeats * (y > 0)
    return np.column_stack([weights * exposure, weights * y, weights * mean, events])


class _Groups(NamedTuple):
    codes: Integers
    """Each row's position among the `levels`, or -1 for a gap."""
    levels: list[Any]
    words: dict[Any, str]
    """Those of the levels that are in our own words."""


def by_columns(
    experience: Experience,
    sample: ModelFrame,
    names: Sequence[str],
    bins: int,
    breaks: Sequence[float] | Mapping[str, Sequence[float]] | None = None,
) -> pd.DataFrame:
    """Total the rows by each value of one or two columns. Missing values are a value too."""
    if not 1 <= len(set(names)) == len(names) <= 2:
        raise FormulaError("Actual against expected takes one column, or two different ones.")
    if not (isinstance(breaks, Mapping | None) or len(names) == 1):
        raise FormulaError('For two columns, give the breaks by name, as in {"age": [25, 60]}.')
    given = breaks if isinstance(breaks, Mapping) else {names[0]: breaks}
    for name in given:
        choose("column", name, names)
    each = [_groups(experience, sample, name, bins, given.get(name)) for name in names]
    levels, cells = [[*x.levels, "(missing)"] for x in each], np.zeros(len(each[0].codes), np.intp)
    for groups, own in zip(each, levels, strict=True):
        cells = cells * len(own) + groups.codes % len(own)
    as_given = [pd.Index(own, name=name) for own, name in zip(levels, names, strict=True)]
    index = pd.MultiIndex.from_product(as_given) if names[1:] else as_given[0]
    table = experience.table(cells, index)
    words = {level: text for groups in each for level, text in groups.words.items()}
    table.attrs["own_words"] = {"(missing)": say("(missing)")} | words
    return table


def _groups(
    experience: Experience, sample: ModelFrame, name: str, bins: int, breaks: Any
) -> _Groups:
    """Without `breaks`, a number with more values than twice `bins` is cut into that many bands."""
    design = sample.spec.design

    def column(part: Part) -> Any:
        return shown_column(part, design, name)

    has_codes = sample.parts.run(lambda part: int(_holds_codes(column(part))))
    if has_codes and breaks is not None:
        raise FormulaError(f"{quote(name)} has levels, so it takes no breaks.")
    if not has_codes and (breaks is not None or not _is_taken_as_levels(design, name)):
        values = sample.collect(lambda part: np.asarray(column(part).values, float)[part.positions])
        if breaks is not None or len(np.unique(values[~np.isnan(values)])) > 2 * bins:
            bands = _banded(experience, values, bins) if breaks is None else _given_bands(breaks)
            labels = bands.apply(Numbers(values), np.isnan(values)).as_labels()
            words = dict(zip(bands.names, bands.labels(), strict=True))
            return _Groups(labels.codes, list(labels.levels), words)
    seen = sample.parts.run(lambda part: column(part).as_labels().seen(part.frame.counted, name))
    levels = seen.ordered()
    if len(levels) > MOST_LEVELS:
        raise DataError(
            f"{quote(name)} has over {MOST_LEVELS:,} levels, which are too many to list.", [name]
        )
    known = Levels(tuple(levels))
    codes = sample.collect(lambda part: known.codes(column(part).as_labels())[part.positions])
    return _Groups(codes, levels, {})


def _is_taken_as_levels(design: Design, name: str) -> bool:
    groupings = (x.expressions for x in (*design.groups.values(), *design.absorbed))
    return (
        name in only_used_as_levels(design)
        or any(x.levels and x.expression.column == name for x in design.factors.values())
        or any(x.column == name for own in groupings for x in own)
    )


def _given_bands(breaks: Any) -> Bands:
    given = np.ravel(np.array(breaks, object)).tolist()
    are_numbers = all(isinstance(x, Real) and math.isfinite(x) for x in given)
    if not (given and are_numbers and given == sorted(set(given))):
        raise FormulaError("The breaks must be a list of rising numbers.")
    return Bands(tuple(map(float, given)), right=True)


def _holds_codes(column: Labels | Numbers) -> bool:
    """Numbers are ambiguous where they were typed as codes are, such as with leading zeros."""
    return isinstance(column, Labels) or bool(column.ambiguity)


def _banded(experience: Experience, values: Floats, bins: int) -> Bands:
    """Cut a number into bands of about equal exposure, which are named as `cut` names them."""
    tops = pd.Series(values).groupby(experience.bins(values, bins)).max().dropna()
    breaks = tops.iloc[:-1] if len(tops) > 1 else tops
    return Bands(tuple(breaks), right=True)


def lift(experience: Experience, bins: int, other: Experience | None) -> pd.DataFrame:
    """Sort by the predicted rate or, for a double lift, by its ratio to another model's."""
    if other is None:
        order_by = experience.rates
    elif experience.has_same_rows(other):
        order_by = experience.expected / other.expected
    else:
        raise DataError("A double lift needs two models that score the same rows and response.")
    groups = experience.bins(order_by, bins)
    index = pd.RangeIndex(1, bins + 1, name="bin")
    table = experience.table(groups, index)
    if other is None:
        return table
    other_expected = pd.Series(np.bincount(groups, other.expected, bins), index)
    return table.assign(other_rate=other_expected / table["exposure"])
