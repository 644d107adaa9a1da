"""Average marginal effects: what each variable does to the mean, through all its terms."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from surefit.analysis.derivatives import Slope, has_steps, slope_of
from surefit.analysis.outcomes import Outcome, outcomes_of
from surefit.analysis.study import Study, prior_weights, require_optimum
from surefit.arrays import Floats, Integers, to_numpy
from surefit.data import Column, Labels, Level, Numbers
from surefit.errors import DataError, quote
from surefit.formula.builder import formula_builder
from surefit.formula.design import Design
from surefit.formula.frame import Frame
from surefit.formula.syntax import Learned, Name, Node, Operation
from surefit.inference.distributions import wald_columns
from surefit.model.grid import Predictors, with_predictors
from surefit.model.model import Model
from surefit.passes.rows import Rows
from surefit.passes.sample import Part, rows_of
from surefit.passes.sums import dot, tdot, total_weight
from surefit.runners.merge import add
from surefit.runners.progress import announce


class _Average(NamedTuple):
    """Some rows' share of an average, and its gradient in the coefficients."""

    value: float
    gradient: Floats

    def minus(self, other: "_Average") -> "_Average":
        return _Average(self.value - other.value, self.gradient - other.gradient)


def marginal_effects(study: Study, level: float) -> pd.DataFrame:
    """Return one row for each number, and one for each level but the reference."""
    if not study.fitted.shrinkage:  # then the effects still hold, though they have no errors
        require_optimum(study.fitted, "A marginal effect")
    model, predictors = study.fitted.model, Predictors(study.whole)
    filled = study.whole.parts.listed(lambda part: part.rows.height)
    parts = study.whole.parts.only(np.flatnonzero(filled).tolist())
    weight = total_weight(study.whole.rows.coarse())
    facts = _Facts(predictors.levels, predictors.references, predictors.few, weight)
    rows: list[tuple[str, str, float, float]] = []
    averages: dict[tuple[str, str], _Average] = {}
    for outcome in outcomes_of(model.recipe):
        averages |= parts.run(partial(_Effects.all, model=model, facts=facts, outcome=outcome))
    for (name, contrast), (value, gradient) in averages.items():
        found = (value, float(np.linalg.norm(gradient @ model.root)))
        rows.append(
            (name, contrast, *(found if model.is_estimable(gradient) else (np.nan, np.nan)))
        )
    estimates, errors = np.array([row[2:] for row in rows]).reshape(-1, 2).T
    columns = {
        "contrast": [row[1] for row in rows],
        **wald_columns(estimates, errors, model.df, level),
    }
    return pd.DataFrame(columns, [row[0] for row in rows])


class _Facts(NamedTuple):
    """What was found in all the rows."""

    levels: dict[str, list[Level]]
    references: dict[str, int]
    few: dict[str, list[Level]]
    weight: float


class _Averages(dict[tuple[str, str], _Average]):
    """By name and contrast."""

    def __add__(self, other: "_Averages") -> "_Averages":
        return _Averages({key: add(average, other[key]) for key, average in self.items()})


