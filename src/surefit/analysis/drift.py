"""How far new rows have moved from those that a model was fitted to."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri

from surefit.analysis.shares import BANDS, counted, frame_of, named_levels, size_columns
from surefit.arrays import Floats
from surefit.errors import DataError, FormulaError
from surefit.io import Numbers, Role, Table
from surefit.io.infer_types import typed_parts
from surefit.model.fitted import Fitted
from surefit.model.model import Model
from surefit.model.predict import Scored
from surefit.model.sketch import Sketch
from surefit.model.withholding import withheld
from surefit.model_frame.labels import Label, Labeller
from surefit.wording import say, some_of

FLOOR = 1e-4
"""The share that an empty band is taken to have, so that the index is finite."""
COLUMNS = ["psi", "missing", "out_of_range", "new_levels"]


def stability_index(before: Floats, after: Floats) -> float:
    """Return the population stability index of two sets of shares."""
    before, after = (np.maximum(x, FLOOR) for x in (before, after))
    return float((after - before) @ np.log(after / before))


def bare_links(model: Model, table: Table) -> Floats:
    """Return each row's linear predictor without offsets or groups' effects, or NaN."""
    return Scored.of(model, table, "nan", bare=True).eta


def drift(fitted: Fitted, sketch: Sketch, table: Table) -> pd.DataFrame:
    """Return a row for each variable that the predictions read."""
    model, names = withheld(fitted.model.in_use), list(sketch.variables)
    spec = model.spec
    if not names:
        raise FormulaError("This model has no predictors, so nothing can drift.")
    table.resolve_all(names)
    roles = dict.fromkeys(filter(table.has, size_columns(spec)), Role.NUMBER)
    parts = typed_parts(
        table, roles | {x: spec.design.roles.get(x, Role.NUMBER) for x in names}, ()
    )
    rows, total, links, counts = parts.run(partial(_counts, model, sketch))
    if not total:
        raise DataError("The new data has no rows.")
    found = []
    for shares, own in zip(sketch.variables.values(), counts, strict=True):
        psi = stability_index(np.array(shares.shares), own.by_band / total)
        new = own.unnamed / total - shares.unnamed
        new = new if new > FLOOR or not shares.unnamed else 0.0
        found.append([psi, own.by_band[-1] / total, own.outside / total, new])
    frame, labeller = pd.DataFrame(found, pd.Index(names, name="variable"), COLUMNS), Labeller(spec)
    of_links = None
    if sketch.link and links[:-1].any() and any(before := np.array(sketch.link.shares[:-1])):
        of_links = stability_index(before / before.sum(), links[:-1] / links[:-1].sum())
    frame.attrs = {
        "prediction_psi": of_links,
        "notes": list(_notes(fitted, sketch, rows, of_links)),
        "corner": say("Variable"),
        "headings": {"psi": "PSI"},
        "decimals": dict.fromkeys(COLUMNS, 3),
        "labels": {name: Label(labeller.column(name)) for name in names},
    }
    return frame


def _counts(model: Model, sketch: Sketch, table: Table) -> tuple[Any, ...]:
    frame, weights = frame_of(model.spec, table, list(sketch.variables))
    counts = tuple(
        counted(shares, frame.columns[name], named_levels(model.spec.design, name), weights)
        for name, shares in sketch.variables.items()
    )
    links = np.zeros(1)
    if sketch.link:
        links = counted(sketch.link, Numbers(bare_links(model, table)), None, weights).by_band
    return int(np.count_nonzero(weights)), float(weights.sum()), links, counts


def _notes(fitted: Fitted, sketch: Sketch, rows: int, of_links: float | None) -> Iterator[str]:
    yield say(
        "PSI is the population stability index, in which gaps are a band. Under 0.1 is usually "
        "read as stable, and over 0.25 as a shift. The other columns are shares of the new rows."
    )
    if of_links is not None:
        yield say("The PSI of the predictions is {:.3f}.", of_links)
    if (chance := chdtri(BANDS - 1, 0.05) * (1 / rows + 1 / sketch.rows)) > 0.05:
        yield say("With so few rows, chance alone can give a PSI of {:.2f}.", chance)
    if pooled := [name for name, shares in sketch.variables.items() if shares.unnamed]:
        yield say(
            "The model does not name the rare levels of {}, so new levels are the rise in the "
            "share of those without a name.",
            some_of(pooled),
        )
    if where := fitted.model.spec.extras.where:
        yield say("The model is of rows where {}. These measures are of all the rows given.", where)
    if fitted.copies:
        yield say("The training rows had their gaps imputed, so every gap counts as drift.")
