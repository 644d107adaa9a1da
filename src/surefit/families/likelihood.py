"""A family together with a link: the likelihood as a function of the linear predictor."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from surefit.arrays import Array, namespace
from surefit.errors import FormulaError, choose, option, spell
from surefit.families.base import Family
from surefit.families.binomial import Binomial, Quasibinomial
from surefit.families.links import Link
from surefit.families.multinomial import Multinomial
from surefit.families.negative_binomial import NegativeBinomial
from surefit.families.power import Gamma, Gaussian, InverseGaussian, Poisson, Quasipoisson
from surefit.families.tweedie import Tweedie

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Gaussian(),
        Binomial(),
        Poisson(),
        Gamma(),
        InverseGaussian(),
        Quasipoisson(),
        Quasibinomial(),
        NegativeBinomial(),
        Multinomial(),
    )
}
KINDS: dict[str, type[Family]] = {name: type(x) for name, x in FAMILIES.items()} | {
    "tweedie": Tweedie
}
"""Every built-in family. The Tweedie has no default, so its name alone is not enough."""


SYNONYMS = {"linear": "gaussian", "normal": "gaussian", "logistic": "binomial"}


@dataclass(frozen=True)
class Likelihood:
    """What the passes and solvers know about the model's random part."""

    family: Family
    link: Link

    @classmethod
    def of(cls, family: str | Family, link: str | None = None) -> "Likelihood":
        """Look up the user's names."""
        if isinstance(family, type) and issubclass(family, Family):
            raise FormulaError(f"{option('family')} takes an object: write {family.__name__}(...).")
        if not isinstance(family, Family):
            family = SYNONYMS.get(family, family) if isinstance(family, str) else family
            if choose("family", family, list(KINDS)) not in FAMILIES:
                how = spell("family=surefit.Tweedie(1.5)", "--power 1.5")
                raise FormulaError(f"The tweedie family needs its power, as in {how}.")
            family = FAMILIES[family]
        chosen = family.link_named(family.default_link if link is None else link)
        is_shared = family is FAMILIES.get(family.name)
        return _shared(family.name, chosen.name) if is_shared else cls(family, chosen)

    @property
    def names(self) -> tuple[str, str]:
        """The family's name and the link's."""
        return self.family.name, self.link.name

    @property
    def is_least_squares(self) -> bool:
        """Whether the estimate has a closed form."""
        return type(self.family) is Gaussian and self.is_canonical

    @cached_property
    def is_canonical(self) -> bool:
        """Whether observed and expected information coincide."""
        return self.link.name == self.family.canonical_link

    @property
    def is_convex(self) -> bool:
        """Whether the deviance is convex in the coefficients, so that an optimum is global."""
        return self.is_canonical or self.link.name in self.family.convex_links

    @cached_property
    def means(self) -> tuple[float, float]:
        """The open interval of means that both the family and the link allow."""
        ours, theirs = self.family.means, self.link.means
        return max(ours[0], theirs[0]), min(ours[1], theirs[1])

    @cached_property
    def domain(self) -> tuple[float, float]:
        """The open interval of linear predictors that give such means."""
        if self.means == (-math.inf, math.inf):
            return self.means
        with np.errstate(all="ignore"):
            low, high = sorted(self.link.link(np.array(self.means)).tolist())
        return low, high

    @cached_property
    def is_bounded(self) -> bool:
        """Whether some linear predictors are not allowed."""
        return self.domain != (-math.inf, math.inf)

    def admits(self, eta: Array) -> bool:
        """Tell whether every linear predictor lies in the domain."""
        low, high = self.domain
        return not self.is_bounded or bool(eta.min() > low and eta.max() < high)

    def unit(self, eta: Array) -> Array:
        """Return the size of a change in eta that counts as large: less, near an edge."""
        unit = self.link.unit(eta)
        for edge in self.domain:
            if math.isfinite(edge):
                unit = namespace(eta).minimum(unit, abs(eta - edge))
        return unit

    def escape(self, y: Array) -> Array:
        """Return +1 or -1 for rows that fit ever better as eta runs that way, and else 0."""
        (low, high), (left, right) = self.domain, self.link.limits
        side = namespace(y).zeros_like(y)
        rising = not self.link.is_decreasing
        if low == -math.inf and math.isfinite(left):
            side[y <= left] = -1.0
        if high == math.inf and math.isfinite(right) and (rising or self.is_bounded):
            side[y >= right if rising else y <= right] = 1.0
        return side


@cache
def _shared(family: str, link: str) -> Likelihood:
    """Keep what a likelihood has worked out about its domain."""
    return Likelihood(FAMILIES[family], FAMILIES[family].link_named(link))
