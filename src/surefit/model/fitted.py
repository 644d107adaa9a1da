"""A model together with what is known about how it was fitted."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from surefit.arrays import Floats
from surefit.inference.covariance import Errors
from surefit.inference.distributions import wald_columns, wald_statistic
from surefit.inference.statistics import Statistics
from surefit.model.model import Model
from surefit.solve.certificate import Certificate
from surefit.solve.gradient_descent import Run
from surefit.solve.loss import Progress


@dataclass(frozen=True)
class Omitted:
    """The rows that took no part in the fit."""

    incomplete: int
    missing: dict[str, int]
    """How many values each column lacks."""
    weightless: int


@dataclass(frozen=True)
class Fitted:
    """All that a summary shows."""

    model: Model
    statistics: Statistics
    certificate: Certificate
    omitted: Omitted
    penalty: str | None = None
    history: list[Progress] = field(default_factory=list)
    run: Run | None = None
    """How gradient descent went, if that was the solver."""
    errors: Errors = field(default_factory=Errors)
    fingerprint: str | None = None

    @cached_property
    def _tests(self) -> dict[str, Floats]:
        return wald_columns(self.model.coef, self.model.se, self.model.df, 0.95)

    @property
    def z(self) -> Floats:
        """The t or z statistics."""
        return self._tests["statistic"]

    @property
    def p_values(self) -> Floats:
        """The two-sided p-values."""
        return self._tests["p_value"]

    @cached_property
    def overall_test(self) -> tuple[float, float]:
        """For least squares, the F test of all the slopes and its p-value."""
        model, s = self.model, self.statistics
        if not self.certificate.converged:
            return np.nan, np.nan
        if not self.errors.is_robust:
            return s.f_statistic, s.f_p_value
        slopes = model.kept[model.recipe.design.intercept :]
        return wald_statistic(model.finite[slopes], model.root[slopes], len(slopes), model.df)[::2]

    def scalars(self) -> dict[str, float]:
        """Return the statistics that apply, by their public names."""
        names = ["nobs", "df_resid", "df_null", "deviance", "null_deviance", "dispersion"]
        names += ["loglik", "aic", "bic"]
        if not self.model.recipe.likelihood.is_least_squares:
            return {name: getattr(self.statistics, name) for name in names}
        scalars = {
            name: getattr(self.statistics, name) for name in (*names, "r_squared", "adj_r_squared")
        }
        return scalars | dict(zip(("f_statistic", "f_p_value"), self.overall_test, strict=True))
