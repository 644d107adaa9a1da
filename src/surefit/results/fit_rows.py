"""Finding the rows that a fit's methods work on: its own, those of its copies, or new ones."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import (
    Any,
    Self,
    Unpack,
)

from surefit.analysis.evaluation import (
    new_rows,
)
from surefit.analysis.experience import Experience
from surefit.analysis.fit_with_data import FitWithData
from surefit.analysis.rating import require_rating_table
from surefit.analysis.rating_blocks import Source
from surefit.analysis.sketching import sketch_of, sketched
from surefit.analysis.survival import hazards_at
from surefit.arrays import Floats
from surefit.engine.scope import once
from surefit.engine.threads import engine
from surefit.errors import DataError, FormulaError, choose, option, spell
from surefit.formula.frame import UnseenLevels
from surefit.io import Table, as_table
from surefit.io.completed import Gathered
from surefit.io.copies import Copies
from surefit.io.sources import as_source, files_of, split
from surefit.model.fitted import Fitted
from surefit.model.model import Model
from surefit.model.origin import OtherRows, training_sample
from surefit.model.points import Points, point_names
from surefit.model.sketch import Excerpt, Sketch
from surefit.model.survival import HazardsAt
from surefit.model_frame.exposure import exposure_of
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.segment_rows import training_table
from surefit.options import Scale
from surefit.results.imputed import numbering_in, unstacked

ONE_COPY = (
    "This needs one set of rows, and a pooled fit has one for each imputed copy. Ask it of their "
    "own fits, such as fit.copies[0]."
)


class FitRows:
    """A fitted model with a reference to its data, and the files that it was loaded from."""

    __slots__ = ("_data", "_fitted", "_model_files")
    _fitted: Fitted
    _data: Any
    _model_files: tuple[str, ...]

    def __init__(self, fitted: Fitted, data: Any = None, *model_files: str) -> None:
        object.__setattr__(self, "_fitted", fitted)
        object.__setattr__(self, "_data", data)
        object.__setattr__(self, "_model_files", model_files)

    def _inputs(self, data: Any = None) -> list[str]:
        """Return the files that no export may replace."""
        return [*files_of(self._data), *files_of(data), *self._model_files]

    def _is_pooled_over(self, data: Any) -> bool:
        """Whether this is a pooled fit, and `data` stands for its imputed copies."""
        return bool(self._fitted.copies) and isinstance(data, Copies | None)

    def _copies(self, data: Any) -> tuple[Self, ...]:
        """Return the fit of each imputed copy with its rows. An ordinary fit is its only copy."""
        copies = self._fitted.copies
        if not copies:
            return (self if data is None else type(self)(self._fitted, data, *self._model_files),)
        data = self._data if data is None else unstacked(data)
        if data is not None and not (isinstance(data, Copies) and len(data.sources) == len(copies)):
            raise OtherRows(
                f"This fit is pooled over {len(copies)} imputed copies, and needs them as its "
                "data: from impute with the same seed, or from the file that they were saved in. "
                "From the command, fit --impute takes --crude, --counts and --effects too."
            )
        pairs = zip(copies, data.sources if data else [None] * len(copies), strict=True)
        return tuple(type(self)(copy, source, *self._model_files) for copy, source in pairs)

    def _tables(self, data: Any) -> list[Table]:
        return [copy._table(None) for copy in self._copies_at_hand(data)]

    def _copies_with_data(self, data: Any, further: Collection[str] = ()) -> list[FitWithData]:
        return [copy._with_data(None, further) for copy in self._copies_at_hand(data)]

    def _copies_at_hand(self, data: Any) -> tuple[Self, ...]:
        if self._fitted.copies and data is None and self._data is None:
            raise DataError(
                "This pooled fit has no reference to its imputed copies. Pass them as data=."
            )
        return self._copies(data)

    def _table(self, data: Any) -> Table:
        if self._is_pooled_over(data):
            raise FormulaError(ONE_COPY)
        if data is None and self._data is None:
            raise DataError("This fit has no reference to its training rows. Pass them as data=.")
        table = as_table(self._data if data is None else data)
        spec = self._fitted.model.spec
        if spec.is_of_all_columns and not spec.design.is_numbered:
            table = table.by_position(spec.design.variables)
        return spec.in_time(table)

    def _checked_table(self, data: Any) -> Table:
        """Return new rows, or else the training rows if they have not changed."""
        if data is None:
            training_sample(self._fitted, self._table(None))
            return training_table(self._fitted.model.spec, self._table(None))
        return self._table(data)

    def _table_to_measure(self, data: Any) -> Table:
        table, spec = self._checked_table(data), self._fitted.model.spec
        if data is None and (spec.segment or spec.extras.where) and split(table, 1):
            table = training_table(
                spec, Gathered(self._table(None))
            )  # its batches can only be scored
        if numbering_in(table) and isinstance(unstacked(table), Copies):
            raise DataError("These are imputed copies, in which each row is repeated. Give one.")
        return table

    def _held_out(self, data: Any) -> ModelFrame:
        return new_rows(self._fitted.model, self._table_to_measure(data), "nan")

    def _measured(
        self, data: Any, unseen: str, further: Sequence[str]
    ) -> tuple[ModelFrame, Experience]:
        exposure_of(self._fitted.model.spec).require_known()
        model, rows = self._rows_to_measure(data, unseen, further)
        return rows, Experience.of(model, rows, unseen)

    def _rows_to_measure(
        self, data: Any, unseen: str, further: Sequence[str] = ()
    ) -> tuple[Model, ModelFrame]:
        """Return `data` or else the training rows, with as much of the model as they need."""
        model = self._fitted.model
        if data is None and not model.absorbed:
            return model, self._with_data(None, further).whole
        table = self._table_to_measure(data)
        table.resolve_all(further)
        model = model.needed_for(table)
        return model, new_rows(model, table, unseen, further)

    def _sketch(self, data: Any) -> Sketch:
        """Return the fit's own, or else make one from its training rows."""
        if sketch := sketched(self._fitted).sketch:
            return sketch
        if data is None and self._data is None:
            raise DataError(
                "This model was saved without a sketch of its training rows, as is one of a "
                "matrix, of a segment or from an earlier release. "
                + spell("Pass them as data=.", "Fit it and save it again.")
            )
        excerpt = Excerpt.of(self._copies_with_data(as_source(data))[0].whole)
        return sketch_of(self._fitted.model, excerpt)

    def _points(self, **scale: Unpack[Scale]) -> Points:
        """Return a scorecard's scale, on which the base of the rating table has no points."""
        sketch = sketched(self._fitted).sketch
        return Points(**scale, at_base=sketch.at_base if sketch else {})

    def _scale(self, kind: str, scale: Scale) -> Points | None:
        """Read the options that go with points, if those are the kind of prediction."""
        for name in scale:
            choose("argument", name, list(Scale.__annotations__))
        if kind != "points":
            if scale:
                raise FormulaError(f"{option(min(scale))} goes with {option('kind', 'points')}.")
            return None
        point_names(self._fitted.model.spec)  # which refuses other links
        return self._points(**scale)

    def _rating_source(
        self, sample: ModelFrame | None, with_data: FitWithData | None, model: Model
    ) -> Source:
        """Without the rows, the sketch stands in for them. The `model` may be at one claim."""
        fitted, covariance = self._fitted, None
        require_rating_table(model)
        if fitted.has_errors and (with_data or not fitted.model.covariance.needs_rows):
            covariance = with_data.covariance if with_data else fitted.model.covariance
        return Source(
            model if covariance else model.in_use, sample, sketched(fitted).sketch, covariance
        )

    def _with_data(self, data: Any, further: Collection[str] = ()) -> FitWithData:
        """Prepare the training rows again, with any `further` columns beside the model's own."""
        if self._fitted.copies:
            raise FormulaError(ONE_COPY)

        def make() -> FitWithData:
            table = self._table(data)
            table.resolve_all(further)
            return FitWithData(self._fitted, *training_sample(self._fitted, table, further))

        return once(self, make) if data is None and not further else make()

    @engine()
    def _hazards(self, times: Floats, with_errors: bool) -> tuple[HazardsAt, ...]:
        """Return each copy's baseline hazards at some times."""
        copies = self._copies(None)
        if not with_errors:
            return tuple(HazardsAt.of(copy._fitted.model, times) for copy in copies)
        if (
            self._data is None
            and copies[0]._fitted.model.covariance.is_robust
            and self._fitted.model.baseline
        ):
            how = spell(
                "Predict from the fit itself, or from fit.with_cov(cov, data).",
                "For given values, use surefit fit with --means, --at and --time.",
            )
            raise DataError(
                "Robust errors for survival need the training rows, which a loaded model lacks. "
                + how
            )
        return tuple(
            hazards_at(x._fitted.model, times, partial(x._with_data, None)) for x in copies
        )

    def _training_and_held_out(self, data: Any) -> tuple[list[FitWithData], ModelFrame | None]:
        """Return the training rows of each copy, and the held-out rows, as far as they are at hand.

        `data` counts as held out unless it proves to be the training rows.
        """
        data = unstacked(data) if self._fitted.copies else data
        if data is None or self._is_pooled_over(data):
            return self._copies_with_data(data), None
        with suppress(OtherRows, UnseenLevels):
            table = self._table(data)
            if all(map(table.has, self._fitted.model.spec.extras.taken)):
                return self._copies_with_data(data), None
        training = [] if self._data is None else self._copies_with_data(None)
        return training, self._held_out(data)
