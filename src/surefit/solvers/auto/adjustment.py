"""Adjusting the ordinary coefficients for the inputs in full.

Shrinking a confounder's effect would hand the rest of it to the treatment. So the ordinary
coefficients take one Newton step towards a model whose tables are hardly shrunk. The tables move
with them, so that only what the inputs do not predict of an ordinary column changes a prediction.
"""

from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats
from surefit.engine.rows import Block
from surefit.solvers.auto.search import Search
from surefit.solvers.auto.strengths import units
from surefit.solvers.auto.working import System, WorkingModel, row_terms
from surefit.solvers.sums import Curvature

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


UNEVEN = 0.25
"""Under uneven weights, the shares are of this part of the effective number of rows."""


class Adjustment(NamedTuple):
    ordinary: slice
    """Where the ordinary coefficients are, without the intercept."""
    wide: System
    moves: Floats
    """For each of them, how all the coefficients move with it."""
    shift: Floats

    @classmethod
    def of(cls, search: Search, model: WorkingModel, is_uneven: bool) -> "Adjustment | None":
        """`model` is the working model at the search's mode.

        Under uneven weights, a few rows hold most of the information and are soon overfitted.
        """
        if len(search.terms.free) < 2:
            return None
        ordinary, dispersion = slice(1, len(search.terms.free)), search.strengths.dispersion
        rows = float(search.noise.rows)
        if is_uneven and search.likelihood.link.name != "identity":
            rows = min(rows, UNEVEN * _effective_rows(search))
        for plain, other, share in WIDENINGS:
            widenings = np.where(search.terms.are_plain, plain, other)
            variances = search.variances + widenings * units(model, dispersion)
            wide = System.of(model, search.terms.prior[1] @ variances / dispersion)
            if wide.freedoms.sum() <= share * rows:
                break
        root = wide.root()
        inverse = root @ root[ordinary].T
        moves = np.asarray(np.linalg.solve(inverse[ordinary], inverse.T).T, float)
        change = wide.solve(model.moments) - search.mode.coef - search.mode.step
        return cls(ordinary, wide, moves, moves @ change[ordinary])


def _effective_rows(search: Search) -> float:
    """Return Kish's number for the rows' information at the mode."""
    rows, at = search.rows, search.mode.predictor
    by_row = row_terms(search.likelihood, at, Curvature.EXPECTED, rows.compiled)

    def task(block: Block) -> tuple[float, float]:
        information = by_row(block)[2]
        repeats = 1.0 if block.repeats is None else block.repeats
        return float(information.sum()), float((information**2 / repeats).sum())

    total, squares = rows.run(task)
    return float(total**2 / squares)
