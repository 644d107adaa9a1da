"""The pieces of SQL that differ between databases: names, text, numbers and subqueries."""

import itertools
import json
import math
import re
import sqlite3
import struct
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, TypeAlias

from surefit.errors import DataError, FormulaError, choose, quote

Operand: TypeAlias = str | float
"""Some SQL that is safe to use as an operand, or a constant."""

DIALECTS = ("duckdb", "postgres", "sqlite")
LONGEST = 50_000_000
REPEATED = 2000
"""SQL of more characters than this is given a name, and not written out for each use."""

LISTED = 100
"""Up to this many keys, a lookup tries each in turn."""
FEW_BRANCHES = 3
"""DuckDB computes a CASE's key again for each branch, so past this many the key is named."""

POSTGRES_NAME = 63
"""PostgreSQL cuts a name down to this many bytes."""

_UNWRITTEN = r"\\\x01-\x1f\x7f-\x9f"
"""Backslashes and control characters, which are never written as they are."""
_SPACES = [code for code in range(0x3001) if chr(code).isspace()]
_SPACE_PATTERN = r"[\t-\r\x1c-\x1f\x85\pZ]"
_SPACE_IN_HEX = "(0[9a-d]|1[c-f]|20|c285|e19a80|e2808[0-9a]|e280a[89f]|e2819f|e38080)"
"""The same as a pattern for DuckDB, and as one for their UTF-8 without the non-breaking space."""
_FLOATS = {"duckdb": "DOUBLE", "postgres": "FLOAT8", "sqlite": "REAL"}

_IS_UTF8 = r"LENGTH(E'\xf0\xa1\xa1\xa1') = 1"
"""Bytes that are valid in every PostgreSQL database, and are one character only in UTF-8.

Unlike asking for the encoding, this is a constant. So the planner drops the branch that is not
taken, which might not run in that database, or not be allowed in a generated column.
"""
_UNICODE = "CASE GETDATABASEENCODING() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END"
"""What to convert text to. SQL_ASCII holds any bytes, and they need not be valid UTF-8."""


