"""What goes with absorbed effects, smooths, random terms, instruments, `Surv()` and `auto()`.

The refusals, and the manual's table, are both made from `REFUSED`.
"""

from collections.abc import Iterator, Sized
from enum import StrEnum
from typing import Protocol

from surefit.errors import FormulaError, option


class Feature(StrEnum):
    """A kind of term, an option of a fit, or something that is asked of one afterwards."""

    ABSORBED = "absorbed effects"
    SMOOTHS = "smooths"
    RANDOM = "random terms"
    INSTRUMENTS = "instruments"
    CONDITIONED = "Surv() and strata()"
    AUTO = "auto()"
    EVENT_STUDY = "event()"
    ROBUST = "robust errors"
    CLUSTERED = "clustered errors"
    STRATA = "a survey's strata"
    LEVERAGE = "HC2, HC3, CR2 and CR3"
    SEVERAL_WAYS = "clusters in several ways"
    SERIAL = "errors for serial correlation"
    SURVEY = "sampling weights"
    OTHER_FAMILIES = "families and links other than least squares"
    ORDINAL = "the ordinal family"
    MULTINOMIAL = "the multinomial family"
    PENALTY = "a penalty"
    DESCENT = "gradient descent"
    LIMIT = "a limiting fit"
    DEVICE = "a PyTorch device"
    SEGMENTS = "a model for each segment"
    LIKELIHOOD = "profile intervals and likelihood-ratio tests"
    INFLUENCE = "measures of influence"
    CRUDE = "crude estimates"
    PREDICTION_INTERVALS = "intervals for predictions"
    PROPORTIONAL_ODDS = "the test of proportional odds"
    MARGINAL_EFFECTS = "marginal effects"
    EXPERIENCE = "lift, and actual against expected"
    RATING_TABLE = "a rating table"
    SQL = "saving and SQL"
    TO_TORCH = "to_torch"
    IMPUTED = "imputed copies"
    REFITTING = "subgroups, other errors afterwards, and variance inflation"


ABSORBED, SMOOTHS, RANDOM = EFFECTS = Feature.ABSORBED, Feature.SMOOTHS, Feature.RANDOM
INSTRUMENTS = Feature.INSTRUMENTS
CONDITIONED = Feature.CONDITIONED
AUTO = Feature.AUTO
KINDS = *EFFECTS, INSTRUMENTS, CONDITIONED, AUTO

INSTEAD = {
    ABSORBED: "For up to a few thousand levels, write + C(group) in place of | group.",
    SMOOTHS: "In place of s(x), ns(x, df=4) is a curve whose size you fix.",
    RANDOM: (
        "C(group) gives effects that are not shrunk, and so leaves no estimate for what is "
        "constant within a group."
    ),
}
"""What goes with everything, in place of each kind of term."""

REFUSED: dict[Feature, tuple[tuple[Feature, ...], str]] = {
    Feature.RANDOM: ((ABSORBED,), "Partialling the effects out would fill in the random columns."),
    INSTRUMENTS: ((SMOOTHS, RANDOM), "Shrinking a term would leave some of it in the errors."),
    Feature.SEVERAL_WAYS: ((RANDOM,), "A second way can have a random term of its own."),
    Feature.SERIAL: (
        (SMOOTHS, RANDOM),
        "Their strengths would be estimated as if the rows were independent.",
    ),
    Feature.OTHER_FAMILIES: (
        (INSTRUMENTS,),
        "Fitted values in a nonlinear model give wrong estimates. Least squares holds for a "
        "response of 0 and 1, or of counts, with robust errors.",
    ),
    Feature.ORDINAL: ((ABSORBED, INSTRUMENTS), "They need one linear predictor."),
    Feature.MULTINOMIAL: (
        (*EFFECTS, INSTRUMENTS),
        "Each class would need effects or curves of its own.",
    ),
    Feature.PENALTY: ((*EFFECTS, INSTRUMENTS), "A penalty's solver takes ordinary columns only."),
    Feature.DESCENT: ((*EFFECTS, INSTRUMENTS), "They are estimated from the Hessian."),
    Feature.LIMIT: ((SMOOTHS, RANDOM), "Their strengths would come from only some of the rows."),
    Feature.DEVICE: ((*EFFECTS, INSTRUMENTS), "They are computed in NumPy."),
    Feature.LIKELIHOOD: ((INSTRUMENTS,), "Two-stage least squares maximises no likelihood."),
    Feature.INFLUENCE: ((INSTRUMENTS,), "A row sways both stages, which no leverage shows."),
    Feature.CRUDE: ((INSTRUMENTS,), "An instrument may be valid only beside the controls."),
    Feature.PREDICTION_INTERVALS: ((ABSORBED,), "A fit does not keep the effects' errors."),
    Feature.PROPORTIONAL_ODDS: ((*EFFECTS, INSTRUMENTS), "It is a score test of ordinary columns."),
    Feature.RATING_TABLE: (
        (ABSORBED, INSTRUMENTS),
        "It needs a log or logit link, and the errors of every level's effect.",
    ),
    Feature.TO_TORCH: (EFFECTS, "A module takes the listed columns only."),
}
"""For each feature, the kinds of term that do not go with it, and why."""

