"""The uncertainty of functions of the coefficients, the groups' effects and their variances."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from surefit.analysis.fit_with_data import FitWithData
from surefit.analysis.population import Population
from surefit.arrays import Floats, to_numpy
from surefit.covariances import errors_behind
from surefit.covariances.bayesian import Bayesian
from surefit.covariances.cluster_sums import cluster_totals, row_scores
from surefit.covariances.equations import EstimatingEquations
from surefit.engine.rows import Block
from surefit.errors import option, quote
from surefit.fitting.penalised import PenalisedModel
from surefit.fitting.penalised_inference import PenalisedFit
from surefit.inference.distributions import Reference
from surefit.inference.estimand import Estimand
from surefit.linalg import Root
from surefit.linalg.levels.sums import at_rows, spans_of
from surefit.linalg.matrix import Dense, Layout, Matrix
from surefit.linalg.root import narrow_root
from surefit.solvers.basis import Basis
from surefit.solvers.newton import Newton
from surefit.solvers.within import Projection, Within


def estimand_of(
    with_data: FitWithData,
    values: Floats,
    gradients: Floats,
    population: Population | None = None,
    are_means: bool = False,
) -> Estimand:
    """Each row of `gradients` is in the coefficients, and may go on from there.

    What follows is in the absorbed effects, or in the variances of the `population`.
    """
    model, width = with_data.fitted.model, with_data.sample.rows.width
    gradients = np.where(np.isfinite(values)[:, None], gradients, 0.0)
    if population:
        return _with_random_terms(with_data, values, gradients, population)
    if not model.absorbed:
        estimand = with_data.covariance.of_functions(values, gradients)
        if not _may_fit_each_cluster(with_data):
            return estimand
        equations = with_data.equations
    elif not abs(gradients[:, width:]).sum() > 1e-12:  # the absorbed effects have cancelled
        return with_data.covariance.of_functions(values, gradients[:, :width])
    elif (variant := model.covariance.settings.get("variant")) not in (None, "HC0", "HC1"):
        reason = (
            f"it depends on the absorbed effects, which have no {variant} errors. Contrasts on the "
            "link scale do not. For independent rows, HC1 gives this one"
        )
        return Estimand(values, np.full((len(values), 1), np.nan), Reference(model.df), reason)
    else:
        equations, gradients = _with_effects_as_columns(with_data, gradients)
        estimand = (
            errors_behind(model.covariance).estimate(equations).of_functions(values, gradients)
        )
        estimand = replace(estimand, reference=Reference(model.df))
        if not _may_fit_each_cluster(with_data):
            return estimand
    return _with_what_clusters_hide(estimand, equations, gradients, are_means)


def add_reasons(table: pd.DataFrame, reasons: Sequence[str], estimand: Estimand) -> None:
    """Say why each row that lacks an estimate, or an error, does so."""
    texts = [f"Not estimable: {reason}." if reason else "" for reason in reasons]
    for k in np.flatnonzero(np.isnan(estimand.root).any(axis=1)) if estimand.reason else ():
        texts[k] = texts[k] or f"No standard error: {estimand.reason}."
    if any(texts):
        table["reason"] = texts


def _with_random_terms(
    with_data: FitWithData, values: Floats, gradients: Floats, population: Population
) -> Estimand:
    covariance, width = with_data.fitted.model.covariance, with_data.sample.rows.width
    assert isinstance(covariance, Bayesian)
    gradients[:, population.averaged_columns] = 0.0
    if not population.depends_on_variances:
        return covariance.of_functions(values, gradients)
    if not covariance.variance_errors:  # the earliest saved models lack them
        posed = PenalisedModel(with_data.sample, Newton().max_iterations)
        covariance = PenalisedFit(posed, posed.estimate(bool(posed.curves))).covariance
    estimand = covariance.of_functions(values, gradients[:, :width])
    return covariance.with_variances(estimand, gradients[:, width:])


def _may_fit_each_cluster(with_data: FitWithData) -> bool:
    """Tell whether the model has enough parameters to give every cluster an effect of its own."""
    fitted = with_data.fitted
    settings = fitted.model.covariance.settings
    if not settings.get("groups") or fitted.model.spec.likelihood.has_classes:
        return False
    fewest = min([settings["groups"], *settings.get("others", {}).values()])
    return bool(fitted.statistics.rank >= fewest)


def _with_what_clusters_hide(
    estimand: Estimand, equations: EstimatingEquations, gradients: Floats, are_means: bool
) -> Estimand:
    """Allow for a model in which each cluster has an effect of its own.

    Every cluster's residuals then add up to zero, so the sandwich misses the errors of those
    effects. No residual can measure them. Where they are the lesser part of a difference, they are
    added as for independent rows. A mean rests on them, and so gets no error.
    """
    derivatives, sample = equations.derivatives, equations.sample
    white = equations.basis.raw_root(equations.bread_root).after(gradients)
    directions = Root(equations.bread_root.times(white.T))

    def columns(block: Block) -> list[Floats]:
        score, information = map(to_numpy, derivatives(block))
        moves = row_scores(block, lambda rows: derivatives(rows)[1], directions)
        return [np.column_stack([score, abs(score), information]), *moves]

    for way, name in enumerate(sample.spec.extras.clusters):
        found = cluster_totals(equations.rows, columns, len(white) + 3, (way,))
        totals = np.vstack([sums for _, sums in found])
        if abs(totals[:, 0]).sum() > 1e-6 * totals[:, 1].sum():
            continue
        dispersion = equations.pearson / (sample.nobs - equations.df_model)
        hidden = narrow_root((totals[:, 3:] * np.sqrt(dispersion / totals[:, 2:3])).T)
        sizes, measured = ((x**2).sum(axis=1) for x in (hidden, estimand.root))
        root = np.hstack([hidden, estimand.root])
        root[sizes > (1e-9 if are_means else 1.0) * measured] = np.nan
        reason = (
            f"each cluster of {quote(name)} has an effect of its own, whose error clustering "
            "cannot measure. Contrasts within clusters have errors. If the rows of a cluster are "
            f"independent, {option('cov', 'HC1')} gives this one"
        )
        return replace(estimand, root=root, reason=reason)
    return estimand


def _with_effects_as_columns(
    with_data: FitWithData, gradients: Floats
) -> tuple[EstimatingEquations, Floats]:
    """Return equations in which the functions depend on columns alone, and the gradients.

    The covariance of all the effects is too large to form. But each function depends on them along
    just one direction. With those directions as further columns, the usual covariance applies.
    """
    model, width = with_data.fitted.model, with_data.sample.rows.width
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
        with_data.equations,
        sample=replace(with_data.sample, rows=rows),
        basis=basis,
        working=np.append(optimum.working, np.zeros(extra)),
        bread_root=Root(root),
        within=Within(nothing, 0 * within.effects, within.system),
    )
    in_basis = own @ optimum.basis.to_raw(np.eye(width))
    gradients = np.hstack([in_basis, by_level.T @ directions])
    return wider, gradients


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
