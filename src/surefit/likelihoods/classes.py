"""What the likelihoods of a response with several classes have in common."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from surefit.arrays import Array, Floats, Integers, namespace
from surefit.families import Multinomial
from surefit.likelihoods.base import Likelihood, Outcome
from surefit.sql.arithmetic import Arithmetic


class ClassLikelihood(Likelihood):
    """`y` is the position of a row's class, and the mean has a row for each class.

    There is one linear predictor fewer than there are classes.
    """

    family: Multinomial
    has_classes = True

    @property
    def n_predictors(self) -> int:
        return self.family.classes - 1

    def with_classes(self, number: int) -> Self:
        return replace(self, family=type(self.family)(number))

    def indicators(self, y: Array) -> Array:
        """Return a row for each class, which is 1 where the response is that class."""
        xp = namespace(y)
        return (y == xp.convert(np.arange(float(self.family.classes)))[:, None]) + xp.zeros(1)

    def correct(self, y: Array, eta: Array) -> Array:
        return (self.mean(eta).argmax(0) == y) + 0 * y

    def pearson_squares(self, y: Array, eta: Array, score: Array, information: Array) -> Array:
        return namespace(eta).expm1(self.unit_deviance(y, eta) / 2)  # (1 - p) / p

    def outcomes(self, classes: Sequence[object]) -> list[Outcome]:
        def of(k: int) -> Outcome:
            gradient = partial(self.class_gradient, k)
            curvature = partial(self.class_curvature, k)
            return Outcome(f"{classes[k]}:", lambda eta: self.mean(eta)[k], gradient, curvature)

        return [of(k) for k in range(len(classes))]

    @abstractmethod
    def arranged(self, levels: list[Any], reference: int, is_ordered: bool, text: str) -> list[Any]:
        """Put the levels of the response, which is written as `text`, in the classes' order."""

    @abstractmethod
    def describe(self, classes: Sequence[object]) -> str:
        """Say how the classes are modelled."""

    @abstractmethod
    def link_scale(self, eta: Floats) -> Floats:
        """Return the linear predictors as users see them."""

    @abstractmethod
    def predictor_names(self, classes: Sequence[object]) -> list[str]:
        """Name those."""

    @abstractmethod
    def predictors_for(self, shares: Floats) -> Floats:
        """Return the eta at which the classes have these probabilities."""

    @abstractmethod
    def class_gradient(self, k: int, eta: Floats) -> Floats:
        """Return the gradient in eta of one class's probability."""

    @abstractmethod
    def class_curvature(self, k: int, eta: Floats, move: Floats) -> Floats:
        """Return how that gradient changes as eta moves."""

    @abstractmethod
    def rivals(self) -> Integers:
        """Return, in a row for each class, the classes that it must be told from."""

    @abstractmethod
    def contrasts(self) -> Floats:
        """Return, for each class and rival, the combination of predictors that favours the class.

        No estimate exists just when some direction raises one of a row's contrasts and lowers none.
        """

    @abstractmethod
    def class_sql(self, k: int, sql: Arithmetic, combination: Callable[[Floats], str]) -> str:
        """Write one class's probability, given a way to write any combination of the predictors."""

    def check_design(self, intercept: bool) -> None:
        """Refuse a design that the model cannot take."""
