"""What a column's values stood for in training, so that new rows are read alike."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from surefit.errors import DataError, in_formula, quote
from surefit.io import Column, Labels, Level, Numbers, Table
from surefit.io.columns import ValueLabels, code_text
from surefit.io.no_answer import says_no_answer
from surefit.io.spellings import number_in


@dataclass(frozen=True)
class Codebook:
    """The codes behind a file's value labels, as text, or the unit of some amounts."""

    codes: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    """One for each code. One that differs from file to file is listed with each of its labels."""
    absent: tuple[float, ...] = ()
    """The codes that were marked as missing, or that stood for no answer and did not occur."""
    absent_words: tuple[str, ...] = ()
    """Their labels, and any such codes that are not numbers."""
    unit: str = ""

    kind: ClassVar[str] = "codebook"

    @staticmethod
    def key(column: str) -> str:
        """Name it among a design's states. No expression has this text."""
        return f"codes of {column}"

    @classmethod
    def of(cls, files: Iterable[ValueLabels]) -> "Codebook":
        files = list(files)
        named = (pair for labels in files for pair in labels.names.items() if pair[1])
        pairs = dict.fromkeys((code_text(code), label) for code, label in named)
        kept = [(code, label) for code, label in pairs if code != label]
        absent = {code: x for labels in files for code, x in labels.absent.items()}
        unused = (pair for labels in files for pair in labels.unused.items())
        occurring = {code for labels in files for code in labels.names}
        absent |= {x: label for x, label in unused if x not in occurring and says_no_answer(label)}
        words = {*absent.values(), *(x for x in absent if isinstance(x, str))}
        return cls(
            tuple(code for code, _ in kept),
            tuple(label for _, label in kept),
            tuple(sorted(float(x) for x in absent if not isinstance(x, str))),
            tuple(sorted(words - {"", *(label for _, label in pairs)})),
        )

    def is_valid(self) -> bool:
        return len(self.codes) == len(self.labels) and bool(np.isfinite(self.absent).all())

    def among(self, levels: set[Level]) -> "Codebook":
        """Return it with no label but those of these levels."""
        pairs = list(zip(self.codes, self.labels, strict=True))
        wanted = {code for code, label in pairs if code in levels or label in levels}
        kept = [(code, x if x in levels else f"({code})") for code, x in pairs if code in wanted]
        return replace(self, codes=tuple(x for x, _ in kept), labels=tuple(x for _, x in kept))

    @cached_property
    def label_of(self) -> dict[Level, str]:
        """By each spelling of its code."""
        pairs = zip(self.codes, self.labels, strict=True)
        return {spelling: label for code, label in pairs for spelling in _spellings(code)}

    @cached_property
    def code_of(self) -> dict[Level, float]:
        """By its label, each code that is a number."""
        pairs = zip(self.labels, map(number_in, self.codes), strict=True)
        return {label: code for label, code in pairs if code is not None}

    @cached_property
    def absent_texts(self) -> list[str]:
        """Every spelling of the codes that are missing."""
        texts = (spelling for code in self.absent for spelling in _spellings(code_text(code)))
        return [x for x in texts if x not in self.labels] + list(self.absent_words)

    @cached_property
    def unclear(self) -> list[str]:
        """The codes that had several labels, or that were also another code's label."""
        pairs = zip(self.codes, self.labels, strict=True)
        labels = set(self.labels)
        return sorted({x for x, label in pairs if x in labels or self.label_of[x] != label})

    def level_for(self, typed: Any, levels: Iterable[Level]) -> Any:
        """Return the label of a number in a formula, unless a level is spelled like that number."""
        is_number = isinstance(typed, int | float) and not isinstance(typed, bool)
        if not is_number or (text := code_text(typed)) in levels or text in self.unclear:
            return typed
        return self.label_of.get(text, typed)

    def decoded(self, column: Column, name: str, table: Table) -> Column:
        """Put labels in the place of any codes, and gaps in the place of the missing ones."""
        if isinstance(column, Numbers):
            return self._amounts(column, name)
        if own := table.value_labels and table.value_labels_of(name):  # it has its labels already
            self._refuse_other_labels(own, name)
            gone = {*self.absent_words, *(own.names[x] for x in self.absent if x in own.names)}
            named = column.renamed([None if x in gone else x for x in column.levels])
        else:
            self._refuse_unclear(column, name, table)
            names = self.label_of | {x: x for x in self.labels} | dict.fromkeys(self.absent_texts)
            named = column.renamed([names.get(level, level) for level in column.levels])
        return replace(named, numbers=column.numbers and self._amounts(column.numbers, name))

    def _amounts(self, column: Numbers, name: str) -> Numbers:
        if self.unit and column.unit not in ("", self.unit):
            raise DataError(
                f"Column {quote(name)} is in {quote(column.unit)}, but the model was fitted to "
                f"{quote(self.unit)}.",
                [name],
            )
        if not self.absent or not (is_absent := np.isin(column.values, self.absent)).any():
            return column
        return Numbers(np.where(is_absent, np.nan, column.values))

    def _refuse_other_labels(self, own: ValueLabels, name: str) -> None:
        """A known code with a new label may be the same level or another."""
        its_labels, ours = {*own.names.values(), *own.unused.values()}, set(self.labels)
        for code, label in own.labelled.items():
            known = self.label_of.get(code_text(code))
            if known and known not in its_labels and own.names[code] not in ours:
                raise DataError(
                    f"Column {quote(name)} calls its code {code_text(code)} {quote(label)}, but "
                    f"the model knows that code as {quote(known)}. If they are the same, score "
                    "the codes without their labels.",
                    [name],
                )

    def _refuse_unclear(self, column: Labels, name: str, table: Table) -> None:
        doubtful = set(self.unclear)
        if not (table.style.from_file or column.numbers):  # in memory, a label is meant as one
            doubtful -= set(self.labels)
        if doubtful := {x for code in doubtful for x in _spellings(code)} & set(column.levels):
            rows = column.spread([x in doubtful for x in column.levels], False, np.bool_)
            if rows.any():
                raise self.ambiguity(name, f" in {table.where(rows)}")

    def ambiguity(self, name: str, where: str = "") -> DataError:
        """Explain why a column may be read neither as codes nor as labels."""
        code = self.unclear[0]
        why = "was the code of one label in one file, and of another in the next"
        advice = "Score its labels."
        if code in self.labels:
            why = "was one level's label and another's code"
            advice = (
                f"Score a file with its value labels, or fit C(+{in_formula(name)}), whose levels "
                "are the codes."
            )
        return DataError(
            f"Column {quote(name)}{where} may hold labels or codes: where the model was fitted, "
            f"{code} {why}. {advice}",
            [name],
        )


def _spellings(code: str) -> tuple[str, ...]:
    """A database writes 3 as 3.0 if the column is of floats."""
    return (code,) if "." in code else (code, f"{code}.0")


_NONE = Codebook()


def codebook_of(states: Mapping[str, Any], column: str | None) -> Codebook:
    """Return a column's codebook, which is empty unless it had value labels or a unit."""
    found: Codebook = states.get(Codebook.key(column or ""), _NONE)
    return found
