"""Numbers that are written with a percent sign or a currency, which `I(+column)` takes."""

import unicodedata
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surefit.io.numbers import Parsed, Style, parse_numbers

_CURRENCY = r"[A-Z]{0,2}\p{Sc}"
_GAP = r"[\s\p{Zs}]*"
_AMOUNT = (
    rf"^{_GAP}(?P<open>[(+−-]?){_GAP}(?P<before>{_CURRENCY}|){_GAP}(?P<number>.*\p{{Nd}}){_GAP}"
    rf"(?P<after>[%％‰]|{_CURRENCY}|[万亿]?[美欧日港]?元|)(?P<close>\)?){_GAP}$"
)


def parse_amounts(texts: Any, style: Style) -> Parsed:
    """Read 4.5% as 4.5, $1,200 as 1200, and ($5) as -5."""
    plain = parse_numbers(texts, style)
    if (plain.numeric | plain.missing).all():
        return plain
    texts = texts.cast(pa.string())
    parts = pc.extract_regex(pc.if_else(pa.array(plain.missing), "", texts), _AMOUNT)

    def joined(*names: str) -> Any:
        return pc.binary_join_element_wise(*(pc.struct_field(parts, x) for x in names), "")

    signs = joined("before", "after").fill_null("").dictionary_encode()
    names = [unicodedata.normalize("NFKC", x) for x in signs.dictionary.to_pylist()]
    units = np.array(["¥" if x in ("元", "¥元") else x for x in names])[signs.indices.to_numpy()]
    numbers = pc.coalesce(joined("open", "number", "close"), texts)
    if set(names) - {"", "%", "‰"}:  # only in accounts do brackets surely mean a loss
        numbers = pc.replace_substring_regex(numbers, r"^\((.*)\)$", r"-\1")
    parsed = parse_numbers(numbers, style)
    # Where these are the money, a comma is for thousands.
    commas = pc.match_substring(numbers, ",").to_numpy(zero_copy_only=False)
    settled = np.isin(units, ["$", "US$", "£", "¥"]) & commas & (parsed.decimal == ".")
    return replace(parsed, ambiguous=parsed.ambiguous & ~settled, units=units)
