"""The ways in which one level may be written: in new data, in a formula, or in a database."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from surefit.io.columns import Level
from surefit.io.numbers import tidy

TRUTHS = {"true": 1.0, "false": 0.0}
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d:\d\d))?")


def positions_by_spelling(levels: Sequence[Level]) -> dict[Level, int]:
    """Map every spelling to its level's position. A level's own spelling always means itself."""
    found = {other: k for k, level in enumerate(levels) for other in _other_spellings(level)}
    return _codes_as_numbers(levels) | found | {level: k for k, level in enumerate(levels)}


def _codes_as_numbers(levels: Sequence[Level]) -> dict[Level, int]:
    """A spreadsheet or a database may turn the code "0100" into 100, or into 100.0."""
    meanings: dict[str, list[int]] = {}
    for k, level in enumerate(levels):
        if isinstance(level, str) and level.isdigit() and level.isascii() and len(level) < 16:
            meanings.setdefault(str(int(level)), []).append(k)
    clear = {number: own[0] for number, own in meanings.items() if len(own) == 1}
    return {number + ending: k for number, k in clear.items() for ending in ("", ".0")}


def in_float32(number: float) -> float | None:
    """Return what a float32 column holds for a short decimal, if that is another number."""
    if not abs(number) < 2**23 or float(str(single := np.float32(number))) != number:
        return None
    return float(single) if float(single) != number else None


def as_typed(number: float) -> float:
    """Undo `in_float32`. Any other number stays as it is."""
    short = float(str(np.float32(number))) if abs(number) < 2**23 else number
    return short if in_float32(short) == number else number


def _other_spellings(level: Level) -> Iterator[Level]:
    if isinstance(level, float) and (twin := in_float32(level)) is not None:
        yield twin
    elif isinstance(level, str) and not level.isascii():
        yield unicodedata.normalize("NFD", level)
    elif isinstance(level, str) and (moment := _MOMENT.fullmatch(level)):
        day, time = moment[1], moment[2] or "00:00:00"
        yield from (f"{day} {time}", f"{day}T{time}")
        if time == "00:00:00":
            yield day


def number_in(text: str) -> float | None:
    """Return the number or truth that some quoted text in a formula stands for, if any."""
    try:
        return TRUTHS[text.lower()] if text.lower() in TRUTHS else float(text)
    except ValueError:
        return None


def is_written_as(level: Level, text: str) -> bool:
    """Tell whether some quoted text in a formula means this level."""
    if not isinstance(level, str):
        return level == number_in(text)
    return text == tidy(level) or text in _other_spellings(level)
