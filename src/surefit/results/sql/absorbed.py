"""A model with absorbed effects in SQL, where each effect is looked up by its level."""

import numpy as np

from surefit.arrays import Floats
from surefit.formula.terms.slope import as_written
from surefit.linalg.levels.sums import spans_of
from surefit.results.sql.writer import Writer
from surefit.solvers.absorbed.effects import COLUMNS, FREE, LEVELS, ROUNDING


class AbsorbedWriter(Writer):
    def _is_estimable(self) -> list[str]:
        return []  # an infinite effect comes first, so that is for `_prediction` to say

    def _prediction(self, offsets: list[str], before: list[tuple[str, str]]) -> str:
        sql, model, effects = self.sql, self.model, self.model.absorbed
        assert effects
        relations, noise = effects.relations, sql.number(ROUNDING)

        def relation(mix: Floats) -> str:
            return self._linear(relations.columns @ mix, self._lookups(relations.levels @ mix))

        eta = self._linear(model.finite, offsets + self._lookups(effects.offsets, True), "\n    ")
        mean = self._mean(model.spec.likelihood, eta, before)
        axes = np.eye(relations.levels.shape[1])
        if effects.cone:
            mixes = (axes[:, FREE] @ self._along_edges(effects.cone)).T
            mean = self._limit([(relation(mix), noise) for mix in mixes], mean)
        for k in LEVELS, COLUMNS:
            if relations.columns[:, k].any() or relations.levels[:, k].any():
                mean = sql.when(f"ABS({relation(axes[k])}) <= {noise}", mean)
        if not effects.sides.any():
            return sql.when(self._are_known(), mean) if before or effects.cone else mean
        # Each -infinity counts 1, and each +infinity more than all the factors together could.
        codes = self._lookups((effects.sides < 0) + 100.0 * (effects.sides > 0), True)
        low, high = self._limits()
        if effects.opposed_sides:
            marks = sql.join("+", self._lookups(effects.marks))
            side = sql.lookup(marks, {key: str(x) for key, x in effects.opposed_sides.items()})
            mean = f"CASE {side} WHEN -1 THEN {low} WHEN 1 THEN {high} ELSE {mean} END"

        def by_sides(code: str) -> str:
            infinite = [(f"{code} BETWEEN 1 AND 99", low)]
            infinite.append((f"{code} > 0 AND {code} = 100 * FLOOR({code} / 100)", high))
            return sql.case([*infinite, (f"{code} >= 0", mean)])

        return sql.using([sql.join("+", codes)], by_sides)

    def _are_known(self) -> str:
        zeros = self._lookups(np.zeros(sum(self.design.absorbed_sizes)), True)
        return f"{self.sql.join('+', zeros)} = 0"

    def _lookups(self, by_level: Floats, always: bool = False) -> list[str]:
        """Write each factor's value, which is NULL for an unknown level. Zeros may be left out."""
        spans, found = spans_of(self.design.absorbed_sizes), []
        for factor, grouping in enumerate(self.design.absorbed_constants):
            slopes = self.design.slopes_of(grouping)
            own, *effects = (by_level[spans[f]][: grouping.size] for f in (factor, *slopes))
            if always or own.any():
                found.append(self.lookup(grouping, own))
            coefficients = as_written(list(slopes.values()), effects)
            for slope, values in zip(slopes.values(), coefficients, strict=True):
                if values.any():
                    mean = self.lookup(grouping, slope.arrays[0][0])
                    centred = f"({self.value(slope.expression.node)} - {mean})"
                    found.append(f"({self.lookup(grouping, values)} * {centred})")
        return found
