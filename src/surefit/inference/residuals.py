"""Residuals of the usual kinds."""

from surefit.arrays import Array, namespace
from surefit.errors import FormulaError
from surefit.families import Likelihood
from surefit.passes.rows import Block

KINDS = ("deviance", "pearson", "response", "working")


def block_residuals(block: Block, likelihood: Likelihood, eta: Array, kind: str) -> Array:
    """Return one block's residuals. Deviance and Pearson residuals carry the weights."""
    family, link, y, xp = likelihood.family, likelihood.link, block.response, namespace(eta)
    if family.lines and kind not in ("deviance", "pearson"):
        raise FormulaError("A multinomial fit has only deviance and pearson residuals.")
    if kind == "response":
        return y - link.mean(eta)
    score, information = family.derivatives(y, eta, link)
    if kind == "working":
        return score / information
    if kind == "pearson":
        squares = family.pearson_squares(y, eta, score, information)
    else:
        squares = family.unit_deviance(y, eta, link).clip(0.0, None)
    rising = -1.0 if link.is_decreasing else 1.0
    sign = 1.0 if family.lines else rising * xp.sign(score)  # classes have no order
    return sign * xp.sqrt(block.weigh(squares))