NOT_CONDITIONED = {
    ABSORBED: "Write + strata(group), which also allows for each level.",
    RANDOM: (
        "That would be a frailty. Write + strata(group) for a baseline in each group, or cluster "
        "the errors by it."
    ),
    INSTRUMENTS: "Fitted values in a nonlinear model give wrong estimates.",
    Feature.EVENT_STUDY: "It needs an effect for each unit and period.",
    Feature.LEVERAGE: "No row has a leverage of its own. Use HC1, or the default clustered errors.",
    Feature.SERIAL: "Cluster the errors by the subject.",
    Feature.OTHER_FAMILIES: "They have a likelihood of their own.",
    Feature.ORDINAL: "They have a likelihood of their own.",
    Feature.MULTINOMIAL: "They have a likelihood of their own.",
    Feature.DESCENT: "A batch of rows has no likelihood of its own.",
    Feature.LIMIT: "Firth's penalty gives finite estimates.",
    Feature.DEVICE: "They are computed in NumPy.",
    Feature.PROPORTIONAL_ODDS: "For hazards, there is the test of proportional hazards.",
    Feature.MARGINAL_EFFECTS: (
        "There is no fitted mean. Contrasts give differences in survival at a time, or ratios."
    ),
    Feature.EXPERIENCE: "There is no fitted mean. To measure the predictions, evaluate them.",
    Feature.RATING_TABLE: "There is no base rate. The table of ratios has the relativities.",
    Feature.TO_TORCH: "There is no fitted mean.",
}
"""Why each of these features does not go with a partial likelihood."""


_SEARCH = "The search takes ordinary terms beside it. It finds curves and shrinks levels itself."
_CHOSEN = "The terms were chosen on these rows. Cross-validation compares such models."
_ONE = "The search is for one linear predictor."
_DEPENDENT = "The terms would be chosen as if the rows were independent. Cross-validate by groups."
NOT_WITH_AUTO = {
    **dict.fromkeys((*EFFECTS, INSTRUMENTS, CONDITIONED, Feature.EVENT_STUDY), _SEARCH),
    **dict.fromkeys((Feature.CLUSTERED, Feature.SEVERAL_WAYS, Feature.SERIAL), _DEPENDENT),
    **dict.fromkeys((Feature.ORDINAL, Feature.MULTINOMIAL, Feature.PROPORTIONAL_ODDS), _ONE),
    **dict.fromkeys((Feature.LIKELIHOOD, Feature.CRUDE, Feature.INFLUENCE), _CHOSEN),
    Feature.REFITTING: "Fit again with those errors, or with the interaction as a term.",
    Feature.STRATA: "Leave them out, which keeps the estimates and slightly widens the intervals.",
    Feature.LEVERAGE: "Use HC1.",
    Feature.PENALTY: "It has a penalty of its own.",
    Feature.DESCENT: "Its strengths are estimated from the Hessian.",
    Feature.LIMIT: "Its own terms are always finite.",
    Feature.DEVICE: "It is computed in NumPy.",
    Feature.TO_TORCH: "A module takes the listed columns only.",
    Feature.IMPUTED: "It gives gaps effects of their own, so fit it to the rows as they are.",
}
"""Why each of these features does not go with `auto()`."""


class Terms(Protocol):
    """A formula or a design."""

    @property
    def absorbed(self) -> Sized: ...
    @property
    def smooths(self) -> Sized: ...
    @property
    def random(self) -> Sized: ...
    @property
    def instruments(self) -> object: ...
    @property
    def is_conditioned(self) -> bool: ...
    @property
    def auto(self) -> object: ...


def kinds_in(terms: Terms) -> list[Feature]:
    found = terms.absorbed, terms.smooths, terms.random, terms.instruments, terms.is_conditioned
    return [kind for kind, own in zip(KINDS, (*found, terms.auto), strict=True) if own]


def clashing(kinds: list[Feature], *features: Feature) -> Iterator[tuple[Feature, Feature]]:
    """Yield each pair of a kind of term and a feature that do not go together."""
    for feature in features:
        yield from ((kind, feature) for kind in kinds if _why_not(kind, feature))


def _why_not(kind: Feature, feature: Feature) -> str | None:
    refused, why = REFUSED.get(feature, ((), ""))
    own = {CONDITIONED: NOT_CONDITIONED, AUTO: NOT_WITH_AUTO}.get(kind)
    return own.get(feature) if own else why * (kind in refused)


def goes_with(terms: Terms, *features: Feature) -> bool:
    return not any(clashing(kinds_in(terms), *features))


def require_combination(terms: Terms, *features: Feature) -> None:
    """Refuse the first of these features that some of the terms do not go with."""
    kinds = kinds_in(terms)
    asked = (*kinds, *features) if AUTO in kinds else features
    first = [AUTO] if AUTO in kinds else [CONDITIONED] * terms.is_conditioned + kinds
    for kind, feature in clashing(first, *asked):
        has_other = kind in INSTEAD and feature is not Feature.SEVERAL_WAYS
        instead = f" {INSTEAD[kind]}" if has_other else ""
        name = option("device") if feature is Feature.DEVICE else feature
        subject = f"{_capital(kind)} {'is' if kind is AUTO else 'are'}"
        raise FormulaError(f"{subject} not offered with {name}. {_why_not(kind, feature)}{instead}")


def _capital(words: str) -> str:
    return words if words == AUTO else words[0].upper() + words[1:]


def manual_table() -> str:
    """Return the table of what goes with what, in Markdown."""
    rows = [["With", *map(_capital, KINDS), "Why not"], ["---"] * (len(KINDS) + 2)]
    for feature in (x for x in Feature if x not in (ABSORBED, CONDITIONED, AUTO)):
        is_code = feature in (Feature.TO_TORCH, Feature.EVENT_STUDY)
        reasons = [_why_not(kind, feature) for kind in KINDS]
        cells = (
            ""
            if x is feature
            else "no"
            if why or (feature in KINDS and _why_not(feature, x))
            else "yes"
            for x, why in zip(KINDS, reasons, strict=True)
        )
        why = " ".join(dict.fromkeys(filter(None, reasons)))
        rows.append([f"`{feature}`" if is_code else _capital(feature), *cells, why])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
