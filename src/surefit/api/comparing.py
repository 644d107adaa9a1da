"""Several fits in one table: tests between them, or their estimates side by side."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from surefit.analysis.compare import compare as compare_fits
from surefit.analysis.compare import compare_held_out
from surefit.analysis.crude import crude_fits
from surefit.analysis.scenarios import names_of
from surefit.engine.threads import engine
from surefit.errors import FormulaError
from surefit.io.sources import as_source
from surefit.results.cautions import caution_texts, of_each
from surefit.results.fit import Fit
from surefit.results.result_table import ResultTable
from surefit.results.side_by_side import Column, Style, side_by_side


def compare(*fits: Fit, test: Literal["chi2", "F"] | None = None, data: Any = None) -> ResultTable:
    """Compare models of the same rows by AIC and BIC, and test each against the one before it.

    Args:
        *fits: Two fits or more.
        test: `"chi2"` or `"F"`. The default is F where the dispersion is estimated. With smooths
            or random terms it is chi2, unless the tested terms vary only between a few groups.
        data: Held-out rows, on which the predictions are measured too. Loaded models may be given
            their training rows instead, which the tests need.

    Returns:
        A row for each model. Where a test is NaN, as it is if neither model contains the other,
        a column gives the `reason`.

    Example:
        >>> small = surefit.fit("income ~ age", "examples/anes96.csv")
        >>> large = surefit.fit("income ~ age + education", "examples/anes96.csv")
        >>> surefit.compare(small, large)[["aic", "statistic"]].round(1)
                                     aic  statistic
        income ~ age              6053.0        NaN
        income ~ age + education  5919.2      145.6
    """
    if len(fits) < 2 or not all(isinstance(each, Fit) for each in fits):
        raise FormulaError("compare takes two fits or more, as in compare(small, large).")
    with engine():
        data = as_source(data)
        pairs = [each._training_and_held_out(data) for each in fits]
        training, held_out = zip(*pairs, strict=True)
        if any(rows is not None for rows in held_out):
            # `data` may be new to one model and the training rows of another.
            measured = [
                own.whole if new is None else new
                for own, new in zip(training, held_out, strict=True)
            ]
            frame = compare_held_out([each._fitted for each in fits], training, measured, test)
        else:
            frame = compare_fits(training, test)
    warned = [(f"Model {k}", caution_texts(each._fitted)) for k, each in enumerate(fits, 1)]
    frame.attrs |= {"corner": "Model", "notes": [*frame.attrs.get("notes", ()), *of_each(warned)]}
    return ResultTable.of(frame, [path for each in fits for path in each._inputs(data)])


def table(
    *fits: Fit,
    style: Literal["journal", "economics"] = "journal",
    names: Sequence[str] | None = None,
    keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int | None = None,
    crude: bool = False,
    exponentiate: bool | None = None,
    level: float = 0.95,
    data: Any = None,
) -> ResultTable:
    """Set some models side by side, ready for a paper.

    Args:
        *fits: One fit or more.
        style: `"journal"` gives each estimate with its interval and p-value. `"economics"` sets it
            over its standard error, with stars.
        names: The columns' headings.
        keep: The coefficients, terms or variables to show, in order. By default, all of them.
        drop: Those to leave out.
        labels: Other words for some variables, terms or coefficients.
        digits: The decimals. By default, enough to show the errors.
        crude: Whether to add, before the others, each of the last model's variables fitted alone.
        exponentiate: Whether to give ratios. By default a journal's table does, where it can.
        level: The coverage of the intervals.
        data: The training rows, which a loaded model needs for `crude`.

    Returns:
        A table of texts, which prints as it is, and has `save` and the other exports.

    Example:
        >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
        >>> surefit.table(fit, crude=True).save("table.docx")
    """
    if not (fits and all(isinstance(each, Fit) for each in fits)):
        raise FormulaError("table takes one fit or more, as in table(small, large).")
    if names is None:
        names = _default_names(len(fits), style, crude)
    if isinstance(names, str) or len(names) != len(fits):
        raise FormulaError(f"Give a list with one name for each of the {len(fits)} models.")
    kept = None if keep is None else names_of(keep)
    chosen = Style(style, kept, names_of(drop), labels or {}, digits, level, exponentiate)
    with engine():
        named_fits = zip(names, fits, strict=True)
        columns = [Column(str(name), [each._fitted], chosen) for name, each in named_fits]
        if crude:
            data = as_source(data)
            last = fits[-1]
            last._with_data(data)  # the rows must not have changed
            if alone := list(crude_fits(last._fitted, last._table(data))):
                columns.insert(0, Column("Crude", alone, chosen, is_crude=True))
        frame = side_by_side(columns, chosen)
    return ResultTable.of(frame, [path for each in fits for path in each._inputs(data)])


def _default_names(n_fits: int, style: str, crude: bool) -> list[str]:
    if crude and n_fits == 1:
        return ["Adjusted"]
    pattern = "Model {}" if style == "journal" else "({})"
    return [pattern.format(number) for number in range(1, n_fits + 1)]
