"""From a table to the rows of a fit, in a few passes over its parts."""

import ast
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from surefit import limits
from surefit.arrays import Torch, compact
from surefit.engine.device import split_on_device
from surefit.engine.parts import Parts, Stream, Whole
from surefit.engine.rows import Rows
from surefit.engine.split import SplitRows
from surefit.errors import DataError, FormulaError, option, quote, spell
from surefit.families import Family
from surefit.faults import refuse_faults
from surefit.formula.auto_inputs import readable
from surefit.formula.builder import MANY_PASSES
from surefit.formula.condition import with_condition
from surefit.formula.design import Design
from surefit.formula.extras import Extras
from surefit.formula.gaps import GapRules
from surefit.formula.interpreter import roles_of
from surefit.formula.labelled_codes import CodeUses, refuse_labelled_codes
from surefit.formula.learning import Kind, learn_design, learn_states
from surefit.formula.panel import in_time
from surefit.formula.parsed import Formula
from surefit.formula.risk import Risk
from surefit.formula.segment_design import segment_design
from surefit.formula.syntax import Category, Event, Expression, Name, Operation, event_among
from surefit.formula.terms import States
from surefit.formula.terms.codebook import Codebook
from surefit.formula.tokens import written
from surefit.io import ArrayTable, Level, Role, Table
from surefit.io.infer_types import typed_parts
from surefit.likelihoods import ClassLikelihood, Likelihood
from surefit.model_frame.codebooks import learn_codebooks, with_needed_codes
from surefit.model_frame.counts import count_rows, refuse_idle_indicators, too_few_rows
from surefit.model_frame.frame import ModelFrame, Part, RowCounts, rows_of
from surefit.model_frame.groups import group_vectors, strata_of
from surefit.model_frame.outcome import outcome_of
from surefit.model_frame.response import (
    RespondingFrame,
    ResponseSummary,
    classes_of,
    off_the_edges,
    read_response,
    read_weights,
    refuse_fractions,
    refuse_one_class,
    set_aside_unexposed,
    summarise_response,
)
from surefit.model_frame.risk_sets import check_times, with_sets
from surefit.model_frame.segment_rows import in_segment
from surefit.model_frame.spec import ModelSpec, code_uses
from surefit.model_frame.weights import FREQUENCY, PRIOR, SAMPLING, Weighting, exposure_power


class _Responses(NamedTuple):
    """Frames whose response has been read, with what that told of the model."""

    frames: Parts[RespondingFrame]
    classes: tuple[Level, ...] | None
    weighting: Weighting
    fractional: bool
    row_counts: RowCounts
    nobs: int


@dataclass(frozen=True)
class ModelRequest:
    """What the user has asked to fit."""

    text: str
    formula: Formula
    extras: Extras
    likelihood: Likelihood
    weights: str | None
    """The kind of weights, or None if the data is to tell whether they can be prior weights."""
    robust: bool
    allows_wide: bool
    """Whether a penalty lets the columns outnumber the rows."""
    validates: bool = False
    """Whether it also follows a path in every fold."""


