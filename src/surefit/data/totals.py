"""The labels that spreadsheets give to rows that sum up other rows."""

from surefit.data.numbers import marks_for
from surefit.errors import DataError, quote

TOTALS = ["total", "totals", "grand total", "subtotal", "summe", "gesamt", "totaal", "totale"]
TOTALS += ["合计", "总计", "小计", "总和", "合計", "總計", "小計"]
SUMMARIES = ["sum", "mean", "average", "平均", "平均值", "均值"]
"""These are also ordinary levels, so they count only where the numbers bear them out."""

_TOTALS, _EITHER = frozenset(TOTALS), frozenset(TOTALS + SUMMARIES)


def _plain(text: str) -> str:
    text = text.strip().rstrip(":：").casefold()
    return text if text.isascii() else "".join(text.split())


def is_total(text: str) -> bool:
    """Tell the label of a totals row."""
    return _plain(text) in _TOTALS


def summary_label(cells: list[str]) -> str | None:
    """Return a row's first cell, if that calls it a total or an average."""
    first = cells[0] or next(filter(None, cells), "")
    return first.strip() if len(first) < 16 and _plain(first) in _EITHER else None


def totals_error(where: str, why: str) -> DataError:
    """Word the refusal."""
    return DataError(
        f"{where[0].upper()}{where[1:]} looks like a totals row, since it {why}. Delete it."
    )


def refuse_last(last: list[str], earlier: list[list[str]], where: str) -> None:
    """Refuse a last row that is labelled as totals, unless that word is usual in its column."""
    for j, cell in enumerate(last):
        usual = any(row != last and row[j : j + 1] == [cell] for row in earlier)
        if is_total(cell) and not usual and any(map(marks_for, last)):
            raise totals_error(where, f"comes last and is labelled {quote(cell.strip())}")
