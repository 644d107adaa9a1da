"""`surefit table`."""

import glob
import json
import os
from typing import Annotated, Any

import typer

import surefit
from surefit.cli import choices, options
from surefit.cli.console import reporting
from surefit.engine.progress import progress

EXAMPLES = """\b
Examples:
  surefit table small.json large.json --output table.docx
  surefit table a.json b.json --style economics --keep union --label "union=Union member"
"""


def _names(meaning: str, metavar: str = "NAME") -> Any:
    return typer.Option(metavar=metavar, help=f"{meaning} Repeatable.")


def _matching(pattern: str) -> list[str]:
    """Expand a pattern such as *.json, which a shell on Windows leaves to the command."""
    full = os.path.expanduser(pattern)
    return [pattern] if os.path.exists(full) else sorted(glob.glob(full)) or [pattern]


def command(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Saved models.")],
    style: Annotated[
        str, typer.Option(metavar="journal|economics", help="The layout.")
    ] = "journal",
    name: Annotated[list[str] | None, _names("A model's heading.", "TEXT")] = None,
    keep: Annotated[list[str] | None, _names("Show this coefficient, term or variable.")] = None,
    drop: Annotated[list[str] | None, _names("Leave this out.")] = None,
    label: Annotated[list[str] | None, _names("Other words for it.", "NAME=TEXT")] = None,
    digits: Annotated[int | None, typer.Option(metavar="N", help="The decimals.")] = None,
    level: Annotated[float, typer.Option(metavar="SHARE", help="Intervals' coverage.")] = 0.95,
    crude: Annotated[
        str | None,
        typer.Option(metavar="DATA", help="Add crude estimates, from these training rows."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help=".docx, .xlsx, .csv, .md, .tex or .html."
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Set saved models side by side."""
    with reporting():
        with progress():
            table = surefit.table(
                *(surefit.load(path) for given in models for path in _matching(given)),
                style=options.word(style),
                names=name,
                keep=keep,
                drop=drop,
                labels=choices.assignments("--label", label),
                digits=digits,
                level=level,
                crude=crude is not None,
                data=crude,
            )
        if output:
            table.save(output)
        print(json.dumps(table.sheet().cells(""), indent=2) if as_json else table)
