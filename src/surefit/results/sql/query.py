"""A query that gives each row's terms, points or reasons. Each term is written once."""

from collections.abc import Mapping, Sequence

from surefit import limits
from surefit.errors import FormulaError, choose
from surefit.formula.syntax import Name
from surefit.model.contributions import plain_names, spans_by_term
from surefit.model.model import Model
from surefit.model.points import ROUNDING, Points, Reasons
from surefit.model.scoring import PredictionRequest
from surefit.results.sql.expressions import arithmetic_for
from surefit.results.sql.writer import Writer
from surefit.sql.arithmetic import Arithmetic

INTERCEPT, OFFSET = "Intercept", "(offset)"


def to_query(request: PredictionRequest, dialect: str, table: str, keys: Sequence[str]) -> str:
    """A row has only NULL where `predict` has no answer."""
    model = request.model.in_use
    if model.absorbed or model.recession:
        raise FormulaError(
            "This query is not offered with absorbed effects or for a limiting fit, whose terms "
            "may be infinite. Write (1|group) or lump(group, 30)."
        )
    sql = arithmetic_for(model.spec, dialect, list(keys))
    takes_reference = choose("value of unseen", request.unseen, ["nan", "reference"]) == "reference"
    terms, tests = _terms(model, Writer(model, sql, takes_reference))
    inner = {label: f"term{k}" for k, label in enumerate(terms)}
    carried = [f"{sql.identifier(key)} AS key{k}" for k, key in enumerate(keys)]
    listed = [f"{x} AS {inner[label]}" for label, x in terms.items()]
    source = ".".join(map(sql.identifier, str(table).split(".")))
    steps = [f"SELECT {_listed([*carried, *listed, f'{tests} AS passes'])}\nFROM {source}"]
    is_known = f"passes AND {sql.below(sql.join('+', [*inner.values()]), limits.PREDICTION)}"
    added = [f"{is_known} AS is_known"]
    if request.reasons:
        added += _costs(sql, request.reasons, inner)
    steps.append(f"SELECT *, {_listed(added)}\nFROM surefit_1")
    if request.reasons:
        steps.append(
            f"SELECT *, {_listed(_ranks(sql, len(request.reasons.terms)))}\nFROM surefit_2"
        )
        columns = _reasons(sql, request.reasons)
    else:
        points = request.points if request.kind == "points" else None
        columns = _points(sql, model, points, inner) if points else _named("term", model, inner)
    sql.require_distinct([*keys, *columns])
    selected = [f"key{k} AS {sql.identifier(key)}" for k, key in enumerate(keys)]
    selected += [f"{sql.when('is_known', x)} AS {sql.alias(name)}" for name, x in columns.items()]
    once = "" if sql.duckdb else "MATERIALIZED "  # or they would write each term out for each use
    named = ",\n".join(f"surefit_{k} AS {once}(\n{step}\n)" for k, step in enumerate(steps, 1))
    return f"WITH {named}\nSELECT {_listed(selected)}\nFROM surefit_{len(steps)}"


def _listed(columns: Sequence[str]) -> str:
    return "\n  " + ",\n  ".join(columns)


def _terms(model: Model, writer: Writer) -> tuple[dict[str, str], str]:
    """Return what each term adds to the link, and the test that a row must also pass."""
    sql, spec, terms = writer.sql, model.spec, {}
    for label, spans in spans_by_term(spec.design).items():
        parts = [sql.written(writer.strict_term(span, model.finite)) for span in spans]
        terms[label] = sql.real(sql.join("+", parts))
    exposures = [sql.log(writer.value(Name(x))) for x in filter(None, [spec.extras.exposure])]
    if offsets := writer.offsets() + exposures:
        terms[OFFSET] = sql.join("+", offsets)
    return terms, sql.join("AND", writer.tests(are_strict=True) or ["(1 = 1)"])


def _named(prefix: str, model: Model, by_term: Mapping[str, str]) -> dict[str, str]:
    return dict(zip(plain_names(prefix, model.spec.design, by_term), by_term.values(), strict=True))


def _points(
    sql: Arithmetic, model: Model, points: Points, terms: Mapping[str, str]
) -> dict[str, str]:
    by_term = {"Base": sql.written(points.of_base(model.finite[0] if INTERCEPT in terms else 0.0))}
    for label in (x for x in terms if x != INTERCEPT):
        gap = f"({terms[label]} - {sql.written(points.at_base.get(label, 0.0))})"
        own = f"{sql.written(points.slope)} * {gap}"
        by_term[label] = f"FLOOR({own} + 0.5e0)" if points.whole_points else f"({own})"
    return _named("points", model, by_term) | {"score": sql.join("+", [*by_term.values()])}


def _costs(sql: Arithmetic, reasons: Reasons, terms: Mapping[str, str]) -> list[str]:
    totals = (sql.join("+", [terms[x] for x in labels]) for labels in reasons.terms.values())
    pairs = enumerate(zip(totals, reasons.means.values(), strict=True))
    return [f"{reasons.sign} * ({x} - {sql.written(mean)}) AS cost{k}" for k, (x, mean) in pairs]


def _ranks(sql: Arithmetic, size: int) -> list[str]:
    """Count the costs that come before each. Of two that tie, the earlier term's does."""
    ranks = ["0 AS no_rank"] * (not size)
    for k in range(size):
        tests = (f"cost{j} {'>=' if j < k else '>'} cost{k}" for j in range(size) if j != k)
        rank = sql.join("+", ["1", *(f"CAST({test} AS INTEGER)" for test in tests)])
        ranks.append(f"{sql.when(f'cost{k} > {sql.number(ROUNDING)}', rank)} AS rank{k}")
    return ranks


def _reasons(sql: Arithmetic, reasons: Reasons) -> dict[str, str]:
    def at(place: int) -> str:
        cases = [(f"rank{k} = {place}", sql.text(name)) for k, name in enumerate(reasons.terms)]
        return sql.case(cases) if cases else "NULL"

    return {name: at(place) for place, name in enumerate(reasons.columns, 1)}
