"""The frames and series that a fit returns. They print safely, and never replace an input."""

import functools
import os
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import pandas as pd

from surefit.arrays import Floats
from surefit.outputs import refuse_input
from surefit.results.text import printable

_FORMATS = "csv excel feather hdf html json latex markdown orc parquet pickle stata string xml"
_PATH_KEYWORDS = {"buf", "excel_writer", "path", "path_or_buf", "path_or_buffer"}


def _escaped(value: Any) -> Any:
    return printable(value) if isinstance(value, str) else value


class ResultTable(pd.DataFrame):
    """A DataFrame that knows the files from which it was computed."""

    _metadata: ClassVar = ["inputs"]
    inputs: tuple[str, ...] = ()

    @classmethod
    def of(cls, frame: pd.DataFrame, inputs: Iterable[str]) -> Self:
        table = cls(frame)
        table.attrs, table.inputs = frame.attrs, tuple(inputs)
        return table

    @property
    def _constructor(self) -> Any:
        return ResultTable

    def _printable(self) -> pd.DataFrame:
        frame = pd.DataFrame(self).rename(columns=_escaped)
        if not pd.api.types.is_numeric_dtype(frame.index):
            frame = frame.rename(index=_escaped)
        for j, kind in enumerate(frame.dtypes):
            if pd.api.types.is_string_dtype(kind):
                frame.isetitem(j, frame.iloc[:, j].map(_escaped).array)
        return frame

    def __repr__(self) -> str:
        return repr(self._printable())

    def _repr_html_(self) -> Any:
        return self._printable()._repr_html_()  # type: ignore[operator]


def _guarded(write: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(write)
    def method(self: ResultTable, *arguments: Any, **options: Any) -> Any:
        for target in (*arguments[:1], *(options[key] for key in _PATH_KEYWORDS & options.keys())):
            if isinstance(target, str | os.PathLike):
                refuse_input(target, self.inputs)
        plain = self._printable() if write.__name__ == "to_string" else pd.DataFrame(self)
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
