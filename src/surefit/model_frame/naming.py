"""What a reader calls a column, an expression and a level, with or without a model."""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from surefit.formula.expressions import SHIFTS, shifted_named
from surefit.formula.syntax import Category, Event, Expression, Learned, Prepared
from surefit.formula.terms import States
from surefit.formula.terms.bands import Bands
from surefit.formula.terms.preparation import Regrouping
from surefit.formula.tokens import unwritten, written
from surefit.io import Level
from surefit.wording import given_labels, say


@dataclass
class Naming:
    """The user's own labels come first, then any that the file gave, and then the names."""

    titles: Mapping[str, str]
    states: States
    columns: Container[str]
    given: Mapping[str, str] = field(default_factory=given_labels)

    def column(self, name: str) -> str:
        if name not in self.given and name.endswith(")") and (shift := shifted_named(name)):
            return name.replace(f"({written(shift.source)}", f"({self.column(shift.source)}", 1)
        return self.given.get(name) or self.titles.get(name, name)

    def expression(self, expression: Expression, is_curve: bool = False) -> str:
        """Name what it is a function of, and leave out how it is coded."""
        node, text, is_indicator = expression.node, expression.label, False
        if text in self.given:
            return self.given[text]
        if isinstance(node, Event):
            return say("Cohort and time since the event")
        if expression.column and (text == expression.column or not text.startswith(SHIFTS)):
            return self.column(expression.column)
        text = (text[2:-1] if text.startswith("I(") else text).removeprefix("+")
        if isinstance(node, Learned) and is_curve:
            text, node = node.operand_text, node.operand
        while isinstance(node, Category | Prepared):
            is_indicator |= getattr(node, "function", "") == "missing"
            text, node = node.operand_text, node.operand
        if unwritten(text) in expression.variables:
            name = self.column(unwritten(text))
        else:
            name = self.with_titles(text, expression.sources)
        return say("{} missing", name) if is_indicator else name

    def with_titles(self, text: str, names: Sequence[str]) -> str:
        """Put the labels of some columns in the place of their names."""
        choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        found = rf"`({choices})`|(?<![\w.'])({choices})(?![\w.'(])"
        return re.sub(found, lambda match: self.column(match[1] or match[2]), text)

    def level(self, of: Expression | str, level: Level) -> str:
        """A label may be given as `race[2]`, as `race[T.2]`, or for a text by that text alone."""
        names = [of] if isinstance(of, str) else [of.label, *of.variables[:1]]
        names += [f"C({name})" for name in names]
        keys = [key for name in names for key in (f"{name}[{level}]", f"{name}[T.{level}]")]
        if isinstance(level, str) and level not in self.columns:
            keys.append(level)
        found = (self.given[key] for key in keys if key in self.given)
        return next(found, None) or self.own_words.get(level, str(level))

    @cached_property
    def own_words(self) -> dict[Level, str]:
        """The levels that a formula's functions have named, in the language."""
        words: dict[Level, str] = {}
        for state in self.states.values():
            if isinstance(state, Bands):
                words |= zip(state.names, state.labels(), strict=True)
            elif isinstance(state, Regrouping):
                words |= {name: say(name) for name in (state.other, state.missing) if name}
        return words
