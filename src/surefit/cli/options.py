"""Flags that several commands share."""

from typing import Annotated, Any

import typer

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A text, Excel, Parquet, Feather, Stata, SPSS or SAS file; a folder of Parquet; "
        "a quoted pattern such as 'data/*.csv'; or - for standard input.",
    ),
]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A file written by fit --save.")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="Such as gbk; else detected.")]
Separator = Annotated[
    str | None, typer.Option(metavar="CHAR", help="One character, tab or space; else detected.")
]
Decimal = Annotated[
    str | None, typer.Option(metavar=".|,", help="The decimal mark; else detected.")
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="A sheet's name or number.")]
Missing = Annotated[
    list[str] | None, typer.Option(metavar="TEXT", help="Also means a missing value. Repeatable.")
]


Keep = Annotated[
    list[str] | None, typer.Option(metavar="TEXT", help="Is a level, such as NA. Repeatable.")
]
Header = Annotated[
    str | None,
    typer.Option(metavar="yes|no", help="Whether there is a row of names; else detected."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def word(text: str | None) -> Any:
    """Hand over a word as it was typed. The library checks it, and names the choices."""
    return text
