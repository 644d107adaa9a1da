"""The part of a `Fit` that measures its predictions, and sets it out as a tariff."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

import pandas as pd

from surefit.analysis import experience
from surefit.analysis.evaluation import Evaluation, evaluate, new_rows
from surefit.analysis.experience import Experience
from surefit.analysis.fit_with_data import FitWithData
from surefit.analysis.rating import Points, rating_table
from surefit.engine.scope import once
from surefit.engine.threads import engine
from surefit.errors import FormulaError
from surefit.formula.frame import UnseenLevels
from surefit.io.sources import as_source
from surefit.model.model import Model
from surefit.model.origin import OtherRows, training_sample
from surefit.model_frame.exposure import exposure_of
from surefit.model_frame.frame import ModelFrame
from surefit.options import Unseen
from surefit.results import answers
from surefit.results.core import Core
from surefit.results.result_table import ResultTable


class _WithoutGini(Evaluation):
    """Every measure but the Gini coefficient, which raises the question that stands in its way."""

    _question: str

    def __init__(self, evaluation: Evaluation, question: str) -> None:
        vars(self).update(vars(evaluation), gini=None, _question=question)

    def __getattribute__(self, name: str) -> Any:
        if name == "gini":
            raise FormulaError(self._question)
        return super().__getattribute__(name)

    def __repr__(self) -> str:
        return f"{self._rest()!r}\nThere is no Gini coefficient. {self._question}"

    def scalars(self) -> dict[str, float]:
        return self._rest().scalars()

    def _rest(self) -> Evaluation:
        return Evaluation(**{x.name: vars(self)[x.name] for x in fields(Evaluation)})


class Validating(Core):
    """The methods of `Fit` that compare its predictions with the response."""

    __slots__ = ()

    @engine()
    def evaluate(self, data: Any = None, *, unseen: Unseen = "error") -> Evaluation:
        """Measure the predictions against the response.

        Args:
            data: Rows that have the response. By default they are the training rows.
            unseen: With `"nan"`, a row that the model cannot judge is left out without an error.

        Returns:
            An object with `nobs`, `deviance` and `rmse`, and but for least squares `gini`. A
            classifier also has `log_loss`, `accuracy`, `auc`, `brier`, `ks`, `confusion`,
            `calibration` and `roc`. Where the offsets do not tell what the exposure is, reading
            `gini` raises an error that asks for `exposure=`.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> round(fit.evaluate().auc, 3)
            0.916
        """
        data = as_source(data)
        model, rows = self._rows_to_measure(data, unseen)
        evaluation = evaluate(model, rows, unseen)
        tables: dict[str, Any] = {
            name: self._result(value, data)
            for name, value in vars(evaluation).items()
            if isinstance(value, pd.DataFrame)
        }
        evaluation = replace(evaluation, **tables)
        question = exposure_of(model.spec).question
        if question and evaluation.gini is not None and math.isnan(evaluation.gini):
            return _WithoutGini(evaluation, question)
        return evaluation

    @engine()
    def actual_vs_expected(
        self, column: str, data: Any = None, *, bins: int = 10, unseen: Unseen = "error"
    ) -> ResultTable:
        """Total the response and its predictions in the groups that a column makes.

        Args:
            column: Any column of the data, in the model or not.
            data: Rows that have the response. By default they are the training rows.
            bins: Into how many bands of equal exposure a number with many values is cut.
            unseen: As for `predict`. With `"nan"`, such rows are left out.

        Returns:
            For each group, `exposure`, `actual`, `expected`, those two as rates, and their `ratio`.

        Example:
            >>> motor = {"data": "examples/motor.csv", "family": "poisson", "exposure": "years"}
            >>> fit = surefit.fit("claims ~ cut(age, [25, 60]) + use", **motor)
            >>> fit.actual_vs_expected("use")["ratio"].round(2).tolist()
            [1.0, 1.0]
        """
        exposure_of(self._fitted.model.spec).require_known()
        data = as_source(data)
        model, rows = self._rows_to_measure(data, unseen, [column])
        table = experience.by_column(Experience.of(model, rows, unseen), rows, column, bins)
        return self._result(answers.of_experience(self._fitted, table), data)

    @engine()
    def lift(
        self,
        data: Any = None,
        *,
        against: "Validating | None" = None,
        bins: int = 10,
        unseen: Unseen = "error",
    ) -> ResultTable:
        """Sort the rows by their predicted rate, and total them in bins of equal exposure.

        Args:
            data: Rows that have the response. By default they are the training rows.
            against: Another fit, for a double lift. The rows are then sorted by the ratio of this
                fit's prediction to that one's.
            bins: How many bins.
            unseen: As for `predict`. With `"nan"`, such rows are left out.

        Returns:
            The columns of `actual_vs_expected`, and for a double lift also `other_rate`.

        Example:
            >>> motor = {"data": "examples/motor.csv", "family": "poisson", "exposure": "years"}
            >>> fit = surefit.fit("claims ~ cut(age, [25, 60]) + use", **motor)
            >>> fit.lift(bins=3)["expected_rate"].is_monotonic_increasing
            True
        """
        if not isinstance(against, Validating | None):
            raise FormulaError("against= takes another fit.")
        data = as_source(data)
        own = self._experience(data, unseen)
        other = None if against is None else against._experience(data, unseen)
        table = experience.lift(own, bins, other)
        return self._result(answers.of_experience(self._fitted, table), data)

    @engine()
    def rating_table(
        self,
        data: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        base_score: float = 600,
        base_odds: float = 50,
        double_odds: float = 20,
    ) -> ResultTable:
        """Set the model out as a base rate and relativities, which multiply to its predictions.

        Args:
            data: The training rows, which a loaded model needs.
            at: The values at which to list some numbers. By default, those that occur.
            base_score: For a logistic model, the score that stands for `base_odds`.
            base_odds: The odds against the event at that score.
            double_odds: The points that double those odds.

        Returns:
            A row for the base, and for each factor's levels, with `exposure`, `actual`, `expected`
            and `relativity`. A logistic model also has `points`.

        Example:
            >>> motor = {"data": "examples/motor.csv", "family": "poisson", "exposure": "years"}
            >>> fit = surefit.fit("claims ~ cut(age, [25, 60]) + use", **motor)
            >>> fit.rating_table().save("tariff.xlsx")
        """
        points = Points(base_score, base_odds, double_odds)
        data = as_source(data)
        return self._result(rating_table(self._with_data(data), at or {}, points), data)

    def _experience(self, data: Any, unseen: str) -> Experience:
        exposure_of(self._fitted.model.spec).require_known()
        model, rows = self._rows_to_measure(data, unseen)
        return Experience.of(model, rows, unseen)

    def _rows_to_measure(
        self, data: Any, unseen: str, further: Sequence[str] = ()
    ) -> tuple[Model, ModelFrame]:
        """Return `data` or else the training rows, with as much of the model as they need."""
        model = self._fitted.model
        if data is None and not model.absorbed:
            return model, self._with_data(None, further).whole
        table = self._checked_table(data)
        table.resolve_all(further)
        model = model.needed_for(table)
        return model, new_rows(model, table, unseen, further)

    def _with_data(self, data: Any, further: Sequence[str] = ()) -> FitWithData:
        """Prepare the training rows again, with any `further` columns beside the model's own."""

        def make() -> FitWithData:
            table = self._table(data)
            table.resolve_all(further)
            return FitWithData(self._fitted, *training_sample(self._fitted, table, further))

        return once(self, make) if data is None and not further else make()

    def _training_and_held_out(self, data: Any) -> tuple[FitWithData | None, ModelFrame | None]:
        """Return the training rows and the held-out rows, each None if it is not at hand.

        `data` counts as held out unless it proves to be the training rows.
        """
        if data is None:
            return self._with_data(None), None
        with suppress(OtherRows, UnseenLevels):
            table = self._table(data)
            if all(table.has(name) for name in self._fitted.model.spec.extras.beside({})):
                return self._with_data(data), None
        training = None if self._data is None else self._with_data(None)
        return training, new_rows(self._fitted.model, self._table(data), "nan")
