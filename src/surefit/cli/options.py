"""Flags that several commands share."""

from typing import Annotated

import typer

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A CSV, TSV, text, gzip, Parquet or xlsx file; a quoted pattern such as 'data/*.csv'; "
        "or - for standard input.",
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
