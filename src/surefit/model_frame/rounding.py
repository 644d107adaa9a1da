"""The rounding that columns carry from having been stored as float32, as Stata's are by default.

A stored sum differs from the sum of its parts by that rounding, which is no information.
"""

from collections import Counter
from functools import partial

import numpy as np

from surefit.arrays import Flags, Floats
from surefit.formula.design import Design, Factor
from surefit.formula.frame import Frame
from surefit.formula.gaps import is_gap_test
from surefit.formula.syntax import Learned
from surefit.formula.terms.scaling import Affine
from surefit.io import ArrayTable, Numbers, Role
from surefit.linalg.nullspace import FLOAT32_NOISE
from surefit.model_frame.frame import ModelFrame, Part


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
    """Find the factors that are the only number made from a column, and multiply only levels.

    The powers and products that we compute are exact for the values as they were stored, however
    nearly collinear they are.
    """
    numbers = {
        text: factor
        for text, factor in design.factors.items()
        if not (factor.levels or is_gap_test(factor.expression.node))
    }
    uses = Counter(name for factor in numbers.values() for name in factor.expression.variables)
    products = (own for term in design.terms if len(own := numbers.keys() & term) > 1)
    multiplied = set().union(*products)
    return {
        text: factor
        for text, factor in numbers.items()
        if [uses[name] for name in factor.expression.variables] == [1]
        and not (factor.transform or text in multiplied)
    }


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
    return np.asarray(values, np.float32).view(np.int32) % 2 == 1


def _stored_values(frame: Frame, name: str) -> Floats | None:
    """Return a column of floats. Those of a sparse matrix would take too long to write out."""
    table = frame.table
    if isinstance(table, ArrayTable) and table.is_sparse:
        return None
    column = frame.columns.get(name) or table.read({name: Role.NUMBER})[name]
    return (
        column.values if isinstance(column, Numbers) and column.values.dtype.kind == "f" else None
    )
