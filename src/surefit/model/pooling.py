"""One fit from those of several imputed copies, by Rubin's rules."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from surefit.covariances.pooled import Pooled
from surefit.errors import DataError, FormulaError, listing
from surefit.inference.distributions import Reference, Test
from surefit.inference.estimand import Estimand
from surefit.inference.event_study import EventStudy
from surefit.inference.instruments import FirstStage, InstrumentTests
from surefit.inference.rubin import between_root, pooled, pooled_p_values, pooled_statistics
from surefit.inference.statistics import Statistics
from surefit.likelihoods import Likelihood
from surefit.linalg.root import narrow_root
from surefit.model.components import (
    Components,
    Curve,
    RandomEffects,
    coefficients_of,
    uncentring,
)
from surefit.model.event_study import averaged
from surefit.model.fitted import Fitted, Imputation, Omitted
from surefit.model.model import Model
from surefit.model.sketch import Excerpt

T = TypeVar("T")


def pool_fits(copies: Sequence[Fitted], imputation: Imputation | None = None) -> Fitted:
    """Average the estimates. The likelihoods are of different data, so they have no pooled one."""
    for number, copy in enumerate(copies, 1):
        _require_poolable(copy, copies[0], number)
    models = [copy.model for copy in copies]
    first, coef = models[0], np.array([model.finite for model in models])
    likelihood, extra_se = _likelihood(copies)
    statistics = replace(_statistics([x.statistics for x in copies]), extra_se=extra_se)
    covariances = [model.covariance for model in models]
    effects = [model.absorbed for model in models if model.absorbed]
    model = replace(
        first,
        spec=replace(first.spec, likelihood=likelihood),
        finite=coef.mean(axis=0),
        covariance=Pooled.of(covariances, coef, len(first.coef), max(statistics.df_resid, 1)),
        absorbed=_averaged(effects, "finite", "mean_row", "mean_effect") if effects else None,
        components=_components(models) if first.components else None,
    )
    rows = copies[0].excerpt
    worst = max((copy.certificate for copy in copies), key=lambda each: each.distance)
    return Fitted(
        model,
        statistics,
        worst,
        _omitted(copies, statistics.nobs),
        copies[0].penalty,
        copies=tuple(copies),
        imputation=imputation,
        instruments=_instruments([x.instruments for x in copies if x.instruments]),
        event=_event_study(model, [x.event for x in copies if x.event]),
        excerpt=rows and Excerpt(rows.pieces, rows.is_sample),
        sketch=copies[0].sketch,
    )


def _omitted(copies: Sequence[Fitted], nobs: int) -> Omitted:
    """A condition on an imputed column chooses other rows in each copy."""
    first = copies[0]
    unchosen = first.omitted.unchosen and first.omitted.unchosen + first.statistics.nobs - nobs
    return replace(first.omitted, unchosen=unchosen)


def can_be_pooled(copies: Sequence[Fitted]) -> bool:
    """Whether all have finite estimates of the same things."""
    first = copies[0].model
    return not any(_is_limiting(x.model) or any(_differences(first, x.model)) for x in copies)


def _is_limiting(model: Model) -> bool:
    return bool(model.recession or (model.absorbed and model.absorbed.cone))


def _require_poolable(copy: Fitted, first: Fitted, number: int) -> None:
    if copy.copies:
        raise FormulaError(f"Fit {number} is pooled already. Pool its copies.")
    if not copy.has_errors:
        raise FormulaError(
            f"Rubin's rules need standard errors, and the fit of copy {number} has none, since it "
            "is penalised or has not converged."
        )
    if _is_limiting(copy.model):
        raise DataError(
            f"In copy {number} some coefficients are infinite, so they cannot be averaged. Merge "
            "the rare levels, or use Firth's penalty."
        )
    if copy.penalty.name != first.penalty.name:
        raise DataError(f"The fits of copies 1 and {number} have different penalties.")
    if difference := next(_differences(first.model, copy.model), None):
        raise DataError(f"The fits of copies 1 and {number} cannot be pooled: {difference}.")


def _differences(first: Model, other: Model) -> Iterator[str]:
    """Yield what keeps the coefficients of two fits from meaning the same."""
    a, b = first.spec, other.spec

    def outline(model: Model) -> tuple[Any, ...]:
        spec, likelihood = model.spec, model.spec.likelihood
        kinds = likelihood.family.name, likelihood.link.name, type(model.covariance)
        jobs = (
            spec.extras.given,
            spec.weighting.kind,
            [x.text for x in spec.offsets],
            spec.extras.where,
            spec.extras.panel,
            spec.extras.serial,
        )
        terms = spec.design.terms, spec.design.with_instruments.terms, spec.design.random
        return kinds, jobs, spec.response.text, spec.risk, terms

    if outline(first) != outline(other) or a.design.smooths != b.design.smooths:
        yield "they differ in their formula, rows, family, weights or kind of errors"
    if a.names != b.names or a.classes != b.classes:
        yield "their factors or responses have different levels. Merge the rare ones"
    if learned := [key for key, x in a.design.states.items() if b.design.states.get(key) != x]:
        yield (
            f"each has learned its own {listing(learned)}, so their coefficients differ in "
            "meaning. Let all learn the same, with fit(formula, surefit.Imputed(copies))"
        )
    if first.duplicates().keys() != other.duplicates().keys():
        yield "a column is aliased in one and not in the other. Merge the rare levels"
    if (a.design.absorbed, a.design.groups) != (b.design.absorbed, b.design.groups):
        yield "they have different groups"
    if first.absorbed and other.absorbed:
        ours, theirs = first.absorbed, other.absorbed
        if ((ours.rows > 0) != (theirs.rows > 0)).any() or (ours.sides != theirs.sides).any():
            yield (
                "they set aside different groups of the absorbed factors, for having one row or "
                "no events. A random intercept keeps every group"
            )


def _averaged(parts: Sequence[T], *fields: str) -> T:
    """Return the first of some dataclasses, with the mean of all in some of its fields."""
    values = {name: [getattr(part, name) for part in parts] for name in fields}
    means = {k: sum(own) / len(own) for k, own in values.items() if all(x is not None for x in own)}
    return replace(parts[0], **means)  # type: ignore[type-var]


def _statistics(each: Sequence[Statistics]) -> Statistics:
    measures = "deviance null_deviance pearson dispersion within_deviance events mean_response"
    mean = _averaged(each, *measures.split(), "nobs", "df_null", "rank")
    counts: dict[str, Any] = {"nobs": round(mean.nobs), "df_null": round(mean.df_null)}
    rank = mean.rank if mean.rank % 1 else int(mean.rank)
    if risks := [x.risk for x in each if x.risk]:
        counts["risk"] = replace(
            _averaged(risks, "person_time", "concordance"), concordance_se=None
        )
    return replace(mean, loglik=math.nan, excess=None, rank=rank, **counts)


def _likelihood(copies: Sequence[Fitted]) -> tuple[Likelihood, float | None]:
    """Pool an estimated theta or power as its logarithm, which is closer to normal."""
    likelihood = copies[0].model.spec.likelihood
    if not copies[0].statistics.extra_se:
        return likelihood, None

    def logarithm(copy: Fitted) -> Estimand:
        (value,) = copy.model.spec.likelihood.family.parameters.values()
        se = (copy.statistics.extra_se or 0.0) / value
        return Estimand(np.log([value]), np.array([[se]]), Reference(math.inf))

    found = pooled([*map(logarithm, copies)], math.inf)
    value = math.exp(found.values[0])
    family = type(likelihood.family)(**dict.fromkeys(likelihood.family.parameters, value))
    return replace(likelihood, family=family), value * float(np.linalg.norm(found.root))


def _components(models: Sequence[Model]) -> Components:
    each, spec = [model.components for model in models if model.components], models[0].spec
    random = []
    for k, term in enumerate(spec.design.random):
        own, columns = [x.random[k] for x in each], coefficients_of(spec, term)
        effects = np.array([(uncentring(spec.design, term) @ x.finite[columns]) for x in models])
        between = (between_root(effects.reshape(len(own), -1)) ** 2).sum(axis=1)
        within = np.mean([x.errors**2 for x in own], axis=0)
        root = narrow_root(np.hstack([x.root for x in own]) / math.sqrt(len(own)))
        errors = np.sqrt(within + between.reshape(within.shape))
        random.append(RandomEffects(root, errors, own[0].rows))
    curves = tuple(map(_curve, zip(*(x.curves for x in each), strict=True)))
    return replace(each[0], criterion=math.nan, curves=curves, random=tuple(random))


def _instruments(each: Sequence[InstrumentTests]) -> InstrumentTests | None:
    """Each test is pooled from its statistics, and so allows for what the gaps have cost."""
    if not each:
        return None

    def test(own: Sequence[Test]) -> Test:
        if failed := next((x for x in own if x.reason or math.isinf(x.statistic)), None):
            return failed
        return pooled_statistics(np.array([x.statistic for x in own]), own[0])

    def first_stage(own: Sequence[FirstStage]) -> FirstStage:
        mean = _averaged(own, "effective_f", "conditional_f")
        return replace(mean, test=test([x.test for x in own]))

    spare = [x.overidentification for x in each if x.overidentification]
    return InstrumentTests(
        tuple(map(first_stage, zip(*(x.first_stages for x in each), strict=True))),
        each[0].instruments,
        test([x.endogeneity for x in each]),
        test(spare) if spare else None,
    )


def _event_study(model: Model, each: Sequence[EventStudy]) -> EventStudy | None:
    if not each:
        return None
    weights = np.mean([study.weights for study in each], axis=0)
    return averaged(model, model.covariance, weights, each[0].sizes, each[0].lost_cells)


def _curve(each: Sequence[Curve]) -> Curve:
    mean = _averaged(each, "edf", "df")
    test = pooled_p_values(np.array([x.p_value for x in each]), rank := max(round(mean.df), 1))
    return Curve(
        mean.name, mean.knots, mean.edf, test.statistic, rank, test.p_value, test.df_denominator
    )
