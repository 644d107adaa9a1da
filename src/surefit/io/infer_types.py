"""Typing the columns of a table that comes in batches, by the rules that hold for a whole one.

Whether a text column holds numbers, and under which decimal mark, depends on all its rows. So each
batch first keeps its texts in coded form. The usual rules then judge the distinct texts of all the
batches, and only then is each batch converted.
"""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surefit import limits
from surefit.arrays import Flags, Integers, compact
from surefit.engine.parts import Parts, Whole
from surefit.errors import DataError, count, quote
from surefit.faults import Fault, or_fault
from surefit.io.batch import Batch
from surefit.io.columns import Column, Labels, Numbers, Role
from surefit.io.convert import as_text, column_or_text
from surefit.io.files import joined
from surefit.io.frames import MappingTable
from surefit.io.numbers import Style, parse_numbers, parse_plain
from surefit.io.sources import split
from surefit.io.table import Table
from surefit.io.text import Reader, Texts, as_levels_advice

PROBE = 1000
NUMBERS, TRUTHS, TEXT = "numbers", "true and false", "text"


def typed_parts(
    table: Table, roles: Mapping[str, Role], lazy_names: Collection[str]
) -> Parts[Table]:
    """Return the table whole, or else in parts whose columns are converted already."""
    if not (pieces := split(table, len(roles))):
        return Whole(table)
    roles = dict(roles)
    drafts = pieces.parts(list(roles), lazy_names, lambda batch: _drafted(batch, roles))
    if not any(drafts.heights):
        raise DataError("The data has no rows.")
    drafts = drafts.only(np.flatnonzero(drafts.heights).tolist())
    evidence = drafts.run(_evidence, range(len(drafts)))
    inferred_types = [
        found.fault or or_fault(_judge, found, name, role, drafts)
        for found, (name, role) in zip(evidence, roles.items(), strict=True)
    ]
    starts = [0, *itertools.accumulate(drafts.heights[:-1])]
    parts = drafts.map(lambda draft, start: _converted(draft, inferred_types, start), starts)
    return parts.whole() or parts


class _Plain(NamedTuple):
    """Many different numbers as programs write them. Only some of their texts are kept."""

    numbers: Numbers
    examples: Texts
    pointed: bool


def _drafted(batch: Batch, roles: dict[str, Role]) -> Batch:
    batch = replace(batch, marks=None)  # all the batches are judged together

    def draft(values: Any, name: str, role: Role) -> Column | Texts | _Plain:
        cells = column_or_text(values, name, role, batch)
        if isinstance(cells, Numbers) and cells.values.dtype.kind in "iu":
            return replace(cells, values=compact(cells.values))
        if isinstance(cells, Numbers | Labels):
            return cells
        varied = pc.count_distinct(cells[:PROBE]).as_py() > PROBE // 2
        as_typed = role.is_text or role is Role.LEVELS
        if varied and not as_typed and (plain := parse_plain(cells, batch.style)) is not None:
            zero = pc.and_(pc.starts_with(cells, "0"), pc.invert(pc.starts_with(cells, "0.")))
            examples = joined([cells[:PROBE], cells.filter(zero)[:PROBE]])
            return _Plain(
                Numbers(plain), Texts.of(examples), pc.any(pc.match_substring(cells, ".")).as_py()
            )
        return Texts.of(cells)

    return replace(
        batch, arrays=list(map(partial(or_fault, draft), batch.arrays, roles, roles.values()))
    )