class Dialect:
    """Every method takes and returns SQL that is safe to use as an operand."""

    def __init__(self, name: str, columns: Sequence[str] = ()) -> None:
        """The expression will read these `columns`."""
        self.name = choose("dialect", "postgres" if name == "postgresql" else name, DIALECTS)
        self.duckdb = self.name == "duckdb"
        self.sqlite = self.name == "sqlite"
        self.postgres = self.name == "postgres"
        self.columns = columns
        self.require_distinct(columns)
        taken = {column.lower() for column in columns}
        self._aliases = (alias for k in itertools.count(1) if (alias := f"_{k}") not in taken)

    def require_distinct(self, names: Sequence[str]) -> None:
        """Refuse names that the database would take for the same."""
        seen: dict[bytes, str] = {}
        for name in names:
            raw = name.encode(errors="replace")
            twin = seen.setdefault(raw[:POSTGRES_NAME] if self.postgres else raw.lower(), name)
            if twin != name:
                how = (
                    f"reads only the first {POSTGRES_NAME} bytes"
                    if self.postgres
                    else "ignores the case"
                )
                raise DataError(
                    f"{self.name} {how} of a name, so it cannot tell {quote(twin)} from "
                    f"{quote(name)}. Rename one, and fit again.",
                    [twin, name],
                )

    def require_runnable(self, sql: str) -> None:
        """Refuse an expression that is past SQLite's limits, which only SQLite knows."""
        if not self.sqlite:
            return
        row = ", ".join(f"0 AS {self.identifier(name)}" for name in self.columns) or "0"
        try:
            with closing(sqlite3.connect(":memory:")) as connection:
                connection.execute(f"EXPLAIN SELECT {sql} FROM (SELECT {row})")
        except sqlite3.DatabaseError as error:
            if "no such function" not in str(error):  # the one here may lack the mathematical ones
                raise FormulaError(
                    f"SQLite cannot run this model: {error}. Simplify the formula, or use another "
                    "dialect."
                ) from None

    def identifier(self, name: str) -> str:
        # SQLite would take a double-quoted name that does not exist for a string.
        mark = "`" if self.sqlite else '"'
        if "\0" in name:
            raise DataError(f"SQL cannot name the column {quote(name)}. Rename it.", [name])
        return mark + name.replace(mark, mark * 2) + mark

    def alias(self, name: str) -> str:
        """Name a column of the result."""
        if self.postgres and len(name.encode(errors="replace")) > POSTGRES_NAME:
            raise DataError(
                f"PostgreSQL would cut the name {quote(name)} down to {POSTGRES_NAME} bytes. "
                "Shorten that class's label or that column's name, and fit again."
            )
        return self.identifier(name)

    def text(self, value: str) -> str:
        """Write a string. Backslashes and control characters go by code, whatever the settings."""
        accents = _loose_accents(value) if self.postgres else ""
        runs = f"|[{accents}]+" if accents else ""
        parts = re.split(f"([{_UNWRITTEN}]{runs})", _storable(value))
        pieces = [
            self._by_code(part) if k % 2 else "'" + part.replace("'", "''") + "'"
            for k, part in enumerate(parts)
        ]
        return self.join("||", pieces)

    def _by_code(self, text: str) -> str:
        """Write some controls, or some loose accents. Past ASCII, codes depend on the encoding."""
        by_code = self._characters(list(map(ord, text)))
        if text.isascii() or not self.postgres:
            return by_code
        converted = _from_hex(f"'{text.encode().hex()}'", "'UTF8'")
        if not text.isprintable():
            return self.when(_IS_UTF8, by_code, converted)
        # Where loose accents cannot be stored, this spelling need only match nothing.
        holds_any_bytes = "GETDATABASEENCODING() = 'SQL_ASCII'"
        return self.case([(_IS_UTF8, by_code), (holds_any_bytes, converted)], "CHR(127)")

    def _characters(self, codes: list[int]) -> str:
        if self.sqlite:
            return f"CHAR({', '.join(map(str, codes))})"
        return " || ".join(f"CHR({code})" for code in codes)

    def number(self, value: float) -> str:
        """Write a float. With an exponent, it is never taken for an integer or a short decimal."""
        if math.isinf(value):
            sign = "-" if value < 0 else ""
            return f"({sign}9e999)" if self.sqlite else self.real(f"'{sign}Infinity'")
        text = repr(abs(float(value)))
        text += "" if "e" in text else "e0"
        return f"(-{text})" if value < 0 else text

    def real(self, value: str) -> str:
        return f"CAST({value} AS {_FLOATS[self.name]})"

    def written(self, value: Operand) -> str:
        """Write a constant as a float, which PostgreSQL would otherwise take for a decimal."""
        if isinstance(value, str):
            return value
        return self.real(self.number(value)) if self.postgres else self.number(value)

    def numeric_column(self, name: str, boolean: bool) -> str:
        column = self.identifier(name)
        if self.sqlite:  # it would cast any text to 0
            return self.when(f"{column} = {self.real(column)}", self.real(column))
        value = self.real(f"CAST({column} AS INTEGER)" if boolean else column)
        return value if boolean else f"NULLIF({value}, 'NaN')"

    def number_in(self, text: str) -> str:
        """Read a text as a number, which is NULL unless the text is a plain one."""
        if self.duckdb:
            return f"TRY_CAST({text} AS DOUBLE)"
        test = f"{text} ~ '^-?[0-9]+([.][0-9]*)?$'"
        if self.sqlite:
            test = f"{text} GLOB '*[0-9]*' AND LTRIM({text}, '-') NOT GLOB '*[^0-9.]*'"
        return self.when(test, self.real(text))

    def text_column(self, name: str, trimmed: bool) -> str:
        """Read a column's text, perhaps trimmed as `predict` does it."""
        text = f"CAST({self.identifier(name)} AS TEXT)"
        if not trimmed:
            return text
        breakable = f"REPLACE({text}, {self._characters([160])}, ' ')"
        if self.duckdb:  # its TRIM of many characters is fifty times as slow
            return f"REGEXP_REPLACE({breakable}, '^{_SPACE_PATTERN}+|{_SPACE_PATTERN}+$', '', 'g')"
        tidy = f"TRIM({breakable}, {self._characters(_SPACES)})"
        return self.when(_IS_UTF8, tidy, _trimmed_as_bytes(text)) if self.postgres else tidy

    def when(self, test: str, then: str, otherwise: str | None = None) -> str:
        return self.case([(test, then)], otherwise)

    def case(self, branches: Sequence[tuple[str, str]], otherwise: str | None = None) -> str:
        listed = " ".join(f"WHEN {test} THEN {then}" for test, then in branches)
        return _limited(f"CASE {listed}{'' if otherwise is None else f' ELSE {otherwise}'} END")

    def literal(self, value: Any) -> str:
        """Write a text or a number."""
        return self.text(value) if isinstance(value, str) else self.number(value)

    def switch(self, key: str, table: Mapping[Any, str], otherwise: str | None = None) -> str:
        """Try each key of a table in turn. The entries may be any expressions."""
        branches = " ".join(f"WHEN {self.literal(k)} THEN {entry}" for k, entry in table.items())
        ending = "END" if otherwise is None else f"ELSE {otherwise} END"
        if self.duckdb and len(table) > FEW_BRANCHES:
            return self.let(key, lambda name: f"CASE {name} {branches} {ending}")
        return f"CASE {key} {branches} {ending}"

    def lookup(self, key: str, table: Mapping[Any, str]) -> str:
        """Find the entry for a key that is a text or a number. An unknown key gives NULL."""

        def halved(keys: Sequence[Any], key: str) -> str:
            if len(keys) <= 8:
                return self.switch(key, {k: table[k] for k in keys})
            middle = len(keys) // 2
            test = f"{key} < {self.literal(keys[middle])}"
            return self.when(test, halved(keys[:middle], key), halved(keys[middle:], key))

        if len(table) <= LISTED:
            return self.switch(key, table)
        if self.duckdb:
            entries = ", ".join(table.values())
            return _limited(f"([{entries}][{self._position(key, list(table))}])")
        if self.postgres and isinstance(next(iter(table)), str):
            # The order of texts depends on the database's encoding, so search by their positions.
            positions = json.dumps(
                {_storable(x): k for k, x in enumerate(table)}, ensure_ascii=False
            )
            key = f"CAST((SELECT CAST({self.text(positions)} AS JSONB)) ->> {key} AS INTEGER)"
            return self.lookup(key, dict(enumerate(table.values())))
        return self.let(key, partial(halved, sorted(table)))

    def is_among(self, key: str, known: Sequence[Any]) -> str:
        """Test that a key is one of some texts or numbers. A key that is NULL gives NULL."""

        def by_position(name: str) -> str:
            return self.when(f"{name} IS NOT NULL", f"{self._position(name, known)} IS NOT NULL")

        if self.duckdb:  # it would make IN a join, which returns the rows in another order
            return self.let(key, by_position)
        return f"({key} IN ({', '.join(map(self.literal, known))}))"

    def _position(self, key: str, names: Sequence[Any]) -> str:
        """In DuckDB, find a key among some names, counting from 1. A cast to an enum hashes it.

        An enum lists plain strings, so numbers and unprintable texts go by their bytes.
        """
        if not isinstance(names[0], str):  # adding zero turns -0 into 0
            key = f"HEX(CAST(CAST({self.real(key)} + 0e0 AS BIT) AS BLOB))"
            names = [struct.pack(">d", number + 0.0).hex().upper() for number in names]
        elif re.search(f"[{_UNWRITTEN}]", "".join(names)):
            key = f"HEX({key})"
            names = [name.encode().hex().upper() for name in names]
        code = f"ENUM_CODE(TRY_CAST({key} AS ENUM({', '.join(map(self.text, names))})))"
        return f"(CAST({code} AS BIGINT) + 1)"

    def flag(self, test: str) -> str:
        """Return 1, 0 or NULL as a number."""
        return self.real(f"CAST(({test}) AS INTEGER)")

    def join(self, operator: str, parts: Sequence[str], gap: str = " ") -> str:
        """Combine parts, in groups, because databases limit the depth of an expression."""
        while len(parts) > 40:
            parts = [self.join(operator, parts[k : k + 40], gap) for k in range(0, len(parts), 40)]
        return parts[0] if len(parts) == 1 else _limited(f"({f'{gap}{operator} '.join(parts)})")

    def lines(self, operator: str, parts: Sequence[str]) -> str:
        """Combine them with each on a line of its own."""
        first, *rest = parts
        return self.join(operator, [f"\n    {first}", *rest], "\n  ") + "\n"

    def extreme(self, largest: bool, *values: str) -> str:
        """Unlike the rest, this ignores NULL except in SQLite."""
        smallest_name, largest_name = ("MIN", "MAX") if self.sqlite else ("LEAST", "GREATEST")
        name = largest_name if largest else smallest_name
        return f"{name}({', '.join(values)})"

    def bounded(self, value: str, low: float | None, high: float | None = None) -> str:
        """Bring a value, written once, within limits. Only in DuckDB must it not be NULL."""
        for is_low, end in (True, low), (False, high):
            if end is not None and self.postgres:
                value = f"FLOAT8{'LARGER' if is_low else 'SMALLER'}({value}, {self.number(end)})"
            elif end is not None:
                value = self.extreme(is_low, value, self.number(end))
        return value

    def let(self, value: str, body: Callable[[str], str]) -> str:
        """Name a value that is needed many times."""
        name = next(self._aliases)
        if self.duckdb:  # it would make a subquery a join, which returns the rows in another order
            return _limited(f"([{body(name)} FOR {name} IN [{value}]][1])")
        table = next(self._aliases)
        # Without the offset, the database would write the value out again for each use.
        once = " OFFSET 0" if self.postgres else " LIMIT 1 OFFSET 0"
        return _limited(f"(SELECT {body(name)} FROM (SELECT {value} AS {name}{once}) AS {table})")

    def using(self, values: Sequence[Operand], body: Callable[..., str]) -> str:
        """Write something that repeats its operands, without doubling the text at every level."""
        texts = [self.written(value) for value in values]
        k = max(range(len(texts)), key=lambda k: len(texts[k]))
        if len(texts[k]) <= REPEATED:
            return body(*texts)
        return self.let(
            texts[k], lambda name: self.using([*texts[:k], name, *texts[k + 1 :]], body)
        )


