"""Average marginal effects: what each variable does to the mean, through all its terms."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from surefit.analysis.derivatives import Slope, has_steps, slope_of
from surefit.analysis.study import Study, require_optimum
from surefit.arrays import Floats
from surefit.data import Column, Labels, Level, Numbers
from surefit.errors import DataError, quote
from surefit.formula.builder import formula_builder
from surefit.formula.design import Design
from surefit.formula.frame import Frame
from surefit.formula.syntax import Learned
from surefit.inference.distributions import wald_columns
from surefit.model.grid import Predictors
from surefit.passes.rows import Rows
from surefit.passes.sample import rows_of
from surefit.passes.threads import announce


class _Average(NamedTuple):
    """An average over the rows, and its gradient in the coefficients."""

    value: float
    gradient: Floats

    def minus(self, other: "_Average") -> "_Average":
        return _Average(self.value - other.value, self.gradient - other.gradient)


def marginal_effects(study: Study, level: float) -> pd.DataFrame:
    """Return one row for each number, and one for each level but the reference."""
    require_optimum(study.fitted, "A marginal effect")
    model, effects = study.fitted.model, _Effects(study)
    rows: list[tuple[str, str, float, float]] = []
    for number, variable in enumerate(effects.predictors.names, 1):
        announce(f"Averaging the effect of predictor {number:,}")
        for name, contrast, (value, gradient) in effects.of(variable):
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


class _Effects:
    """Each effect rebuilds only the design columns that involve its variable."""

    def __init__(self, study: Study) -> None:
        self.study, self.predictors = study, Predictors(study.sample)
        self.design, self.link = study.sample.recipe.design, study.sample.recipe.likelihood.link
        self.coef, self.shares = study.fitted.model.finite, study.weights / study.weights.sum()
        self.frame = study.sample.frame.changed(self.predictors.columns)
        self.frame.counted = np.zeros(self.frame.table.height, bool)
        self.frame.counted[study.sample.positions] = True

    def of(self, name: str) -> Iterator[tuple[str, str, _Average]]:
        design, levels = self.design, self.predictors.levels.get(name)
        texts = [t for t, f in design.factors.items() if name in f.expression.variables]
        part, columns = design.involving(texts)
        jumps = any(
            has_steps(design.factors[text].expression.node, name, design.states) for text in texts
        )
        if not (levels or jumps):
            yield name, "slope", self._slope(name, texts)
            return
        rest = self.study.eta - _dot(self._rows(part, self.frame), self.coef[columns])

        def at(column: Column) -> _Average:
            rows = self._rows(part, self.frame.changed({name: column}))
            eta = rest + _dot(rows, self.coef[columns])
            pull = self.shares * self.link.slope(eta)
            gradient = _tdot(self.study.sample.rows, pull)
            gradient[columns] = _tdot(rows, pull)
            valid = self.study.sample.recipe.likelihood.admits(eta)
            return _Average(
                float(self.shares @ self.link.mean(eta)) if valid else np.nan,
                gradient * (1 if valid else np.nan),
            )

        original = self.frame.columns[name]
        if not levels:
            assert isinstance(original, Numbers)
            yield name, "+1", at(Numbers(original.values + 1.0)).minus(at(original))
            return
        reference = levels[self.predictors.references.get(name, 0)]
        base, plain = at(self._constant(reference)), name not in self.predictors.references
        for level in levels:
            if level != reference:
                label = name if plain and not isinstance(level, str) else f"{name}[T.{level}]"
                yield label, f"{level} vs {reference}", at(self._constant(level)).minus(base)

    def _constant(self, level: Level) -> Column:
        height = self.frame.table.height
        if isinstance(level, str):
            return Labels(np.zeros(height, np.int8), [level])
        return Numbers(np.full(height, float(level)))

    def _rows(self, design: Design, frame: Frame) -> Rows:
        builder = formula_builder(design, frame.factor_values(design), frame.table.height)
        return rows_of(frame, design, builder, None, None)

    def _slope(self, name: str, texts: list[str]) -> _Average:
        eta, frame = self.study.eta, self.frame
        pull = self.shares * self.link.slope(eta)
        rise, gradient = np.zeros(len(eta)), np.zeros(len(self.coef))
        for text in texts:  # the product rule: one factor at a time
            factor, (part, columns) = self.design.factors[text], self.design.involving([text])
            node, values = factor.expression.node, frame.factor_values(part)
            if factor.transform and isinstance(node, Learned):
                node = node.operand
                part.factors[text] = replace(factor, transform=Slope(factor.transform))
            else:
                values[text] = np.ones(frame.table.height)
            inner = slope_of(node, name, frame)[self.study.sample.positions]
            if not abs(inner).max() < 1e70:
                raise DataError(
                    f"{quote(factor.expression.label)} has an infinite slope in some row, so "
                    f"{quote(name)} has no average effect.",
                    [name],
                )
            rows = rows_of(
                frame, part, formula_builder(part, values, frame.table.height), None, None
            )
            rise += inner * _dot(rows, self.coef[columns])
            gradient[columns] += _tdot(rows, inner * pull)
        gradient += _tdot(self.study.sample.rows, pull * self.link.bend(eta) * rise)
        return _Average(float(pull @ rise), gradient)


def _dot(rows: Rows, coef: Floats) -> Floats:
    return rows.collect(lambda block: block.design.dot(coef))


def _tdot(rows: Rows, values: Floats) -> Floats:
    return rows.run_beside(values, lambda block, part: block.design.tdot(part))
