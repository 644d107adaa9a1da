"""Links and distributions: pure mathematics on arrays."""

from surefit.families.base import Family
from surefit.families.binomial import Binomial, Quasibinomial
from surefit.families.likelihood import FAMILIES, Likelihood
from surefit.families.links import LINKS, Link
from surefit.families.power import Gamma, Gaussian, InverseGaussian, Poisson, Quasipoisson

__all__ = [
    "FAMILIES",
    "LINKS",
    "Binomial",
    "Family",
    "Gamma",
    "Gaussian",
    "InverseGaussian",
    "Likelihood",
    "Link",
    "Poisson",
    "Quasibinomial",
    "Quasipoisson",
]
