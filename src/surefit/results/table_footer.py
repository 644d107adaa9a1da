"""What stands beneath the estimates of several models: their statistics, and notes on those."""

import itertools
import math
from collections.abc import Iterator, Sequence

from surefit.analysis.evaluation import fitted_groups
from surefit.model.fitted import Fitted
from surefit.model_frame.labels import Labeller
from surefit.model_frame.weights import FREQUENCY
from surefit.results.coefficients import counts_events
from surefit.results.components import standard_deviations
from surefit.results.sheet import fixed

ORDER = (
    "Fixed effects",
    "SD of",
    "N",
    "Events",
    "Weighted share",
    "R²",
    "Adjusted R²",
    "Within R²",
    "Pseudo-R²",
    "AIC",
    "Standard errors",
)
"""How the names of the rows begin."""


def facts(fitted: Fitted, labeller: Labeller, with_aic: bool) -> Iterator[tuple[str, str]]:
    """Yield the name and the text of each of a model's rows."""
    s, model, scalars = fitted.statistics, fitted.model, fitted.scalars()
    design, likelihood = model.spec.design, model.spec.likelihood
    for grouping in design.absorbed:
        yield f"Fixed effects: {' × '.join(map(labeller.column, grouping.columns))}", "Yes"
    for name, sd in standard_deviations(model).items():
        yield f"SD of {name.replace('|', ' by ')}", f"{sd:#.3g}" if sd else "0"
    yield "N", f"{s.nobs:,}"
    if counts_events(fitted):
        yield "Events", f"{s.events:,.0f}"
        if has_uncounted_weights(fitted) and (share := event_share(fitted)) is not None:
            yield "Weighted share of events", f"{share:.1%}"
    if likelihood.is_least_squares:
        yield "R²", fixed(s.r_squared, 3, 1)
        yield "Adjusted R²", fixed(scalars["adj_r_squared"], 3, 1)
        yield "Within R²", fixed(scalars.get("within_r_squared", math.nan), 3, 1)
    else:
        yield "Pseudo-R²", fixed(s.r_squared, 3, 1)
    if with_aic:
        yield "AIC", fixed(scalars["aic"], 1, 1)
    yield "Standard errors", model.covariance.brief(labeller.column)


def has_uncounted_weights(fitted: Fitted) -> bool:
    """Tell whether there are weights which the count of events leaves out."""
    spec, s = fitted.model.spec, fitted.statistics
    are_trials = spec.precisions and spec.extras.trials is None and s.trials
    return spec.extras.weights is not None and spec.weighting.kind != FREQUENCY and not are_trials


def event_share(fitted: Fitted) -> float | None:
    """Return the weighted share of the rows, or of their trials, that have the event."""
    spec, s = fitted.model.spec, fitted.statistics
    if not (s.is_binary or spec.likelihood.family.takes_trials):
        return None
    if s.mean_response is None and s.is_binary and not has_uncounted_weights(fitted):
        return (s.events or 0.0) / s.nobs  # an older file lacks the mean
    return s.mean_response


def notes_on_measures(fitted: Fitted) -> Iterator[str]:
    """Say what a model's statistics are of."""
    is_linear = fitted.model.spec.likelihood.is_least_squares
    if groups := fitted_groups(fitted.model):
        yield (
            f"{'R²' if is_linear else 'Pseudo-R²'} includes the fitted effects of the groups "
            f"({', '.join(groups)})."
        )


def why_aics_differ(fits: Sequence[Fitted]) -> str | None:
    """Say why some models' AICs are not on one scale, if they are not."""
    having = [each for each in fits if not math.isnan(each.scalars()["aic"])]
    reasons = (_why_not_comparable(*pair) for pair in itertools.permutations(having, 2))
    return next(filter(None, reasons), None)


def _why_not_comparable(first: Fitted, second: Fitted) -> str | None:
    """Some reasons are found in only one order of the two."""
    a, b = first.model.spec, second.model.spec
    ours, theirs = a.likelihood.family, b.likelihood.family
    if (a.response.node, a.extras.trials) != (b.response.node, b.extras.trials):
        return "the models have different outcomes, or different scales of one"
    if (a.extras.weights, a.weighting.kind) != (b.extras.weights, b.weighting.kind):
        return "the models have different weights"
    if ours.discrete != theirs.discrete or (ours.closed and theirs.means[0] < 0):
        return "one family gives probabilities where another gives densities"
    if not _have_same_rows(first, second):
        return "the models were fitted to different rows"
    if not first.penalty.is_comparable:
        return f"a fit under {first.penalty.title} does not maximise the likelihood"
    if a.design.random and not a.design.smooths:
        if b.design.absorbed or b.design.smooths:
            return (
                "one model's likelihood is averaged over its random effects, and another's is "
                "conditional on its fitted effects or smooths"
            )
        if _is_reml(first) and not (_is_reml(second) and set(a.names) == set(b.names)):
            return "a REML likelihood compares only with another that has the same fixed terms"
        if len({_approximation(each) for each in (first, second)} - {None}) > 1:
            return "the models' likelihoods are in different approximations"
    return None


def _approximation(fitted: Fitted) -> float | None:
    """Return the nodes that integrated any random effects, which are infinite if it was exact."""
    if not (components := fitted.model.components):
        return None
    is_exact = components.is_settled or fitted.model.spec.likelihood.is_least_squares
    return math.inf if is_exact else components.nodes


def _is_reml(fitted: Fitted) -> bool:
    components = fitted.model.components
    return components is not None and components.method == "REML"


def _have_same_rows(first: Fitted, second: Fitted) -> bool:
    """Judge by what the fits kept of their responses, since a loaded one has no rows."""
    a, b = first.statistics, second.statistics
    if a.nobs != b.nobs:
        return False
    ours, theirs = first.model.spec, second.model.spec
    has_one_null_model = repr(ours.likelihood.family) == repr(theirs.likelihood.family) and all(
        x.design.has_constant and not x.has_offset for x in (ours, theirs)
    )
    if has_one_null_model and not math.isclose(a.null_deviance, b.null_deviance, rel_tol=1e-8):
        return False
    if a.mean_response is None or b.mean_response is None or ours.classes != theirs.classes:
        return True
    # A response that is centred has a mean made of rounding.
    noise = 1e-9 * math.sqrt(a.null_deviance / a.nobs) * (ours.likelihood.family.means[0] < 0)
    return math.isclose(a.mean_response, b.mean_response, rel_tol=1e-9, abs_tol=noise)
