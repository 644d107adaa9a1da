"""Made-up rows that run over a predictor's range, for drawing what the model says."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from surefit.arrays import Flags, Floats
from surefit.errors import FormulaError, choose, quote
from surefit.formula.design import Design
from surefit.formula.frame import Frame
from surefit.formula.pooling import as_data, as_pooled
from surefit.formula.syntax import roles
from surefit.formula.terms import Levels
from surefit.formula.tokens import written
from surefit.io import Column, Level, Numbers, Role, as_table
from surefit.io.columns import Seen, whole_where_possible
from surefit.io.values import first_distinct
from surefit.model.model import Model
from surefit.model.predict import Scored
from surefit.model.predict_classes import scorer
from surefit.model.tally import Tally
from surefit.model_frame.frame import ModelFrame, Part

FEW = 10
"""A number inside a step that has no more values than this is treated as codes."""


class Predictors:
    """The data columns that a design reads, on the fitted rows."""

    def __init__(self, sample: ModelFrame) -> None:
        design = sample.spec.design
        self.names, self.whole = design.predictors, sample
        self.levels: dict[str, list[Level]] = {}
        self.references: dict[str, int] = {}
        self.few: dict[str, list[Level]] = {}
        """The values of each number that has only a few."""
        self._typical: dict[str, Level] = {}
        for factor in design.factors.values():
            if factor.levels and (name := factor.expression.column):
                self.levels[name], self.references[name] = list(factor.levels), factor.reference
        if sample.spec.segment:
            self._keep_levels_that_occur()
        others = [name for name in self.names if name not in self.levels]
        found = sample.parts.run(partial(_distinct, design=design, names=others))
        for name, (seen, numbers) in zip(others, found, strict=True):
            if seen:
                self.levels[name] = seen.ordered()
            elif len(few := whole_where_possible(sorted(set(numbers)))) <= FEW:
                (self.levels if few == [0, 1] else self.few)[name] = few

    def _keep_levels_that_occur(self) -> None:
        """A segment has the levels of all the rows. If it lacks the reference, its first serves."""
        design = self.whole.spec.design

        def counts(part: Part, name: str, known: Levels) -> Any:
            labels = with_predictors(part, design, [name]).columns[name].as_labels()
            return np.bincount(known.codes(labels)[part.positions], minlength=known.size)

        for name, levels in self.levels.items():
            occurs = self.whole.parts.run(partial(counts, name=name, known=Levels(tuple(levels))))
            reference = self.references[name]
            self.levels[name] = [level for level, n in zip(levels, occurs, strict=True) if n]
            self.references[name] = (
                int(np.count_nonzero(occurs[:reference])) if occurs[reference] else 0
            )

    @cached_property
    def sample(self) -> ModelFrame:
        """The rows that `values` are of: all of them, up to a million."""
        return self.whole.thinned(1_000_000)

    @property
    def is_thinned(self) -> bool:
        return self.sample is not self.whole

    @cached_property
    def values(self) -> dict[str, Any]:
        """Numbers or, for a column that is in `levels`, positions among those."""
        design, levels = self.whole.spec.design, self.levels

        def values(part: Part, name: str) -> Any:
            column = shown_column(part, design, name)
            if isinstance(column, Numbers) and name not in levels:
                return column.values[part.positions]
            return Levels(tuple(levels[name])).codes(column.as_labels())[part.positions]

        return {name: self.sample.collect(partial(values, name=name)) for name in self.names}

    def named(self, name: str) -> str:
        """Check that a name is of a predictor which can be set to other values, and return it."""
        design = self.whole.spec.design
        if name in design.event_columns:
            raise FormulaError(f"{quote(name)} is part of event(). Its effects are in event_study.")
        advice = "Its levels' effects are in group_effects."
        if any(name in grouping.columns for grouping in design.absorbed):
            raise FormulaError(f"{quote(name)} is absorbed. {advice}")
        if name not in self.names and any(name in x.columns for x in design.groups.values()):
            raise FormulaError(f"{quote(name)} is the group of a random term. {advice}")
        return choose("predictor", name, self.names)

    @cached_property
    def tally(self) -> Tally:
        """What each row of `values` counts for."""
        return Tally.of(self.sample)

    def is_known(self, name: str) -> Flags:
        """Flag the `values` that are not gaps which the model fills."""
        values = self.values[name]
        return np.asarray(values >= 0 if name in self.levels else ~np.isnan(values))

    def known(self, name: str) -> Any:
        """Return the `values` without those gaps."""
        return self.values[name][self.is_known(name)]

    def known_tally(self, name: str) -> Tally:
        return self.tally[self.is_known(name)]

    def span(self, name: str, margin: float = 0.0) -> Floats:
        """Return evenly spaced values over a number's range, and any knots of `auto()`."""
        low, high = float(self.known(name).min()), float(self.known(name).max())
        extra = margin * (high - low) if high > low else 0.5
        design = self.whole.spec.design
        grid = design.states.get(f"auto({written(name)})")
        return np.union1d(np.linspace(low - extra, high + extra, 200), getattr(grid, "knots", []))

    def typical(self, name: str) -> Level:
        """Return the weighted median, or the level with the most weight."""
        if name not in self._typical:
            values, tally = self.known(name), self.known_tally(name)
            if name in self.levels:
                self._typical[name] = self.levels[name][np.bincount(values, tally.weights).argmax()]
            else:
                self._typical[name] = float(tally.quantiles(values, 0.5))
        return self._typical[name]

    def examples(self, name: str, shares: Sequence[float] = (0.1, 0.5, 0.9)) -> list[Any]:
        """Return the levels, or a low, a middle and a high value, by weight."""
        if name in self.levels:
            return self.levels[name]
        some = self.known_tally(name).quantiles(self.known(name), shares, nearest=True)
        return whole_where_possible(np.unique(some).astype(float).tolist())


def with_predictors(part: Part, design: Design, names: list[str]) -> Frame:
    """Return the part's frame with these columns. Those of a matrix are not read otherwise."""
    frame = part.frame
    unread = {name: design.roles[name] for name in names if name not in frame.columns}
    return frame.changed(frame.table.read(unread)) if unread else frame


def shown_column(part: Part, design: Design, name: str) -> Column:
    """Return a data column without the names of the levels that the model pools."""
    return as_pooled(design, name, with_predictors(part, design, [name]).columns[name])


def only_used_as_levels(design: Design) -> set[str]:
    """Return the columns whose values are categories wherever they enter, as in `lump(code, 5)`."""
    uses = [use for factor in design.factors.values() for use in roles(factor.expression.node)]
    as_levels = {name for name, role in uses if role is Role.LEVELS}
    return as_levels - {name for name, role in uses if role is not Role.LEVELS}


def _distinct(part: Part, design: Design, names: list[str]) -> tuple[Any, ...]:
    codes = only_used_as_levels(design)

    def of(name: str) -> tuple[Seen | None, list[float]]:
        column = shown_column(part, design, name)
        if isinstance(column, Numbers) and not column.boolean and name not in codes:
            some = first_distinct(np.asarray(column.values)[part.positions], FEW + 2)
            return None, some[~np.isnan(some)].tolist()
        return column.as_labels().seen(part.frame.counted, name), []

    return tuple(map(of, names))


def score_grid(model: Model, columns: Mapping[str, Any], offset: float) -> Scored:
    """Score made-up rows at a fixed offset. Those that the model cannot judge get NaN."""
    columns = {name: as_data(model.spec.design, name, own) for name, own in columns.items()}
    scored = scorer(model).of(model, as_table(columns), unseen="nan", bare=True)
    scored.eta += offset
    return scored
