"""What stands above the coefficients: the kind of model, its rows, and how it was fitted."""

import math
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from surefit.likelihoods import ClassLikelihood
from surefit.model.fitted import Fitted, Omitted
from surefit.model_frame.spec import ModelSpec
from surefit.results.coefficients import total_text
from surefit.results.event_study import controls_text
from surefit.results.table_footer import has_uncounted_weights
from surefit.wording import counted, in_sense, listed, quoted, say

Fact: TypeAlias = tuple[str, str]
"""A label such as "Rows", and its text."""


def title(fitted: Fitted) -> str:
    """Name the kind of model."""
    likelihood, design = fitted.model.spec.likelihood, fitted.model.spec.design
    parts = (
        say("{} family", say(likelihood.family.name)),
        say("{} link", say(likelihood.link.name)),
        say(fitted.penalty.title or ""),
    )
    if design.is_conditioned:
        parts = (
            say("Efron's ties") if fitted.model.baseline else say("exact likelihood"),
            "",
            parts[2],
        )
    kind = say(likelihood.title)
    if design.instruments:
        kind = say("Two-stage least squares")
    elif design.smooths and design.random:
        kind = say("{} with smooths and random effects", kind)
    elif design.smooths:
        kind = say("{} with smooths", kind)
    elif design.auto:
        kind = say("{} with terms found from the data", kind)
    elif design.random:
        kind = say("{} with random effects", kind)
    return say("{} ({})", kind, listed(filter(None, parts)))


def facts(fitted: Fitted) -> Iterator[Fact]:
    """Say what was modelled, on which rows, and by what method."""
    model = fitted.model
    yield from _specification(model.spec)
    yield "Rows", say("; ").join(_row_counts(fitted))
    yield from _risk(fitted)
    if fitted.copies:
        filled = fitted.imputation.filled_for(model.spec) if fitted.imputation else {}
        columns = _by_column(filled)
        copies = say("{} copies", len(fitted.copies))
        yield "Imputed", say("{} ({})", copies, columns) if columns else copies
    if effects := model.absorbed:
        levels = fitted.absorbed_levels
        sizes = listed(
            say("{} ({})", quoted(name), counted(n, "level")) for name, n in levels.items()
        )
        bound = "" if effects.summary.is_rank_exact else say("at most ")
        yield "Effects", say("{}; absorbed, using {}{:,} DF", sizes, bound, effects.summary.rank)
    if fitted.event:
        yield "Against", controls_text(model.spec)
    if model.covariance.is_robust or fitted.copies:
        yield "Errors", model.covariance.heading()
    if model.components:
        how = "" if model.spec.likelihood.is_least_squares else say(", in Laplace's approximation")
        if model.components.nodes > 1:
            how = say(", by adaptive quadrature with {} nodes", model.components.nodes)
        yield "Method", f"{say(model.components.method)}{how}"
    yield from _descent(fitted)
    yield from _shrinkage(fitted)


def _risk(fitted: Fitted) -> Iterator[Fact]:
    summary, risk = fitted.statistics.risk, fitted.model.spec.risk
    if not (summary and risk):
        return
    events = f"{fitted.statistics.events:,.0f}"
    if summary.person_time is not None:
        events = say("{}, in a time at risk of {}", events, total_text(summary.person_time))
    yield "Events", say("{}, unweighted", events) if has_uncounted_weights(fitted) else events
    if summary.n_strata:
        name = quoted(":".join(each.label for each in risk.strata))
        text = say("{} ({})", name, counted(summary.n_strata, "level"))
        if summary.idle_sets:
            text = say(
                "{}; {:,} with no case or no control, which tell nothing", text, summary.idle_sets
            )
        yield "Strata" if risk.times else "Sets", text


def _by_column(counts: Mapping[str, int]) -> str:
    return listed(say("{}: {}", name, f"{n:,}") for name, n in counts.items())


