"""The terms of a model by their importance, and what `auto()` says about its columns."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from surefit.analysis.fit_with_data import FitWithData
from surefit.formula.auto_inputs import REPEATS
from surefit.formula.design import Factor
from surefit.formula.terms.grid import Grid
from surefit.model.contributions import spans_by_term, spreads_of
from surefit.model.model import Model
from surefit.model_frame.labels import TIMES, Label, Labeller
from surefit.results.text import number
from surefit.wording import counted, listed, quoted, say, some_of

MOST_SHOWN = 25


def mean_spreads(copies: Sequence[FitWithData]) -> dict[str, float]:
    """Measure the terms on the fitted rows, and average over any imputed copies."""

    def of(copy: FitWithData) -> dict[str, float]:
        model = copy.fitted.model
        return spreads_of(
            copy.sample, model.finite, model.absorbed.offsets if model.absorbed else None
        )

    means = pd.DataFrame([*map(of, copies)]).mean().sort_values(ascending=False, kind="stable")
    return {str(name): sd for name, sd in means.items()}


def importance_frame(model: Model, spreads: Mapping[str, float]) -> pd.DataFrame:
    """Return a row for each term, with its share of the terms' variances."""
    sd = np.array([*spreads.values()])
    frame = pd.DataFrame({"share": sd**2 / ((sd**2).sum() or 1.0), "sd": sd}, [*spreads])
    if model.findings:
        frame["edf"] = [model.findings.edf.get(name, np.nan) for name in spreads]
    labeller, spans = Labeller(model.spec), spans_by_term(model.spec.design)
    frame.attrs |= {
        "corner": say("Term"),
        "decimals": {"share": 3, "edf": 1},
        "headings": {"share": say("Share"), "sd": say("Std. dev."), "edf": "EDF"},
        "labels": {
            name: Label(labeller.term(own[0].term))
            for name, own in spans.items()
            if name == model.spec.design.label(own[0].term) and own[0].term
        },
        "notes": [say("Each term's standard deviation over the rows is on the scale of the link.")],
    }
    return frame


def _size(factors: list[Factor]) -> str:
    if factors[1:]:
        return TIMES.join(str(each.size) for each in factors)
    grid = factors[0].encoding
    if isinstance(grid, Grid):
        return counted(len(grid.knots), "knot") + say(", gaps") * (grid.filling is None)
    return counted(factors[0].size - 1, "level")  # the pool of new levels is not one


def finding_cells(model: Model) -> list[list[str]]:
    """Return the most important of `auto()`'s terms as text, with a heading."""
    cells = [[say("Found term"), say("Share"), say("Std. dev."), "EDF", say("Table")]]
    if not model.findings:
        return cells
    design, frame = model.spec.design, importance_frame(model, model.findings.spreads)
    spans = spans_by_term(design)
    for name, share, sd, edf in frame[frame["edf"] > 0].head(MOST_SHOWN).itertuples():
        size = _size([design.factors[text] for text in spans[name][0].term])
        cells.append([name, f"{share:.1%}", number(sd, 3), f"{edf:.1f}", size])
    return cells


def finding_remarks(model: Model) -> Iterator[str]:
    """Say what the table leaves out, and what the search allowed for."""
    if not ((found := model.findings) and (auto := model.spec.design.auto)):
        return
    if (more := sum(edf > 0 for edf in found.edf.values()) - MOST_SHOWN) > 0:
        yield say("Not shown: {}, which importance() lists.", counted(more, "smaller term"))
    design = model.spec.design
    used = {
        name for x in auto.terms if found.edf[design.label(x)] for name in design.variables_of(x)
    }
    if idle := [design.label(x) for x in auto.terms if not used & {*design.variables_of(x)}]:
        yield say("No effect was found for {}.", some_of(idle, 10))
    if auto.left_out:
        each = [say("{} ({})", quoted(name), _why(why)) for name, why in auto.left_out.items()]
        yield say("Left out: {}.", listed(each))
    if found.distinct:
        yield say(
            "Rows with the same predictors nearly always have the same response, so the terms and "
            "the intervals count them as copies of {:,} distinct rows.",
            found.distinct,
        )
    elif not model.spec.likelihood.family.estimates_dispersion and found.dispersion > 1.05:
        yield say(
            "The terms and the intervals allow for a dispersion of {}.", number(found.dispersion, 3)
        )
    yield say(
        "The terms were chosen on these rows, so they get no p-values, and the measures of fit "
        "flatter them. Cross-validation gives fair ones."
    )


def _why(reason: str) -> str:
    if reason.startswith(REPEATS):
        return say("repeats {}", quoted(reason.removeprefix(REPEATS)))
    return say(reason)


def given_away(model: Model) -> Iterator[str]:
    """Name the columns that may hold the response."""
    for name, share in model.findings.give_aways.items() if model.findings else ():
        yield say(
            "{} alone explains {:.0%} of the response or of its zeros, so it may give it away. "
            "If it is not known at the time of predicting, leave it out.",
            quoted(name),
            share,
        )
