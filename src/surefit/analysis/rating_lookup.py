"""How a policy's own value finds its row in a rating table, for those who price without us."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from surefit.formula.syntax import Category, Expression, Name, Prepared
from surefit.formula.terms import States
from surefit.formula.terms.bands import Bands
from surefit.formula.terms.preparation import Regrouping
from surefit.model_frame.naming import Naming


class Lookup(NamedTuple):
    """Positions are among the listed levels, and None where the table has no row."""

    entry: str
    """What is to be filled in: usually a column."""
    kind: Literal["levels", "bands", "numbers", "knots"]
    """Between numbers the table is interpolated. Beyond knots it is also flat."""
    keys: Sequence[Any]
    """The levels or the numbers that are known, or the breaks between the bands."""
    positions: Sequence[int | None]
    """Of each key, or of each band."""
    new: int | None = None
    gap: int | None = None
    right: bool = True
    """Whether a band includes its upper break."""

    def example(self, position: int) -> Any:
        """Return a value that has this position. None is a gap, and "?" a new level."""
        keys = list(self.keys)
        if self.kind == "bands":
            beyond = max(keys, default=0) + 1 if self.right else min(keys, default=0) - 1
            keys.insert(len(keys) if self.right else 0, beyond)
        values = (key for key, at in zip(keys, self.positions, strict=True) if at == position)
        return next(values, None if self.gap == position else "?")

    def nearest(self, value: Any) -> int | None:
        """Return the position of a value, or of the listed number that is nearest to it."""
        if value is None:
            return self.gap
        if self.kind == "levels":
            return dict(zip(self.keys, self.positions, strict=True)).get(value, self.new)
        if isinstance(value, str):
            return None
        if self.kind == "bands":
            return self.positions[(bisect_left if self.right else bisect_right)(self.keys, value)]
        return min(self.positions, key=lambda k: abs(self.keys[k or 0] - value))

    @classmethod
    def of_numbers(cls, entry: str, listed: Sequence[Any], is_flat: bool) -> "Lookup":
        """A last value of None stands for a gap."""
        known = [x for x in listed if x is not None]
        gap = len(known) if len(known) < len(listed) else None
        return cls(entry, "knots" if is_flat else "numbers", known, range(len(known)), gap=gap)

    @classmethod
    def of_levels(cls, expression: Expression, levels: Sequence[Any], naming: Naming) -> "Lookup":
        """Follow a column through any bands, fillings, pools and recodings."""
        text, steps = _steps(expression, naming.states)
        entry = naming.with_titles(text, expression.sources)
        places = {level: k for k, level in enumerate(levels)}

        def position(value: Any, first: int = 0) -> int | None:
            for step in steps[first:]:
                value = step.of_one(value)
            return places.get(value)

        if steps and isinstance(bands := steps[0], Bands):
            by_band = [position(name, 1) for name in bands.names]
            return cls(entry, "bands", bands.breaks, by_band, gap=position(None), right=bands.right)
        keys = steps[0].sources if steps else levels
        return cls(
            entry, "levels", keys, [*map(position, keys)], position(object()), position(None)
        )


def _steps(expression: Expression, states: States) -> tuple[str, list[Any]]:
    """Return the text of what is prepared, and the preparations in the order that they apply."""
    node, text, steps = expression.node, expression.label, list[Any]()
    while isinstance(node, Category | Prepared) and not (steps and isinstance(steps[0], Bands)):
        if isinstance(node, Prepared):
            if not isinstance(state := states[node.key], Bands | Regrouping):
                break
            steps.insert(0, state)
        text, node = node.operand_text, node.operand
    return node.name if isinstance(node, Name) else text, steps
