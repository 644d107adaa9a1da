"""Tables of a model's smooths and random terms."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import pandas as pd

from surefit.formula.design import Design
from surefit.formula.penalised import RandomTerm
from surefit.formula.syntax import Learned
from surefit.formula.terms.smooth import KnotLimit
from surefit.model.components import RandomEffects, correlation_names, sd_names
from surefit.model.model import Model
from surefit.model_frame.labels import random_name
from surefit.results.text import number, p_value, stars
from surefit.wording import quoted, say


def smooth_table(model: Model) -> pd.DataFrame:
    """Return a row for each curve."""
    curves = [asdict(each) for each in model.components.curves] if model.components else []
    columns = ["name", "knots", "edf", "statistic", "df", "p_value"]
    return pd.DataFrame(curves, columns=columns).set_index("name").rename_axis(None)


def random_terms(model: Model) -> Iterator[tuple[RandomTerm, RandomEffects]]:
    if model.components:
        yield from zip(model.spec.design.random, model.components.random, strict=True)


def standard_deviations(model: Model) -> dict[str, float]:
    return {
        name: float(value)
        for term, effects in random_terms(model)
        for name, value in zip(sd_names(model.spec.design, term), effects.sd, strict=True)
    }


def correlations(model: Model) -> dict[str, float]:
    design = model.spec.design
    return {
        name: float(value)
        for term, effects in random_terms(model)
        for name, value in zip(correlation_names(design, term), effects.correlations, strict=True)
    }


def smooth_cells(model: Model) -> list[list[str]]:
    """Return the smooths as text, with a heading."""
    letter = "F" if model.covariance.uses_t else say("Chi-sq")
    rows = [
        [
            x.name,
            str(x.knots),
            f"{x.edf:.2f}",
            number(x.statistic, 4),
            str(x.df),
            p_value(x.p_value),
            stars(x.p_value),
        ]
        for x in (model.components.curves if model.components else ())
    ]
    return [[say("Smooth"), say("Knots"), "EDF", letter, say("DF"), say("p-value"), ""], *rows]


def random_cells(model: Model) -> list[list[str]]:
    """Return the random terms as text. A row's correlations are with the rows above it."""
    rows, design = [], model.spec.design
    for term, effects in random_terms(model):
        among, levels = iter(effects.correlations), f"{design.groups[term.group].size:,}"
        for k, (name, sd) in enumerate(zip(sd_names(design, term), effects.sd, strict=True)):
            own = (next(among) for _ in range(k))
            rows.append(
                [
                    random_name(name),
                    levels,
                    number(sd, 4),
                    " ".join("NA" if np.isnan(x) else f"{x:z.3f}" for x in own),
                ]
            )
    head = [say("Random term"), say("Levels"), say("Std. dev."), say("Correlation")]
    return [row[: 3 + any(row[3] for row in rows)] for row in (head, *rows)]


def boundary_notes(model: Model) -> Iterator[str]:
    """Say which variances and correlations are on a boundary."""
    for name, sd in standard_deviations(model).items():
        if not sd:
            yield say(
                "The variance of {} is estimated as zero: its groups differ no more than chance "
                "would make them.",
                quoted(random_name(name)),
            )
    for name, correlation in correlations(model).items():
        if abs(correlation) == 1:
            yield say(
                "The correlation of {} is estimated as {:g}: the groups vary in one direction "
                "only. A simpler random term may serve as well.",
                quoted(random_name(name)),
                correlation,
            )


def smooth_notes(model: Model) -> Iterator[str]:
    """Say where the formula may restrict a smooth more than was meant."""
    design = model.spec.design
    unless = say(", unless the absorbed effects do that already") * bool(design.absorbed)
    for term in design.smooths:
        if term.by and not any(
            design.variables_of(x) == design.variables_of((term.by,)) for x in design.terms
        ):
            yield say(
                "Each curve of {} averages zero, so the levels share one height. To give each its "
                "own, add + {}{}.",
                quoted(term.curve),
                term.by,
                unless,
            )
    for curve in model.components.curves if model.components else ():
        is_surface = any(x.across and x.curve == curve.name for x in design.smooths)
        is_near_limit = curve.knots > 5 and curve.edf > 0.8 * (curve.knots - 1) ** (1 + is_surface)
        if is_near_limit and curve.knots in _limits(design):
            yield say(
                "{} uses nearly all its freedom. Try a larger k, or leave k out.",
                quoted(curve.name),
            )


def _limits(design: Design) -> list[int]:
    """Return the numbers of knots that the formula has set."""
    nodes = (design.factors[term.curve].expression.node for term in design.smooths)
    given = (node.options.get("k") for node in nodes if isinstance(node, Learned))
    return [k for k in given if k and not isinstance(k, KnotLimit)]
