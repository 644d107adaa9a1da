"""Weights that depend on just the class, as after undersampling or balancing.

Under the logit link they only shift the log odds (Prentice and Pyke). The unweighted rows with that
shift as an offset estimate the same model, without letting a few heavy rows sway it. That needs the
model to be about right. An ordinary term's effect may vary with the risk, and then the weights say
over whom it is averaged, so beside one they are kept.
"""

import math

import numpy as np

from surefit.arrays import Floats
from surefit.engine.rows import Block
from surefit.model_frame.copies import is_binary
from surefit.model_frame.frame import ModelFrame
from surefit.solvers import sums


def class_shift(sample: ModelFrame) -> float | None:
    """Return what the weights take off the rows' own log odds, if they are of that kind."""
    spec = sample.spec
    is_logit = spec.likelihood.link.name == "logit" and not spec.extras.trials
    if not (spec.extras.weights and is_logit and spec.design.listed == 1 and is_binary(sample)):
        return None

    def ends(block: Block) -> list[list[float]]:
        own = (block.weights[block.response == k] for k in (0, 1))
        return [[x.min(initial=math.inf), x.max(initial=0)] for x in own]

    found = np.reshape(sample.rows.coarse().run(ends), (-1, 2, 2))
    least, most = found[..., 0].min(axis=0), found[..., 1].max(axis=0)
    is_by_class = np.allclose(least, most, 1e-6, 0) and most[0] != most[1]
    return math.log(most[0] / most[1]) if is_by_class else None


def unweighted(shift: float, block: Block) -> Block:
    offset = np.full(len(block.response), shift) + (0 if block.offset is None else block.offset)
    return block.changed(weights=None, repeats=None, offset=offset)


def balanced(sample: ModelFrame, coef: Floats) -> Floats:
    """Move the intercept until the predictions have the events' weighted total."""
    from scipy.optimize import brentq

    def moved(step: float) -> Floats:
        return np.append(coef[0] + step, coef[1:])

    def shortfall(step: float) -> float:
        point = sums.evaluate(sample.rows, sample.spec.likelihood, moved(step), sums.Curvature.NONE)
        return float(point.gradient[0])

    reach = 0.25
    while shortfall(-reach) * shortfall(reach) > 0:
        reach *= 4
    return moved(brentq(shortfall, -reach, reach, xtol=1e-10))
