"""What every command shares: progress, error messages and exit statuses."""

import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

import typer
from typer.core import TyperCommand

from surefit.errors import COMMAND_LINE, ConvergenceError, SeparationError, SurefitError, quote


class Command(TyperCommand):
    """A command that lists its flags in groups, and makes its words known as it runs.

    Messages use those words to name flags and to suggest a corrected command.
    """

    def format_options(self, context: Any, formatter: Any) -> None:
        # typer does this itself only through rich, which is slow to import.
        rows: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(context):
            default = "Arguments" if parameter.param_type_name == "argument" else "Options"
            heading = getattr(parameter, "rich_help_panel", None) or default
            if row := parameter.get_help_record(context):
                rows.setdefault(heading, []).append(row)
        for heading, group in rows.items():
            with formatter.section(heading):
                formatter.write_dl(group)

    def parse_args(self, context: Any, words: list[str]) -> list[str]:
        self.words = ["surefit", str(self.name), *words]
        if self.name == "fit" and ("--robust" in words or words[2:3] == ["robust"]):
            from surefit.formula.dialects import robust_errors

            with self._running():
                context.fail(robust_errors())
        return super().parse_args(context, words)

    def invoke(self, context: Any) -> Any:
        with self._running():
            return super().invoke(context)

    @contextmanager
    def _running(self) -> Iterator[None]:
        token = COMMAND_LINE.set(self.words)
        try:
            yield
        finally:
            COMMAND_LINE.reset(token)


@contextmanager
def reporting() -> Iterator[None]:
    """Print errors without a traceback."""
    from surefit.results.text import printable

    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that lacks a character must not crash
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                f"surefit: {message}", file=sys.stderr
            )
            yield
            sys.stdout.flush()
    except SurefitError as error:
        message = "\n".join(map(printable, str(error).split("\n")))
        print(f"surefit: {message}", file=sys.stderr)
        status = 3 if isinstance(error, SeparationError | ConvergenceError) else 2
        raise typer.Exit(status) from None
    except MemoryError:
        print("surefit: Out of memory. Use fewer rows, terms or levels.", file=sys.stderr)
        raise typer.Exit(2) from None
    except BrokenPipeError:
        raise  # the reader has had enough, as `head` does, and typer ends quietly
    except OSError as error:
        where = f" {quote(error.filename, 200)}" if error.filename else ""
        print(f"surefit: Cannot write{where}: {error.strerror or error}.", file=sys.stderr)
        with suppress(OSError):
            sys.stdout.close()  # or Python would try the rest again at exit, and complain
        raise typer.Exit(2) from None


def exact_stdout() -> TextIO:
    """Return standard output for text that a program will read: UTF-8, with line ends untouched."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    return sys.stdout
