"""Average marginal effects: what each variable does to the mean, through all its terms.

An effect is NaN if it needs a prediction that the model cannot judge, for even one row.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from surefit import limits
from surefit.analysis.averaging import averaging_of, averagings_of_times
from surefit.analysis.counterfactual import Addend, Change, Counterfactuals
from surefit.analysis.delta_method import add_reasons, estimand_of, require_same_rows
from surefit.analysis.derivatives import has_steps, slope_of
from surefit.analysis.fit_with_data import FitWithData, require_optimum
from surefit.analysis.own_clusters import with_measurable_errors
from surefit.analysis.population import NO_MEAN, Population
from surefit.analysis.scenarios import (
    Representative,
    Scenario,
    constant,
    held_at,
    names_of,
    scenarios,
)
from surefit.arrays import Floats
from surefit.combinations import Feature, require_combination
from surefit.engine.merge import add
from surefit.engine.progress import announce
from surefit.errors import DataError, FormulaError, quote
from surefit.formula.frame import Frame
from surefit.formula.syntax import Learned, Node, Prepared, walk
from surefit.formula.terms.grid import Grid
from surefit.formula.terms.preparation import Regrouping
from surefit.formula.tokens import written
from surefit.inference.distributions import Reference
from surefit.inference.estimand import Estimand
from surefit.inference.rubin import pooled
from surefit.inference.statistics import averaging_weights
from surefit.io import Column, Level, Numbers
from surefit.likelihoods.base import Outcome
from surefit.model.grid import Predictors
from surefit.model.model import Model
from surefit.model_frame.frame import Part
from surefit.solvers.sums import dot, tdot


class _Average(NamedTuple):
    """Some rows' share of an average, and its gradient in the coefficients if that is wanted."""

    value: float
    gradient: Floats | None

    def over(self, share: float) -> "_Average":
        factor = 1 / share if share else np.nan
        return _Average(
            self.value * factor, None if self.gradient is None else self.gradient * factor
        )


_Effect: TypeAlias = tuple[str, str, _Average]
"""The name of a row of the table, its contrast such as "b vs a", and its value."""


class _Averages(dict[tuple[str, str], _Average]):
    """By name and contrast."""

    def __add__(self, other: "_Averages") -> "_Averages":
        return _Averages({key: add(average, other[key]) for key, average in self.items()})


class _Facts(NamedTuple):
    """What was found in all the rows."""

    levels: dict[str, list[Level]]
    references: dict[str, int]
    few: dict[str, list[Level]]
    """These three are those of `Predictors`."""
    weight: float
    """The total over the subgroup whose average is being taken."""
    has_errors: bool
    population: Population | None
    only: str | None = None
    """The one variable whose effects are wanted, or None for all."""


