"""Firth's penalty: the log-likelihood plus half the log-determinant of the information."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats
from surefit.errors import ConvergenceError, FormulaError, option, spell
from surefit.families import Binomial, Likelihood, Poisson
from surefit.linalg import Cholesky
from surefit.passes import sums
from surefit.passes.rows import Block, Rows
from surefit.passes.sums import Curvature, Evaluation
from surefit.solve.basis import Basis
from surefit.solve.descent import Descent, Stuck
from surefit.solve.secant import Secants


@dataclass(frozen=True)
class Firth:
    """Firth's bias-reducing penalty (the Jeffreys prior), for binomial and Poisson models.

    Its estimates are finite even when the data are separated.
    """

    def check(self, likelihood: Likelihood) -> None:
        """Refuse a model that the penalty does not suit."""
        family, name = likelihood.family, spell("Firth()", "--firth")
        if not isinstance(family, Binomial | Poisson) or family.estimates_dispersion:
            raise FormulaError(
                f"{name} is for the binomial and poisson families, not {family.name}."
            )
        if likelihood.is_bounded:
            raise FormulaError(
                f"{name} would drive the means to the edge of their range under the "
                f"{likelihood.link.name} link. Use {option('link', family.default_link)}."
            )


class FirthDescent(Descent):
    """Minimises the penalised deviance.

    The penalty's Hessian would cost a pass per column, so BFGS updates stand in for it.
    """

    penalised = True

    def __init__(self, rows: Rows, likelihood: Likelihood, basis: Basis, working: Floats) -> None:
        self._secants = Secants()
        self.held: list[int] = []
        """Design columns whose coefficients must not move."""
        super().__init__(rows, likelihood, basis, working)

    def _evaluate(
        self, working: Floats, curvature: Curvature, step: Floats | None = None
    ) -> Evaluation:
        plain = super()._evaluate(working, Curvature.EXPECTED, step)
        if curvature is Curvature.EXPECTED:
            return plain
        if not (factor := self.basis.factor(plain.hessian, math.inf)):
            return plain._replace(deviance=math.inf)
        family, link = self.likelihood.family, self.likelihood.link

        def task(block: Block) -> Floats:
            eta = block.predictor(working)
            weights = block.weigh(family.derivatives(block.response, eta, link)[1])
            leverages = sums.leverages(block.design, weights, factor.root)
            growth = 2 * link.bend(eta) - family.variance_growth(eta, link)
            return block.design.tdot(leverages * growth / 2)

        # Every basis is a unit triangular change of the design, so this does not depend on it.
        log_determinant = (
            -2
            * np.log(
                np.append(factor.tall[factor.outer(self.basis.columns)].diagonal(), factor.lone)
            ).sum()
        )
        return plain._replace(
            deviance=plain.deviance - log_determinant,
            gradient=plain.gradient + self.bound.run(task),
        )

    def _direction(self, factor: Cholesky) -> Floats:
        self._secants.record(self.working, self.point.gradient)
        if not self.held:
            return self._secants.solve(self.point.gradient, factor.solve)
        undo = factor.root @ np.linalg.pinv(self.basis.to_raw(factor.root)[self.held], 0.0)

        def allowed(step: Floats) -> Floats:
            return step - undo @ self.basis.to_raw(step)[self.held]

        # The result too: the updates would let rounding in a held coefficient grow.
        return allowed(self._secants.solve(self.point.gradient, lambda x: allowed(factor.solve(x))))

    def _rebase(self, basis: Basis) -> None:
        self._secants = Secants()
        super()._rebase(basis)


def constrained(like: Descent, held: list[int], starts: Iterable[Floats]) -> tuple[float, Floats]:
    """Minimise the penalised deviance with some coefficients held as they are in the `starts`.

    There may be several minima. Return the lowest that any start leads to, and where it is.
    """
    found = []
    for start in starts:
        descent = FirthDescent(like.rows, like.likelihood, like.basis, like.basis.from_raw(start))
        descent.held = held
        with suppress(Stuck):
            optimum = descent.converge(1e-7, 500)
            found.append((optimum.trace[-1].deviance, optimum.coef))
    if not found:
        raise ConvergenceError("The penalised fit did not converge with a coefficient held fixed.")
    return min(found, key=lambda each: each[0])
