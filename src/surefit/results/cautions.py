"""Why a fit's tables have gaps, and what may make them mislead. Every export says the same."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from surefit.analysis.diagnostics import plain_overdispersion
from surefit.combinations import Feature, goes_with
from surefit.covariances.few_clusters import MOST_PARAMETERS, MOST_WORK
from surefit.errors import option, quote, spell
from surefit.faults import ABOUT_GAPS
from surefit.inference.overdispersion import MATTERS
from surefit.model.fitted import Fitted
from surefit.model.model import Model
from surefit.model_frame.spec import ModelSpec
from surefit.results.components import boundary_notes, smooth_notes
from surefit.results.event_study import event_doubts
from surefit.results.findings import given_away
from surefit.results.imputation_doubts import imputation_doubts
from surefit.results.instruments import weakness
from surefit.results.time_doubts import lagged_response, serial_doubts
from surefit.solvers.laplace.criterion import takes_pearson
from surefit.solvers.laplace.pearson import FEW_ROWS
from surefit.wording import counted, listed, quoted, say, some_of

MOST_ALIASES = 12
SHORT_GROUPS = 50
"""With fewer trials than this for each absorbed level, a binary model's bias is mentioned."""
MANY_GROUPS = 20
"""A factor among the terms can bias the fit in the same way, from this many levels."""
FEW_EVENTS = 10
"""With fewer for each level, it biases a partial likelihood."""
FEW_CLUSTERS = 30
"""With fewer clusters than this, the default clustered errors get a caution."""
UNIMPUTED = "imputed without the model's terms"
WEAK = "weak instruments"
MOSTLY_MISSING, NOT_CONVERGED, OVERDISPERSION = (
    "most rows dropped",
    "not converged",
    "overdispersion",
)


class Caution(NamedTuple):
    """`topic` is a word or two, for a picture, which has no room for the `text`."""

    topic: str
    text: str


def cautions(fitted: Fitted) -> tuple[Caution, ...]:
    """Return those that apply to this fit."""
    if fitted.copies:
        return _of_pooled(fitted)
    model = fitted.model
    found = {MOSTLY_MISSING: _lost_rows(fitted), NOT_CONVERGED: _not_converged(fitted)}
    if not fitted.penalty.has_standard_errors:
        found["penalised"] = iter(
            [say("Penalised estimates are biased, so they have no standard errors or p-values.")]
        )
    else:
        found |= {
            WEAK: weakness(fitted.instruments),
            "weights taken as sampling weights": _inferred_weights(model.spec),
            "a column may give the response away": given_away(model),
            "bands chosen by the response": _chosen_bands(model),
            "aliased columns": _aliased(model),
            "variance on a boundary": boundary_notes(model),
            "restricted smooth": smooth_notes(model),
            "biased by short groups": _short_groups(fitted),
            "biased by a lagged response": lagged_response(fitted),
            "doubtful event study": event_doubts(fitted),
            "separation": _separation(fitted),
            OVERDISPERSION: _overdispersion(fitted),
            "rows taken for subjects": _rows_for_subjects(model),
            "few clusters": _few_clusters(fitted),
            "doubtful errors for serial correlation": serial_doubts(model),
            "an effect for each cluster": _spanned_cluster(model),
            "clusters in small blocks": _small_blocks(model),
            "perfect fit": _perfect(fitted),
        }
    return tuple(Caution(topic, text) for topic, texts in found.items() for text in texts)


def _of_pooled(fitted: Fitted) -> tuple[Caution, ...]:
    """Each topic that any copy raises is worded by the first that does."""
    topics: dict[str, list[Caution]] = {}
    for own in map(cautions, fitted.copies):
        topics |= {
            x.topic: [y for y in own if y.topic == x.topic] for x in own if x.topic not in topics
        }
    topics[WEAK] = [Caution(WEAK, text) for text in weakness(fitted.instruments)]
    doubts = (Caution(UNIMPUTED, x) for x in imputation_doubts(fitted))
    return *(caution for each in topics.values() for caution in each), *doubts


def caution_texts(*fits: Fitted) -> Iterator[str]:
    """Of several crude fits, each with its own ratio, only one is said to be overdispersed."""
    found = [caution for fitted in fits for caution in cautions(fitted)]
    first = next((caution for caution in found if caution.topic == OVERDISPERSION), None)
    return (x.text for x in found if x.topic != OVERDISPERSION or x is first)


def of_each(models: Sequence[tuple[str, Iterable[str]]]) -> list[str]:
    """Give each note once, after the names of the models that it is about, unless that is all."""
    owners: dict[str, dict[int, str]] = {}
    for number, (name, texts) in enumerate(models):
        for text in texts:
            owners.setdefault(text, {})[number] = name
    return [
        text if len(names) == len(models) else say("{}: {}", listed(names.values()), text)
        for text, names in owners.items()
    ]


def _chosen_bands(model: Model) -> Iterator[str]:
    design = model.spec.design
    if names := design.variables_of(tuple(design.chosen_factors)):
        yield say(
            "The response chose the bands of {}. So they get no p-values, their intervals are too "
            "narrow, and AIC flatters the model. Judge it on other rows, or by cross-validation.",
            some_of(names),
        )


