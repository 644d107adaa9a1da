"""Where a column came from, as far as its conversion needs to know."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from surefit.arrays import Flags
from surefit.errors import count
from surefit.io.columns import ValueLabels
from surefit.io.names import Named, Names
from surefit.io.numbers import Style


class PassedOver(NamedTuple):
    """How many lines of a file hold something, and are neither its names nor its rows."""

    titles: int = 0
    headings: int = 0
    notes: int = 0

    def __str__(self) -> str:
        kinds = "title line", "further header row", "note line"
        return ", ".join(count(n, kind) for n, kind in zip(self, kinds, strict=True) if n)


class Provenance(Named):
    """How a table writes its cells, and how a message names its rows."""

    style = Style()
    value_labels: Mapping[str, ValueLabels] = MappingProxyType({})
    """By the file's own names. A column's are known once it has been fetched."""
    titles: Mapping[str, str] = MappingProxyType({})
    """The variable labels of a Stata, SPSS or SAS file, or a second row of headings."""
    marks: dict[str, str] | None = None
    """For a batch that is converted alone, the decimal mark of each column in those before it."""

    @property
    def passed_over(self) -> PassedOver:
        """It is complete once the rows have been read."""
        return PassedOver()

    def value_labels_of(self, name: str) -> ValueLabels | None:
        """Find a column's value labels under any spelling of its name."""
        labelled = Names(tuple(self.value_labels), self.folds_case, "", ())
        return next((self.value_labels[x] for x in labelled.spellings(name)), None)

    def titles_of(self, names: Iterable[str]) -> dict[str, str]:
        """Find the variable labels of those columns that have one."""
        labelled = Names(tuple(self.titles), self.folds_case, "", ())
        found = ((name, labelled.spellings(name)) for name in (names if self.titles else ()))
        return {name: self.titles[own[0]] for name, own in found if own}

    def locate(self, row: int) -> str:
        """Name one row in a message."""
        return f"row {row}"

    def where(self, flags: Flags) -> str:
        """Name the first flagged row, and count the others."""
        others = int(flags.sum()) - 1
        first = self.locate(int(np.argmax(flags)))
        return f"{first} (and {count(others, 'other row')})" if others else first
