"""Deciding what a column of text is, and refusing it where any choice could be wrong."""

import re
import unicodedata
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surefit.arrays import Flags, Integers
from surefit.data.columns import Column, Labels, Numbers, Role
from surefit.data.numbers import Style, is_missing, parse_numbers, parse_plain, tidy
from surefit.data.spellings import TRUTHS
from surefit.data.totals import is_total
from surefit.errors import DataError, in_formula, option, quote, spell

if TYPE_CHECKING:
    from surefit.data.table import Table

NEVER_LEVELS = ("", "#N/A", "NaN", "nan", "<NA>")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:\d{{4}}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?([-/.])\d\d?\1\d\d(?:\d\d)?|\d\d?月\d\d?日"
    rf"|\d\d?[- ]?{_MONTH}[- ]?\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[T ].*)?"
    r"|(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])|[012]?\d:[0-5]\d(?::\d\d.*| ?[ap]m)?",
    re.IGNORECASE,
)
_DRESSED = re.compile(
    r"(?:[A-Z]{3} |[A-Z]{0,2}[^\w\s]{1,3} ?)?-?\d[\d., ]*(?:\D{0,12}|\D{1,3}[23])"
)


def _are_amounts(texts: set[str], rows: int) -> bool:
    """Tell measurements with a unit from a few doses, months or bands, such as "10mg" or "3月"."""
    signs = (char for text in texts for char in text if not re.search("[<>+k]", text))
    priced = any(char == "%" or unicodedata.category(char) == "Sc" for char in signs)
    precise = priced or any(re.search(r"\d[.,]\d", text) for text in texts)
    return len(texts) > (8 if precise else min(31, max(12, rows // 3)))


def from_text(cells: Any, name: str, role: Role, table: "Table") -> Column:
    """Convert an Arrow array of text."""
    if role not in (Role.TEXT, Role.LEVELS):
        values = parse_plain(cells, table.style)
        if values is not None and (role is not Role.AUTO or not _are_whole(values)):
            _agree(cells, ".", name, table)
            return Numbers(values)
    return Reader(Texts.of(cells), name, table).read(role)


def _agree(texts: Any, mark: str, name: str, table: "Table") -> None:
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

    def __init__(self, texts: Texts, name: str, table: "Table", style: Style | None = None) -> None:
        self.distinct, self.codes, self.counts = texts.distinct, texts.codes, texts.counts
        self.name, self.table, self.style = name, table, style or table.style

    def read(self, role: Role) -> Column:
        if role is Role.TEXT:
            return self._labels()
        parsed = parse_numbers(self.distinct, self.style)
        words = ~(parsed.numeric | parsed.missing)
        if words.any() and words.sum() <= 12:
            lowered = pc.utf8_lower(pc.utf8_trim_whitespace(self.distinct.filter(pa.array(words))))
            truth = [TRUTHS.get(word) for word in lowered.to_pylist()]
            typed = self.style.from_file or role in (Role.NUMBER, Role.FLAG)
            if typed and None not in truth and not parsed.numeric.any():
                values = parsed.values.copy()
                values[words] = truth
                return Numbers(values[self.codes], boolean=True)
        if role is Role.LEVELS:
            plain = not (words.any() or parsed.ambiguous.any()) and parsed.numeric.any()
            if not (plain and self.style.from_file and self._are_just_numbers(parsed)):
                return self._labels(
                    missing=parsed.missing if plain and self.style.from_file else None
                )
        elif words.any():
            rows, numbers = self.counts[parsed.numeric].sum(), parsed.numeric.sum()
            mostly = rows >= self.counts[words].sum() or numbers > 2 * words.sum() + 2
            if numbers and not mostly:  # a dash or a dot is a placeholder, however often it occurs
                others = self.distinct.filter(pa.array(words))
                mostly = not pc.any(pc.match_substring_regex(others, r"[\pL\pN]")).as_py()
            if role is not Role.AUTO or mostly:
                raise self._not_a_number(words, role)
            return self._checked(self._labels())
        if parsed.ambiguous.any():
            raise self._error(
                parsed.ambiguous,
                "whose mark could be for decimals or for thousands",
                f"Name the decimal mark with {self._scan_option('decimal', '.')} or "
                f"{self._scan_option('decimal', ',')}.",
            )
        _agree(self.distinct, parsed.decimal, self.name, self.table)
        doubt = self._doubt(parsed) if role is Role.AUTO else None
        return Numbers(parsed.values[self.codes], doubt=doubt)

    def _scan_option(self, name: str, value: str) -> str:
        if not self.style.from_file:
            return f"pandas.read_csv({name}={value!r})"
        return spell(f"surefit.scan(path, {name}={value!r})", option(name, value))

    def _numeric_texts(self, parsed: Any) -> Any:
        return pc.utf8_trim_whitespace(self.distinct.filter(pa.array(parsed.numeric)))

    def _are_just_numbers(self, parsed: Any) -> bool:
        """Tell whether nothing is lost in reading the levels as numbers: not so for 007 or 1.10."""
        texts = self._numeric_texts(parsed)
        if pc.any(pc.match_substring_regex(texts, r"^0[0-9]|^[+-]?[0-9]{16}|[a-zA-Z]")).as_py():
            return False
        spellings = pc.count_distinct(pc.replace_substring_regex(texts, r"[.,]0+$", "")).as_py()
        return bool(spellings == len(np.unique(parsed.values[parsed.numeric])))

    def _doubt(self, parsed: Any) -> str | None:
        texts, values = self._numeric_texts(parsed), parsed.values[parsed.numeric]
        padded = texts.filter(pc.match_substring_regex(texts, "^0[0-9]{3,}$"))
        if len(padded) and _are_whole(values):
            return f"holds codes with leading zeros, such as {quote(padded[0].as_py())}"
        few = 2 < len(values) <= 50 and _are_whole(values) and not parsed.missing.any()
        return "holds whole numbers stored as text" if few and not self.style.from_file else None

    def _labels(self, missing: Flags | None = None) -> Labels:
        absent = {*(NEVER_LEVELS if self.style.from_file else [""]), *self.style.missing}
        texts = [tidy(text) for text in self.distinct.to_pylist()]
        names = [
            None if text in absent or (missing is not None and missing[k]) else text
            for k, text in enumerate(texts)
        ]
        return Labels(self.codes, list(texts)).renamed(names)

    def _error(self, chosen: Flags, what: str, advice: str) -> DataError:
        rows = chosen[self.codes]
        value = self.distinct[int(self.codes[np.argmax(rows)])].as_py().strip()
        where = self.table.where(rows)
        message = f"Column {quote(self.name)} has {quote(value)} in {where}, {what}. {advice}"
        return DataError(message, [self.name])

    @property
    def _as_typed(self) -> str:
        return f"To take the values as levels, just as typed, write C({in_formula(self.name)})."

    def _not_a_number(self, words: Flags, role: Role) -> DataError:
        rows = words[self.codes]
        first = self.distinct[int(self.codes[np.argmax(rows)])].as_py()
        advice = "Correct it, or empty the cell if the value is missing."
        if is_total(first):
            advice = "That looks like a totals row: delete it."
        elif (
            rows[0]
            and self.counts[words].sum() == 1
            and not re.search(r"^\W*[0-9]|[0-9]{2}|^#", first)
        ):
            advice = "If that is a row of units or a second header, delete the row."
        elif self.style.from_file and not any(char.isdigit() for char in first):
            advice += (
                f" To treat it as missing, use {self._scan_option('missing', first.strip()[:20])}."
            )
        if role is Role.AUTO:
            return self._error(words, "but otherwise holds numbers", f"{advice} {self._as_typed}")
        return self._error(words, "but must hold numbers", advice)

    def _checked(self, labels: Labels) -> Labels:
        """Refuse text that is probably not a set of categories, or not the set that was meant."""
        levels = [str(level) for level in labels.levels]
        some = [level for level in levels[:200] if not is_missing(level)]

        def refuse(chosen: set[str], what: str, advice: str) -> DataError:
            flags = np.array([tidy(text) in chosen for text in self.distinct.to_pylist()])
            return self._error(flags, what, f"{advice} {self._as_typed}")

        if len(dates := set(filter(_DATE.fullmatch, some))) > len(some) / 2:
            raise refuse(
                dates,
                "which is a date or time",
                "Turn it into a number, such as days since a start.",
            )
        dressed = set(filter(_DRESSED.fullmatch, some))
        if len(dressed) > 0.8 * len(some) and _are_amounts(dressed, int(self.counts.sum())):
            worded = {text for text in dressed if not re.fullmatch(r"-?[\d.,]+", text)} or dressed
            raise refuse(
                worded, "a number with a unit or a sign attached", "Leave just the number."
            )
        if self.style.from_file and (marks := set(filter(is_missing, levels))):
            advice = f"If it is missing, use {self._scan_option('missing', min(marks))}."
            raise refuse(marks, "which could be a level or a missing value", advice)
        last = levels[labels.codes[-1]] if labels.codes[-1] >= 0 else ""
        if (
            self.style.from_file
            and is_total(last)
            and self.counts[self.codes[labels.codes == labels.codes[-1]]].sum() == 1
        ):
            raise refuse({last}, "which looks like a totals row", "Delete that row.")
        seen: dict[str, str] = {}
        for level in levels:
            if (twin := seen.setdefault(_bare(level), level)) != level:
                what = f"which differs from {quote(twin)} only by case, spaces or punctuation"
                raise refuse({level}, what, "Spell them alike if they are the same.")
        return labels


def _bare(level: str) -> str:
    """Drop what a typist may vary. Signs and marks within numbers stay: A- is not A, nor 1.5 15."""
    text = unicodedata.normalize("NFKC", level).casefold()
    if text.isalnum():
        return text
    text = re.sub(r"(?<=\d)\s*([^\w\s])\s*(?=\d)", lambda m: f"+{ord(m[1])}+", text)
    text = re.sub(r"^-|-$|(?<!\w)[-.](?=\d)|[#%]|\*(?!\w)", lambda m: f"+{ord(m[0])}+", text)
    return "".join(char for char in text if unicodedata.category(char)[0] not in "PZC") or level
