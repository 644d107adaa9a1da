"""What every command shares: progress, error messages and exit statuses."""

import io
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

import typer

from surefit.errors import ON_COMMAND_LINE, ConvergenceError, SeparationError, SurefitError, quote

PATIENCE = 0.7
"""Seconds of work before progress is shown."""


@contextmanager
def reporting() -> Iterator[None]:
    """Word errors with flags, and print them without a traceback."""
    from surefit.present.text import printable

    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that lacks a character must not crash
        sys.stdout.reconfigure(errors="backslashreplace")
    token = ON_COMMAND_LINE.set(True)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                f"surefit: {message}", file=sys.stderr
            )
            yield
            sys.stdout.flush()
    except SurefitError as error:
        print(f"surefit: {printable(str(error))}", file=sys.stderr)
        raise typer.Exit(
            3 if isinstance(error, SeparationError | ConvergenceError) else 2
        ) from None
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
    finally:
        ON_COMMAND_LINE.reset(token)


def exact_stdout() -> TextIO:
    """Return standard output for text that a program will read: UTF-8, with line ends untouched."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    return sys.stdout


@contextmanager
def progress() -> Iterator[None]:
    """Show what long work is doing, on stderr, if that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    from surefit.runners.progress import listening

    status = Console(stderr=True).status("Starting")
    timer = threading.Timer(PATIENCE, status.start)
    timer.start()
    try:
        with listening(lambda stage: status.update(Text(stage))):
            yield
    finally:
        timer.cancel()
        timer.join()
        status.stop()
