"""A model as one SQL expression that gives the predicted mean."""

import math

import numpy as np

from surefit.arrays import Array, Floats
from surefit.errors import DataError
from surefit.families import Likelihood
from surefit.formula.design import Factor, Span
from surefit.formula.syntax import Name
from surefit.linalg import NullSpace
from surefit.model.model import Model, Runaway
from surefit.model.sql.dialect import Dialect
from surefit.model.sql.expressions import Translator

TOLERANCE = 1e-11
"""What may be left of an aliased combination, against its parts, in a row that is still scored."""


def to_sql(model: Model, dialect: str) -> str:
    """Write the expression. It is NULL wherever `predict` gives NaN or refuses."""
    return _Writer(model, Dialect(dialect)).expression()


class _Writer(Translator):
    def __init__(self, model: Model, sql: Dialect) -> None:
        super().__init__(model.recipe.design, sql)
        self.model = model

    def expression(self) -> str:
        sql, model, recipe = self.sql, self.model, self.model.recipe
        offsets = [self.value(offset.node) for offset in recipe.offsets]
        if recipe.extras.offset is not None:
            offsets.append(self.value(Name(recipe.extras.offset)))
        if recipe.extras.exposure is not None:
            offsets.append(self._function("log", [self.value(Name(recipe.extras.exposure))]))
        tests = [self._is_known(factor) for factor in self.design.factors.values()]
        tests += [f"{offset} IS NOT NULL" for offset in offsets]
        if model.aliased:
            parts = zip(*self._coordinates(model.aliased, np.eye(len(model.aliased))), strict=True)
            tests += [f"ABS({value}) <= {noise}" for value, noise in parts]
        if recipe.likelihood.family.lines:
            return self._classes(sql.join("AND", tests or ["1 = 1"]))
        mean = self._mean(recipe.likelihood, self._linear(model.finite, offsets, "\n    "))
        if model.runaway:
            mean = self._limit(model.runaway, mean)
        return f"CASE WHEN {sql.join('AND', tests)}\n  THEN {mean}\nEND" if tests else mean

    def _classes(self, known: str) -> str:
        """Write a select list, with the probability of each class."""
        sql, recipe = self.sql, self.model.recipe
        coef = self.model.finite.reshape(recipe.lines, -1)
        coef, items = np.vstack([0 * coef[0], coef]), []
        for k, label in enumerate(recipe.classes or ()):
            gaps = [self._linear(x - coef[k], [], "\n    ") for x in np.delete(coef, k, axis=0)]
            # Held so that the sum cannot overflow, which PostgreSQL would make an error of.
            odds = [sql.exp(sql.extreme(False, gap, "700")) for gap in gaps]
            chance = sql.when(known, f"1 / {sql.join('+', ['1e0', *odds])}")
            items.append(f"{chance} AS {sql.identifier(f'prediction_{label}')}")
        return ",\n".join(items)

    def _levels(self, factor: Factor) -> list[str]:
        sql = self.sql
        return [sql.text(x) if isinstance(x, str) else sql.number(x) for x in factor.levels or ()]

    def _is_known(self, factor: Factor) -> str:
        value = self.value(factor.expression.node)
        return (
            f"{value} IN ({', '.join(self._levels(factor))})"
            if factor.levels
            else f"{value} IS NOT NULL"
        )

    def _linear(self, coef: Floats, more: list[str], gap: str = "") -> str:
        terms = [self._span(span, coef[span.start : span.stop]) for span in self.design.spans]
        parts = [gap + part for part in (*filter(None, terms), *more)]
        return self.sql.real(self.sql.join("+", parts or ["0e0"]))

    def _span(self, span: Span, coef: Floats) -> str | None:
        factors = [(self.design.factors[text], reduced) for text, reduced in span.piece]
        full = np.zeros([factor.size for factor, _ in factors])
        kept = [factor.kept(reduced) for factor, reduced in factors]
        full[np.ix_(*kept)] = coef.reshape([len(each) for each in kept], order="F")
        # Categories first and splines last, so that each spline folds into one curve per level.
        order = sorted(
            range(len(factors)), key=lambda k: (not factors[k][0].levels, factors[k][0].size)
        )
        return self._product([factors[k][0] for k in order], full.transpose(order))

    def _product(self, factors: list[Factor], coef: Floats) -> str | None:
        sql = self.sql
        if not coef.any():
            return None
        if not factors:
            return sql.number(float(coef))
        factor, x = factors[0], self.value(factors[0].expression.node)
        if factor.transform and len(factors) == 1:
            return self.combination(factor.transform, x, coef)
        inner = [self._product(factors[1:], part) for part in coef]
        if factor.levels:
            cases = zip(self._levels(factor), inner, strict=True)
            branches = " ".join(f"WHEN {level} THEN {part}" for level, part in cases if part)
            return f"CASE {x} {branches} ELSE 0e0 END"
        if factor.transform:
            columns = [self.combination(factor.transform, x, unit) for unit in np.eye(factor.size)]
            return sql.join("+", [f"{a} * {b}" for a, b in zip(columns, inner, strict=True) if b])
        return f"{inner[0]} * {x}"

    def _mean(self, likelihood: Likelihood, eta: str) -> str:
        sql, name = self.sql, likelihood.link.name
        means = {
            "identity": lambda: eta,
            "log": lambda: sql.exp(eta),
            "logit": lambda: f"(1 / (1 + {sql.exp(f'- {eta}')}))",
            "probit": lambda: sql.normal_cdf(eta),
            "cloglog": lambda: sql.let(
                f"(- {sql.exp(eta)})", "rate", lambda x: f"- {sql.expm1(x)}"
            ),
            "cauchit": lambda: f"(ATAN2(1, - {eta}) / {sql.number(math.pi)})",
            "inverse": lambda: f"(1 / NULLIF({eta}, 0))",
            "inverse_squared": lambda: f"(1 / NULLIF(SQRT({eta}), 0))",
            "sqrt": lambda: f"POWER({eta}, 2)",
        }
        edges = zip(likelihood.domain, (">=", "<="), strict=True)
        inside = [f"{eta} {test} {sql.number(edge)}" for edge, test in edges if math.isfinite(edge)]
        return sql.when(" AND ".join(inside), means[name]()) if inside else means[name]()

    def _coordinates(self, null: NullSpace, mix: Array) -> tuple[list[str], list[str]]:
        vectors = (null.vectors * null.support) @ mix
        noise = TOLERANCE * null.scales @ abs(mix)
        # Each class has the same aliased columns, so the first class's vectors say it all.
        own = vectors[: self.design.width]
        return [self._linear(x, []) for x in own.T], [self.sql.number(x) for x in noise]

    def _limit(self, runaway: Runaway, mean: str) -> str:
        """A row goes to a limit if it is a positive, or a negative, mix of the cone's edges."""
        sql, edges = self.sql, runaway.cone.edges
        if edges.shape[0] != edges.shape[1]:
            raise DataError(
                "This limiting fit runs away in too tangled a set of directions for SQL. Merge the "
                "separated levels, or use Firth's penalty."
            )
        parts = list(zip(*self._coordinates(runaway.free, np.linalg.inv(edges)), strict=True))
        rises = sql.join("AND", [f"{value} >= - {noise}" for value, noise in parts])
        falls = sql.join("AND", [f"{value} <= {noise}" for value, noise in parts])
        ends = (
            "NULL" if math.isnan(x) else sql.number(x)
            for x in self.model.recipe.likelihood.link.limits
        )
        low, high = ends
        return sql.when(rises, sql.when(falls, mean, high), sql.when(falls, low))
