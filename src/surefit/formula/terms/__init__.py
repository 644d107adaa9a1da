"""How a value becomes columns of the design: one file for each kind, and each listed here."""

import inspect
from collections.abc import Callable
from typing import NamedTuple

from surefit.formula.terms.base import Encoding, Transform
from surefit.formula.terms.levels import Levels
from surefit.formula.terms.number import Number
from surefit.formula.terms.polynomial import Orthogonal, Powers
from surefit.formula.terms.scaling import Affine
from surefit.formula.terms.smooth import Smooth
from surefit.formula.terms.spline import BSpline, NaturalBSpline, NaturalSpline

__all__ = ["LEARNERS", "Encoding", "Learner", "Levels", "Number", "Transform", "transforms_by_kind"]


class Learner(NamedTuple):
    """A formula function that learns from the training rows."""

    learn: Callable[..., Transform]
    """It takes the values, and then the arguments that a formula may give."""
    results: tuple[type[Transform], ...]
    nests: bool = False
    """Whether it makes a single column, and so may stand inside another expression."""

    @property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.learn).parameters)


LEARNERS = {
    "center": Learner(Affine.centred, (Affine,), nests=True),
    "scale": Learner(Affine.learn, (Affine,), nests=True),
    "poly": Learner(Orthogonal.learn, (Orthogonal, Powers)),
    "bs": Learner(BSpline.learn, (BSpline,)),
    "cr": Learner(NaturalSpline.learn, (NaturalSpline,)),
    "ns": Learner(NaturalBSpline.learn, (NaturalBSpline,)),
    "s": Learner(Smooth.learn, (Smooth,)),
}


def transforms_by_kind() -> dict[str, type[Transform]]:
    """Return the classes by their tags in a saved model."""
    return {each.kind: each for learner in LEARNERS.values() for each in learner.results}
