"""The covariance that the likelihood implies: the inverse information, times the dispersion."""

import math

import numpy as np

from surefit.covariances.base import Covariance
from surefit.linalg import Root
from surefit.linalg.matrix import Bordered
from surefit.model_frame.frame import ModelFrame
from surefit.solvers.optimum import Optimum

LEVELS = 32
"""From this many, a factor takes one entry for each level in the root, and not a whole column."""


class ModelBased(Covariance):
    kind, is_robust = "model", False

    @classmethod
    def estimate(cls, sample: ModelFrame, optimum: Optimum) -> "ModelBased":
        rank = optimum.rank
        spread = math.sqrt(sample.dispersion(optimum.measures.pearson, rank))
        root = optimum.basis.raw_root(inverse_information(sample, optimum))
        return cls(root.scaled(spread), residual_df(sample, rank))

    def __str__(self) -> str:
        return "model-based"


def residual_df(sample: ModelFrame, rank: float) -> float:
    """Return the model's own reference: t if the dispersion is estimated, and else the normal."""
    estimated = sample.spec.likelihood.family.estimates_dispersion
    return float(sample.nobs - rank) if estimated else math.inf


def inverse_information(sample: ModelFrame, optimum: Optimum) -> Root:
    """Return its root in the optimum's basis, with the largest factor eliminated."""
    basis, design = optimum.basis, sample.spec.design
    if optimum.within:  # no factor's columns are orthogonal once the effects are taken out
        return optimum.factor.root
    span = max(design.spans, key=lambda span: span.stop - span.start)
    is_large = span.stop - span.start >= LEVELS and not sample.spec.likelihood.has_classes
    if not is_large or optimum.factor.root.positions.size:
        return optimum.factor.root
    own = np.intersect1d(np.arange(span.start, span.stop), basis.columns)
    own = np.setdiff1d(own[basis.centre[own] == 0], list(basis.derived)).astype(np.intp)
    # No row has two of a factor's columns, unless it interacts with a spline or the like.
    is_factor = all(
        x.levels or x.size == 1 for x in (design.factors[text] for text, _ in span.piece)
    )
    eliminated = is_factor and basis.factor(Bordered.of(optimum.information, own), math.inf)
    return (eliminated or optimum.factor).root