def _lost_rows(fitted: Fitted) -> Iterator[str]:
    omitted, spec = fitted.omitted, fitted.model.spec
    names = [name for name in omitted.missing if name in spec.design.with_instruments.variables]
    height = omitted.incomplete + omitted.weightless + fitted.statistics.nobs
    if names and omitted.incomplete > height / 2:
        yield say(
            "Missing values in {} dropped {:,} of the {:,} rows ({:.0%}). {}",
            some_of(names, 4),
            omitted.incomplete,
            height,
            omitted.incomplete / height,
            say(ABOUT_GAPS),
        )


def _not_converged(fitted: Fitted) -> Iterator[str]:
    run = fitted.run
    if run and not run.has_optimum:
        yield say("NO OPTIMUM EXISTS: some or all rows can be predicted perfectly (separation).")
        yield say("More epochs would lower the loss and enlarge some coefficients without end.")
        yield say("The model predicts, but its coefficients have no standard errors or p-values.")
    elif run and not run.converged:
        yield say(
            "NOT CONVERGED: the optimum has loss {:.6g}, and is {:.3g} standard errors from here.",
            run.best_loss,
            run.distance,
        )
        yield say(
            "These are not the maximum-likelihood estimates, so they have no standard errors."
        )
        yield say("Allow more epochs, or leave the solver's settings to surefit.")


def _inferred_weights(spec: ModelSpec) -> Iterator[str]:
    if spec.weighting.inferred:
        yield say(
            "The weights {} are not whole and do not make the response whole, so they cannot be "
            "counts. They were taken as sampling weights. For prior weights, as in R's glm, pass "
            "{}.",
            quoted(spec.extras.weights),
            option("cov", "model"),
        )


def _aliased(model: Model) -> Iterator[str]:
    duplicates = model.duplicates()
    for name in (model.spec.names[j] for j in model.spec.untestable):
        if name.endswith("[any]") and duplicates.pop(name, None) is not None:
            yield say("No bands were found for {}, so it has no effect.", quoted(name[:-5]))
    for name, others in list(duplicates.items())[:MOST_ALIASES]:
        what = (
            quoted(name)
            if name in model.spec.names
            else say("the straight part of {}", quoted(name))
        )
        yield say("Aliased: {} {}.", what, _why_aliased(model, name, others))
    if len(duplicates) > MOST_ALIASES:
        yield say("Aliased: {:,} more columns, shown as NA.", len(duplicates) - MOST_ALIASES)


def _why_aliased(model: Model, name: str, others: list[str]) -> str:
    """Explain an aliased column, given the other columns that it is a combination of."""
    sources = some_of(_by_term(others, model.spec))
    if model.absorbed:
        if factors := model.absorbed.summary.spanned_by.get(name):
            if others:
                return say("is spanned by the effects of {}, with {}", some_of(factors), sources)
            return say("is spanned by the effects of {}", some_of(factors))
        if not others:
            return say("is constant in the rows used")
    if not others and model.spec.risk:
        return say("does not vary among the rows that are compared")
    if not others:
        return say("is zero in every row used")
    if others == ["Intercept"]:
        return say("is constant, so it duplicates 'Intercept'")
    return (
        say("duplicates a combination of {}", sources)
        if len(others) > 1
        else say("duplicates {}", sources)
    )


def _by_term(names: list[str], spec: ModelSpec) -> list[str]:
    """Name a term in place of more than three of its columns."""
    design = spec.design.unpenalised
    terms = dict(zip(design.names, design.column_terms, strict=True))
    terms |= zip(spec.names, spec.column_terms, strict=True)
    sizes = Counter(terms[name] for name in names)
    shown = (spec.design.label(terms[x]) if sizes[terms[x]] > 3 else x for x in names)
    return list(dict.fromkeys(shown))


def _short_groups(fitted: Fitted) -> Iterator[str]:
    model, s, family = fitted.model, fitted.statistics, fitted.model.spec.likelihood.family
    design = model.spec.design
    listed_sizes = [
        design.factors[x[0]].size
        for x in design.terms
        if len(x) == 1 and design.factors[x[0]].levels
    ]
    sizes = [*fitted.absorbed_levels.values(), *(x for x in listed_sizes if x >= MANY_GROUPS)]
    if not sizes or fitted.penalty.name:
        return
    rows = (s.trials or s.nobs) / max(sizes)
    if s.risk and s.size < FEW_EVENTS * max(sizes):
        yield say(
            "Biased: a factor's levels have only {:.3g} events on average. With an effect for "
            "each, the estimates are too far from zero. Put that factor in strata().",
            s.size / max(sizes),
        )
    is_of_amounts = model.absorbed and takes_pearson(family) and not family.discrete
    if is_of_amounts and rows < FEW_ROWS:
        yield say(
            "Short groups: they have only {:.3g} rows on average, so each effect follows its "
            "largest amount and these standard errors are too small, even if they are clustered. "
            "For ratios of means, use {} with errors clustered by the groups.",
            rows,
            option("family", "quasipoisson"),
        )
    if family.classifies and rows < SHORT_GROUPS:
        yield say(
            "Biased: the groups have only {:.3g} {} on average. With an effect for each, a binary "
            "model's estimates are too far from zero, by a share of roughly one over that number, "
            "however many groups there are. A linear model has no such bias, and nor has the "
            "conditional logistic one: y ~ x + strata(group).",
            rows,
            say("trials" if s.trials else "rows"),
        )


