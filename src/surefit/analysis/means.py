"""Adjusted means, and contrasts between them.

A mean is the average prediction for the fitted rows, with all of them given one value of a
variable.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from surefit.analysis.delta_method import estimand_of
from surefit.analysis.fit_with_data import FitWithData, averaging_weights, require_optimum
from surefit.analysis.scenarios import chosen_values, held_at, names_of, scenarios
from surefit.arrays import Floats
from surefit.engine.progress import announce
from surefit.errors import FormulaError, choose, listing, option, quote
from surefit.families.links import LINKS
from surefit.inference.estimand import Estimand
from surefit.inference.multiplicity import adjusted
from surefit.io import Level
from surefit.likelihoods import ClassLikelihood, Likelihood
from surefit.likelihoods.base import Outcome
from surefit.model.grid import Predictors
from surefit.model.model import Model
from surefit.model.predict_classes import scorer
from surefit.model_frame.frame import Part
from surefit.solvers.sums import tdot


@dataclass(frozen=True)
class Question:
    variable: str
    by: str | Sequence[str] | None
    at: Any
    level: float
    exponentiate: bool


class _Sums(NamedTuple):
    """Over some rows, with a line for each outcome. They merge by `+`."""

    weight: float
    values: Floats
    gradients: Floats
    reasons: list[str]
    """Why some row has no prediction."""


class _Family(NamedTuple):
    """One subgroup's means of one outcome, at each value of the variable."""

    key: tuple[Level, ...]
    values: Floats
    gradients: Floats
    reasons: list[str]


def _outcomes(model: Model, on_link_scale: bool) -> list[Outcome]:
    likelihood, classes = model.spec.likelihood, model.spec.classes or ()
    if not on_link_scale:
        return likelihood.outcomes(classes)
    if not isinstance(likelihood, ClassLikelihood):
        return [Outcome("", lambda eta: eta, np.ones_like, np.multiply)]
    sign, units = float(likelihood.link_scale(np.ones(1))[0]), np.eye(likelihood.n_predictors)

    def predictor(name: str, unit: Floats) -> Outcome:
        return Outcome(
            f"{name}:",
            lambda eta: unit @ eta,
            lambda eta: unit[:, None] * np.ones(eta.shape),
            np.multiply,
        )

    return [*map(predictor, likelihood.predictor_names(classes), sign * units)]


def _sums(part: Part, model: Model, values: dict[str, Level], outcomes: list[Outcome]) -> _Sums:
    size = len(model.finite) + sum(model.spec.design.absorbed_sizes)
    totals, gradients = np.zeros(len(outcomes)), np.zeros((len(outcomes), size))
    if not part.rows.height:
        return _Sums(0.0, totals, gradients, [])
    weights = averaging_weights(part.rows, model.spec)
    if not (held := held_at(model, part, values)):
        return _Sums(1.0, totals * np.nan, gradients, ["a term is not defined at these values"])
    scored = scorer(model)(model, part.frame.table, held.rows, lenient=True)
    eta = scored.eta[part.positions].T
    if np.isnan(scored.means()[part.positions]).any():
        return _Sums(1.0, totals * np.nan, gradients, [_why_not(model, held)])
    levels = part.rows.collect(lambda block: block.levels).T if model.absorbed else []
    for k, outcome in enumerate(outcomes):
        totals[k] = weights @ outcome.value(eta)
        pull = np.where(np.isinf(eta), 0.0, weights * outcome.gradient(eta))
        gradients[k, : len(model.finite)] = tdot(held.rows, pull)
        for own in levels:
            gradients[k, len(model.finite) :] += np.bincount(own, pull, size - len(model.finite))
    return _Sums(float(weights.sum()), totals, gradients, [])


def _why_not(model: Model, part: Part) -> str:
    if aliased := model.aliased:
        used = part.rows.run(lambda block: abs(aliased.coordinates(block.design)).sum(axis=0))
        if names := [model.unpenalised_names[j] for j in aliased.columns[used > 0]]:
            return f"it depends on {listing(names)}, which the data leaves undetermined"
    if model.recession or (model.absorbed and model.absorbed.cone):
        return "it depends on how the infinite coefficients are approached"
    return "the model has no valid prediction for some rows at these values"


