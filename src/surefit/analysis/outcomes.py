"""What an effect is an effect on: the mean, or the probability of one class."""

from dataclasses import dataclass

from surefit.arrays import Floats
from surefit.families import Link
from surefit.passes.sample import Recipe


@dataclass(frozen=True)
class Outcome:
    """The mean. `prefix` goes before the names of its effects."""

    link: Link
    prefix: str = ""

    def mean(self, eta: Floats) -> Floats:
        return self.link.mean(eta)

    def slope(self, eta: Floats) -> Floats:
        """Return its gradient in eta."""
        return self.link.slope(eta)

    def bend(self, eta: Floats, rise: Floats) -> Floats:
        """Return how that gradient changes as eta moves along `rise`."""
        return self.slope(eta) * self.link.bend(eta) * rise


@dataclass(frozen=True)
class _Chance(Outcome):
    number: int = 0

    def mean(self, eta: Floats) -> Floats:
        return self.link.mean(eta)[self.number]

    def _own(self, chances: Floats) -> Floats:
        own = -chances
        own[self.number] += 1
        return own[1:]

    def slope(self, eta: Floats) -> Floats:
        chances = self.link.mean(eta)
        return chances[self.number] * self._own(chances)

    def bend(self, eta: Floats, rise: Floats) -> Floats:
        chances = self.link.mean(eta)
        own, above = self._own(chances), rise - (chances[1:] * rise).sum(0)
        return chances[self.number] * (own * (own * rise).sum(0) - chances[1:] * above)


def outcomes_of(recipe: Recipe) -> list[Outcome]:
    """Return the mean, or every class."""
    link = recipe.likelihood.link
    if not recipe.likelihood.family.lines:
        return [Outcome(link)]
    return [_Chance(link, f"{label}:", k) for k, label in enumerate(recipe.classes or ())]
