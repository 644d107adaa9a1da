"""The rounding that columns carry from having been stored as float32, as Stata's are by default.

A stored sum differs from the sum of its parts by that rounding, which is no information.
"""

import math
from collections import Counter
from functools import partial

import numpy as np

from surefit.arrays import Flags, Floats
from surefit.formula.design import Design, Factor
from surefit.formula.frame import Frame
from surefit.formula.functions import TESTS
from surefit.formula.gaps import is_gap_test
from surefit.formula.syntax import Learned, Operation
from surefit.formula.terms.scaling import Affine
from surefit.io import ArrayTable, Numbers, Role
from surefit.linalg.nullspace import FLOAT32_NOISE
from surefit.model_frame.frame import ModelFrame, Part

CLEAR = 1e-3
"""A remainder of about this share of a column is far from the rounding of a float32."""


def stored_rounding(sample: ModelFrame, sizes: Floats) -> Floats:
    """Return each coefficient's column's rounding, as a share of its root mean square, `sizes`."""
    design = sample.spec.design
    carriers = _carriers(design)
    names = [factor.expression.variables[0] for factor in carriers.values()]
    found = sample.parts.run(partial(_evidence, names=names)) if names else ()
    shifts = {
        text: _shift(factor, design)
        for (text, factor), (has_more_bits, needs_all_bits) in zip(
            carriers.items(), found, strict=True
        )
        if needs_all_bits and not has_more_bits
    }
    shares = np.zeros(len(sizes))
    for j, term in enumerate(sample.spec.column_terms):
        for text in shifts.keys() & term if sizes[j] else ():
            shares[j] = FLOAT32_NOISE * (1 + shifts[text] / sizes[j])
    return shares


def _carriers(design: Design) -> dict[str, Factor]:
    """Find the factors of one column whose powers and products cannot be taken for its rounding.

    Those that we compute are exact for the values as they were stored. But of a column that varies
    little, such as a year, they leave as small a remainder as rounding does.
    """

    def spread(factor: Factor) -> float:
        ends = (design.ranges.get(name, (1.0, 1.0)) for name in factor.expression.variables)
        return min(min((high - low) / max(-low, high), 1.0) for low, high in ends)

    numbers = {text: x for text, x in design.factors.items() if not (x.levels or _is_test(x))}
    powers = Counter(name for x in numbers.values() for name in x.expression.variables * x.size)
    products = (own for term in design.terms if len(own := numbers.keys() & term) > 1)
    risky = set().union(*(x for x in products if math.prod(spread(numbers[f]) for f in x) < CLEAR))
    return {
        text: factor
        for text, factor in numbers.items()
        if len(names := factor.expression.variables) == 1
        and not (factor.transform or text in risky)
        and (
            powers[names[0]] == 1
            or (powers[names[0]] <= 4 and spread(factor) ** powers[names[0]] > CLEAR)
        )
    }


def _is_test(factor: Factor) -> bool:
    node = factor.expression.node
    return is_gap_test(node) or (isinstance(node, Operation) and node.operator in TESTS)


def _shift(factor: Factor, design: Design) -> float:
    """A centred column keeps the rounding of what was subtracted."""
    node = factor.expression.node
    state = design.states[node.key] if isinstance(node, Learned) else None
    return abs(state.center / state.scale) if isinstance(state, Affine) else 0.0


def _evidence(part: Part, names: list[str]) -> tuple[tuple[int, int], ...]:
    """Tell whether some value has more bits than a float32, and whether some has just as many."""
    frame = part.frame

    def of(name: str) -> tuple[int, int]:
        if (values := _stored_values(frame, name)) is None:
            return 0, 0
        if frame.any_counted(values, lambda x: abs(np.asarray(x, np.float32) - x) > 0):
            return 1, 0
        return 0, frame.any_counted(values, _has_last_bit)

    return tuple(map(of, names))


def _has_last_bit(values: Floats) -> Flags:
    """Whole numbers and halves may need that bit, and yet be exact."""
    may_be_rounded = abs(values) < 2**20
    if values.dtype == np.float32:
        may_be_rounded |= abs(values) > 2**24
    return may_be_rounded & (np.asarray(values, np.float32).view(np.int32) % 2 == 1)


def _stored_values(frame: Frame, name: str) -> Floats | None:
    """Return a column of floats. Those of a sparse matrix would take too long to write out."""
    table = frame.table
    if isinstance(table, ArrayTable) and table.is_sparse:
        return None
    column = frame.columns.get(name) or table.read({name: Role.NUMBER})[name]
    return (
        column.values if isinstance(column, Numbers) and column.values.dtype.kind == "f" else None
    )
