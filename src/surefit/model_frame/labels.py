"""What a reader calls a model's terms and coefficients: "race" and "2", not `C(race)[T.2]`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from surefit.formula.design import Factor, Span
from surefit.formula.parser import Term
from surefit.formula.syntax import Category, Learned, Prepared
from surefit.formula.terms.polynomial import Orthogonal
from surefit.formula.terms.spline import Spline
from surefit.formula.tokens import unwritten
from surefit.model_frame.spec import ModelSpec

TIMES = " × "


@dataclass(frozen=True)
class Label:
    """A row of a table. A level stands beneath its variable's `heading`."""

    text: str
    heading: str = ""
    reference: str | None = None
    """The level that the rows under this heading are compared with."""
    is_curve: bool = False
    """Whether it is one of a curve's columns, which mean nothing alone and share one row."""

    def __deepcopy__(self, memo: object) -> "Label":
        return self  # pandas copies a frame's labels at every step

    def __str__(self) -> str:
        return f"{self.heading}: {self.text}" if self.heading else self.text


@dataclass(frozen=True)
class Labeller:
    """`given` are the user's own words for columns, terms or coefficients."""

    spec: ModelSpec
    given: Mapping[str, str]

    def column(self, name: str) -> str:
        return str(self.given.get(name) or self.spec.titles.get(name, name))

    def factor(self, factor: Factor) -> str:
        """Name what it is a function of, and leave out how it is coded."""
        expression, node = factor.expression, factor.expression.node
        if expression.label in self.given:
            return str(self.given[expression.label])
        if expression.column:
            return self.column(expression.column)
        text, suffix = expression.label, ""
        text = text[2:-1] if text.startswith("I(") else text
        text = text.removeprefix("+")
        if isinstance(node, Learned) and is_curve(factor):
            text, node = node.operand_text, node.operand
        while isinstance(node, Category | Prepared):
            suffix = " missing" if getattr(node, "function", "") == "missing" else suffix
            text, node = node.operand_text, node.operand
        if unwritten(text) in expression.variables:
            return self.column(unwritten(text)) + suffix
        return self._with_titles(text, expression.variables) + suffix

    def _with_titles(self, text: str, names: list[str]) -> str:
        choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        found = rf"`({choices})`|(?<![\w.'])({choices})(?![\w.'(])"
        return re.sub(found, lambda match: self.column(match[1] or match[2]), text)

    def term(self, term: Term) -> str:
        design = self.spec.design
        if (label := design.label(term)) in self.given or not term:
            return str(self.given.get(label, label))
        return TIMES.join(self._with_kind(design.factors[text]) for text in term)

    def _with_kind(self, factor: Factor) -> str:
        if not is_curve(factor):
            return self.factor(factor)
        kind = "polynomial" if isinstance(factor.encoding, Orthogonal) else "spline"
        return f"{self.factor(factor)} ({kind})"

    @property
    def response(self) -> str:
        return self.factor(Factor(self.spec.response))

    def _of_span(self, span: Span) -> Iterator[Label]:
        design, heading = self.spec.design, self.term(span.term)
        factors = [design.factors[text] for text, _ in span.piece]
        reference = None
        if len(span.piece) == 1 and span.piece[0][1] and factors[0].levels:
            reference = str(factors[0].levels[factors[0].reference])
        for cell in design.cells(span):
            own = [
                factor.encoding.level_name(k)
                for factor, k in zip(factors, cell, strict=True)
                if factor.size > 1 or factor.levels
            ]
            if any(map(is_curve, factors)):
                yield Label(heading, is_curve=True)
            else:
                yield Label(TIMES.join(own), heading, reference) if own else Label(heading)

    def coefficients(self) -> dict[str, Label]:
        """Label each coefficient."""
        spec, design = self.spec, self.spec.design
        columns = [label for span in design.listed_spans for label in self._of_span(span)]
        labels = {}
        for name, j in zip(spec.names, spec.layout.columns.tolist(), strict=True):
            label = columns[j]
            if name in self.given:
                label = Label(str(self.given[name]), label.heading, label.reference)
            elif not name.endswith(design.names[j]):
                label = Label(name, "Thresholds")
            elif outcome := name.removesuffix(design.names[j]):  # one of several classes
                key = "heading" if label.heading else "text"
                label = replace(label, **{key: f"{outcome} {getattr(label, key)}"})
            labels[name] = label
        return labels

    def curves(self) -> list[str]:
        """Label each curve of the smooths."""
        design, labels = self.spec.design, []
        for smooth in design.smooths:
            name = f"{self.factor(design.factors[smooth.curve])} (smooth)"
            by = design.factors[smooth.by] if smooth.by else None
            labels += [f"{name}, {self.factor(by)} {x}" for x in by.levels or ()] if by else [name]
        return labels

    def terms(self) -> dict[str, Label]:
        """Label each term, by the name that tests give it."""
        design = self.spec.design
        labels = {design.label(term): Label(self.term(term)) for term in design.terms}
        if design.smooths:
            curves = design.unpenalised.names[design.listed :]
            labels |= zip(curves, map(Label, self.curves()), strict=True)
        return labels


def is_curve(factor: Factor) -> bool:
    return isinstance(factor.encoding, Spline | Orthogonal) and factor.size > 1


def spellings(spec: ModelSpec) -> dict[str, list[int]]:
    """Return every name that tables and plots print, or the formula used, with its coefficients.

    A reference level has none. Where two things are spelled alike, a coefficient's own name wins.
    """
    design, labeller, found = spec.design, Labeller(spec, {}), dict[str, list[int]]()
    for j, term in enumerate(spec.column_terms):
        names = {design.label(term), design.label(term[::-1]), labeller.term(term)}
        names.add(":".join(_bare(design.factors[text]) for text in term) or "(Intercept)")
        for name in names:
            found.setdefault(name, []).append(j)
    cells = [(span, cell) for span in design.listed_spans for cell in design.cells(span)]
    for j, (name, label) in enumerate(labeller.coefficients().items()):
        column = int(spec.layout.columns[j])
        (span, cell), prefix = cells[column], name.removesuffix(design.names[column])
        factors = [design.factors[text] for text, _ in span.piece]
        if label.reference is not None:
            for own in _ways(factors[0], factors[0].reference):
                found[prefix + own] = found[f"{prefix}{own} (reference)"] = []
            found[f"{label.heading}: {label.reference}"] = []
        if not label.is_curve:
            found[str(label)] = [j]
        for parts in zip(*map(_ways, factors, cell), strict=True):
            found[prefix + ":".join(parts)] = found[prefix + ":".join(parts[::-1])] = [j]
    return found | {name: [j] for j, name in enumerate(spec.names)}


def _bare(factor: Factor) -> str:
    names = factor.expression.variables
    if len(names) == 1 and (factor.levels or is_curve(factor)):
        return names[0]
    return factor.expression.label


def _ways(factor: Factor, column: int) -> list[str]:
    starts = (
        factor.expression.label,
        _bare(factor),
        f"C({_bare(factor)})" if factor.levels else _bare(factor),
    )
    return [
        x + factor.encoding.suffix(column, reduced) for x in starts for reduced in (True, False)
    ]


def plain(name: str) -> str:
    """A formula's spaces and quotes are not kept as they were typed."""
    return "".join(name.replace('"', "'").replace("`", "").split())