class _Effects:
    """Works on one part. Each effect rebuilds only the design columns that involve its variable."""

    def __init__(self, model: Model, sample: Part, facts: _Facts, outcome: Outcome) -> None:
        self.model, self.sample, self.facts, self.recipe = model, sample, facts, model.recipe
        self.design, self.outcome = self.recipe.design, outcome
        self.coef, self.shares = model.finite, prior_weights(sample.rows) / facts.weight
        self.eta = sample.rows.collect(lambda block: to_numpy(block.predictor(self.coef)).T).T
        self.frame = with_predictors(sample, self.design, self.design.variables)

    @classmethod
    def all(cls, part: Part, model: Model, facts: _Facts, outcome: Outcome) -> _Averages:
        effects, averages = cls(model, part, facts, outcome), _Averages()
        for number, variable in enumerate(effects.design.variables, 1):
            announce(f"Averaging the effect of predictor {number:,}")
            averages.update(
                ((outcome.prefix + name, contrast), x) for name, contrast, x in effects.of(variable)
            )
        return averages

    def of(self, name: str) -> Iterator[tuple[str, str, _Average]]:
        design, levels = self.design, self.facts.levels.get(name)
        texts = [t for t, f in design.factors.items() if name in f.expression.variables]
        nodes = [design.factors[text].expression.node for text in texts] + self._offset_nodes(name)
        if not (levels or any(has_steps(node, name, design.states) for node in nodes)):
            yield name, "slope", self._slope(name, texts)
            return
        levels = levels or self.facts.few.get(name)
        part, columns = self._involving(texts)
        rest = self.eta - dot(self._rows(part, self.frame), self.coef[columns])
        rest -= self._offset(self.frame)

        def at(column: Column) -> _Average:
            frame = self.frame.changed({name: column})
            rows = self._rows(part, frame)
            eta = rest + dot(rows, self.coef[columns]) + self._offset(frame)
            if self.model.runaway:
                eta = self.model.in_the_limit(self._rows(design, frame), eta)
            if np.isnan(eta).any() or not self.recipe.likelihood.admits(eta):
                return _Average(np.nan, np.nan * self.coef)
            pull = self._pull(eta)
            gradient = tdot(self.sample.rows, pull)
            gradient[columns] = tdot(rows, pull)
            return _Average(float(self.shares @ self.outcome.mean(eta)), gradient)

        original = self.frame.columns[name]
        if not levels:
            assert isinstance(original, Numbers)
            yield name, "+1", at(Numbers(np.asarray(original.values) + 1.0)).minus(at(original))
            return
        reference = levels[self.facts.references.get(name, 0)]
        base = at(self._constant(reference))
        indicator = levels == [0, 1] and name not in self.facts.references
        for level in levels:
            if level != reference:
                label = name if indicator else f"{name}[T.{level}]"
                yield label, f"{level} vs {reference}", at(self._constant(level)).minus(base)

    def _involving(self, texts: list[str]) -> tuple[Design, Integers]:
        part, columns = self.design.involving(texts)
        starts = np.arange(self.recipe.lines) * self.design.width
        return part, np.add.outer(starts, columns).ravel()

    def _pull(self, eta: Floats) -> Floats:
        return np.where(np.isinf(eta), 0.0, self.shares * self.outcome.slope(eta))

    def _offset(self, frame: Frame) -> Floats | float:
        offset = frame.offset(self.recipe.extras, self.recipe.offsets)
        return 0.0 if offset is None else offset[self.sample.positions]

    def _offset_nodes(self, name: str) -> list[Node]:
        extras = self.recipe.extras
        nodes = [offset.node for offset in self.recipe.offsets if name in offset.variables]
        nodes += [Name(name)] * (extras.offset == name)
        return nodes + [Operation("log", (Name(name),))] * (extras.exposure == name)

    def _constant(self, level: Level) -> Column:
        height = self.frame.table.height
        if isinstance(level, str):
            return Labels(np.zeros(height, np.int8), [level])
        return Numbers(np.full(height, float(level)))

    def _rows(self, design: Design, frame: Frame, values: dict[str, Any] | None = None) -> Rows:
        builder = formula_builder(design, values or frame.factor_values(design), frame.table.height)
        return rows_of(frame, design, builder, [None], self.recipe.likelihood.family.lines)

    def _slope(self, name: str, texts: list[str]) -> _Average:
        frame, eta = self.frame, self.model.in_the_limit(self.sample.rows, self.eta)
        pull, rise, gradient = self._pull(eta), np.zeros_like(eta), np.zeros(len(self.coef))
        for node in self._offset_nodes(name):
            rise += slope_of(node, name, frame)[self.sample.positions]
        for text in texts:  # the product rule: one factor at a time
            factor, (part, columns) = self.design.factors[text], self._involving([text])
            node, values = factor.expression.node, frame.factor_values(part)
            if factor.transform and isinstance(node, Learned):
                node = node.operand
                part.factors[text] = replace(factor, transform=Slope(factor.transform))
            else:
                values[text] = np.ones(frame.table.height)
            inner = slope_of(node, name, frame)[self.sample.positions]
            if not abs(inner).max() < 1e70:
                raise DataError(
                    f"{quote(factor.expression.label)} has an infinite slope in some row, so "
                    f"{quote(name)} has no average effect.",
                    [name],
                )
            rows = self._rows(part, frame, values)
            rise += inner * dot(rows, self.coef[columns])
            gradient[columns] += tdot(rows, inner * pull)
        bend = np.where(np.isinf(eta), 0.0, self.shares * self.outcome.bend(eta, rise))
        return _Average(float(np.vdot(pull, rise)), gradient + tdot(self.sample.rows, bend))
