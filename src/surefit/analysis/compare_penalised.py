"""Comparing models of which some have smooths or random terms."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from surefit.analysis.anova import COLUMNS, deviance_test
from surefit.analysis.fit_with_data import FitWithData
from surefit.analysis.nesting import adds_theta, boundary_test, is_nested
from surefit.errors import FormulaError, choose
from surefit.fitting.penalised import PenalisedModel
from surefit.inference.distributions import upper_p
from surefit.inference.statistics import Statistics, log_likelihood
from surefit.solvers.loss import Loss
from surefit.solvers.newton import Newton

NAMES = ["df_resid", "deviance", "loglik", "aic", "bic"]


def compare_penalised(analysed: Sequence[FitWithData], test: str | None) -> pd.DataFrame:
    """Random terms alone compare by marginal likelihoods, and smooths by effective parameters."""
    test = choose("test", test or "chi2", ["chi2", "F"])
    designs = [each.sample.spec.design for each in analysed]
    if is_conditional := any(design.smooths for design in designs):
        method, statistics = "effective degrees of freedom", [*map(_conditional, analysed)]
    elif test == "F":
        raise FormulaError("Models with random terms are compared by chi2. For F tests, use anova.")
    elif all(x.random and set(x.names) == set(designs[0].names) for x in designs):
        components = analysed[0].fitted.model.components
        assert components
        method, statistics = components.method, [x.fitted.statistics for x in analysed]
    else:
        method, statistics = "maximum likelihood", [*map(_unrestricted, analysed)]
    tests = [(math.nan,) * 3]
    for pair in itertools.pairwise(zip(analysed, statistics, strict=True)):
        (small, fewer), (large, more) = sorted(pair, key=lambda each: each[1].parameters)
        df, change = more.parameters - fewer.parameters, 2 * (more.loglik - fewer.loglik)
        if not (df > 0.01 and is_nested(small, large)):
            tests.append(tests[0])
        elif adds_theta(small.fitted, large.fitted):
            tests.append(boundary_test(fewer, more))
        elif is_conditional and not more.theta_se:
            tests.append(deviance_test(fewer.deviance - more.deviance, df, test, large.fitted))
        else:
            tests.append((max(change, 0.0), df, upper_p(max(change, 0.0), df)))
    rows = [
        [*(getattr(s, name) for name in NAMES), *t] for s, t in zip(statistics, tests, strict=True)
    ]
    table = pd.DataFrame(rows, [x.sample.spec.formula for x in analysed], NAMES + COLUMNS)
    table.attrs["method"] = method
    return table


def _conditional(with_data: FitWithData) -> Statistics:
    """Count the random effects as parameters that are shrunk, just as a smooth's are."""
    sample, statistics = with_data.sample, with_data.fitted.statistics
    if sample.spec.design.smooths or not sample.spec.design.random:
        return statistics
    likelihood = sample.spec.likelihood
    loglik = log_likelihood(sample, statistics.deviance, Loss.of(sample.rows.coarse(), likelihood))
    others = likelihood.family.estimates_dispersion + bool(statistics.theta_se)
    return replace(statistics, loglik=loglik, parameters=statistics.rank + others)


def _unrestricted(with_data: FitWithData) -> Statistics:
    """REML values depend on the fixed terms, so such a model is fitted again."""
    components, statistics = with_data.fitted.model.components, with_data.fitted.statistics
    if not (components and components.method == "REML"):
        return statistics
    found = PenalisedModel(with_data.sample, Newton().max_iterations).estimate(is_restricted=False)
    return replace(statistics, loglik=-found.minimum.point.value / 2)
