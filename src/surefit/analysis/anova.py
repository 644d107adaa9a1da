"""Type II tests: each term against the model without it, leaving out the terms that contain it."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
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
from surefit.arrays import Floats, Integers
from surefit.covariances import Covariance
from surefit.engine.progress import announce
from surefit.errors import choose, option
from surefit.families import Gaussian
from surefit.inference.distributions import Reference, Test
from surefit.inference.event_study import CELLS
from surefit.model.event_study import event_columns
from surefit.model.findings import NOT_LISTED
from surefit.model.fitted import CHOSEN_BANDS, Fitted
from surefit.model.model import Model
from surefit.model_frame.spec import ModelSpec
from surefit.solvers.aliasing import aliased_among
from surefit.solvers.differentiable_penalty import constrained
from surefit.solvers.newton import Newton, maximise
from surefit.wording import say, some_of

TITLES = {"chi2": "likelihood-ratio tests", "F": "F tests", "wald": "Wald tests"}
ENOUGH_DF = 15
"""With fewer denominator degrees of freedom than this for each tested column, a likelihood ratio
is too far from chi-squared.
"""
ADDS_NOTHING = "the term adds no column that the others do not span"
EFFECTS_TAKE_DF = "In a ratio, the residual variance allows for the number of absorbed effects."


def takes_df_for_effects(fitted: Fitted) -> bool:
    """Tell whether that holds for this model's ratios, where there is a smooth."""
    return bool(fitted.model.absorbed) and isinstance(fitted.model.spec.likelihood.family, Gaussian)


def default_test(fitted: Fitted) -> str:
    """Choose the test that suits the fit."""
    if (
        fitted.model.covariance.is_robust
        or fitted.model.spec.design.is_penalised
        or fitted.instruments
    ):
        return "wald"
    return "F" if fitted.model.spec.likelihood.family.estimates_dispersion else "chi2"


def deviance_test(change: float, df: float, test: str, largest: Fitted) -> Test:
    """Test a change in deviance, with the dispersion of the largest model."""
    s = largest.statistics
    if test == "chi2":
        dispersion, reference = s.dispersion, Reference(math.inf)
    else:
        dispersion = s.pearson / s.df_resid if s.df_resid else math.nan
        reference = Reference(s.df_resid)
    if not df:
        return Test.none(ADDS_NOTHING, 0)
    if not dispersion > 0:
        return Test.none("the fit is perfect, so there is no noise to test against", df)
    return Test.of(max(change, 0.0) / dispersion, df, reference)


def tests_table(tests: Sequence[Test], labels: Sequence[str]) -> pd.DataFrame:
    """Give F tests their denominators, and each missing test its reason."""
    table = pd.DataFrame(tests, list(labels), list(Test._fields))
    if not np.isfinite(table["df_denominator"].astype(float)).any():
        del table["df_denominator"]
    reasons = [say("No test: {}.", say(each.reason)) if each.reason else "" for each in tests]
    del table["reason"]
    return table.assign(reason=reasons) if any(reasons) else table


def anova(fitted: Fitted, with_data: Callable[[], FitWithData], test: str | None) -> pd.DataFrame:
    """Return one row for each term."""
    test = choose("test", default_test(fitted) if test is None else test, list(TITLES))
    model, terms = fitted.model, list(_terms(fitted.model.spec))
    if test == "wald" or (
        test == "F" and model.spec.design.is_penalised
    ):  # no ratio has Satterthwaite's df
        require_optimum(fitted, "A test")
        covariance = with_data().covariance if model.covariance.needs_rows else model.covariance
        tests = [wald_of(fitted, own, higher, covariance) for _, own, higher in terms]
    else:
        require_likelihood(fitted, f"The {test} test", f"Use {option('test', 'wald')}.")
        refits, tests = _Refits(with_data()), []
        for _, own, higher in terms:
            announce(f"Testing term {len(tests) + 1:,} of {len(terms):,}")
            tests.append(deviance_test(*refits.change(own, higher), test, fitted))
    for k, (_, own, _) in enumerate(terms):
        if set(own.tolist()) & set(model.spec.untestable):
            tests[k] = Test.none(CHOSEN_BANDS, len(own))
    curves = model.components.curves if model.components else ()
    is_f = any(math.isfinite(each.df_denominator) for each in tests) or test == "F"
    if is_f or (curves and model.covariance.uses_t and test == "wald"):
        tests = [each.as_f() for each in tests]
    tests += [Test(x.statistic, x.df, x.df_denominator or model.df, x.p_value) for x in curves]
    table = tests_table(tests, [label for label, _, _ in terms] + [x.name for x in curves])
    table.attrs["test"] = test
    if test == "chi2" and model.components:
        table.attrs["notes"] = list(_notes_on_ratios(fitted))
    if model.findings:
        table.attrs["notes"] = [say(NOT_LISTED)]
    return table


