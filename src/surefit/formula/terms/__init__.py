"""How a value becomes columns of the design: one file for each kind, and each listed here."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from surefit.formula.terms.bands import Bands
from surefit.formula.terms.base import Encoding, Transform
from surefit.formula.terms.codebook import Codebook
from surefit.formula.terms.event import EventCells
from surefit.formula.terms.grid import Grid
from surefit.formula.terms.levels import Levels
from surefit.formula.terms.number import Number
from surefit.formula.terms.polynomial import Orthogonal, Powers
from surefit.formula.terms.preparation import (
    GapIndicator,
    MeanFilling,
    Preparation,
    Regrouping,
    filling,
)
from surefit.formula.terms.scaling import Affine
from surefit.formula.terms.smooth import Smooth
from surefit.formula.terms.spline import BSpline, NaturalBSpline, NaturalSpline
from surefit.formula.terms.winsor import Winsorised
from surefit.io import Role

__all__ = [
    "LEARNERS",
    "PREPARERS",
    "Encoding",
    "Learner",
    "Levels",
    "Number",
    "States",
    "Transform",
    "states_by_kind",
]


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
    "winsor": Learner(Winsorised.learn, (Winsorised,), nests=True),
    "poly": Learner(Orthogonal.learn, (Orthogonal, Powers)),
    "bs": Learner(BSpline.learn, (BSpline,)),
    "cr": Learner(NaturalSpline.learn, (NaturalSpline,)),
    "ns": Learner(NaturalBSpline.learn, (NaturalBSpline,)),
    "s": Learner(Smooth.learn, (Smooth,)),
    "auto": Learner(Grid.learn, (Grid,)),
}


class Preparer(NamedTuple):
    """A formula function that prepares a column. It may stand anywhere that the column could."""

    learn: Callable[..., Preparation]
    results: tuple[type[Preparation], ...]
    role: Role | None
    """How it reads its operand, unless as it is itself read."""
    takes_gaps: bool = False

    @property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.learn).parameters)


PREPARERS = {
    "cut": Preparer(Bands.learn, (Bands,), Role.NUMBER),
    "lump": Preparer(Regrouping.lumping, (Regrouping,), Role.LEVELS),
    "recode": Preparer(Regrouping.recoding, (Regrouping,), Role.LEVELS),
    "fill": Preparer(filling, (MeanFilling, Regrouping), None, takes_gaps=True),
    "missing": Preparer(GapIndicator.learn, (GapIndicator,), Role.AUTO, takes_gaps=True),
    "auto": Preparer(Regrouping.pooling, (Regrouping,), None, takes_gaps=True),
}

States: TypeAlias = dict[str, Any]
"""By the text of its call, each `Transform` or `Preparation` learned, and any `Codebook`."""


def states_by_kind() -> dict[str, Any]:
    """Return the classes by their tags in a saved model."""
    functions: list[Learner | Preparer] = [*LEARNERS.values(), *PREPARERS.values()]
    kinds: list[Any] = [
        Codebook,
        EventCells,
        *(each for function in functions for each in function.results),
    ]
    return {each.kind: each for each in kinds}
