"""Flags that several commands share, and the means of declaring flags in groups."""

import glob
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, get_args

import typer

import surefit
from surefit.errors import FormulaError
from surefit.wording import worded

if TYPE_CHECKING:
    from surefit.io.scan import Scan


def flag(metavar: str, meaning: str) -> Any:
    """Declare a flag that takes a value. It is named after its parameter."""
    return typer.Option(metavar=metavar, help=meaning)


def switch(name: str, meaning: str) -> Any:
    """Declare a flag that takes no value."""
    return typer.Option(name, help=meaning)


def word(text: str | None) -> Any:
    """Hand over a word as it was typed. The library checks it, and names the choices."""
    return text


def assignments(flag: str, given: list[str] | None) -> dict[str, str]:
    """Split each NAME=TEXT."""
    pairs = [text.partition("=") for text in given or ()]
    if not all(name and sign for name, sign, _ in pairs):
        raise FormulaError(f"{flag} takes a name, an equals sign and a value.")
    return {name.strip(): value.strip() for name, _, value in pairs}


def numbers(flag: str, text: str | None) -> list[float] | None:
    """Split some numbers that have commas between them."""
    try:
        return None if text is None else [float(x) for x in text.replace("，", ",").split(",")]
    except ValueError:
        raise FormulaError(
            f"{flag} takes numbers with commas between them, such as 12,24."
        ) from None


def decoded(formula: str) -> str:
    """Under an ASCII locale, Python hands over the bytes of a Chinese name undecoded."""
    return formula.encode(errors="surrogateescape").decode(errors="replace")


def records(frame: Any) -> list[dict[str, Any]]:
    """Each row's labels go under a key of their own, since a column may be called anything."""
    names = [name or "term" for name in frame.index.names]
    keys = frame.index.tolist() if len(names) > 1 else zip(frame.index.tolist())
    pairs = zip(keys, frame.to_dict("records"), strict=True)
    return [
        {"row": dict(zip(names, key, strict=True)), **{str(k): x for k, x in row.items()}}
        for key, row in pairs
    ]


def loaded(patterns: list[str]) -> Iterator[Any]:
    """Open some models. A shell on Windows leaves a pattern such as *.json to the command."""
    for pattern in patterns:
        full = os.path.expanduser(pattern)
        paths = [] if os.path.exists(full) else sorted(glob.glob(full))
        yield from map(surefit.load, paths or [pattern])


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a `NamedTuple` of flags as one parameter.

    typer sees each field as a parameter of its own. In `--help`, they are listed together under
    the tuple's docstring.
    """
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        group = parameter.annotation
        if not hasattr(group, "_fields"):
            parameters.append(parameter)
            continue
        groups[name] = group
        for field in inspect.signature(group).parameters.values():
            _, option = get_args(field.annotation)
            option.rich_help_panel = group.__doc__.removesuffix(".")
            parameters.append(field)

    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(*(values.pop(field) for field in group._fields))
        command(**values)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__doc__ = command.__doc__
    return run


Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A text, Excel, Parquet, Feather, Stata, SPSS or SAS file; a folder of Parquet; "
        "a quoted pattern such as 'data/*.csv'; or - for standard input.",
    ),
]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A file written by fit --save.")]
Models = Annotated[list[str], typer.Argument(metavar="MODEL...", help="Saved models.")]
Columns = Annotated[
    list[str] | None,
    typer.Argument(metavar="[COLUMN]...", help="By default, all but IDs, dates and free text."),
]
Json = Annotated[bool, switch("--json", "Print one JSON object.")]


Output = Annotated[
    str | None,
    typer.Option("--output", "-o", metavar="FILE", help=".docx, .xlsx, .csv, .md, .tex or .html."),
]
Style = Annotated[str, flag("journal|economics", "The layout.")]
Notes = Annotated[list[str] | None, flag("TEXT", "A note of your own. Repeatable.")]
Digits = Annotated[int | None, flag("N", "The decimals.")]


class WordFlags(NamedTuple):
    """Words."""

    language: Annotated[str | None, flag("en|zh", "Of tables, pictures and the report.")] = None
    label: Annotated[
        list[str] | None,
        flag("NAME=TEXT", "For a variable, or a level such as sex[1]. Repeatable."),
    ] = None

    def in_force(self) -> AbstractContextManager[None]:
        return worded(word(self.language), assignments("--label", self.label))


class ScaleFlags(NamedTuple):
    """A scorecard's points."""

    base_score: Annotated[float | None, flag("POINTS", "The score at --base-odds (600).")] = None
    base_odds: Annotated[float | None, flag("ODDS", "The odds against the event (50).")] = None
    double_odds: Annotated[float | None, flag("POINTS", "These double the odds (20).")] = None
    whole_points: Annotated[bool, switch("--whole-points", "Round each term's points.")] = False

    @property
    def given(self) -> Any:
        """Those that were typed."""
        return {name: x for name, x in self._asdict().items() if x is not None and x is not False}


def one_model(model: Any, what: str) -> "surefit.Fit":
    """Refuse a set of models or a premium."""
    if not isinstance(model, surefit.Fit):
        raise FormulaError(f"{what} is for a single model, and not for a set or a premium.")
    return model


class ReadingFlags(NamedTuple):
    """Reading the data."""

    encoding: Annotated[str | None, flag("NAME", "Such as gbk; else detected.")] = None
    separator: Annotated[
        str | None, flag("CHAR", "One character, tab or space; else detected.")
    ] = None
    decimal: Annotated[str | None, flag(".|,", "The decimal mark; else detected.")] = None
    sheet: Annotated[str | None, flag("NAME", "A sheet's name or number.")] = None
    missing: Annotated[
        list[str] | None, flag("TEXT", "Also means a missing value. Repeatable.")
    ] = None
    keep: Annotated[list[str] | None, flag("TEXT", "Is a level, such as NA. Repeatable.")] = None
    header: Annotated[
        str | None, flag("N|yes|no", "The line of the names, or whether there is one.")
    ] = None
    first_row: Annotated[int | None, flag("N", "The line at which the data begins.")] = None

    def scan(self, path: str) -> "Scan":
        """Name a file, to be read as these flags say."""
        return surefit.scan(
            path,
            encoding=self.encoding,
            separator=self.separator,
            decimal=word(self.decimal),
            sheet=self.sheet,
            missing=self.missing or (),
            keep=self.keep or (),
            header=word(self.header),
            first_row=self.first_row,
        )
