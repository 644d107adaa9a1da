"""`surefit sql`."""

import sys
from typing import Annotated

import typer

import surefit
from surefit.cli import options
from surefit.cli.console import exact_stdout, reporting

EXAMPLES = """\b
Example:
  psql -c "SELECT id, $(surefit sql model.json --dialect postgres) AS risk FROM customers"
"""


def command(
    model: options.Model,
    dialect: Annotated[
        str, typer.Option(metavar="NAME", help="duckdb, postgres or sqlite.")
    ] = "duckdb",
    unseen: Annotated[str, typer.Option(metavar="nan|reference", help="For a new level.")] = "nan",
    exposure: Annotated[
        float | None, typer.Option(metavar="NUMBER", help="In place of that column: 1 gives rates.")
    ] = None,
) -> None:
    """Print a saved model as one SQL expression."""
    with reporting():
        from surefit.results.text import printable

        fit = surefit.load(model)
        sql = fit.to_sql(options.word(dialect), unseen=options.word(unseen), exposure=exposure)
        shown = "\n".join(map(printable, sql.split("\n"))) if sys.stdout.isatty() else sql
        print(shown, file=exact_stdout())
