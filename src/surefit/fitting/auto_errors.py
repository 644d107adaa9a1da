"""The covariance of a model with `auto()`, which takes the penalty as a prior."""

import math
from typing import Any

import numpy as np
from scipy.linalg import rq

from surefit.arrays import Floats
from surefit.covariances import Covariance, Errors
from surefit.covariances.bayesian import Bayesian, BayesianSandwich
from surefit.covariances.equations import residual_df
from surefit.covariances.sandwich import Heteroscedastic
from surefit.covariances.survey import DesignBased
from surefit.linalg import Root
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.weights import SAMPLING
from surefit.solvers.auto.adjustment import Adjustment
from surefit.solvers.auto.working import System, WorkingModel
from surefit.solvers.basis import Basis

KEPT_COUPLING = 2_000_000
"""Beyond this many entries, a large factor's errors are taken as independent of the others."""


def covariance_of(
    sample: ModelFrame,
    system: System,
    adjusted: Adjustment | None,
    basis: Basis,
    dispersion: float,
    rank: float,
    meat: WorkingModel | None,
    errors: Errors,
) -> Covariance:
    """With a `meat`, it is a sandwich with the prior's own variance added."""
    terms, variant = system.model.terms, getattr(errors, "variant", None)
    scale = 1.0 if variant == "HC0" else sample.nobs / max(sample.nobs - rank, 1)

    def root_of(system: System) -> Floats:
        root = system.root()
        if not meat:
            return root
        pulls = scale * meat.times(root) / dispersion + system.precisions[:, None] * root
        return np.asarray(root @ rq(_positive_root(root.T @ pulls), mode="r"))

    root = root_of(system)
    if adjusted:
        wide, narrow = root_of(adjusted.wide)[adjusted.ordinary], root[adjusted.ordinary]
        more = _positive_root(wide @ wide.T - narrow @ narrow.T)
        root = np.column_stack([root, adjusted.moves @ more])
    if root[terms.dense_coefficients :].size > KEPT_COUPLING:
        root[terms.dense_coefficients :] = 0.0
    dense, listed = terms.expanded(root) * math.sqrt(dispersion), terms.listed
    dense[:listed] = basis.to_raw(dense[:listed])
    dense[listed:] = in_single_precision(dense[listed:])
    own = np.sqrt(dispersion * system.of_levels[terms.dense_coefficients :])
    whole = Root(dense, terms.dense_columns + np.arange(len(own)), own)
    df = residual_df(sample, min(rank, sample.nobs - 1))
    parts: tuple[Any, ...] = whole, df, listed, None, None
    if not (errors.is_robust or sample.spec.weighting.kind == SAMPLING):
        return Bayesian(*parts)
    sandwich: Covariance = Heteroscedastic(Root(dense[:listed]), df, str(variant))
    if not variant:
        sandwich = DesignBased(sandwich.root, df, None, None, None, None)
    return BayesianSandwich(*parts, sandwich=sandwich)


def _positive_root(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.sqrt(values.clip(0)))


def in_single_precision(values: Floats) -> Floats:
    """Round so that a saved model can hold the rows in a quarter of the space, unchanged."""
    single = values.astype(np.float32)
    return np.asarray(single, float) if 1e-20 < abs(single).max(initial=0) < math.inf else values
