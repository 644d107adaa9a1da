"""What `fit` returns: the core, with the questions that can be asked of it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from surefit.analysis import diagnostics
from surefit.analysis.anova import anova
from surefit.analysis.effects import marginal_effects
from surefit.analysis.evaluation import Evaluation, evaluate, new_rows
from surefit.analysis.hypotheses import WaldTest, wald_test
from surefit.analysis.profile import profile_intervals
from surefit.analysis.study import Study, require_likelihood
from surefit.errors import FormulaError, choose
from surefit.io.sources import as_source
from surefit.model.origin import training_sample
from surefit.outputs import check_output, writing
from surefit.present.coefficients import Bounds, CoefficientTable, coefficient_table
from surefit.result.core import Core
from surefit.runners.scope import once
from surefit.runners.threads import engine

if TYPE_CHECKING:
    from surefit.present.plots import Plots


class Fit(Core):
    """A fitted model. It is immutable, and refers to its training data without copying it.

    A loaded model has no such reference, so methods that need the rows take them as `data`. They
    refuse rows that differ from those fitted.
    """

    __slots__ = ()

    @engine()
    def table(
        self,
        level: float = 0.95,
        *,
        exponentiate: bool = False,
        method: str = "wald",
        data: Any = None,
    ) -> CoefficientTable:
        """Return the estimates, errors, Wald tests, and `"wald"` or `"profile"` intervals.

        With `exponentiate` they are odds or rate ratios, and the reference levels are shown.
        """
        data = as_source(data)
        table = coefficient_table(
            self._fitted, level, exponentiate, self._bounds(method, level, data)
        )
        return CoefficientTable.of(table, self._inputs(data))

    def _bounds(self, method: str, level: float, data: Any) -> Bounds:
        if choose("method", method, ["wald", "profile"]) == "wald":
            return None
        require_likelihood(self._fitted, "A profile interval", "Wald intervals do.")
        # The command may want them for a table, a plot and the report.
        return once((self, level, id(data)), lambda: profile_intervals(self._study(data), level))

    def conf_int(self, level: float = 0.95, method: str = "wald", data: Any = None) -> pd.DataFrame:
        """Return `"wald"` or `"profile"` confidence intervals, in columns `lower` and `upper`."""
        return self.table(level, method=method, data=data)[["lower", "upper"]]

    @engine()
    def anova(self, test: str | None = None, data: Any = None) -> pd.DataFrame:
        """Return type II tests of the terms: `"chi2"` (likelihood ratio), `"F"` or `"wald"`.

        The default is Wald's for robust errors, F for an estimated dispersion, and otherwise chi2.
        """
        data = as_source(data)
        return self._result(anova(self._fitted, lambda: self._study(data), test), data)

    @engine()
    def wald_test(self, hypotheses: str | Sequence[str], level: float = 0.95) -> WaldTest:
        """Test linear equations in the coefficients jointly, such as `"a = b, 2*c = 1"`."""
        test = wald_test(self._fitted, hypotheses, level)
        return replace(test, table=self._result(test.table))

    @engine()
    def marginal_effects(self, level: float = 0.95, data: Any = None) -> pd.DataFrame:
        """Return each variable's effect on the mean, averaged over the fitted rows."""
        data = as_source(data)
        return self._result(marginal_effects(self._study(data), level), data)

    @engine()
    def residuals(
        self, kind: str = "deviance", data: Any = None, *, seed: int = 0
    ) -> "pd.Series[float]":
        """Return `"deviance"`, `"pearson"`, `"response"`, `"working"` or `"quantile"` residuals.

        Quantile residuals of counts are randomized, from `seed`.
        """
        study = self._study(data)
        return pd.Series(diagnostics.residuals(study, kind, seed), study.labels, name=kind)

    @engine()
    def influence(self, data: Any = None) -> pd.DataFrame:
        """Return each fitted row's `hat`, `cooks`, `std_deviance` and `std_pearson`."""
        study = self._study(data := as_source(data))
        return self._result(pd.DataFrame(diagnostics.influence(study), study.labels), data)

    @engine()
    def vif(self, data: Any = None) -> pd.DataFrame:
        """Return each term's generalized variance inflation: `gvif`, `df` and `adjusted`."""
        data = as_source(data)
        table = diagnostics.variance_inflation(self._fitted, lambda: self._study(data))
        return self._result(table, data)

    def overdispersion(self) -> diagnostics.Overdispersion:
        """Return Pearson's statistic over its degrees of freedom, as `ratio`, and a `p_value`."""
        if found := diagnostics.overdispersion(self._fitted):
            return found
        raise FormulaError(
            "Overdispersion is measured at the optimum of a model of counts, or of successes in "
            "several trials, without sampling weights."
        )

    @engine()
    def evaluate(self, data: Any = None, *, unseen: str = "error") -> Evaluation:
        """Measure the predictions against the response, on new rows or else the training ones."""
        model, data = self._fitted.model, as_source(data)
        rows = (
            self._study(None).whole if data is None else new_rows(model, self._table(data), unseen)
        )
        found = evaluate(model, rows, unseen)
        frames = {name: x for name, x in vars(found).items() if isinstance(x, pd.DataFrame)}
        return replace(found, **{name: self._result(x, data) for name, x in frames.items()})  # type: ignore[arg-type]

    @property
    def plot(self) -> "Plots":
        """The pictures of this fit, as in `fit.plot.residuals()`. `fit.plot()` picks one."""
        from surefit.present.plots import Plots

        return Plots(self._fitted, self._study, self.evaluate, self._bounds, self._inputs())

    @engine()
    def report(
        self,
        path: str | os.PathLike[str],
        data: Any = None,
        level: float = 0.95,
        *,
        method: str = "wald",
    ) -> None:
        """Write one self-contained HTML page with the tables, tests and pictures.

        With `method="profile"`, the coefficients have profile-likelihood intervals.
        """
        from surefit.present.report import report

        inputs = self._inputs(data := as_source(data))
        check_output(path, inputs)
        page = report(self._study(data), level, self._bounds(method, level, data))
        with writing(path, inputs) as draft:
            draft.write_text(page, encoding="utf-8")

    def _study(self, data: Any) -> Study:
        def make() -> Study:
            return Study(self._fitted, *training_sample(self._fitted, self._table(data)))

        return once(self, make) if data is None else make()
