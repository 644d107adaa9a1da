"""Comparing models of the same rows."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from surefit.analysis.anova import COLUMNS, default_test, deviance_test
from surefit.analysis.study import Study, require_likelihood
from surefit.arrays import Floats
from surefit.errors import DataError, FormulaError, choose
from surefit.passes.rows import Block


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
        small, large = sorted(pair, key=lambda study: study.fitted.statistics.rank)
        likelihood = large.fitted.model.recipe.likelihood
        kin = [f for f in fits if f.model.recipe.likelihood.names == likelihood.names]
        largest = max(kin, key=lambda fitted: fitted.statistics.rank)
        chosen = choose("test", default_test(largest) if test is None else test, ["chi2", "F"])
        fewer, more = small.fitted.statistics, large.fitted.statistics
        result = deviance_test(
            fewer.deviance - more.deviance, more.rank - fewer.rank, chosen, largest
        )
        tests.append(result if _is_nested(small, large) else tests[0])
    names = ["df_resid", "deviance", "loglik", "aic", "bic"]
    rows = [
        [*(getattr(f.statistics, n) for n in names), *t] for f, t in zip(fits, tests, strict=True)
    ]
    return pd.DataFrame(rows, [f.model.recipe.formula for f in fits], names + COLUMNS)


def _require_same_rows(first: Study, other: Study, number: int) -> None:
    def response(study: Study) -> Floats:
        return study.sample.rows.collect(lambda block: block.response)

    sizes = first.sample.rows.height, other.sample.rows.height
    lacking = {**first.sample.missing, **other.sample.missing}
    advice = " Drop the rows that lack a value for any of the models, and fit again." * bool(
        lacking
    )
    same_table = first.sample.frame.table.height == other.sample.frame.table.height
    if sizes[0] != sizes[1] or (
        same_table and (first.sample.positions != other.sample.positions).any()
    ):
        raise DataError(
            f"Models 1 and {number} were fitted to different rows "
            f"({sizes[0]:,} and {sizes[1]:,}).{advice}",
            lacking,
        )
    if not (
        np.allclose(response(first), response(other), 1e-12, 0)
        and np.allclose(first.weights, other.weights, 1e-12, 0)
    ):
        raise DataError(
            f"Models 1 and {number} were fitted to different rows, responses or weights, so their "
            "likelihoods do not compare."
        )
    if len({study.sample.recipe.likelihood.family.discrete for study in (first, other)}) > 1:
        raise DataError(
            f"Of models 1 and {number}, one is of counts and one is not, so they do not compare."
        )


def _is_nested(small: Study, large: Study) -> bool:
    """Tell whether the larger model can match a random linear predictor of the smaller one."""
    if small.sample.recipe.likelihood.names != large.sample.recipe.likelihood.names:
        return False
    (inner, inner_factor), (outer, factor) = small.summit, large.summit
    draw = inner_factor.root @ np.random.default_rng(0).uniform(1, 2, inner_factor.root.shape[1])
    target = inner.bound.collect(lambda block: block.design.dot(draw))
    target *= max(small.eta.std(), 1e-6 * abs(small.eta).max()) / (abs(target).max() or 1)
    family, link = outer.likelihood.family, outer.likelihood.link

    def weights(block: Block) -> Floats:
        return block.weigh(
            family.derivatives(block.response, block.predictor(outer.working), link)[1]
        )

    # The offsets must be absorbed too, so start from the difference between the two fits.
    gap = target + small.eta - large.eta
    moments = outer.bound.run_beside(
        gap, lambda block, part: block.design.tdot(weights(block) * part)
    )
    step = factor.solve(moments)
    left = gap - outer.bound.collect(lambda block: block.design.dot(step))
    return bool(abs(left).max() <= 1e-6 * abs(gap).max())
