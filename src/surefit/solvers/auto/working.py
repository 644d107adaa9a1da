"""The quadratic that stands in for the deviance, and its penalised information."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from surefit.arrays import Array, Floats
from surefit.engine.fusion import Fused
from surefit.engine.rows import Block, Rows
from surefit.likelihoods import Likelihood
from surefit.linalg.dense_system import DenseSystem
from surefit.linalg.mixed_system import Indefinite
from surefit.solvers.auto.terms import Coarsening, Terms
from surefit.solvers.sums import Curvature, evaluation_formula

NEGLIGIBLE = 1e-3
"""A wave whose prior variance is this share of its error's, or less, is left at zero."""
LEVELS_AT_ONCE = 2048


class Predictor(NamedTuple):
    """What `auto()` adds to the linear predictor, for blocks of the inputs at their finest."""

    coarsening: Coarsening
    coef: Floats

    def __call__(self, block: Block) -> Floats:
        return np.asarray(self.coarsening.of(block.design).dot(self.coef))


def row_terms(
    likelihood: Likelihood, at: Predictor | None, curvature: Curvature, compiled: bool
) -> Callable[[Block], tuple[Array, ...]]:
    """Return what gives the rows' predictor, score, weight and squared score, and Pearson's sum."""
    terms = Fused(evaluation_formula(likelihood, curvature), compiled)

    def task(block: Block) -> tuple[Array, ...]:
        own = at(block) if at else np.zeros(len(block.response))
        score, weights, _, pearson, *_ = terms(block.response, block.weights, own + block.offset)
        squares = score**2 if block.repeats is None else score**2 / block.repeats
        return own, score, weights * np.ones(len(own)), squares, float(pearson)

    return task


def spread_of(rows: Rows, likelihood: Likelihood) -> float:
    """Return how many times more the scores vary than their information says, before any term."""
    by_row = row_terms(likelihood, None, Curvature.EXPECTED, rows.compiled)
    information, squares = rows.run(lambda x: tuple(float(own.sum()) for own in by_row(x)[2:4]))
    return float(squares / information)


@dataclass(frozen=True)
class WorkingModel:
    """A weighted regression on some terms, which matches the deviance at a `Predictor`."""

    terms: Terms
    gram: Floats
    """Of the dense columns, as `information` is of their coefficients."""
    information: Floats
    border: Any
    """The large factors' rows of the whole design's Gram matrix."""
    moments: Floats
    total: float
    """The working response's sum of squares."""
    pearson: float
    total_information: float
    spread: float
    """How many times more the scores vary than their information says."""
    _eliminated: dict[tuple[int, float], Floats] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        rows: Rows,
        likelihood: Likelihood,
        terms: Terms,
        at: Predictor | None,
        curvature: Curvature = Curvature.EXPECTED,
        of_squares: bool = False,
    ) -> "WorkingModel":
        """With `of_squares`, the scores' squares are the weights, as in a sandwich's meat."""
        by_row = row_terms(likelihood, at, curvature, rows.compiled)
        coarsening, tabled, width = terms.coarsening, len(terms.tabled), terms.dense_columns

        def task(block: Block) -> tuple[Any, ...]:
            own, score, weights, squares, pearson = by_row(block)
            weights = squares if of_squares else weights
            design, border = coarsening.of(block.design), sparse.csr_array((0, 0))
            if design.width > width:
                border = (
                    sparse.diags_array(weights) @ design.rows[:, width:]
                ).T.tocsr() @ design.rows
            working = score + weights * own
            sums = [pearson + own @ (working + score), pearson, weights.sum(), squares.sum()]
            gram = design.with_places(design.places[:tabled]).gram(weights)
            return gram, border, design.tdot(working), np.array(sums)

        gram, border, moments, sums = rows.run(task)
        total, pearson, information, squares = sums.tolist()
        own = terms.reduced_gram(gram), border, terms.reduced(moments)
        return cls(terms, gram, *own, total, pearson, information, squares / information)

    @cached_property
    def diagonal(self) -> Floats:
        of_levels = self.border.diagonal(self.terms.dense_columns) if self.terms.large else []
        return np.append(self.information.diagonal(), of_levels)

    def times(self, coef: Floats) -> Floats:
        """Multiply a vector or a matrix by the whole information."""
        terms, size = self.terms, len(self.information)
        product = self.information @ coef[:size]
        if not terms.large:
            return product
        product += terms.reduced(self.border.T @ coef[size:])[:size]
        return np.concatenate([product, self.border @ terms.expanded(coef)])

    def coupling(self, place: slice) -> Any:
        """Return one large factor's rows of the border, in the dense columns."""
        size = len(self.information)
        return self.border[place.start - size : place.stop - size, : len(self.gram)]

    def without(self, place: slice, precision: float) -> Floats:
        """Return the dense coefficients' information once that factor's effects are eliminated."""
        if (key := (place.start, precision)) not in self._eliminated:
            rows, gram = self.coupling(place), self.gram.copy()
            roots = np.sqrt(self.diagonal[place] + precision)[:, None]
            for k in range(0, len(roots), LEVELS_AT_ONCE):
                some = rows[k : k + LEVELS_AT_ONCE].toarray() / roots[k : k + LEVELS_AT_ONCE]
                gram -= some.T @ some
            self._eliminated.clear()
            self._eliminated[key] = self.terms.reduced_gram(gram)
        return self._eliminated[key]


