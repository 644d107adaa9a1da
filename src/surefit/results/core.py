"""The half of a `Fit` that needs no training rows: estimates, predictions and exports."""

import os
from typing import Any, Generic, Literal, NoReturn, Self, TypeVar, get_args, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.analysis.fit_with_data import require_optimum
from surefit.arrays import Floats
from surefit.engine.device import require_torch
from surefit.engine.threads import engine
from surefit.errors import DataError
from surefit.families import Family
from surefit.io import Level, Table, as_table
from surefit.io.scan import Scan
from surefit.io.sources import as_source
from surefit.model.fitted import Fitted
from surefit.model.origin import training_sample
from surefit.model.scoring import PredictionRequest, design_frame, supplied_columns
from surefit.model.withholding import handed_on
from surefit.model_frame.segment_rows import training_table
from surefit.options import DialectName, IntervalKind, PredictionKind, Unseen
from surefit.outputs import writing
from surefit.results.cautions import cautions
from surefit.results.components import correlations, smooth_table, standard_deviations
from surefit.results.frames import path_frames
from surefit.results.record import record
from surefit.results.result_table import ResultTable, named_series
from surefit.results.saved.write import to_text
from surefit.results.sql import to_sql
from surefit.results.summary import Summary, summarise
from surefit.solvers.certificate import Certificate
from surefit.solvers.loss import Progress

T = TypeVar("T")


class _Scalar(Generic[T]):
    """A statistic by its public name, or None where it does not apply."""

    def __init__(self, meaning: str) -> None:
        self.__doc__ = meaning

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, fit: "Core", owner: type) -> T:
        return self if fit is None else fit._fitted.scalars().get(self.name)  # type: ignore[return-value]


class Core:
    """The attributes and methods of `Fit` that need only the fitted model."""

    __slots__ = ("_data", "_fitted", "_model_file")
    _fitted: Fitted
    _data: Any
    _model_file: str | None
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
    f_statistic = _Scalar[float | None]("For least squares, F against the null model.")
    f_p_value = _Scalar[float | None]("The p-value of that F statistic.")

    def __init__(self, fitted: Fitted, data: Any = None, model_file: str | None = None) -> None:
        object.__setattr__(self, "_fitted", fitted)
        object.__setattr__(self, "_data", data)
        object.__setattr__(self, "_model_file", model_file)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A Fit cannot be changed. Fit again instead.")

    def __reduce__(self) -> tuple[type, tuple[Fitted]]:
        return type(self), (handed_on(self._fitted),)  # a pickle must not carry off training rows

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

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

    def summary(self) -> Summary:
        """Return the text that `print(fit)` shows.

        Returns:
            A string, which a notebook shows as a table.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.summary().splitlines()[0]
            'Linear regression (gaussian family, identity link)'
        """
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
    ) -> Any:
        """Return one prediction for each row of `data`, in order; by default, the training rows.

        Args:
            data: Columns are matched by name. A row with a missing predictor gets NaN.
            kind: `"mean"`, `"link"`, or `"class"` for the likeliest class.
            interval: `"confidence"` or `"prediction"`. The second is for a new response.
            level: The interval's coverage.
            unseen: With `"nan"`, a row that the model cannot judge, such as one with a new level,
                gets NaN and is not an error. With `"reference"`, a new level is scored as the
                reference level.
            offset: A number or an array, in place of the model's offset column.
            exposure: The same for its exposure column.

        Returns:
            An array, with a column for each class if there are several. With an interval, a
            DataFrame with the columns `prediction`, `lower` and `upper`. For a Dask frame, a lazy
            series or frame.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.predict({"age": [30, 60], "party": ["Democrat", "Republican"]}).round(3)
            array([0.029, 0.911])
        """
        is_plain = kind in ("mean", "link") and interval is None and offset is None
        if type(data) is dict and is_plain and unseen in get_args(Unseen):
            prediction = self._predict_one_row(data, kind, exposure)
            if prediction is not None:
                return prediction
        request = self._request(kind, interval, level, unseen)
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
                give away their rows' responses. Without them those rows get no prediction.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.save("model.json")
            >>> surefit.load("model.json").coef.equals(fit.coef)
            True
        """
        with writing(path, files_of(self._data)) as draft:
            text = to_text(self._fitted, all_levels)
            draft.write_text(text, encoding="utf-8", errors="backslashreplace")

    def to_sql(
        self,
        dialect: DialectName = "duckdb",
        *,
        unseen: Literal["nan", "reference"] = "nan",
        all_levels: bool = False,
    ) -> str:
        """Write the predicted mean as one SQL expression.

        Args:
            dialect: The database that will run it.
            unseen: Whether a new level gives NULL, or is scored as the reference level.
            all_levels: Whether to keep the absorbed levels that were set aside, as in `save`.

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
        return to_sql(self._fitted.model.in_use, dialect, unseen, all_levels)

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

    @property
    def _names(self) -> list[str]:
        return self._fitted.model.spec.names

    def _request(
        self, kind: str, interval: str | None, level: float, unseen: str
    ) -> PredictionRequest:
        if interval and not self._fitted.penalty.has_standard_errors:
            require_optimum(self._fitted, "An interval")
        return PredictionRequest(self._fitted.model, self.dispersion, kind, interval, level, unseen)

    def _inputs(self, data: Any = None) -> list[str]:
        """Return the files that no export may replace."""
        return [*files_of(self._data), *files_of(data), *filter(None, [self._model_file])]

    def _result(self, frame: pd.DataFrame, data: Any = None) -> ResultTable:
        """Return a table about the fit, whose exports carry the fit's cautions."""
        table = ResultTable.of(frame, self._inputs(data))
        table.attrs["cautions"] = cautions(self._fitted)
        return table

    def _rows_result(self, frame: pd.DataFrame, data: Any) -> ResultTable:
        return ResultTable.of(frame, self._inputs(data))

    def _series(self, values: Floats, name: str) -> "pd.Series[float]":
        return named_series(values, self._names, name)

    def _table(self, data: Any) -> Table:
        if data is None and self._data is None:
            raise DataError("This fit has no reference to its training rows. Pass them as data=.")
        table = as_table(self._data if data is None else data)
        spec = self._fitted.model.spec
        if spec.is_of_all_columns and not spec.design.is_numbered:
            return table.by_position(spec.design.variables)
        return table

    def _checked_table(self, data: Any) -> Table:
        """Return new rows, or else the training rows if they have not changed."""
        if data is None:
            training_sample(self._fitted, self._table(None))
            return training_table(self._fitted.model.spec, self._table(None))
        return self._table(data)


def files_of(data: Any) -> list[str]:
    source = getattr(data, "scan", data)  # files on a cluster come as a table
    return source.inputs if isinstance(source, Scan) else []
