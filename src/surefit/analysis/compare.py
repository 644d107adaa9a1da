"""Comparing models of the same rows."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from surefit.analysis.anova import COLUMNS, default_test, deviance_test
from surefit.analysis.fit_with_data import FitWithData, prior_weights, require_likelihood
from surefit.arrays import Floats, to_numpy
from surefit.engine.rows import Rows
from surefit.errors import DataError, FormulaError, choose
from surefit.formula.tokens import written
from surefit.linalg import LinearSystem
from surefit.model.fitted import Fitted
from surefit.model_frame.spec import ModelSpec
from surefit.solvers.basis import Basis
from surefit.solvers.sums import dot, tdot


def compare(analysed: Sequence[FitWithData], test: str | None) -> pd.DataFrame:
    """Test each model against the one before it, where one of the two contains the other."""
    fits = [with_data.fitted for with_data in analysed]
    for fitted in fits:
        require_likelihood(fitted, "A comparison", "wald_test on the larger model does.")
        if not fitted.penalty.is_comparable:
            raise FormulaError(
                f"Under {fitted.penalty.title}, each fit has an objective of its own, so they do "
                "not compare. Use anova."
            )
    for number, with_data in enumerate(analysed[1:], 2):
        _require_same_rows(analysed[0], with_data, number)
    tests = [(math.nan,) * 3]
    for pair in itertools.pairwise(analysed):
        small, large = sorted(pair, key=lambda with_data: _size(with_data.fitted))
        kin = [f for f in fits if _kind(f) == _kind(large.fitted)]
        largest = max(kin, key=_size)
        chosen = choose("test", default_test(largest) if test is None else test, ["chi2", "F"])
        fewer, more = small.fitted.statistics, large.fitted.statistics
        result = deviance_test(
            2 * (more.loglik - fewer.loglik) if more.theta_se else fewer.deviance - more.deviance,
            _size(large.fitted) - _size(small.fitted),
            chosen,
            largest,
        )
        tests.append(result if _is_nested(small, large) else tests[0])
    names = ["df_resid", "deviance", "loglik", "aic", "bic"]
    rows = [
        [*(getattr(f.statistics, n) for n in names), *t] for f, t in zip(fits, tests, strict=True)
    ]
    return pd.DataFrame(rows, [f.model.spec.formula for f in fits], names + COLUMNS)


def _kind(fitted: Fitted) -> tuple[object, ...]:
    """Tell likelihoods apart. Each estimated theta has its own deviance, but they are one kind."""
    likelihood = fitted.model.spec.likelihood
    names = likelihood.family.name, likelihood.link.name
    return names, bool(fitted.statistics.theta_se) or likelihood.family.parameters


def _size(fitted: Fitted) -> int:
    effects = fitted.model.absorbed
    return len(fitted.model.identified) + (effects.summary.rank if effects else 0)


def _require_same_rows(first: FitWithData, other: FitWithData, number: int) -> None:
    def response(with_data: FitWithData) -> Floats:
        return with_data.whole.rows.collect(lambda block: block.response)

    sizes = first.whole.rows.height, other.whole.rows.height
    lacking = first.whole.row_counts.missing | other.whole.row_counts.missing
    advice = (
        " Drop the rows that lack a value for any of the models, and fit again." if lacking else ""
    )
    if first.fitted.model.absorbed or other.fitted.model.absorbed:
        advice += " Absorbed effects set aside the groups that have one row or no events."
    same_table = first.whole.row_counts.height == other.whole.row_counts.height
    if sizes[0] != sizes[1] or (
        same_table and (first.whole.positions != other.whole.positions).any()
    ):
        raise DataError(
            f"Models 1 and {number} were fitted to different rows "
            f"({sizes[0]:,} and {sizes[1]:,}).{advice}",
            lacking,
        )
    if not (
        first.whole.nobs == other.whole.nobs
        and np.allclose(response(first), response(other), 1e-12, 0)
        and np.allclose(prior_weights(first.whole.rows), prior_weights(other.whole.rows), 1e-12, 0)
    ):
        raise DataError(
            f"Models 1 and {number} were fitted to different rows, responses or weights, so their "
            "likelihoods do not compare."
        )
    if len({with_data.whole.spec.likelihood.family.discrete for with_data in (first, other)}) > 1:
        raise DataError(
            f"Of models 1 and {number}, one is of counts and one is not, so they do not compare."
        )


def _is_nested(small: FitWithData, large: FitWithData) -> bool:
    """Tell whether the larger model can match a random linear predictor of the smaller one."""
    if _kind(small.fitted) != _kind(large.fitted):
        return False
    if small.fitted.model.absorbed or large.fitted.model.absorbed:
        return _has_every_term(large.sample.spec, small.sample.spec)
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
    rows = with_data.whole.rows
    basis = Basis.centred(rows).ranked(rows)
    bound = basis.bind(rows)
    factor = basis.factor(bound.run(lambda block: block.design.gram(None)), math.inf)
    assert factor
    return bound, factor
