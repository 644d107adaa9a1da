"""The part of a `Fit` that measures its predictions, and sets it out as a tariff."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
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
from surefit.model_frame.frame import ModelFrame
from surefit.options import Unseen
from surefit.results import answers
from surefit.results.core import Core
from surefit.results.result_table import ResultTable


class Validating(Core):
    """See `Fit`."""

    __slots__ = ()

    @engine()
    def evaluate(self, data: Any = None, *, unseen: Unseen = "error") -> Evaluation:
        """Measure the predictions against the response.

        Args:
            data: Rows that have the response. By default they are the training rows.
            unseen: With `"nan"`, a row that the model cannot judge is left out, and is not an
                error.

        Returns:
            An object with `nobs`, `deviance` and `rmse`, and but for least squares `gini`. A
            classifier also has `log_loss`, `accuracy`, `auc`, `brier`, `ks`, `confusion`,
            `calibration` and `roc`.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> round(fit.evaluate().auc, 3)
            0.916
        """
        model, rows = self._rows_to_measure(data := as_source(data), unseen)
        found = evaluate(model, rows, unseen)
        frames = {name: x for name, x in vars(found).items() if isinstance(x, pd.DataFrame)}
        return replace(found, **{name: self._result(x, data) for name, x in frames.items()})  # type: ignore[arg-type]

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
        model, rows = self._rows_to_measure(data := as_source(data), unseen, [column])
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
        data, fits = as_source(data), [self, *filter(None, [against])]
        own, *other = (Experience.of(*x._rows_to_measure(data, unseen), unseen) for x in fits)
        table = experience.lift(own, bins, next(iter(other), None))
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
        return self._result(
            rating_table(self._with_data(data := as_source(data)), at or {}, points), data
        )

    def _rows_to_measure(
        self, data: Any, unseen: str, further: Sequence[str] = ()
    ) -> tuple[Model, ModelFrame]:
        model = self._fitted.model
        if data is None and not model.absorbed:
            return model, self._with_data(None, further).whole
        (table := self._checked_table(data)).resolve_all(further)
        return (model := model.needed_for(table)), new_rows(model, table, unseen, further)

    def _with_data(self, data: Any, further: Sequence[str] = ()) -> FitWithData:
        """`further` names columns to read beside the model's own."""

        def make() -> FitWithData:
            table = self._table(data)
            table.resolve_all(further)
            return FitWithData(self._fitted, *training_sample(self._fitted, table, further))

        return once(self, make) if data is None and not further else make()

    def _training_and_held_out(self, data: Any) -> tuple[FitWithData | None, ModelFrame | None]:
        """Tell which of the two `data` is. The training rows are None if they are not at hand."""
        if data is None:
            return self._with_data(None), None
        with suppress(OtherRows, UnseenLevels):
            if all(map(self._table(data).has, self._fitted.model.spec.extras.beside({}))):
                return self._with_data(data), None
        training = None if self._data is None else self._with_data(None)
        return training, new_rows(self._fitted.model, self._table(data), "nan")