def _separation(fitted: Fitted) -> Iterator[str]:
    model = fitted.model
    if not (model.recession or (model.absorbed and model.absorbed.cone)):
        return
    yield say(
        "This is a limiting fit. The model can predict {} perfectly, so some coefficients have no "
        "finite estimate. The rest are exact for the other rows.",
        counted(fitted.certificate.separated_rows, "row"),
    )
    names, duplicates = np.array(model.spec.names), model.duplicates()
    if np.isinf(model.coef).any():
        yield say("Infinite because of separation: {}.", some_of(names[np.isinf(model.coef)]))
    if lost := [name for name in names[np.isnan(model.coef)] if name not in duplicates]:
        yield say("Unidentified because of separation: {}.", some_of(lost))


def _overdispersion(fitted: Fitted) -> Iterator[str]:
    model, family = fitted.model, fitted.model.spec.likelihood.family
    allows_for_it = family.estimates_dispersion or model.covariance.is_robust
    if allows_for_it or not (spread := plain_overdispersion(fitted)):
        return
    # A quasi family would take Pearson's ratio, which a few tiny expected counts can inflate.
    is_pearson_sound = spread.pearson_ratio < MATTERS * spread.ratio
    ratio = spread.pearson_ratio if is_pearson_sound else spread.ratio
    remedies = []
    if family.quasi and is_pearson_sound:
        remedies.append(option("family", family.quasi))
    if family.name == "poisson":
        remedies.append(option("family", "negative_binomial"))
    remedies.append(option("cov", "HC3"))
    yield say(
        "Overdispersion: the variance is {:.3g} times the {} one, so these standard errors are "
        "too small. Use {}.",
        ratio,
        say(family.name),
        say(" or ").join(remedies),
    )


def _rows_for_subjects(model: Model) -> Iterator[str]:
    if (
        len(model.spec.follow_up) == 2
        and model.covariance.is_robust
        and not model.spec.extras.clusters
    ):
        yield say(
            "These errors take each row for a subject. If a subject has several, cluster by it."
        )


def _few_clusters(fitted: Fitted) -> Iterator[str]:
    settings = fitted.model.covariance.settings
    if settings.get("cluster") is None or "variant" in settings:
        return
    ways = {settings["cluster"]: settings["groups"], **settings.get("others", {})}
    name = min(ways, key=ways.__getitem__)
    if ways[name] < FEW_CLUSTERS:
        how = spell(f'cov=surefit.Cluster({quote(name)}, kind="CR2")', option("cov", "CR2"))
        advice = say(" Use {}, which allows for that.", how) if _takes_cr2(fitted) else ""
        yield say(
            "Few clusters: {} has only {} groups, so these standard errors tend to be too small.{}",
            quoted(name),
            ways[name],
            advice,
        )


def _spanned_cluster(model: Model) -> Iterator[str]:
    if model.spanned_cluster:
        yield say(
            "Each cluster of {} has an effect of its own, so the standard errors of those effects "
            "and of the intercept are far too small. Those of terms that vary within the clusters "
            "hold, unless they interact with those effects.",
            quoted(model.spanned_cluster),
        )


def _small_blocks(model: Model) -> Iterator[str]:
    if model.small_blocks:
        yield say(
            "Each level of {0} holds only a few clusters, so the standard errors of what differs "
            "between clusters are too small. Cluster by {0} instead.",
            quoted(model.small_blocks),
        )


def _takes_cr2(fitted: Fitted) -> bool:
    """Only the levels of a factor that has the cluster's own column are taken to lie within it."""
    spec = fitted.model.spec
    if spec.extras.other_clusters or spec.extras.strata is not None or spec.likelihood.has_classes:
        return False
    if not goes_with(spec.design, Feature.LEVERAGE):
        return False
    if any(spec.extras.cluster not in x.columns for x in spec.design.groups.values()):
        return False
    crossed = (x for x in spec.design.absorbed if spec.extras.cluster not in x.columns)
    size = len(fitted.model.kept) + sum(fitted.absorbed_levels[x.label] for x in crossed)
    return size <= min(MOST_PARAMETERS, math.sqrt(MOST_WORK / fitted.statistics.nobs))


def _perfect(fitted: Fitted) -> Iterator[str]:
    statistics = fitted.statistics
    if statistics.risk:
        return
    if not statistics.df_resid:
        yield say("The model is saturated: it has one coefficient for each row.")
    elif statistics.deviance <= 1e-26 * statistics.null_deviance:
        yield say("The fit is perfect, up to rounding.")
