"""The estimating equations of a partial likelihood, in which a row's term is its score residual."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surefit.arrays import Array, Floats
from surefit.covariances.equations import EstimatingEquations
from surefit.engine.rows import Block, Rows
from surefit.errors import FormulaError, quote, spell
from surefit.likelihoods import PartialLikelihood
from surefit.likelihoods.base import design_of
from surefit.likelihoods.partial.base import ByRow, Conditioned, row_weights
from surefit.linalg.matrix import Dense, Layout
from surefit.linalg.root import Root
from surefit.model_frame.cluster_counts import clusters_by_level
from surefit.model_frame.frame import ModelFrame
from surefit.solvers.basis import Basis
from surefit.solvers.optimum import Optimum

FEWEST_ROWS = 10
"""In strata that are smaller on average, the rows' residuals are too far from independent."""


def equations_of(sample: ModelFrame, optimum: Optimum) -> EstimatingEquations:
    """Return the likelihood's equations, of whichever kind it is."""
    if not sample.spec.risk:
        return EstimatingEquations.of(sample, optimum)
    root, pearson = optimum.factor.root, optimum.measures.pearson
    return PartialEquations(sample, optimum.basis, optimum.working, root, optimum.rank, pearson)


def with_residuals(sample: ModelFrame, rows: Rows, residuals: ByRow, width: int) -> Rows:
    """Return the rows with their residuals for a design."""
    _require_whole_sets(sample)
    return rows.map(lambda block: block.changed(build=lambda: Dense(residuals(block))), width)


def weights_for_scores(block: Block) -> tuple[Array, ...]:
    """Such a design holds all of a row's term but its weight."""
    return (row_weights(block),) * 2


@dataclass(frozen=True)
class PartialEquations(EstimatingEquations):
    @cached_property
    def _sets(self) -> tuple[Rows, Conditioned]:
        likelihood, bound = self.sample.spec.likelihood, self.basis.bind(self.sample.rows)
        assert isinstance(likelihood, PartialLikelihood)
        return bound, likelihood.at(bound, self.working, design_of)

    @cached_property
    def rows(self) -> Rows:
        bound, sets = self._sets
        return with_residuals(self.sample, bound, sets.score_residuals(), bound.width)

    @property
    def information_terms(self) -> tuple[Rows, Callable[[Block], Array]]:
        """With no event, a residual is the expected events times the distance from the sets."""
        (bound, sets), working = self._sets, self.working
        residuals, with_expected = sets.score_residuals(), sets.with_expected()

        def terms(block: Block) -> Floats:
            expected = np.exp(with_expected(block).predictor(working)).clip(1e-200)
            without_events = block.changed(response=0 * block.response)
            return np.asarray(residuals(without_events) / np.sqrt(expected)[:, None])

        rows = with_residuals(self.sample, bound, terms, bound.width)
        return rows, lambda block: np.sqrt(row_weights(block))

    @property
    def derivatives(self) -> Callable[[Block], tuple[Array, ...]]:
        return weights_for_scores


@dataclass(frozen=True, kw_only=True)
class Influences(PartialEquations):
    """For any estimates, given each row's influence on them. Any kind of errors can use it."""

    influences: ByRow

    @classmethod
    def beside(cls, equations: EstimatingEquations, influences: ByRow, size: int) -> "Influences":
        """The `influences` read the blocks of the equations' sample."""
        basis = Basis(np.arange(size), np.zeros(size), Layout.separate(size))
        rest = Root(np.eye(size)), equations.df_model, 0.0
        return cls(equations.sample, basis, np.zeros(size), *rest, influences=influences)

    @cached_property
    def rows(self) -> Rows:
        return with_residuals(self.sample, self.sample.rows, self.influences, len(self.working))


def has_small_sets(sample: ModelFrame) -> bool:
    """Tell whether the independent units are the strata, and not the rows."""
    likelihood = sample.spec.likelihood
    assert isinstance(likelihood, PartialLikelihood)
    strata = likelihood.strata
    return bool(strata and (not sample.spec.follow_up or sample.nobs < FEWEST_ROWS * strata.size))


def _require_whole_sets(sample: ModelFrame) -> None:
    likelihood = sample.spec.likelihood
    assert isinstance(likelihood, PartialLikelihood)
    if not ((strata := likelihood.strata) and has_small_sets(sample)):
        return
    if sample.spec.extras.clusters:
        sets = sample.collect(lambda part: part.frame.levels_of(strata)[part.positions])
        if (clusters_by_level(sample, sets, strata.size).max(axis=1) == 1).any():
            return
    how = spell("cov=surefit.Cluster(column)", "--cluster COLUMN")
    raise FormulaError(
        f"These errors take the rows of one set of {quote(strata.label)} for separate units, "
        f"though they are compared with each other. Use {how}, with those sets or coarser groups."
    )