def marginal_effects(
    copies: Sequence[FitWithData],
    level: float,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """In each subgroup, give a row to each number and to each level but the reference.

    Several imputed copies are pooled.
    """
    require_combination(copies[0].sample.spec.design, Feature.MARGINAL_EFFECTS)
    tables, estimands = zip(*(_effects(each, by, at) for each in copies), strict=True)
    require_same_rows([list(table["contrast"].items()) for table in tables])
    estimand = pooled(estimands, copies[0].fitted.statistics.df_resid)
    table = tables[0].assign(**estimand.columns(level))
    why = table.attrs.pop("why")
    add_reasons(table, [why if np.isnan(x) else "" for x in estimand.values], estimand)
    table.attrs["level"] = level
    return table


def _effects(
    with_data: FitWithData, by: str | Sequence[str] | None, at: Mapping[str, Any] | None
) -> tuple[pd.DataFrame, Estimand]:
    """Return a table that says what each row is of, and their estimates."""
    if with_data.fitted.penalty.has_standard_errors:  # otherwise effects hold, but have no errors
        require_optimum(with_data.fitted, "A marginal effect")
    model, predictors = with_data.fitted.model, Predictors(with_data.whole)
    if model.spec.design.event and not predictors.names:
        raise FormulaError("This model has only event(), whose effects are in event_study.")
    names, cases = scenarios(predictors, with_data.whole, names_of(by), {} if at is None else at)
    averaging = averaging_of(model, with_data.whole, cases, names_of(by))
    population = averaging.population
    of_times = {} if averaging.counted_once else averagings_of_times(averaging, with_data.whole)
    model, has_errors = population.model if population else model, with_data.fitted.has_errors
    facts = _Facts(
        predictors.levels, predictors.references, predictors.few, 1.0, has_errors, population
    )
    keys, contrasts, averages = [], [], []
    for number, case in enumerate(averaging.cases):
        values = averaging.with_traits(case.values)
        found = _averages(model, case._replace(values=values), facts)
        for time, own in of_times.items():
            once = own.cases[number]._replace(values=values)
            found |= _averages(model, once, facts._replace(only=time))
        for (name, contrast), average in found.items():
            keys.append((*case.key, name))
            contrasts.append(contrast)
            averages.append(average)
    estimates = np.array([average.value for average in averages])
    estimand = Estimand(estimates, np.full((len(estimates), 1), np.nan), Reference(model.df))
    if facts.has_errors and averages:
        gradients = np.array([x.gradient for x in averages])
        estimand = estimand_of(with_data, estimates, gradients, population)
        estimand = with_measurable_errors(with_data, estimand, gradients)
    index = pd.MultiIndex.from_tuples(keys, names=[*names, None]) if names else [x[0] for x in keys]
    table = pd.DataFrame({"contrast": contrasts}, index)
    why = "it needs a prediction that the data leaves undetermined"
    if population and population.depends_on_variances and model.spec.likelihood.link.is_decreasing:
        why = why if model.aliased else NO_MEAN
    table.attrs |= averaging.described | {
        "why": why,
        "times": {time: own.counted_once for time, own in of_times.items()},
        "held": {k: x for k, x in cases[0].values.items() if k not in names},
        "set": [*names, *cases[0].values],
    }
    return table, estimand


def _averages(model: Model, case: Scenario, facts: _Facts) -> dict[tuple[str, str], _Average]:
    values = case.values  # a task must not refer to all the rows

    def held(part: Part) -> Part:
        if not (changed := held_at(model, part, values, facts.population)):
            raise DataError(f"Some term is not defined at {quote(values)}.", values)
        return changed

    filled = case.sample.parts.listed(lambda part: part.rows.height)
    parts = case.sample.parts.only(np.flatnonzero(filled).tolist())
    weight = parts.run(lambda part: float(averaging_weights(part.rows, model.spec).sum()))
    facts = facts._replace(weight=weight)
    averages: dict[tuple[str, str], _Average] = {}
    outcomes = model.spec.likelihood.outcomes(model.spec.classes or ())
    for outcome in outcomes:
        kind = (
            _PopulationEffects
            if facts.population and facts.population.depends_on_variances
            else _Effects
        )
        task = partial(kind.all, model=model, facts=facts, outcome=outcome)
        averages |= parts.run(lambda part, task=task: task(held(part)))
    # A gap cannot be raised, so a filled number's effect is averaged over the rows that have it.
    for name in model.spec.gap_rules.optional - values.keys():
        share = parts.run(partial(_weight_with_value, model=model, name=name)) / weight
        for outcome in outcomes:
            for key in averages.keys() & {(outcome.prefix + name, x) for x in ("slope", "+1")}:
                averages[key] = averages[key].over(share)
    return averages


def _weight_with_value(part: Part, model: Model, name: str) -> float:
    weights, gaps = averaging_weights(part.rows, model.spec), part.frame.columns[name].missing()
    return float((weights if gaps is None else weights[~gaps[part.positions]]).sum())


class _Effects(Counterfactuals):
    """Works on one part of the rows."""

    def __init__(self, model: Model, part: Part, facts: _Facts, outcome: Outcome) -> None:
        super().__init__(model, part)
        self.facts, self.outcome = facts, outcome
        self.shares = averaging_weights(part.rows, model.spec) / facts.weight
        self._base: tuple[Any, ...] = (None,)
        """The last `Change` that others were compared with, and its means and pulls."""

    @classmethod
    def all(cls, part: Part, model: Model, facts: _Facts, outcome: Outcome) -> _Averages:
        effects, averages = cls(model, part, facts, outcome), _Averages()
        for number, variable in enumerate(effects.design.variables, 1):
            if any(variable in grouping.columns for grouping in effects.design.absorbed):
                continue  # its levels' own effects are in `group_effects`
            if variable in effects.design.event_columns:
                continue
            if facts.only not in (None, variable):
                continue
            has_own_slopes = facts.population and facts.population.held
            if variable not in effects.design.fixed_variables and not has_own_slopes:
                continue  # a slope that is only random averages zero
            announce(f"Averaging the effect of predictor {number:,}")
            for name, contrast, average in effects.of(variable):
                averages[outcome.prefix + name, contrast] = average
        return averages

    def of(self, name: str) -> Iterator[_Effect]:
        """Yield a variable's effects, each with its name and its contrast."""
        design, levels = self.design, self.facts.levels.get(name)
        texts = design.factors_reading[name]
        nodes = [design.factors[text].expression.node for text in texts] + self.offset_nodes(name)
        if not (levels or any(has_steps(node, name, design.states) for node in nodes)):
            yield name, "slope", self._slope(name)
            return
        factor = design.factors[texts[0]]
        is_banded = len(nodes) == len(factor.expression.variables) == 1 and bool(factor.levels)
        is_prepared = is_banded and any(isinstance(x, Prepared) for x in walk(nodes[0]))
        values = levels or self.facts.few.get(name)
        if values and not is_prepared:
            own = design.prepared_factor(name)
            pooling = design.states[own.expression.text] if own and own.is_auto else None
            if isinstance(pooling, Regrouping) and pooling.missing != pooling.other:
                values = [*values, Representative.of(str(pooling.missing), None)]
            yield from self._between_values(name, values)
        elif is_banded:
            yield from self._between_bands(name, texts[0])
        elif design.roles[name].is_date:  # a day later is nearly always in the same month
            return
        elif isinstance(grid := design.states.get(f"auto({written(name)})"), Grid):
            yield name, "slope", self._chord(name, grid.knots)
        else:
            yield name, "+1", self._one_unit_more(name)

    def _between_values(self, name: str, values: list[Level]) -> Iterator[_Effect]:
        """Set the column to each of its values in turn, and compare with the reference."""
        setting, reference = self.setting(name), values[self.facts.references.get(name, 0)]
        base = setting.at(self._constant(reference))
        is_indicator = values == [0, 1] and name not in self.facts.references
        for value in values:
            if value != reference:
                effect = self._difference(setting.at(self._constant(value)), base)
                label = name if is_indicator else f"{name}[T.{value}]"
                yield label, f"{value} vs {reference}", effect

    def _between_bands(self, name: str, text: str) -> Iterator[_Effect]:
        """Set the factor that is made of the column, such as `cut(age, ...)`, to each level."""
        setting, factor = self.setting(name), self.design.factors[text]
        bands, base = factor.levels or (), setting.at_level(text, factor.reference)
        pool = getattr(self.design.states.get(text), "other", None) if factor.is_auto else None
        for k in factor.kept(reduced=True):
            if bands[k] == pool and pool not in self.facts.levels.get(name, ()):
                continue  # it is only for new levels
            effect = self._difference(setting.at_level(text, k), base)
            yield factor.name(k, True), f"{bands[k]} vs {bands[factor.reference]}", effect

    def _one_unit_more(self, name: str) -> _Average:
        """Stand in for the slope, where the number enters through steps and so has none."""
        setting = self.setting(name)
        raised = setting.at(Numbers(setting.frame.numbers(name) + 1.0))
        return self._difference(raised, setting.at(setting.frame.columns[name]))

    def _chord(self, name: str, knots: list[float]) -> _Average:
        """Take a short step each way, within the knots. Unlike a derivative, it takes in jumps."""
        setting, step = self.setting(name), np.diff(np.quantile(knots, [0.3, 0.7]))[0] / 10
        x = setting.frame.numbers(name)
        low, high = ((x + move).clip(knots[0], knots[-1]) for move in (-step, step))
        widths, per_unit = (high - low)[self.part.positions], copy.copy(self)
        per_unit.shares = self.shares / np.where(widths > 0, widths, np.inf)
        return per_unit._difference(setting.at(Numbers(high)), setting.at(Numbers(low)))

    def _constant(self, level: Level) -> Column:
        return constant(level, self.part.frame.table.height)

    def _pull(self, eta: Floats) -> Floats:
        """Return the average's gradient in each row's linear predictor."""
        return np.where(np.isinf(eta), 0.0, self.shares * self.outcome.gradient(eta))

    def _average(self, value: float) -> _Average:
        size = len(self.coef) + self._levels
        return _Average(value, np.zeros(size) if self.facts.has_errors else None)

    @cached_property
    def _levels(self) -> int:
        """How many absorbed effects a gradient covers. Under the identity link, none matters."""
        is_linear = self.model.spec.likelihood.link.name == "identity"
        return 0 if is_linear else sum(self.design.absorbed_sizes)

    def _gradient(self, pull: Floats) -> Floats:
        """Turn a gradient in the rows' linear predictors into one in all the parameters."""
        gradient = tdot(self.part.rows, pull)
        if not self._levels:
            return gradient
        return np.append(gradient, self.part.rows.absorbed().tdot(pull, self._levels))

    def _difference(self, change: Change | None, base: Change | None) -> _Average:
        """Average the change in the mean. None stands for rows that the model cannot judge."""
        if not (change and base):
            return self._average(np.nan)
        if self._base[0] is not base:  # every level is compared with the same one
            self._base = base, self.outcome.value(base.eta), self._pull(base.eta)
        means = self.outcome.value(change.eta), self._base[1]
        if not all((abs(each) < limits.PREDICTION).all() for each in means):
            return self._average(np.nan)
        value, gradient = self._average(float(self.shares @ (means[0] - means[1])))
        if gradient is not None:
            pull, base_pull = self._pull(change.eta), self._base[2]
            if (pull != base_pull).any():
                gradient = self._gradient(pull - base_pull)
            gradient[change.columns] = tdot(change.rows, pull) - tdot(base.rows, base_pull)
        return _Average(value, gradient)

    @cached_property
    def _fitted_pull(self) -> Floats:
        return self._pull(self.limiting_eta)

    def _slope(self, name: str) -> _Average:
        """Average the mean's derivative, by the chain rule.

        `rise` is each row's derivative of the linear predictor in this variable.
        """
        frame, rise = self.setting(name).frame, np.zeros_like(self.eta)
        for node in self.offset_nodes(name):
            rise += self._inner_slope(node, "The offset", name, frame)
        derivatives: list[Addend] = []
        for text in self.design.factors_reading[name]:  # the product rule: one factor at a time
            factor = self.design.factors[text]
            design, columns = self.involving([text])
            node, values = factor.expression.node, frame.factor_values(design)
            derivative_of = None
            if factor.transform and isinstance(node, Learned):
                node = node.operand
                derivative_of = text
            else:
                values[text] = np.ones(frame.table.height)
            inner = self._inner_slope(node, quote(factor.expression.label), name, frame)
            rows = self.rows_for(design, values, derivative_of)
            rise += inner * dot(rows, self.coef[columns])
            derivatives.append((rows, columns, inner))
        if not self.is_estimable(derivatives, also_in_the_limit=True):
            return self._average(np.nan)
        return self._average_slope(rise, derivatives)

    def _average_slope(self, rise: Floats, derivatives: list[Addend]) -> _Average:
        """`derivatives` add up to that of the design, from which `rise` was made."""
        pull = self._fitted_pull
        value, gradient = self._average(float(np.vdot(pull, rise)))
        if gradient is not None:
            gradient += self._curvature(rise)
            _add_through_rise(gradient, pull, derivatives)
        return _Average(value, gradient)

    def _inner_slope(self, node: Node, label: str, name: str, frame: Frame) -> Floats:
        slope = slope_of(node, name, frame)[self.part.positions]
        if np.isnan(slope).any():
            row = frame.table.locate(self.part.positions[np.argmax(np.isnan(slope))])
            raise DataError(
                f"{label} has an infinite slope in {row}, so {quote(name)} has no average effect.",
                [name],
            )
        return slope

    def _curvature(self, rise: Floats) -> Floats:
        """Return the part of a slope's gradient that is due to the link's bending."""
        if (rise == rise[..., :1]).all():  # as for every number that enters on its own
            return np.atleast_1d(rise[..., 0]) @ self._unit_curvatures
        return self._curvature_along(rise)

    def _curvature_along(self, rise: Floats) -> Floats:
        eta = self.limiting_eta
        curvature = np.where(np.isinf(eta), 0.0, self.shares * self.outcome.curvature(eta, rise))
        if not curvature.any():
            return np.zeros(len(self.coef) + self._levels)
        return self._gradient(curvature)

    @cached_property
    def _unit_curvatures(self) -> Floats:
        identity = np.eye(self.model.spec.likelihood.n_predictors)
        units = identity[:, :, None] * np.ones(self.part.rows.height)
        return np.array([self._curvature_along(unit.reshape(self.eta.shape)) for unit in units])


class _PopulationEffects(_Effects):
    """The same where the mean is averaged over random effects in which it is not linear."""

    @cached_property
    def population(self) -> Population:
        assert self.facts.population
        return self.facts.population.of(self.outcome)

    @cached_property
    def _loadings(self) -> Floats:
        return self.population.loadings(self.part.rows)

    @cached_property
    def _levels(self) -> int:
        return self.population.n_variances  # they take the place of absorbed effects

    def _difference(self, change: Change | None, base: Change | None) -> _Average:
        if not (change and base):
            return self._average(np.nan)
        new, old = (
            self.population.mean(
                x.eta, self.population.loadings(x.rows, x.columns, self._loadings), self.shares
            )
            for x in (change, base)
        )
        gradient = tdot(self.part.rows, new.in_eta - old.in_eta)
        gradient[change.columns] = tdot(change.rows, new.in_eta) - tdot(base.rows, old.in_eta)
        in_variances = new.in_variances - old.in_variances
        return _Average(new.value - old.value, np.append(gradient, in_variances))

    def _average_slope(self, rise: Floats, derivatives: list[Addend]) -> _Average:
        population, loadings_rise = self.population, np.zeros_like(self._loadings)
        for rows, columns, inner in derivatives:
            loadings_rise += inner * population.loadings(rows, columns)
        slope, pull = population.slope(self.eta, self._loadings, self.shares, rise, loadings_rise)
        gradient = tdot(self.part.rows, slope.in_eta)
        _add_through_rise(gradient, pull, derivatives)
        return _Average(slope.value, np.append(gradient, slope.in_variances))


def _add_through_rise(gradient: Floats, pull: Floats, derivatives: list[Addend]) -> None:
    """Add to a slope's gradient the part that comes through each row's `rise`."""
    for rows, columns, inner in derivatives:
        gradient[columns] += tdot(rows, inner * pull)
