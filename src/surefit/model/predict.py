"""Predictions for new rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from surefit import limits
from surefit.arrays import Array, Flags, Floats
from surefit.covariances.bayesian import Bayesian
from surefit.engine.rows import Block, HeldRows, Rows
from surefit.errors import DataError, FormulaError, count, listing, option, quote
from surefit.families import Gaussian
from surefit.formula.builder import formula_builder
from surefit.formula.extras import Extras
from surefit.formula.frame import Frame
from surefit.formula.labelled_codes import refuse_labelled_codes
from surefit.inference.distributions import Reference, critical_value
from surefit.io import ArrayTable, Role, Table
from surefit.likelihoods.predictors import by_row
from surefit.model.components import columns_of, new_group_roots
from surefit.model.model import Model
from surefit.model_frame.frame import rows_of
from surefit.model_frame.spec import ModelSpec


class Scored:
    """The linear predictor of every row of a table: NaN where a row has none."""

    substituted = 0
    """In how many rows a new level was taken for the reference."""

    def __init__(self, model: Model, table: Table, rows: HeldRows, lenient: bool) -> None:
        self.model = model
        self.table = table
        self.rows = rows
        self.lenient = lenient

    @classmethod
    def of(cls, model: Model, table: Table, unseen: str = "error", bare: bool = False) -> Self:
        """With `bare`, the offset is taken as 0 and the exposure as 1."""
        spec = model.spec.without_instruments
        if bare:
            spec = replace(spec, offsets=[], extras=Extras(), design=spec.design.bare())
        check_columns(spec, table)
        frame = Frame(
            table, spec.predictor_roles(table), spec.design.states, spec.predictor_gap_rules
        )
        frame.treat_unseen(unseen)
        if table.value_labels:
            refuse_labelled_codes(frame, spec.code_uses)
        rows = cls._rows(model, frame, spec, bare)
        if rows.is_small and rows.height:
            rows = rows.keep()
        scored = cls(model, table, rows, frame.lenient)
        if frame.substituted is not None:
            flags = frame.flagged(frame.substituted)
            scored.substituted = 0 if flags is None else int(flags.sum())
        return scored

    @classmethod
    def _rows(cls, model: Model, frame: Frame, spec: ModelSpec, bare: bool) -> HeldRows:
        vectors = {"offset": frame.offset(spec.extras, spec.offsets)}
        return rows_of(frame, spec.design, frame.builder(spec.design), vectors, spec.likelihood)

    def collect(self, task: Callable[[Block], Array]) -> Floats:
        """Run a task that gives a value, or a row of them, for each row that can be scored."""
        return self.spread(self.rows.collect(task) if self.rows.height else np.empty(0))

    def spread(self, values: Floats) -> Floats:
        """Place values for the rows that count among NaN for the others."""
        if self.rows.index is None:
            return values
        full = np.full((self.table.height, *values.shape[1:]), np.nan)
        full[self.rows.index] = values
        return full

    @cached_property
    def eta(self) -> Floats:
        """The linear predictor."""
        return self.spread(self.linear_predictor(self.rows) if self.rows.height else np.empty(0))

    @cached_property
    def se(self) -> Floats:
        """The standard error of the linear predictor."""
        variances = self.collect(lambda block: self.model.covariance.of_predictors(block.design))
        may_be_infinite = self.model.recession or self.model.absorbed
        known = np.isfinite(self.eta) if may_be_infinite else ~np.isnan(self.eta)
        return np.where(known & (not self.model.spanned_cluster), np.sqrt(variances), np.nan)

    @cached_property
    def reference(self) -> Reference:
        """The distribution that goes with that error."""
        covariance = self.model.covariance
        if not (covariance.has_df_by_row and self.rows.height):
            return Reference(covariance.df)
        found = self.collect(
            lambda x: np.column_stack(covariance.reference_of_predictors(x.design))
        )
        return Reference(*np.where(np.isnan(found), 1.0, found).T)

    def on_link_scale(self) -> Floats:
        """Return the linear predictor as users see it."""
        return self.eta

    def means(self) -> Floats:
        """Return the predicted means."""
        likelihood = self.model.spec.likelihood
        low, high = likelihood.domain
        outside = np.isfinite(self.eta) & ((self.eta < low) | (self.eta > high))
        if outside.any() and not self.lenient:
            raise DataError(
                f"The model has no valid mean for {self.table.where(outside)}: under the "
                f"{likelihood.link.name} link its linear predictor, "
                f"{self.eta[np.argmax(outside)]:.6g}, is outside the {likelihood.family.name} "
                f"range. Pass {option('unseen', 'nan')} to leave such rows without a prediction."
            )
        means = np.where(outside, np.nan, likelihood.link.mean(self.eta))
        overflows = np.isfinite(self.eta) & (abs(means) >= limits.PREDICTION)
        self._refuse_overflow(overflows)
        return np.where(overflows, np.nan, means)

    def _refuse_overflow(self, flags: Flags) -> None:
        if flags.any() and not self.lenient:
            if self.model.spec.risk:
                raise DataError(
                    f"The risk score for {self.table.where(flags)} overflows. It compares with a "
                    "row of zeros, so measure a predictor such as a year from nearby, as in "
                    'I(year - 2000), or predict the "link", which is its logarithm.'
                )
            raise DataError(
                f"The prediction for {self.table.where(flags)} overflows. Look there for a value "
                f"far outside the training range, or pass {option('unseen', 'nan')} to leave such "
                "rows without a prediction."
            )

    def classes(self) -> Any:
        """Return the likelier class: of the classes' own type, or objects if any is missing."""
        spec, means = self.model.spec, self.means()
        if not spec.likelihood.family.takes_trials or spec.risk:
            raise FormulaError(
                f"{option('kind', 'class')} is for the binomial, multinomial and ordinal families."
                + " A risk score only ranks the rows." * bool(spec.risk)
            )
        return self._labels(means > 0.5, np.isnan(means))

    def _labels(self, positions: Array, missing: Flags) -> Any:
        choices = list(self.model.spec.classes or (0, 1))
        if missing.any() or isinstance(choices[0], str):
            return np.array([*choices, None], object)[np.where(missing, -1, positions)]
        return np.array(choices)[positions.astype(int)]

    def reach(self, level: float) -> Floats:
        """Return half the width of Wald's interval for the linear predictor."""
        return self.reference.reach(level) * self.se

    def prediction_band(self, level: float, dispersion: float) -> tuple[Floats, Floats]:
        """Return the interval for a new gaussian response, at the weight of its row."""
        spec, means = self.model.spec, self.means()
        if not isinstance(spec.likelihood.family, Gaussian):
            raise FormulaError(
                "Prediction intervals are for the gaussian family. For the mean's interval, use "
                f"{option('interval', 'confidence')}."
            )
        weights = np.ones(1)
        if (name := spec.precisions) is not None:
            frame = Frame(self.table, {name: Role.NUMBER})
            weights = frame.numbers(name)
            frame.refuse(weights < 0, weights, name, "weights cannot be negative.")
        if power := spec.weighting.exposure_power:
            name = str(spec.extras.exposure)
            weights = weights * Frame(self.table, {name: Role.NUMBER}).numbers(name) ** power
        slopes, df = spec.likelihood.link.slope(self.eta), self.reference.df
        variance = (slopes * self.se) ** 2 + dispersion / weights
        if spec.design.random:
            variance, df = self._with_new_levels(variance, slopes, weights)
        reach = critical_value(level, df) * np.sqrt(variance)
        return means - reach, means + reach

    def _with_new_levels(
        self, variance: Floats, slopes: Floats, weights: Floats
    ) -> tuple[Floats, Floats | float]:
        """Add the effects of levels that were not fitted, with Satterthwaite's df for the sum."""
        model, covariance = self.model, self.model.covariance
        assert model.components
        loadings = self.new_level_loadings() * slopes
        root = block_diag(*new_group_roots(model.spec.design, model.components))
        variance = variance + ((root.T @ loadings) ** 2).sum(axis=0)
        if not (isinstance(covariance, Bayesian) and (errors := covariance.variance_errors)):
            return variance, model.df
        changes = errors.own[:, :-1].reshape(-1, *root.shape)
        moves = np.einsum("mjk,jn,kn->mn", changes, loadings, loadings)
        moves = (moves + errors.dispersion[:, None] / weights) / variance
        of_dispersion = (
            covariance.satterthwaite.dispersion_df if covariance.satterthwaite else model.df
        )
        return variance, 2 / (np.nan_to_num(moves**2).sum(axis=0) + 2 / of_dispersion)

    def new_level_loadings(self, bare: bool = False) -> Floats:
        """Return what multiplies each of a level's coefficients, in rows whose level is new."""
        design, height = self.model.spec.design, self.table.height
        design = design.bare() if bare else design
        frame = Frame(self.table, design.roles, design.states, self.model.spec.predictor_gap_rules)
        frame.lenient = True
        values = frame.factor_values(design)
        at_first = values | {group: np.zeros(height, np.int32) for group in design.groups}
        rows = np.arange(height) if self.rows.index is None else self.rows.index
        matrix = formula_builder(design, at_first, height).build(rows)
        lines = [(x.group, j) for x in design.random for j in columns_of(design, x)[:, 0]]
        loadings = np.zeros((len(lines), height))
        for own, (group, column) in zip(loadings, lines, strict=True):
            is_new = values[group][rows] < 0
            own[rows] = matrix.dot(1.0 * (np.arange(design.width) == column)) * is_new
        return loadings

    def band(self, level: float) -> tuple[Floats, Floats]:
        """Return the interval for each mean: Wald's for the linear predictor, carried over."""
        likelihood, reach = self.model.spec.likelihood, self.reach(level)
        low, high = likelihood.domain
        if likelihood.link.is_decreasing:  # the interval must not cross the pole at 0
            low, high = np.where(self.eta > 0, [[max(low, 0.0)], [high]], [[low], [-0.0]])
        ends = [likelihood.link.mean((self.eta + x).clip(low, high)) for x in (-reach, reach)]
        valid = 1 + 0 * self.means()
        return np.minimum(*ends) * valid, np.maximum(*ends) * valid

    def linear_predictor(self, rows: Rows) -> Floats:
        model = self.model
        eta: Floats = rows.collect(lambda block: _rows_first(block.predictor(model.finite)))
        overflows = by_row(~(abs(eta.T) < limits.PREDICTION)) > 0
        unexposed = np.zeros(len(eta), bool)
        if overflows.any() and model.spec.extras.exposure is not None:
            unexposed = rows.collect(lambda block: block.offset == -np.inf)
        if overflows.any():
            self._refuse_overflow(self.spread(overflows & ~unexposed) == 1)
        eta[overflows] = np.nan
        eta = self._where_determined(rows, eta)
        eta[unexposed] = -np.inf
        return eta

    def _where_determined(self, rows: Rows, eta: Floats) -> Floats:
        """Apply the limit of a limiting fit, and refuse the rows that depend on what is unknown."""
        model = self.model
        if model.recession:
            limit = model.in_the_limit(rows, eta)
            lost = np.isnan(limit) & ~np.isnan(eta)
            self._undetermined(lost, "on how the infinite coefficients are approached", [])
            eta = limit + 0 * eta
        if aliased := model.undetermined:
            reached = rows.collect(lambda b: by_row(b.shaped(aliased.reaches(b.design))) > 0)
            if reached.any():
                first = rows.take(np.flatnonzero(reached)[:1])
                coordinates = first.collect(lambda block: aliased.coordinates(block.design))
                used = abs(coordinates).max(axis=0)
                columns = aliased.columns[used > 0] if used.any() else aliased.columns
                names = [model.unpenalised_names[j] for j in columns]
                why = f"on {listing(names)}, which the training rows left undetermined"
                self._undetermined(reached, why, columns.tolist())
                eta[reached] = np.nan
        return eta

    def _undetermined(self, flags: Any, why: str, columns: list[int]) -> None:
        if flags.any():
            self.refuse_undetermined(self.spread(flags) == 1, why, columns)

    def refuse_undetermined(self, flags: Flags, why: str, columns: Sequence[int] = ()) -> None:
        """Say on what the prediction for some of the table's rows depends, unless NaN will do."""
        if flags.any() and not self.lenient:
            raise DataError(
                f"The prediction for {self.table.where(flags)} depends {why}. "
                f"Refit with rows like it or with fewer terms, or pass {option('unseen', 'nan')} "
                "to leave such rows without a prediction.",
                self.model.spec.variables_of(columns),
            )


def _rows_first(values: Array) -> Array:
    return values if values.ndim == 1 else values.T


def check_columns(spec: ModelSpec, table: Table) -> None:
    """Refuse a table that lacks what the linear predictor needs."""
    if isinstance(table, ArrayTable) and spec.is_of_all_columns:
        wanted = len(spec.design.variables)
        has_response = any(name in table.predictors for name in spec.response_roles)
        if wanted != len(table.predictors) and not has_response:
            raise DataError(
                f"X has {count(len(table.predictors), 'column')}, but the model has {wanted}. "
                "For a single row, pass [row]."
            )
    for job in ("offset", "exposure"):
        name = getattr(spec.extras, job)
        if name is not None and not table.has(name):
            how = f"Pass {job}= to predict" if isinstance(table, ArrayTable) else "Add that column"
            raise DataError(
                f"The model was fitted with the {job} {quote(name)}, so predictions need it too. "
                f"{how}; for a rate per unit, make it {int(job == 'exposure')} in every row.",
                [name],
            )
