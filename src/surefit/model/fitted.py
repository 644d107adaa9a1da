"""A model together with what is known about how it was fitted."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from surefit.arrays import Floats
from surefit.inference.covariance import Errors
from surefit.inference.distributions import wald_columns, wald_statistic
from surefit.inference.statistics import Statistics
from surefit.model.model import Model
from surefit.passes.sample import Sample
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

    @classmethod
    def of(cls, sample: Sample) -> "Omitted":
        recipe, (height, complete, counted, missing) = sample.recipe, sample.census
        names = recipe.extras.beside(recipe.response_roles | recipe.design.roles) if missing else ()
        lacking = {name: missing[name] for name in names if name in missing}
        return cls(height - complete, lacking, complete - counted)


@dataclass(frozen=True)
class Validation:
    """The held-out deviance per unit of weight at each alpha, and its standard error."""

    folds: int
    rule: str
    deviances: list[float]
    errors: list[float]


@dataclass(frozen=True)
class Shrinkage:
    """An elastic net's settings, and its path."""

    alpha: float
    l1_ratio: float
    standardize: bool
    alphas: list[float]
    nonzero: list[int]
    deviances: list[float]
    paths: dict[str, list[float]]
    """The larger coefficients at each alpha."""
    costs: list[float]
    """What each of those is multiplied by in the penalty."""
    validation: Validation | None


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
    shrinkage: Shrinkage | None = None

    @property
    def has_errors(self) -> bool:
        """Whether the coefficients are at an optimum that standard errors describe."""
        return self.certificate.converged and not self.shrinkage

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
        if not self.has_errors:
            return np.nan, np.nan
        if not self.errors.is_robust:
            return s.f_statistic, s.f_p_value
        slopes = model.kept[model.recipe.design.intercept :]
        return wald_statistic(model.finite[slopes], model.root[slopes], len(slopes), model.df)[::2]

    def scalars(self) -> dict[str, float]:
        """Return the statistics that apply, by their public names."""
        s, likelihood = self.statistics, self.model.recipe.likelihood
        names = ["nobs", "df_resid", "df_null", "deviance", "null_deviance", "dispersion"]
        names += ["loglik", "aic", "bic"] + [
            "r_squared",
            "adj_r_squared",
        ] * likelihood.is_least_squares
        scalars = {name: getattr(s, name) for name in names} | likelihood.family.parameters
        if likelihood.is_least_squares:
            scalars["f_statistic"], scalars["f_p_value"] = self.overall_test
        if s.theta_se:
            scalars["theta_se"] = s.theta_se
        if not self.shrinkage:
            return scalars
        # These count parameters, which a penalty leaves with no definite number.
        counting = {"df_resid", "aic", "bic", "adj_r_squared", "theta_se"}
        counting |= {"dispersion"} if likelihood.family.estimates_dispersion else set()
        scalars |= dict.fromkeys(counting & scalars.keys(), np.nan)
        return scalars | {"alpha": self.shrinkage.alpha, "l1_ratio": self.shrinkage.l1_ratio}
