"""An exponential family with a link: one linear predictor for each row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from surefit.arrays import Array, namespace
from surefit.engine.rows import Block
from surefit.errors import option
from surefit.families import Gaussian, Link, NegativeBinomial, Poisson, Tweedie
from surefit.likelihoods.base import ExtraParameter, Likelihood, Outcome

_TITLES = {
    ("gaussian", "identity"): "Linear regression",
    ("binomial", "logit"): "Logistic regression",
    ("binomial", "probit"): "Probit regression",
    ("poisson", "log"): "Poisson regression",
    ("negative_binomial", "log"): "Negative binomial regression",
    ("tweedie", "log"): "Tweedie regression",
}


class ExponentialLikelihood(Likelihood):
    """The mathematics is the `Family`'s, which users can write for themselves."""

    @property
    def unknown(self) -> ExtraParameter | None:
        if isinstance(self.family, Tweedie) and self.family.lacks_power:
            return TweediePower(self.link)
        lacks_theta = isinstance(self.family, NegativeBinomial) and self.family.theta is None
        return Theta(self.link) if lacks_theta else None

    def mean(self, eta: Array) -> Array:
        return self.link.mean(eta)

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        return self.family.unit_deviance(y, eta, self.link)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        return self.family.derivatives(y, eta, self.link)

    def observed_information(self, y: Array, eta: Array) -> Array:
        return self.family.observed_information(y, eta, self.link)

    def rough_score(self, y: Array, eta: Array) -> Array:
        return self.family.rough_score(y, eta, self.link)

    def pearson_squares(self, y: Array, eta: Array, score: Array, information: Array) -> Array:
        return self.family.pearson_squares(y, eta, score, information)

    def saturated_loglik(self, y: Array, weights: Array, trials: Array, dispersion: float) -> Array:
        return self.family.saturated_loglik(y, weights, trials, dispersion)

    def correct(self, y: Array, eta: Array) -> Array:
        even = self.link.even_odds
        return namespace(eta).where(eta < even if self.link.is_decreasing else eta > even, y, 1 - y)

    def outcomes(self, classes: Sequence[object]) -> list[Outcome]:
        link = self.link
        return [
            Outcome(
                "",
                link.mean,
                link.slope,
                lambda eta, move: link.slope(eta) * link.curvature(eta) * move,
            )
        ]

    def unit(self, eta: Array) -> Array:
        """Near an edge of the domain, it is the distance to that edge."""
        unit = self.link.unit(eta)
        for edge in self.domain:
            if math.isfinite(edge):
                unit = namespace(eta).minimum(unit, abs(eta - edge))
        return unit

    @property
    def is_least_squares(self) -> bool:
        return type(self.family) is Gaussian and self.is_canonical

    @property
    def is_canonical(self) -> bool:
        return self.link.name == self.family.canonical_link

    @property
    def is_convex(self) -> bool:
        return self.is_canonical or self.link.name in self.family.convex_links

    @property
    def title(self) -> str:
        return _TITLES.get((self.family.name, self.link.name), "Generalized linear model")

    @property
    def ratio_name(self) -> str | None:
        if self.link.name != "log":
            return "Hazard ratio" if self.link.name == "cloglog" else super().ratio_name
        if self.family.takes_trials:
            return "Risk ratio"
        return "Rate ratio" if self.family.discrete else "Ratio of means"


@dataclass(frozen=True)
class Theta(ExtraParameter):
    """The negative binomial's theta. As it grows, the counts become Poisson."""

    link: Link
    name = "theta"

    def at(self, value: float) -> Likelihood:
        family = Poisson() if math.isinf(value) else NegativeBinomial(value)
        return ExponentialLikelihood(family, self.link)

    def derivatives(self, value: float, y: Array, eta: Array) -> tuple[Array, Array]:
        return NegativeBinomial(value).theta_derivatives(y, eta, self.link)

    def search_range(self, typical_response: float) -> tuple[float, float]:
        # Beyond the top, the extra variance is lost in rounding.
        return 1e-9, min(1e7 * typical_response + 1e7, 1e14)

    def no_estimate(self, is_large: bool = True) -> str:
        return (
            "Theta has no finite estimate, because the counts vary about their fitted means no "
            f"more than Poisson counts would. Use {option('family', 'poisson')}, this family's "
            f"limit, or give {option('theta')}."
        )


@dataclass(frozen=True)
class TweediePower(ExtraParameter):
    """The value is (power - 1) / (2 - power), which is the squared variation of one amount."""

    link: Link
    name = "power"

    def at(self, value: float) -> Likelihood:
        return ExponentialLikelihood(Tweedie(2 - 1 / (1 + value)), self.link)

    def reweighed(self, value: float, block: Block, start: float = 1.0) -> Block:
        if block.trials is None:
            return block
        return block.changed(
            weights=block.weights * block.trials ** (1 / (1 + start) - 1 / (1 + value))
        )

    def slope(self, value: float) -> float:
        return value / (1 + value) ** 2

    def search_range(self, typical_response: float) -> tuple[float, float]:
        return 1 / 199, 199.0

    def no_estimate(self, is_large: bool = True) -> str:
        if is_large:
            end, limit, why = 2, "gamma", "no zeros"
        else:
            end, limit, why = 1, "quasipoisson", "whole counts"
        return (
            f"The power has no estimate between 1 and 2, because the likelihood rises towards "
            f"{end}, as it does for a response with {why}. Use {option('family', limit)}, or give "
            f"{option('power')}."
        )
