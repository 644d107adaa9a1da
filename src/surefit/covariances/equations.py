"""What every covariance is estimated from: the equations that the coefficients solve."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surefit.arrays import Array, Floats, Integers
from surefit.covariances.base import Covariance
from surefit.engine.fusion import Fused
from surefit.engine.rows import Block, Rows, weigh
from surefit.errors import DataError
from surefit.linalg import Root
from surefit.linalg.levels.sums import LevelSums, Lines, lines_of
from surefit.linalg.matrix import Bordered
from surefit.model_frame.frame import ModelFrame
from surefit.solvers.basis import Basis
from surefit.solvers.optimum import Optimum
from surefit.solvers.within import Within

LEVELS = 32
"""From this many, a factor takes one entry for each level in the root, and not a whole column."""


@dataclass(frozen=True)
class EstimatingEquations:
    """The sum over the rows of each one's design times its score, which is zero at the estimate.

    A sandwich covariance is bread @ meat @ bread. The bread is the inverse of the equations'
    derivative, and the meat is their variance. All but `sample` is in the working `basis`.
    """

    sample: ModelFrame
    basis: Basis
    working: Floats
    bread_root: Root
    df_model: float
    """How many coefficients and absorbed effects were estimated."""
    pearson: float
    within: Within | None = None
    """Any absorbed effects, which are partialled out of the design."""

    @classmethod
    def of(cls, sample: ModelFrame, optimum: Optimum) -> "EstimatingEquations":
        """Return the likelihood's equations."""
        root, pearson = _inverse_information(sample, optimum), optimum.measures.pearson
        return cls(
            sample, optimum.basis, optimum.working, root, optimum.rank, pearson, optimum.within
        )

    @cached_property
    def rows(self) -> Rows:
        """The rows with the design that `working` multiplies."""
        self.require_residuals()
        rows = self.sample.rows
        return self.basis.bind(self.within.bind(rows) if self.within else rows)

    def require_residuals(self) -> None:
        if self.sample.nobs <= self.df_model:
            raise DataError(
                "The model is saturated, so it has no residuals for robust errors to use."
            )

    @property
    def df_resid(self) -> float:
        """The model's own reference: t if the dispersion is estimated, and else the normal."""
        return residual_df(self.sample, self.df_model)

    @property
    def coefficient_root(self) -> Root:
        """The design's own coefficients, in the coordinates that `bread_root` multiplies."""
        return self.raw_root(self.bread_root)

    def raw_root(self, root: Root) -> Root:
        """Turn a root in the working basis into one for the coefficients."""
        return self.basis.raw_root(root)

    @property
    def n_listed(self) -> int:
        """How many of the rows of `coefficient_root` are reported one by one."""
        return len(self.sample.spec.names)

    @property
    def fitted_columns(self) -> Integers:
        """The listed coefficients that were estimated."""
        return np.sort(self.basis.columns)

    @property
    def penalty_root(self) -> Floats:
        """In those coordinates, a root of the variance that a penalty adds to any sandwich."""
        return np.empty((self.bread_root.width, 0))

    def whitening(self, coef: Floats) -> tuple[Rows, Floats, Floats]:
        """Return rows with absorbed effects partialled out, and two things that they multiply.

        One gives their linear predictor at the model's `coef`, and one the bread's coordinates.
        """
        assert self.within
        columns = self.coefficient_root.rows(np.arange(len(coef)))
        return self.within.bind(self.sample.rows), coef, columns

    def completed(self, covariance: Covariance) -> Covariance:
        """Turn what was estimated from these equations into the covariance of the whole model."""
        return covariance

    def effects_within_clusters(self, variant: str) -> Callable[[Block], Floats] | None:
        """Return what gives any random effects that follow each direction of `bread_root`."""
        return None

    def by_level(self, factor: int) -> Floats:
        """Add up the rows' terms of the equations by the levels of one absorbed factor."""
        scores, size = self.scores, sum(self.sample.spec.design.absorbed_sizes)
        return sums_by_level(self.rows, size, factor, lambda block: [scores(block)])[0]

    # Each of these is a task, which refers to no rows but those of the block that it is given.

    @property
    def derivatives(self) -> Callable[[Block], tuple[Array, ...]]:
        """Gives each row's score and information, with its weight."""
        likelihood, working = self.sample.spec.likelihood, self.working

        def formula(y: Array, prior: Array, eta: Array) -> tuple[Array, ...]:
            return tuple(weigh(each, prior) for each in likelihood.derivatives(y, eta))

        terms = Fused(formula, self.rows.compiled)
        return lambda block: terms(block.response, block.weights, block.predictor(working))

    @property
    def scores(self) -> Callable[[Block], Array]:
        """Gives each row's score, with its weight."""
        derivatives = self.derivatives
        return lambda block: derivatives(block)[0]

    @property
    def information_terms(self) -> tuple[Rows, Callable[[Block], Array]]:
        """Rows, and what to multiply each by, whose squares add up to about the information."""
        derivatives, has_classes = self.derivatives, self.sample.spec.likelihood.has_classes

        def task(block: Block) -> Array:
            score, information = derivatives(block)[:2]
            return (
                score if has_classes else abs(information) ** 0.5
            )  # a score's square estimates it

        return self.rows, task

    @property
    def leverages(self) -> Callable[..., Array]:
        """Gives each row's leverage, given any variance that absorbed effects add to its fit."""
        derivatives, root = self.derivatives, self.bread_root

        def task(block: Block, of_effects: Array = 0.0) -> Array:
            return derivatives(block.single())[1] * (root.variances(block.design) + of_effects)

        return task


def sums_by_level(
    rows: Rows, size: int, factor: int, scores: Callable[[Block], Iterable[Floats]]
) -> list[Floats]:
    """Add up the design times each of several scores in one pass."""
    width, compiled = rows.width, rows.compiled

    def task(block: Block) -> tuple[LevelSums, ...]:
        columns, levels = lines_of(block.design), block.levels[:, [factor]]
        each = (Lines(columns, own, width) for own in scores(block))
        return tuple(LevelSums(size, levels, lines, compiled) for lines in each)

    return [sums.total() for sums in rows.run(task)]


def residual_df(sample: ModelFrame, df_model: float) -> float:
    """Return the degrees of freedom of t, which are infinite where the dispersion is known."""
    estimated = sample.spec.likelihood.family.estimates_dispersion
    return float(sample.nobs - df_model) if estimated else math.inf


def _inverse_information(sample: ModelFrame, optimum: Optimum) -> Root:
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
