"""What `fit` returns. Each method checks its arguments, and calls a function that does the work."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Literal,
    NoReturn,
    Self,
    TypeVar,
    Unpack,
    get_args,
    overload,
)

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.analysis import diagnostics, experience, means
from surefit.analysis.anova import anova
from surefit.analysis.cross_validation import cross_validate
from surefit.analysis.drift import drift
from surefit.analysis.effects import marginal_effects
from surefit.analysis.evaluation import (
    Evaluation,
    WithoutGini,
    averaged,
    evaluate,
    evaluate_copies,
)
from surefit.analysis.evidence import weights_of_evidence
from surefit.analysis.experience import Experience
from surefit.analysis.fit_with_data import require_likelihood, require_optimum
from surefit.analysis.hypotheses import WaldTest, wald_test
from surefit.analysis.instruments import anderson_rubin_set, first_stages, tests_of
from surefit.analysis.other_covariance import with_covariance
from surefit.analysis.profile import profile_intervals
from surefit.analysis.proportional_hazards import proportional_hazards_test, require_hazards
from surefit.analysis.proportional_odds import proportional_odds_test
from surefit.analysis.question import Question
from surefit.analysis.rating import Tariff, require_rating_table
from surefit.analysis.scenarios import names_of
from surefit.analysis.sketching import sketched
from surefit.analysis.subgroups import exposure_in, subgroupings
from surefit.analysis.thresholds import threshold_table
from surefit.analysis.variance_profile import variance_table
from surefit.arrays import Floats
from surefit.covariances import Cluster, DriscollKraay, NeweyWest
from surefit.engine.device import require_torch
from surefit.engine.progress import progress
from surefit.engine.scope import once
from surefit.engine.threads import engine
from surefit.errors import DataError, FormulaError, choose
from surefit.families import Family
from surefit.io import Level
from surefit.io.copies import Copies
from surefit.io.sources import as_source, files_of, with_columns
from surefit.model.exposures import without_exposure
from surefit.model.fitted import Fitted
from surefit.model.points import Points, Reasons
from surefit.model.pooling import pool_fits
from surefit.model.scoring import PredictionRequest, design_frame, supplied_columns
from surefit.model.survival import checked_times
from surefit.model.withholding import handed_on
from surefit.model_frame.exposure import exposure_of
from surefit.model_frame.labels import Label
from surefit.options import (
    ColumnInForce,
    CovarianceName,
    DialectName,
    IntervalKind,
    IntervalMethod,
    PredictionKind,
    ResidualKind,
    Scale,
    TestName,
    Unseen,
)
from surefit.outputs import check_output, writing
from surefit.results import answers
from surefit.results.cautions import cautions
from surefit.results.coefficients import Bounds, coefficient_table, shows_ratios
from surefit.results.components import correlations, smooth_table, standard_deviations
from surefit.results.event_study import event_frame
from surefit.results.findings import importance_frame, mean_spreads
from surefit.results.fit_rows import ONE_COPY, FitRows
from surefit.results.frames import path_frames
from surefit.results.group_effects import group_effects
from surefit.results.imputed import unstacked
from surefit.results.instruments import set_frame, tests_frame
from surefit.results.lift import lift_table
from surefit.results.premium import Premium
from surefit.results.record import record
from surefit.results.result_table import ResultTable, named_series
from surefit.results.saved.write import to_text
from surefit.results.sql import to_sql
from surefit.results.sql.query import to_query
from surefit.results.subgroups import SubgroupTable, subgroup_frame
from surefit.results.summary import Summary, summarise
from surefit.solvers.certificate import Certificate
from surefit.solvers.loss import Progress
from surefit.wording import Words, worded

if TYPE_CHECKING:
    from surefit.results.plots import Plots

T = TypeVar("T")


class _Scalar(Generic[T]):
    """A statistic by its public name, or None where it does not apply."""

    def __init__(self, meaning: str) -> None:
        self.__doc__ = meaning

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, fit: "Fit", owner: type) -> T:
        return self if fit is None else fit._fitted.scalars().get(self.name)  # type: ignore[return-value]


class Fit(FitRows):
    """A fitted model. It is immutable, and refers to its training data without copying it.

    A loaded model has no such reference, so methods that need the rows take them as `data`. They
    refuse rows that differ from those fitted.

    Example:
        >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
        >>> fit.nobs, round(fit.r_squared, 3)
        (944, 0.139)
    """

    __slots__ = ()
    __array_ufunc__ = None  # so that NumPy's numbers leave a product to us
    nobs = _Scalar[int]("The number of rows that were fitted.")
    df_resid = _Scalar[int]("The residual degrees of freedom.")
    df_null = _Scalar[int]("The null model's residual degrees of freedom.")
    deviance = _Scalar[float]("The deviance, which for least squares is the sum of squares.")
    null_deviance = _Scalar[float]("The deviance of the intercept and any offset alone.")
    dispersion = _Scalar[float]("Pearson's estimate, or 1 where the family fixes it.")
    loglik = _Scalar[float]("The log-likelihood, as in R. A quasi family has NaN.")
    aic = _Scalar[float]("Akaike's information criterion, as in R.")
    bic = _Scalar[float]("The Bayesian information criterion, as in R.")
    alpha = _Scalar[float | None]("An elastic net's strength; otherwise None.")
    theta = _Scalar[float | None]("A negative binomial's theta; otherwise None.")
    theta_se = _Scalar[float | None]("The standard error of an estimated theta.")
    power = _Scalar[float | None]("A Tweedie's power; otherwise None.")
    power_se = _Scalar[float | None]("The standard error of an estimated power.")
    r_squared = _Scalar[float | None]("R², for least squares; otherwise None.")
    within_r_squared = _Scalar[float | None]("R² once absorbed effects are taken out.")
    adj_r_squared = _Scalar[float | None]("R², adjusted for the number of columns.")
    concordance = _Scalar[float | None]("Harrell's C, with Surv() or strata(); otherwise None.")
    concordance_se = _Scalar[float | None]("Its standard error.")
    f_statistic = _Scalar[float | None]("For least squares, F against the null model.")
    f_p_value = _Scalar[float | None]("The p-value of that F statistic.")

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A Fit cannot be changed. Fit again instead.")

    def __reduce__(self) -> tuple[type, tuple[Fitted]]:
        return type(self), (handed_on(sketched(self._fitted)),)  # it must not carry off any rows

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __mul__(self, other: "Fit | Premium | float") -> "Premium":
        return Premium((self,)) * other

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html

    @property
    def formula(self) -> str:
        """The formula as it was given."""
        return self._fitted.model.spec.formula

    @property
    def family(self) -> Family:
        """The response's distribution."""
        return self._fitted.model.spec.likelihood.family

    @property
    def link(self) -> str:
        """The link's name."""
        return self._fitted.model.spec.likelihood.link.name

    @property
    def classes(self) -> list[Level] | None:
        """A classifier's classes. The others are modelled against the first."""
        classes = self._fitted.model.spec.classes
        return list(classes) if classes else None

    @property
    def certificate(self) -> Certificate:
        """The evidence that this fit is the optimum."""
        return self._fitted.certificate

    @property
    def coef(self) -> "pd.Series[float]":
        """The estimates. An aliased column's is NaN."""
        return self._series(self._fitted.model.coef, "coef")

    @property
    def se(self) -> "pd.Series[float]":
        """The standard errors."""
        return self._series(self._fitted.model.se, "se")

    @property
    def p_values(self) -> "pd.Series[float]":
        """Two-sided p-values: from t where the dispersion is estimated, else from the normal."""
        return self._series(self._fitted.p_values, "p_value")

    @property
    def copies(self) -> tuple["Fit", ...]:
        """A pooled fit's fits of the imputed copies. Any other has none."""
        return self._copies(None) if self._fitted.copies else ()

    @property
    def fmi(self) -> "pd.Series[float] | None":
        """For a pooled fit, each coefficient's fraction of missing information; otherwise None."""
        shares = self._fitted.missing_information
        return None if shares is None else self._series(shares, "fmi")

    @property
    def edf(self) -> "pd.Series[float]":
        """Each smooth's effective degrees of freedom: 1 for a straight line, more as it bends."""
        table = smooth_table(self._fitted.model)
        return named_series(table["edf"].to_numpy(float), list(table.index), "edf")

    @property
    def random_sd(self) -> "pd.Series[float]":
        """The standard deviations of the random intercepts and slopes."""
        found = standard_deviations(self._fitted.model)
        return named_series(np.array(list(found.values())), list(found), "sd")

    @property
    def random_correlations(self) -> "pd.Series[float]":
        """The correlations among the coefficients of each random term."""
        found = correlations(self._fitted.model)
        return named_series(np.array(list(found.values())), list(found), "correlation")

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance matrix of the estimates."""
        model = self._fitted.model
        with engine():
            values = model.covariance.matrix()
        if self._fitted.has_errors:
            values[np.isnan(model.se)] = values[:, np.isnan(model.se)] = np.nan
        return self._result(pd.DataFrame(values, self._names, self._names, copy=False))

    @property
    def history(self) -> pd.DataFrame:
        """The `loss`, and for a classifier the `accuracy`, by `epoch` or Newton iteration."""
        history = pd.DataFrame(self._fitted.history, columns=Progress._fields)
        return history if self.family.classifies else history.drop(columns="accuracy")

    @property
    def path(self) -> pd.DataFrame:
        """By alpha, an elastic net's `nonzero` and `deviance`, and `cv_deviance` and `cv_se`."""
        return self._result(path_frames(self._fitted)[0])

    @property
    def path_coef(self) -> pd.DataFrame:
        """By alpha, an elastic net's coefficients: up to 200, the largest."""
        return self._result(path_frames(self._fitted)[1])

    def summary(self, **words: Unpack[Words]) -> Summary:
        """Return the text that `print(fit)` shows.

        Args:
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            A string, which a notebook shows as a table.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.summary().splitlines()[0]
            'Linear regression (gaussian family, identity link)'
        """
        with worded(**words):
            return summarise(self._fitted)

    def to_dict(self) -> dict[str, Any]:
        """Return the results as plain values, as `surefit fit --json` prints them.

        Returns:
            A dict of numbers, texts, lists and dicts. A number that is not finite is None.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.to_dict()["nobs"]
            944
        """
        return record(self._fitted)

    @overload
    def predict(
        self,
        data: Any = None,
        kind: PredictionKind = "mean",
        *,
        interval: None = None,
        level: float = 0.95,
        unseen: Unseen = "error",
        offset: Any = None,
        exposure: Any = None,
        times: float | Sequence[float] | None = None,
        **scale: Unpack[Scale],
    ) -> NDArray[Any]: ...

    @overload
    def predict(
        self,
        data: Any = None,
        kind: PredictionKind = "mean",
        *,
        interval: IntervalKind,
        level: float = 0.95,
        unseen: Unseen = "error",
        offset: Any = None,
        exposure: Any = None,
        times: float | Sequence[float] | None = None,
        **scale: Unpack[Scale],
    ) -> pd.DataFrame: ...

    def predict(
        self,
        data: Any = None,
        kind: PredictionKind = "mean",
        *,
        interval: IntervalKind | None = None,
        level: float = 0.95,
        unseen: Unseen = "error",
        offset: Any = None,
        exposure: Any = None,
        times: float | Sequence[float] | None = None,
        **scale: Unpack[Scale],
    ) -> Any:
        """Return one prediction for each row of `data`, in order; by default, the training rows.

        Args:
            data: Columns are matched by name. A row with a missing predictor gets NaN.
            kind: `"mean"`, `"link"`, `"class"` for the likeliest class, or `"survival"`. With
                `Surv()` or `strata()`, the mean is the risk score, exp(link). `"terms"` gives a
                DataFrame of what each term adds to the link, and `"points"` one that adds up to a
                logistic model's score.
            interval: `"confidence"` or `"prediction"`. The second is for a new response.
            level: The interval's coverage.
            unseen: With `"nan"`, a row that the model cannot judge, such as one with a new level,
                gets NaN and is not an error. With `"reference"`, a new level is scored as the
                reference level.
            offset: A number or an array, in place of the model's offset column.
            exposure: The same for its exposure column.
            times: For survival, the times. Beyond the follow-up it is NaN.
            **scale: For points, `base_score`, `base_odds`, `double_odds` and `whole_points`, as in
                `rating_table`.

        Returns:
            An array, with a column for each of several classes or times. With an interval, a
            DataFrame with the columns `prediction`, `lower` and `upper`. For a Dask frame, a lazy
            series or frame.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.predict({"age": [30, 60], "party": ["Democrat", "Republican"]}).round(3)
            array([0.029, 0.911])
        """
        is_plain = kind in ("mean", "link") and interval is offset is times is None and not scale
        if type(data) is dict and is_plain and unseen in get_args(Unseen):
            prediction = self._predict_one_row(data, kind, exposure)
            if prediction is not None:
                return prediction
        request = self._request(kind, interval, level, unseen, times, scale)
        copies = self._data if data is None else data
        if isinstance(copies, Copies) and kind != "class" and interval is None:
            options = {"unseen": unseen, "offset": offset, "exposure": exposure, "times": times}
            each = [self.predict(x, kind, **options, **scale) for x in copies.sources]
            return sum(each) / len(each)
        with engine():
            data = as_source(data)
            found = request.answer(self._checked_table(data), supplied_columns(offset, exposure))
        return self._rows_result(found, data) if isinstance(found, pd.DataFrame) else found

    def _predict_one_row(self, row: dict[Any, Any], kind: str, exposure: Any) -> Floats | None:
        """Try the quick path for a dict of single values. Return None if it does not apply."""
        scorer = self._fitted.row_scorer
        if scorer is None:
            return None
        if exposure is not None:
            column = scorer.spec.extras.exposure
            if not column or column in scorer.spec.design.roles:  # a predictor keeps its own value
                return None
            row = {**row, column: exposure}
        return scorer.predict(row, kind == "link")

    def save(self, path: str | os.PathLike[str], *, all_levels: bool = False) -> None:
        """Write the model as JSON, for `surefit.load`. The file holds no training rows.

        Args:
            path: The file, which is replaced once the new one is complete.
            all_levels: Whether to keep the absorbed levels that were set aside, whose effects
                give away their rows' responses. Without them those rows get no prediction. Also
                whether Cox's model keeps the predictors' means in every risk set.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.save("model.json")
            >>> surefit.load("model.json").coef.equals(fit.coef)
            True
        """
        # A loaded model may replace its own file, but a pooled one not those of its copies.
        inputs = self._inputs() if self._model_files[1:] else files_of(self._data)
        with writing(path, inputs) as draft:
            text = to_text(self._fitted, all_levels)
            draft.write_text(text, encoding="utf-8", errors="backslashreplace")

    def to_sql(
        self,
        dialect: DialectName = "duckdb",
        *,
        unseen: Literal["nan", "reference"] = "nan",
        all_levels: bool = False,
        exposure: float | None = None,
    ) -> str:
        """Write the predicted mean as one SQL expression.

        Args:
            dialect: The database that will run it.
            unseen: Whether a new level gives NULL, or is scored as the reference level.
            all_levels: Whether to keep the absorbed levels that were set aside, as in `save`.
            exposure: A number in place of the model's exposure column. 1 gives rates.

        Returns:
            The expression. For several classes it is a select list, with one for each.

        Example:
            >>> import sqlite3
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> row = "SELECT 40 AS age, 5 AS education"
            >>> query = f"SELECT ROUND({fit.to_sql('sqlite')}, 2) FROM ({row})"
            >>> sqlite3.connect(":memory:").execute(query).fetchone()
            (16.98,)
        """
        return to_sql(self._fitted.model.in_use, dialect, unseen, all_levels, exposure)

    def to_query(
        self,
        kind: Literal["terms", "points", "reasons"],
        table: str,
        dialect: DialectName = "duckdb",
        *,
        keys: str | Sequence[str] | None = None,
        top: int = 4,
        unseen: Literal["nan", "reference"] = "nan",
        labels: Mapping[str, str] | None = None,
        **scale: Unpack[Scale],
    ) -> str:
        """Write an SQL query that explains each row's prediction.

        Args:
            kind: What each term adds to the link, the points with their `score`, or the reasons.
            table: The table or view that it selects from.
            dialect: The database that will run it.
            keys: Any columns to select too, such as an ID.
            top: How many reasons.
            unseen: As for `to_sql`.
            labels: What the reasons call some variables.
            **scale: For points, as in `predict`.

        Returns:
            The query.

        Example:
            >>> import sqlite3
            >>> fit = surefit.fit("bad ~ age + debt_ratio", "examples/loans.csv", family="binomial")
            >>> database = sqlite3.connect(":memory:")
            >>> _ = database.execute("CREATE TABLE new AS SELECT 50 AS age, 0.6 AS debt_ratio")
            >>> database.execute(fit.to_query("reasons", "new", "sqlite", top=2)).fetchall()
            [('debt_ratio', None)]
        """
        choose("kind of query", kind, ["terms", "points", "reasons"])
        with worded(labels=labels):
            request = self._request(
                "terms" if kind == "reasons" else kind, None, 0.95, unseen, None, scale
            )
            if kind == "reasons":
                request = self._reasons_request(top, unseen)
            return to_query(request, dialect, table, names_of(keys))

    def design_matrix(self, data: Any = None) -> pd.DataFrame:
        """Write out the design, with dummies and spline columns. It has those that `coef` lists.

        Args:
            data: The rows. By default they are the training rows.

        Returns:
            A DataFrame. A row that cannot be scored is NaN.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.design_matrix({"age": [30], "party": ["Republican"]}).to_numpy().tolist()
            [[1.0, 30.0, 0.0, 1.0]]
        """
        with engine():
            data = as_source(data)
            table = self._checked_table(data)
            return self._rows_result(design_frame(self._fitted.model, table), data)

    def to_torch(self) -> Any:
        """Copy the model into PyTorch.

        Returns:
            A `torch.nn.Module` that maps rows of the design to predictions.

        Example:
            >>> import torch
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> rows = torch.tensor(fit.design_matrix().to_numpy())
            >>> round(fit.to_torch()(rows)[0].item(), 2)
            14.25
        """
        require_torch("to_torch()")
        from surefit.results.torch_module import GeneralizedLinear

        return GeneralizedLinear(self._fitted.model)

    # Inference

    @engine()
    def table(
        self,
        level: float = 0.95,
        *,
        exponentiate: bool = False,
        method: IntervalMethod = "wald",
        data: Any = None,
        **words: Unpack[Words],
    ) -> ResultTable:
        """Tabulate the coefficients.

        Args:
            level: The coverage of the intervals.
            exponentiate: Whether to give odds or rate ratios, with the reference levels shown.
            method: `"wald"`, or `"profile"` for profile-likelihood intervals.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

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
        with worded(**words):
            data = as_source(data)
            bounds = self._bounds(method, level, data)
            return self._result(coefficient_table(self._fitted, level, exponentiate, bounds), data)

    def _bounds(self, method: str, level: float, data: Any) -> Bounds:
        if choose("method", method, ["wald", "profile"]) == "wald":
            return None
        require_likelihood(self._fitted, "A profile interval", "Use Wald's intervals.")
        # The command may want them for a table, a plot and the report.
        return once(
            (self, level, id(data)), lambda: profile_intervals(self._with_data(data), level)
        )

    def conf_int(
        self,
        level: float = 0.95,
        method: IntervalMethod | Literal["anderson-rubin"] = "wald",
        data: Any = None,
        **words: Unpack[Words],
    ) -> ResultTable:
        """Give confidence intervals for the coefficients.

        Args:
            level: The coverage of the intervals.
            method: `"wald"`, or `"profile"` for profile-likelihood intervals. `"anderson-rubin"`
                is for one instrumented column, and holds however weak its instruments are. It may
                be unbounded, have a row for each of several pieces, or be empty, which is NaN.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The columns `lower` and `upper`.

        Example:
            >>> fit = surefit.fit("tv_days ~ age", "examples/anes96.csv", family="poisson")
            >>> fit.conf_int(0.9, "profile").round(3)
                       lower  upper
            Intercept  0.397  0.572
            age        0.015  0.018
        """
        choose("method", method, [*get_args(IntervalMethod), "anderson-rubin"])
        with worded(**words), engine():
            if method != "anderson-rubin":
                table = self.table(level, method=method, data=data)
                return self._result(table[["lower", "upper"]], data)
            data = as_source(data)
            found = anderson_rubin_set(self._fitted, lambda: self._with_data(data), level)
            return self._result(set_frame(self._fitted, *found, level), data)

    @property
    def first_stage(self) -> dict[str, "Fit"]:
        """By each instrumented column's name, its regression on the controls and instruments.

        Example:
            >>> fit = surefit.fit("packs ~ 1 | state | price ~ tax", "examples/states.dta")
            >>> fit.first_stage["price"].formula
            'price ~ tax | state'
        """
        tests_of(self._fitted)
        if self._data is None:
            raise DataError("First stages are fitted to the rows, which a loaded model lacks.")
        with engine():
            stages = first_stages(self._fitted, self._tables(None))
            return {name: Fit(fitted, self._data) for name, fitted in stages}

    def instrument_tests(self, **words: Unpack[Words]) -> ResultTable:
        """Test the instruments, under the fit's own kind of errors.

        Args:
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            A row for each first stage's F, one for `endogeneity`, and with instruments to spare
            one for `overidentification`, whose statistic is chi-squared. Where they can differ
            from F, there are columns for `effective_f` and `conditional_f`.

        Example:
            >>> rows = {"y": [1, 3, 2, 5, 6, 9], "d": [1, 2, 2, 4, 3, 5], "z": [0, 0, 0, 1, 1, 1]}
            >>> surefit.fit("y ~ 1 | d ~ z", rows).instrument_tests()["statistic"].round(2).tolist()
            [12.25, 0.32]
        """
        with worded(**words):
            return self._result(tests_frame(self._fitted))

    def event_study(
        self,
        pooled: bool = False,
        level: float = 0.95,
        exponentiate: bool = False,
        **words: Unpack[Words],
    ) -> ResultTable:
        """Average the cohorts' effects in a model with `event()`, as Sun and Abraham do.

        Args:
            pooled: Whether to give one average over all the treated rows, and not one for each
                time since the event.
            level: The coverage of the intervals.
            exponentiate: Whether to give ratios.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The estimates with their tests and intervals, and how many `cohorts` each is of. The
            joint test that there is no effect before the event is in `attrs["trend_before"]`.

        Example:
            >>> formula = "log(jobs) ~ event(reformed, year) | state + year"
            >>> fit = surefit.fit(formula, "examples/states.dta", cov=surefit.Cluster("state"))
            >>> fit.event_study(pooled=True).loc["pooled", "estimate"].round(3).item()
            0.04
        """
        with worded(**words):
            return self._result(event_frame(self._fitted, pooled, level, exponentiate))

    @engine()
    def anova(
        self, test: TestName | None = None, data: Any = None, **words: Unpack[Words]
    ) -> ResultTable:
        """Test each term against the model without it (type II).

        Args:
            test: `"chi2"` (likelihood ratio), `"F"` or `"wald"`. The default is Wald's for robust
                errors, F for an estimated dispersion, and otherwise chi2.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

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
        with worded(**words):
            data = as_source(data)
            table = anova(self._fitted, lambda: self._with_data(data), test)
            return self._result(answers.of_terms(self._fitted, table), data)

    @engine()
    def wald_test(
        self,
        hypotheses: str | Sequence[str],
        level: float = 0.95,
        data: Any = None,
        **words: Unpack[Words],
    ) -> WaldTest:
        """Test linear equations in the coefficients jointly.

        Args:
            hypotheses: Equations such as `"a = b, 2*c = 1"`, in one text or a list.
            level: The coverage of the intervals.
            data: The training rows, which a loaded model with CR2 errors needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            An object with `statistic`, `df`, `df_denominator`, `p_value`, `distribution`, and a
            `table` of the equations.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> round(fit.wald_test("age = 0").p_value, 3)
            0.518
        """
        with worded(**words):
            test = wald_test(
                self._fitted, lambda: self._with_data(as_source(data)), hypotheses, level
            )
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
        time: float | None = None,
        subject: str | Sequence[str] | None = None,
        level: float = 0.95,
        data: Any = None,
        **words: Unpack[Words],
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
            time: For Cox's model, the time at which to average the chance of survival.
            subject: With `Surv(start, stop, event)`, the column or columns that tell whose each
                row is, or else `"each row"`. The average is over each subject's first fitted row.
            level: The coverage of the intervals.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            A row for each subgroup and value, with the columns of `table`. If any is not
            estimable, it is NaN and a further column gives the `reason`.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.means("age", at=[30, 70])["estimate"].round(3).to_dict()
            {30: 0.393, 70: 0.449}
        """
        with worded(**words):
            question = Question(variable, by, at, level, exponentiate, time, subject)
            data = as_source(data)
            table = means.means(self._copies_with_data(data, question.columns), question, scale)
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
        time: float | None = None,
        subject: str | Sequence[str] | None = None,
        level: float = 0.95,
        data: Any = None,
        **words: Unpack[Words],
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
            exponentiate: On the link scale, whether to give odds, rate or hazard ratios.
            time: For Cox's model, the time at which to compare survival.
            subject: As for `means`.
            level: The coverage of the intervals.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            A row for each subgroup and pair, with the columns of `table`. A ratio is tested
            against 1.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.contrasts("age", at=[30, 70], scale="ratio")["estimate"].round(3).to_dict()
            {'70 vs 30': 1.141}
        """
        with worded(**words):
            question = Question(variable, by, at, level, exponentiate, time, subject)
            data = as_source(data)
            copies = self._copies_with_data(data, question.columns)
            table = means.contrasts(copies, question, scale, pairs, adjust)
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
        **words: Unpack[Words],
    ) -> ResultTable:
        """Average each variable's effect on the mean over the fitted rows.

        Args:
            level: The coverage of the intervals.
            data: The training rows, which a loaded model needs.
            by: A column, or several, within whose subgroups to average.
            at: Values by column, to which all the rows are set first.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            A row for each number and each level but the reference, with its `contrast` and the
            columns of `table`.

        Example:
            >>> fit = surefit.fit("tv_days ~ age", "examples/anes96.csv", family="poisson")
            >>> fit.marginal_effects()[["contrast", "estimate"]].round(3)
                contrast  estimate
            age    slope     0.063
        """
        with worded(**words):
            data = as_source(data)
            table = marginal_effects(self._copies_with_data(data, names_of(by)), level, by, at)
            return self._result(answers.of_effects(self._fitted, table), data)

    @engine()
    def subgroups(
        self,
        variable: str,
        by: str | Sequence[str],
        *,
        exponentiate: bool | None = None,
        level: float = 0.95,
        data: Any = None,
        **words: Unpack[Words],
    ) -> SubgroupTable:
        """Estimate one variable's effect within subgroups, and test whether it differs.

        For each of `by` in turn, the model is fitted again with that factor and its interaction.

        Args:
            variable: The treatment or exposure, which must be one term of the model.
            by: Columns, in the model or not, or expressions such as `"cut(age, [65])"`.
            exponentiate: Whether to give ratios. The default is to, where the link gives them.
            level: The coverage of the intervals.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            A row for all the rows and one for each subgroup, with the columns of `table`, the
            counts in each arm, and `p_interaction`. Its `plot()` is the forest plot.

        Example:
            >>> fit = surefit.fit("stroke ~ treatment", "examples/cohort.csv", family="binomial")
            >>> fit.subgroups("treatment", ["sex", "cut(age, [65])"]).save("subgroups.png")
        """
        with worded(**words):
            fitted, data = self._fitted, as_source(data)
            exposure = exposure_in(fitted, variable)
            with progress():
                found = list(
                    subgroupings(fitted, self._tables(data), exposure, names_of(by), level)
                )
            exponentiate = shows_ratios(fitted) if exponentiate is None else exponentiate
            frame = subgroup_frame(fitted, exposure, found, level, exponentiate)
            return SubgroupTable.of(frame, self._inputs(data))

    @engine()
    def with_cov(
        self, cov: CovarianceName | Cluster | NeweyWest | DriscollKraay | None, data: Any = None
    ) -> "Fit":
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
        if self._fitted.copies:
            data = unstacked(data)
            copies = [copy.with_cov(cov) for copy in self._copies_at_hand(data)]
            fitted = pool_fits([copy._fitted for copy in copies], self._fitted.imputation)
            return Fit(fitted, data.with_sources([x._data for x in copies]), *self._model_files)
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
        return Fit(with_covariance(self._fitted, table, cov), data, *self._model_files)

    def group_effects(self, factor: str | None = None, **words: Unpack[Words]) -> ResultTable:
        """Give the effect of each level of an absorbed or random factor.

        Args:
            factor: As it is written in the formula. The default is the first.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            A row for each level, with its `effect` and its fitted `rows`. An absorbed one may be a
            `reference` that is fixed at 0, by the rule in `attrs["normalisation"]`. A random one
            has its `se`, and for a slope in x also `effect[x]` and `se[x]`.

        Example:
            >>> fit = surefit.fit("income ~ age | party", "examples/anes96.csv")
            >>> fit.group_effects("party")["effect"].round(2).tolist()
            [16.15, 18.33, 19.01]
        """
        with worded(**words):
            return self._result(group_effects(self._fitted.model, factor))

    @engine()
    def random_table(
        self, level: float = 0.95, data: Any = None, **words: Unpack[Words]
    ) -> ResultTable:
        """Give profile intervals for the random terms' standard deviations and correlations.

        Args:
            level: The coverage of the intervals.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            A row for each, with its `kind`, `estimate`, `lower` and `upper`.

        Example:
            >>> fit = surefit.fit("log(sales) ~ log(staff) + (1|shop)", "examples/shops.csv")
            >>> fit.random_table().round(2)
                           kind  estimate  lower  upper
            Intercept|shop   sd      0.44   0.39    0.5
            Residual         sd      0.09   0.09    0.1
        """
        with worded(**words):
            data = as_source(data)
            return self._result(variance_table(self._with_data(data), level), data)

    @engine()
    def residuals(
        self, kind: ResidualKind = "deviance", data: Any = None, *, seed: int = 0
    ) -> "pd.Series[float]":
        """Compute the residuals.

        Args:
            kind: `"deviance"`, `"pearson"`, `"response"`, `"working"` or `"quantile"`. With
                `Surv()` or `strata()`, `"deviance"` or `"martingale"`.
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
            For each fitted row, `hat`, `cooks`, `std_deviance` and `std_pearson`. With `Surv()`
            or `strata()`, `cooks` and each coefficient's `dfbetas`.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> float(fit.influence()["hat"].sum().round(6))
            3.0
        """
        data = as_source(data)
        with_data = self._with_data(data)
        table = pd.DataFrame(diagnostics.influence(with_data), with_data.labels)
        table.attrs["headings"] = {x: x for x in table if str(x).startswith("dfbetas[")}
        return self._result(table, data)

    @engine()
    def vif(self, data: Any = None, **words: Unpack[Words]) -> ResultTable:
        """Measure collinearity by the generalized variance inflation factor.

        Args:
            data: The training rows, which a loaded model with robust errors needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            For each term `gvif`, `df`, and `adjusted`, which is gvif ** (1 / (2 df)).

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.vif().round(3)
                        gvif  df  adjusted
            age        1.026   1     1.013
            education  1.026   1     1.013
        """
        with worded(**words):
            data = as_source(data)
            each = [
                diagnostics.variance_inflation(copy._fitted, partial(copy._with_data, None))
                for copy in self._copies(data)
            ]
            table = diagnostics.mean_inflation(each)
            return self._result(answers.of_terms(self._fitted, table), data)

    @engine()
    def proportional_odds_test(self, data: Any = None, **words: Unpack[Words]) -> ResultTable:
        """Test that an ordinal model's slopes are the same at every threshold.

        Args:
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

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
        with worded(**words):
            data = as_source(data)
            if self._fitted.copies:
                raise FormulaError(ONE_COPY)
            return self._result(
                proportional_odds_test(self._fitted, lambda: self._with_data(data)), data
            )

    @engine()
    def proportional_hazards_test(self, data: Any = None, **words: Unpack[Words]) -> ResultTable:
        """Test that no hazard ratio of Cox's model changes with time, as R's `cox.zph` does.

        Args:
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            A score test for each term and for all together, with `statistic`, `df` and `p_value`.

        Example:
            >>> fit = surefit.fit("Surv(months, died) ~ arm + age", "examples/survival.csv")
            >>> list(fit.proportional_hazards_test().index)
            ['arm', 'age', 'All terms']
        """
        with worded(**words):
            require_hazards(self._fitted)
            data = as_source(data)
            table = proportional_hazards_test(self._copies_with_data(data))
            return self._result(answers.of_terms(self._fitted, table), data)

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

        return Plots(self)

    @engine()
    def report(
        self,
        path: str | os.PathLike[str],
        data: Any = None,
        level: float = 0.95,
        *,
        method: IntervalMethod = "wald",
        **words: Unpack[Words],
    ) -> None:
        """Write one self-contained HTML page with the tables, tests and pictures.

        Args:
            path: The file.
            data: Held-out rows to measure the predictions on. A loaded model may be given its
                training rows instead, without which it has fewer tests and pictures.
            level: The coverage of the intervals.
            method: `"wald"`, or `"profile"` for profile-likelihood intervals.
            **words: The `language`, and `labels` for variables and levels.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.report("report.html")
        """
        with worded(**words):
            from surefit.results.report import report

            data = as_source(data)
            inputs = self._inputs(data)
            check_output(path, inputs)
            training, held_out = self._training_and_held_out(data)
            bounds = self._bounds(method, level, data if held_out is None else None)
            page = report(self._fitted, training, held_out, level, bounds)
            with writing(path, inputs) as draft:
                draft.write_text(page, encoding="utf-8")

    # Predictions against the response, and tariffs

    @engine()
    def evaluate(
        self,
        data: Any = None,
        *,
        unseen: Unseen = "error",
        level: float = 0.95,
        threshold: float = 0.5,
        **words: Unpack[Words],
    ) -> Evaluation:
        """Measure the predictions against the response.

        Args:
            data: Rows that have the response. By default they are the training rows.
            unseen: With `"nan"`, a row that the model cannot judge is left out without an error.
            level: The coverage of the AUC's interval, from `auc_lower` to `auc_upper`.
            threshold: For `accuracy` and `confusion`, the chance above which an event is predicted.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            An object with `nobs`, `deviance` and `rmse`, and but for least squares `gini`. A
            classifier also has `log_loss`, `accuracy`, `auc`, `brier`, `ks`, `confusion`,
            `calibration` and `roc`. Where the offsets do not tell what the exposure is, reading
            `gini` raises an error that asks for `exposure=`. A model with `Surv()` or `strata()`
            has `deviance` and `concordance`.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> round(fit.evaluate().auc, 3)
            0.916
        """
        with worded(**words):
            data = as_source(data)
            opened = unstacked(data)
            if isinstance(opened, Copies):
                rows = (self._rows_to_measure(copy, unseen) for copy in opened.sources)
                each = [evaluate(*x, unseen, level, threshold) for x in rows]
                evaluation = averaged(each, level)
            elif self._is_pooled_over(data):
                evaluation = evaluate_copies(self._copies_with_data(data), level, threshold)
            else:
                model, sample = self._rows_to_measure(opened, unseen)
                evaluation = evaluate(model, sample, unseen, level, threshold)
            tables: dict[str, Any] = {
                name: self._result(value, data)
                for name, value in vars(evaluation).items()
                if isinstance(value, pd.DataFrame)
            }
            evaluation = replace(evaluation, **tables)
            question = exposure_of(self._fitted.model.spec).question
            if question and evaluation.gini is not None and math.isnan(evaluation.gini):
                return WithoutGini(evaluation, question)
            return evaluation

    def thresholds(
        self,
        data: Any = None,
        at: float | Sequence[float] | None = None,
        *,
        unseen: Unseen = "error",
        **words: Unpack[Words],
    ) -> ResultTable:
        """Show what a classifier catches, and at what cost, at each cut-off.

        Args:
            data: Rows that have the response. By default they are the training rows.
            at: The thresholds. By default they flag about 1%, 2% and every 5% of the rows.
            unseen: As for `predict`. With `"nan"`, such rows are left out.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The columns `threshold`, `sensitivity`, `specificity`, `precision` and `flagged`. The
            last is the share of the rows whose predicted chance is above the threshold.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.thresholds(at=[0.2, 0.5])["sensitivity"].round(2).tolist()
            [0.96, 0.75]
        """
        with worded(**words):
            table = threshold_table(self.evaluate(data, unseen=unseen, **words), at)
            table.attrs["labels"] = dict.fromkeys(table.index, Label(""))
            return self._result(table, as_source(data))

    @engine()
    def weights_of_evidence(
        self, data: Any = None, *, unseen: Unseen = "error", **words: Unpack[Words]
    ) -> ResultTable:
        """Show how well each factor of a binomial model tells the classes apart, by itself.

        Args:
            data: Rows that have the response. By default they are the training rows.
            unseen: As for `predict`. With `"nan"`, such rows are left out.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            For each level or band, its `rows`, `events`, `rate`, `woe`, and its part `iv` of the
            factor's information value. The sums of those are in `attrs["information_values"]`.

        Example:
            >>> formula = "bad ~ cut(debt_ratio, auto=True)"
            >>> fit = surefit.fit(formula, "examples/loans.csv", family="binomial")
            >>> fit.weights_of_evidence()["woe"].is_monotonic_decreasing
            True
        """
        with worded(**words):
            data = as_source(data)
            model, rows = self._rows_to_measure(data, unseen)
            table = weights_of_evidence(rows, Experience.of(model, rows, unseen))
            return self._result(answers.with_event(self._fitted, table), data)

    @engine()
    def cross_validate(
        self,
        folds: int = 5,
        groups: str | None = None,
        *,
        seed: int = 0,
        level: float = 0.95,
        data: Any = None,
        **words: Unpack[Words],
    ) -> ResultTable:
        """Measure the predictions on held-out rows, by fitting again without each fold.

        Every learned step is repeated: knots, bands, fillings, strengths and `auto()`'s search.

        Args:
            folds: How many.
            groups: A column whose rows stay in one fold, such as the patient. By default it is the
                fit's clusters or matched sets, or its elastic net's `groups`, if it has any.
            seed: It decides which rows share a fold.
            level: The coverage of the intervals.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            A row for each of `evaluate`'s measures and for the `mean_deviance` of a row, with its
            `estimate`, `se`, `lower` and `upper`.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.cross_validate().loc["auc", "estimate"].round(2).item()
            0.92
        """
        with worded(**words), progress():
            if self._fitted.copies:
                raise FormulaError(
                    "Cross-validation is not offered for a pooled fit, since each fold would need "
                    "its own imputation. To predict, handle the gaps by fill() or auto()."
                )
            data = as_source(data)
            found = cross_validate(self._fitted, self._table(data), folds, groups, seed, level)
            return self._result(found, data)

    @engine()
    def importance(self, data: Any = None, **words: Unpack[Words]) -> ResultTable:
        """Measure each term's share of the prediction.

        Args:
            data: The training rows, which a loaded model without `auto()` needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            A row for each term, the largest first. `sd` is the standard deviation over the fitted
            rows of what it adds to the linear predictor, and `share` is its part of the sum of
            those variances. With `auto()` there is also each found term's `edf`.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.importance().round(2)
                       share    sd
            education    1.0  2.21
            age          0.0  0.12
        """
        with worded(**words):
            model, data = self._fitted.model, as_source(data)
            spreads = model.findings.spreads if model.findings else None
            spreads = spreads or mean_spreads(self._copies_with_data(data))
            return self._result(importance_frame(model, spreads), data)

    @engine()
    def actual_vs_expected(
        self,
        column: str | Sequence[str],
        data: Any = None,
        *,
        bins: int = 10,
        breaks: Sequence[float] | Mapping[str, Sequence[float]] | None = None,
        unseen: Unseen = "error",
        **words: Unpack[Words],
    ) -> ResultTable:
        """Total the response and its predictions in the groups that a column makes.

        Args:
            column: Any column of the data, in the model or not, or a list of two.
            data: Rows that have the response. By default they are the training rows.
            bins: Into how many bands of equal exposure a number with many values is cut.
            breaks: Or where to cut it, as in `cut`. For two columns, give them by name.
            unseen: As for `predict`. With `"nan"`, such rows are left out.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            For each group, `exposure`, `actual`, `expected`, those two as rates, and their `ratio`.

        Example:
            >>> motor = {"data": "examples/motor.csv", "family": "poisson", "exposure": "years"}
            >>> fit = surefit.fit("claims ~ cut(age, [25, 60]) + use", **motor)
            >>> fit.actual_vs_expected("use")["ratio"].round(2).tolist()
            [1.0, 1.0]
        """
        with worded(**words):
            data = as_source(data)
            rows, found = self._measured(data, unseen, names := names_of(column))
            table = experience.by_columns(found, rows, names, bins, breaks)
            return self._result(answers.of_experience(self._fitted, table), data)

    @engine()
    def lift(
        self,
        data: Any = None,
        *,
        against: "Fit | Premium | str | None" = None,
        against_as: ColumnInForce | None = None,
        bins: int = 10,
        unseen: Unseen = "error",
        **words: Unpack[Words],
    ) -> ResultTable:
        """Sort the rows by their predicted rate, and total them in bins of equal exposure.

        Args:
            data: Rows that have the response. By default they are the training rows.
            against: For a double lift, another fit, or the column of a premium or a score in force.
            against_as: What that column is: each row's `"amount"`, a `"rate"` or a `"score"`.
                The rows are then sorted by the ratio of this fit's prediction to that one's.
            bins: How many bins.
            unseen: As for `predict`. With `"nan"`, such rows are left out.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The columns of `actual_vs_expected`, and for a double lift also `other_rate`.

        Example:
            >>> motor = {"data": "examples/motor.csv", "family": "poisson", "exposure": "years"}
            >>> fit = surefit.fit("claims ~ cut(age, [25, 60]) + use", **motor)
            >>> fit.lift(bins=3)["expected_rate"].is_monotonic_increasing
            True
        """
        with worded(**words):
            data = as_source(data)
            table = lift_table(
                self._fitted, self._measured, data, against, against_as, bins, unseen
            )
            return self._result(table, data)

    @engine()
    def rating_table(
        self,
        data: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        base_score: float = Points.base_score,
        base_odds: float = Points.base_odds,
        double_odds: float = Points.double_odds,
        whole_points: bool = False,
        level: float = 0.95,
        **words: Unpack[Words],
    ) -> ResultTable:
        """Set the model out as a base rate and relativities, which multiply to its predictions.

        Args:
            data: The training rows. Without them, a loaded model's table has no totals.
            at: The values at which to list some numbers. By default, those that occur.
            base_score: For a logistic model, the score that stands for `base_odds`.
            base_odds: The odds against the event at that score.
            double_odds: The points that double those odds.
            whole_points: Whether to round the base's points and each term's.
            level: The coverage of the intervals.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            A row for the base, and for each factor's levels, with `exposure`, `actual`, `expected`,
            the `relativity` from `lower` to `upper`, and whether the cell is `thin`. A logistic
            model also has `points`. Saved as .xlsx, it is a workbook that prices a policy.

        Example:
            >>> motor = {"data": "examples/motor.csv", "family": "poisson", "exposure": "years"}
            >>> fit = surefit.fit("claims ~ cut(age, [25, 60]) + use", **motor)
            >>> fit.rating_table().save("tariff.xlsx")
        """
        with worded(**words):
            require_rating_table(self._fitted.model)
            points = self._points(
                base_score=base_score,
                base_odds=base_odds,
                double_odds=double_odds,
                whole_points=whole_points,
            )
            data, rows, found = as_source(data), None, None
            if data is not None or self._data is not None:
                rows = self._with_data(data)
                found = Experience.of(self._fitted.model, rows.whole, "nan")
            source = self._rating_source(rows.whole if rows else None, rows, self._fitted.model)
            table = Tariff([source], found, at or {}, points).table(level)
            return self._result(answers.with_event(self._fitted, table), data)

    @engine()
    def reasons(
        self,
        new: Any = None,
        top: int = 4,
        *,
        unseen: Unseen = "error",
        data: Any = None,
        **words: Unpack[Words],
    ) -> ResultTable:
        """Name the variables that cost each row most, as against the average training row.

        Args:
            new: The rows to explain. By default they are the training rows.
            top: How many reasons.
            unseen: As for `predict`.
            data: The training rows, which only a model saved without their sketch needs.
            **words: The `labels` for variables, such as the wording of a letter.

        Returns:
            The columns `reason_1`, `reason_2` and so on. A reason raises the predicted chance or
            mean. Where a row has no more of those, or no prediction, there is None.

        Example:
            >>> formula = "bad ~ debt_ratio + late_payments + purpose"
            >>> fit = surefit.fit(formula, "examples/loans.csv", family="binomial")
            >>> row = {"debt_ratio": 0.7, "late_payments": 1, "purpose": "home"}
            >>> fit.reasons(row, top=3).iloc[0].tolist()
            ['debt_ratio', 'late_payments', None]
        """
        with worded(**words):
            request, new = self._reasons_request(top, unseen, data), as_source(new)
            found = request.answer(self._checked_table(new), {})
            return self._rows_result(found, new) if isinstance(found, pd.DataFrame) else found

    def _reasons_request(self, top: int, unseen: str, data: Any = None) -> PredictionRequest:
        request, model = self._request("terms", None, 0.95, unseen), self._fitted.model.in_use
        reasons = Reasons.of(model.spec, self._sketch(data), top)
        return replace(request, model=without_exposure(model), reasons=reasons)

    @engine()
    def drift(self, new: Any, *, data: Any = None, **words: Unpack[Words]) -> ResultTable:
        """Measure how far some rows have moved from the training rows. They need no response.

        Args:
            new: The rows to compare.
            data: The training rows, which only a model saved without their sketch needs.
            **words: The `language`, and `labels` for variables.

        Returns:
            For each variable, the population stability index `psi`, and the shares of the new rows
            that are `missing`, `out_of_range` or have `new_levels`. The index of the predictions
            is in `attrs["prediction_psi"]`.

        Example:
            >>> fit = surefit.fit("bad ~ age + debt_ratio", "examples/loans.csv", family="binomial")
            >>> fit.drift("examples/loans_next.csv")["psi"].idxmax()
            'debt_ratio'
        """
        with worded(**words):
            new = as_source(new)
            if new is None:
                raise FormulaError("Drift compares new rows with the training rows. Give some.")
            return self._rows_result(drift(self._fitted, self._sketch(data), self._table(new)), new)

    # What the methods share

    @property
    def _names(self) -> list[str]:
        return self._fitted.model.spec.names

    def _request(
        self,
        kind: str,
        interval: str | None,
        level: float,
        unseen: str,
        times: Any = None,
        scale: Scale | None = None,
    ) -> PredictionRequest:
        if interval and not self._fitted.penalty.has_standard_errors:
            require_optimum(self._fitted, "An interval")
        times = () if times is None else tuple(checked_times(times, "times"))
        request = PredictionRequest(
            self._fitted.model, self.dispersion, kind, interval, level, unseen, times=times
        )
        if points := self._scale(kind, scale or {}):
            request = replace(request, points=points)
        return (
            replace(request, hazards=self._hazards(np.array(times), bool(interval)))
            if times
            else request
        )

    def _result(self, frame: pd.DataFrame, data: Any = None) -> ResultTable:
        """Return a table about the fit, whose exports carry the fit's cautions."""
        table = ResultTable.of(frame, self._inputs(data))
        table.attrs["cautions"] = cautions(self._fitted)
        return table

    def _rows_result(self, frame: pd.DataFrame, data: Any) -> ResultTable:
        return ResultTable.of(frame, self._inputs(data))

    def _series(self, values: Floats, name: str) -> "pd.Series[float]":
        return named_series(values, self._names, name)
