"""The columns that a model uses, read from one table, with its missing rows set apart."""

import ast
import functools
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from surefit import limits
from surefit.arrays import Flags, Floats, Integers, Selection
from surefit.engine.threads import map_in_order
from surefit.errors import DataError, choose, count, listing, option, quote
from surefit.formula.array_builder import array_builder
from surefit.formula.builder import COMPILED_FROM, Builder, formula_builder
from surefit.formula.design import Design, Factor
from surefit.formula.expressions import column_expression
from surefit.formula.extras import Extras
from surefit.formula.gaps import GapRules, needed_columns
from surefit.formula.interpreter import Interpreter
from surefit.formula.syntax import Event, Expression, Operation
from surefit.formula.terms import Levels, States, Transform
from surefit.formula.terms.codebook import Codebook
from surefit.formula.terms.grouping import Grouping
from surefit.formula.terms.slope import Slope
from surefit.io import ArrayTable, Column, Labels, Level, Numbers, Role, Table
from surefit.io.columns import Digest, whole_where_possible
from surefit.linalg.levels.sums import spans_of
from surefit.linalg.matrix import is_plain

EXTREME = "Change the units, and look for a huge number that stands for a missing value."


class Frame(Interpreter):
    """Serves fitting and prediction alike."""

    repeats: Floats | None = None
    """Each row's frequency weight."""

    substituted: Flags | None = None
    """If new levels are taken for the reference, the rows that had one."""
    unchosen = 0
    """How many rows fail the condition of `where=`."""
    uncompared = 0
    """How many of the others an event study has no comparison for."""

    def __init__(
        self,
        table: Table,
        roles: dict[str, Role],
        states: States | None = None,
        rules: GapRules = GapRules(),  # noqa: B008 (it is immutable)
    ) -> None:
        columns = table.read(roles)
        for name in columns:
            if states and (codebook := states.get(Codebook.key(name))):
                columns[name] = codebook.decoded(columns[name], name, table)
        if table.height * len(columns) >= COMPILED_FROM:
            found = map_in_order(_digested, columns.values())
            columns = dict(zip(columns, found, strict=True))
        super().__init__(table, columns, None, states or {})
        self.dates = {name: role for name, role in roles.items() if role.is_date}
        gaps = {name: x for name, column in columns.items() if (x := column.missing()) is not None}
        self.missing = {name: x for name, x in gaps.items() if name not in rules.optional}
        for node in rules.conditional:
            if names := [name for name in needed_columns(node, always=False) if name in gaps]:
                lost = self.gaps(node)
                for name in names:
                    if (flags := gaps[name] & lost | self.missing.get(name, False)).any():
                        self.missing[name] = flags
        self.complete: Flags | None = None
        if self.missing:
            self.complete = self.counted = ~functools.reduce(np.logical_or, self.missing.values())

    def choose(self, condition: Expression | None) -> None:
        """Set apart the rows that fail a condition. What else they lack does not matter."""
        if condition is None:
            return
        truth = self.numbers(condition)
        advice = f"{option('where')} takes a condition that is true or false, such as age >= 65."
        self.refuse((truth != 0) & (truth != 1), truth, condition, advice)
        chosen = truth != 0
        self.unchosen = len(chosen) - int(np.count_nonzero(chosen))
        self.missing = {x: own for x, gaps in self.missing.items() if (own := gaps & chosen).any()}
        self.complete = self.counted = chosen if self.complete is None else chosen & self.complete

    def set_aside_uncompared(self, event: Event) -> None:
        """Set apart the units that are always treated, and the periods that have no control."""
        columns = self.columns[event.cohort.name], self.columns[event.operand.name]
        if (flags := self.flagged(self.states[event.key].codes(*columns) < 0)) is not None:
            self.exclude(flags)
            self.complete, self.uncompared = self.counted, int(np.count_nonzero(flags))

    def treat_unseen(self, unseen: str) -> None:
        """Say what becomes of a row that the model cannot judge."""
        self.lenient = is_lenient(unseen)
        self.substituted = np.zeros(self.table.height, bool) if unseen == "reference" else None

    def numbers(self, expression: Expression | str) -> Floats:
        """Return finite values of an expression, or of a column given by name."""
        if isinstance(expression, str):
            expression = column_expression(expression)
        column = self.evaluate(expression)
        if isinstance(column, Labels):
            column = self.compute(replace(expression, node=Operation(ast.UAdd, (expression.node,))))
        assert isinstance(column, Numbers)
        return np.asarray(column.values, np.float64)

    def any_counted(self, values: Floats, test: Callable[[Floats], Flags]) -> bool:
        """Tell whether a row that counts passes a test, by pieces that stay in the cache."""
        for start in range(0, len(values), 2**16):
            rows = slice(start, start + 2**16)
            flags = test(values[rows])
            if (flags if self.counted is None else flags & self.counted[rows]).any():
                return True
        return False

    def refuse(self, bad: Flags, values: Floats, about: Expression | str, advice: str) -> None:
        """Raise an error that shows the first bad value, if any is on a row that counts."""
        if (flags := self.flagged(bad)) is not None:
            about = column_expression(about) if isinstance(about, str) else about
            if self.lenient:
                return self.exclude(flags)
            raise DataError(
                f"{quote(about.label)} is {values[np.argmax(flags)]:.15g} in "
                f"{self.table.where(flags)}, but {advice}",
                about.variables,
            )

    def refuse_extreme(self, values: Floats, about: Expression | str) -> None:
        """Refuse values whose squares would overflow, or would all underflow."""
        most = limits.MAGNITUDE
        where = True if self.counted is None else self.counted
        peak = max(values.max(initial=0, where=where), -values.min(initial=0, where=where))
        if peak and not 1 / most <= peak <= most:
            advice = f"the accepted sizes are {1 / most:g} to {most:g}. {EXTREME}"
            self.refuse(abs(values) >= min(peak, most), values, about, advice)

    def offset(self, extras: Extras, offsets: Sequence[Expression]) -> Floats | None:
        """Add up the formula's offsets, the offset column and the log of the exposure."""
        parts = []
        for each in filter(None, (*offsets, extras.offset)):
            parts.append(self.numbers(each))
            advice = f"the largest accepted size is {limits.MAGNITUDE:g}. {EXTREME}"
            self.refuse(abs(parts[-1]) > limits.MAGNITUDE, parts[-1], each, advice)
        if extras.exposure is not None:
            exposure = self.numbers(extras.exposure)
            self.refuse(
                exposure < 0,
                exposure,
                extras.exposure,
                "an exposure cannot be negative. Drop such rows; if the column is a logarithm "
                f"already, pass it as {option('offset')}.",
            )
            parts.append(np.log(exposure))
        return functools.reduce(np.add, parts) if parts else None

    def builder(
        self, design: Design, total: int = 0, learned: bool = False, passes: int = 1
    ) -> Builder:
        """Prepare the design's blocks, for some of `total` rows. It was `learned` from these."""
        if isinstance(self.table, ArrayTable) and is_whole_matrix(design, self.table):
            for name in self.table.predictors:
                if name in self.columns:
                    self.numbers(name)
            return array_builder(self.table, design.intercept)
        values = self.factor_values(design, learned)
        return formula_builder(design, values, self.table.height, total, passes=passes)

    def changed(self, columns: dict[str, Column]) -> Self:
        """Return this frame with other values in some columns."""
        other = self.knowing(self.states)
        other.columns, other.evaluated = ChainMap(columns, self.columns), {}
        return other

    def knowing(self, states: States) -> Self:
        """Return a copy of this frame that can apply these transforms."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), states=states)
        return other

    def factor_values(self, design: Design, learned: bool = False) -> dict[str, Any]:
        """Return each factor's numbers, or its positions among its levels."""
        values: dict[str, Any] = {}
        lines = {smooth.line: smooth.curve for smooth in design.smooths if not smooth.across}
        for text, factor in design.factors.items():
            if text in lines:
                values[text] = _OnDemand(
                    self.states[text], self.numbers(design.factors[lines[text]].expression)
                )
                continue
            if design.is_bare and isinstance(factor.expression.node, Event):
                values[text] = np.full(self.table.height, factor.reference, np.int32)
                continue
            column = self.evaluate(factor.expression)
            if not isinstance(factor.encoding, Levels):
                assert isinstance(column, Numbers)
                values[text] = column.values
                continue
            labels = column.as_labels()
            values[text] = factor.encoding.codes(labels)
            if self.substituted is not None:
                self.substituted |= (values[text] < 0) & (labels.codes >= 0)
                values[text] = np.where(values[text] < 0, factor.reference, values[text])
            elif not learned:
                self._set_aside_unseen(factor, labels, values[text] < 0)
        for text, grouping in design.groups.items():  # a new level has no effect of its own
            if design.is_bare:
                values[text] = np.full(self.table.height, -1, np.int32)
            else:
                values[text] = self.levels_of(grouping)
        return values

    def levels_of(self, grouping: Grouping) -> Integers:
        """Return each row's level of a grouping, or -1 where it is missing or new."""
        return grouping.codes([self.evaluate(each) for each in grouping.expressions])

    def known_levels_of(self, grouping: Grouping) -> Integers:
        """Do the same, and treat the rows of a new level as `treat_unseen` was told to."""
        columns = [self.evaluate(each) for each in grouping.expressions]
        codes = grouping.codes(columns)
        self._set_aside_new_groups(grouping, columns, codes < 0)
        return codes

    def absorbed(self, design: Design, learned: bool = False) -> dict[str, Any]:
        """Return a `Block`'s `levels` and `slopes`, for all the rows."""
        if not design.absorbed:
            return {}
        levels = np.empty((self.table.height, len(design.absorbed)), np.int32)
        spans, entries = spans_of(design.absorbed_sizes), dict[int, Floats]()
        for factor, grouping in enumerate(design.absorbed_constants):
            columns = [self.evaluate(each) for each in grouping.expressions]
            codes = grouping.codes(columns)
            if grouping.withholds:
                codes = np.where(codes < 0, np.int32(grouping.size), codes)
            elif codes.min(initial=0) < 0:
                if not learned:
                    self._set_aside_new_groups(grouping, columns, codes < 0)
                codes = codes.clip(0)  # such rows do not count
            slopes = design.slopes_of(grouping)
            for f in factor, *slopes:
                np.add(codes, spans[f].start, out=levels[:, f], dtype=np.int32)
            if slopes:
                found = self.slope_entries(slopes.values(), codes.clip(0, grouping.size - 1))
                entries |= zip(slopes, found, strict=True)
        every = [entries[f] for f in sorted(entries)]
        return {"levels": levels, "slopes": np.column_stack(every) if every else None}

    def slope_entries(self, slopes: Iterable[Slope], codes: Integers) -> list[Floats]:
        """Return what the effects of one factor's slopes multiply, given the rows' levels."""
        found: list[Floats] = []
        for slope in slopes:
            found.append(slope.entries(self.numbers(slope.expression), codes, found))
        return found

    def _set_aside_new_groups(self, grouping: Grouping, columns: list[Column], new: Flags) -> None:
        if (unseen := self.flagged(new)) is None:
            return
        if self.lenient:
            return self.exclude(unseen)
        values = (
            x.spread(x.levels, None, object)[unseen] for x in (c.as_labels() for c in columns)
        )
        names = (
            ":".join(map(str, whole_where_possible(list(each))))
            for each in dict.fromkeys(zip(*values, strict=True))
        )
        whole = Expression(grouping.label, grouping.label, grouping.expressions[0].node)
        first = self.table.locate(int(np.argmax(unseen)))
        error = UnseenLevels(whole, list(names), int(unseen.sum()), first, False)
        error.columns = grouping.columns
        raise error

    def _set_aside_unseen(self, factor: Factor, labels: Labels, strange: Flags) -> None:
        if (unseen := self.flagged(strange)) is None:
            return
        if not self.lenient:
            first = self.table.locate(int(np.argmax(unseen)))
            raise UnseenLevels(factor.expression, labels.present(unseen), int(unseen.sum()), first)
        self.exclude(unseen)