@dataclass(frozen=True)
class _DistinctValues:
    """Distinct texts, how often each occurs, and the first batch that has it."""

    distinct: Any
    counts: Integers
    batches: Integers

    def __add__(self, later: "_DistinctValues") -> "_DistinctValues":
        both = Texts.of(pa.concat_arrays([self.distinct, later.distinct]))
        counts = np.bincount(both.codes, np.append(self.counts, later.counts)).astype(np.int64)
        new = both.codes[len(self.counts) :] >= len(self.counts)
        return _DistinctValues(
            both.distinct, counts, np.append(self.batches, later.batches[new])
        ).thin()

    def thin(self) -> "_DistinctValues":
        """Past as many as a design could use, keep only texts of a new shape, such as 9,999."""
        if len(self.counts) <= 2 * (most := limits.COLUMNS + 1):
            return self
        shapes = Texts.of(pc.replace_substring_regex(self.distinct, "[0-9]", "9")).codes
        zero = pc.starts_with(self.distinct, "0").to_numpy(zero_copy_only=False)
        firsts = np.sort(np.unique(2 * shapes + zero, return_index=True)[1])
        kept = np.union1d(np.arange(most), firsts[firsts >= most][:most])
        return _DistinctValues(self.distinct.take(kept), self.counts[kept], self.batches[kept])


@dataclass(frozen=True)
class _Evidence:
    """What some batches hold in one column."""

    texts: dict[Style, _DistinctValues]
    kinds: dict[str, str]
    """For columns that have a type, the first source with each."""
    looks: dict[str, set[str]]
    """For each source with a column of text, whether that has numbers, and other texts."""
    plain: str | None
    """A source whose texts were read as numbers at once."""
    pointed: bool = False
    """Whether any of those had a decimal point."""
    fault: Fault | None = None

    def __add__(self, later: "_Evidence") -> "_Evidence":
        def merged(ours: dict[Any, Any], theirs: dict[Any, Any], merge: Any) -> dict[Any, Any]:
            return ours | {k: merge(ours[k], x) if k in ours else x for k, x in theirs.items()}

        return _Evidence(
            merged(self.texts, later.texts, _DistinctValues.__add__),
            merged(self.kinds, later.kinds, lambda first, _: first),
            merged(self.looks, later.looks, set.union),
            later.plain if self.plain is None else self.plain,
            self.pointed or later.pointed,
            self.fault or later.fault,
        )


def _is_empty(column: Column) -> bool:
    return (flags := column.missing()) is not None and bool(flags.all())


def _kind(column: Column) -> str:
    if isinstance(column, Numbers):
        return TRUTHS if column.boolean else NUMBERS
    return TEXT if column.has_text else "numbered levels"


def _evidence(draft: Batch, number: int) -> tuple[_Evidence, ...]:
    def of(column: Column | Texts | _Plain | Fault) -> _Evidence:
        if isinstance(column, Fault):
            return _Evidence({}, {}, {}, None, fault=column)
        if isinstance(column, Numbers | Labels):
            kinds = {} if _is_empty(column) else {_kind(column): source}
            return _Evidence({}, kinds, {}, None)
        texts = column.examples if isinstance(column, _Plain) else column
        batches = np.full(len(texts.counts), number)
        values = _DistinctValues(
            texts.distinct.cast(pa.large_string()), texts.counts, batches
        ).thin()
        looks = {NUMBERS}
        if not isinstance(column, _Plain):
            parsed = parse_numbers(values.distinct[:PROBE], draft.style)
            found = {NUMBERS: parsed.numeric, TEXT: ~(parsed.numeric | parsed.missing)}
            looks = {look for look, flags in found.items() if flags.any()}
        plain = source if isinstance(column, _Plain) else None
        return _Evidence(
            {draft.style: values},
            {},
            {source: looks},
            plain,
            isinstance(column, _Plain) and column.pointed,
        )

    source = draft.source
    return tuple(map(of, draft.arrays))


class _ErrorLocator(MappingTable):
    """Stands for the whole table while its distinct texts are judged. A row is one such text."""

    def __init__(self, values: _DistinctValues, name: str, drafts: Parts[Batch]) -> None:
        super().__init__({})
        self.values, self.name, self.drafts = values, name, drafts

    def where(self, flags: Flags) -> str:
        k, name = int(np.argmax(flags)), self.name
        text = self.values.distinct[k].as_py()
        others = int(self.values.counts[flags].sum()) - 1

        def locate(draft: Batch) -> str:
            (column,) = draft.fetch([name])
            texts = column.examples if isinstance(column, _Plain) else column
            return draft.locate(int(np.argmax(texts.codes == texts.distinct.index(text).as_py())))

        first = self.drafts.only([int(self.values.batches[k])]).run(locate)
        return f"{first} (and {count(others, 'other row')})" if others else first


