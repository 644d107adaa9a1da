"""The limit of the fit as the separated rows' linear predictors go to infinity."""

from dataclasses import dataclass, replace

import numpy as np

from surefit.arrays import Array, Floats, Integers, to_numpy
from surefit.engine.rows import Block, Rows
from surefit.errors import ConvergenceError
from surefit.linalg import Cone, NullSpace
from surefit.solvers.basis import Basis
from surefit.solvers.newton import Problem, Separated, maximise
from surefit.solvers.optimum import Optimum
from surefit.solvers.separation import Separation


@dataclass(frozen=True)
class Limit:
    """All the separated rows, and the fit to the others."""

    separation: Separation
    basis: Basis
    """Of the whole design: its null space holds the columns that are aliased in any case."""
    rows: Rows
    """Those that the separation is among."""
    sides: Integers
    rest: Rows
    optimum: Optimum | None = None
    """None if no row is left, or if the fit to the rest failed."""
    failure: ConvergenceError | None = None

    def cone(self, free: NullSpace) -> Cone:
        """Return the cone of new rows that every separating direction sends to +infinity."""

        def edges(block: Block, sides: Array) -> list[Floats]:
            points = to_numpy(sides)[:, None] * free.coordinates(block.design)
            return [np.unique(points, axis=0)]

        flags = self.separation.rows
        return Cone.spanned_by(
            np.concatenate(self.rows.where(flags).run_beside(self.sides[flags], edges))
        )


def set_aside(problem: Problem, first: Separated, budget: int) -> Limit:
    """Remove separated rows until an estimate exists, which proves that none is left."""
    problem = problem.with_one_predictor()
    rows, found, sides = problem.rows, first.separation, problem.sides()
    while True:
        limit = Limit(found, first.basis, rows, sides, rows.where(~found.rows))
        if not limit.rest.height:
            return limit
        try:
            rest = replace(
                problem, rows=limit.rest, columns=first.basis.columns, choose_aliased=None
            )
            return replace(limit, optimum=maximise(rest, budget))
        except ConvergenceError as failure:
            return replace(limit, failure=failure)
        except Separated as more:
            flags = found.rows.copy()
            flags[~found.rows] = more.separation.rows
            found = Separation(flags, found.direction + more.separation.direction)


@dataclass(frozen=True)
class RecessionCone:
    """In a limiting fit, the directions in which the coefficients may go to infinity."""

    free: NullSpace
    cone: Cone
    """In the coordinates of `free`, the rows that every such direction sends to +infinity."""
