"""Writing the linear predictor, the checks on it and the mean."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from surefit import limits
from surefit.arrays import Array, Floats
from surefit.errors import DataError, quote
from surefit.formula.design import Factor, Span
from surefit.formula.syntax import Name
from surefit.formula.terms.grid import Grid
from surefit.formula.terms.grouping import Grouping
from surefit.likelihoods import ClassLikelihood, Likelihood
from surefit.linalg import Cone, NullSpace
from surefit.linalg.nullspace import SLACK
from surefit.model.model import Model
from surefit.results.sql.expressions import NULL, Translator
from surefit.sql.arithmetic import Arithmetic
from surefit.sql.dialect import LISTED, Operand
from surefit.sql.links import inverse_link_sql

TOLERANCE = 1e-11
"""What may be left of an aliased combination, against its parts, in a row that is still scored."""


_Part: TypeAlias = Factor | Grouping
"""One of the things that a term multiplies."""

SHORT = 40
"""The longest value that is written out at each knot."""


class Writer(Translator):
    """Writes a model as one expression, which is NULL wherever `predict` has no answer."""

    def __init__(self, model: Model, sql: Arithmetic, takes_reference: bool = False) -> None:
        """`takes_reference` says whether a new level is scored as the reference."""
        super().__init__(model.spec.design, sql)
        self.model, self.takes_reference = model, takes_reference

    def expressions(self) -> list[str]:
        """Write the mean, or each class's chance, inside the tests that a row must pass."""
        sql, model, spec = self.sql, self.model, self.model.spec
        offsets, special_cases = self.offsets(), []
        is_plain = not (model.absorbed or model.recession or spec.likelihood.has_classes)
        tests = self.tests(are_strict=is_plain)
        exposure = None if spec.extras.exposure is None else self.value(Name(spec.extras.exposure))
        if exposure and not is_plain:
            offsets.append(sql.log(exposure))
            special_cases.append((f"{exposure} = 0", "0e0"))
        if isinstance(spec.likelihood, ClassLikelihood):
            return self._classes(spec.likelihood, tests, offsets)
        mean = self._plain_mean(exposure) if is_plain else self._prediction(offsets, special_cases)
        return [f"CASE WHEN {sql.lines('AND', tests)}THEN {mean}\nEND" if tests else mean]

    def offsets(self) -> list[str]:
        """Write what is added to the linear predictor, apart from the exposure."""
        spec = self.model.spec
        named = [Name(spec.extras.offset)] if spec.extras.offset is not None else []
        return [*map(self.value, (*(offset.node for offset in spec.offsets), *named))]

    def tests(self, are_strict: bool) -> list[str]:
        """Write what a row must pass. Terms that `are_strict` check their own factors' levels."""
        sql, factors = self.sql, self.design.factors.values()
        checked = [*map(self._lone_factor, self.design.spans)] if are_strict else []
        tests = [self._is_known(x) for x in factors if not (x.is_auto or x in checked)]
        grids = {x.expression.label: x for x in factors if isinstance(x.encoding, Grid)}
        for node in (x.expression.node for x in grids.values()):
            is_finite = sql.below(self.value(node), math.inf)
            tests.append(
                f"({is_finite} OR NOT ({self.is_present(getattr(node, 'operand', node))}))"
            )
        for grouping in self.design.groups.values():
            tests += [self.is_present(each.node) for each in grouping.expressions]
        for grouping in self.design.absorbed:
            tests += [sql.below(self.value(each.node), math.inf) for each in grouping.numbers]
        tests += [f"ABS({offset}) <= {sql.number(limits.MAGNITUDE)}" for offset in self.offsets()]
        return tests + self._is_estimable()

    def _lone_factor(self, span: Span) -> Factor | None:
        """Return the factor of a span that is just the main effect of some levels."""
        if span.group or len(span.piece) != 1:
            return None
        factor = self.design.factors[span.piece[0][0]]
        return factor if factor.levels and not factor.is_auto else None

    def strict_term(self, span: Span, coef: Floats) -> Operand:
        """Write a span's part. A factor's main effect is NULL where its level is not known."""
        if not (factor := self._lone_factor(span)):
            return self._span(span, coef)
        values = [*map(self.sql.written, self.design.unfolded(span, coef).tolist())]
        new = values[factor.reference] if self.takes_reference else NULL
        return self._by_level(factor, values, new, NULL)

    def _plain_mean(self, exposure: str | None) -> str:
        """Write the linear predictor just once, with a term to a line."""
        sql, model = self.sql, self.model
        terms = [*filter(None, (self.strict_term(x, model.finite) for x in self.design.spans))]
        parts = [*map(sql.written, terms), *self.offsets()]
        if exposure:  # without any, the linear predictor must still tell whether the row is known
            none = f"{exposure} = 0", sql.number(-limits.PREDICTION / 10)
            parts.append(sql.case([(f"{exposure} > 0", f"LN({exposure})"), none]))
        mean = self._mean(model.spec.likelihood, sql.real(sql.lines("+", parts or ["0e0"])), [])
        return f"({mean} * {sql.flag(f'{exposure} > 0')})" if exposure else mean

    def _is_estimable(self) -> list[str]:
        if not (aliased := self.model.undetermined):
            return []
        parts = zip(*self._coordinates(aliased, np.eye(len(aliased))), strict=True)
        return [f"ABS({value}) <= {noise}" for value, noise in parts]

    def _prediction(self, offsets: list[str], before: list[tuple[str, str]]) -> str:
        """Write the mean of a limiting fit, after some other cases."""
        sql, model, likelihood = self.sql, self.model, self.model.spec.likelihood
        assert model.recession
        eta = self._linear(model.finite, offsets, "\n    ")
        parts = self._coordinates(model.recession.free, self._along_edges(model.recession.cone))
        mean = self._limit(list(zip(*parts, strict=True)), self._mean(likelihood, eta, []))
        return sql.case([*before, (sql.below(eta, limits.PREDICTION), mean)])

    def _classes(
        self, likelihood: ClassLikelihood, tests: list[str], offsets: list[str]
    ) -> list[str]:
        sql, spec = self.sql, self.model.spec
        coef = spec.whole_layout.by_predictor(self.model.finite)

        def combination(weights: Floats) -> str:
            added = [sql.multiply(float(weights.sum()), x, term=True) for x in offsets]
            return self._linear(weights @ coef, added, "\n    ")

        finite = [sql.below(combination(unit), limits.PREDICTION) for unit in np.eye(len(coef))]
        known = sql.join("AND", tests + finite)
        classes = range(likelihood.family.classes)
        return [sql.when(known, likelihood.class_sql(k, sql, combination)) for k in classes]

    def _is_known(self, factor: Factor) -> str:
        if factor.levels and self.takes_reference:
            return self.is_present(factor.expression.node)
        if factor.levels:
            known = self.positions(factor.levels, factor.expression.variables[0])
            return self.sql.is_among(self.labels(factor.expression), list(known))
        return self.sql.below(self.value(factor.expression.node), math.inf)

    def _linear(self, coef: Floats, more: list[str], gap: str = "") -> str:
        terms = [self._span(span, coef) for span in self.design.spans]
        parts = [gap + self.sql.written(part) for part in (*filter(None, terms), *more)]
        return self.sql.real(self.sql.join("+", parts or ["0e0"]))

    def _span(self, span: Span, coef: Floats) -> Operand:
        """Write what some columns of the design add to the linear predictor."""
        parts: list[_Part] = [self.design.groups[span.group]] if span.group else []
        parts += [self.design.factors[text] for text, _ in span.piece]
        order = sorted(range(len(parts)), key=lambda k: (_depth(parts[k]), parts[k].size))
        by_part = np.transpose(self.design.unfolded(span, coef), order)
        write = partial(self._product, [parts[k] for k in order], by_part)
        is_curve_or_pair = len(parts) > 1 or any(getattr(x, "transform", None) for x in parts)
        is_table = self.design.is_found(span.term) and by_part.any() and is_curve_or_pair
        return (
            self._naming([self.design.factors[x] for x in span.term], write)
            if is_table
            else write()
        )

    def _naming(self, factors: list[Factor], write: Callable[[], Operand]) -> Operand:
        """Give each long value a name, since a table of knots repeats it in every cell."""
        if not factors:
            return write()
        (factor, *rest), node = factors, factors[0].expression.node
        text = self.labels(factor.expression) if factor.levels else self.value(node)
        if len(text) <= SHORT:
            return self._naming(rest, write)

        def body(name: str) -> str:
            self.names[id(node)] = name
            written = self.sql.written(self._naming(rest, write))
            del self.names[id(node)]
            return written

        return self.sql.let(text, body)

    def lookup(self, grouping: Grouping, values: Floats) -> str:
        """Look up a level's value. A combination of variables is first numbered as one cell."""
        sql = self.sql

        def of_variable(number: int, entries: Sequence[float]) -> str:
            expression, levels = grouping.expressions[number], grouping.variables[number].levels
            positions = self.positions(levels, expression.variables[0])
            table = {level: sql.written(float(entries[k])) for level, k in positions.items()}
            return sql.lookup(self.labels(expression), table)

        if grouping.cells is None:
            return of_variable(0, values.tolist())
        shape = grouping.shape
        if math.prod(shape) >= 2**53:
            raise DataError(f"{quote(grouping.label)} combines too many levels for SQL.")
        cell = [
            of_variable(k, range(0, math.prod(shape[k:]), math.prod(shape[k + 1 :])))
            for k in range(len(shape))
        ]
        table = dict(zip(grouping.cells, map(sql.written, values.tolist()), strict=True))
        return sql.lookup(sql.join("+", cell), table)

    def _product(self, parts: list[_Part], coef: Floats) -> Operand:
        """Write an interaction, from the outermost part inwards. `coef` has an axis for each."""
        sql = self.sql
        if not (parts and coef.any()):
            return float(coef.sum())
        factor, *rest = parts
        if isinstance(factor, Grouping):  # a new level has no random effect
            return f"COALESCE({self.lookup(factor, coef)}, 0e0)"
        node = factor.expression.node
        if isinstance(grid := factor.transform, Grid):
            return grid.sql_times(sql, self.value(node), coef, partial(self._product, rest))
        if factor.transform and not rest:
            return factor.transform.guarded_sql(sql, self.value(node), coef)
        inner = [self._product(rest, own) for own in coef]
        if factor.levels:
            values = [*map(sql.written, inner)]
            usual = values[factor.reference] if self.takes_reference else sql.written(0.0)
            return self._by_level(factor, values, usual, usual)
        value = self.value(node)
        columns = [value]
        if factor.transform:
            columns = [factor.transform.guarded_sql(sql, value, x) for x in np.eye(factor.size)]
        pairs = zip(inner, columns, strict=True)
        return sql.join("+", [sql.multiply(a, b, term=True) for a, b in pairs if a])

    def _by_level(self, factor: Factor, values: list[str], new: str, gap: str) -> str:
        """Choose among one value for each level, one for a new level and one for a gap."""
        positions = self.positions(factor.levels or (), factor.expression.variables[0])
        table = {level: values[k] for level, k in positions.items()}
        return self.by_level(factor.expression.node, table, new, gap)

    def _mean(self, likelihood: Likelihood, eta: str, before: list[tuple[str, str]]) -> str:
        """Write the mean, after some other cases. It is NULL if it is out of range or overflows."""
        sql, name, most = self.sql, likelihood.link.name, limits.PREDICTION
        lowest = {"inverse_squared": 5e-324}.get(name, -most)
        highest = {"log": math.log(most), "sqrt": math.sqrt(most)}.get(name, most)
        low = max(likelihood.domain[0], lowest)
        high = min(likelihood.domain[1], highest)
        mean = sql.if_between(eta, low, high, partial(inverse_link_sql, sql, name))
        return sql.case(before, mean) if before else mean

    def _coordinates(self, null: NullSpace, mix: Array) -> tuple[list[str], list[str]]:
        """Write a row's part along some undetermined directions, and the rounding to allow each."""
        vectors = (null.vectors * null.support) @ mix
        noise = (TOLERANCE * null.scales + SLACK * null.noise) @ abs(mix)
        # Each class has the same aliased columns, so the first class's vectors say it all.
        spec = self.model.spec
        own = (
            spec.whole_layout.by_predictor(x)[0] if spec.likelihood.has_classes else x
            for x in vectors.T
        )
        return [self._linear(x, []) for x in own], [self.sql.number(x) for x in noise]

    def _along_edges(self, cone: Cone) -> Floats:
        """Return the change to coordinates in which the cone's edges are the axes."""
        if not len(cone.edges) == np.linalg.matrix_rank(cone.edges) == cone.edges.shape[1]:
            raise DataError(
                "This limiting fit runs away in too tangled a set of directions for SQL. Merge the "
                "separated levels, or use Firth's penalty."
            )
        return np.linalg.inv(cone.edges).astype(np.float64)

    def _limits(self) -> list[str]:
        """Write the mean where the linear predictor is -infinity, and where it is +infinity."""
        ends = self.model.spec.likelihood.link.limits
        return ["NULL" if math.isnan(end) else self.sql.number(end) for end in ends]

    def _limit(self, coordinates: list[tuple[str, str]], mean: str) -> str:
        """A row goes to a limit if it is a positive, or a negative, mix of the cone's edges."""
        sql, (low, high) = self.sql, self._limits()
        rises = sql.join("AND", [f"{value} >= - {noise}" for value, noise in coordinates])
        falls = sql.join("AND", [f"{value} <= {noise}" for value, noise in coordinates])
        return sql.when(rises, sql.when(falls, mean, high), sql.when(falls, low))


def _depth(part: _Part) -> int:
    """Say how deep in an interaction a part goes.

    Small categories are outermost, so that each spline folds into one curve per level. What is
    looked up is innermost, since a table can hold only numbers.
    """
    if isinstance(part, Grouping):
        return 3
    if not part.levels:
        return 1
    return 2 if len(part.levels) > LISTED else 0
