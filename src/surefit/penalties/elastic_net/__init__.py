"""The lasso, ridge and the elastic net: proximal Newton steps along a path of penalties."""

from dataclasses import dataclass

from surefit.errors import FormulaError, spell
from surefit.likelihoods import Likelihood
from surefit.model_frame.frame import ModelFrame
from surefit.penalties.base import Method, Penalty, Solver
from surefit.penalties.elastic_net.settings import PathSettings
from surefit.penalties.elastic_net.solver import PathSolver
from surefit.solvers.newton import Newton


@dataclass(frozen=True)
class ElasticNet(PathSettings, Penalty):
    """Minimise deviance / (2 n) + alpha * (l1_ratio * |b|_1 + (1 - l1_ratio) / 2 * |b|^2).

    b are the coefficients of the standardised columns, without the intercept, and n is the total
    prior weight. Results are reported in the original units.

    Args:
        alpha: The strength, or `"cv"` to choose it by cross-validation, or a list to choose among.
        l1_ratio: 1 for the lasso, 0 for ridge, or between.
        standardize: If false, b are the coefficients in the original units.
        steps: How many values of alpha the path has. By default 100 for `"cv"`, else a few.
        folds: How many folds. Those of a classifier keep the classes' shares. Or a column (for
            `fit_arrays`, an array) that names each row's fold.
        groups: A column (for `fit_arrays`, an array) whose groups are each kept in one fold.
        rule: `"min"` for the least held-out deviance, or `"1se"` for the largest alpha that is
            within one standard error of it.
        seed: For dealing out the folds.
        unpenalised: Terms, coefficients or variables to leave free of the penalty.

    Example:
        >>> lasso = surefit.ElasticNet(0.5)
        >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv", penalty=lasso)
        >>> fit.coef.round(2).to_dict()
        {'Intercept': 11.4, 'age': 0.0, 'education': 1.08}
    """

    name, title = "elastic_net", "elastic net"
    allows_wide = True

    def check(self, likelihood: Likelihood, method: Method) -> None:
        if likelihood.unknown and likelihood.family.estimates_dispersion:
            raise FormulaError(
                "Estimating the power is not offered with an elastic net. Estimate it without the "
                f"penalty, and then give it as {spell('surefit.Tweedie(power)', '--power')}."
            )
        super().check(likelihood, method)

    def solver(self, sample: ModelFrame, method: Method) -> Solver:
        assert isinstance(method, Newton)
        return PathSolver(sample, self, method.max_iterations)
