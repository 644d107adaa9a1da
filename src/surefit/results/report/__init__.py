"""One self-contained HTML page about a fit: what was found first, and the checks after it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from surefit.analysis.fit_with_data import FitWithData
from surefit.engine.progress import announce
from surefit.errors import SurefitError
from surefit.model.fitted import Fitted
from surefit.model.grid import Predictors
from surefit.model_frame.frame import ModelFrame
from surefit.results.cautions import caution_texts
from surefit.results.coefficients import Bounds, counts_events
from surefit.results.markup import html_text
from surefit.results.report import page, sections
from surefit.results.summary.heading import facts, title
from surefit.results.table_footer import event_share, has_uncounted_weights
from surefit.wording import say


def report(
    fitted: Fitted,
    copies: Sequence[FitWithData],
    held_out: ModelFrame | None,
    level: float,
    bounds: Bounds,
) -> str:
    """Write the page. Without the training rows, it has only the sections that need none."""
    training = copies[0] if copies else None
    rows = training.whole if training else held_out
    assert rows
    predictors = Predictors(rows)

    def with_training(
        write: Callable[..., Iterator[str]], *more: float
    ) -> Callable[[], Iterator[str]]:
        return partial(write, fitted, copies, *more) if copies else lambda: iter(())

    contents: dict[str, Callable[[], Iterator[str]]] = {
        "The variables" if training else "The held-out rows": partial(
            sections.variables, predictors, bool(training and fitted.copies)
        ),
        "The event study": partial(sections.event_study, fitted, level),
        "Estimates": partial(sections.coefficients, fitted, level, bounds),
        "The terms that were found": partial(sections.found_terms, fitted),
        "The instruments": partial(sections.instruments, fitted),
        "The fitted model": partial(sections.curves, fitted, predictors, level),
        "Smooths and random terms": partial(
            sections.components, fitted, None if fitted.copies else training, level
        ),
        "The penalty": partial(sections.penalty, fitted),
        "Tests of the terms": with_training(sections.tests),
        "Average marginal effects": with_training(sections.effects, level),
        "Goodness of fit": partial(sections.goodness, fitted, copies, held_out),
        "Actual against expected": partial(
            sections.validation, fitted, held_out or rows, bool(held_out)
        ),
        "Diagnostics": with_training(sections.checks),
    }
    parts = [f"<h1>{html_text(title(fitted))}</h1>"]
    parts += [f'<p class="alarm">{html_text(text)}</p>' for text in caution_texts(fitted)]
    parts += [page.fact(say(key), text) for key, text in _facts(fitted)]
    for heading, write in contents.items():
        announce(f"Writing the report: {heading.lower()}")
        body: list[str] = []
        try:
            body.extend(write())
        except SurefitError as error:
            body.append(page.note(say("Not shown: {}", error)))
        parts += [f"<h2>{say(heading)}</h2>", *body] if body else []
    parts.append(page.note(say("Certificate: {}.", fitted.certificate)))
    return page.document(fitted.model.spec.formula, parts)


def _facts(fitted: Fitted) -> Iterator[tuple[str, str]]:
    for label, text in facts(fitted):
        yield label, text
        if label == "Rows" and counts_events(fitted) and not fitted.statistics.risk:
            yield "Events", _events(fitted)


def _events(fitted: Fitted) -> str:
    s, share = fitted.statistics, event_share(fitted)
    text = say("{:,.0f} in {:,.0f} trials", s.events, s.trials) if s.trials else f"{s.events:,.0f}"
    if has_uncounted_weights(fitted):
        return say("{}, unweighted", text) + (
            "" if share is None else say("; weighted share {:.1%}", share)
        )
    return text if share is None else say("{} ({})", text, f"{share:.1%}")