class _Means:
    def __init__(self, with_data: FitWithData, question: Question, on_link_scale: bool) -> None:
        if with_data.fitted.penalty.has_standard_errors:  # otherwise they hold, but have no errors
            require_optimum(with_data.fitted, "An adjusted mean")
        self.with_data, self.question, model = with_data, question, with_data.fitted.model
        name, predictors = question.variable, Predictors(with_data.whole)
        at = dict(question.at) if isinstance(question.at, Mapping) else {name: question.at}
        given = at.pop(name, None)
        self.values = chosen_values(predictors, name, given)
        self.reference = predictors.references.get(name, 0) if given is None else 0
        if name in (by := names_of(question.by)):
            raise FormulaError(
                f"{quote(name)} is the variable that is set, so it makes no subgroups."
            )
        self.names, cases = scenarios(predictors, with_data.whole, by, at)
        outcomes = _outcomes(model, on_link_scale)
        self.held = {key: x for key, x in cases[0].values.items() if key not in self.names}
        self.families: list[_Family] = []
        for number, (key, sample, values) in enumerate(cases, 1):
            announce(f"Averaging the predictions: subgroup {number:,} of {len(cases):,}")
            found = [
                sample.parts.run(
                    partial(_sums, model=model, values=values | {name: x}, outcomes=outcomes)
                )
                for x in self.values
            ]
            for k, outcome in enumerate(outcomes):
                self.families.append(
                    _Family(
                        (*key, outcome.prefix[:-1]) if outcome.prefix else key,
                        np.array([each.values[k] / each.weight for each in found]),
                        np.array([each.gradients[k] / each.weight for each in found]),
                        [each.reasons[0] if each.reasons else "" for each in found],
                    )
                )
        self.names += [model.spec.response.label] if outcomes[0].prefix else []

    def estimand(self, values: Floats, gradients: Floats) -> Estimand:
        fitted = self.with_data.fitted
        if not fitted.has_errors:
            return Estimand(values, np.full((len(values), 1), np.nan), fitted.model.df)
        gradients, width = (
            np.where(np.isfinite(values)[:, None], gradients, 0.0),
            len(fitted.model.finite),
        )
        if not abs(gradients[:, width:]).sum() > 1e-12:  # the absorbed effects have cancelled
            gradients = gradients[:, :width]
        return estimand_of(self.with_data, values, gradients)

    def table(
        self, columns: dict[str, Floats], labels: Sequence[Any], reasons: list[str]
    ) -> pd.DataFrame:
        keys = [(*family.key, label) for family in self.families for label in labels]
        index = pd.MultiIndex.from_tuples(keys, names=[*self.names, self.question.variable])
        table = pd.DataFrame(columns, index if self.names else index.get_level_values(0))
        if any(reasons):
            table["reason"] = [f"Not estimable: {x}." if x else "" for x in reasons]
        table.attrs |= {"level": self.question.level, "held": self.held}
        return table


def _exponentiated(columns: dict[str, Floats]) -> dict[str, Floats]:
    """The test and the interval stay those of the logarithm."""
    columns = columns | {key: np.exp(columns[key]) for key in ("estimate", "lower", "upper")}
    return columns | {"se": columns["se"] * columns["estimate"]}


def _within_range(likelihood: Likelihood, columns: dict[str, Floats]) -> dict[str, Floats]:
    """Make the interval of a chance or a rate symmetric on the logit or the log scale."""
    mean, reach = columns["estimate"], columns["upper"] - columns["estimate"]
    if likelihood.family.classifies:
        link = LINKS["logit"]
    elif likelihood.means[0] == 0:
        link = LINKS["log"]
    else:
        return {}
    eta = link.link(mean)
    ends = {"lower": -reach, "upper": reach}
    return {
        key: np.where(np.isinf(eta), mean, link.mean(eta + x / link.slope(eta)))
        for key, x in ends.items()
    }


def _check_exponentiate(question: Question, scale: str) -> None:
    if question.exponentiate and scale != "link":
        raise FormulaError(
            f"{option('exponentiate')} goes with the link scale, and not {quote(scale)}."
        )


def means(with_data: FitWithData, question: Question, scale: str) -> pd.DataFrame:
    """Return a row for each subgroup and value."""
    _check_exponentiate(question, choose("scale", scale, ["response", "link"]))
    found = _Means(with_data, question, scale == "link")
    _, values, gradients, reasons = zip(*found.families, strict=True)
    columns = found.estimand(np.concatenate(values), np.vstack(gradients)).columns(question.level)
    if scale == "response":
        columns |= _within_range(with_data.fitted.model.spec.likelihood, columns)
    columns = _exponentiated(columns) if question.exponentiate else columns
    return found.table(columns, found.values, list(itertools.chain(*reasons)))


def contrasts(
    with_data: FitWithData, question: Question, scale: str, pairs: str, adjust: str | None
) -> pd.DataFrame:
    """Compare the means within each subgroup, which is also what an adjustment is for."""
    _check_exponentiate(question, choose("scale", scale, ["difference", "ratio", "link"]))
    choose("value of pairs", pairs, ["reference", "all"])
    if (
        adjust is not None
        and choose("adjustment", adjust, ["holm", "tukey"]) == "tukey"
        and pairs != "all"
    ):
        raise FormulaError(
            f"Tukey's adjustment is for {option('pairs', 'all')}. Otherwise use Holm's."
        )
    found = _Means(with_data, question, scale == "link")
    if (size := len(found.values)) < 2:
        raise FormulaError(f"A contrast needs two values of {quote(question.variable)} or more.")
    every = itertools.combinations(range(size), 2)
    chosen = (
        every
        if pairs == "all"
        else [(found.reference, k) for k in range(size) if k != found.reference]
    )
    if pairs == "all" and size > 100:
        raise FormulaError("All pairs are compared for up to 100 values. Choose some with at=.")
    firsts, seconds = np.array(list(chosen)).T
    values, gradients, reasons = [], [], []
    for _, own, slopes, why in found.families:
        if scale == "ratio":
            why = [
                x or ("" if mean > 0 else "a ratio needs means above zero")
                for x, mean in zip(why, own, strict=True)
            ]
            own, slopes = np.log(np.where(own > 0, own, np.nan)), slopes / own[:, None]
        values.append(own[seconds] - own[firsts])
        gradients.append(slopes[seconds] - slopes[firsts])
        reasons += [why[j] or why[k] for j, k in zip(firsts, seconds, strict=True)]
    estimand = found.estimand(np.concatenate(values), np.vstack(gradients))
    columns = estimand.columns(question.level)
    if adjust:
        columns = adjusted(columns, estimand.df, question.level, adjust, len(firsts), size)
    if scale == "ratio" or question.exponentiate:
        columns = _exponentiated(columns)
    labels = [
        f"{found.values[k]} vs {found.values[j]}" for j, k in zip(firsts, seconds, strict=True)
    ]
    return found.table(columns, labels, reasons)
