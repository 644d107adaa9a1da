"""The summary's lines on how well the model fits."""

import math
from collections.abc import Iterator

from surefit.model.fitted import Fitted
from surefit.results.text import grid, number, p_value
from surefit.solvers.laplace.criterion import takes_pearson
from surefit.wording import counted, say


def goodness_of_fit(fitted: Fitted) -> Iterator[str]:
    """Report the deviances, or for least squares the residual error, R squared and F."""
    stats, likelihood = fitted.statistics, fitted.model.spec.likelihood
    is_shrunk = not fitted.penalty.has_standard_errors
    if is_shrunk:
        share = f"{stats.r_squared:.1%}" if math.isfinite(stats.r_squared) else say("none")
        deviance, null = number(stats.deviance), number(stats.null_deviance)
        yield say("Deviance: {}, from a null {} ({} explained)", deviance, null, share)
    elif likelihood.is_least_squares:
        yield from _least_squares(fitted)
    elif stats.risk:
        yield from _against_no_effects(fitted)
    else:
        yield from _deviances(fitted)
    if (
        stats.risk
        and (concordance := stats.risk.concordance) is not None
        and not math.isnan(concordance)
    ):
        se = "" if is_shrunk or fitted.copies else number(stats.risk.concordance_se or 0.0, 2)
        text = f"{concordance:.3f}"
        yield say(
            "Concordance: {}", say("{} ({})", text, say("standard error {}", se)) if se else text
        )
    for name, value in likelihood.family.parameters.items():
        if not stats.extra_se:
            how = say("given")
        elif is_shrunk:
            how = say("estimated")
        else:
            how = say("standard error {}", number(stats.extra_se, 3))
        yield say("{}: {} ({})", say(name.capitalize()), number(value), how)
    if fitted.copies:
        yield say("The measures of fit are means over the imputed copies.")
    if not (is_shrunk or math.isnan(stats.loglik)):
        components = fitted.model.components
        is_reml = components and components.method == "REML" and not components.curves
        name = say("REML log-likelihood") if is_reml else say("Log-likelihood")
        yield say(
            "{}: {}, AIC: {}, BIC: {}",
            name,
            number(stats.loglik),
            number(stats.aic),
            number(stats.bic),
        )


def _least_squares(fitted: Fitted) -> Iterator[str]:
    stats, model = fitted.statistics, fitted.model
    sigma = number(math.sqrt(stats.dispersion))
    yield say(
        "Residual standard error: {} on {} of freedom", sigma, counted(stats.df_resid, "degree")
    )
    if stats.df_model:
        about = "" if model.spec.design.has_constant else say(" (about zero: no intercept)")
        plain, adjusted = number(stats.r_squared, 4), number(stats.adj_r_squared, 4)
        within = say(", within: {}", number(stats.within_r_squared, 4)) if model.absorbed else ""
        yield say("R-squared{}: {}, adjusted: {}{}", about, plain, adjusted, within)
    if len(fitted.slopes) and fitted.certificate.converged and not model.spec.design.is_penalised:
        kind = say("Robust F") if model.covariance.is_robust else "F"
        kind = say("Pooled F") if fitted.copies else kind
        test = fitted.overall_test
        if test.reason:
            yield say("{}-statistic: none, since {}", kind, say(test.reason))
            return
        freedom = say("{:,} and {:,.10g} DF", len(fitted.slopes), round(test.df_denominator, 1))
        p = p_value(test.p_value)
        yield say(
            "{}-statistic: {} on {}, p-value: {}", kind, number(test.statistic, 4), freedom, p
        )


def _against_no_effects(fitted: Fitted) -> Iterator[str]:
    if not len(fitted.slopes) or fitted.model.components:
        return
    test = fitted.overall_test
    kind = say("Likelihood-ratio test" if fitted.has_ratio_test else "Wald test")
    if test.reason:
        yield say("{}: {}", kind, say("none, since {}", say(test.reason)))
        return
    freedom, statistic = say("{:,} DF", len(fitted.slopes)), number(test.statistic, 4)
    if math.isfinite(test.df_denominator):
        freedom = say("{:,} and {:,.10g} DF", len(fitted.slopes), round(test.df_denominator, 1))
        statistic = f"F = {statistic}"
    yield say(
        "{}: {}", kind, say("{} on {}, p-value: {}", statistic, freedom, p_value(test.p_value))
    )


def _deviances(fitted: Fitted) -> Iterator[str]:
    stats = fitted.statistics
    null, residual = grid([[number(stats.null_deviance)], [number(stats.deviance)]], left=())
    yield say("Null deviance:     {} on {} of freedom", null, counted(stats.df_null, "degree"))
    yield say("Residual deviance: {} on {} of freedom", residual, counted(stats.df_resid, "degree"))
    if fitted.model.spec.likelihood.family.estimates_dispersion:
        yield say("Dispersion ({}): {}", say(_dispersion_method(fitted)), number(stats.dispersion))


def _dispersion_method(fitted: Fitted) -> str:
    """With random terms, a gaussian model has the criterion's.

    So has any that was saved without the errors of its variances.
    """
    stats, model, components = fitted.statistics, fitted.model, fitted.model.components
    is_pearson = math.isclose(stats.dispersion * stats.df_resid, stats.pearson) or (
        takes_pearson(model.spec.likelihood.family)
        and getattr(model.covariance, "variance_errors", None)
    )
    return components.method if components and not is_pearson else "Pearson"
