"""Residuals of the usual kinds."""

from surefit.arrays import Array, namespace
from surefit.engine.rows import Block
from surefit.errors import FormulaError
from surefit.likelihoods import Likelihood

KINDS = ("deviance", "pearson", "response", "working")


def block_residuals(block: Block, likelihood: Likelihood, eta: Array, kind: str) -> Array:
    """Return one block's residuals. Deviance and Pearson residuals carry the weights."""
    link, y, xp = likelihood.link, block.response, namespace(eta)
    if likelihood.has_classes and kind not in ("deviance", "pearson"):
        raise FormulaError("A model of several classes has only deviance and pearson residuals.")
    if kind == "response":
        return y - link.mean(eta)
    score, information = likelihood.derivatives(y, eta)
    if kind == "working":
        return score / information
    if kind == "pearson":
        squares = likelihood.pearson_squares(y, eta, score, information)
    else:
        squares = likelihood.unit_deviance(y, eta).clip(0.0, None)
    rising = -1.0 if link.is_decreasing else 1.0
    sign = 1.0 if likelihood.has_classes else rising * xp.sign(score)
    return sign * xp.sqrt(block.weigh(squares))
