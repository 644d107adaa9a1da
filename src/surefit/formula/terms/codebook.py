"""The codes behind a file's value labels, so that new rows may hold either."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from surefit.errors import DataError, in_formula, quote
from surefit.io import Column, Labels, Level, Table
from surefit.io.columns import ValueLabels, whole_where_possible


@dataclass(frozen=True)
class Codebook:
    """For one column, each code as text, and its label."""

    codes: tuple[str, ...]
    labels: tuple[str, ...]

    kind: ClassVar[str] = "codebook"

    @staticmethod
    def key(column: str) -> str:
        """Name it among a design's states. No expression has this text."""
        return f"codes of {column}"

    @classmethod
    def of(cls, files: Iterable[ValueLabels]) -> "Codebook | None":
        """A code whose label differs from file to file is left out."""
        pairs = {
            (str(whole_where_possible([code])[0]), label): None
            for labels in files
            for code, label in labels.names.items()
        }
        meanings: dict[str, list[str]] = {}
        for code, label in pairs:
            meanings.setdefault(code, []).append(label)
        clear = {code: own[0] for code, own in meanings.items() if own not in ([code], [""])}
        clear = {code: label for code, label in clear.items() if len(meanings[code]) == 1}
        return cls(tuple(clear), tuple(clear.values())) if clear else None

    def is_valid(self) -> bool:
        return len(self.codes) == len(self.labels) == len(set(self.codes))

    def among(self, levels: set[Level]) -> "Codebook":
        """Return it without the entries that bear on none of these levels."""
        kept = [x for x in zip(self.codes, self.labels, strict=True) if not levels.isdisjoint(x)]
        return Codebook(tuple(code for code, _ in kept), tuple(label for _, label in kept))

    @cached_property
    def label_of(self) -> dict[Level, str]:
        """By each spelling of its code. A database writes 3 as 3.0 if the column is of floats."""
        found: dict[Level, str] = dict(zip(self.codes, self.labels, strict=True))
        return {f"{code}.0": x for code, x in found.items() if "." not in str(code)} | found

    @cached_property
    def two_faced(self) -> list[str]:
        """The texts that are one level's label and another's code."""
        return sorted(set(self.labels) & set(self.codes))

    def decoded(self, column: Column, name: str, table: Table) -> Column:
        """Put labels in the place of any codes. A labelled file has done that already."""
        if not isinstance(column, Labels) or (table.value_labels and table.value_labels_of(name)):
            return column
        if self.two_faced and not (table.style.from_file or column.numbers):
            return column  # in memory, text is meant as text
        if doubtful := [x for x in self.two_faced if x in column.levels]:
            rows = column.spread([x in doubtful for x in column.levels], False, np.bool_)
            if rows.any():
                raise self.ambiguity(name, f" in {table.where(rows)}")
        return column.renamed([self.label_of.get(level, level) for level in column.levels])

    def ambiguity(self, name: str, where: str = "") -> DataError:
        """Explain why a column may be read neither as codes nor as labels."""
        text = self.two_faced[0]
        return DataError(
            f"Column {quote(name)}{where} may hold labels or codes: where the model was fitted, "
            f"{text} was a label, and also the code of {quote(self.label_of[text])}. Score a file "
            f"with its value labels, or fit C(+{in_formula(name)}), whose levels are the codes.",
            [name],
        )


def codebook_of(states: Mapping[str, Any], column: str) -> Codebook | None:
    """Return a column's codebook, if the model was fitted to its labels."""
    return states.get(Codebook.key(column))
