"""Adjusting the ordinary coefficients for the inputs in full.

Shrinking a confounder's effect would hand the rest of it to the treatment. So the ordinary
coefficients take one Newton step towards a model whose tables are hardly shrunk. The tables move
with them, so that only what the inputs do not predict of an ordinary column changes a prediction.
"""

from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats
from surefit.solvers.auto.search import Search
from surefit.solvers.auto.strengths import units
from surefit.solvers.auto.working import System, WorkingModel

WIDENINGS = (
    (1e5, 1e3, 0.5),
    (1e5, 100, 0.5),
    (1e5, 10, 0.5),
    (1e5, 1, 0.9),
    (100, 1, 0.9),
    (1, 1, 1),
)
"""The variances to add, against the error's: to lines, gaps and levels, and to bends and pairs.

The first are used that take no more than the given share of the rows' degrees of freedom.
"""


class Adjustment(NamedTuple):
    ordinary: slice
    """Where the ordinary coefficients are, without the intercept."""
    wide: System
    moves: Floats
    """For each of them, how all the coefficients move with it."""
    shift: Floats

    @classmethod
    def of(cls, search: Search, model: WorkingModel) -> "Adjustment | None":
        """`model` is the working model at the search's mode."""
        if len(search.terms.free) < 2:
            return None
        ordinary, dispersion = slice(1, len(search.terms.free)), search.strengths.dispersion
        for plain, other, share in WIDENINGS:
            widenings = np.where(search.terms.are_plain, plain, other)
            variances = search.variances + widenings * units(model, dispersion)
            wide = System.of(model, search.terms.prior[1] @ variances / dispersion)
            if wide.freedoms.sum() <= share * search.noise.rows:
                break
        root = wide.root()
        inverse = root @ root[ordinary].T
        moves = np.asarray(np.linalg.solve(inverse[ordinary], inverse.T).T, float)
        change = wide.solve(model.moments) - search.mode.coef - search.mode.step
        return cls(ordinary, wide, moves, moves @ change[ordinary])