def prepare(
    asked: ModelRequest, table: Table, device: Torch | None, trust_matrix: bool
) -> ModelFrame:
    """Check the data and learn the design from it.

    With `trust_matrix`, a matrix that is used as it is does not get a pass of its own to look for
    NaN and infinity. The solver's first pass meets them anyway, and raises `OutOfRange`.
    """
    formula = asked.formula
    extras = asked.extras
    likelihood = asked.likelihood
    family, response = likelihood.family, formula.response
    _check_offsets(asked)
    design = _matrix_design(formula, table)
    predictors = [] if design else list(formula.factors.values())
    if formula.auto:
        formula = replace(formula, auto=readable(formula.auto, table))
    inputs = formula.auto.reading if formula.auto else []
    risk = formula.risk or Risk()
    grouping, numbers = [*formula.grouping, *risk.strata], [*formula.trends, *risk.times]
    as_levels = [replace(each, node=Category(each.node)) for each in grouping]
    as_numbers = [replace(x, node=Operation(ast.USub, (x.node,))) for x in numbers]
    roles = roles_of([response, *predictors, *formula.offsets, *as_levels, *as_numbers, *inputs])
    grouped = grouping + numbers + inputs
    if design and isinstance(table, ArrayTable) and not trust_matrix:
        roles |= dict.fromkeys(table.unfinite_predictors(), Role.NUMBER)
    lazy_names = _lazy_names(predictors, [response, *formula.offsets, *grouped], extras)
    expressions = [response, *predictors, *formula.offsets, *grouped]
    rules = GapRules.of(expressions, extras.beside({}))
    every_role = with_condition(extras.beside(roles), extras.condition)
    tables = typed_parts(in_time(table, extras.panel, every_role), every_role, lazy_names)
    conditions = [extras.condition] if extras.condition else []
    uses = code_uses(
        response,
        [*predictors, *formula.offsets, *conditions, *as_numbers, *inputs],
        extras,
        likelihood,
        _products(formula),
    )
    weighed = partial(
        _weighed, tables, roles, extras, family, kind=asked.weights, rules=rules, uses=uses
    )
    frames, states = weighed({}), States()
    learn_states(frames, conditions, {})  # which checks the levels that they name
    if (row_counts := count_rows(frames)).labelled:
        states |= learn_codebooks(frames, list(every_role))
        if any(book.absent for book in states.values()) and len(frames) > 1:
            # Another file may have those codes without their labels.
            frames = weighed(states)
            row_counts = count_rows(frames)
    if event := event_among(predictors):
        _check_event(asked, event, row_counts)
        states = learn_states(frames, [formula.factors[event.key]], states)
        frames = weighed(states, event=event)
    refuse_idle_indicators(row_counts, predictors, rules)
    states = learn_states(frames, [response], states)
    frames, classes, weighting, fractional, row_counts, nobs = _responses(asked, frames, states)
    off_edges, kinds = frames.run(partial(_edges_and_kinds, family=family, names=list(roles)))
    refuse_one_class(off_edges, response, family)
    kinds = dict(zip(roles, kinds, strict=True))
    learned_from = outcome_of(formula, extras, likelihood, weighting)
    states = learn_states(frames, [*formula.offsets, *predictors, *grouped], states, learned_from)
    sizes = [name for job, name in extras.numbers.items() if job != "offset"]
    if not design:
        design = learn_design(formula, frames, states, kinds, max(row_counts.height, nobs), sizes)
    states |= {Codebook.key(name): Codebook(unit=x.unit) for name, x in kinds.items() if x.unit}
    design = replace(design, states=states | design.states) if states else design
    if classes and isinstance(likelihood, ClassLikelihood):
        likelihood = likelihood.with_classes(len(classes))
        likelihood.check_design(design.intercept)
        if len(likelihood.layout(design.listed).columns) > limits.COLUMNS and not asked.allows_wide:
            raise design.too_wide(
                f"{len(classes)} classes make over {limits.COLUMNS:,} coefficients, the limit."
            )
    if design.listed > nobs and not asked.allows_wide:
        refuse_faults(row_counts.mostly_missing(design.with_instruments.variables))
        raise too_few_rows(design, row_counts)
    outcome = (name for each in (response, *risk.expressions) for name in each.variables)
    response_roles = {name: kinds[name].role for name in outcome}
    spec = ModelSpec(
        asked.text,
        response,
        response_roles,
        design,
        formula.offsets,
        extras,
        likelihood,
        classes,
        weighting,
        fractional,
        table.titles_of([*roles, *design.roles, *(formula.mentioned if extras.panel else ())]),
        passed_over=table.passed_over.headings + table.passed_over.notes,
        risk=formula.risk,
    )
    passes = MANY_PASSES * likelihood.n_predictors if asked.validates else 1
    return _sample(with_needed_codes(spec), frames, row_counts, device, learned=True, passes=passes)


