"""From a table to the rows of a fit, in a few passes over its parts."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from surefit import limits
from surefit.arrays import Floats, Integers, Torch, compact
from surefit.data import ArrayTable, Column, Level, Numbers, Role, Table
from surefit.data.settle import typed_parts
from surefit.errors import DataError, FormulaError, count, option, quote, spell
from surefit.families import Family, Likelihood, Multinomial
from surefit.formula.design import Design
from surefit.formula.doubts import refuse_totals_row
from surefit.formula.extras import Extras
from surefit.formula.frame import Frame
from surefit.formula.interpreter import roles_of
from surefit.formula.learning import Kind, States, learn_design, learn_states
from surefit.formula.parser import Formula
from surefit.formula.syntax import Expression, Name
from surefit.passes.device import on_device
from surefit.passes.response import (
    Outline,
    Response,
    classes_of,
    off_the_edges,
    outline_of,
    read_response,
    read_weights,
    refuse_one_class,
)
from surefit.passes.rows import Rows
from surefit.passes.sample import Census, Part, Recipe, Sample, rows_of
from surefit.passes.split import SplitRows
from surefit.runners.parts import Parts, Stream, Whole


class _Frame(Frame):
    weights: Floats | None
    response: Response


def learn_sample(
    text: str,
    formula: Formula,
    table: Table,
    extras: Extras,
    likelihood: Likelihood,
    device: Torch | None,
    trust_matrix: bool,
    penalised: bool = False,
) -> Sample:
    """Check the data and learn the design from it.

    With `trust_matrix`, a matrix that is used as it is does not get a pass of its own to look for
    NaN and infinity. The solver's first pass meets them anyway, and raises `OutOfRange`.
    """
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
    frames = _weighed(table, roles, parkable, extras, family, {})
    refuse_totals_row(frames)
    _census(frames)
    states = learn_states(frames, [response], {})
    frames, classes = _with_response(frames, response, extras, family, states)
    census = _census(frames)
    off, kinds = frames.run(partial(_traits, family=family, names=list(roles)))
    refuse_one_class(off, response, family)
    kinds = dict(zip(roles, kinds, strict=True))
    states = learn_states(frames, [*formula.offsets, *predictors], states)
    design = design or learn_design(formula, frames, states, kinds, census.height)
    design = replace(design, states=states) if states else design
    if classes and family.lines:
        likelihood = Likelihood.of(Multinomial(len(classes)))
        if design.width * (len(classes) - 1) > limits.COLUMNS and not penalised:
            raise design.too_wide(
                f"{len(classes)} classes make over {limits.COLUMNS:,} coefficients, the limit."
            )
    if design.width > census.counted and not penalised:
        raise _too_few_rows(design, census)
    response_roles = {name: kinds[name].role for name in response.variables}
    recipe = Recipe(
        text, response, response_roles, design, formula.offsets, extras, likelihood, classes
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
    frames = _weighed(table, roles, parkable, extras, family, design.states)
    frames, _ = _with_response(
        frames, recipe.response, extras, family, design.states, recipe.classes
    )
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
) -> Parts[_Frame]:
    roles = extras.beside(roles)

    def read(part: Table) -> _Frame:
        frame = _Frame(part, roles, states)
        frame.weights = read_weights(frame, extras, family)
        return frame

    return typed_parts(table, roles, parkable).map(read)


def _with_response(
    frames: Parts[_Frame],
    expression: Expression,
    extras: Extras,
    family: Family,
    states: States,
    classes: tuple[Level, ...] | None = None,
) -> tuple[Parts[_Frame], tuple[Level, ...] | None]:
    outline: Outline = frames.run(
        lambda f: outline_of(f.knowing(states), expression, extras, family)
    )
    classes = classes or classes_of(outline, expression, extras, family)
    stored = isinstance(frames, Stream)

    def read(frame: _Frame) -> _Frame:
        frame = frame.knowing(states)
        frame.response = read_response(
            frame, expression, extras, family, frame.weights, outline, classes
        )
        if stored:
            frame.response = frame.response._replace(values=compact(frame.response.values))
        return frame

    return frames.map(read), classes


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

    lines = recipe.likelihood.family.lines

    def finish(frame: _Frame) -> Part:
        frame = frame.knowing(design.states)
        frame.lenient = lenient
        y, weights, trials = frame.response
        groups = None if extras.cluster is None else _keys(frame.columns[extras.cluster])
        vectors = y, weights, frame.offset(extras, recipe.offsets), trials, groups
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
    return Sample(recipe, parts, rows, census)


def _keys(column: Column) -> Integers:
    """Give each cluster a 64-bit key that needs no list of all of them. Numbers never collide."""
    if isinstance(column, Numbers):
        return pd.util.hash_array(np.asarray(column.values, np.float64) + 0.0).view(np.int64)
    levels = (
        np.array(column.levels, object) if column.has_text else np.array(column.levels, float) + 0.0
    )
    return np.append(pd.util.hash_array(levels, categorize=False).view(np.int64), 0)[column.codes]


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
        raise DataError(
            f"No rows are left: each of the {census.height:,} has a missing value "
            f"({_missing_counts(census)}). Leave out a column that is mostly empty.",
            census.missing,
        )
    if not census.counted:
        raise DataError("No rows are left: every complete row has zero weight or zero trials.")
    return census


def _too_few_rows(design: Design, census: Census) -> DataError:
    dropped = f" without missing values ({_missing_counts(census)})" if census.missing else ""
    return design.too_wide(
        f"The design has {count(design.width, 'column')} but only "
        f"{count(census.counted, 'row')}{dropped}, so only a penalty could fit them all: "
        f"{spell('penalty=surefit.ElasticNet()', '--alpha cv')}."
    )
