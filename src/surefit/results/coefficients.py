"""The table of coefficients or ratios, and its export for a paper."""

import math
import os
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from surefit.arrays import Floats
from surefit.errors import FormulaError, option
from surefit.formula.syntax import Operation
from surefit.inference.distributions import wald_columns
from surefit.model.fitted import Fitted
from surefit.model_frame.spec import ModelSpec
from surefit.outputs import writing
from surefit.results import markup
from surefit.results.result_table import ResultTable
from surefit.results.tables import inert
from surefit.results.text import number, p_value

Bounds: TypeAlias = tuple[Floats, Floats] | None
"""Profile intervals, or None for Wald's."""

REFERENCE = " (reference)"
_NEEDED = ("estimate", "se", "lower", "upper", "p_value")


def ratio_name(spec: ModelSpec) -> str | None:
    """Say what an exponentiated coefficient is, if it is anything."""
    node = spec.response.node
    is_identity = spec.likelihood.link.name == "identity"
    if is_identity and isinstance(node, Operation) and node.operator == "log":
        return "Ratio of geometric means"
    return spec.likelihood.ratio_name


class CoefficientTable(ResultTable):
    """A DataFrame whose exports keep names as text, and are rounded for a paper (but for CSV)."""

    @property
    def _constructor(self) -> Any:
        def build(*arguments: Any, **options: Any) -> pd.DataFrame:
            # A selection of rows is still such a table. Anything else loses these exports.
            frame = pd.DataFrame(*arguments, **options)
            return (
                CoefficientTable(frame)
                if set(_NEEDED) <= set(frame.columns)
                else ResultTable(frame)
            )

        return build

    def cells(self) -> list[list[str]]:
        """Return the table as rounded text, with its heading."""
        ratio, level = self.attrs.get("ratio"), self.attrs.get("level", 0.95)
        numbers = self[["estimate", "se", "lower", "upper"]].to_numpy()
        digits = [_ratios(row) if ratio else _estimates(row) for row in numbers]
        kind = " (profile)" if self.attrs.get("method") == "profile" else ""
        rows = [
            [
                "Term",
                ratio or "Estimate",
                "Std. error",
                f"{100 * level:g}% interval{kind}",
                "p-value",
            ]
        ]
        for name, (estimate, se, lower, upper), p in zip(
            self.index, digits, self["p_value"], strict=True
        ):
            interval = "" if lower == upper == "NA" else f"{lower} to {upper}"
            rows.append(
                [
                    str(name),
                    estimate,
                    "" if se == "NA" else se,
                    interval,
                    "" if math.isnan(p) else p_value(p),
                ]
            )
        if self.attrs.get("bare"):
            return [row[:2] for row in rows]
        return [row[:2] + row[3:] for row in rows] if ratio else rows

    def to_csv(self, *arguments: Any, **options: Any) -> Any:
        """As in pandas, but a name that a spreadsheet would run gets an apostrophe."""
        safe = self.rename(index=lambda name: inert(str(name))).rename_axis("term")
        return ResultTable.of(safe, self.inputs).to_csv(*arguments, **options)

    def to_markdown(self, path: Any = None) -> Any:  # type: ignore[override]
        """Write a pipe table.

        Args:
            path: A file to write, if any.

        Returns:
            The text, or None if it was written to a file.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.table().to_markdown().splitlines()[0]
            '| Term | Estimate | Std. error | 95% interval | p-value |'
        """
        return _deliver(markup.markdown_table(self.cells()), path, self)

    def to_latex(self, path: Any = None) -> Any:  # type: ignore[override]
        """Write a booktabs table.

        Args:
            path: A file to write, if any.

        Returns:
            The text, or None if it was written to a file.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.table().to_latex("table.tex")
        """
        return _deliver(markup.latex_table(self.cells()), path, self)

    def to_html(self, path: Any = None) -> Any:  # type: ignore[override]
        """Write an HTML table.

        Args:
            path: A file to write, if any.

        Returns:
            The text, or None if it was written to a file.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.table().to_html("table.html")
        """
        return _deliver(markup.html_table(self.cells()) + "\n", path, self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write .csv, .md, .tex or .html, by the file's ending.

        Args:
            path: The file.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.table().save("table.csv")
        """
        text = getattr(self, exporter(path))()
        # The byte-order mark tells Excel, or a browser, that the file is UTF-8.
        marked = not text.isascii() and exporter(path) in ("to_csv", "to_html")
        _deliver(("\ufeff" if marked else "") + text, path, self)


def exporter(path: str | os.PathLike[str]) -> str:
    """Name the method that writes a file with this ending."""
    methods = {".csv": "to_csv", ".md": "to_markdown", ".tex": "to_latex", ".html": "to_html"}
    if (suffix := os.path.splitext(path)[1].lower()) not in methods:
        raise FormulaError("A table's file must end in .csv, .md, .tex or .html.")
    return methods[suffix]


def _deliver(text: str, path: Any, table: CoefficientTable) -> str | None:
    if path is None:
        return text
    with writing(path, table.inputs) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
    return None


def _estimates(row: Floats) -> list[str]:
    """Give an estimate and its bounds the decimals that show three digits of its error."""
    size = next((abs(x) for x in (row[1], row[0]) if 0 < abs(x) < math.inf), 1.0)
    decimals = max(2 - math.floor(math.log10(size)), 0)
    plain = decimals <= 7
    return [f"{x:z.{decimals}f}" if plain and abs(x) < 1e12 else number(x, 4) for x in row]


def _ratios(row: Floats) -> list[str]:
    """Give a ratio and its bounds two decimals, or more where they would all look like 1 or 0."""
    estimate, _, lower, upper = row
    sizes = [x for x in (lower, estimate) if x >= 1e-3] + [x for x in [upper - lower] if x >= 1e-10]
    decimals = max(2, 1 - math.floor(math.log10(min([*sizes, 1.0]))))
    return [f"{x:.{decimals}f}" if 1e-3 <= x < 1e5 else number(x, 3) for x in row]


def coefficient_table(
    fitted: Fitted, level: float, exponentiate: bool, bounds: Bounds
) -> CoefficientTable:
    """Build the table. `bounds` replace Wald's intervals."""
    model, spec = fitted.model, fitted.model.spec
    table = pd.DataFrame(
        wald_columns(model.coef, model.se, model.covariance.coefficient_df(), level), spec.names
    )
    if bounds:
        table["lower"], table["upper"] = bounds
    ratio = ratio_name(spec) if exponentiate else None
    if exponentiate and not ratio:
        raise FormulaError(
            f"Under the {spec.likelihood.link.name} link, {option('exponentiate')} would give no "
            "ratio. It is for the logit, log and cloglog links, and for log(y) as the response."
        )
    if ratio:
        table[["estimate", "lower", "upper"]] = np.exp(table[["estimate", "lower", "upper"]])
        table["se"] *= table["estimate"]
        table = _with_references(table, spec)
        if (spec.layout.signs < 0).any():  # a threshold is no ratio
            table = table.iloc[spec.likelihood.n_predictors :]
    result = CoefficientTable(table)
    result.attrs = {"ratio": ratio, "level": level, "method": "profile" if bounds else "wald"}
    result.attrs["bare"] = not fitted.has_errors
    return result


def _with_references(table: pd.DataFrame, spec: ModelSpec) -> pd.DataFrame:
    design, names = spec.design, list(table.index)
    starts = {span.start: span for span in design.spans}
    for j in reversed(range(len(names))):
        span = starts.get(int(spec.layout.columns[j]))
        if (
            span
            and len(span.piece) == 1
            and span.piece[0][1]
            and (factor := design.factors[span.piece[0][0]]).levels
        ):
            prefix = names[j].removesuffix(design.names[span.start])  # the class, if it has one
            names.insert(j, prefix + factor.name(factor.reference, False) + REFERENCE)
    full = table.reindex(names)
    full.loc[~full.index.isin(table.index), "estimate"] = 1.0
    return full
