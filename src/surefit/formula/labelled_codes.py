"""Refusing to compute with a code that Stata, SPSS or SAS has labelled, as -9 for "Refused"."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from surefit.errors import in_formula, quote
from surefit.faults import Fault, refuse_faults
from surefit.formula.interpreter import Interpreter
from surefit.formula.syntax import (
    Expression,
    Membership,
    Name,
    Operation,
    constant_in,
    roles,
    walk,
)
from surefit.io import Numbers, Role
from surefit.io.columns import ValueLabels
from surefit.io.scan import scan_option

_NO_ANSWER = re.compile(
    r"(?:[\W\d_]|\b(?:valid|legitimate|user|system)\b)*+"
    r"(?:refus(?:ed|al)|declined|prefer not|(?:do not|don.?t) know|can.?t choose|unknown|missing"
    r"|skip(?:ped)?|inapplicable|no (?:answer|response|information)|non.?response|dk|iap|niu|n/?a"
    r"|not (?:applicable|in universe|asked|answered|stated|ascertained|reported|known|available)"
    r"|不适用|不知道|不清楚|不详|未知|拒绝回答|拒答|缺失值?|无法(?:回答|判断)|[未无]回答)"
    r"(?: (?:to answer|to say|value|data|or .*))?\s*(?:[^\w\s].*)?",
    re.IGNORECASE,
)
_USUAL_CODE = re.compile(r"-9*[6-9]|9+[6-9]")


@dataclass
class CodeUses:
    """What a model does with its columns, as far as that bears on their codes."""

    amounts: set[str] = field(default_factory=set)
    """The columns that it computes with."""
    bare: set[str] = field(default_factory=set)
    """Those that it takes as they come, as numbers or as levels."""
    tested: set[str] = field(default_factory=set)
    """Those in which a code would silently count as some real answer, even as a level."""
    vouched: set[str] = field(default_factory=set)
    """Those that are known to be amounts, as `+x` says."""
    named: set[tuple[str, float | str]] = field(default_factory=set)
    """The codes and labels that it tests a column for, and so handles itself."""

    @classmethod
    def of(cls, expressions: Iterable[Expression], numbers: Iterable[str]) -> "CodeUses":
        """`numbers` are the columns of weights and the like, which are known to be amounts."""
        uses = cls(set(numbers), vouched=set(numbers))
        for expression in expressions:
            for name, role in roles(expression.node):
                if role is not Role.LEVELS:
                    (uses.amounts if role.is_number else uses.bare).add(name)
            for node in walk(expression.node):
                match node:
                    case Membership(Name(name), texts):
                        uses.tested.add(name)
                        uses.named |= {(name, text) for text in texts}
                    case Operation(ast.UAdd, (Name(name),)):
                        uses.vouched.add(name)
                    case Operation(ast.Eq | ast.NotEq, (Name(name), other) | (other, Name(name))):
                        if (code := constant_in(other)) is not None:
                            uses.named.add((name, code))
        return uses


def refuse_labelled_codes(frame: Interpreter, uses: CodeUses) -> None:
    """Refuse a code for no answer, and in a column that is not vouched for, any odd label."""
    if frame.table.value_labels:
        refuse_faults(_faults(frame, uses))


def _faults(frame: Interpreter, uses: CodeUses) -> Iterator[Fault]:
    for name, column in frame.columns.items():
        labels = frame.table.value_labels_of(name)
        codes = column if isinstance(column, Numbers) else column.numbers
        if not (labels and codes) or len(labels.names) <= 2:  # two codes are two real answers
            continue
        is_amount = name in uses.amounts or (name in uses.bare and column is codes)
        doubtful = _for_no_answer(labels) if is_amount or name in uses.tested else []
        is_certain = bool(doubtful := _unsettled(frame, name, labels, codes, doubtful, uses))
        if not is_certain and is_amount and name not in uses.vouched:
            doubtful = _unsettled(frame, name, labels, codes, _out_of_place(labels), uses)
        if doubtful:
            yield _fault(frame, name, labels, codes, doubtful, is_certain)


def _for_no_answer(labels: ValueLabels) -> list[float]:
    return [code for code, label in labels.labelled.items() if _NO_ANSWER.fullmatch(label)]


def _out_of_place(labels: ValueLabels) -> list[float]:
    """Among amounts any label is odd. Among labels, so is a code such as 99 or -8."""
    return [x for x in labels.labelled if labels.ambiguity or _USUAL_CODE.fullmatch(f"{x:g}")]


def _unsettled(
    frame: Interpreter,
    name: str,
    labels: ValueLabels,
    codes: Numbers,
    doubtful: list[float],
    uses: CodeUses,
) -> list[float]:
    """Keep those that are in a row that counts, and that the user has not provided for."""

    def is_settled(code: float) -> bool:
        label = labels.labelled[code]
        is_kept = not {f"{code:.15g}", label}.isdisjoint(frame.table.style.keep)
        return is_kept or not uses.named.isdisjoint([(name, code), (name, label)])

    open_ones = (code for code in doubtful if not is_settled(code))
    return [code for code in open_ones if frame.flagged(codes.values == code) is not None]


def _fault(
    frame: Interpreter,
    name: str,
    labels: ValueLabels,
    codes: Numbers,
    doubtful: Sequence[float],
    is_certain: bool,
) -> Fault:
    shown = ", ".join(f"{quote(labels.labelled[x])} for {x:.15g}" for x in doubtful[:6])
    rows = frame.flagged(np.isin(codes.values, doubtful))
    assert rows is not None
    what = "a code for no answer" if is_certain else "a label on a value that it uses as a number"
    problem = f"Column {quote(name)} has {what}: {shown}, first in {frame.table.where(rows)}."
    x, code, label = in_formula(name), f"{doubtful[0]:.15g}", labels.labelled[doubtful[0]]
    as_amount = scan_option("keep", label) if is_certain else f"+{x} for {x}, as in I(+{x})"
    advice = (
        f"To leave those rows out, use {scan_option('missing', label)}, or to drop that code in "
        f"every column, {scan_option('missing', code)}. If it stands for a known amount, such as "
        f"0, write where({x} == {code}, 0, {x}). If {code} is itself the amount, use {as_amount}. "
        f"To make levels of all the values, write C({x})."
    )
    return Fault(name, "Labelled codes", problem, advice)
