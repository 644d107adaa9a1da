"""Which part of a model's offset is its exposure, and which parts are fixed relativities."""

import ast
from collections.abc import Container, Iterator
from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats
from surefit.errors import FormulaError, listing, option
from surefit.formula.frame import Frame
from surefit.formula.syntax import Expression, Name, Node, Operation
from surefit.model_frame.frame import ModelFrame, Part
from surefit.model_frame.spec import ModelSpec
from surefit.wording import Phrase, say


@dataclass(frozen=True)
class Exposure:
    """What a model's predictions are rates of."""

    column: str | None = None
    """The column that was given as the exposure."""
    offset: Expression | None = None
    """Without one, the summand of the offsets that is its logarithm."""
    fixed: tuple[Expression, ...] = ()
    """The other summands. Each is the logarithm of a fixed relativity."""
    rivals: tuple[str, ...] = ()
    """Where the offsets do not tell which it is, the columns that could each be the exposure."""

    @property
    def name(self) -> str | None:
        """What to call it after "per unit of", or None if there is none."""
        match self.offset and self.offset.node:
            case None:
                return self.column
            case Operation("log", (Name(name),)):
                return name
        return "exposure"

    @property
    def question(self) -> str | None:
        """The request to name the exposure, where the offsets do not tell."""
        if not self.rivals:
            return None
        return Phrase(
            "The offset reads {}, so it does not tell what is exposure and what is a fixed "
            "relativity. Fit with {} naming the exposure's column, and leave only the "
            "relativities in the offset.",
            listing(self.rivals),
            option("exposure"),
        )

    @property
    def note(self) -> str | None:
        """What a table of rates must say about an exposure that was not plainly given."""
        if self.offset and isinstance(self.offset.node, Name):
            return say(
                "The offset {} is taken for the logarithm of the exposure. If it is a fixed "
                "relativity, name the exposure with {}.",
                self.offset.node.name,
                option("exposure"),
            )
        return say("Rates are per row. {}", say(self.question)) if self.question else None

    def require_known(self) -> None:
        """Refuse to give rates where the offsets do not tell what the exposure is."""
        if self.question:
            raise FormulaError(self.question)

    def of_part(self, part: Part) -> Floats:
        """Return the exposure of each of a part's rows, which is 1 if the model has none."""
        frame = part.frame
        if self.offset:
            return np.exp(frame.numbers(self.offset)[part.positions])
        if self.column:
            return frame.numbers(self.column)[part.positions]
        return np.ones(part.rows.height)

    def of_rows(self, sample: ModelFrame) -> Floats:
        """Do the same for all of a sample's rows."""
        found: Floats = sample.collect(self.of_part)
        return found


def exposure_of(spec: ModelSpec, links: Container[str] = ("log",)) -> Exposure:
    """Say what a model's exposure is, if it has one of the `links`.

    It is the column given as `exposure=`. Without that, it is the one summand of the offsets that
    is a logarithm, as `log(years)` is, or a bare column, which is taken for a logarithm.
    """
    nodes = [offset.node for offset in spec.offsets]
    nodes += [Name(spec.extras.offset)] if spec.extras.offset else []
    summands = tuple(_expression(each) for node in nodes for each in _summands(node))
    if spec.likelihood.link.name not in links or spec.risk:
        return Exposure(fixed=summands)
    if spec.extras.exposure is not None:
        return Exposure(column=spec.extras.exposure, fixed=summands)
    candidates = [each for each in summands if _could_be_exposure(each)]
    if not candidates or spec.is_per_unit:
        return Exposure(fixed=summands)
    if len(candidates) > 1 or _multiplies_columns(candidates[0].node):
        rivals = dict.fromkeys(name for each in candidates for name in each.variables)
        return Exposure(fixed=summands, rivals=tuple(rivals))
    return Exposure(offset=candidates[0], fixed=tuple(x for x in summands if x not in candidates))


def total_of(frame: Frame, summands: list[Expression]) -> Floats:
    """Add up some summands of an offset, for each of a frame's rows."""
    return sum(map(frame.numbers, summands), start=np.zeros(frame.table.height))


def _expression(node: Node) -> Expression:
    return Expression(repr(node), "The offset", node)


def _summands(node: Node) -> Iterator[Node]:
    match node:
        case Operation(ast.Add | ast.UAdd, operands):
            for operand in operands:
                yield from _summands(operand)
        case Operation(ast.Sub, (first, second)):
            yield from _summands(first)
            yield Operation(ast.USub, (second,))
        case _:
            yield node


def _could_be_exposure(summand: Expression) -> bool:
    match summand.node:
        case Name() | Operation("log" | "log1p"):
            return bool(summand.variables)
    return False


def _multiplies_columns(node: Node) -> bool:
    """Tell whether this is like `log(years * discount)`, and not like `log(days / 365)`."""
    match node:
        case Operation("log" | ast.Mult | ast.Div as operator, operands):
            columns = [each for each in operands if _expression(each).variables]
            if operator != "log" and len(columns) > 1:
                return True
            return any(map(_multiplies_columns, columns))
    return False
