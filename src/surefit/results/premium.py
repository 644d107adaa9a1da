"""What `frequency * severity` returns."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd

from surefit.analysis import experience
from surefit.analysis.book import Book, Paid, PremiumEvaluation
from surefit.analysis.experience import Experience
from surefit.analysis.rating import Tariff
from surefit.analysis.scenarios import names_of
from surefit.analysis.sketching import sketched
from surefit.engine.threads import engine
from surefit.errors import DataError, FormulaError, count, option, quote
from surefit.io import Role
from surefit.io.completed import Gathered
from surefit.io.sources import as_source, files_of
from surefit.model.model import Model
from surefit.model.points import Points
from surefit.model.premium import PremiumRequest, is_count, per_claim, require_amounts
from surefit.model.scoring import supplied_columns
from surefit.model_frame.frame import ModelFrame
from surefit.options import ColumnInForce, DialectName, Unseen
from surefit.outputs import writing
from surefit.results import answers
from surefit.results.cautions import Caution, cautions
from surefit.results.fit_rows import FitRows
from surefit.results.lift import lift_table
from surefit.results.result_table import ResultTable
from surefit.results.saved.write import premium_text
from surefit.results.sql import product_to_sql
from surefit.results.text import printable
from surefit.wording import Words, say, some_of, worded


@dataclass(frozen=True, eq=False, repr=False)
class Premium:
    """A frequency times a severity for one claim, times any loading. Multiplying fits makes one.

    Methods that take `data` use the frequency's training rows by default. Those that measure it
    find the amounts paid from the severity's response, unless `paid` names a column of totals.

    Example:
        >>> motor = {"data": "examples/motor.csv", "link": "log"}
        >>> frequency = surefit.fit("claims ~ age", **motor, family="poisson", exposure="years")
        >>> severity = surefit.fit("cost ~ 1", **motor, family="gamma", exposure="claims")
        >>> premium = 1.25 * frequency * severity
        >>> premium.predict({"age": 30, "years": 1}).round().tolist()
        [301.0]
    """

    fits: tuple[Any, ...]
    """The frequency, and then the severity. A model of the whole cost stands alone."""
    loading: float = 1.0
    _file: str | None = None
    __array_ufunc__ = None

    def __post_init__(self) -> None:
        if not 0 < self.loading < math.inf:
            raise FormulaError(f"A loading is a positive number, and not {quote(self.loading)}.")
        if len(self.fits) > 2:
            raise FormulaError("A premium is of two models: one frequency and one severity.")
        for model in self._models:
            require_amounts(model.spec)

    def __mul__(self, other: Any) -> "Premium":
        if isinstance(other, Real) and not isinstance(other, bool):
            return replace(self, loading=self.loading * float(other))
        if not isinstance(
            other := Premium((other,)) if isinstance(other, FitRows) else other, Premium
        ):
            return NotImplemented
        fits = sorted(self.fits + other.fits, key=lambda x: not is_count(x._fitted.model.spec))
        return Premium(tuple(fits), self.loading * other.loading)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Premium":
        return self * (1 / divisor) if isinstance(divisor, Real) else NotImplemented

    def __repr__(self) -> str:
        lines = [say("{}: {}", name, fit.formula) for name, fit in self._named.items()]
        lines.append(say("{}: {}", say("Loading"), f"{self.loading:.6g}"))
        return "\n".join(map(printable, [*lines, *(x.text for x in self._cautions())]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Premium, (self.fits, self.loading)

    def predict(
        self,
        data: Any = None,
        *,
        interval: Literal["confidence"] | None = None,
        level: float = 0.95,
        unseen: Unseen = "error",
        exposure: Any = None,
    ) -> Any:
        """Return each row's premium for its exposure.

        Args:
            data: The policies. They need no claims.
            interval: `"confidence"`, for the error of the two models' estimates.
            level: Its coverage.
            unseen: As for `Fit.predict`.
            exposure: A number or an array, in place of the frequency's exposure column.

        Returns:
            An array, or with an interval a DataFrame.

        Example:
            >>> premium = surefit.load("examples/premium.json")
            >>> premium.predict({"age": [30, 60]}, exposure=1).round().tolist()
            [301.0, 230.0]
        """
        request, data = self._request("mean", interval, level, unseen), as_source(data)
        with engine():
            found = request.answer(
                self.fits[0]._checked_table(data), supplied_columns(None, exposure)
            )
        return (
            ResultTable.of(found, self._inputs(data)) if isinstance(found, pd.DataFrame) else found
        )

    @engine()
    def rebased(
        self,
        total: float | None = None,
        data: Any = None,
        *,
        paid: str | None = None,
        unseen: Unseen = "error",
    ) -> "Premium":
        """Change the loading so that the premiums of a book add up to a total.

        Args:
            total: The target. By default it is the amount paid.
            data: The book. Its rows count by any weights.
            paid: Without a target, the column of each row's total cost.
            unseen: With `"nan"`, the total is for just the rows that get a premium.

        Returns:
            A new `Premium`, with the same relativities.

        Example:
            >>> premium = surefit.load("examples/premium.json")
            >>> book = "examples/motor.csv"
            >>> round(premium.rebased(3e6, book).predict(book).sum())
            3000000
        """
        if total is None:
            return self * self.evaluate(data, paid=paid, unseen=unseen).ratio
        if not (isinstance(total, Real) and 0 < total < math.inf):
            raise FormulaError(f"The total is a positive number, and not {quote(total)}.")
        frequency, extras = self.fits[0], self._models[0].spec.extras
        table = Gathered(frequency._table_to_measure(as_source(data)))
        premiums = self.predict(table, unseen=unseen)
        sizes = dict.fromkeys(filter(None, [extras.weights, extras.trials]), Role.NUMBER)
        for column in table.read(sizes).values():
            premiums = premiums * getattr(column, "values", math.nan)
        if unseen != "nan" and (lacking := int(np.isnan(premiums).sum())):
            raise DataError(
                f"A gap leaves {count(lacking, 'row')} of the book without a premium, so the whole "
                f"total would fall on the others. Use fill() in the formulas, or pass "
                f"{option('unseen', 'nan')} if the total is for just the others."
            )
        if not (now := np.nansum(premiums)) > 0:
            raise DataError("No row of that book has a premium.")
        return self * (total / now)

    @engine()
    def evaluate(
        self, data: Any = None, *, paid: str | None = None, unseen: Unseen = "error"
    ) -> PremiumEvaluation:
        """Measure the premiums against the amounts paid.

        Args:
            data: Rows that have the claims and their cost.
            paid: The column of each row's total cost.
            unseen: As for `Fit.evaluate`.

        Returns:
            An object with `nobs`, `exposure`, `actual`, `expected`, `ratio`, `rmse` and `gini`.

        Example:
            >>> premium = surefit.load("examples/premium.json")
            >>> round(premium.evaluate("examples/motor.csv").ratio, 2)
            0.8
        """
        return self._book(as_source(data), unseen, [], paid).evaluation()

    @engine()
    def lift(
        self,
        data: Any = None,
        *,
        against: Any = None,
        against_as: ColumnInForce | None = None,
        bins: int = 10,
        paid: str | None = None,
        unseen: Unseen = "error",
        **words: Unpack[Words],
    ) -> ResultTable:
        """Total the amounts paid and the premiums in bins of equal exposure, as `Fit.lift` does.

        Args:
            data: Rows that have the claims and their cost.
            against: Another premium or fit, or the column of the premium in force.
            against_as: What that column is: each row's `"amount"`, a `"rate"` or a `"score"`.
            bins: How many bins.
            paid: The column of each row's total cost.
            unseen: As for `Fit.lift`.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The table of `Fit.lift`.

        Example:
            >>> premium = surefit.load("examples/premium.json")
            >>> premium.lift("examples/motor.csv", bins=2)["expected_rate"].round().tolist()
            [237.0, 291.0]
        """
        with worded(**words):
            data, measure = as_source(data), partial(self._measured, paid=paid)
            table = lift_table(
                self.fits[0]._fitted, measure, data, against, against_as, bins, unseen
            )
            return self._result(table, data)

    @engine()
    def actual_vs_expected(
        self,
        column: str | Sequence[str],
        data: Any = None,
        *,
        bins: int = 10,
        breaks: Sequence[float] | Mapping[str, Sequence[float]] | None = None,
        paid: str | None = None,
        unseen: Unseen = "error",
        **words: Unpack[Words],
    ) -> ResultTable:
        """Total the amounts paid and the premiums by a column, as `Fit.actual_vs_expected` does.

        Args:
            column: Any column of the data, or a list of two.
            data: Rows that have the claims and their cost.
            bins: Into how many bands a number with many values is cut.
            breaks: Or where to cut it.
            paid: The column of each row's total cost.
            unseen: As for `Fit.predict`.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The table of `Fit.actual_vs_expected`.

        Example:
            >>> premium = surefit.load("examples/premium.json")
            >>> list(premium.actual_vs_expected("use", "examples/motor.csv").index)
            ['business', 'private', '(missing)']
        """
        with worded(**words):
            data, names = as_source(data), names_of(column)
            rows, found = self._measured(data, unseen, names, paid)
            table = experience.by_columns(found, rows, names, bins, breaks)
            return self._result(answers.of_experience(self.fits[0]._fitted, table), data)

    @engine()
    def rating_table(
        self,
        data: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        paid: str | None = None,
        **words: Unpack[Words],
    ) -> ResultTable:
        """Set the premium out as a base rate and relativities.

        Args:
            data: A book for the totals, with the claims and their cost. It may be left out.
            at: The values at which to list some numbers.
            level: The coverage of the intervals.
            paid: The column of each row's total cost.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The table of `Fit.rating_table`, with each relativity's `frequency` and `severity`.

        Example:
            >>> premium = surefit.load("examples/premium.json")
            >>> premium.rating_table().save("tariff.xlsx")
        """
        with worded(**words):
            data, book = as_source(data), None
            for model in self._models:
                if model.spec.likelihood.link.name != "log":
                    raise FormulaError(
                        f"A premium's rating table needs {option('link', 'log')} in both models."
                    )
            if data is not None or self.fits[0]._data is not None:
                book = self._book(data, "nan", [], paid)
            samples = book.samples if book else [None] * len(self.fits)
            parts = zip(self.fits, self._models, samples, strict=True)
            sources = [fit._rating_source(rows, None, model) for fit, model, rows in parts]
            tariff = Tariff(sources, book.experience if book else None, at or {}, Points())
            return self._result(tariff.table(level, self.loading), data)

    def drift(self, new: Any, **words: Unpack[Words]) -> ResultTable:
        """Compare some policies with the training rows, as `Fit.drift` does.

        Args:
            new: The policies.
            **words: The `language`, and `labels` for variables.

        Returns:
            A row for each variable. The index of the predictions is the frequency's.

        Example:
            >>> premium = surefit.load("examples/premium.json")
            >>> bool(premium.drift("examples/motor_next.csv").loc["age", "psi"] < 0.1)
            True
        """
        new = as_source(new)
        first, *others = (
            x.drift(new, **words)
            for x in self.fits
            if x is self.fits[0] or x._fitted.model.spec.design.roles
        )
        added = [own[~own.index.isin(first.index)] for own in others]
        table = ResultTable.of(pd.concat([first, *added]), self._inputs(new))
        table.attrs = first.attrs | {
            "labels": {x: y for z in (*others, first) for x, y in z.attrs["labels"].items()}
        }
        with worded(**words):
            notes = [say("Those predictions are the frequency's.")] * len(self.fits[1:])
            if names := [name for own in added for name in own.index]:
                notes.append(say("{} is compared with the severity's own rows.", some_of(names)))
        table.attrs["notes"] = [*first.attrs["notes"][:2], *notes, *first.attrs["notes"][2:]]
        return table

    @property
    def plot(self) -> Any:
        """The pictures `plot.lift()` and `plot.actual_vs_expected()`, as a fit has them."""
        from surefit.results.plots import PremiumPlots

        return PremiumPlots(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write both models and the loading as one JSON file, for `surefit.load`.

        Args:
            path: The file.

        Example:
            >>> premium = surefit.load("examples/premium.json")
            >>> premium.save("premium.json")
            >>> surefit.load("premium.json").loading
            1.25
        """
        inputs = [name for fit in self.fits for name in (*files_of(fit._data), *fit._model_files)]
        with writing(path, inputs) as draft:
            text = premium_text([fit._fitted for fit in self.fits], self.loading)
            draft.write_text(text, encoding="utf-8", errors="backslashreplace")

    def to_sql(
        self,
        dialect: DialectName = "duckdb",
        *,
        unseen: Literal["nan", "reference"] = "nan",
        exposure: float | None = None,
    ) -> str:
        """Write the premium as one SQL expression.

        Args:
            dialect: The database that will run it.
            unseen: As for `Fit.to_sql`.
            exposure: A number in place of the frequency's exposure column.

        Returns:
            The expression.

        Example:
            >>> premium = surefit.load("examples/premium.json")
            >>> import sqlite3
            >>> rate = premium.to_sql("sqlite", exposure=1)
            >>> query = f"SELECT ROUND({rate}) FROM (SELECT 30 AS age)"
            >>> sqlite3.connect(":memory:").execute(query).fetchone()
            (301.0,)
        """
        models = [model.in_use for model in self._models]
        return product_to_sql(models, self.loading, dialect, unseen, exposure)

    @property
    def _named(self) -> dict[str, Any]:
        names = (say("Frequency"), say("Severity")) if self.fits[1:] else (say("Model"),)
        return dict(zip(names, self.fits, strict=True))

    @cached_property
    def _models(self) -> list[Model]:
        """The frequency, and any severity at one claim."""
        first, *others = (fit._fitted for fit in self.fits)
        each = (per_claim(x.model, first.model.spec, sketched(x).sketch) for x in others)
        return [first.model, *each]

    def _request(
        self, kind: str, interval: str | None, level: float, unseen: str, times: Any = None
    ) -> PremiumRequest:
        if kind != "mean" or times or interval not in (None, "confidence"):
            raise FormulaError(
                "A premium predicts a mean, and its only interval is for confidence."
            )
        if interval and any(fit.link != "log" for fit in self.fits):
            raise FormulaError(f"This interval needs {option('link', 'log')} in both models.")
        first, *_ = [fit._request(kind, interval, level, unseen) for fit in self.fits]
        return PremiumRequest(**vars(first), severities=self._models[1:], loading=self.loading)

    def _book(self, data: Any, unseen: str, further: Sequence[str], paid: str | None) -> Book:
        frequency, *severities = self.fits
        table = frequency._table_to_measure(data)  # both models must number the rows alike
        rows, claims = frequency._measured(table, unseen, further)
        book = Book.of(rows, claims, self.loading)
        if not severities:
            if paid is not None:
                raise FormulaError(f"One model is measured by its response. Omit {option('paid')}.")
            return book
        amounts = Paid.of(severities[0]._fitted.model.spec, self._models[0].spec, table, paid)
        return book.times(self._models[1], amounts, table, unseen)

    def _measured(
        self, data: Any, unseen: str, further: Sequence[str], paid: str | None = None
    ) -> tuple[ModelFrame, Experience]:
        book = self._book(data, unseen, further, paid)
        return book.samples[0], book.experience

    def _inputs(self, data: Any) -> list[str]:
        return [*filter(None, [self._file]), *(x for fit in self.fits for x in fit._inputs(data))]

    def _cautions(self) -> tuple[Caution, ...]:
        own = ((name, x) for name, fit in self._named.items() for x in cautions(fit._fitted))
        return tuple(x._replace(text=say("{}: {}", name, x.text)) for name, x in own)

    def _result(self, frame: pd.DataFrame, data: Any) -> ResultTable:
        table = ResultTable.of(frame, self._inputs(data))
        table.attrs["cautions"] = self._cautions()
        if self.fits[1:]:
            table.attrs["outcome"] = say("amount paid")
        return table
