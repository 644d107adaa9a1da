"""The files of Stata, SPSS and SAS, which pyreadstat reads. Their missing codes come as NaN."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from surefit.io.columns import ValueLabels
from surefit.io.files import FileTable, Piece, in_pieces
from surefit.io.scan import Scan


class StatisticalFile(FileTable):
    """The columns that are used are read whole."""

    def __init__(self, scan: Scan, kind: str) -> None:
        super().__init__(scan)
        self.kind, self.options = kind, dict[str, Any](encoding=scan.encoding)
        # SAS keeps value labels in a catalog of their own.
        catalogs = scan.path.with_suffix(".sas7bcat"), scan.path.with_name("formats.sas7bcat")
        _, metadata = self._read(metadataonly=True)
        self.name_columns(metadata.column_names)
        labels = metadata.column_names_to_labels.items()
        self.titles = {name: label.strip() for name, label in labels if label and label.strip()}
        self.labels_by_code = metadata.variable_value_labels
        self.stored_types = metadata.readstat_variable_types
        if kind == "sas7bdat" and (catalog := next((x for x in catalogs if x.is_file()), None)):
            formats = self._read("sas7bcat", catalog)[1].value_labels
            used = metadata.variable_to_label.items()
            self.labels_by_code = {name: formats[x] for name, x in used if x in formats}

    def _read(self, kind: str = "", path: Any = None, **options: Any) -> Any:
        import pyreadstat

        read = getattr(pyreadstat, f"read_{kind or self.kind}")
        with self.reading(pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError):
            return read(str(path or self.scan.path), **self.options, **options)

    def memory(self, columns: int) -> float:
        return 0.0

    def stored_pieces(self, columns: Sequence[int], cells: int) -> Iterator[Piece]:
        names = [self.names[j] for j in columns]
        frame, _ = self._read(usecols=names)
        for name in names:  # pyreadstat widens Stata's float, whose 0.1 is then 0.100000001
            if self.stored_types[name] == "float" and frame[name].dtype == "float64":
                frame[name] = frame[name].astype("float32")
        for name in self.labels_by_code.keys() & names:
            codes = frame[name].dropna().unique().tolist()
            self.value_labels[name] = ValueLabels.of(
                self.labels_by_code[name], codes, self.scan.missing
            )
        with self.reading():
            arrays = [pa.array(frame[name], from_pandas=True) for name in names]
        return in_pieces(arrays, self.batch_rows(cells, len(names)))
