"""A model together with what is known about how it was fitted."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.covariances.pooled import Pooled
from surefit.inference.distributions import Reference, Test, wald_columns
from surefit.inference.event_study import CELLS, EventStudy
from surefit.inference.instruments import InstrumentTests
from surefit.inference.statistics import Statistics
from surefit.io.names import Named
from surefit.linalg.levels.sums import spans_of
from surefit.model.model import Model
from surefit.model.predict_row import RowScorer
from surefit.model.sketch import Excerpt, Sketch
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.spec import ModelSpec
from surefit.penalties import Penalty
from surefit.penalties.shrinkage import Shrinkage
from surefit.solvers.certificate import Certificate
from surefit.solvers.gradient_descent import Run
from surefit.solvers.loss import Progress

CHOSEN_BANDS = "the response chose the bands"


@dataclass(frozen=True)
class Omitted:
    """The rows that took no part in the fit."""

    incomplete: int
    missing: dict[str, int]
    """How many values each column lacks."""
    weightless: int
    passed_over: int = 0
    """The lines of a file that were taken for further headings or for notes."""
    unchosen: int = 0
    """The rows that fail the condition of `where=`."""
    uncompared: int = 0
    """Those that an event study has no comparison for."""

    @classmethod
    def of(cls, sample: ModelFrame) -> "Omitted":
        spec, counts = sample.spec, sample.row_counts
        names = spec.columns_read if counts.missing else ()
        lacking = {name: counts.missing[name] for name in names if name in counts.missing}
        weightless = counts.complete - counts.counted
        apart = counts.unchosen, counts.uncompared
        return cls(counts.incomplete, lacking, weightless, spec.passed_over, *apart)


@dataclass(frozen=True)
class Imputation:
    """What `impute` did, as far as that bears on a model that is fitted to its copies."""

    filled: dict[str, int]
    """For each column that took part, how many of its values were imputed."""
    rows: int
    as_levels: tuple[str, ...]
    curved: tuple[str, ...]
    """The columns that predicted the others by a curve."""
    by: tuple[str, ...]
    where: str | None = None
    forms: tuple[str, ...] = ()
    """The expressions, such as `log(y)`, that stood for columns or beside them."""
    unmeasured: tuple[tuple[str, ...], ...] = ()
    """Each is a column, and a factor in one of whose levels it has no value."""
    parted: tuple[str, ...] = ()
    """The factors whose groups had their gaps imputed without their values, because of `by`."""

    def spelled_as(self, spec: ModelSpec, table: Named) -> "Imputation":
        """Give the columns that a model reads its own spelling of their names."""
        names = {table.resolve(x): x for x in spec.columns_read}

        def own(columns: Iterable[str]) -> tuple[str, ...]:
            return tuple(names.get(name, name) for name in columns)

        return replace(
            self,
            filled=dict(zip(own(self.filled), self.filled.values(), strict=True)),
            as_levels=own(self.as_levels),
            curved=own(self.curved),
            by=own(self.by),
            unmeasured=tuple(map(own, self.unmeasured)),
            parted=own(self.parted),
        )

    def filled_for(self, spec: ModelSpec) -> dict[str, int]:
        """Count the imputed values in those of a model's columns that have any."""
        return {name: n for name in spec.columns_read if (n := self.filled.get(name))}


