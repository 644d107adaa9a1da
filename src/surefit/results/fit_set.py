"""What `fit_by` returns."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from surefit.covariances import Unavailable
from surefit.engine.threads import engine
from surefit.errors import DataError, FormulaError, SurefitError, quote, unknown
from surefit.fitting.segments import SegmentFits
from surefit.io import as_table
from surefit.io.sources import as_source, files_of
from surefit.model.event_study import event_columns
from surefit.model.model import Model
from surefit.model.predict_segments import SegmentRequest
from surefit.model.scoring import supplied_columns
from surefit.model.survival import checked_times
from surefit.model_frame.segment_rows import training_table
from surefit.model_frame.spec import ModelSpec
from surefit.options import DialectName, IntervalKind, PredictionKind, Unseen
from surefit.outputs import writing
from surefit.results.cautions import cautions
from surefit.results.event_study import AFTER
from surefit.results.fit import Fit
from surefit.results.record import strict
from surefit.results.result_table import ResultTable
from surefit.results.saved.sets import set_to_text
from surefit.results.sql import set_to_sql
from surefit.results.text import printable
from surefit.wording import counted, quoted, say, some_of

MOST_SHOWN = 20
"""Printing a set lists this many segments, and this many errors."""


class FitSet:
    """One model for each segment, all with the same coefficients' names. `fits[group]` is a `Fit`.

    Example:
        >>> fits = surefit.fit_by("party", "income ~ age", "examples/anes96.csv")
        >>> fits["Democrat"].nobs
        380
    """

    def __init__(
        self, segments: SegmentFits, spec: ModelSpec, data: Any = None, file: str | None = None
    ) -> None:
        self._segments = segments
        self._spec = spec
        self._data = data
        self._file = file
        self._index = segments.grouping.index()

    def __reduce__(self) -> tuple[Any, ...]:
        self._fit_all()  # a pickle must not carry off the training rows
        return FitSet, (replace(self._segments, fitter=None), self._spec)

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        """Each segment's position, by its value."""
        return {key: number for number, key in enumerate(self._index)}

    def __len__(self) -> int:
        return len(self._index)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._index)

    def __getitem__(self, group: Any) -> Fit:
        """Return a segment's fit, or raise the error that it had."""
        as_text = tuple(map(str, group)) if isinstance(group, tuple) else str(group)
        number = self._numbers.get(group, self._numbers.get(as_text))
        if number is None:
            raise DataError(unknown("segment", group, [*map(str, self._index[:1000])]))
        with engine():
            return Fit(self._segments.fitted(number), self._data, *filter(None, [self._file]))

    @property
    def _inputs(self) -> list[str]:
        return [*files_of(self._data), *filter(None, [self._file])]

    def _frame(self, values: Any) -> ResultTable:
        frame = pd.DataFrame(values, self._index, self._spec.names, copy=True)
        frame.attrs["headings"] = {name: name for name in self._spec.names}
        frame.attrs["notes"] = [
            say("Caution, {}: see the summaries of {}.", say(topic), some_of(own))
            if own[1:]
            else say("Caution, {}: see the summary of {}.", say(topic), some_of(own))
            for topic, own in self._cautions.items()
        ]
        return ResultTable.of(frame, self._inputs)

    @cached_property
    def _cautions(self) -> dict[str, list[Any]]:
        """Name the segments that each caution is about. Those fitted in step are not checked."""
        keys, about = list(self._numbers), dict[str, list[Any]]()
        for number, fitted in self._segments.fits.items():
            for topic in dict.fromkeys(caution.topic for caution in cautions(fitted)):
                about.setdefault(topic, []).append(keys[number])
        return about

    @property
    def coef(self) -> ResultTable:
        """The estimates, segments by coefficients. What a segment cannot determine is NaN."""
        return self._frame(self._segments.coef)

    @property
    def se(self) -> ResultTable:
        """The standard errors, segments by coefficients."""
        return self._frame(self._segments.se)

    @property
    def nobs(self) -> "pd.Series[int]":
        """The number of rows in each segment."""
        return pd.Series(self._segments.nobs, self._index, name="nobs", copy=True)

    @property
    def errors(self) -> dict[Any, SurefitError]:
        """The segments that could not be fitted, each with its error."""
        keys = list(self._numbers)
        return {keys[number]: error for number, error in self._segments.errors.items()}

    @property
    def classes(self) -> list[Any] | None:
        """A classifier's classes."""
        return list(self._spec.classes) if self._spec.classes else None

    def _for_reading(self) -> ResultTable:
        """Return the estimates, with an event study's average in the place of its cells."""
        table, cells = self.coef, event_columns(self._spec)
        if not cells.size:
            return table
        self._fit_all()
        studies = {number: fitted.event for number, fitted in self._segments.fits.items()}
        table = table.drop(columns=table.columns[cells])
        table[say(AFTER)] = [
            study.pooled.estimate if (study := studies.get(k)) else np.nan for k in range(len(self))
        ]
        return table

    def __repr__(self) -> str:
        segments = say(
            "{} of {}", counted(len(self), "segment"), quoted(self._segments.grouping.label)
        )
        rows = say("Rows:    {:,}", self._segments.nobs.sum())
        if self._segments.fitter:
            counts = self._segments.fitter.sample.row_counts
            if counts.incomplete:
                rows += say(" ({:,} more have missing values)", counts.incomplete)
            if counts.unchosen:
                rows += say("; {:,} left out by where", counts.unchosen)
        shown = self._for_reading().head(MOST_SHOWN)
        shown.insert(0, say("(rows)"), self._segments.nobs[:MOST_SHOWN])
        spec = self._spec
        kind = "Two-stage least squares" if spec.design.instruments else spec.likelihood.title
        lines = [
            printable(say("{} for each of {}", say(kind), segments)),
            printable(say("Formula: {}", self._spec.formula)),
            *(printable(say("Where:   {}", x)) for x in filter(None, [self._spec.extras.where])),
            rows,
            "",
            str(shown.sheet()),
        ]
        if len(self) > MOST_SHOWN:
            lines.append(say("... and {:,} more.", len(self) - MOST_SHOWN))
        if self._spec.design.auto:
            lines.append(say("Each segment's found terms are in its own fit, fits[group]."))
        elif self._spec.design.is_penalised:
            lines.append(
                say("Each segment's smooths and random terms are in its own fit, fits[group].")
            )
        if errors := list(self.errors.items()):
            lines += ["", say("Not fitted: {}.", counted(len(errors), "segment"))]
            lines += [printable(f"{quote(key)}: {error}") for key, error in errors[:MOST_SHOWN]]
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """Return the results as plain values, as `surefit fit --by --json` prints them.

        Returns:
            The `formula`, the columns `by`, and a list of `segments`.

        Example:
            >>> fits = surefit.fit_by("party", "income ~ age", "examples/anes96.csv")
            >>> fits.to_dict()["segments"][0]["segment"]
            'Democrat'
        """
        segments, names = self._segments, self._spec.names
        records = [
            {
                "segment": key,
                "nobs": int(segments.nobs[k]),
                "coef": dict(zip(names, segments.coef[k].tolist(), strict=True)),
                "se": dict(zip(names, segments.se[k].tolist(), strict=True)),
                "error": str(segments.errors[k]) if k in segments.errors else None,
            }
            for k, key in enumerate(self._index)
        ]
        by = segments.grouping.columns
        return dict(strict({"formula": self._spec.formula, "by": by, "segments": records}))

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
    ) -> Any:
        """Predict each row by the model of its segment.

        Args:
            data: Rows with the segments' columns. By default they are the training rows.
            kind: As for `Fit.predict`.
            interval: As for `Fit.predict`. Each row gets that of its segment's model.
            level: The coverage of the intervals.
            unseen: With `"nan"`, a row whose segment has no model gets NaN and is not an error.
            offset: A number or an array, in place of the models' offset column.
            exposure: A number or an array, in place of their exposure column.
            times: For survival, the times.

        Returns:
            An array, or with an interval a frame, as from `Fit.predict`.

        Example:
            >>> fits = surefit.fit_by("party", "income ~ age", "examples/anes96.csv")
            >>> fits.predict({"party": ["Democrat"], "age": [40]}).shape
            (1,)
        """
        if data is None and self._data is None:
            raise DataError("This set has no reference to its training rows. Pass them as data=.")
        supplied = supplied_columns(offset, exposure)
        with engine():
            table = self._spec.in_time(as_table(self._data if data is None else as_source(data)))
            table = training_table(self._spec, table) if data is None else table
            return self._request(kind, interval, level, unseen, times).answer(table, supplied)

    def _request(
        self, kind: str, interval: str | None, level: float, unseen: str, times: Any = None
    ) -> SegmentRequest:
        if kind in ("terms", "points"):
            raise FormulaError("Each segment has its own terms. Predict them by fits[group].")
        if interval:
            self._fit_all()
        times = () if times is None else tuple(checked_times(times, "times"))
        if times:
            self._fit_all()
        fits = self._segments.fits.items() if times else ()
        hazards = {k: Fit(x, self._data)._hazards(np.array(times), bool(interval)) for k, x in fits}
        segments = replace(self._segments, fitter=None)  # Dask may pickle the request
        spec = self._spec
        no_covariance = Unavailable.for_coefficients(len(spec.names))

        def model_of(number: int) -> Model | None:
            if number in segments.fits:
                return segments.fits[number].model
            if number in segments.errors:
                return None
            return Model(spec, segments.coef[number], no_covariance)

        return SegmentRequest(
            model=Model(spec, np.zeros(len(spec.names)), no_covariance),
            dispersion=np.nan,
            kind=kind,
            interval=interval,
            level=level,
            unseen=unseen,
            grouping=segments.grouping,
            model_of=model_of,
            times=times,
            hazards_of=hazards,
            dispersions={k: each.statistics.dispersion for k, each in segments.fits.items()},
        )

    def _fit_all(self) -> None:
        """Make each segment's whole fit, which is otherwise made when it is first asked for."""
        with engine():
            for number in range(len(self)):
                if number not in self._segments.errors:
                    self._segments.fitted(number)

    def to_sql(
        self,
        dialect: DialectName = "duckdb",
        *,
        unseen: Literal["nan", "reference"] = "nan",
        all_levels: bool = False,
        exposure: float | None = None,
    ) -> str:
        """Write one SQL expression that predicts each row by the model of its segment.

        Args:
            dialect: The database that will run it.
            unseen: Whether a new level gives NULL, or is scored as the reference level. A segment
                that has no model gives NULL in any case.
            all_levels: Whether to keep the absorbed levels that were set aside, as in `save`.
            exposure: A number in place of the models' exposure column. 1 gives rates.

        Returns:
            The expression. For several classes it is a select list, with one for each.

        Example:
            >>> import sqlite3
            >>> fits = surefit.fit_by("party", "income ~ age", "examples/anes96.csv")
            >>> row = "SELECT 40 AS age, 'Democrat' AS party"
            >>> query = f"SELECT ROUND({fits.to_sql('sqlite')}, 1) FROM ({row})"
            >>> sqlite3.connect(":memory:").execute(query).fetchone()
            (15.1,)
        """
        self._fit_all()
        models = {k: each.model for k, each in sorted(self._segments.fits.items())}
        if not models:
            raise DataError("No segment could be fitted, so there is nothing to write as SQL.")
        return set_to_sql(self._segments.grouping, models, dialect, unseen, all_levels, exposure)

    def save(self, path: str | os.PathLike[str], *, all_levels: bool = False) -> None:
        """Write all the models, and the errors, to one file for `surefit.load`.

        Args:
            path: The file.
            all_levels: Whether to keep the absorbed levels that were set aside, as in `Fit.save`.

        Example:
            >>> fits = surefit.fit_by("party", "income ~ age", "examples/anes96.csv")
            >>> fits.save("models.json")
            >>> len(surefit.load("models.json"))
            3
        """
        self._fit_all()
        with writing(path, files_of(self._data)) as draft:
            text = set_to_text(self._segments, all_levels)
            draft.write_text(text, encoding="utf-8", errors="backslashreplace")
