"""The uncertainty of functions of the coefficients and of the absorbed effects."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from surefit.analysis.fit_with_data import FitWithData
from surefit.arrays import Floats
from surefit.covariances import estimate_covariance
from surefit.engine.rows import Block
from surefit.errors import FormulaError
from surefit.inference.estimand import Estimand
from surefit.linalg import Root
from surefit.linalg.levels.sums import at_rows, spans_of
from surefit.linalg.matrix import Dense, Layout, Matrix
from surefit.solvers.basis import Basis
from surefit.solvers.within import Projection, Within


def estimand_of(with_data: FitWithData, values: Floats, gradients: Floats) -> Estimand:
    """Each row of `gradients` is in the coefficients, and may go on to the absorbed effects.

    The covariance of all the effects is too large to form. But each function depends on them along
    just one direction. With those directions as further columns, the usual covariance applies.
    """
    model, width = with_data.fitted.model, with_data.sample.rows.width
    if gradients.shape[1] == width:
        return model.covariance.of_functions(values, gradients)
    variant = model.covariance.settings.get("variant")
    if variant and variant not in ("HC0", "HC1"):
        raise FormulaError(
            f"This depends on the absorbed effects, so it is not offered for {variant} errors. Use "
            "another kind of standard errors."
        )
    optimum, within = with_data.optimum, with_data.within
    assert within
    by_level = np.ascontiguousarray(gradients[:, width:].T)
    first = spans_of(model.spec.design.absorbed_sizes)[0]
    own = gradients[:, :width] - by_level.T @ within.projection.by_level
    own -= np.outer(by_level[first].sum(axis=0), within.projection.centre)
    directions = _orthonormal_directions(within, by_level)

    # The new columns are orthogonal to the others. They lie among the effects, so add no rank.
    extra = directions.shape[1]
    root = block_diag(optimum.factor.root.dense, np.eye(extra))
    rows = optimum.bind(with_data.sample.rows).map(partial(_widened, directions), width + extra)
    basis = Basis(optimum.basis.columns, np.zeros(width + extra), Layout.separate(width + extra))
    nothing = Projection(basis.centre, np.zeros((len(directions), width + extra)))
    wider = replace(
        optimum,
        basis=basis,
        working=np.append(optimum.working, np.zeros(extra)),
        factor=replace(optimum.factor, root=Root(root)),
        within=Within(nothing, 0 * within.effects, within.system),
    )
    covariance = estimate_covariance(replace(with_data.sample, rows=rows), wider, variant)
    in_basis = own @ optimum.basis.to_raw(np.eye(width))
    estimand = covariance.of_functions(values, np.hstack([in_basis, by_level.T @ directions]))
    return replace(estimand, df=model.df)


def _orthonormal_directions(within: Within, gradients: Floats) -> Floats:
    """Return effects that span inverse(D'WD) @ gradients, and are orthonormal under D'WD."""
    sizes = np.sqrt((gradients**2 / within.system.weights.clip(1e-300)[:, None]).sum(axis=0))
    gradients = gradients[:, sizes > 0] / sizes[sizes > 0]
    solutions = within.system.solve(gradients, np.full(gradients.shape[1], 1e-11)).solutions
    values, vectors = np.linalg.eigh(gradients.T @ solutions)
    kept = values > 1e-14 * values.max(initial=0)
    return solutions @ (vectors[:, kept] / np.sqrt(values[kept]))


def _widened(directions: Floats, block: Block) -> Block:
    def build() -> Matrix:
        return Dense(
            np.hstack([block.design.columns_written().T, at_rows(directions, block.levels)])
        )

    return block.changed(build=build)
