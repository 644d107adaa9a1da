"""Residuals of the usual kinds."""

from surefit.arrays import Array, namespace
from surefit.families import Likelihood
from surefit.passes.rows import Block
from surefit.passes.sums import pearson_squares

KINDS = ("deviance", "pearson", "response", "working")


def block_residuals(block: Block, likelihood: Likelihood, eta: Array, kind: str) -> Array:
    """Return one block's residuals. Deviance and Pearson residuals carry the weights."""
    family, link, y, xp = likelihood.family, likelihood.link, block.response, namespace(eta)
    if kind == "response":
        return y - link.mean(eta)
    score, information = family.derivatives(y, eta, link)
    if kind == "working":
        return score / information
    if kind == "pearson":
        squares = pearson_squares(score, information)
    else:
        squares = family.unit_deviance(y, eta, link).clip(0.0, None)
    rising = -1.0 if link.is_decreasing else 1.0
    return rising * xp.sign(score) * xp.sqrt(block.weigh(squares))
