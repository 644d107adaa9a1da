"""Comparing models of the same rows."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from surefit.analysis.anova import COLUMNS, default_test, deviance_test
from surefit.analysis.study import Study, prior_weights, require_likelihood
from surefit.arrays import Floats, to_numpy
from surefit.errors import DataError, FormulaError, choose
from surefit.linalg import Cholesky
from surefit.model.fitted import Fitted
from surefit.passes.rows import Rows
from surefit.passes.sums import dot, tdot
from surefit.solve.basis import Basis


def compare(studies: Sequence[Study], test: str | None) -> pd.DataFrame:
    """Test each model against the one before it, where one of the two contains the other."""
    fits = [study.fitted for study in studies]
    for fitted in fits:
        require_likelihood(fitted, "A comparison", "wald_test on the larger model does.")
        if fitted.penalty:
            raise FormulaError(
                "Each Firth fit has its own penalty, so they do not compare. Use anova."
            )
    for number, study in enumerate(studies[1:], 2):
        _require_same_rows(studies[0], study, number)
    tests = [(math.nan,) * 3]
    for pair in itertools.pairwise(studies):
        small, large = sorted(pair, key=lambda study: _size(study.fitted))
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
    return pd.DataFrame(rows, [f.model.recipe.formula for f in fits], names + COLUMNS)


def _kind(fitted: Fitted) -> tuple[object, ...]:
    """Tell likelihoods apart. Each estimated theta has its own deviance, but they are one kind."""
    likelihood = fitted.model.recipe.likelihood
    return likelihood.names, bool(fitted.statistics.theta_se) or likelihood.family.parameters


def _size(fitted: Fitted) -> int:
    return len(fitted.model.identified)


def _require_same_rows(first: Study, other: Study, number: int) -> None:
    def response(study: Study) -> Floats:
        return study.whole.rows.collect(lambda block: block.response)

    sizes = first.whole.rows.height, other.whole.rows.height
    lacking = first.whole.census.missing | other.whole.census.missing
    advice = " Drop the rows that lack a value for any of the models, and fit again." * bool(
        lacking
    )
    same_table = first.whole.census.height == other.whole.census.height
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
    if len({study.whole.recipe.likelihood.family.discrete for study in (first, other)}) > 1:
        raise DataError(
            f"Of models 1 and {number}, one is of counts and one is not, so they do not compare."
        )


def _is_nested(small: Study, large: Study) -> bool:
    """Tell whether the larger model can match a random linear predictor of the smaller one."""
    if _kind(small.fitted) != _kind(large.fitted):
        return False
    (inner, inner_factor), (outer, factor) = _orthonormal(small), _orthonormal(large)
    draw = inner_factor.root @ np.random.default_rng(0).uniform(1, 2, inner_factor.root.shape[1])
    draw *= math.sqrt(inner.height)
    gap = inner.collect(lambda block: to_numpy(block.predictor(draw)).T)
    zero = np.zeros(outer.width)
    gap -= outer.collect(lambda block: to_numpy(block.predictor(zero)).T)
    step = factor.solve(tdot(outer, gap.T))
    left = gap - dot(outer, step).T
    return bool(abs(left).max() <= 1e-6 * abs(gap).max())


def _orthonormal(study: Study) -> tuple[Rows, Cholesky]:
    rows = study.whole.rows
    basis = Basis.centred(rows).ranked(rows)
    bound = basis.bind(rows)
    factor = basis.factor(bound.run(lambda block: block.design.gram(None)), math.inf)
    assert factor
    return bound, factor
