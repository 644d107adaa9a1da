"""The files of Stata, SPSS and SAS, which pyreadstat reads. Their missing codes come as NaN."""

import codecs
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from surefit.arrays import Floats
from surefit.errors import DataError, option
from surefit.io import stata
from surefit.io.columns import ValueLabels
from surefit.io.encodings import encoding_of
from surefit.io.files import FileTable, Piece, in_pieces
from surefit.io.scan import Scan

BYTES = "ISO-8859-1"
"""Read in this encoding, each character is a byte of the file, and Python can decode them."""

DAY = 86_400
_DAYS = re.compile(
    r"%t?d|%tdD_m_Y|%tdCCYY-NN-DD|([AEJS]?DATE|WEEKDAT[EX]|(MMDDYY|DDMMYY|YYMMDD)[BCDNPS]?"
    r"|(IS|E|B)8601DA)[\d.]*"
)
_MOMENTS = re.compile(r"%t[cC]|(DATETIME|YMDHMS|DTDATE|(DATE|MDY)AMPM|(IS|E|B)8601D[TN])[\d.]*")
_CLOCKS = re.compile(r"%tcHH:MM(:SS)?|(TOD|TIMEAMPM)[\d.]*")
_DURATIONS = re.compile(r"(D?TIME|HHMM|(IS|E|B)8601TM)[\d.]*")


