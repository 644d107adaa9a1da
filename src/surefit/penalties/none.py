"""No penalty: maximum likelihood, by Newton's method or by gradient descent."""

from dataclasses import dataclass

from surefit.likelihoods import Likelihood
from surefit.model_frame.frame import ModelFrame
from surefit.penalties.base import Method, Penalty, Solver
from surefit.penalties.differentiable import SmoothSolver


@dataclass(frozen=True)
class NoPenalty(Penalty):
    """The default."""

    name, title = None, ""
    has_standard_errors = is_comparable = allows_robust_errors = True

    def check(self, likelihood: Likelihood, method: Method) -> None:
        """Every model and solver suits it."""

    def solver(self, sample: ModelFrame, method: Method) -> Solver:
        return SmoothSolver(sample, method, None)
