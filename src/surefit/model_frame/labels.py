"""What a reader calls a model's terms and coefficients: "race" and "2", not `C(race)[T.2]`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from surefit.formula.design import Factor, Span
from surefit.formula.parsed import Term
from surefit.formula.terms.polynomial import Orthogonal
from surefit.formula.terms.spline import Spline
from surefit.model_frame.naming import Naming
from surefit.model_frame.spec import ModelSpec
from surefit.wording import say, worded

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
        return say("{}: {}", self.heading, self.text) if self.heading else self.text


class Labeller(Naming):
    """Names the parts of one model."""

    def __init__(self, spec: ModelSpec) -> None:
        roles = spec.response_roles | spec.design.with_instruments.roles
        super().__init__(spec.titles, spec.design.states, roles)
        self.spec = spec

    def factor(self, factor: Factor) -> str:
        return self.expression(factor.expression, is_curve(factor))

    def column_of(self, factor: Factor, k: int) -> str:
        """Name one of a factor's levels, or of its several columns."""
        if factor.levels:
            return self.level(factor.expression, factor.levels[k])
        return factor.encoding.level_name(k)

    def term(self, term: Term) -> str:
        design = self.spec.design
        if (label := design.label(term)) in self.given or not term:
            return self.given.get(label) or say(label)
        return TIMES.join(self._with_kind(design.factors[text]) for text in term)

    def _with_kind(self, factor: Factor) -> str:
        if not is_curve(factor):
            return self.factor(factor)
        if isinstance(factor.encoding, Orthogonal):
            return say("{} (polynomial)", self.factor(factor))
        return say("{} (spline)", self.factor(factor))

    @property
    def response(self) -> str:
        return self.factor(Factor(self.spec.response))

    def _of_span(self, span: Span) -> Iterator[Label]:
        design, heading = self.spec.design, self.term(span.term)
        factors = [design.factors[text] for text, _ in span.piece]
        reference = None
        if len(span.piece) == 1 and span.piece[0][1] and factors[0].levels:
            reference = self.column_of(factors[0], factors[0].reference)
        for cell in design.cells(span):
            own = [
                self.column_of(factor, k)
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
                label = Label(self.given[name], label.heading, label.reference)
            elif not name.endswith(design.names[j]):
                label = Label(name, say("Thresholds"))
            elif outcome := name.removesuffix(design.names[j]):  # one of several classes
                outcome = f"{self.level(spec.response, outcome[:-1])}:"
                key = "heading" if label.heading else "text"
                label = replace(label, **{key: f"{outcome} {getattr(label, key)}"})
            labels[name] = label
        return labels

    def curves(self) -> list[str]:
        """Label each curve of the smooths."""
        design, labels = self.spec.design, []
        for smooth in design.smooths:
            axes = (design.factors[x] for x in (smooth.curve, smooth.across) if x)
            name = say("{} (smooth)", TIMES.join(map(self.factor, axes)))
            by = design.factors[smooth.by] if smooth.by else None
            levels = (
                [f"{self.factor(by)} {self.column_of(by, k)}" for k in range(by.size)] if by else []
            )
            labels += [f"{name}, {level}" for level in levels] or [name]
        return labels

    def terms(self) -> dict[str, Label]:
        """Label each term, by the name that tests give it."""
        design = self.spec.design
        labels = {design.label(term): Label(self.term(term)) for term in design.terms}
        if design.smooths:
            curves = design.unpenalised.names[design.listed :]
            labels |= zip(curves, map(Label, self.curves()), strict=True)
        return labels


def random_name(name: str) -> str:
    """Put our own words in the language, in a name such as `Intercept|town` or `Residual`."""
    kinds, bar, group = name.partition("|")
    if not bar:
        return say(name)
    return ", ".join(say(x) if x == "Intercept" else x for x in kinds.split(", ")) + bar + group


def is_curve(factor: Factor) -> bool:
    return isinstance(factor.encoding, Spline | Orthogonal) and factor.size > 1


def spellings(spec: ModelSpec) -> dict[str, list[int]]:
    """Return every name that tables and plots print, or the formula used, with its coefficients.

    A reference level has none. Where two things are spelled alike, a coefficient's own name wins.
    """
    with worded("en", {}):
        return _spellings(spec)


def _spellings(spec: ModelSpec) -> dict[str, list[int]]:
    design, labeller, found = spec.design, Labeller(spec), dict[str, list[int]]()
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