def _specification(spec: ModelSpec) -> Iterator[Fact]:
    yield "Formula", " ".join(spec.formula.split())
    if spec.extras.where:
        yield "Where", spec.extras.where
    if panel := spec.extras.panel:
        calendar = panel.calendar
        step = counted(calendar.step, calendar.unit) if calendar.unit else f"{calendar.step:.6g}"
        times = say("{} in steps of {}", quoted(panel.time), step)
        yield "Panel", say("{} within {}", times, quoted(panel.unit)) if panel.unit else times
    if spec.segment:
        yield (
            "Segment",
            listed(say("{} is {}", quoted(k), quoted(x)) for k, x in spec.segment.items()),
        )
    if spec.classes and isinstance(spec.likelihood, ClassLikelihood):
        yield "Classes", spec.likelihood.describe(spec.classes)
    elif spec.classes and spec.classes not in ((0, 1), (False, True)):
        failure, success = map(quoted, spec.classes)
        yield "Event", say("{} is {} (against {})", spec.response.label, success, failure)
    if jobs := spec.extras.numbers:
        nouns = {} if spec.precisions else {"weights": f"{spec.weighting.kind} weights"}
        yield (
            "With",
            listed(
                f"{in_sense(nouns.get(job, job), 'column')} {quoted(x)}" for job, x in jobs.items()
            ),
        )


def left_out(spec: ModelSpec, omitted: Omitted) -> Iterator[str]:
    """Count the rows that took no part, for each reason."""
    if omitted.unchosen:
        yield say("{:,} left out by where", omitted.unchosen)
    if omitted.incomplete:
        columns = _by_column(omitted.missing)
        yield say("{:,} dropped for missing values ({})", omitted.incomplete, columns)
    if omitted.weightless:
        what = say("weight" if spec.extras.exposure is None else "weight or exposure")
        yield say("{:,} left out for zero {}", omitted.weightless, what)
    if omitted.uncompared:
        yield say(
            "{:,} set aside as always treated, or in periods with no control", omitted.uncompared
        )
    if omitted.passed_over:
        yield say("{} of headings or notes passed over", counted(omitted.passed_over, "line"))


def _row_counts(fitted: Fitted) -> Iterator[str]:
    """Count the rows that were fitted, and then those left out for each reason."""
    spec, omitted = fitted.model.spec, fitted.omitted
    yield f"{fitted.statistics.nobs:,}"
    yield from left_out(spec, omitted)
    separated = fitted.certificate.separated_rows
    if effects := fitted.model.absorbed:
        single, eventless = effects.summary.single_rows, effects.summary.eventless_rows
        if single:
            yield say("{:,} set aside in groups of one row", single)
        if eventless:
            what = (
                say("one outcome only") if spec.likelihood.family.classifies else say("no events")
            )
            yield say("{:,} set aside in groups with {}", eventless, what)
        separated -= eventless
    if separated > 0:
        yield say("{:,} set aside as separated", separated)


def _descent(fitted: Fitted) -> Iterator[Fact]:
    run, certificate = fitted.run, fitted.certificate
    if not run:
        return
    size = listed(
        [counted(certificate.rank, "parameter"), counted(certificate.iterations, "epoch")]
    )
    batches = say(", batches of {:,}", run.batch_size) if run.batch_size else ""
    settings = say(
        "learning rate {:.3g}, momentum {:.3g}{}", run.learning_rate, run.momentum, batches
    )
    yield "Solver", say("gradient descent on {}; {}", size, settings)
    accuracy = "" if math.isnan(run.accuracy) else say(", accuracy {:.4g}", run.accuracy)
    yield "Loss", f"{run.loss:.6g}{accuracy}"


def _shrinkage(fitted: Fitted) -> Iterator[Fact]:
    net = fitted.shrinkage
    if not net:
        return
    kind = {1.0: say("lasso"), 0.0: say("ridge")}.get(net.l1_ratio, f"l1_ratio {net.l1_ratio:g}")
    columns = "" if net.standardize else say(" on unscaled columns")
    yield "Penalty", say("{}, alpha {:.4g}{}", kind, net.alpha, columns)
    if cv := net.validation:
        rule = say("the least") if cv.rule == "min" else say("one standard error from the least")
        choice = say("at {} held-out deviance, in {} folds", rule, cv.folds)
        if net.alpha == net.alphas[-1]:
            choice += say(". That is the smallest alpha on the path: the penalty does not help.")
        yield "Chosen", choice
