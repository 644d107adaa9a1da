"""How a response depends on its linear predictors. Each kind is registered here."""

from surefit.errors import FormulaError, choose, option
from surefit.families import (
    Binomial,
    Family,
    Gamma,
    Gaussian,
    InverseGaussian,
    Multinomial,
    NegativeBinomial,
    Poisson,
    Quasibinomial,
    Quasipoisson,
    Tweedie,
)
from surefit.likelihoods.base import Likelihood
from surefit.likelihoods.classes import ClassLikelihood
from surefit.likelihoods.exponential import ExponentialLikelihood
from surefit.likelihoods.multinomial import MultinomialLikelihood
from surefit.likelihoods.ordinal import Ordinal, OrdinalLikelihood

__all__ = ["FAMILIES", "ClassLikelihood", "Likelihood", "likelihood_for"]

FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "gamma": Gamma,
    "inverse_gaussian": InverseGaussian,
    "quasipoisson": Quasipoisson,
    "quasibinomial": Quasibinomial,
    "negative_binomial": NegativeBinomial,
    "tweedie": Tweedie,
    "multinomial": Multinomial,
    "ordinal": Ordinal,
}
LIKELIHOODS: dict[type[Family], type[Likelihood]] = {
    Ordinal: OrdinalLikelihood,
    Multinomial: MultinomialLikelihood,
}
"""A family gets the first that it is an instance of. Any other is an exponential family."""

SYNONYMS = {"linear": "gaussian", "normal": "gaussian", "logistic": "binomial"}


def likelihood_for(family: str | Family, link: str | None = None) -> Likelihood:
    """Look up the user's names."""
    if isinstance(family, type) and issubclass(family, Family):
        raise FormulaError(f"{option('family')} takes an object: write {family.__name__}(...).")
    if not isinstance(family, Family):
        name = choose("family", SYNONYMS.get(str(family), family), list(FAMILIES))
        family = FAMILIES[name]()
    special = (kind for base, kind in LIKELIHOODS.items() if isinstance(family, base))
    kind = next(special, ExponentialLikelihood)
    return kind(family, family.link_named(family.default_link if link is None else link))
