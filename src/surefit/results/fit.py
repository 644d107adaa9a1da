"""What `fit` returns: the core, with the questions that can be asked of it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from surefit.analysis import diagnostics, means
from surefit.analysis.anova import anova
from surefit.analysis.effects import marginal_effects
from surefit.analysis.fit_with_data import require_likelihood
from surefit.analysis.hypotheses import WaldTest, wald_test
from surefit.analysis.other_covariance import with_covariance
from surefit.analysis.profile import profile_intervals
from surefit.analysis.proportional_odds import proportional_odds_test
from surefit.analysis.scenarios import names_of
from surefit.analysis.variance_profile import variance_table
from surefit.covariances import Cluster
from surefit.engine.scope import once
from surefit.engine.threads import engine
from surefit.errors import choose
from surefit.io.sources import as_source, with_columns
from surefit.options import CovarianceName, IntervalMethod, ResidualKind, TestName
from surefit.outputs import check_output, writing
from surefit.results import answers
from surefit.results.coefficients import Bounds, coefficient_table
from surefit.results.group_effects import group_effects
from surefit.results.result_table import ResultTable
from surefit.results.validation import Validating

if TYPE_CHECKING:
    from surefit.results.plots import Plots


class Fit(Validating):
    """A fitted model. It is immutable, and refers to its training data without copying it.

    A loaded model has no such reference, so methods that need the rows take them as `data`. They
    refuse rows that differ from those fitted.

    Example:
        >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
        >>> fit.nobs, round(fit.r_squared, 3)
        (944, 0.139)
    """

    __slots__ = ()

    @engine()
    def table(
        self,
        level: float = 0.95,
        *,
        exponentiate: bool = False,
        method: IntervalMethod = "wald",
        labels: Mapping[str, str] | None = None,
        data: Any = None,
    ) -> ResultTable:
        """Tabulate the coefficients.

        Args:
            level: The coverage of the intervals.
            exponentiate: Whether to give odds or rate ratios, with the reference levels shown.
            method: `"wald"`, or `"profile"` for profile-likelihood intervals.
            labels: The words that exports use for some columns, terms or coefficients.
            data: The training rows, which a loaded model needs.

        Returns:
            The columns `estimate`, `se`, `statistic`, `p_value`, `lower` and `upper`.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.table()[["estimate", "lower", "upper"]].round(2)
                       estimate  lower  upper
            Intercept     10.37   8.76  11.97
            age           -0.01  -0.03   0.01
            education      1.38   1.16   1.61
        """
        data = as_source(data)
        bounds = self._bounds(method, level, data)
        return self._result(
            coefficient_table(self._fitted, level, exponentiate, bounds, labels), data
        )

    def _bounds(self, method: str, level: float, data: Any) -> Bounds:
        if choose("method", method, ["wald", "profile"]) == "wald":
            return None
        require_likelihood(self._fitted, "A profile interval", "Use Wald's intervals.")
        # The command may want them for a table, a plot and the report.
        return once(
            (self, level, id(data)), lambda: profile_intervals(self._with_data(data), level)
        )

    def conf_int(
        self, level: float = 0.95, method: IntervalMethod = "wald", data: Any = None
    ) -> ResultTable:
        """Give confidence intervals for the coefficients.

        Args:
            level: The coverage of the intervals.
            method: `"wald"`, or `"profile"` for profile-likelihood intervals.
            data: The training rows, which a loaded model needs.

        Returns:
            The columns `lower` and `upper`.

        Example:
            >>> fit = surefit.fit("tv_days ~ age", "examples/anes96.csv", family="poisson")
            >>> fit.conf_int(0.9, "profile").round(3)
                       lower  upper
            Intercept  0.397  0.572
            age        0.015  0.018
        """
        return self._result(self.table(level, method=method, data=data)[["lower", "upper"]], data)

    @engine()
    def anova(self, test: TestName | None = None, data: Any = None) -> ResultTable:
        """Test each term against the model without it (type II).

        Args:
            test: `"chi2"` (likelihood ratio), `"F"` or `"wald"`. The default is Wald's for robust
                errors, F for an estimated dispersion, and otherwise chi2.
            data: The training rows, which a loaded model needs.

        Returns:
            A row for each term, with `statistic`, `df` and `p_value`. F tests also have
            `df_denominator`. If a test is NaN, a further column gives the `reason`.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.anova().round(3)
                   statistic  df  p_value
            age        4.612   1    0.032
            party    631.743   2    0.000
        """
        data = as_source(data)
        table = anova(self._fitted, lambda: self._with_data(data), test)
        return self._result(answers.of_terms(self._fitted, table), data)

    @engine()
    def wald_test(
        self, hypotheses: str | Sequence[str], level: float = 0.95, data: Any = None
    ) -> WaldTest:
        """Test linear equations in the coefficients jointly.

        Args:
            hypotheses: Equations such as `"a = b, 2*c = 1"`, in one text or a list.
            level: The coverage of the intervals.
            data: The training rows, which a loaded model with CR2 errors needs.

        Returns:
            An object with `statistic`, `df`, `df_denominator`, `p_value`, `distribution`, and a
            `table` of the equations.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> round(fit.wald_test("age = 0").p_value, 3)
            0.518
        """
        test = wald_test(self._fitted, lambda: self._with_data(as_source(data)), hypotheses, level)
        return replace(test, table=self._result(test.table))

    @engine()
    def means(
        self,
        variable: str,
        *,
        by: str | Sequence[str] | None = None,
        at: Any = None,
        scale: Literal["response", "link"] = "response",
        exponentiate: bool = False,
        level: float = 0.95,
        data: Any = None,
    ) -> ResultTable:
        """Average the predictions over the fitted rows, with all of them set to each value.

        Random effects are averaged over their distribution, unless their group is named here.

        Args:
            variable: The column to set.
            by: A column, or several, within whose subgroups to average.
            at: The variable's values, or a dict with the values of any columns. By default a
                factor takes its levels, and a number its quartiles. An exposure of 1 gives rates.
            scale: `"response"` for the mean, or `"link"` for the linear predictor.
            exponentiate: On the link scale, whether to give the exponential of the average. For a
                response such as `log(y)`, that is the geometric mean.
            level: The coverage of the intervals.
            data: The training rows, which a loaded model needs.

        Returns:
            A row for each subgroup and value, with the columns of `table`. If any is not
            estimable, it is NaN and a further column gives the `reason`.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.means("age", at=[30, 70])["estimate"].round(3).to_dict()
            {30: 0.393, 70: 0.449}
        """
        question = means.Question(variable, by, at, level, exponentiate)
        data = as_source(data)
        table = means.means(self._with_data(data, names_of(by)), question, scale)
        return self._result(answers.of_means(self._fitted, table, scale, exponentiate), data)

    @engine()
    def contrasts(
        self,
        variable: str,
        *,
        by: str | Sequence[str] | None = None,
        at: Any = None,
        scale: Literal["difference", "ratio", "link"] = "difference",
        pairs: Literal["reference", "all"] = "reference",
        adjust: Literal["holm", "tukey"] | None = None,
        exponentiate: bool = False,
        level: float = 0.95,
        data: Any = None,
    ) -> ResultTable:
        """Compare the adjusted means of a variable's values.

        Args:
            variable: The column to set.
            by: A column, or several, within whose subgroups to compare.
            at: As for `means`. The first value is the reference.
            scale: `"difference"` or `"ratio"` of the means, or `"link"` for the difference of the
                linear predictors. For a response such as `log(y)`, a ratio is of geometric means.
            pairs: `"reference"` compares each value with the reference, and `"all"` every pair.
            adjust: `"holm"` or `"tukey"`, to allow for the number of comparisons in a subgroup.
            exponentiate: On the link scale, whether to give odds or rate ratios.
            level: The coverage of the intervals.
            data: The training rows, which a loaded model needs.

        Returns:
            A row for each subgroup and pair, with the columns of `table`. A ratio is tested
            against 1.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.contrasts("age", at=[30, 70], scale="ratio")["estimate"].round(3).to_dict()
            {'70 vs 30': 1.141}
        """
        question = means.Question(variable, by, at, level, exponentiate)
        data = as_source(data)
        with_data = self._with_data(data, names_of(by))
        table = means.contrasts(with_data, question, scale, pairs, adjust)
        return self._result(
            answers.of_contrasts(self._fitted, table, scale, exponentiate, adjust), data
        )

    @engine()
    def marginal_effects(
        self,
        level: float = 0.95,
        data: Any = None,
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
    ) -> ResultTable:
        """Average each variable's effect on the mean over the fitted rows.

        Args:
            level: The coverage of the intervals.
            data: The training rows, which a loaded model needs.
            by: A column, or several, within whose subgroups to average.
            at: Values by column, to which all the rows are set first.

        Returns:
            A row for each number and each level but the reference, with its `contrast` and the
            columns of `table`.

        Example:
            >>> fit = surefit.fit("tv_days ~ age", "examples/anes96.csv", family="poisson")
            >>> fit.marginal_effects()[["contrast", "estimate"]].round(3)
                contrast  estimate
            age    slope     0.063
        """
        data = as_source(data)
        table = marginal_effects(self._with_data(data, names_of(by)), level, by, at)
        return self._result(answers.of_effects(self._fitted, table), data)

    @engine()
    def with_cov(self, cov: CovarianceName | Cluster | None, data: Any = None) -> "Fit":
        """Give the same estimates other standard errors, without fitting again.

        Args:
            cov: As for `fit`.
            data: The training rows, which a loaded model needs.

        Returns:
            A new `Fit`.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.with_cov(surefit.Cluster("ideology")).se.round(3).tolist()
            [1.395, 0.022, 0.064]
        """
        data = self._data if data is None else as_source(data)
        table, added = self._table(data), dict[str, Any]()

        def name(job: str, values: Any) -> Any:
            if isinstance(values, str | None):
                return values
            while table.has(job):
                job = f"({job})"
            added[job] = values
            return job

        cov = cov.with_names(name) if isinstance(cov, Cluster) else cov
        if added:
            data = table = with_columns(table, added)
        return Fit(with_covariance(self._fitted, table, cov), data, self._model_file)

    def group_effects(self, factor: str | None = None) -> ResultTable:
        """Give the effect of each level of an absorbed or random factor.

        Args:
            factor: As it is written in the formula. The default is the first.

        Returns:
            A row for each level, with its `effect` and its fitted `rows`. An absorbed one may be a
            `reference` that is fixed at 0, by the rule in `attrs["normalisation"]`. A random one
            has its `se`, and for a slope in x also `effect[x]` and `se[x]`.

        Example:
            >>> fit = surefit.fit("income ~ age | party", "examples/anes96.csv")
            >>> fit.group_effects("party")["effect"].round(2).tolist()
            [16.15, 18.33, 19.01]
        """
        return self._result(group_effects(self._fitted.model, factor))

    @engine()
    def random_table(self, level: float = 0.95, data: Any = None) -> ResultTable:
        """Give profile intervals for the random terms' standard deviations and correlations.

        Args:
            level: The coverage of the intervals.
            data: The training rows, which a loaded model needs.

        Returns:
            A row for each, with its `kind`, `estimate`, `lower` and `upper`.

        Example:
            >>> fit = surefit.fit("log(sales) ~ log(staff) + (1|shop)", "examples/shops.csv")
            >>> fit.random_table().round(2)
                           kind  estimate  lower  upper
            Intercept|shop   sd      0.44   0.39    0.5
            Residual         sd      0.09   0.09    0.1
        """
        data = as_source(data)
        return self._result(variance_table(self._with_data(data), level), data)

    @engine()
    def residuals(
        self, kind: ResidualKind = "deviance", data: Any = None, *, seed: int = 0
    ) -> "pd.Series[float]":
        """Compute the residuals.

        Args:
            kind: `"deviance"`, `"pearson"`, `"response"`, `"working"` or `"quantile"`.
            data: The training rows, which a loaded model needs.
            seed: For the quantile residuals of counts, which are randomized.

        Returns:
            One for each fitted row, under its label.

        Example:
            >>> fit = surefit.fit("tv_days ~ age", "examples/anes96.csv", family="poisson")
            >>> fit.residuals("response").head(3).round(2).tolist()
            [4.02, -1.27, 4.57]
        """
        with_data = self._with_data(data)
        return pd.Series(diagnostics.residuals(with_data, kind, seed), with_data.labels, name=kind)

    @engine()
    def influence(self, data: Any = None) -> ResultTable:
        """Measure how much each row sways the fit.

        Args:
            data: The training rows, which a loaded model needs.

        Returns:
            For each fitted row, `hat`, `cooks`, `std_deviance` and `std_pearson`.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> float(fit.influence()["hat"].sum().round(6))
            3.0
        """
        data = as_source(data)
        with_data = self._with_data(data)
        return self._result(pd.DataFrame(diagnostics.influence(with_data), with_data.labels), data)

    @engine()
    def vif(self, data: Any = None) -> ResultTable:
        """Measure collinearity by the generalized variance inflation factor.

        Args:
            data: The training rows, which a loaded model with robust errors needs.

        Returns:
            For each term `gvif`, `df`, and `adjusted`, which is gvif ** (1 / (2 df)).

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.vif().round(3)
                        gvif  df  adjusted
            age        1.026   1     1.013
            education  1.026   1     1.013
        """
        data = as_source(data)
        table = diagnostics.variance_inflation(self._fitted, lambda: self._with_data(data))
        return self._result(answers.of_terms(self._fitted, table), data)

    @engine()
    def proportional_odds_test(self, data: Any = None) -> ResultTable:
        """Test that an ordinal model's slopes are the same at every threshold.

        Args:
            data: The training rows, which a loaded model needs.

        Returns:
            A score test for each term and for all together, with `statistic`, `df` and `p_value`.

        Example:
            >>> voters = "examples/anes96.csv"
            >>> fit = surefit.fit("ideology ~ age + income", voters, family="ordinal")
            >>> fit.proportional_odds_test().round(3)
                       statistic  df  p_value
            age           18.624   5    0.002
            income        19.841   5    0.001
            All terms     42.051  10    0.000
        """
        data = as_source(data)
        return self._result(
            proportional_odds_test(self._fitted, lambda: self._with_data(data)), data
        )

    @engine()
    def overdispersion(self, data: Any = None) -> diagnostics.Overdispersion:
        """Test whether counts vary more than their family allows.

        Args:
            data: The training rows, which a loaded model of over 100,000 rows may need.

        Returns:
            An object with `ratio`, which is Pearson's statistic over its degrees of freedom, and
            `p_value`.

        Example:
            >>> fit = surefit.fit("tv_days ~ age", "examples/anes96.csv", family="poisson")
            >>> round(fit.overdispersion().ratio, 2)
            1.74
        """
        return diagnostics.overdispersion(self._fitted, lambda: self._with_data(data))

    @property
    def plot(self) -> "Plots":
        """The pictures of this fit, as in `fit.plot.residuals()`. `fit.plot()` picks one."""
        from surefit.results.plots import Plots

        return Plots(
            self._fitted, self._with_data, self.evaluate, self._bounds, self._inputs(), self
        )

    @engine()
    def report(
        self,
        path: str | os.PathLike[str],
        data: Any = None,
        level: float = 0.95,
        *,
        method: IntervalMethod = "wald",
    ) -> None:
        """Write one self-contained HTML page with the tables, tests and pictures.

        Args:
            path: The file.
            data: Held-out rows to measure the predictions on. A loaded model may be given its
                training rows instead, without which it has fewer tests and pictures.
            level: The coverage of the intervals.
            method: `"wald"`, or `"profile"` for profile-likelihood intervals.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.report("report.html")
        """
        from surefit.results.report import report

        data = as_source(data)
        inputs = self._inputs(data)
        check_output(path, inputs)
        training, held_out = self._training_and_held_out(data)
        bounds = self._bounds(method, level, data if held_out is None else None)
        page = report(self._fitted, training, held_out, level, bounds)
        with writing(path, inputs) as draft:
            draft.write_text(page, encoding="utf-8")
