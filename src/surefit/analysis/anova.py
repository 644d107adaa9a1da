"""Type II tests: each term against the model without it, leaving out the terms that contain it."""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from surefit.analysis.study import (
    Study,
    all_but,
    least_deviance,
    require_likelihood,
    require_optimum,
)
from surefit.arrays import Integers
from surefit.errors import choose, option
from surefit.formula.design import Design
from surefit.inference.distributions import upper_p, wald_statistic
from surefit.model.fitted import Fitted
from surefit.passes.threads import announce
from surefit.solve.firth import FirthDescent, constrained
from surefit.solve.newton import Newton, maximise

COLUMNS = ["statistic", "df", "p_value"]
TITLES = {"chi2": "likelihood-ratio tests", "F": "F tests", "wald": "Wald tests"}


def default_test(fitted: Fitted) -> str:
    """Choose the test that suits the fit."""
    if fitted.errors.is_robust:
        return "wald"
    return "F" if fitted.model.recipe.likelihood.family.estimates_dispersion else "chi2"


def deviance_test(change: float, df: int, test: str, largest: Fitted) -> tuple[float, int, float]:
    """Test a change in deviance, with the dispersion of the largest model."""
    s, change = largest.statistics, max(change, 0.0)
    dispersion = (
        s.dispersion if test == "chi2" else s.pearson / s.df_resid if s.df_resid else math.nan
    )
    if not (df and dispersion > 0):
        return math.nan, df, math.nan
    if test == "chi2":
        return change / dispersion, df, upper_p(change / dispersion, df)
    return change / dispersion / df, df, upper_p(change / dispersion / df, df, s.df_resid)


def anova(fitted: Fitted, study: Callable[[], Study], test: str | None) -> pd.DataFrame:
    """Return one row for each term."""
    test = choose("test", default_test(fitted) if test is None else test, list(TITLES))
    terms = list(_terms(fitted.model.recipe.design))
    if test == "wald":
        require_optimum(fitted, "A test")
        rows = [_wald(fitted, own, higher) for _, own, higher in terms]
    else:
        require_likelihood(fitted, f"The {test} test", f"{option('test', 'wald')} does.")
        refits, rows = _Refits(study()), []
        for _, own, higher in terms:
            announce(f"Testing term {len(rows) + 1:,} of {len(terms):,}")
            rows.append(deviance_test(*refits.change(own, higher), test, fitted))
    table = pd.DataFrame(rows, [label for label, _, _ in terms], COLUMNS)
    table.attrs["test"] = test
    return table


def _terms(design: Design) -> Iterator[tuple[str, Integers, Integers]]:
    """Yield each term with its columns, and those of the terms that contain it."""
    factors = [set(term) for term in design.column_terms]
    for term in filter(None, design.terms):
        own, higher = [f == set(term) for f in factors], [f > set(term) for f in factors]
        yield design.label(term), np.flatnonzero(own), np.flatnonzero(higher)


def _wald(fitted: Fitted, own: Integers, higher: Integers) -> tuple[float, int, float]:
    """Test the part of a term's estimates that is uncorrelated with the higher terms'."""
    model = fitted.model
    own, higher = (np.intersect1d(columns, model.identified) for columns in (own, higher))
    if not (own.size and np.isfinite(model.coef[np.union1d(own, higher)]).all()):
        return math.nan, len(own), math.nan
    estimates, root = model.finite[own], model.root[own]
    if higher.size:
        units = model.se[higher, None]
        shares = np.linalg.lstsq((model.root[higher] / units).T, root.T)[0].T / units.T
        estimates, root = (
            estimates - shares @ model.finite[higher],
            root - shares @ model.root[higher],
        )
    return wald_statistic(estimates, root, len(own), model.df)


class _Refits:
    """Fits the smaller models, each once, and to all the rows, separated or not."""

    def __init__(self, study: Study) -> None:
        self.study, self.every = study, np.arange(study.whole.rows.width)
        self.without = functools.cache(self._without)

    def change(self, own: Integers, higher: Integers) -> tuple[float, int]:
        if self.study.fitted.penalty:
            return self._penalised_change(own, higher)
        (larger, more), (smaller, fewer) = (
            self.without(tuple(x)) for x in (higher, np.union1d(own, higher))
        )
        return smaller - larger, more - fewer

    def _without(self, dropped: tuple[int, ...]) -> tuple[float, int]:
        study, model = self.study, self.study.fitted.model
        if not dropped:
            return study.fitted.statistics.deviance, len(model.identified)
        if model.recipe.likelihood.is_least_squares and not model.aliased:
            # Exactly quadratic, so the Wald statistic is the change, and no pass is needed.
            s, columns = study.fitted.statistics, list(dropped)
            statistic = wald_statistic(
                model.finite[columns], model.root[columns], len(columns), math.inf
            )[0]
            if not math.isnan(statistic):
                return s.deviance + statistic * s.dispersion, s.rank - len(columns)
        return least_deviance(study.problem(study.whole, all_but(self.every, list(dropped))))

    def _penalised_change(self, own: Integers, higher: Integers) -> tuple[float, int]:
        """The smaller model keeps the larger one's penalty, or the two could not be compared."""
        problem = self.study.problem(self.study.whole, all_but(self.every, higher))
        larger = maximise(problem, Newton().max_iterations)
        held = np.intersect1d(own, larger.basis.columns)
        if not held.size:
            return math.nan, 0
        descent = FirthDescent(problem.rows, problem.likelihood, larger.basis, larger.working)
        fewer = self.study.problem(self.study.whole, all_but(larger.basis.columns, held))
        starts = maximise(fewer, Newton().max_iterations).coef, np.zeros(len(self.every))
        smaller, _ = constrained(descent, held.tolist(), starts)
        return smaller - descent.point.deviance, len(held)
