"""Placing a design's knots again, on the rows of one segment."""

from dataclasses import replace

from surefit.engine.parts import Parts
from surefit.formula.design import Design, Factor
from surefit.formula.frame import Frame
from surefit.formula.learning import learn_states
from surefit.formula.parser import Formula
from surefit.formula.syntax import Learned
from surefit.formula.terms.spline import Spline


def placed_by_rows(design: Design) -> list[str]:
    """Return the splines and smooths that have a knot which the formula does not fix."""
    return [
        text
        for text, factor in design.factors.items()
        if isinstance(factor.encoding, Spline) and isinstance(factor.expression.node, Learned)
        if not {"knots", "lower_bound", "upper_bound"} <= factor.expression.node.options.keys()
    ]


def with_own_knots(design: Design, formula: Formula, frames: Parts[Frame]) -> Design:
    """Return the design with those knots where these rows put them. Its names stay the same."""
    if not (curves := placed_by_rows(design)):
        return design
    own = {text: formula.factors[text] for text in (*curves, *(x.line for x in design.smooths))}
    kept = {key: state for key, state in design.states.items() if key not in own}
    states, factors = learn_states(frames, own.values(), kept), dict(design.factors)
    for text in curves:
        if isinstance(states[text], Spline):
            factors[text] = Factor.of_number(own[text], states)
        else:  # the number is constant in these rows, so its columns are aliased on any knots
            states[text] = design.states[text]
    return replace(design, factors=factors, states=states)
