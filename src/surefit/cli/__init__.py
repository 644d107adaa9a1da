"""The `surefit` command."""

import gc
from typing import Annotated

import typer

import surefit
from surefit.cli import (
    describe,
    drift,
    fit,
    impute,
    kaplan_meier,
    pool,
    predict,
    premium,
    sql,
    summarize,
    table,
)
from surefit.cli.console import Command

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for module in (
    describe,
    summarize,
    kaplan_meier,
    impute,
    fit,
    pool,
    premium,
    predict,
    drift,
    sql,
    table,
):
    name = module.__name__.rpartition(".")[2].replace("_", "-")
    app.command(name, cls=Command, epilog=module.EXAMPLES, no_args_is_help=True)(module.command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"surefit {surefit.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Linear, logistic and generalized linear models: the exact answer, or an error that says why.

    \b
    Examples:
      surefit describe exams.csv
      surefit fit exams.csv "admitted ~ exam1 + exam2" --family binomial --save model.json
      surefit predict model.json new.csv --output scored.csv

    The exit status is 2 for bad input, and 3 when no estimate exists or none was reached.
    """


def main() -> None:
    """Run the command."""
    # The imports make millions of objects that live on. Searching them for cycles, then and at
    # exit, would take a fifth of a short run.
    gc.set_threshold(200_000)
    try:
        # On Windows, typer would expand every word that has a * or a ~, even in quotes.
        app(prog_name="surefit", windows_expand_args=False)
    finally:
        gc.freeze()