def prepare_segment(
    asked: ModelRequest, shared: ModelSpec, tables: Parts[Table], device: Torch | None
) -> ModelFrame:
    """Prepare one segment's rows as if there were no others, but with the coefficients of `shared`.

    So the levels, bands, pools and classes stay as they are there, and so do centres and scales.
    """
    design, family = shared.design, shared.likelihood.family
    roles, rules = shared.response_roles | design.with_instruments.roles, shared.gap_rules
    frames = _weighed(
        tables,
        roles,
        shared.extras,
        family,
        design.states,
        asked.weights,
        rules,
        CodeUses(),
        design.event,
    )
    frames, classes, weighting, fractional, row_counts, _ = _responses(
        asked, frames, design.states, shared.classes
    )
    off_edges = frames.run(lambda frame: off_the_edges(frame, frame.response.values, family))
    refuse_one_class(off_edges, shared.response, family)
    design = segment_design(design, asked.formula, frames)
    spec = replace(
        shared, design=design, classes=classes, weighting=weighting, fractional=fractional
    )
    return _sample(spec, frames, row_counts, device, learned=True)


def _responses(
    asked: ModelRequest,
    frames: Parts[RespondingFrame],
    states: States,
    classes: tuple[Level, ...] | None = None,
) -> _Responses:
    """Read the response, and tell from it what the weights are. The `classes` may be known."""
    response, extras, likelihood = asked.formula.response, asked.extras, asked.likelihood
    family = likelihood.family
    summary = _summary(frames, response, extras, family, states)
    classes = classes or classes_of(summary, response, extras, likelihood, states)
    kind = asked.weights or (SAMPLING if summary.has_sampling_weights(family) else PRIOR)
    frames = _with_response(frames, response, extras, family, states, summary, classes, kind)
    fractional = bool(family.quasi) and not summary.is_whole(family, kind)
    if fractional and not (asked.robust or kind == SAMPLING):
        frames.run(lambda frame: refuse_fractions(frame, response, family, frame.response))
    row_counts = count_rows(frames)
    weighting = Weighting(kind, exposure_power=exposure_power(likelihood, extras))
    if kind == SAMPLING:
        mean = 1.0 if asked.allows_wide else _total_weight(frames, extras) / row_counts.counted
        weighting = replace(weighting, inferred=asked.weights is None, divisor=mean)
    nobs = round(_total_weight(frames, extras)) if kind == FREQUENCY else row_counts.counted
    return _Responses(frames, classes, weighting, fractional, row_counts, nobs)


def _products(formula: Formula) -> set[str]:
    """Name the columns that are multiplied by something else, or whose effect varies by group."""
    terms = [term for term in formula.terms if len(term) > 1]
    terms += [x.term for x in formula.smooths if x.by] + [
        t for x in formula.random for t in x.terms
    ]
    return {name for term in terms for text in term for name in formula.factors[text].variables}


def _check_event(asked: ModelRequest, event: Event, row_counts: RowCounts) -> None:
    if asked.likelihood.is_stacked or asked.allows_wide:
        raise FormulaError(
            "event() averages the unshrunk coefficients of one linear predictor, so it is not "
            "offered with the multinomial family or an elastic net."
        )
    if row_counts.missing[name := event.cohort.name]:
        x, condition = written(name), asked.extras.condition
        advice = f"In a term, write fill(C({x})). In clusters, give them a code, named in never=."
        if condition and name in condition.variables:
            advice = (
                f"To keep them, write the condition as missing({x}) or ({condition.text}). To "
                f"leave them out, write not missing({x}) and ({condition.text})."
            )
        raise DataError(
            f"In event(), a gap in {quote(name)} stands for never treated, but elsewhere in this "
            f"model it would drop those rows. {advice}",
            [name],
        )


def _check_offsets(asked: ModelRequest) -> None:
    extras, likelihood = asked.extras, asked.likelihood
    if not likelihood.takes_offset and (asked.formula.offsets or extras.offset is not None):
        raise FormulaError(
            f"A {likelihood.family.name} model takes no offset, since it has several predictors."
        )
    if asked.formula.risk and extras.exposure is not None:
        raise FormulaError(
            f"{likelihood.title} has no rate for {option('exposure')} to multiply. To add a column "
            f"to the linear predictor, use {option('offset')}."
        )
    if asked.formula.risk and asked.formula.risk.times and extras.trials is not None:
        frequency = spell("weights=surefit.Frequency(column)", "--frequency")
        raise FormulaError(f"A follow-up has no trials. For rows that repeat, use {frequency}.")
    if asked.formula.risk and not (extras.strata is None or extras.weights or extras.cluster):
        raise FormulaError(
            "The strata that were given are a survey's, which go with its weights or clusters. To "
            "compare the rows within strata, write + strata(column) in the formula."
        )
    if extras.exposure is not None and likelihood.has_classes:
        raise FormulaError(f"{option('exposure')} multiplies a rate, and classes have none.")
    is_rate = likelihood.link.name in ("log", "cloglog")
    if extras.exposure is not None and not is_rate:
        raise FormulaError(
            f"{option('exposure')} multiplies a rate, which needs {option('link', 'log')}. To add "
            f"a column to the linear predictor, use {option('offset')}."
        )


