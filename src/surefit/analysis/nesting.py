"""Whether one model is a special case of another."""

import math

import numpy as np

from surefit.analysis.fit_with_data import FitWithData
from surefit.arrays import to_numpy
from surefit.engine.rows import Rows
from surefit.fitting.penalised import unpenalised_part
from surefit.formula.design import Design
from surefit.formula.tokens import written
from surefit.inference.distributions import upper_p
from surefit.inference.statistics import Statistics
from surefit.linalg import LinearSystem
from surefit.model.components import kinds_of
from surefit.model.fitted import Fitted
from surefit.model_frame.spec import ModelSpec
from surefit.solvers.basis import Basis
from surefit.solvers.sums import dot, tdot


def kind_of(fitted: Fitted) -> tuple[object, ...]:
    """Tell likelihoods apart. Each estimated theta has its own deviance, but they are one kind."""
    likelihood = fitted.model.spec.likelihood
    names = likelihood.family.name, likelihood.link.name
    return names, bool(fitted.statistics.theta_se) or likelihood.family.parameters


def adds_theta(small: Fitted, large: Fitted) -> bool:
    """Tell whether one is Poisson, and the other a negative binomial whose theta was estimated."""
    first, second = small.model.spec.likelihood, large.model.spec.likelihood
    names = first.family.name, second.family.name
    return (
        names == ("poisson", "negative_binomial")
        and first.link.name == second.link.name
        and bool(large.statistics.theta_se)
    )


def boundary_test(fewer: Statistics, more: Statistics) -> tuple[float, float, float]:
    """Poisson counts are on the edge of theta's range, so half the time theta gains nothing."""
    change, df = max(2 * (more.loglik - fewer.loglik), 0.0), more.parameters - fewer.parameters
    others = upper_p(change, df - 1) if df > 1 else 0.0
    return change, df, (upper_p(change, df) + others) / 2


def is_nested(small: FitWithData, large: FitWithData) -> bool:
    """Tell whether the larger model can match a random linear predictor of the smaller one."""
    if kind_of(small.fitted) != kind_of(large.fitted) and not adds_theta(
        small.fitted, large.fitted
    ):
        return False
    if small.fitted.model.absorbed or large.fitted.model.absorbed:
        return _has_every_term(large.sample.spec, small.sample.spec)
    if small.fitted.model.components or large.fitted.model.components:
        if not _has_penalised_terms(large.sample.spec.design, small.sample.spec.design):
            return False
        if _has_every_term(large.sample.spec, small.sample.spec):
            return True
    inner, inner_factor = _orthonormal(small)
    outer, factor = _orthonormal(large)
    draw = inner_factor.random_direction() * math.sqrt(inner.height)
    gap = inner.collect(lambda block: to_numpy(block.predictor(draw)).T)
    zero = np.zeros(outer.width)
    gap -= outer.collect(lambda block: to_numpy(block.predictor(zero)).T)
    step = factor.solve(tdot(outer, gap.T))
    left = gap - dot(outer, step).T
    return bool(abs(left).max() <= 1e-6 * abs(gap).max())


def _has_every_term(large: ModelSpec, small: ModelSpec) -> bool:
    """Tell by the formulas alone. A factor is within any absorbed one that combines it."""

    def absorbed(spec: ModelSpec) -> list[set[str]]:
        return [{x.text for x in grouping.expressions} for grouping in spec.design.absorbed]

    def offsets(spec: ModelSpec) -> tuple[object, ...]:
        return {x.text for x in spec.offsets}, spec.extras.offset, spec.extras.exposure

    needed, terms = absorbed(small), set(map(frozenset, large.design.terms))
    for term in small.design.terms:
        if frozenset(term) not in terms:
            factors = [small.design.factors[text] for text in term]
            if not all(factor.levels and factor.expression.column for factor in factors):
                return False
            needed.append({written(str(factor.expression.column)) for factor in factors})
    is_covered = all(any(each <= other for other in absorbed(large)) for each in needed)
    return is_covered and offsets(small) == offsets(large)


def _orthonormal(with_data: FitWithData) -> tuple[Rows, LinearSystem]:
    rows = unpenalised_part(with_data.whole).rows
    basis = Basis.centred(rows).ranked(rows)
    bound = basis.bind(rows)
    factor = basis.factor(bound.run(lambda block: block.design.gram(None)), math.inf)
    assert factor
    return bound, factor


def _has_penalised_terms(large: Design, small: Design) -> bool:
    def curves(design: Design) -> set[tuple[str, str | None, object]]:
        return {
            (x.line, x.by, getattr(design.factors[x.curve].encoding, "monotone", None))
            for x in design.smooths
        }

    def kinds(design: Design) -> list[set[tuple[str, str]]]:
        return [{(term.group, kind) for kind in kinds_of(design, term)} for term in design.random]

    covered = all(any(each <= other for other in kinds(large)) for each in kinds(small))
    return covered and curves(small) <= curves(large)
