"""`surefit sql`."""

import sys
from typing import Annotated

import surefit
from surefit.cli import options
from surefit.cli.console import exact_stdout, reporting
from surefit.cli.options import flag, word
from surefit.errors import FormulaError

EXAMPLES = """\b
Examples:
  psql -c "SELECT id, $(surefit sql model.json --dialect postgres) AS risk FROM customers"
  surefit sql scorecard.json --kind reasons --table applicants --key id
"""


@options.with_flag_groups
def command(
    model: options.Model,
    *,
    dialect: Annotated[str, flag("NAME", "duckdb, postgres or sqlite.")] = "duckdb",
    unseen: Annotated[str, flag("nan|reference", "For a new level.")] = "nan",
    exposure: Annotated[
        float | None, flag("NUMBER", "In place of that column: 1 gives rates.")
    ] = None,
    kind: Annotated[str, flag("NAME", "mean, or for a query terms, points or reasons.")] = "mean",
    table: Annotated[str | None, flag("NAME", "What that query selects from.")] = None,
    key: Annotated[list[str] | None, flag("COLUMN", "Select this too. Repeatable.")] = None,
    top: Annotated[int, flag("N", "How many reasons.")] = 4,
    label: Annotated[list[str] | None, flag("NAME=TEXT", "A reason's words. Repeatable.")] = None,
    scale: options.ScaleFlags,
) -> None:
    """Print a saved model as one SQL expression, or a query that explains its predictions."""
    with reporting():
        from surefit.results.text import printable

        fit = surefit.load(model)
        if kind == "mean" and not (table or key or label or scale.given):
            sql = fit.to_sql(word(dialect), unseen=word(unseen), exposure=exposure)
        elif kind == "mean" or not table or exposure is not None:
            raise FormulaError(
                "A query needs --table with --kind terms, points or reasons, and no --exposure."
            )
        else:
            settings = {"keys": key, "top": top, "labels": options.assignments("--label", label)}
            sql = options.one_model(fit, f"--kind {kind}").to_query(
                word(kind), table, word(dialect), unseen=word(unseen), **settings | scale.given
            )
        shown = "\n".join(map(printable, sql.split("\n"))) if sys.stdout.isatty() else sql
        print(shown, file=exact_stdout())