def prepare_again(
    spec: ModelSpec,
    table: Table,
    unseen: str = "error",
    further: Collection[str] = (),
    device: Torch | None = None,
) -> ModelFrame:
    """Read rows with their response for a model that is fitted already. Nothing is learned.

    The frames also hold the `further` columns, which have no say in which rows count. A
    mapping gives their roles.
    """
    extras, likelihood, design = spec.extras, spec.likelihood, spec.design
    family = likelihood.family
    segment_roles = dict.fromkeys(spec.segment, Role.LEVELS)
    roles = segment_roles | spec.response_roles | spec.predictor_roles(table)
    if spec.segment or design.instruments:  # these read a matrix column by column
        roles |= design.with_instruments.roles
    wanted = further if isinstance(further, Mapping) else dict.fromkeys(further, Role.AUTO)
    optional = {name: x for name, x in wanted.items() if name not in extras.beside(roles)}
    if isinstance(table, ArrayTable):  # its columns are read when they are asked for
        optional = {name: x for name, x in optional.items() if name not in design.roles}
    factors = design.with_instruments.factors.values()
    numbers = [factor.expression for factor in factors if not factor.levels]
    levels = [factor.expression for factor in factors if factor.levels]
    levels += [
        x
        for each in (*design.absorbed, *design.groups.values())
        for x in (*each.expressions, *each.numbers)
    ]
    lazy_names = _lazy_names(numbers, [*spec.outcome_expressions, *spec.offsets, *levels], extras)
    lazy_names = [name for name in lazy_names if roles.get(name) is Role.NUMBER]
    response = spec.response
    states = design.states
    kind = spec.weighting.kind
    roles = extras.beside(roles | optional)
    every_role = with_condition(roles, extras.condition)
    tables = typed_parts(in_time(table, extras.panel, every_role), every_role, lazy_names)
    if spec.segment:
        tables = in_segment(tables, spec.segment, every_role)
    frames = _weighed(
        tables,
        roles,
        extras,
        family,
        states,
        kind,
        spec.gap_rules.allowing(optional),
        spec.code_uses,
        design.event,
    )
    summary = _summary(frames, response, extras, family, states)
    classes = spec.classes or classes_of(summary, response, extras, likelihood, states)
    frames = _with_response(frames, response, extras, family, states, summary, classes, kind)
    return _sample(spec, frames, count_rows(frames), device, unseen=unseen)


def _lazy_names(
    factors: list[Expression], others: Iterable[Expression], extras: Extras
) -> list[str]:
    """Name the columns that go into the design as they are, and are needed for nothing else."""
    computed = [*others, *(each for each in factors if not isinstance(each.node, Name))]
    computed += [extras.condition] if extras.condition else []
    used = {name for each in computed for name in each.variables} | set(extras.taken)
    return [name for each in factors for name in each.variables if name not in used]


def _weighed(
    tables: Parts[Table],
    roles: dict[str, Role],
    extras: Extras,
    family: Family,
    states: States,
    kind: str | None,
    rules: GapRules,
    uses: CodeUses,
    event: Event | None = None,
) -> Parts[RespondingFrame]:
    roles, condition = extras.beside(roles), extras.condition
    rules, roles = rules.choosing(condition, roles), with_condition(roles, condition)

    def read(part: Table) -> RespondingFrame:
        frame = RespondingFrame(part, roles, states, rules)
        frame.choose(condition)
        if event:
            frame.set_aside_uncompared(event)
        refuse_labelled_codes(frame, uses)
        frame.weights = read_weights(frame, extras, family, kind)
        if kind == FREQUENCY and extras.weights is not None:
            frame.repeats = frame.numbers(extras.weights)
        return frame

    return tables.map(read)


