"""Numbers and tables as plain text."""

import math
import unicodedata
from collections.abc import Iterable, Sequence

from rich.cells import cell_len


def printable(text: str) -> str:
    """Make control characters visible, so that a name cannot steer the terminal."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char
        for char in text
    )


def number(value: float, digits: int = 5) -> str:
    """Write a number with some significant digits, and large ones whole."""
    if not math.isfinite(value):
        return "NA" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def aligned_numbers(values: Iterable[float]) -> list[str]:
    """Write numbers with the same decimals, enough for three digits of all but the tiniest."""
    values = list(values)
    sizes = [abs(x) for x in values if math.isfinite(x) and abs(x) >= 1e-4]
    decimals = max(4, 2 - math.floor(math.log10(min(sizes, default=1.0))))

    def write(value: float) -> str:
        if not math.isfinite(value):
            return number(value)
        fixed = not value or 1e-4 <= abs(value) < 1e9
        return f"{value + 0.0:.{decimals}f}" if fixed else f"{value:.4e}"

    return [write(value) for value in values]


def p_value(p: float) -> str:
    """Write a p-value as R does."""
    if math.isnan(p):
        return "NA"
    return "<2e-16" if p < 2e-16 else f"{p:.2e}" if p < 1e-4 else f"{p:#.3g}"


def stars(p: float) -> str:
    """Return R's significance code."""
    codes = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
    return next((code for limit, code in codes if p < limit), "")


def grid(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> list[str]:
    """Lay out cells by their width on screen, in which a Chinese character counts double."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def pad(k: int, cell: str) -> str:
        space = " " * (widths[k] - cell_len(cell))
        return cell + space if k in left else space + cell

    return ["  ".join(pad(k, cell) for k, cell in enumerate(row)).rstrip() for row in rows]
