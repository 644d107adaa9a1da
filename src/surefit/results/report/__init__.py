"""One self-contained HTML page about a fit: what was found first, and the checks after it."""

from collections.abc import Callable, Iterator
from functools import partial

from surefit.analysis.fit_with_data import FitWithData
from surefit.engine.progress import announce
from surefit.errors import SurefitError, count
from surefit.model.fitted import Fitted
from surefit.model.grid import Predictors
from surefit.model_frame.frame import ModelFrame
from surefit.results.coefficients import Bounds
from surefit.results.markup import html_text
from surefit.results.report import page, sections
from surefit.results.summary.heading import facts, lost_rows, title


def report(
    fitted: Fitted,
    training: FitWithData | None,
    held_out: ModelFrame | None,
    level: float,
    bounds: Bounds,
) -> str:
    """Write the page. Without the training rows, it has only the sections that need none."""
    rows = training.whole if training else held_out
    assert rows
    predictors = Predictors(rows)

    def with_training(
        write: Callable[..., Iterator[str]], *more: float
    ) -> Callable[[], Iterator[str]]:
        return partial(write, training, *more) if training else lambda: iter(())

    contents: dict[str, Callable[[], Iterator[str]]] = {
        "The variables" if training else "The held-out rows": partial(
            sections.variables, predictors
        ),
        "Estimates": partial(sections.coefficients, fitted, level, bounds),
        "The fitted model": partial(sections.curves, fitted, predictors, level),
        "Smooths and random terms": partial(sections.components, fitted, training, level),
        "The penalty": partial(sections.penalty, fitted),
        "Tests of the terms": with_training(sections.tests),
        "Average marginal effects": with_training(sections.effects, level),
        "Goodness of fit": partial(sections.goodness, fitted, training, held_out),
        "Actual against expected": partial(
            sections.validation, fitted, held_out or rows, bool(held_out)
        ),
        "Diagnostics": with_training(sections.checks),
    }
    parts = [f"<h1>{html_text(title(fitted))}</h1>"]
    parts += [f'<p class="alarm">{html_text(text)}</p>' for text in alarms(fitted)]
    parts += [f"<p><strong>{key}:</strong> {html_text(text)}</p>" for key, text in _facts(fitted)]
    for heading, write in contents.items():
        announce(f"Writing the report: {heading.lower()}")
        body: list[str] = []
        try:
            body.extend(write())
        except SurefitError as error:
            body.append(page.note(f"Not shown: {error}"))
        parts += [f"<h2>{heading}</h2>", *body] if body else []
    parts.append(page.note(f"Certificate: {fitted.certificate}."))
    return page.document(fitted.model.spec.formula, parts)


def _facts(fitted: Fitted) -> Iterator[tuple[str, str]]:
    events, is_binary = fitted.statistics.events, fitted.statistics.is_binary
    for label, text in facts(fitted):
        yield label, text
        if label == "Rows" and events is not None:
            share = f" ({events / fitted.statistics.nobs:.1%})" if is_binary else ""
            yield "Events", f"{events:,.0f}{share}"


def alarms(fitted: Fitted) -> Iterator[str]:
    """Say first whatever keeps these from being ordinary estimates."""
    c, effects = fitted.certificate, fitted.model.absorbed
    yield from lost_rows(fitted)
    if not c.converged:
        yield (
            f"Not converged: training stopped {c.distance:.3g} standard errors short of the "
            "optimum."
        )
    elif c.separated_rows and not (effects and not effects.cone):
        yield (
            f"This is a limiting fit. The model can predict {count(c.separated_rows, 'row')} "
            "perfectly, so some coefficients have no finite estimate. The rest are exact for the "
            "other rows."
        )
    if aliased := len(fitted.model.duplicates()):
        yield f"{aliased:,} of the {c.columns:,} columns only repeat others, and have no estimate."