def _total_weight(frames: Parts[RespondingFrame], extras: Extras) -> float:
    name = str(extras.weights)
    return frames.run(lambda frame: float(frame.among_counted(frame.numbers(name)).sum()))


def _summary(
    frames: Parts[RespondingFrame],
    expression: Expression,
    extras: Extras,
    family: Family,
    states: States,
) -> ResponseSummary:
    return frames.run(
        lambda frame: summarise_response(frame.knowing(states), expression, extras, family)
    )


def _with_response(
    frames: Parts[RespondingFrame],
    expression: Expression,
    extras: Extras,
    family: Family,
    states: States,
    summary: ResponseSummary,
    classes: tuple[Level, ...] | None,
    kind: str,
) -> Parts[RespondingFrame]:
    stored = isinstance(frames, Stream)

    def read(frame: RespondingFrame) -> RespondingFrame:
        frame = frame.knowing(states)
        frame.response = read_response(
            frame, expression, extras, family, frame.weights, summary, classes, kind
        )
        if extras.exposure is not None:
            set_aside_unexposed(frame, extras.exposure, frame.response.values)
        if stored:
            frame.response = frame.response._replace(values=compact(frame.response.values))
        return frame

    return frames.map(read)


def _edges_and_kinds(
    frame: RespondingFrame, family: Family, names: list[str]
) -> tuple[tuple[int, ...], Any]:
    kinds = tuple(Kind.of(frame.columns[name], frame.dates.get(name)) for name in names)
    return off_the_edges(frame, frame.response.values, family), kinds


def _sample(
    spec: ModelSpec,
    frames: Parts[RespondingFrame],
    row_counts: RowCounts,
    device: Torch | None = None,
    learned: bool = False,
    unseen: str = "error",
    passes: int = 1,
) -> ModelFrame:
    design = spec.design
    extras = spec.extras
    whole = isinstance(frames, Whole)

    likelihood, weighting = spec.likelihood, spec.weighting
    strata = () if extras.strata is None else strata_of(frames, extras.strata)

    likelihood, place = likelihood.without_rows(), None
    if risk := spec.risk:
        if risk.times:
            frames.run(lambda frame: check_times(frame, risk))
        partial_likelihood, place = with_sets(spec, frames)

    def finish(frame: RespondingFrame) -> Part:
        frame = frame.knowing(design.states)
        frame.treat_unseen(unseen)
        y, weights, trials = frame.response
        exposure = frame.numbers(str(extras.exposure)) if weighting.exposure_power else None
        clusters, stratum_codes = group_vectors(frame, extras, strata)
        vectors = {
            "response": y,
            "weights": weighting.applied(weights, exposure),
            "offset": frame.offset(extras, spec.offsets),
            "trials": trials if exposure is None else exposure,
            "groups": clusters,
            "strata": stratum_codes,
            "repeats": frame.repeats,
            "risk": place(frame) if place else None,
            **frame.absorbed(design, learned),
        }
        builder = frame.builder(design, row_counts.height, learned, passes)
        rows = rows_of(frame, design, builder, vectors, likelihood, device if whole else None)
        return Part(frame, rows.keep() if whole and rows.is_small and rows.height else rows)

    parts = frames.map(finish)
    rows: Rows
    if whole:
        rows = parts.run(lambda part: part.rows)
    else:
        split = SplitRows.of(parts.map(lambda part: part.rows))
        rows = split_on_device(split, device) if device else split
    sample = ModelFrame(spec, parts, rows, row_counts, strata)
    return sample.with_likelihood(partial_likelihood) if place else sample


def _matrix_design(formula: Formula, table: Table) -> Design | None:
    is_plain = not (
        formula.offsets or formula.absorbed or formula.is_penalised or formula.instrumented
    )
    if isinstance(table, ArrayTable) and is_plain and not formula.risk:
        design = Design.of_columns(tuple(table.predictors), intercept=not formula.terms[0])
        if design.terms == formula.terms:
            return design
    return None
