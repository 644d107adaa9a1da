"""Links and distributions: pure mathematics on arrays."""

from surefit.families.base import Family
from surefit.families.binomial import Binomial, Quasibinomial
from surefit.families.links import LINKS, Link
from surefit.families.multinomial import Multinomial
from surefit.families.negative_binomial import NegativeBinomial
from surefit.families.power import Gamma, Gaussian, InverseGaussian, Poisson, Quasipoisson
from surefit.families.tweedie import Tweedie

__all__ = [
    "LINKS",
    "Binomial",
    "Family",
    "Gamma",
    "Gaussian",
    "InverseGaussian",
    "Link",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Quasibinomial",
    "Quasipoisson",
    "Tweedie",
]