@dataclass(frozen=True)
class Fitted:
    """All that a summary shows."""

    model: Model
    statistics: Statistics
    certificate: Certificate
    omitted: Omitted
    penalty: Penalty
    history: list[Progress] = field(default_factory=list)
    run: Run | None = None
    """How gradient descent went, if that was the solver."""
    fingerprint: str | None = None
    shrinkage: Shrinkage | None = None
    copies: tuple["Fitted", ...] = ()
    """For a pooled fit, those of the imputed copies."""
    imputation: Imputation | None = None
    instruments: InstrumentTests | None = None
    event: EventStudy | None = None
    excerpt: Excerpt | None = field(default=None, repr=False, compare=False)
    sketch: Sketch | None = None
    """A loaded model has this in the place of the excerpt."""

    @property
    def missing_information(self) -> Floats | None:
        """For a pooled fit, each coefficient's fraction of missing information."""
        if not isinstance(covariance := self.model.covariance, Pooled):
            return None
        return np.where(np.isnan(self.model.se), np.nan, covariance.missing_information)

    @property
    def has_errors(self) -> bool:
        """Whether the coefficients are at an optimum that standard errors describe."""
        return self.certificate.converged and self.penalty.has_standard_errors

    @property
    def absorbed_levels(self) -> dict[str, int]:
        """How many levels of each absorbed factor have fitted rows."""
        design, effects = self.model.spec.design, self.model.absorbed
        if not effects:
            return {}
        pairs = zip(design.absorbed, spans_of(design.absorbed_sizes), strict=True)
        held = {each.label: int(np.count_nonzero(effects.rows[own])) for each, own in pairs}
        return {name: n + effects.summary.withheld.get(name, 0) for name, n in held.items()}

    @cached_property
    def row_scorer(self) -> RowScorer | None:
        return RowScorer.of(self.model.in_use)

    def coefficient_columns(self, level: float) -> dict[str, Floats]:
        """Return the estimates with their errors, tests and intervals."""
        model = self.model
        found = wald_columns(model.coef, model.se, model.covariance.coefficient_reference(), level)
        for name in "statistic", "p_value":
            found[name][model.spec.untestable] = math.nan
        return found

    @cached_property
    def _tests(self) -> dict[str, Floats]:
        return self.coefficient_columns(0.95)

    @property
    def z(self) -> Floats:
        """The t or z statistics."""
        return self._tests["statistic"]

    @property
    def p_values(self) -> Floats:
        """The two-sided p-values."""
        return self._tests["p_value"]

    @cached_property
    def overall_test(self) -> Test:
        """For least squares or a partial likelihood, the test of all the slopes."""
        model, s, slopes = self.model, self.statistics, self.slopes
        if not self.has_errors:
            return Test.none("the estimates have no standard errors")
        if model.spec.untestable:
            return Test.none(CHOSEN_BANDS)
        if self.has_untestable_cells:
            return Test.none(CELLS)
        if self.has_ratio_test:
            return Test.of(max(s.null_deviance - s.deviance, 0.0), len(slopes), Reference(math.inf))
        if not (model.covariance.is_robust or model.absorbed or self.instruments or s.risk):
            return Test(s.f_statistic, len(slopes), model.df, s.f_p_value)
        statistic = model.covariance.of_coefficients(model.finite, slopes).chi_squared(len(slopes))
        return model.covariance.test(statistic, len(slopes), slopes)

    @property
    def has_ratio_test(self) -> bool:
        """Whether that is a partial likelihood's ratio."""
        is_plain = not (self.model.covariance.is_robust or self.copies or self.penalty.name)
        return bool(self.statistics.risk) and is_plain

    @property
    def has_untestable_cells(self) -> bool:
        """Whether a sandwich's test of all an event study's cells would reject far too often."""
        return bool(self.event and self.event.sizes)

    @property
    def slopes(self) -> Integers:
        """The fitted columns, apart from the intercept."""
        return self.model.kept[self.model.spec.design.intercept :]

    def scalars(self) -> dict[str, float]:
        """Return the statistics that apply, by their public names."""
        s, likelihood = self.statistics, self.model.spec.likelihood
        names = ["nobs", "df_resid", "df_null", "deviance", "null_deviance", "dispersion"]
        names += ["loglik", "aic", "bic"]
        if likelihood.is_least_squares:
            names += ["r_squared", "adj_r_squared"]
        if s.within_deviance is not None:
            names.append("within_r_squared")
        scalars = {name: getattr(s, name) for name in names} | likelihood.family.parameters
        if s.risk:
            own = {"events": s.events, **vars(s.risk)}
            scalars |= {name: x for name, x in own.items() if x is not None}
        if likelihood.is_least_squares and not self.model.spec.design.is_penalised:
            scalars["f_statistic"] = self.overall_test.statistic
            scalars["f_p_value"] = self.overall_test.p_value
        if s.extra_se:
            scalars |= {f"{name}_se": s.extra_se for name in likelihood.family.parameters}
        if self.penalty.has_standard_errors:
            return scalars
        # These count parameters, which a penalty leaves with no definite number.
        counting = {"df_resid", "aic", "bic", "adj_r_squared", "theta_se"}
        counting |= {"dispersion"} if likelihood.family.estimates_dispersion else set()
        scalars |= dict.fromkeys(counting & scalars.keys(), np.nan)
        if self.shrinkage:
            scalars |= {"alpha": self.shrinkage.alpha, "l1_ratio": self.shrinkage.l1_ratio}
        return scalars