def _notes_on_ratios(fitted: Fitted) -> Iterator[str]:
    model = fitted.model
    yield say("Each ratio is of two fits by maximum likelihood, with their own variances.")
    if takes_df_for_effects(fitted):
        yield say(EFFECTS_TAKE_DF)
    if model.spec.design.smooths:
        yield say(
            "The smooths' rows are Wood's tests. For their likelihood ratios, compare two models."
        )
    each = np.broadcast_to(model.covariance.coefficient_df(), len(model.coef))
    if names := [x for x, own, _ in _terms(model.spec) if (each[own] < ENOUGH_DF * len(own)).any()]:
        yield say(
            "Few degrees of freedom stand behind {}, so a likelihood ratio rejects too often. {} "
            "allows for that.",
            some_of(names),
            option("test", "wald"),
        )


def _terms(spec: ModelSpec) -> Iterator[tuple[str, Integers, Integers]]:
    """Yield each term with its columns, and those of the terms that contain it."""
    design, factors = spec.design, [set(term) for term in spec.column_terms]
    for term in filter(None, design.terms):
        own = [f == set(term) for f in factors]
        higher = [f > set(term) for f in factors]
        yield design.label(term), np.flatnonzero(own), np.flatnonzero(higher)


def wald_of(
    fitted: Fitted, own: Integers, higher: Integers, covariance: Covariance | None = None
) -> Test:
    """Test what a term adds to the Wald statistic of the terms that contain it."""
    if fitted.has_untestable_cells and np.isin(own, event_columns(fitted.model.spec)).any():
        return Test.none(CELLS, len(own))
    model, columns = fitted.model, np.union1d(own, higher)
    covariance = covariance or model.covariance
    (both, more), (rest, fewer) = _joint(model, columns), _joint(model, higher)
    if not (df := more - fewer):
        return Test.none(ADDS_NOTHING, 0)
    if _has_infinite(model, columns):
        return Test.none("a coefficient is infinite, so use the likelihood-ratio test", df)
    statistic = float(np.maximum(both - rest, 0.0))
    if df == len(columns) or not covariance.has_own_df or math.isnan(statistic):
        return covariance.test(statistic, df, own)
    weights = _hypothesis(model, columns, higher)
    tested = model.covariance.of_coefficients(model.finite, columns).combined(weights)
    return covariance.test(tested.chi_squared(df), df, columns, weights)


def _estimable(model: Model, columns: Integers) -> tuple[Floats, Floats]:
    """Return the combinations of some columns that do not depend on which was left out as aliased.

    They are orthonormal, and apply to the coefficients times the sizes that come with them.
    """
    if model.aliased:
        sizes = np.where(model.aliased.sizes > 0, model.aliased.sizes, 1.0)
        null = model.aliased.vectors * model.aliased.support * sizes[:, None]
        null = (null / np.linalg.norm(null, axis=0))[columns]
        if null.any():
            return null_space(null.T, 1e-12).T, sizes[columns]
        return np.eye(len(columns)), sizes[columns]
    return np.eye(len(columns)), np.ones(len(columns))


def _has_infinite(model: Model, columns: Integers) -> bool:
    if not (model.recession or (model.absorbed and model.absorbed.cone)):
        return False
    return not np.isfinite(model.coef[np.intersect1d(columns, model.identified)]).all()


def _joint(model: Model, columns: Integers) -> tuple[float, int]:
    """Return the chi-squared statistic, and its df, that some columns can be dropped."""
    weights, sizes = _estimable(model, columns)
    if not len(weights):
        return 0.0, 0
    if _has_infinite(model, columns):
        return math.nan, len(weights)
    estimand = model.covariance.of_coefficients(model.finite, columns).combined(weights * sizes)
    return estimand.chi_squared(len(weights)), len(weights)


def _hypothesis(model: Model, columns: Integers, higher: Integers) -> Floats:
    """Return the combinations of `columns` that are uncorrelated with all of those of `higher`."""
    both, sizes = _estimable(model, columns)
    is_higher = np.isin(columns, higher)
    rest = _estimable(model, higher)[0] @ np.eye(len(columns))[is_higher]
    if not len(rest):
        return both * sizes
    added = null_space(rest @ both.T, 1e-9).T @ both
    root = model.covariance.root.rows(columns) * sizes[:, None]
    rest = rest / np.linalg.norm(rest @ root, axis=1, keepdims=True)
    return np.asarray(
        (added - np.linalg.lstsq((rest @ root).T, (added @ root).T)[0].T @ rest) * sizes
    )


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
            return with_data.least_of_all
        if model.spec.likelihood.is_least_squares and not (model.aliased or model.components):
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
