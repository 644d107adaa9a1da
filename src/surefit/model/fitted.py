"""A model together with what is known about how it was fitted."""

from dataclasses import dataclass, field

import numpy as np

from surefit.arrays import Floats
from surefit.inference.distributions import critical_value, two_sided_p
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
class Errors:
    """Which covariance the standard errors come from."""

    kind: str = "model"
    cluster: str | None = None
    groups: int | None = None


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

    @property
    def z(self) -> Floats:
        """The t or z statistics. A perfect fit has none."""
        se = self.model.se
        return self.model.coef / np.where(se > 0, se, np.nan)

    @property
    def p_values(self) -> Floats:
        """The two-sided p-values."""
        return np.asarray(two_sided_p(self.z, self.model.df))

    def wald_interval(self, level: float) -> tuple[Floats, Floats]:
        """Return the lower and upper bounds."""
        reach = critical_value(level, self.model.df) * self.model.se
        return self.model.coef - reach, self.model.coef + reach

    def scalars(self) -> dict[str, float]:
        """Return the statistics that apply, by their public names."""
        names = ["nobs", "df_resid", "df_null", "deviance", "null_deviance", "dispersion"]
        names += ["loglik", "aic", "bic"]
        if self.model.recipe.likelihood.is_least_squares:
            names += ["r_squared", "adj_r_squared", "f_statistic", "f_p_value"]
        scalars = {name: getattr(self.statistics, name) for name in names}
        if not self.certificate.converged:  # a test means nothing away from the optimum
            scalars |= {name: np.nan for name in names if name.startswith("f_")}
        return scalars
