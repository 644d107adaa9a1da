"""Estimating the components' variances on a working model, by Fellner and Schall's steps.

A step multiplies each by the ratio of its scores' squares to what they are expected to be. Each
term is also charged some further degrees of freedom, which takes a weak one all the way to zero.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats
from surefit.solvers.auto.terms import Component
from surefit.solvers.auto.working import System, WorkingModel

STEPS, STRIDE = 6, 1.2
"""How many steps a round takes, and how much longer each is than the plain one."""
CHARGES = 0.3, 0.5, 0.7
"""For a shared component, a term of one input, and a pair."""
SPENT = 0.03
"""A term with fewer degrees of freedom than this, and falling, is set to zero."""
FIRST, REVIVED = 3.0, 0.3
"""Against the error's variance, where a new component starts, and one that was set to zero."""


@dataclass(frozen=True)
class Noise:
    """How the dispersion that the strengths are set against is found."""

    rows: int
    least: float
    is_known: bool
    ceiling: float
    """The largest variance that a component may give the linear predictor."""

    def dispersion(self, model: WorkingModel, squares: float, freedom: float) -> float:
        """Return it where the working model has this residual sum of `squares`."""
        if self.is_known:
            return self.least
        left = self.rows / max(self.rows - freedom, 0.01 * self.rows)
        return max(model.spread * left * squares / max(model.pearson, 1e-300), self.least)


@dataclass(frozen=True)
class Strengths:
    """The variances, and the minimum of the penalised working model at them."""

    variances: dict[Component, float]
    dispersion: float
    system: System
    coef: Floats

    @classmethod
    def of(
        cls,
        model: WorkingModel,
        noise: Noise,
        known: Mapping[Component, float],
        freedom: float,
        revives: bool,
        steps: int = STEPS,
    ) -> "Strengths":
        """Start from some `known` variances, which used that many degrees of `freedom`."""
        (names, shapes), information = model.terms.prior, model.diagonal
        dispersion = noise.dispersion(model, model.pearson, freedom)
        variances = units(model, dispersion) * FIRST
        alive = {inputs for (inputs, _), variance in known.items() if variance}
        for k, name in enumerate(names):
            if name in known:
                least = revives * REVIVED / FIRST * (0.1 if name[0] in alive else 1.0)
                variances[k] = max(known[name], least * variances[k])
        owners = np.unique([str(x if x[0] == () else x[0]) for x in names], return_inverse=True)[1]
        charges = np.array([CHARGES[len(inputs)] for inputs, _ in names])
        ceilings = noise.ceiling * model.total_information / (information @ shapes).clip(1e-300)
        for step in range(steps + 1):
            prior = shapes @ variances
            system = System.of(model, prior / dispersion)
            coef = system.solve(model.moments)
            if step == steps:
                break
            scores = model.moments - model.times(coef)
            expected = np.where(system.is_shrunk, system.freedoms / prior, information / dispersion)
            expected = (expected @ shapes).clip(1e-300)
            used = np.bincount(owners, expected * variances)[owners].clip(1e-12)
            ratios = (scores / dispersion) ** 2 @ shapes / expected / (1 + charges / used)
            variances = np.minimum(variances * (ratios**STRIDE).clip(0.01, 30), ceilings)
            variances[(used < SPENT) & (ratios < 1)] = 0.0
            squares = model.total - float(coef @ (model.moments + scores))
            dispersion = noise.dispersion(model, squares, system.freedoms.sum())
        return cls(dict(zip(names, variances.tolist(), strict=True)), dispersion, system, coef)


def units(model: WorkingModel, dispersion: float) -> Floats:
    """Return the variance at which each component's best-measured wave is half shrunk."""
    most = (model.terms.prior[1] * model.diagonal[:, None]).max(axis=0).toarray().ravel()
    return np.asarray(dispersion / most.clip(1e-12 * model.total_information))
