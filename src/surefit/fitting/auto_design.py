"""From a design's inputs to the scales that the search takes, and from its terms to a design."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.engine.rows import Block, Rows
from surefit.formula.auto import AutoCall
from surefit.formula.auto_inputs import ID, ORDINARY, REPEATS, auto_factor, input_of
from surefit.formula.design import Auto, Design, Factor
from surefit.formula.terms import States
from surefit.formula.terms.grid import Grid
from surefit.inference.statistics import mean_weights
from surefit.io.data_checks import is_like_an_id, numbers_rows
from surefit.io.values import Values
from surefit.linalg.matrix import Tables
from surefit.model_frame.frame import ModelFrame, Part
from surefit.model_frame.spec import ModelSpec
from surefit.solvers.auto.scales import Axis, Scale
from surefit.solvers.auto.screening import Residuals
from surefit.solvers.auto.search import Search
from surefit.solvers.auto.terms import Terms

GIVES_AWAY, GIVES_A_CLASS_AWAY = 0.95, 0.85
"""The share of the response's variation that one input must explain to be named."""
FEWEST_ZEROS = 20


def scales_of(sample: ModelFrame) -> list[Scale]:
    design, weighting = sample.spec.design, sample.spec.weighting

    def task(block: Block) -> Floats:
        weights = mean_weights(block, weighting)
        return block.tdot(np.ones(len(block.response)) if weights is None else weights)

    totals, scales = sample.rows.run(task), []
    for span in design.spans[len(design.listed_spans) :]:
        state, weights = design.states[span.term[0]], totals[span.start : span.stop]
        weights = weights + 1e-12 * weights.sum()  # a segment may have no row with a value
        if isinstance(state, Grid):
            scales.append(Scale(weights, np.array(state.knots)))
        else:
            scales.append(Scale(weights, None, state.names.index(state.other)))
    return scales


def ids_of_copies(sample: ModelFrame, call: AutoCall, distinct: int) -> list[int]:
    """Return the inputs that are IDs of the `distinct` rows, unless they all are."""
    design, found = sample.spec.design, []
    rows = sample.rows.run(lambda block: block.tdot(np.ones(len(block.response))))
    named = {x.column for x in call.inputs if x.text in call.named}
    for j, span in enumerate(design.spans[len(design.listed_spans) :]):
        state, name = design.states[span.term[0]], input_of(design.factors[span.term[0]]).column
        if name is None or name in named:
            continue
        if isinstance(state, Grid):
            values = Values(sample.parts.map(partial(_known_numbers, name)))
            found += [j] * numbers_rows(name, values, distinct, sample.row_counts.height)
        else:
            singles = round(rows[span.start + state.names.index(state.other)])
            found += [j] * is_like_an_id(len(state.names) + singles, distinct)
    return found if len(found) < len(design.found_terms) else []


def _known_numbers(name: str, part: Part) -> Floats:
    values = np.asarray(part.frame.numbers(name)[part.positions], float)
    return values[~np.isnan(values)]


def found_design(
    finest: Design, terms: Terms, copies: Mapping[int, int | None], ids: list[int]
) -> Design:
    """Return the design of some terms. `copies` tells which inputs just repeat which others."""
    assert finest.auto
    inputs = [finest.factors[text] for (text,) in finest.auto.terms]
    factors = {text: x for text, x in finest.factors.items() if not x.is_auto}
    states: States = {
        k: x for k, x in finest.states.items() if k in factors or k not in finest.factors
    }

    def text_of(given: Factor, axis: Axis | None, is_paired: bool) -> str:
        coding = finest.states[given.expression.text]
        if axis and isinstance(coding, Grid):
            coding = replace(coding, knots=[coding.knots[k] for k in axis.entries])
        elif axis and axis.size < given.size:
            coding = coding.coarser({coding.names[k] for k in axis.entries})
        is_own = states.get(given.expression.text) == coding or not is_paired
        factor = auto_factor(input_of(given), coding, None if is_own or not axis else axis.size)
        factors[text := factor.expression.text], states[text] = factor, coding
        return text

    found = [
        tuple(
            text_of(inputs[j], x, bool(t.inputs[1:])) for j, x in zip(t.inputs, t.axes, strict=True)
        )
        for t in terms.tabled
    ]
    found += [(text_of(inputs[j], None, False),) for j in terms.large]
    labels = [each.expression.label for each in inputs]
    left_out = finest.auto.left_out | {labels[j]: ID for j in ids}
    left_out |= {
        labels[j]: ORDINARY if k is None else REPEATS + labels[k] for j, k in copies.items()
    }
    design = replace(finest, factors=factors, states=states, auto=Auto(tuple(found), left_out))
    unread = set(finest.variables) - set(design.variables)
    roles = {name: role for name, role in finest.roles.items() if name not in unread}
    return replace(
        design, roles=roles, ranges={x: own for x, own in finest.ranges.items() if x in roles}
    )


def give_aways(spec: ModelSpec, search: Search) -> dict[str, float]:
    """Name the inputs that explain nearly all that the ordinary terms leave, each by itself."""
    if not (spec.design.found_terms[1:] or search.terms.listed > 1):
        return {}
    least = GIVES_A_CLASS_AWAY if search.noise.is_known else GIVES_AWAY
    residuals = Residuals.of(search.rows, search.likelihood, None, 1.0, {})
    found = {x: share for x, share in _shares(spec, search, residuals) if share >= least}
    if not search.noise.is_known:  # as a claim's cost tells that there was one
        shares = _shares(spec, search, _of_zeros(search.rows))
        found = {x: share for x, share in shares if share >= GIVES_AWAY} | found
    return found


def _of_zeros(rows: Rows) -> Residuals:
    """Return the residuals of whether the response is zero, from the share that is."""

    def task(block: Block) -> tuple[Any, ...]:
        design, ends = block.design, np.array([block.response == 0, block.response * 0 + 1], float)
        assert isinstance(design, Tables)
        sums = np.array([design.tdot(each) for each in ends])
        return tuple(sums[:, x.start : x.stop] for x in design.places), ends.sum(axis=1)

    entries, (zeros, n) = rows.run(task)
    by_entry = [np.array([own - zeros / n * size, size, size]) for own, size in entries]
    return Residuals(by_entry, np.empty(0), [], zeros * (1 - zeros / n) * (zeros >= FEWEST_ZEROS))


def _shares(spec: ModelSpec, search: Search, residuals: Residuals) -> Iterator[tuple[str, float]]:
    """Yield each input with the share of some residuals' variation that it explains."""
    design, rows = spec.design, search.noise.rows
    every = zip(design.found_terms, search.terms.scales, residuals.by_entry, strict=True)
    for j, (term, scale, (scores, information, _)) in enumerate(every):
        if not (residuals.pearson > 0 and (j,) in search.terms.inputs):
            continue
        bins = np.arange(len(scores))
        if scale.knots is not None and scale.length > rows / 8:
            bins[: scale.length] = bins[: scale.length] * (rows // 8) // scale.length
        scores, information = (np.bincount(bins, x) for x in (scores, information))
        is_used = information > 0
        left = 1 - (scores[is_used] ** 2 / information[is_used]).sum() / residuals.pearson
        if rows > 3 * is_used.sum() + 10:
            yield design.label(term), float(min(1 - left * rows / (rows - is_used.sum()), 1))