@dataclass(frozen=True)
class _OnDemand:
    """A transformed column that takes no memory, since each block computes its own rows."""

    transform: Transform
    operand: Floats

    def __getitem__(self, rows: Selection) -> Floats:
        return self.transform.apply(self.operand[rows])


def is_lenient(unseen: str) -> bool:
    """Tell whether a row that the model cannot judge gets NaN."""
    return choose("value of unseen", unseen, ["error", "nan", "reference"]) == "nan"


def _digested(column: Column) -> Column:
    """One read of a column then serves both the search for NaN and the fingerprint."""
    if isinstance(column, Labels) or column.digest or not is_plain(column.values):
        return column
    return replace(column, digest=Digest.of(column.values, compiled=True))


def is_whole_matrix(design: Design, table: Table) -> bool:
    """Tell whether the design is just the table's matrix, which can then be used as it is."""
    width = len(design.terms) - design.intercept
    return isinstance(table, ArrayTable) and design.is_numbered and width == len(table.predictors)


class UnseenLevels(DataError):
    """New rows have levels that the model lacks."""

    def __init__(
        self,
        factor: Expression,
        levels: list[Level],
        rows: int,
        first: str,
        has_reference: bool = True,
    ) -> None:
        self.factor = factor
        self.levels = levels
        self.rows = rows
        self.first = first
        self.has_reference = has_reference
        other = ""
        if has_reference:
            other = f", or {option('unseen', 'reference')} to score them as the reference level"
        super().__init__(
            f"{quote(factor.label)} has {count(len(levels), 'level')} that the model has not seen, "
            f"in {count(rows, 'row')}: {listing(levels)}, first in {first}. Correct the data, or "
            f"pass {option('unseen', 'nan')} to leave those rows without a prediction{other}.",
            factor.variables,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return DataError, (str(self), self.columns)

    def merged(self, later: "UnseenLevels") -> "UnseenLevels":
        """Add what a later batch of rows found about the same factor."""
        if later.factor.text != self.factor.text:
            return self
        levels = list(dict.fromkeys(self.levels + later.levels))
        return UnseenLevels(
            self.factor, levels, self.rows + later.rows, self.first, self.has_reference
        )
