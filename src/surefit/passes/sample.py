"""From a table to the rows of a fit."""

from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats, Integers, Selection, Torch
from surefit.data import ArrayTable, Level, Role, Table
from surefit.errors import DataError, FormulaError, count, option, quote
from surefit.families import Likelihood
from surefit.formula.builder import Builder
from surefit.formula.design import Design, learn_design, role_for_new_data
from surefit.formula.doubts import refuse_totals_row
from surefit.formula.extras import Extras
from surefit.formula.frame import Frame, is_whole_matrix
from surefit.formula.interpreter import roles_of
from surefit.formula.parser import Formula
from surefit.formula.syntax import Expression
from surefit.passes.device import device_of, on_device
from surefit.passes.response import Response, read_response, read_weights, refuse_one_class
from surefit.passes.rows import Block, Rows, block_rows_for


@dataclass(frozen=True)
class Recipe:
    """All that is needed to turn a table into a model's rows again."""

    formula: str
    response: Expression
    response_roles: dict[str, Role]
    design: Design
    offsets: list[Expression]
    extras: Extras
    likelihood: Likelihood
    classes: tuple[Level, Level] | None

    @property
    def has_offset(self) -> bool:
        """Whether anything is added to the linear predictor."""
        return bool(self.offsets) or bool(self.extras.given.keys() & {"offset", "exposure"})

    def predictor_roles(self, table: Table) -> dict[str, Role]:
        """Return the columns to read for the linear predictor."""
        roles = dict(self.design.roles)
        if isinstance(table, ArrayTable) and is_whole_matrix(self.design, table):
            roles = dict.fromkeys(table.unfinite_predictors(), Role.NUMBER)
        extras = (self.extras.offset, self.extras.exposure)
        return roles | {name: Role.NUMBER for name in extras if name is not None}


@dataclass(frozen=True)
class Sample:
    """The rows that count, and the table that they came from."""

    recipe: Recipe
    frame: Frame
    rows: Rows

    @property
    def positions(self) -> Integers:
        """Where the rows are in the table."""
        return np.arange(self.rows.height) if self.rows.index is None else self.rows.index

    @property
    def missing(self) -> dict[str, int]:
        """How many values each column lacks."""
        return {name: int(flags.sum()) for name, flags in self.frame.missing.items()}

    @property
    def incomplete(self) -> int:
        """How many rows were dropped for a missing value."""
        return 0 if self.frame.complete is None else int((~self.frame.complete).sum())

    @property
    def weightless(self) -> int:
        """How many complete rows have zero weight."""
        return self.frame.table.height - self.incomplete - self.rows.height


def learn_sample(
    text: str,
    formula: Formula,
    table: Table,
    extras: Extras,
    likelihood: Likelihood,
    device: Torch | None,
    trust_matrix: bool,
) -> Sample:
    """Check the data and learn the design from it.

    With `trust_matrix`, a matrix that is used as it is does not get a pass of its own to look for
    NaN and infinity. The solver's first pass meets them anyway, and raises `OutOfRange`.
    """
    family = likelihood.family
    if extras.exposure is not None and likelihood.link.name not in ("log", "cloglog"):
        raise FormulaError(
            f"{option('exposure')} multiplies a rate, which needs {option('link', 'log')}. To add "
            f"a column to the linear predictor, use {option('offset')}."
        )
    design = _matrix_design(formula, table)
    predictors = [] if design else list(formula.factors.values())
    roles = roles_of([formula.response, *predictors, *formula.offsets])
    if design and isinstance(table, ArrayTable) and not trust_matrix:
        roles |= dict.fromkeys(table.unfinite_predictors(), Role.NUMBER)
    frame = Frame(table, extras.beside(roles))
    refuse_totals_row(frame)
    weights = read_weights(frame, extras, family)
    _refuse_empty(frame)
    response = read_response(frame, formula.response, extras, family, weights)
    _refuse_empty(frame)
    refuse_one_class(frame, formula.response, response.values, family)
    offset, known = frame.offset(extras, formula.offsets), None
    if not design:
        design, known = learn_design(formula, frame, frame.complete)
    design.states.update(frame.states)
    height = table.height if frame.counted is None else int(frame.counted.sum())
    if design.width > height:
        raise _too_few_rows(design, height, frame)
    recipe = Recipe(
        text,
        formula.response,
        {name: role_for_new_data(frame.columns[name]) for name in formula.response.variables},
        design,
        formula.offsets,
        extras,
        likelihood,
        response.classes,
    )
    return Sample(
        recipe,
        frame,
        rows_of(frame, design, frame.builder(design, known), response, offset, device),
    )


def replay_sample(recipe: Recipe, table: Table, lenient: bool = False) -> Sample:
    """Read rows with their response for a model that is fitted already. Nothing is learned."""
    extras, family = recipe.extras, recipe.likelihood.family
    roles = recipe.response_roles | recipe.predictor_roles(table)
    frame = Frame(table, extras.beside(roles), recipe.design.states)
    weights = read_weights(frame, extras, family)
    response = read_response(frame, recipe.response, extras, family, weights, recipe.classes)
    _refuse_empty(frame)
    frame.lenient = lenient
    offset, builder = frame.offset(extras, recipe.offsets), frame.builder(recipe.design)
    return Sample(recipe, frame, rows_of(frame, recipe.design, builder, response, offset))


def rows_of(
    frame: Frame,
    design: Design,
    builder: Builder,
    response: Response | None,
    offset: Floats | None,
    device: Torch | None = None,
) -> Rows:
    """Return the frame's counted rows."""
    y, weights, trials = response[:3] if response else (None, None, None)
    parts, device = [y, weights, offset, trials], device or device_of(frame.table)
    if device:
        parts = [None if part is None else frame.table.original(part) for part in parts]

    def fetch(selection: Selection) -> Block:
        some = (None if part is None else part[selection] for part in parts)
        return Block(lambda: builder.build(selection), *some)

    index = None if frame.counted is None else np.flatnonzero(frame.counted)
    height = frame.table.height if index is None else len(index)
    width, stored = design.width, builder.stored
    rows = Rows(fetch, height, width, stored, block_rows_for(width, stored), index)
    if device and height:
        rows = on_device(rows, device, frame.table)
    return rows.keep() if rows.is_small and height else rows


def _matrix_design(formula: Formula, table: Table) -> Design | None:
    if isinstance(table, ArrayTable) and not formula.offsets:
        design = Design.of_columns(table.predictors, intercept=not formula.terms[0])
        if design.terms == formula.terms:
            return design
    return None


def _missing_counts(frame: Frame) -> str:
    worst = sorted(frame.missing.items(), key=lambda item: -item[1].sum())[:5]
    return ", ".join(f"{quote(name)} lacks {flags.sum():,}" for name, flags in worst)


def _refuse_empty(frame: Frame) -> None:
    if not frame.table.height:
        raise DataError("The data has no rows.")
    if frame.complete is not None and not frame.complete.any():
        raise DataError(
            f"No rows are left: each of the {frame.table.height:,} has a missing value "
            f"({_missing_counts(frame)}). Leave out a column that is mostly empty.",
            frame.missing,
        )
    if frame.counted is not None and not frame.counted.any():
        raise DataError("No rows are left: every complete row has zero weight or zero trials.")


def _too_few_rows(design: Design, height: int, frame: Frame) -> DataError:
    dropped = f" without missing values ({_missing_counts(frame)})" if frame.missing else ""
    return design.too_wide(
        f"The design has {count(design.width, 'column')} but only {count(height, 'row')}{dropped}, "
        "so only a ridge or lasso penalty, such as scikit-learn's ElasticNet, could fit them all."
    )
