"""The errors that surefit raises, and helpers for wording them."""

import difflib
import re
from collections.abc import Iterable, Sequence
from contextvars import ContextVar

from surefit.shell import command_text

COMMAND_LINE: ContextVar[Sequence[str]] = ContextVar("command_line", default=())
"""The words of the command that is running, if surefit was not called from Python."""

_JOINERS = {r"\u200c": "\u200c", r"\u200d": "\u200d"}
"""These are invisible, but Persian, the scripts of India and emoji are spelled with them."""


class SurefitError(Exception):
    """Base of every error that surefit raises on purpose.

    `columns` lists the data columns at fault, where any are.

    Args:
        message: What went wrong, and what to do.
        columns: The data columns at fault.

    Example:
        >>> try:
        ...     surefit.fit("y ~ x", {"y": [1, 2, 3]})
        ... except surefit.SurefitError as error:
        ...     print(error.columns)
        ['x']
    """

    def __init__(self, message: str, columns: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.columns: list[str] = list(dict.fromkeys(columns))


class FormulaError(SurefitError, ValueError):
    """The model as written (formula, family, link or an option) makes no sense.

    Example:
        >>> try:
        ...     surefit.fit("y ~ x", {}, family="poison")
        ... except surefit.FormulaError as error:
        ...     print(error)
        Unknown family 'poison': did you mean 'poisson'?
    """


class DataError(SurefitError, ValueError):
    """The data cannot be read, or does not suit the model.

    Example:
        >>> try:
        ...     surefit.fit("y ~ 1", {"y": [1, -2]}, family="poisson")
        ... except surefit.DataError as error:
        ...     print(error.columns)
        ['y']
    """


class SeparationError(SurefitError):
    """Some rows are predicted perfectly, so no finite estimate exists. `rows` counts them.

    Example:
        >>> rows = {"y": [0, 0, 1, 1], "x": [1, 2, 3, 4]}
        >>> try:
        ...     surefit.fit("y ~ x", rows, family="binomial")
        ... except surefit.SeparationError as error:
        ...     print(error.columns, error.rows)
        ['x'] 4
    """

    rows: int = 0


class ConvergenceError(SurefitError):
    """The solver did not reach an optimum.

    Example:
        >>> hasty = surefit.Newton(max_iterations=1)
        >>> try:
        ...     surefit.fit("vote ~ age", "examples/anes96.csv", family="binomial", solver=hasty)
        ... except surefit.ConvergenceError as error:
        ...     print(str(error).partition(".")[0])
        Newton's method did not converge in 1 iteration
    """


def spell(keyword: str, flag: str) -> str:
    """Choose the words of the interface in use."""
    return flag if COMMAND_LINE.get() else keyword


def option(name: str, value: str | None = None) -> str:
    """Write an option as the user would type it: `family="gamma"` or `--family gamma`."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return spell(f"{name}=", flag)
    return spell(f'{name}="{value}"', command_text([flag, value]))


def quote(value: object, most: int = 60) -> str:
    """Show a user's name or value on one line, with control characters made visible."""
    text = str(value)
    shown = repr(text if len(text) <= most else text[: most - 3] + "...")
    return re.sub(r"\\(?:u200[cd]|.)", lambda escape: _JOINERS.get(escape[0], escape[0]), shown)


def in_formula(name: str) -> str:
    """Write a column's name for a formula that a message suggests."""
    return name if name.isidentifier() else "`" + quote(name)[1:-1].replace("`", "``") + "`"


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items and count the rest."""
    items = list(items)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(quote(item) for item in items[:most]) + rest


def in_words(items: Sequence[object]) -> str:
    """Write `'a', 'b' and 'c'`."""
    return " and ".join(filter(None, [listing(items[:-1], len(items)), quote(items[-1])]))


def count(number: float, noun: str) -> str:
    """Write `1 row` or `1,200 rows`."""
    return f"{number:,.{2 if number % 1 else 0}f} {noun}{'' if number == 1 else 's'}"


def unknown(kind: str, name: object, known: Sequence[str]) -> str:
    """Say that a name is unknown, with the nearest known one or else the choices."""
    by_case = {candidate.casefold(): candidate for candidate in known}
    typed = str(name).casefold()
    near = difflib.get_close_matches(typed, by_case, n=1, cutoff=0.7)
    near = near or [word for word in by_case if set(word) == set(typed)]  # swapped or doubled
    if near:
        return f"Unknown {kind} {quote(name)}: did you mean {quote(by_case[near[0]])}?"
    return f"Unknown {kind} {quote(name)}. The choices are {listing(known, 16) or 'none'}."


def choose(kind: str, name: object, known: Sequence[str]) -> str:
    """Return `name` if it is one of the `known` words, and refuse it otherwise."""
    if not isinstance(name, str) or name not in known:
        raise FormulaError(unknown(kind, name, known))
    return name