class System:
    """The information plus the prior's precision, factored.

    Of the large factors, the one that takes the most degrees of freedom is eliminated exactly. The
    others are taken as uncoupled for the variances. Conjugate gradients solve exactly.
    """

    @classmethod
    def of(cls, model: WorkingModel, variances: Floats) -> "System":
        """The `variances` are over the dispersion. Those of the free coefficients are 0."""
        size, ratios = len(model.information), variances * model.diagonal
        is_shrunk = np.append(ratios[:size] > NEGLIGIBLE, variances[size:] > 1e-150)
        return cls(model, np.where(is_shrunk, np.maximum(1 / variances, 1e-11 * model.diagonal), 0))

    def renewed(self, model: WorkingModel) -> "System":
        """Return that of the same prior with another working model."""
        return System(model, self.precisions)

    def __init__(self, model: WorkingModel, precisions: Floats) -> None:
        """A wave that is left out has a precision of 0, as the free coefficients do."""
        terms, size, diagonal = model.terms, len(model.information), model.diagonal
        self.model, self.precisions, self.is_shrunk = model, precisions, precisions > 0
        self.is_active = self.is_shrunk | (np.arange(terms.size) < len(terms.free))
        self.active, self.level_precisions = np.flatnonzero(self.is_active[:size]), self.precisions
        information, self.eliminated = model.information, None
        large = [x for x in terms.coefficients[1 + len(terms.tabled) :] if self.is_active[x].any()]
        if large:
            shares = diagonal / (diagonal + self.precisions)
            place = self.eliminated = max(large, key=lambda x: shares[x].sum())
            self.level_precisions = self.precisions.copy()  # rounded, so as to eliminate less often
            self.level_precisions[place] = 2 ** (np.rint(2 * np.log2(precisions[place].min())) / 2)
            information = model.without(place, self.level_precisions[place.start])
        inner = information.take(self.active, 0).take(self.active, 1)
        inner[np.diag_indices(len(inner))] += self.precisions[self.active]
        if not (factor := DenseSystem.of(inner)):
            raise Indefinite
        self.factor = factor

    @cached_property
    def of_levels(self) -> Floats:
        """The large factors' effects' variances if all else were known, and 0 for the others."""
        own = np.where(self.is_active, 1 / (self.model.diagonal + self.level_precisions), 0.0)
        own[: len(self.model.information)] = 0.0
        return own

    @cached_property
    def freedoms(self) -> Floats:
        """Each coefficient's effective degrees of freedom."""
        root = self.factor.root.dense
        found = self.model.diagonal / (self.model.diagonal + self.precisions)
        found[self.active] = 1 - np.vecdot(root, root) * self.precisions[self.active]
        return np.where(self.is_active, found, 0.0)

    @property
    def complexity(self) -> float:
        """The log-determinant that the marginal likelihood charges for the shrunk coefficients."""
        free = len(self.model.terms.free)
        value = self.factor.log_determinant - np.log(self.of_levels[self.of_levels > 0]).sum()
        value -= np.linalg.slogdet(self.model.information[:free, :free])[1]
        return float(value - np.log(self.precisions[self.is_shrunk]).sum())

    @cached_property
    def _coupling(self) -> Any:
        assert self.eliminated
        return self.model.coupling(self.eliminated)

    def root(self) -> Floats:
        """Return the dense part of a root of the inverse. `of_levels` is the rest of that."""
        terms, place = self.model.terms, self.eliminated
        root = np.zeros((terms.size, len(self.active)))
        root[self.active] = self.factor.root.dense
        if place:
            moves = self._coupling @ terms.expanded(root[: terms.dense_coefficients])
            root[place] = -self.of_levels[place, None] * moves
        return root

    def _nearly(self, vector: Floats) -> Floats:
        terms, place, found = self.model.terms, self.eliminated, self.of_levels * vector
        if place:
            vector = vector[: terms.dense_coefficients] - terms.reduced(
                found[place] @ self._coupling
            )
        found[self.active] = self.factor.solve(vector[self.active])
        if place:
            moves = self._coupling @ terms.expanded(found[: terms.dense_coefficients])
            found[place] -= self.of_levels[place] * moves
        return found

    def solve(self, vector: Floats) -> Floats:
        """Return the inverse times a vector, with zeros for the waves that are left out."""
        from scipy.sparse.linalg import LinearOperator, cg

        if not self.eliminated:
            return self._nearly(vector)

        def times(x: Floats) -> Floats:
            return np.asarray((self.model.times(x) + self.precisions * x) * self.is_active)

        whole, nearly = (
            LinearOperator((len(vector),) * 2, x, dtype=float) for x in (times, self._nearly)
        )
        return np.asarray(cg(whole, vector * self.is_active, rtol=1e-11, maxiter=2000, M=nearly)[0])
