"""Named columns of equal length, read only when a model asks for them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from surefit.arrays import Array, Flags, Floats, Integers
from surefit.errors import DataError, count, listing, quote, unknown
from surefit.faults import Fault, or_fault, refuse_faults
from surefit.io.columns import Column, Role, ValueLabels
from surefit.io.numbers import Style, tidy
from surefit.runners.threads import map_in_order


class Named:
    """Finding a column by its name."""

    names: Sequence[str]
    folds_case = False
    """Whether names match in any letter case, where that is unambiguous."""
    hint = ""
    """How the names were found, for a message about one that is not among them."""
    index_names: Sequence[str] = ()
    """The columns in which pandas stored an index. They are no part of `.`."""

    def spellings(self, name: str) -> list[str]:
        """Return the columns that a name could mean."""
        found = self._by_folded_name.get(tidy(name).casefold(), [])
        exact = [other for other in found if other == name]
        alike = exact or [other for other in found if tidy(other) == tidy(name)]
        return found if self.folds_case and not alike else alike

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.names:
            found.setdefault(tidy(name).casefold(), []).append(name)
        return found

    def resolve_all(self, names: Iterable[str]) -> list[str]:
        """Resolve some different names, of which no two may mean the same column."""
        names, claimed = list(names), dict[str, str]()
        self.require(names)
        for name in names:
            if (rival := claimed.setdefault(column := self.resolve(name), name)) != name:
                lacking = rival if name == column else name
                raise DataError(
                    f"{quote(rival)} and {quote(name)} are different columns to the model, but the "
                    f"data has only {quote(column)}. Add {quote(lacking)}, or if they are meant to "
                    "be the same, spell them alike.",
                    [lacking],
                )
        return list(claimed)

    def has(self, name: str) -> bool:
        """Tell whether there is such a column."""
        return bool(self.spellings(name))

    def resolve(self, name: str) -> str:
        """Return this table's spelling of a column's name."""
        matches = self.spellings(name)
        if len(matches) > 1:
            raise DataError(
                f"The data has duplicate column names: {quote(name)} could be any of "
                f"{listing(matches)}. Rename all but one.",
                [name],
            )
        if not matches:
            self.require([name])
        return matches[0]

    def require(self, names: Iterable[str]) -> None:
        """Refuse all the names that are not found, in one message."""
        if lacking := [name for name in dict.fromkeys(names) if not self.has(name)]:
            known = list(filter(None, self.names))
            parts = [
                unknown("column", name, known).partition(" The choices") for name in lacking[:8]
            ]
            choices = next((f"{part[1]}{part[2]}" for part in parts if part[1]), "")
            raise DataError(" ".join(part[0] for part in parts) + choices + self.hint, lacking)


@dataclass(frozen=True)
class Names(Named):
    """A table's names alone."""

    names: tuple[str, ...]
    folds_case: bool
    hint: str
    index_names: tuple[str, ...]


class Table(Named, ABC):
    """The user's data, which is never written to."""

    names: list[str]
    style = Style()
    value_labels: Mapping[str, ValueLabels] = MappingProxyType({})
    """By the file's own names. A column's are known once it has been fetched."""
    marks: dict[str, str] | None = None
    """For a batch that is converted alone, the decimal mark of each column in those before it."""

    @property
    @abstractmethod
    def height(self) -> int:
        """The number of rows."""

    @abstractmethod
    def fetch(self, names: list[str]) -> list[Any]:
        """Return these columns in any form that `convert.to_column` takes."""

    def read(self, roles: Mapping[str, Role]) -> dict[str, Column]:
        """Read some columns, each as its role asks."""
        found = self.try_read(roles)
        refuse_faults(found.values())
        return {name: column for name, column in found.items() if not isinstance(column, Fault)}

    def try_read(self, roles: Mapping[str, Role]) -> dict[str, Column | Fault]:
        """Do the same, with its fault in the place of any column that cannot be read."""
        from surefit.io.convert import to_column

        raw = self.fetch(self.resolve_all(roles))
        jobs = list(zip(raw, roles, roles.values(), strict=True))
        most = math.inf if jobs and self.height > 50_000 else 1
        columns = map_in_order(lambda job: or_fault(to_column, *job, self), jobs, most)
        return dict(zip(roles, columns, strict=True))

    def value_labels_of(self, name: str) -> ValueLabels | None:
        """Find a column's value labels under any spelling of its name."""
        labelled = Names(tuple(self.value_labels), self.folds_case, "", ())
        return next((self.value_labels[x] for x in labelled.spellings(name)), None)

    @property
    def pandas_index(self) -> "pd.Index[Any] | None":
        """The index that a pandas Series must agree with to be added as a column."""
        return None

    def by_position(self, names: list[str]) -> "Table":
        """Give these names to the columns, if they have none of their own and are as many."""
        return self

    def original(self, values: Floats) -> Array:
        """Return the user's tensor if these values are its copy in main memory, else them."""
        return values

    def labels(self, rows: Integers) -> "pd.Index[Any]":
        """Return what the user calls these rows."""
        return pd.Index(rows)

    def locate(self, row: int) -> str:
        """Name one row in a message."""
        return f"row {row}"

    def where(self, flags: Flags) -> str:
        """Name the first flagged row, and count the others."""
        others = int(flags.sum()) - 1
        first = self.locate(int(np.argmax(flags)))
        return f"{first} (and {count(others, 'other row')})" if others else first