class StatisticalFile(FileTable):
    """The columns that are used are read whole."""

    def __init__(self, scan: Scan, kind: str) -> None:
        super().__init__(scan)
        self.kind = kind
        is_cut = kind == "xport" and scan.path.stat().st_size % 80  # its records have 80 bytes
        if is_cut or (kind == "dta" and not stata.is_whole(scan.path)):
            raise DataError(f"Cannot read {scan.name}: it is cut short, or damaged.")
        declared = scan.encoding or self._declared_encoding()
        # A code page that the file declares is left to pyreadstat, which knows it by that name.
        self.as_bytes = kind != "por" and bool(scan.encoding or declared in (None, "UTF-8"))
        _, self.metadata = self._read(metadataonly=True)
        self.encoding = declared or encoding_of(self._texts()) or BYTES
        stored = self.metadata.column_names
        self.name_columns(list(map(self._decoded, stored)))
        labels = zip(self.names, self.metadata.column_labels, strict=False)
        self.titles = {
            name: title for name, x in labels if (title := self._decoded(x or "").strip())
        }
        self.labels_by_code = self.metadata.variable_value_labels
        # SAS keeps value labels in a catalog of their own.
        catalogs = scan.path.with_suffix(".sas7bcat"), scan.path.with_name("formats.sas7bcat")
        if kind == "sas7bdat" and (catalog := next((x for x in catalogs if x.is_file()), None)):
            formats = self._read("sas7bcat", catalog)[1].value_labels
            used = self.metadata.variable_to_label.items()
            self.labels_by_code = {name: formats[x] for name, x in used if x in formats}
        if not "".join(self.names).isascii() and not declared:
            self.hint = f" The file was read as {self.encoding}; {option('encoding')} changes that."

    def _declared_encoding(self) -> str | None:
        if self.kind in ("dta", "xport"):
            return "UTF-8" if stata.is_unicode(self.scan.path) else None
        if self.kind == "por":
            return "UTF-8"
        import pyreadstat

        read = getattr(pyreadstat, f"read_{self.kind}")
        try:
            return read(str(self.scan.path), metadataonly=True)[1].file_encoding
        except UnicodeDecodeError:  # a label that ends within a character
            return "UTF-8"
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, LookupError):
            return None  # reading it again will tell whether more than its text is damaged

    def _texts(self) -> Iterator[bytes]:
        """Yield the texts that are not ASCII, but none that Stata may have cut in a character."""

        def whole(texts: Any) -> Iterator[bytes]:
            raw = (x.encode(BYTES) for x in texts if isinstance(x, str) and not x.isascii())
            return (x for x in raw if len(x) not in (80, 244))

        yield from whole([*self.metadata.column_names, *self.metadata.column_labels])
        for labels in self.metadata.value_labels.values():
            yield from whole(labels.values())
        types = self.metadata.readstat_variable_types
        if names := [name for name, kind in types.items() if kind == "string"]:
            for _, column in self._read(usecols=names, disable_datetime_conversion=True)[0].items():
                yield from whole(column.unique())

    def _decoded(self, text: Any) -> Any:
        """A character that is cut off at the end is dropped, and a damaged one shows its bytes."""
        if not (self.as_bytes and isinstance(text, str)) or text.isascii():
            return text
        with self.reading():
            decoder = codecs.getincrementaldecoder(self.encoding)("backslashreplace")
            return decoder.decode(text.encode(BYTES))

    def _read(self, kind: str = "", path: Path | None = None, **options: Any) -> Any:
        import pyreadstat

        read = getattr(pyreadstat, f"read_{kind or self.kind}")
        options |= {"encoding": BYTES} if self.as_bytes else {}
        with self.reading(pyreadstat.ReadstatError, pyreadstat.PyreadstatError):
            return read(str(path or self.scan.path), **options)

    @cached_property
    def _missing_ranges(self) -> dict[str, Any]:
        """The codes that an SPSS file declares to be missing."""
        if self.kind != "sav":
            return {}
        return dict(self._read(metadataonly=True, user_missing=True)[1].missing_ranges)

    def memory(self, columns: int) -> float:
        return 0.0

    def stored_pieces(self, columns: Sequence[int], cells: int) -> Iterator[Piece]:
        stored = [self.metadata.column_names[j] for j in columns]
        with self.reading():
            frame, _ = self._read(usecols=stored, disable_datetime_conversion=True)
            arrays = [self._array(frame[name], name) for name in stored]
        for j, name, array in zip(columns, stored, arrays, strict=True):
            ranges = self._missing_ranges.get(name, ())
            if (name in self.labels_by_code or ranges) and not pa.types.is_temporal(array.type):
                pairs = self.labels_by_code.get(name, {}).items()
                labels = {self._decoded(code): self._decoded(label) for code, label in pairs}
                ends = [(x["lo"], x["hi"]) for x in ranges]
                declared = [x for x in labels if any(low <= x <= high for low, high in ends)]
                declared += [low for low, high in ends if low == high]
                codes = array.unique().drop_null().to_pylist() if labels else []
                self.value_labels[self.names[j]] = ValueLabels.of(
                    labels, codes, self.scan.missing, declared
                )
        return in_pieces(arrays, self.batch_rows(cells, len(stored)))

    def _array(self, column: Any, name: str) -> Any:
        kind = self.metadata.readstat_variable_types[name]
        if kind == "string":
            codes, distinct = column.factorize()
            texts = pa.array(map(self._decoded, distinct), pa.large_string())
            return texts.take(pa.array(codes, mask=codes < 0))
        form = self.metadata.original_variable_types.get(name) or ""
        if any(x.fullmatch(form) for x in (_DAYS, _MOMENTS, _CLOCKS, _DURATIONS)):
            values = column.to_numpy(np.float64, na_value=np.nan)
            return self._times(
                np.where(np.isin(values, self.style.missing_numbers), np.nan, values), form
            )
        # pyreadstat widens Stata's float, whose 0.1 would then be 0.100000001.
        return pa.array(column.astype("float32") if kind == "float" else column, from_pandas=True)

    def _times(self, values: Floats, form: str) -> Any:
        """pyreadstat would wrap durations at 24 hours, and fail at a code such as 99999999."""
        is_spss, is_day = self.kind in ("sav", "por"), _DAYS.fullmatch(form)
        unit = 1 if is_spss else DAY if is_day else 0.001 if self.kind == "dta" else 1
        with np.errstate(all="ignore"):
            seconds = values * unit % DAY if _CLOCKS.fullmatch(form) else values * unit
            spans = np.rint(seconds * 1e6).astype(np.int64).astype("m8[us]")
        moments = np.datetime64("1582-10-14" if is_spss else "1960-01-01") + spans
        # What lies outside the calendar can only be a code for a missing value.
        known = (
            (abs(seconds) < 1e12)
            & (moments >= np.datetime64("0001"))
            & (moments < np.datetime64("10000"))
        )
        if is_day or _MOMENTS.fullmatch(form):
            return pa.array(moments.astype("M8[D]") if is_day else moments, mask=~known)
        if ((seconds[known] >= 0) & (seconds[known] < DAY)).all():
            return pa.array(spans.astype(np.int64), pa.time64("us"), mask=~known)
        return pa.array(spans, mask=~known)
