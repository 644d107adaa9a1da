"""From a table to the rows of a fit, in a few passes over its parts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from surefit import limits
from surefit.arrays import Floats, Torch, compact
from surefit.errors import DataError, FormulaError, count, option, quote, spell
from surefit.families import Family, Likelihood, Multinomial
from surefit.faults import Fault, refuse_faults
from surefit.formula.design import Design
from surefit.formula.extras import Extras
from surefit.formula.frame import Frame
from surefit.formula.interpreter import roles_of
from surefit.formula.learning import Kind, States, learn_design, learn_states
from surefit.formula.parser import Formula
from surefit.formula.syntax import Expression, Name
from surefit.io import ArrayTable, Level, Role, Table
from surefit.io.infer_types import typed_parts
from surefit.passes.device import on_device
from surefit.passes.groups import group_vectors, strata_of
from surefit.passes.response import (
    Outline,
    Response,
    classes_of,
    off_the_edges,
    outline_of,
    read_response,
    read_weights,
    refuse_fractions,
    refuse_one_class,
    set_aside_unexposed,
)
from surefit.passes.rows import Rows
from surefit.passes.sample import Census, Part, Recipe, Sample, rows_of
from surefit.passes.split import SplitRows
from surefit.passes.weights import FREQUENCY, PRIOR, SAMPLING, Weighting, exposure_power
from surefit.runners.parts import Parts, Stream, Whole


class _Frame(Frame):
    weights: Floats | None
    response: Response


@dataclass(frozen=True)
class Specification:
    """What the user has asked to fit."""

    text: str
    formula: Formula
    extras: Extras
    likelihood: Likelihood
    weights: str | None
    """The kind of weights, or None if the data is to tell whether they can be prior weights."""
    robust: bool
    penalised: bool


def learn_sample(
    asked: Specification, table: Table, device: Torch | None, trust_matrix: bool
) -> Sample:
    """Check the data and learn the design from it.

    With `trust_matrix`, a matrix that is used as it is does not get a pass of its own to look for
    NaN and infinity. The solver's first pass meets them anyway, and raises `OutOfRange`.
    """
    formula, extras, likelihood = asked.formula, asked.extras, asked.likelihood
    family, response = likelihood.family, formula.response
    if extras.exposure is not None and likelihood.link.name not in ("log", "cloglog"):
        raise FormulaError(
            f"{option('exposure')} multiplies a rate, which needs {option('link', 'log')}. To add "
            f"a column to the linear predictor, use {option('offset')}."
        )
    if family.lines and (formula.offsets or extras.offset is not None):
        raise FormulaError("A multinomial model takes no offset, since it has several predictors.")
    design = _matrix_design(formula, table)
    predictors = [] if design else list(formula.factors.values())
    roles = roles_of([response, *predictors, *formula.offsets])
    if design and isinstance(table, ArrayTable) and not trust_matrix:
        roles |= dict.fromkeys(table.unfinite_predictors(), Role.NUMBER)
    parkable = _parkable(predictors, [response, *formula.offsets], extras)
    frames = _weighed(table, roles, parkable, extras, family, {}, asked.weights)
    _census(frames)
    states = learn_states(frames, [response], {})
    outline = _outline(frames, response, extras, family, states)
    classes = classes_of(outline, response, extras, family)
    kind = asked.weights or (SAMPLING if outline.has_sampling_weights(family) else PRIOR)
    frames = _with_response(frames, response, extras, family, states, outline, classes, kind)
    fractional = bool(family.quasi) and not outline.is_whole(family, kind)
    if fractional and not (asked.robust or kind == SAMPLING):
        frames.run(lambda frame: refuse_fractions(frame, response, family, frame.response))
    census = _census(frames)
    weighting = Weighting(kind, exposure_power=exposure_power(likelihood, extras))
    if kind == SAMPLING:
        mean = 1.0 if asked.penalised else _total_weight(frames, extras) / census.counted
        weighting = replace(weighting, inferred=asked.weights is None, divisor=mean)
    nobs = round(_total_weight(frames, extras)) if kind == FREQUENCY else census.counted
    off, kinds = frames.run(partial(_traits, family=family, names=list(roles)))
    refuse_one_class(off, response, family)
    kinds = dict(zip(roles, kinds, strict=True))
    states = learn_states(frames, [*formula.offsets, *predictors], states)
    design = design or learn_design(formula, frames, states, kinds, max(census.height, nobs))
    design = replace(design, states=states) if states else design
    if classes and family.lines:
        likelihood = Likelihood.of(Multinomial(len(classes)))
        if design.width * (len(classes) - 1) > limits.COLUMNS and not asked.penalised:
            raise design.too_wide(
                f"{len(classes)} classes make over {limits.COLUMNS:,} coefficients, the limit."
            )
    if design.width > nobs and not asked.penalised:
        refuse_faults(census.mostly_missing(design.variables))
        raise _too_few_rows(design, census)
    response_roles = {name: kinds[name].role for name in response.variables}
    recipe = Recipe(
        asked.text,
        response,
        response_roles,
        design,
        formula.offsets,
        extras,
        likelihood,
        classes,
        weighting,
        fractional,
    )
    return _sample(recipe, frames, census, device, learned=True)


def replay_sample(recipe: Recipe, table: Table, lenient: bool = False) -> Sample:
    """Read rows with their response for a model that is fitted already. Nothing is learned."""
    extras, family, design = recipe.extras, recipe.likelihood.family, recipe.design
    roles = recipe.response_roles | recipe.predictor_roles(table)
    numbers = [factor.expression for factor in design.factors.values() if not factor.levels]
    levels = [factor.expression for factor in design.factors.values() if factor.levels]
    parkable = _parkable(numbers, [recipe.response, *recipe.offsets, *levels], extras)
    parkable = [name for name in parkable if roles.get(name) is Role.NUMBER]
    response, states, kind = recipe.response, design.states, recipe.weighting.kind
    frames = _weighed(table, roles, parkable, extras, family, states, kind)
    outline = _outline(frames, response, extras, family, states)
    classes = recipe.classes or classes_of(outline, response, extras, family)
    frames = _with_response(frames, response, extras, family, states, outline, classes, kind)
    return _sample(recipe, frames, _census(frames), lenient=lenient)


def _parkable(factors: list[Expression], others: Iterable[Expression], extras: Extras) -> list[str]:
    """Name the columns that go into the design as they are, and are needed for nothing else."""
    computed = [*others, *(each for each in factors if not isinstance(each.node, Name))]
    used = {name for each in computed for name in each.variables} | set(extras.given.values())
    return [name for each in factors for name in each.variables if name not in used]


def _weighed(
    table: Table,
    roles: dict[str, Role],
    parkable: list[str],
    extras: Extras,
    family: Family,
    states: States,
    kind: str | None,
) -> Parts[_Frame]:
    roles = extras.beside(roles)

    def read(part: Table) -> _Frame:
        frame = _Frame(part, roles, states)
        frame.weights = read_weights(frame, extras, family, kind)
        if kind == FREQUENCY and extras.weights is not None:
            frame.repeats = frame.numbers(extras.weights)
        return frame

    return typed_parts(table, roles, parkable).map(read)


def _total_weight(frames: Parts[_Frame], extras: Extras) -> float:
    name = str(extras.weights)
    return frames.run(lambda frame: float(frame.among_counted(frame.numbers(name)).sum()))


def _outline(
    frames: Parts[_Frame], expression: Expression, extras: Extras, family: Family, states: States
) -> Outline:
    return frames.run(lambda frame: outline_of(frame.knowing(states), expression, extras, family))


def _with_response(
    frames: Parts[_Frame],
    expression: Expression,
    extras: Extras,
    family: Family,
    states: States,
    outline: Outline,
    classes: tuple[Level, ...] | None,
    kind: str,
) -> Parts[_Frame]:
    stored = isinstance(frames, Stream)

    def read(frame: _Frame) -> _Frame:
        frame = frame.knowing(states)
        frame.response = read_response(
            frame, expression, extras, family, frame.weights, outline, classes, kind
        )
        if extras.exposure is not None:
            set_aside_unexposed(frame, extras.exposure, frame.response.values)
        if stored:
            frame.response = frame.response._replace(values=compact(frame.response.values))
        return frame

    return frames.map(read)


def _traits(frame: _Frame, family: Family, names: list[str]) -> tuple[tuple[int, ...], Any]:
    kinds = tuple(Kind.of(frame.columns[name]) for name in names)
    return off_the_edges(frame, frame.response.values, family), kinds


def _sample(
    recipe: Recipe,
    frames: Parts[_Frame],
    census: Census,
    device: Torch | None = None,
    learned: bool = False,
    lenient: bool = False,
) -> Sample:
    design, extras, whole = recipe.design, recipe.extras, isinstance(frames, Whole)

    lines, weighting = recipe.likelihood.family.lines, recipe.weighting
    strata = () if extras.strata is None else strata_of(frames, extras.strata)

    def finish(frame: _Frame) -> Part:
        frame = frame.knowing(design.states)
        frame.lenient = lenient
        y, weights, trials = frame.response
        exposure = frame.numbers(str(extras.exposure)) if weighting.exposure_power else None
        vectors = (
            y,
            weighting.applied(weights, exposure),
            frame.offset(extras, recipe.offsets),
            trials if exposure is None else exposure,
            *group_vectors(frame, extras, strata),
            frame.repeats,
        )
        builder = frame.builder(design, census.height, learned)
        rows = rows_of(frame, design, builder, vectors, lines, device if whole else None)
        return Part(frame, rows.keep() if whole and rows.is_small and rows.height else rows)

    parts = frames.map(finish)
    rows: Rows
    if whole:
        rows = parts.run(lambda part: part.rows)
    else:
        rows = SplitRows.of(parts.map(lambda part: part.rows))
        if device:
            rows = replace(rows.each(partial(on_device, xp=device)), compiled=False)
    return Sample(recipe, parts, rows, census, strata)


def _matrix_design(formula: Formula, table: Table) -> Design | None:
    if isinstance(table, ArrayTable) and not formula.offsets:
        design = Design.of_columns(tuple(table.predictors), intercept=not formula.terms[0])
        if design.terms == formula.terms:
            return design
    return None


def _missing_counts(census: Census) -> str:
    return ", ".join(f"{quote(name)} lacks {n:,}" for name, n in census.missing.most_common(5))


def _census(frames: Parts[Frame]) -> Census:
    """Count the rows, and refuse data that has none to use."""
    census = frames.run(Census.of)
    if not census.height:
        raise DataError("The data has no rows.")
    if not census.complete:
        problem = (
            f"No rows are left: each of the {census.height:,} has a missing value "
            f"({_missing_counts(census)})."
        )
        advice = "Leave out a column that is mostly empty."
        error = Fault(
            census.missing.most_common(1)[0][0], "No complete rows", problem, advice
        ).error()
        error.columns = list(census.missing)
        raise error
    if not census.counted:
        raise DataError("No rows are left: every complete row has zero weight, trials or exposure.")
    return census


def _too_few_rows(design: Design, census: Census) -> DataError:
    dropped = f" without missing values ({_missing_counts(census)})" if census.missing else ""
    return design.too_wide(
        f"The design has {count(design.width, 'column')} but only "
        f"{count(census.counted, 'row')}{dropped}, so only a penalty could fit them all: "
        f"{spell('penalty=surefit.ElasticNet()', '--alpha cv')}."
    )
