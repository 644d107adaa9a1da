"""A table whose gaps hold the values of other rows."""

import functools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from surefit.arrays import Integers
from surefit.engine.scope import scope
from surefit.faults import Fault
from surefit.io.columns import Column, Labels, Level, Numbers, Role, Seen, ValueLabels
from surefit.io.frames import PandasTable
from surefit.io.infer_types import typed_parts
from surefit.io.provenance import PassedOver
from surefit.io.sources import split
from surefit.io.subset import Subset, taken
from surefit.io.table import Table


class View(Table):
    """It has the names, the labels and the rows of another table."""

    def __init__(self, table: Table) -> None:
        self.table, self.names = table, table.names
        self.folds_case, self.hint, self.index_names = (
            table.folds_case,
            table.hint,
            table.index_names,
        )
        self.style, self.titles = table.style, table.titles

    @property
    def passed_over(self) -> PassedOver:
        return self.table.passed_over

    def fetch(self, names: list[str]) -> list[Any]:
        return list(self.read(dict.fromkeys(names, Role.AUTO)).values())

    def labels(self, rows: Integers) -> "pd.Index[Any]":
        return self.table.labels(rows)


class Gathered(View):
    """Any table, with each column read just once for each role, and then held in memory."""

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        self.value_labels: dict[str, ValueLabels] = {}
        self._columns: dict[tuple[str, Role], Column | Fault] = {}
        self._height: int | None = None

    @property
    def height(self) -> int:
        if self._height is None:
            self.try_read({self.names[0]: Role.MARKED})
        return self._height or 0

    def try_read(self, roles: Mapping[str, Role]) -> dict[str, Column | Fault]:
        if unread := {x: role for x, role in roles.items() if (x, role) not in self._columns}:
            with scope():
                parts = typed_parts(self.table, unread, ()).listed(
                    lambda x: (x.try_read(unread), x.height, dict(x.value_labels))
                )
            self._height = sum(height for _, height, _ in parts)
            for _, _, labels in parts:
                self.value_labels |= labels
            for name, role in unread.items():
                self._columns[name, role] = end_to_end([own[name] for own, _, _ in parts], name)
        return {name: self._columns[name, role] for name, role in roles.items()}

    def locate(self, row: int) -> str:
        return super().locate(row) if split(self.table, 1) else self.table.locate(row)


def end_to_end(pieces: Sequence[Column | Fault], name: str) -> Column | Fault:
    first = next((piece for piece in pieces if isinstance(piece, Fault)), pieces[0])
    if isinstance(first, Fault) or len(pieces) == 1:
        return first
    if isinstance(first, Numbers):
        values = np.concatenate([np.asarray(x.values) for x in pieces if isinstance(x, Numbers)])
        return replace(first, values=values, digest=None)
    labels = [x for x in pieces if isinstance(x, Labels)]
    each = [x.seen(None, name) for x in labels]
    if any(x.declared for x in labels):
        seen: Seen = functools.reduce(operator.add, each)
    else:  # they may be IDs, which have no limit here
        seen = Seen(set[Level]().union(*(x.levels for x in each)), None, name)
    positions = {level: k for k, level in enumerate(seen.ordered())}
    codes = [x.spread([positions.get(level, -1) for level in x.levels], -1) for x in labels]
    numbers: Any = None
    if all(x.numbers for x in labels):
        numbers = end_to_end([x.numbers for x in labels if x.numbers], name)
    is_declared = seen.order is not None
    return Labels(np.concatenate(codes), list(positions), is_declared, numbers, seen.ranked)


class Rows(Subset, View):
    """Some rows of a table, without any column that they were chosen by."""

    def __init__(self, table: Gathered, rows: Integers, without: str = "") -> None:
        View.__init__(self, table)
        Subset.__init__(self, table, rows, {})
        self.names = [name for name in table.names if name != without]
        self.value_labels = table.value_labels


class Donors(NamedTuple):
    """The rows that lack a column, and for each the row whose value it takes."""

    gaps: Integers
    rows: Integers


class Completed(View):
    """An imputed value is always an observed one, so it reads as that does in every role."""

    table: Gathered

    def __init__(self, table: Gathered, donors: Mapping[str, Donors]) -> None:
        super().__init__(table)
        self.value_labels = table.value_labels
        self.donors = {table.resolve(name): own for name, own in donors.items()}

    @property
    def height(self) -> int:
        return self.table.height

    def locate(self, row: int) -> str:
        return self.table.locate(row)

    def _sources(self, name: str) -> Integers:
        rows, donors = np.arange(self.height), self.donors[name]
        rows[donors.gaps] = donors.rows
        return rows

    def try_read(self, roles: Mapping[str, Role]) -> dict[str, Column | Fault]:
        found = self.table.try_read(roles)
        for name, column in found.items():
            if (own := self.resolve(name)) in self.donors and not isinstance(column, Fault):
                found[name] = taken(column, self._sources(own))
        return found

    def frame(self) -> pd.DataFrame:
        """Write it out. A column that cannot be read in the usual way is left as text."""
        if isinstance(source := self.table.table, PandasTable):
            frame = source.frame.copy()
            for name in self.donors:
                j = source.names.index(name)
                frame.isetitem(j, frame.iloc[self._sources(name), j].array)
            return frame
        found = self.try_read(dict.fromkeys(filter(None, self.names), Role.AUTO))
        columns = {name: x for name, x in found.items() if not isinstance(x, Fault)}
        columns |= self.read(dict.fromkeys(found.keys() - columns.keys(), Role.MARKED))
        return pd.DataFrame({name: _as_array(columns[name]) for name in found})


def _as_array(column: Column) -> Any:
    if isinstance(column, Numbers):
        is_flag = column.boolean and column.missing() is None
        if is_flag:
            return column.values.astype(bool)
        is_whole = bool(((column.values % 1 == 0) & (abs(column.values) < 2**53)).all())
        return column.values.astype(np.int64) if is_whole else column.values
    if column.declared:
        return pd.Categorical.from_codes(column.codes, pd.Index(column.levels), column.ranked)
    return column.spread(column.levels, None, object)