def _storable(level: str) -> str:
    if "\0" in level:
        raise DataError(f"SQL cannot hold the level {quote(level)}. Clean the data and refit.")
    return level


def _loose_accents(text: str) -> str:
    """Return the accents, and parts of Korean syllables, that could be joined to their letters.

    A level is also matched in that spelling, which few encodings have.
    """
    loose = sorted(set(text) - set(unicodedata.normalize("NFC", text)))
    return "".join(x for x in loose if unicodedata.combining(x) or "\u1100" <= x <= "\u11ff")


def _trimmed_as_bytes(text: str) -> str:
    """In PostgreSQL, trim a text as UTF-8, since its own encoding may lack some of the spaces."""
    digits = f"ENCODE(CONVERT_TO({text}, {_UNICODE}), 'hex')"
    breakable = f"REGEXP_REPLACE({digits}, 'c2a0(?=(..)*$)', '20', 'g')"
    ends = f"^{_SPACE_IN_HEX}+|{_SPACE_IN_HEX}+$"
    return _from_hex(f"REGEXP_REPLACE({breakable}, '{ends}', '', 'g')", _UNICODE)


def _from_hex(digits: str, encoding: str) -> str:
    return f"CONVERT_FROM(DECODE({digits}, 'hex'), {encoding})"


def _limited(sql: str) -> str:
    if len(sql) > LONGEST:
        raise FormulaError(f"The SQL would have over {LONGEST:,} characters. Simplify the formula.")
    return sql
