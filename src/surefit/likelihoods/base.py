"""What the solvers, the inference and the predictions need to know about a model's random part."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from surefit.arrays import Array, Floats, namespace
from surefit.engine.rows import Block, Passes, T
from surefit.families import Family, Link
from surefit.linalg.matrix import Dense, Gram, Layout, Matrix

ColumnsOf: TypeAlias = Callable[[Block], Matrix]
"""Gives a block's design, or some columns that are made from it."""


def design_of(block: Block) -> Matrix:
    return block.design


def along(directions: Floats) -> ColumnsOf:
    """Return the design's combinations in some directions."""
    return lambda block: Dense(block.dot(directions))


def _as_it_is(block: Block) -> Block:
    return block


class Rowwise(NamedTuple):
    """A likelihood at some coefficients, as a sum over the rows and a part that ties them."""

    likelihood: "Likelihood"
    change: Callable[[Block], Block] = _as_it_is
    """Gives the block on which that likelihood has the right scores."""
    deviance: float = 0.0
    """To be added to the rows' own."""
    coupling: Floats | None = None
    """What is to be subtracted from the rows' information."""

    def run(self, rows: Passes, task: Callable[[Block], T]) -> T:
        """Run a pass on the changed blocks."""
        change = self.change
        return rows.run(task if change is _as_it_is else lambda block: task(change(block)))

    def information(self, of_rows: Gram) -> Gram:
        return of_rows if self.coupling is None else np.asarray(of_rows) - self.coupling


