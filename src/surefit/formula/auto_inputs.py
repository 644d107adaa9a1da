"""Reading the columns of `auto()`: which are dates, which are of no use, and their coding."""

from dataclasses import replace

import numpy as np

from surefit.arrays import Floats
from surefit.engine.parts import Parts
from surefit.errors import DataError, FormulaError, listing, quote
from surefit.faults import Fault
from surefit.formula.auto import AutoCall
from surefit.formula.design import Auto, Design, Factor
from surefit.formula.expressions import parse_factor
from surefit.formula.frame import Frame
from surefit.formula.operand import Operand
from surefit.formula.syntax import Expression, Learned, Name, Prepared
from surefit.formula.terms import Levels
from surefit.formula.terms.grid import Grid
from surefit.formula.terms.preparation import Regrouping
from surefit.io import Role, Table
from surefit.io.data_checks import is_like_an_id, is_named_id, numbers_rows
from surefit.io.sources import split
from surefit.io.text import ALIKE, DATES
from surefit.io.values import Values

ID, EMPTY, CONSTANT = "like an ID", "empty", "constant"
ORDINARY, REPEATS = "the same as an ordinary term", "repeats "
"""Why a column is left out. The last comes before the name of another."""
MANY_NAMES = 50
"""Among more levels than this, two that are nearly alike are no reason to refuse a column."""


def readable(call: AutoCall, table: Table) -> AutoCall:
    """Return the call with its dates in parts and its names as typed, judged by the first rows."""
    texts = {x.node.name: x.text for x in call.inputs if isinstance(x.node, Name)}
    if texts and (pieces := split(table, len(texts))):
        table = next(pieces.batches([*texts]), table)
    found = table.try_read(dict.fromkeys(texts, Role.AUTO))
    dates = (name for name, x in found.items() if isinstance(x, Fault) and x.cause == DATES)
    alike = [name for name, x in found.items() if isinstance(x, Fault) and x.cause == ALIKE]
    typed = table.read(dict.fromkeys(alike, Role.LEVELS))
    names = (name for name in alike if len(typed[name].as_labels().levels) > MANY_NAMES)
    return call.with_dates([texts[name] for name in dates]).as_typed([texts[x] for x in names])


def with_auto(design: Design, call: AutoCall, frames: Parts[Frame], height: int) -> Design:
    """Give the design a term for each input that is of use, with all its knots or levels."""
    factors, states, left_out = dict(design.factors), dict(design.states), {}
    terms, directions, adjusts = [], dict(call.monotone), len(design.terms) > 1
    rows = frames.run(lambda frame: len(frame.among_counted(np.empty(frame.table.height))))
    for given, reading in zip(call.inputs, call.reading, strict=True):
        assert isinstance(reading.node, Prepared)
        operand = Operand(frames, reading.node, design.states)
        is_chosen = given.text in call.named or not given.column
        found = _coding(given, operand, rows, height, is_chosen, adjusts)
        if isinstance(found, str):
            left_out[given.label] = found
            continue
        if given.text in directions and not isinstance(found, Grid):
            raise FormulaError(
                f"{quote(given.label)} has levels, so it cannot be monotone. Recode it as a number."
            )
        factor = auto_factor(given, found)
        factors[text := factor.expression.text], states[text] = factor, found
        terms.append((text,))
    if not terms:
        why = listing(f"{name} is {x}" for name, x in left_out.items())
        raise DataError(f"auto() has no column that it can use: {why}.", list(left_out))
    return replace(design, factors=factors, states=states, auto=Auto(tuple(terms), left_out))


def auto_factor(given: Expression, coding: Grid | Regrouping, size: int | None = None) -> Factor:
    """Return the factor of an input. The `size` marks one that is for pairs."""
    is_bare = isinstance(coding, Regrouping) and not given.text.startswith("C(")
    inner = f"C({given.text})" if is_bare else given.text
    expression = parse_factor(f"auto({inner}{f', {size}' if size else ''})")
    encoding = coding if isinstance(coding, Grid) else Levels(tuple(coding.names))
    return Factor(expression, encoding).plainly_named({})


def input_of(factor: Factor) -> Expression:
    """Undo `auto_factor`. An input that has levels comes back within `C()`."""
    node = factor.expression.node
    assert isinstance(node, Learned | Prepared)
    return parse_factor(node.operand_text)


def _coding(
    given: Expression, operand: Operand, rows: int, height: int, is_chosen: bool, adjusts: bool
) -> Grid | Regrouping | str:
    """Return how to code an input, or why it is left out. One that `is_chosen` is no ID.

    Where it `adjusts` ordinary terms, even a level of one row must stand apart.
    """
    if operand.has_levels or operand.are_codes:
        if not operand.has_levels:
            as_levels = parse_factor(f"missing(C({given.text}))").node
            assert isinstance(as_levels, Prepared)
            operand = replace(operand, node=as_levels)
        levels = len(operand.counts())
        is_id = is_like_an_id(levels, rows) or is_named_id(str(given.column), levels, rows)
        if is_id and not is_chosen:
            return ID
        if levels + operand.has_gaps < 2:
            return CONSTANT
        pooling = Regrouping.pooling(operand, least=1 if adjusts else 2)
        return pooling if len(pooling.names) > 1 else ID
    if not (values := operand.numbers()).size:
        return EMPTY
    if values.low == values.high and not operand.has_gaps:
        return CONSTANT
    if not is_chosen and _is_row_number(str(given.column), operand, values, rows, height):
        return ID
    grid = Grid.learn(values)
    return replace(grid, filling=None) if operand.has_gaps else grid


def _is_row_number(name: str, operand: Operand, values: Values, rows: int, height: int) -> bool:
    """It may number the fitted rows, or those of the whole table that they were chosen from."""

    def everywhere(frame: Frame) -> Floats:
        own = np.asarray(getattr(frame.columns[name], "values", ()), float)
        return own[np.isfinite(own)]

    if numbers_rows(name, values, rows, height):
        return True
    whole = Values(operand.frames.map(everywhere)) if rows < height else None
    return bool(whole and whole.size and numbers_rows(name, whole, height, height))
