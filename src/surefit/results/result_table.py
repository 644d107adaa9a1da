"""The frames and series that a fit returns. They print safely, and never replace an input."""

import functools
import os
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import pandas as pd

from surefit.arrays import Floats
from surefit.errors import FormulaError
from surefit.outputs import refuse_input, writing
from surefit.results import markup, office, workbook
from surefit.results.layout import own_sheet, sheet_of
from surefit.results.sheet import Sheet
from surefit.results.tables import inert
from surefit.results.text import printable
from surefit.wording import language, worded

_FORMATS = "feather hdf json orc parquet pickle stata string xml"
_ENDINGS = {
    ".csv": "csv",
    ".md": "markdown",
    ".tex": "latex",
    ".html": "html",
    ".docx": "word",
    ".xlsx": "excel",
}
_PATH_KEYWORDS = {"buf", "excel_writer", "path", "path_or_buf", "path_or_buffer"}


def _escaped(value: Any) -> Any:
    return printable(value) if isinstance(value, str) else value


class ResultTable(pd.DataFrame):
    """A DataFrame whose exports are laid out for a reader, and never replace an input file.

    With any option of pandas' own, an export is the one that pandas makes.

    Example:
        >>> fit = surefit.fit("income ~ age + party", "examples/anes96.csv")
        >>> fit.anova().save("tests.docx")
    """

    _metadata: ClassVar = ["inputs"]
    inputs: tuple[str, ...] = ()

    @classmethod
    def of(cls, frame: pd.DataFrame, inputs: Iterable[str]) -> Self:
        table = cls(frame)
        table.attrs, table.inputs = {"language": language()} | frame.attrs, tuple(inputs)
        return table

    @property
    def _constructor(self) -> Any:
        return ResultTable

    def _with_texts(self, change: Callable[[str], str]) -> pd.DataFrame:
        def changed(value: Any) -> Any:
            return change(value) if isinstance(value, str) else value

        frame = pd.DataFrame(self).rename(columns=changed)
        if not pd.api.types.is_numeric_dtype(frame.index):
            frame = frame.rename(index=changed)
        frame = frame.rename_axis(index=[*map(changed, frame.index.names)])
        for j, kind in enumerate(frame.dtypes):
            if pd.api.types.is_string_dtype(kind):
                frame.isetitem(j, frame.iloc[:, j].map(changed).array)
        return frame

    def __repr__(self) -> str:
        return str(own_sheet(self) or repr(self._with_texts(printable)))

    def _repr_html_(self) -> Any:
        if own_sheet(self):
            return self.to_html()
        return self._with_texts(printable)._repr_html_()  # type: ignore[operator]

    def to_markdown(self, path: Any = None, **options: Any) -> Any:  # type: ignore[override]
        """Write a pipe table.

        Args:
            path: A file to write, if any.
            **options: Those of pandas.

        Returns:
            The text, or None if it was written to a file.

        Example:
            >>> fit = surefit.fit("income ~ age + party", "examples/anes96.csv")
            >>> fit.table().to_markdown("t.md")
        """
        if options:
            return _guarded(pd.DataFrame.to_markdown)(self, *filter(None, [path]), **options)
        return self._deliver(markup.markdown_table(self.sheet()), path)

    def to_latex(self, path: Any = None, **options: Any) -> Any:  # type: ignore[override]
        """Write a table for LaTeX and its booktabs package.

        Args:
            path: A file to write, if any.
            **options: Those of pandas.

        Returns:
            The text, or None if it was written to a file.

        Example:
            >>> fit = surefit.fit("income ~ age + party", "examples/anes96.csv")
            >>> fit.table().to_latex("t.tex")
        """
        if options:
            return _guarded(pd.DataFrame.to_latex)(self, *filter(None, [path]), **options)
        return self._deliver(markup.latex_table(self.sheet()), path)

    def to_html(self, path: Any = None, **options: Any) -> Any:  # type: ignore[override]
        """Write an HTML table.

        Args:
            path: A file to write, if any.
            **options: Those of pandas.

        Returns:
            The text, or None if it was written to a file.

        Example:
            >>> fit = surefit.fit("income ~ age + party", "examples/anes96.csv")
            >>> fit.table().to_html("t.html")
        """
        if options:
            return _guarded(pd.DataFrame.to_html)(self, *filter(None, [path]), **options)
        return self._deliver(markup.html_table(self.sheet()) + "\n", path)

    def to_word(self, path: str | os.PathLike[str]) -> None:
        """Write a Word document.

        Args:
            path: The file.

        Example:
            >>> fit = surefit.fit("income ~ age + party", "examples/anes96.csv")
            >>> fit.table().to_word("t.docx")
        """
        with writing(path, self.inputs) as draft:
            office.write_word(self.sheet(), draft)

    def to_excel(self, path: Any = None, **options: Any) -> None:  # type: ignore[override, misc]
        """Write an Excel workbook, in which numbers keep all their digits.

        Args:
            path: The file.
            **options: Those of pandas.

        Example:
            >>> fit = surefit.fit("income ~ age + party", "examples/anes96.csv")
            >>> fit.table().to_excel("t.xlsx")
        """
        if options or not isinstance(path, str | os.PathLike):
            arguments = () if path is None else (path,)
            _guarded(pd.DataFrame.to_excel)(self._inert(), *arguments, **options)
            return
        with writing(path, self.inputs) as draft, office.workbook(self.sheet(), draft) as pages:
            if (plan := self.attrs.get("plan")) and workbook.suits(plan, self):
                with worded(self.attrs.get("language")):
                    workbook.add_tariff(pages, self)

    def to_csv(self, *arguments: Any, **options: Any) -> Any:
        """Write the frame as pandas does. Text that a spreadsheet would run gets an apostrophe."""
        if not self.attrs.get("has_index", True):
            options.setdefault("index", False)
        return _guarded(pd.DataFrame.to_csv)(self._inert(), *arguments, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write .docx, .xlsx, .md, .tex, .html or .csv, by the file's ending.

        Args:
            path: The file.

        Example:
            >>> fit = surefit.fit("income ~ age + party", "examples/anes96.csv")
            >>> fit.table().save("t.csv")
        """
        if (kind := format_of(path)) in ("word", "excel"):
            getattr(self, f"to_{kind}")(path)
            return
        text = getattr(self, f"to_{kind}")()
        # The byte-order mark tells Excel, or a browser, that the file is UTF-8.
        is_marked = not text.isascii() and kind in ("csv", "html")
        self._deliver("\ufeff" + text if is_marked else text, path)

    def sheet(self) -> Sheet:
        """Lay it out for a reader."""
        return sheet_of(self)

    def _deliver(self, text: str, path: Any) -> str | None:
        if path is None:
            return text
        if not isinstance(path, str | os.PathLike):
            path.write(text)
            return None
        with writing(path, self.inputs) as draft:
            draft.write_text(text, encoding="utf-8", newline="")
        return None

    def _inert(self) -> "ResultTable":
        frame = self._with_texts(inert)
        if self.attrs.get("has_terms") and frame.index.nlevels == 1:
            frame = frame.rename_axis("term")
        return ResultTable.of(frame, self.inputs)


def format_of(path: str | os.PathLike[str]) -> str:
    """Name the kind of file that has this ending."""
    if (ending := os.path.splitext(path)[1].lower()) not in _ENDINGS:
        raise FormulaError("A table's file must end in .docx, .xlsx, .csv, .md, .tex or .html.")
    return _ENDINGS[ending]


def _guarded(write: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(write)
    def method(self: ResultTable, *arguments: Any, **options: Any) -> Any:
        for target in (*arguments[:1], *(options[key] for key in _PATH_KEYWORDS & options.keys())):
            if isinstance(target, str | os.PathLike):
                refuse_input(target, self.inputs)
        plain = self._with_texts(printable) if write.__name__ == "to_string" else pd.DataFrame(self)
        return write(plain, *arguments, **options)

    return method


for _name in (f"to_{name}" for name in _FORMATS.split()):
    setattr(ResultTable, _name, _guarded(getattr(pd.DataFrame, _name)))


class _EscapedSeries(pd.Series):
    @property
    def _constructor(self) -> Any:
        return _EscapedSeries

    def to_string(self, *arguments: Any, **options: Any) -> Any:
        return pd.Series(self).rename(index=_escaped).to_string(*arguments, **options)


def named_series(values: Floats, names: list[str], name: str) -> "pd.Series[float]":
    """Return a plain Series, unless some name needs escaping when it is printed."""
    kind = pd.Series if "".join(names).isprintable() else _EscapedSeries
    return kind(values, names, name=name, copy=True)
