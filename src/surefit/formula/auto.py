"""The call `auto(...)`: the columns whose curves, levels and pairs the data is to show."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, replace

from surefit.errors import FormulaError, quote, unknown
from surefit.formula.expressions import parse_factor, parse_literal
from surefit.formula.syntax import Event, Expression, Learned
from surefit.formula.terms import LEARNERS
from surefit.formula.tokens import Token, split_at


@dataclass(frozen=True)
class AutoCall:
    inputs: tuple[Expression, ...]
    named: frozenset[str]
    """The texts of those that were typed, and do not just come from a dot."""
    pairs: int | None = None
    """The most that may be chosen."""
    monotone: tuple[tuple[str, str], ...] = ()
    """The text of each input that may go only "up" or only "down", with that word."""

    @classmethod
    def parse(
        cls, inside: list[Token], expand: Callable[[list[Token]], Iterable[Expression]]
    ) -> "AutoCall":
        """`expand` gives the expressions that a sum such as `. - id` stands for."""
        options, sums = {}, []
        for argument in filter(None, split_at(inside, ",")):
            if argument[1:] and argument[1].is_operator("="):
                if (name := argument[0].text) not in ("pairs", "monotone"):
                    raise FormulaError(
                        f"In auto(): {unknown('argument', name, ['pairs', 'monotone'])}"
                    )
                options[name] = parse_literal(argument[2:])
            else:
                sums.append(argument)
        inputs: dict[str, Expression] = {}
        named: set[str] = set()
        for tokens in sums:
            own = {each.text: _checked(each) for each in expand(tokens)}
            inputs |= own
            if ("name", ".") not in (token[:2] for token in tokens):
                named |= own.keys()
        if not inputs:
            raise FormulaError("auto() has no column to work on. Write auto(.), or auto(a, b, c).")
        pairs = options.get("pairs")
        if pairs is not None and not (type(pairs) is int and pairs >= 0):
            raise FormulaError("In auto(), pairs= takes the most to choose, such as 0 or 5.")
        monotone = _directions(options.get("monotone", {}), inputs)
        return cls(tuple(inputs.values()), frozenset(named), pairs, monotone)

    @property
    def reading(self) -> list[Expression]:
        """Expressions that read the inputs as they come, and cost no row for a gap."""
        return [parse_factor(f"missing({each.text})") for each in self.inputs]

    def with_dates(self, dates: Iterable[str]) -> "AutoCall":
        """Return it with each of these inputs as its days, its month and its day of the week."""
        parts = {x: [f"{part}({x})" for part in ("days", "month", "weekday")] for x in dates}
        texts = (own for x in self.inputs for own in parts.get(x.text, [x.text]))
        return replace(
            self,
            inputs=tuple(map(parse_factor, dict.fromkeys(texts))),
            monotone=tuple((parts.get(x, [x])[0], way) for x, way in self.monotone),
        )

    def without_ids(self, labels: Container[str]) -> "AutoCall":
        """Return it with these inputs left out, and no other to be taken for an ID."""
        inputs = tuple(x for x in self.inputs if x.label not in labels and x.column not in labels)
        return replace(self, inputs=inputs, named=frozenset(x.text for x in inputs))

    def as_typed(self, texts: list[str]) -> "AutoCall":
        """Return it with each of these inputs within `C()`."""
        inputs = (parse_factor(f"C({x.text})") if x.text in texts else x for x in self.inputs)
        named = self.named | {f"C({text})" for text in self.named.intersection(texts)}
        return replace(self, inputs=tuple(inputs), named=named)


def _checked(expression: Expression) -> Expression:
    node = expression.node
    has_several = isinstance(node, Learned) and not LEARNERS[node.function].nests
    if has_several or expression.is_offset or isinstance(node, Event):
        raise FormulaError(
            f"auto() takes columns, and expressions such as log(x) or C(g). Write "
            f"{quote(expression.text)} beside it, as a term of its own."
        )
    return expression


def _directions(given: object, inputs: Mapping[str, Expression]) -> tuple[tuple[str, str], ...]:
    if not (isinstance(given, dict) and all(x in ("up", "down") for x in given.values())):
        raise FormulaError('In auto(), write monotone={"age": "up", "income": "down"} or the like.')
    texts = {x: each.text for each in inputs.values() for x in (each.label, each.text)}
    for name in given.keys() - texts.keys():
        raise FormulaError(f"In auto(), monotone=: {unknown('column', name, [*texts])}")
    return tuple((texts[name], way) for name, way in given.items())