@dataclass(frozen=True)
class Likelihood(ABC):
    """The log-likelihood of a row as a function of its linear predictor, eta.

    The methods on rows take NumPy arrays, tensors and traced symbols alike, and know nothing of
    prior weights. For the shapes with several predictors, see `surefit.likelihoods.predictors`.
    """

    family: Family
    link: Link

    has_classes: ClassVar[bool] = False
    """Whether the response is one of several classes. Then eta is a vector, and so is the mean."""
    takes_offset: ClassVar[bool] = True
    is_stacked: ClassVar[bool] = False
    """Whether each predictor has its own coefficients, so that `expand` returns a `Stacked`."""

    # The coefficients

    @property
    def n_predictors(self) -> int:
        return 1

    @property
    def df_per_row(self) -> int:
        """How many degrees of freedom each row brings."""
        return 1

    def expand(self, design: Matrix, intercept: bool) -> Matrix:
        """Return the matrix that turns the coefficients into every predictor of every row."""
        return design

    def layout(self, width: int) -> Layout:
        """Tell how the coefficients of that matrix belong to the design's columns."""
        return self.expand(Dense(np.empty((0, width))), True).layout

    def coefficient_names(self, columns: list[str], classes: Sequence[object]) -> list[str]:
        return columns

    @property
    def unknown(self) -> "ExtraParameter | None":
        """A parameter that must be estimated beside the coefficients, if there is one."""
        return None

    # The rows

    def rowwise(self, rows: Passes, coef: Floats, columns: ColumnsOf | None = None) -> Rowwise:
        """Return the form that a pass can add up. Any information will be of the `columns`."""
        return Rowwise(self)

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """Return the prediction."""

    @abstractmethod
    def unit_deviance(self, y: Array, eta: Array) -> Array:
        """Return twice the log-likelihood that each row loses against a perfect fit."""

    @abstractmethod
    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """Return each row's score in eta, and the information that standard errors use."""

    @abstractmethod
    def pearson_squares(self, y: Array, eta: Array, score: Array, information: Array) -> Array:
        """Return each row's squared Pearson residual."""

    @abstractmethod
    def correct(self, y: Array, eta: Array) -> Array:
        """Return the share of each row that a classifier gets right."""

    @abstractmethod
    def outcomes(self, classes: Sequence[object]) -> list["Outcome"]:
        """Return what marginal effects are effects on."""

    def observed_information(self, y: Array, eta: Array) -> Array:
        """Return each row's -d score / d eta, which can be negative."""
        return self.derivatives(y, eta)[1]

    # Quadrature moves all of a row's predictors alike, very many times. So it works on vectors.

    def flattened(self, y: Array, eta: Array) -> tuple[Array, ...]:
        """Return the few vectors on which the rows' likelihoods depend."""
        return y, eta

    def shifted(self, shift: Array, *flat: Array, deviance: bool = False) -> tuple[Array, ...]:
        """Return parts that add up to the score of such a move, and last any unit `deviance`."""
        y, eta = flat[0], flat[1] + shift
        score = self.derivatives(y, eta)[0]
        return (score, self.unit_deviance(y, eta)) if deviance else (score,)

    def score_from(self, y: Array, parts: Sequence[Array]) -> Array:
        """Turn those parts into the score of each predictor."""
        return parts[0]

    def rough_score(self, y: Array, eta: Array) -> Array:
        """Return the score for a step that need not be accurate far out in the tails."""
        return self.derivatives(y, eta)[0]

    def deviance_at(self, y: Array, etas: Sequence[Array]) -> Array:
        """Like `unit_deviance` for stacked predictors that come apart, as a kernel takes them."""
        return self.unit_deviance(y, namespace(y).stack(list(etas)))

    def rough_scores(self, y: Array, etas: Sequence[Array]) -> list[Array]:
        """Return `rough_score` as one array for each predictor, if the likelihood `is_stacked`.

        Override it with arithmetic on those arrays alone, and a compiled pass can trace it.
        """
        return list(self.rough_score(y, namespace(y).stack(list(etas))))

    def saturated_loglik(self, y: Array, weights: Array, trials: Array, dispersion: float) -> Array:
        """Return each row's log-likelihood at a perfect fit."""
        return 0 * y

    def unit(self, eta: Array) -> Array:
        """Return the size of a change in eta that counts as large."""
        return self.link.unit(eta)

    def without_rows(self) -> "Likelihood":
        """Return it as a fitted model keeps it."""
        return self

    def overshoot(self, move: Array, losses: Array, score: Array) -> Array:
        """Return how far a step has carried each row beyond its response, into a poor fit."""
        return namespace(move).minimum(abs(move), losses) * (move * score < 0)

    # The shape of the objective

    @property
    def is_least_squares(self) -> bool:
        """Whether the estimate has a closed form."""
        return False

    @property
    def is_canonical(self) -> bool:
        """Whether `derivatives` gives the observed information."""
        return True

    @property
    def is_convex(self) -> bool:
        """Whether the deviance is convex in the coefficients, so that an optimum is global."""
        return True

    @cached_property
    def means(self) -> tuple[float, float]:
        """The open interval of means that both the family and the link allow."""
        ours, theirs = self.family.means, self.link.means
        return max(ours[0], theirs[0]), min(ours[1], theirs[1])

    @cached_property
    def domain(self) -> tuple[float, float]:
        """The open interval of linear predictors that give such means."""
        if self.means == (-math.inf, math.inf):
            return self.means
        with np.errstate(all="ignore"):
            low, high = sorted(self.link.link(np.array(self.means)).tolist())
        return low, high

    @cached_property
    def is_bounded(self) -> bool:
        """Whether some linear predictors are not allowed."""
        return self.domain != (-math.inf, math.inf)

    def escape(self, y: Array) -> Array:
        """Return +1 or -1 for rows that fit ever better as a single eta runs that way, else 0."""
        (low, high), (left, right) = self.domain, self.link.limits
        side = namespace(y).zeros_like(y)
        rising = not self.link.is_decreasing
        if low == -math.inf and math.isfinite(left):
            side[y <= left] = -1.0
        if high == math.inf and math.isfinite(right) and (rising or self.is_bounded):
            side[y >= right if rising else y <= right] = 1.0
        return side

    # Words

    @property
    @abstractmethod
    def title(self) -> str:
        """What such a model is called."""

    @property
    def ratio_name(self) -> str | None:
        """What an exponentiated coefficient is, if it is anything."""
        return "Odds ratio" if self.link.name == "logit" else None


class Outcome(NamedTuple):
    """A prediction as a function of eta. `prefix` goes before the names of effects on it."""

    prefix: str
    value: Callable[[Floats], Floats]
    gradient: Callable[[Floats], Floats]
    curvature: Callable[[Floats, Floats], Floats]
    """How the gradient changes as eta moves in a direction."""


class ExtraParameter(ABC):
    """A positive parameter, such as theta, that the outer loop estimates by maximum likelihood."""

    name: ClassVar[str]

    @abstractmethod
    def at(self, value: float) -> Likelihood:
        """Return the likelihood with this value. Infinity gives the simpler model it tends to."""

    def derivatives(self, value: float, y: Array, eta: Array) -> tuple[Array, Array]:
        """Return each row's first and second derivative of the log-likelihood in the parameter.

        A family with a dispersion needs none, since the two are searched for together.
        """
        raise NotImplementedError

    def reweighed(self, value: float, block: Block, start: float = 1.0) -> Block:
        """Change some rows' weights from those that go with `start` to those for this value."""
        return block

    def slope(self, value: float) -> float:
        """Return the derivative of what users see, in the logarithm of the value."""
        return value

    @abstractmethod
    def search_range(self, typical_response: float) -> tuple[float, float]:
        """Return the values between which an estimate can be told from a limit."""

    @abstractmethod
    def no_estimate(self, is_large: bool = True) -> str:
        """Say why the simpler model is the best, and what to do."""
