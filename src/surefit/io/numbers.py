"""Reading numbers as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surefit.arrays import Flags, Floats

MISSING = ("", "na", "n/a", "nan", "#n/a", "null", "<na>")
"""Missing marks in a numeric column, in any case. "None" and "-" may mean zero, so are not."""

_UNKNOWN = re.compile(
    r"[-–—.…?:/\\]+|n\.\s?[ac]\.?|#[a-z/0]+[!?]|missing|unknown|not (?:available|known|stated)"
    r"|no (?:data|answer)|don'?t know|refused|缺失|缺省|未知|不详|不詳|未填写?|无数据"
)

_WIDE = str.maketrans("０１２３４５６７８９．－＋−\u202f\xa0\u2009", "0123456789.-+-   ")
_EITHER = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
"""One mark with three digits after it: 1,234 and 1.234 can each be read two ways."""


@dataclass(frozen=True)
class Style:
    """How a table's text is to be read."""

    from_file: bool = False
    """In a frame, text is text by the user's choice. In a file, everything is."""
    decimal: str | None = None
    """The mark that the user named."""
    likely_decimal: str | None = "."
    """The mark that the file's separator and its other numbers point to, if they do."""
    missing: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()

    @property
    def missing_numbers(self) -> list[float]:
        """The missing marks that are numbers, so that -999 also stands for -999.0."""
        return [
            float(text)
            for text in self.missing
            if re.fullmatch(r"(?i)-?(?:[0-9]+\.?[0-9]*|inf)", text)
        ]


def tidy(text: str) -> str:
    """Trim a name or a level, and compose its accents."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def _pattern(decimal: str) -> str:
    point, other = (r"\.", ",") if decimal == "." else (",", r"\.")
    grouped = "|".join(rf"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+" for mark in (other, " ", "'"))
    digits = rf"(?:(?:[0-9]+|{grouped})(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?"
    return rf"^[+-]?(?:{digits}|(?i:inf|infinity))$"


_PATTERNS = {mark: re.compile(_pattern(mark)) for mark in ".,"}


def marks_for(text: str) -> set[str]:
    """Return the decimal marks under which this text is a number."""
    text = text.translate(_WIDE).strip()
    return {mark for mark, pattern in _PATTERNS.items() if pattern.match(text)}


def is_missing(text: str) -> bool:
    """Tell an empty cell or a missing mark."""
    return text.strip().casefold() in MISSING


def means_missing(text: str) -> bool:
    """Tell those too that, among numbers, claim no value: not so "≥3", "trace" or "none"."""
    return is_missing(text) or bool(_UNKNOWN.fullmatch(text.strip().casefold()))


def evident_decimal(cells: Iterable[str], default: str | None) -> str | None:
    """Return the one mark that some of these cells need, or None if they need both."""
    needed = {min(marks) for marks in map(marks_for, cells) if len(marks) == 1}
    return default if not needed else needed.pop() if len(needed) == 1 else None


@dataclass(frozen=True)
class Parsed:
    """Some distinct texts, read as numbers."""

    values: Floats
    numeric: Flags
    missing: Flags
    ambiguous: Flags
    decimal: str
    units: Any = None
    """For amounts, the sign that each text has, such as "%", or else ""."""


def parse_numbers(texts: Any, style: Style) -> Parsed:
    """Read an Arrow array of texts under the one decimal mark that suits the column best."""
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = pa.array([text.translate(_WIDE) for text in texts.to_pylist()], pa.string())
    texts = pc.utf8_trim_whitespace(texts)
    missing = _flags(pc.is_in(pc.utf8_lower(texts), pa.array(MISSING)))
    missing |= _flags(pc.is_in(texts, pa.array(style.missing, pa.string())))
    fits = {mark: _matches(texts, p.pattern) & ~missing for mark, p in _PATTERNS.items()}
    either = _matches(texts, f"^{_EITHER.pattern}$") & ~missing
    has = {mark: _flags(pc.match_substring(texts, mark)) for mark in ".,"}
    # A text that could be read two ways votes only for the mark that the file's other numbers use.
    votes = {m: (fits[m] & has[m] & (~either | (m == style.likely_decimal))).sum() for m in ".,"}
    decimal = style.decimal or max(".,", key=lambda m: (votes[m], (fits[m] & ~either).sum()))
    other = "," if decimal == "." else "."
    # A mark is taken for thousands only if the column shows that beyond doubt, as 1,234.5 does.
    grouped = (fits[decimal] & has[other] & ~either).any()
    ambiguous = either & (has[other] & ~grouped | has[decimal] & (not votes[decimal]))
    ambiguous &= style.decimal is None
    plain = pc.if_else(pa.array(fits[decimal]), texts, pa.scalar(None, texts.type))
    plain = pc.replace_substring_regex(plain, "[ '.]" if decimal == "," else "[ ',]", "")
    values = pc.replace_substring(plain, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
    missing |= np.isin(values, style.missing_numbers)
    return Parsed(
        np.where(missing, np.nan, values), fits[decimal] & ~missing, missing, ambiguous, decimal
    )


def parse_plain(cells: Any, style: Style) -> Floats | None:
    """Read a column quickly if it holds only numbers as programs write them, and empty cells."""
    if style.missing or (style.decimal or style.likely_decimal) != ".":
        return None
    try:
        cells.slice(0, 100).filter(pc.not_equal(cells.slice(0, 100), "")).cast(pa.float64())
        if pc.min(pc.binary_length(cells)).as_py() == 0:
            cells = pc.if_else(pc.equal(cells, ""), pa.scalar(None, cells.type), cells)
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _flags(array: Any) -> Flags:
    return np.array(array.to_numpy(zero_copy_only=False), bool)


def _matches(texts: Any, pattern: str) -> Flags:
    return _flags(pc.match_substring_regex(texts, pattern))
