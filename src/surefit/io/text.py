"""Deciding what a column of text is, and refusing it where any choice could be wrong."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surefit.arrays import Flags, Integers
from surefit.errors import DataError, count, in_formula, quote, spell
from surefit.faults import AS_NUMBERS, Fault
from surefit.io.amounts import parse_amounts
from surefit.io.columns import Column, Labels, Numbers, Role
from surefit.io.data_checks import is_like_an_id
from surefit.io.numbers import (
    Parsed,
    Style,
    is_missing,
    means_missing,
    parse_numbers,
    parse_plain,
    tidy,
)
from surefit.io.provenance import Provenance
from surefit.io.scan import scan_option
from surefit.io.spellings import TRUTHS

NEVER_LEVELS = ("", "#N/A", "NaN", "nan", "<NA>")
"""How programs write a missing value. These are missing even among words, unless kept."""

ALIKE = "Levels that are nearly alike"
DATES = "Dates or times"
_MONTH = (
    r"(?:jan|january|feb|february|mar|march|apr|april|may|june?|july?|aug|august|sept?|september"
    r"|oct|october|nov|november|dec|december)\.?"
)
_DATE = re.compile(
    rf"(?:\d{{4}}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?([-/.])\d\d?\1\d\d(?:\d\d)?|\d\d?月\d\d?日"
    rf"|\d{{1,4}}[-/ ]?{_MONTH}(?:[-/ ]?\d{{2,4}})?"
    rf"|{_MONTH}[-/ ']?(?:\d\d?,? )?\d{{2,4}})(?:[T :].*)?"
    r"|(?:19|20)\d\d(?:[-/](?:0[1-9]|1[0-2])|年\d\d?月|\d{4}[T ]\d\d.*)|[01]?\d/(?:19|20)\d\d"
    r"|[012]?\d:[0-5]\d(?::\d\d.*| ?[ap]m)?",
    re.IGNORECASE,
)
_DRESSED = re.compile(
    r"(?:[A-Z]{3} |[A-Z]{0,2}[^\w\s]{1,3} ?)?-?\d[\d., ]*(?:\D{0,12}|\D{1,3}[23])"
)


def _are_amounts(texts: set[str], rows: int) -> bool:
    """Tell measurements with a unit from a few doses, months or bands, such as "10mg" or "3月"."""
    if len({re.sub(r"[-\d., ]", "", text) for text in texts}) > 8:  # IDs, such as 7590-VHVEG
        return False
    signs = (char for text in texts for char in text if not re.search("[<>+k]", text))
    priced = any(char == "%" or unicodedata.category(char) == "Sc" for char in signs)
    precise = priced or any(re.search(r"\d[.,]\d", text) for text in texts)
    return len(texts) > (8 if precise else min(31, max(12, rows // 3)))


def as_levels_advice(name: str) -> str:
    return f"To take the values as levels, just as typed, write C({in_formula(name)})."


def date_advice(name: str) -> str:
    x = in_formula(name)
    return (
        f"For a trend in dates, write days({x}), and for their parts year({x}) or C(month({x})). "
        f"For the time since another date, write days({x}) - days(other). "
        f"Turn a time of day into a number. {as_levels_advice(name)}"
    )


def from_text(cells: Any, name: str, role: Role, table: Provenance) -> Column:
    """Convert an Arrow array of text."""
    if not (role.is_text or role is Role.LEVELS):
        values = parse_plain(cells, table.style)
        if values is not None and (role is not Role.AUTO or not _are_whole(values)):
            _agree(cells, ".", name, table)
            return Numbers(values)
    return Reader(Texts.of(cells), name, table).read(role)


def _agree(texts: Any, mark: str, name: str, table: Provenance) -> None:
    """Refuse a batch that needs another decimal mark than the rows before it were read with."""
    if table.marks is None or table.marks.get(name) == mark:
        return
    marked = pc.any(pc.match_substring_regex(texts, "[.,]")).as_py()
    if marked and table.marks.setdefault(name, mark) != mark:
        raise DataError(
            f"Column {quote(name)} has {quote(mark)} as its decimal mark from about "
            f"{table.locate(0)}, but was read with the other before. Name the right one with "
            f"{spell('surefit.scan(path, decimal=...)', '--decimal')}.",
            [name],
        )


def _are_whole(values: Any) -> bool:
    return not any((part % 1 > 0).any() for part in (values[:100], values))


def dictionary_encoded(cells: Any) -> Any:
    """Return one Arrow dictionary array, from an array or from any number of chunks."""
    encoded = pc.dictionary_encode(cells if len(cells) else pa.array([], cells.type))
    return encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded


@dataclass(frozen=True)
class Texts:
    """Row i holds `distinct[codes[i]]`. The texts are in the order in which they first occur."""

    distinct: Any
    codes: Integers
    counts: Integers

    @classmethod
    def of(cls, cells: Any) -> "Texts":
        encoded = dictionary_encoded(cells.fill_null("") if cells.null_count else cells)
        codes = encoded.indices.to_numpy()
        return cls(encoded.dictionary, codes, np.bincount(codes, minlength=len(encoded.dictionary)))


class Reader:
    """Works on the distinct texts, and goes back to the rows only to point at one."""

    def __init__(
        self, texts: Texts, name: str, table: Provenance, style: Style | None = None
    ) -> None:
        self.distinct = texts.distinct
        self.codes = texts.codes
        self.counts = texts.counts
        self.name, self.table, self.style = name, table, style or table.style

    def parsed(self, role: Role) -> Parsed:
        return (parse_amounts if role is Role.AMOUNT else parse_numbers)(self.distinct, self.style)

    def read(self, role: Role) -> Column:
        if role.is_text:
            return self._labels(marks_are_levels=role is not Role.TEXT)
        parsed = self.parsed(role)
        words = ~(parsed.numeric | parsed.missing)
        if words.any() and words.sum() <= 12:
            lowered = pc.utf8_lower(pc.utf8_trim_whitespace(self.distinct.filter(pa.array(words))))
            truth = [TRUTHS.get(word) for word in lowered.to_pylist()]
            typed = self.style.from_file or role is Role.FLAG or role.is_number
            if typed and None not in truth and not parsed.numeric.any():
                values = parsed.values.copy()
                values[words] = truth
                return Numbers(values[self.codes], boolean=True)
        if role is Role.LEVELS:
            if words.any():
                return self._without_marks(self._labels())
            plain = self.style.from_file and parsed.numeric.any() and not parsed.ambiguous.any()
            if not (plain and self._are_just_numbers(parsed)):
                return self._labels(marks_are_levels=False)
        elif words.any():
            rows, numbers = self.counts[parsed.numeric].sum(), parsed.numeric.sum()
            mostly = rows >= self.counts[words].sum() or numbers > 2 * words.sum() + 2
            if numbers and not mostly:  # a dash or a dot is a placeholder, however often it occurs
                others = self.distinct.filter(pa.array(words))
                mostly = not pc.any(pc.match_substring_regex(others, r"[\pL\pN]")).as_py()
            if role is not Role.AUTO or mostly:
                raise self._not_a_number(words, role)
            return self._without_marks(self._checked(self._labels()))
        if parsed.units is not None:
            self._refuse_mixed_units(parsed)
        if parsed.ambiguous.any():
            raise self._fault(
                parsed.ambiguous,
                "Decimals or thousands",
                "whose mark could be for decimals or for thousands",
                f"If 1,234 is over a thousand and 1.234 is not, use {self._decimal_option('.')}. "
                f"If it is the other way round, use {self._decimal_option(',')}.",
            )
        _agree(self.distinct, parsed.decimal, self.name, self.table)
        ambiguity = self._ambiguity(parsed) if role is Role.AUTO else None
        unit = "" if parsed.units is None else str(max(parsed.units[parsed.numeric], default=""))
        return Numbers(parsed.values[self.codes], ambiguity=ambiguity, unit=unit)

    def _refuse_mixed_units(self, parsed: Parsed) -> None:
        """Beside 5%, a bare 0.05 could be either. Only 0 is the same in any unit."""
        counted = parsed.numeric & (parsed.values != 0)
        first = int(np.argmax(counted))
        if (others := counted & (parsed.units != parsed.units[first])).any():
            why = f"which is not in the same unit as {quote(self.distinct[first].as_py().strip())}"
            raise self._fault(others, "Mixed units", why, "Write all its values in one unit.")

    def _decimal_option(self, mark: str) -> str:
        if self.style.from_file:
            return scan_option("decimal", mark)
        thousands = "," if mark == "." else "."
        return f"pandas.read_csv(decimal={mark!r}, thousands={thousands!r})"

    def _numeric_texts(self, parsed: Any) -> Any:
        return pc.utf8_trim_whitespace(self.distinct.filter(pa.array(parsed.numeric)))

    def _are_just_numbers(self, parsed: Any) -> bool:
        """Tell whether nothing is lost in reading the levels as numbers: not so for 007 or 1.10."""
        texts = self._numeric_texts(parsed)
        if pc.any(pc.match_substring_regex(texts, r"^0[0-9]|^[+-]?[0-9]{16}|[a-zA-Z]")).as_py():
            return False
        spellings = pc.count_distinct(pc.replace_substring_regex(texts, r"[.,]0+$", "")).as_py()
        return bool(spellings == len(np.unique(parsed.values[parsed.numeric])))

    def _ambiguity(self, parsed: Any) -> str | None:
        texts = self._numeric_texts(parsed)
        values = parsed.values[parsed.numeric]
        padded = texts.filter(pc.match_substring_regex(texts, "^0[0-9]{3,}$"))
        if len(padded) and _are_whole(values):
            return f"holds codes with leading zeros, such as {quote(padded[0].as_py())}"
        few = 2 < len(values) <= 50 and _are_whole(values) and not parsed.missing.any()
        return "holds whole numbers stored as text" if few and not self.style.from_file else None

    def _labels(self, marks_are_levels: bool = True) -> Labels:
        style = self.style

        def is_absent(text: str) -> bool:
            if not text or text in style.missing:
                return True
            is_mark = text in NEVER_LEVELS if marks_are_levels else is_missing(text)
            return style.from_file and is_mark and text not in style.keep

        texts = [tidy(text) for text in self.distinct.to_pylist()]
        return Labels(self.codes, list(texts)).renamed([None if is_absent(x) else x for x in texts])

    def _flags(self, chosen: Collection[str]) -> Flags:
        return np.array([tidy(text) in chosen for text in self.distinct.to_pylist()])

    def _fault(
        self,
        chosen: Flags,
        cause: str,
        why: str,
        advice: str,
        rewrite: str | None = None,
        missing: Sequence[str] = (),
    ) -> DataError:
        """Point at the first row with a chosen text. Offer only a remedy that takes no side."""
        rows = chosen[self.codes]
        value = self.distinct[int(self.codes[np.argmax(rows)])].as_py().strip()
        problem = (
            f"Column {quote(self.name)} has {quote(value)} in {self.table.where(rows)}, {why}."
        )
        options = tuple(("missing", mark) for mark in missing)
        return Fault(self.name, cause, problem, advice, rewrite, options).error()

    def _not_a_number(self, words: Flags, role: Role) -> DataError:
        texts = [text.strip() for text in self.distinct.filter(pa.array(words))[:6].to_pylist()]
        why = "but otherwise holds numbers" if role is Role.AUTO else "but must hold numbers"
        if all(map(_DATE.fullmatch, texts)):
            return self._fault(words, DATES, "which is a date or time", date_advice(self.name))
        if role is not Role.AMOUNT and self._are_amounts_with_signs():
            advice = self._amounts_advice()
            if role is not Role.AUTO:
                advice += " A model that was fitted to bare numbers scores only bare numbers."
            return self._fault(words, "Numbers with units", why, advice)
        rows = int(self.counts[words].sum())
        marks = texts if self.style.from_file and len(texts) <= 5 else []
        how = f"use {scan_option('missing', *marks)}" if marks else "empty those cells"
        if marks and all(map(means_missing, marks)):
            advice = f"If the value is unknown, {how}."
            if any(not mark.strip("-–—/\\") for mark in marks):
                advice += " If a dash or a slash stands for 0, write 0 in its place."
                marks = []
            return self._fault(words, "Marks among numbers", why, advice, missing=marks)
        choices = [
            f"If nothing is known of the value, {how}. That drops {count(rows, 'row')}, and biases "
            "the fit if the text says that the value was high or low.",
            "If it is a slip, or one number can stand for it, put that number in the data, or "
            f"write I(+recode({in_formula(self.name)}, {{{texts[0]!r}: number}})). The fit takes "
            "it as exact.",
        ]
        if role is Role.AUTO:
            choices.append(f"{as_levels_advice(self.name)} That assumes no order or spacing.")
        if words[self.codes[0]] and rows <= 10:
            option = spell("surefit.scan(path, first_row=...)", "--first-row")
            how = f"give {option} the first line of data" if self.style.from_file else "remove that"
            choices.append(f"If it is in a row of units or a second header, {how}.")
        return self._fault(
            words, "Text among numbers", why, "\n  ".join(["The choices:", *choices])
        )

    def _are_amounts_with_signs(self) -> bool:
        parsed = parse_amounts(self.distinct[:1000], self.style)
        return bool((parsed.numeric | parsed.missing).all()) and parsed.units is not None

    def _amounts_advice(self) -> str:
        signed = f"+{in_formula(self.name)}"
        return f"To take 4.5% as 4.5 and $5 as 5, write I({signed}), or {signed} within a function."

    def _without_marks(self, labels: Labels) -> Labels:
        """Refuse a mark such as NA among the words of a file, unless the user has settled it."""
        marks = sorted(
            x for x in map(str, labels.levels) if is_missing(x) and x not in self.style.keep
        )
        if not (marks and self.style.from_file):
            return labels
        flags = self._flags(marks)
        rows = count(int(self.counts[flags].sum()), "row")
        advice = (
            f"If the value is unknown, use {scan_option('missing', *marks)}, which drops {rows}. "
            f"If it is a level, such as none or not applicable, use {scan_option('keep', *marks)}."
        )
        why = "which could be a level or a missing value"
        raise self._fault(flags, "A level or a missing value", why, advice)

    def _checked(self, labels: Labels) -> Labels:
        """Refuse text that is probably not a set of categories, or not the set that was meant."""
        levels = [str(level) for level in labels.levels]
        rows = int(self.counts.sum())
        words = [level for level in levels if not is_missing(level)]
        some, as_levels = words[:200], as_levels_advice(self.name)
        if len(dates := set(filter(_DATE.fullmatch, some))) > len(some) / 2:
            why, advice = "which is a date or time", date_advice(self.name)
            raise self._fault(self._flags(dates), DATES, why, advice)
        dressed = set(filter(_DRESSED.fullmatch, some))
        if len(dressed) > 0.8 * len(some) and _are_amounts(dressed, rows):
            worded = {text for text in dressed if not re.fullmatch(r"-?[\d.,]+", text)} or dressed
            why = "a number with a unit or a sign attached"
            signed = self._are_amounts_with_signs()
            advice = self._amounts_advice() if signed else "Leave just the number, in one unit."
            raise self._fault(
                self._flags(worded),
                "Numbers with units",
                why,
                f"{advice} {as_levels}",
                AS_NUMBERS if signed else None,
            )
        seen: dict[str, str] = {}
        for level in words if not is_like_an_id(len(levels), rows) else ():
            if (twin := seen.setdefault(_bare(level), level)) != level:
                why = f"which differs from {quote(twin)} only by case, spaces or punctuation"
                merged = f"recode({in_formula(self.name)}, {{{level!r}: {twin!r}}})"
                advice = f"If they are the same, spell them alike or write {merged}. {as_levels}"
                raise self._fault(self._flags([level]), ALIKE, why, advice)
        return labels


def _bare(level: str) -> str:
    """Drop what a typist may vary. Signs and marks within numbers stay: A- is not A, nor 1.5 15."""
    text = unicodedata.normalize("NFKC", level).casefold()
    if text.isalnum():
        return text
    text = re.sub(r"(?<=\d)\s*([^\w\s])\s*(?=\d)", lambda m: f"+{ord(m[1])}+", text)
    text = re.sub(r"^-|-$|(?<!\w)[-.](?=\d)|[#%]|\*(?!\w)", lambda m: f"+{ord(m[0])}+", text)
    return "".join(char for char in text if unicodedata.category(char)[0] not in "PZC") or level
