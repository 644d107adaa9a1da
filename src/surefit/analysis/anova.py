"""Type II tests: each term against the model without it, leaving out the terms that contain it."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from surefit.analysis.fit_with_data import (
    FitWithData,
    all_but,
    require_likelihood,
    require_optimum,
)
from surefit.arrays import Integers
from surefit.engine.progress import announce
from surefit.errors import choose, option
from surefit.inference.distributions import upper_p, wald_result
from surefit.model.fitted import Fitted
from surefit.model.model import Model
from surefit.model_frame.spec import ModelSpec
from surefit.solvers.aliasing import aliased_among
from surefit.solvers.newton import Newton, maximise
from surefit.solvers.penalised import constrained

COLUMNS = ["statistic", "df", "p_value"]
TITLES = {"chi2": "likelihood-ratio tests", "F": "F tests", "wald": "Wald tests"}


def default_test(fitted: Fitted) -> str:
    """Choose the test that suits the fit."""
    if fitted.model.covariance.is_robust or fitted.model.components:
        return "wald"
    return "F" if fitted.model.spec.likelihood.family.estimates_dispersion else "chi2"


def deviance_test(
    change: float, df: float, test: str, largest: Fitted
) -> tuple[float, float, float]:
    """Test a change in deviance, with the dispersion of the largest model."""
    s, change = largest.statistics, max(change, 0.0)
    if test == "chi2":
        dispersion = s.dispersion
    else:
        dispersion = s.pearson / s.df_resid if s.df_resid else math.nan
    if not (df and dispersion > 0):
        return math.nan, df, math.nan
    if test == "chi2":
        return change / dispersion, df, upper_p(change / dispersion, df)
    return change / dispersion / df, df, upper_p(change / dispersion / df, df, s.df_resid)


def anova(fitted: Fitted, with_data: Callable[[], FitWithData], test: str | None) -> pd.DataFrame:
    """Return one row for each term."""
    test = choose("test", default_test(fitted) if test is None else test, list(TITLES))
    terms = list(_terms(fitted.model.spec))
    rows: list[tuple[float, float, float]]
    if test == "wald":
        require_optimum(fitted, "A test")
        rows = [wald_of(fitted, own, higher) for _, own, higher in terms]
    else:
        require_likelihood(fitted, f"The {test} test", f"Use {option('test', 'wald')}.")
        refits, rows = _Refits(with_data()), []
        for _, own, higher in terms:
            announce(f"Testing term {len(rows) + 1:,} of {len(terms):,}")
            rows.append(deviance_test(*refits.change(own, higher), test, fitted))
    curves = fitted.model.components.curves if fitted.model.components else ()
    rows += [(curve.statistic, curve.df, curve.p_value) for curve in curves]
    labels = [label for label, _, _ in terms] + [curve.name for curve in curves]
    table = pd.DataFrame(rows, labels, COLUMNS)
    table.attrs["test"] = test
    return table


def _terms(spec: ModelSpec) -> Iterator[tuple[str, Integers, Integers]]:
    """Yield each term with its columns, and those of the terms that contain it."""
    design, factors = spec.design, [set(term) for term in spec.column_terms]
    for term in filter(None, design.terms):
        own = [f == set(term) for f in factors]
        higher = [f > set(term) for f in factors]
        yield design.label(term), np.flatnonzero(own), np.flatnonzero(higher)


def wald_of(fitted: Fitted, own: Integers, higher: Integers) -> tuple[float, int, float]:
    """Test what a term adds to the Wald statistic of the terms that contain it."""
    model = fitted.model
    (both, more), (rest, fewer) = (_joint(model, x) for x in (np.union1d(own, higher), higher))
    if not (df := more - fewer):
        return math.nan, 0, math.nan
    reference = model.covariance.of_coefficients(model.finite, own).joint_df
    statistic, p_value = wald_result(float(np.maximum(both - rest, 0.0)), df, reference)
    return statistic, df, p_value


def _joint(model: Model, columns: Integers) -> tuple[float, int]:
    """Return the chi-squared statistic, and its df, that some columns can be dropped."""
    weights = np.eye(len(columns))
    if model.aliased:  # only the combinations that do not depend on which column was left out
        sizes = np.where(model.aliased.sizes > 0, model.aliased.sizes, 1.0)
        null = model.aliased.vectors * model.aliased.support * sizes[:, None]
        null = (null / np.linalg.norm(null, axis=0))[columns]
        if null.any():
            weights = null_space(null.T, 1e-12).T * sizes[columns]
    if not len(weights):
        return 0.0, 0
    if not np.isfinite(model.coef[np.intersect1d(columns, model.identified)]).all():
        return math.nan, len(weights)
    estimand = model.covariance.of_coefficients(model.finite, columns).combined(weights)
    return estimand.chi_squared(len(weights)), len(weights)


class _Refits:
    """Fits the smaller models, each once, and to all the rows, separated or not."""

    def __init__(self, with_data: FitWithData) -> None:
        self.with_data = with_data
        self.every = np.arange(with_data.whole.rows.width)
        self.without = functools.cache(self._without)

    def change(self, own: Integers, higher: Integers) -> tuple[float, int]:
        if self.with_data.fitted.penalty.smooth_term:
            return self._penalised_change(own, higher)
        deviance_with, rank_with = self.without(tuple(higher))
        deviance_without, rank_without = self.without(tuple(np.union1d(own, higher)))
        return deviance_without - deviance_with, rank_with - rank_without

    def _without(self, dropped: tuple[int, ...]) -> tuple[float, int]:
        with_data, model = self.with_data, self.with_data.fitted.model
        if not dropped:
            return with_data.fitted.statistics.deviance, len(model.identified)
        if model.spec.likelihood.is_least_squares and not model.aliased:
            # Exactly quadratic, so the Wald statistic is the change, and no pass is needed.
            s = with_data.fitted.statistics
            statistic, df = _joint(model, np.array(dropped))
            if not math.isnan(statistic):
                return s.deviance + statistic * s.dispersion, len(model.identified) - df
        return with_data.least_deviance(
            with_data.problem(with_data.whole, all_but(self.every, list(dropped)))
        )

    def _penalised_change(self, own: Integers, higher: Integers) -> tuple[float, int]:
        """The smaller model keeps the larger one's penalty, or the two could not be compared."""
        problem = self.with_data.problem(self.with_data.whole, all_but(self.every, higher))
        problem = replace(problem, choose_aliased=functools.partial(aliased_among, first=own))
        larger = maximise(problem, Newton().max_iterations)
        held = np.intersect1d(own, larger.basis.columns)
        if not held.size:
            return math.nan, 0
        solver = problem.solver_at(larger.basis, larger.working)
        fewer = self.with_data.problem(self.with_data.whole, all_but(larger.basis.columns, held))
        starts = maximise(fewer, Newton().max_iterations).coef, np.zeros(len(self.every))
        smaller, _ = constrained(solver, held.tolist(), starts)
        return smaller - solver.point.deviance, len(held)