class _InferredType(NamedTuple):
    kind: str
    role: Role
    """How to read the texts, now that their kind is known."""
    styles: dict[Style, Style]
    """How to read the texts that came in each style."""
    ambiguity: str | None


def _judge(evidence: _Evidence, name: str, role: Role, drafts: Parts[Batch]) -> _InferredType:
    kinds, styles, ambiguity = dict(evidence.kinds), {}, None
    sole = {min(looks): k for k, looks in reversed(evidence.looks.items()) if len(looks) == 1}
    for style, values in evidence.texts.items():
        texts = Texts(values.distinct, np.arange(len(values.counts)), values.counts)
        reader = Reader(texts, name, _ErrorLocator(values, name, drafts), style)
        column = reader.read(role)
        styles[style] = style
        if isinstance(column, Numbers):
            decimal = reader.parsed(role).decimal
            ambiguity = ambiguity or column.ambiguity
            if evidence.pointed and style.likely_decimal == "." != decimal:
                raise _changes(name, {"decimal points": evidence.plain or "", "decimal commas": ""})
            styles[style] = replace(style, decimal=decimal)
        elif evidence.plain is not None:
            raise _changes(name, {NUMBERS: evidence.plain, TEXT: sole.get(TEXT, "")})
        elif role is Role.AUTO and len(sole) > 1:
            raise _changes(name, sole)
        if not _is_empty(column) and _kind(column) not in kinds:
            alone = len(evidence.texts) + len(evidence.kinds) == 1
            first = drafts.only([int(values.batches[0])])
            kinds[_kind(column)] = "" if alone else first.run(lambda draft: draft.source)
    if role is Role.LEVELS and TEXT in kinds:  # as typed, a number is its text
        return _InferredType(TEXT, Role.TEXT, styles, None)
    if len(kinds) > 1:
        raise _changes(name, kinds)
    kind = next(iter(kinds), TEXT if role.is_text else NUMBERS)
    if kind == TEXT:
        return _InferredType(kind, role if role.is_text else Role.TEXT, styles, ambiguity)
    return _InferredType(kind, role if role is Role.AMOUNT else Role.NUMBER, styles, ambiguity)


def _changes(name: str, kinds: dict[str, str]) -> DataError:
    (first, here), (second, there) = list(kinds.items())[:2]
    problem = (
        f"Column {quote(name)} changes type: it holds {first} in {here or 'some rows'}, but "
        f"{second} in {there or 'other rows'}."
    )
    advice = f"Store it alike throughout. {as_levels_advice(name)}"
    return Fault(name, "Types that change", problem, advice).error()


def _converted(draft: Batch, inferred_types: list[_InferredType | Fault], start: int) -> Batch:
    def convert(
        column: Column | Texts | _Plain, name: str, inferred: _InferredType | Fault
    ) -> Column | Fault:
        if isinstance(inferred, Fault):
            return inferred
        if isinstance(column, _Plain):
            column = column.numbers
        elif isinstance(column, Texts):
            column = Reader(column, name, draft, inferred.styles[draft.style]).read(inferred.role)
        if inferred.kind not in (NUMBERS, TRUTHS):
            blank = Labels(np.full(draft.height, -1, np.int8), [])
            return (
                blank if _is_empty(column) else as_text(column) if inferred.kind == TEXT else column
            )
        if isinstance(column, Labels):
            column = Numbers(np.full(draft.height, np.nan))
        boolean = inferred.kind == TRUTHS
        ambiguity = column.ambiguity or inferred.ambiguity
        same = (column.boolean, column.ambiguity) == (boolean, ambiguity)
        return column if same else replace(column, boolean=boolean, ambiguity=ambiguity)

    arrays = list(map(convert, draft.arrays, draft.names, inferred_types))
    index = start if isinstance(draft.index, int) else draft.index
    return replace(draft, arrays=arrays, index=index)
