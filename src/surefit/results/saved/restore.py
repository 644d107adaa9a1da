"""Rebuilding a fit from a saved model's entries, whose types are checked but not their values."""

import dataclasses
from collections.abc import Container, Mapping, Sized
from typing import Any, NoReturn, TypeVar

import msgspec
import numpy as np

from surefit import limits
from surefit.arrays import Floats
from surefit.covariances import COVARIANCES, Covariance, Unavailable
from surefit.covariances.bayesian import Bayesian
from surefit.errors import DataError, quote
from surefit.families import Family
from surefit.formula.design import Design, Factor, Instruments
from surefit.formula.expressions import parse_factor
from surefit.formula.risk import Risk
from surefit.formula.syntax import Category, Event, Expression, Learned, Prepared, walk
from surefit.formula.terms import LEARNERS, PREPARERS, States, states_by_kind
from surefit.formula.terms.event import EventCells
from surefit.formula.terms.grouping import Grouping
from surefit.formula.terms.scaling import Affine
from surefit.formula.terms.slope import Slope
from surefit.formula.terms.smooth import Smooth
from surefit.io import Level, Role
from surefit.likelihoods import FAMILIES, ClassLikelihood, Likelihood, likelihood_for
from surefit.likelihoods.partial import Cox, PartialLikelihood
from surefit.linalg import Cone, NullSpace, Root
from surefit.model.baseline import Baseline
from surefit.model.components import Components
from surefit.model.contributions import spans_by_term
from surefit.model.fitted import Fitted
from surefit.model.model import Model
from surefit.model.sketch import Sketch
from surefit.model_frame.spec import ModelSpec
from surefit.model_frame.weights import FREQUENCY, PRIOR, SAMPLING
from surefit.penalties import PENALTIES
from surefit.penalties.shrinkage import Shrinkage
from surefit.results.saved.document import (
    Document,
    SavedBaseline,
    SavedDesign,
    SavedEffects,
    SavedGrouping,
    SavedLikelihood,
    SavedNullSpace,
    SavedRoot,
    Tagged,
)
from surefit.solvers.absorbed.effects import AbsorbedEffects, Relations
from surefit.solvers.limit import RecessionCone

T = TypeVar("T")


class SavedFamily(Family):
    """A user's family without its code: enough to predict, and to print a summary."""

    name = ""

    def natural_parameter(self, *_: Any) -> NoReturn:
        raise DataError(
            f"A saved model does not hold the code of the {self.name} family. Fit again."
        )

    log_partition = log_base = variance = natural_parameter  # type: ignore[assignment]


def restore(saved: Document) -> Fitted:
    """Raise ValueError, LookupError or TypeError on anything that a fit could not have written."""
    spec, statistics = _spec(saved), saved.statistics
    width, per_row = len(spec.names), spec.likelihood.df_per_row
    _require(saved.coefficients.keys() == set(spec.names), "coefficients")
    coef = _matrix([[saved.coefficients[name] for name in spec.names]], width, "coefficients")[0]
    components = None
    _require((saved.penalised is not None) == spec.design.is_penalised, "penalised")
    if saved.penalised:
        coef = np.append(
            coef, _matrix([saved.penalised.coefficients], spec.width - width, "penalised")
        )
        width = len(coef)
    if saved.penalised and not spec.design.auto:
        components = _converted(saved.penalised.components, Components)
        _require(components.suits(spec.design), "penalised")
    _require(bool(saved.findings) == bool(spec.design.auto), "findings")
    if found := saved.findings:
        labels = spans_by_term(spec.design).keys()
        _require(found.edf.keys() <= found.spreads.keys() <= labels, "findings")
    _require(0 <= statistics.rank <= statistics.nobs * per_row, "statistics")
    _require(statistics.nobs > 0 and statistics.df_per_row == per_row, "statistics")
    _require(not statistics.dispersion < 0, "statistics")
    _require(bool(statistics.risk) == bool(spec.risk) <= bool(statistics.events), "statistics")

    aliased = _null_space(saved.aliased, width) if saved.aliased else None
    cone = None
    if saved.recession_cone:
        free = _null_space(saved.recession_cone.free, width)
        cone = RecessionCone(
            free, Cone(_matrix(saved.recession_cone.edges, len(free), "recession_cone"))
        )
    tests = saved.instrument_tests
    _require((tests is None) == (spec.design.instruments is None), "instrument_tests")
    stages = [each.name for each in tests.first_stages] if tests else spec.names[:0]
    _require(set(stages) <= set(spec.names) and bool(stages) == bool(tests), "instrument_tests")
    event = spec.design.event
    cells = len(spec.design.states[event.key].since) if event else None
    _require(cells == (saved.event_study and len(saved.event_study.weights)), "event_study")
    penalty = _component(saved.penalty, PENALTIES)
    _require(not (saved.path and penalty.has_standard_errors), "penalty")
    if saved.path:
        _check_path(saved.path, spec.names)
    return Fitted(
        Model(
            spec,
            coef,
            _covariance(saved, spec),
            aliased,
            cone,
            _effects(saved.absorbed, spec.design),
            components,
            saved.spanned_cluster,
            _baseline(saved.baseline, spec),
            saved.small_blocks,
            saved.findings,
        ),
        statistics,
        saved.certificate,
        saved.omitted,
        penalty,
        saved.history,
        saved.gradient_descent,
        saved.fingerprint,
        saved.path,
        instruments=tests,
        event=saved.event_study,
        sketch=saved.sketch and _sketch(saved.sketch, spec.design),
    )


def _sketch(sketch: Sketch, design: Design) -> Sketch:
    for name, shares in sketch.variables.items():
        is_text = design.roles.get(name, Role.NUMBER).is_text
        _require(shares.is_valid() and not (is_text and shares.levels is None), "sketch")
        _require(not shares.bulk or 0 < shares.bulk[1] - shares.bulk[0] < np.inf, "sketch")
    numbers = [*sketch.means.values(), *sketch.at_base.values()]
    _require(sketch.rows > 0 and bool(np.isfinite(numbers).all()), "sketch")
    _require(not sketch.link or (sketch.link.is_valid() and sketch.link.levels is None), "sketch")
    return sketch


def _require(condition: bool, key: str) -> None:
    if not condition:
        raise ValueError(f"its {key!r} entry is not valid")


def _component(saved: Tagged, kinds: Mapping[Any, type[T]]) -> T:
    if saved["kind"] not in kinds:
        raise ValueError(f"it has a part of the unknown kind {quote(saved['kind'])}")
    return msgspec.convert(saved, kinds[saved["kind"]])


def _converted(saved: Any, kind: Any) -> Any:
    """Check a value against its type, which may hold arrays."""

    def array(_: type, values: Any) -> Any:
        _require((found := np.array(values)).dtype.kind in "if", "penalised")
        return found

    return msgspec.convert(saved, kind, dec_hook=array)


def _matrix(rows: list[list[float]], width: int, key: str) -> Floats:
    matrix = np.array(rows)
    _require(matrix.shape[1:] == (width,) and bool(np.isfinite(matrix).all()), key)
    return matrix


def _spec(saved: Document) -> ModelSpec:
    design = _design(saved.design)
    response = parse_factor(saved.response.expression)
    offsets = [parse_factor(text) for text in saved.design.offsets]
    _require(all(offset.is_offset for offset in offsets), "offsets")
    for expression in (*(factor.expression for factor in design.factors.values()), *offsets):
        _check_expression(expression, design.roles, design.states)
    for factor in design.instruments.factors.values() if design.instruments else ():
        _check_expression(factor.expression, design.with_instruments.roles, design.states)
    for grouping in (*design.absorbed, *design.groups.values()):
        for expression, levels in zip(grouping.expressions, grouping.variables, strict=True):
            _check_expression(expression, design.roles, design.states)
            is_text = design.roles.get(expression.column or "", Role.NUMBER).is_text
            if isinstance(node := expression.node, Prepared):
                is_text = design.states[node.key].gives_levels
            _require(all(isinstance(level, str) == is_text for level in levels.levels), "absorbed")
    _check_slopes(design)
    _check_expression(response, saved.response.columns, design.states)

    weighting, extras = saved.weighting, saved.extras
    _require(extras.where is None or bool(extras.condition), "extras")
    kinds = [PRIOR] if extras.weights is None else [PRIOR, SAMPLING, FREQUENCY]
    lowest_power, highest_power = (0, 0) if extras.exposure is None else (-1, 2)
    _require(weighting.kind in kinds and weighting.divisor > 0, "weighting")
    _require(lowest_power <= weighting.exposure_power <= highest_power, "weighting")
    likelihood = _likelihood(saved.likelihood, saved.response.classes)
    if isinstance(likelihood, ClassLikelihood):
        likelihood.check_design(design.intercept)
    risk = Risk(
        *(tuple(map(parse_factor, x)) for x in (saved.response.times, saved.response.strata))
    )
    for expression in risk.expressions:
        _check_expression(expression, saved.response.columns, design.states)
    is_partial = isinstance(likelihood, PartialLikelihood)
    _require(is_partial == bool(risk.expressions) == design.is_conditioned, "response")
    _require(
        len(risk.times) in ((1, 2) if isinstance(likelihood.family, Cox) else (0,)), "response"
    )
    return ModelSpec(
        saved.formula,
        response,
        saved.response.columns,
        design,
        offsets,
        extras,
        likelihood,
        saved.response.classes,
        weighting,
        saved.response.fractional,
        saved.titles,
        saved.segment,
        risk=risk if is_partial else None,
    )


def _baseline(saved: SavedBaseline | None, spec: ModelSpec) -> Baseline | None:
    _require(bool(saved) == bool(spec.follow_up), "baseline")
    if not (saved and spec.risk):
        return None
    strata = restore_grouping(saved.strata) if saved.strata else None
    _require((strata.expressions if strata else ()) == spec.risk.strata, "baseline")
    lines = saved.ends, saved.times, saved.log_hazards, saved.variances
    ends, times, logs, variances = (_matrix([x], len(x), "baseline")[0] for x in lines)
    means = (
        _matrix(saved.means, spec.width, "baseline") if saved.means else np.empty((0, spec.width))
    )
    owners, knots = (np.array(x, np.intp) for x in (saved.owners, saved.knots))
    begins = np.array(saved.begins) if saved.begins else 0 * ends
    entries = owners, times, logs, variances, knots, means
    baseline = Baseline(strata, ends, *entries, begins, saved.terms_in_time)
    _require(baseline.is_valid(spec.width), "baseline")
    return baseline


def _check_slopes(design: Design) -> None:
    """Each must come after the constants, and have the levels of one of them."""
    places = []
    for constant in design.absorbed_constants:
        for earlier, (f, slope) in enumerate(design.slopes_of(constant).items()):
            _check_expression(slope.expression, design.roles, design.states)
            _require(len(slope.parts) == earlier + 1, "absorbed")
            _require(dataclasses.replace(design.absorbed[f], slope=None) == constant, "absorbed")
            places.append(f)
    expected = range(len(design.absorbed_constants), len(design.absorbed))
    _require(sorted(places) == list(expected), "absorbed")
    _require(not any(each.slope for each in design.groups.values()), "random")


def _likelihood(saved: SavedLikelihood, classes: tuple[Level, ...] | None) -> Likelihood:
    family: Family
    if saved.own_family:
        family = SavedFamily()
        vars(family).update(msgspec.structs.asdict(saved.own_family), name=saved.kind)
        _require(family.means[0] < family.means[1], "own_family")
    else:
        family = FAMILIES[saved.kind](**saved.parameters)
    likelihood = likelihood_for(family, saved.link)
    _require(likelihood.unknown is None, "parameters")
    number = len(set(classes or ()))
    if isinstance(likelihood, ClassLikelihood):
        _require(2 <= number == len(classes or ()) <= limits.CLASSES, "classes")
        return likelihood.with_classes(number)
    _require(classes is None or number == len(classes) == 2, "classes")
    return likelihood


def _design(saved: SavedDesign) -> Design:
    terms = saved.terms
    states = {key: _component(each, states_by_kind()) for key, each in saved.transforms.items()}
    _require(all(state.is_valid() for state in states.values()), "transforms")
    if len(terms) > limits.TERMS:  # only a matrix can be so wide
        _require(len(terms) <= limits.MATRIX_COLUMNS + 1, "terms")
        names = tuple(f"x{j + 1}" for j in range(sum(map(len, terms))))
        design = Design.of_columns(names, intercept=not terms[0])
        _require(design.terms == terms, "terms")
        return design
    sizes = [len(term) for term in terms]
    _require(
        0 not in sizes
        if saved.absorbed or saved.spanned
        else bool(terms or saved.smooths or saved.random),
        "terms",
    )
    _require(max(sizes, default=0) <= limits.INTERACTION_ORDER, "terms")
    controls = sizes[: len(sizes) - (saved.instruments.instrumented if saved.instruments else 0)]
    _require(controls == sorted(controls) and sizes == [len(set(x)) for x in terms], "terms")
    _require(len(set(map(frozenset, terms))) == len(terms), "terms")
    inner = [(*x.term, x.line) for x in saved.smooths] + [t for x in saved.random for t in x.terms]
    found = list(saved.auto.terms) if saved.auto else []
    factors = {
        text: _factor(text, saved, states).plainly_named(states)
        for term in terms + inner + found
        for text in term
    }
    _require(not (found and (inner or saved.absorbed or saved.spanned)), "auto")
    for term in found:
        _require(len(term) in (1, 2) and len(set(found)) == len(found), "auto")
        _require(all(factors[x].is_auto and factors[x].size > 1 for x in term), "auto")
    for smooth in saved.smooths:
        _require(isinstance(factors[smooth.curve].encoding, Smooth), "smooths")
        across = factors[smooth.across or smooth.curve].encoding
        _require(isinstance(across, Smooth) and not (smooth.by and smooth.across), "smooths")
        _require(not smooth.by or bool(factors[smooth.by].levels), "smooths")
    _require(saved.groups.keys() == {term.group for term in saved.random}, "random")
    _require(
        all(isinstance(states[x], Affine) for term in saved.random for x in term.centred), "random"
    )
    _require(not any(each.withholds for each in saved.groups.values()), "random")
    for name, (low, high) in saved.ranges.items():
        _require(saved.columns.get(name, Role.TEXT).is_number and 0 < high - low < np.inf, "ranges")
    return Design(
        terms,
        factors,
        states,
        saved.columns,
        absorbed=tuple(map(restore_grouping, saved.absorbed)),
        smooths=saved.smooths,
        random=saved.random,
        groups={text: restore_grouping(each) for text, each in saved.groups.items()},
        ranges=saved.ranges,
        instruments=_instruments(saved, factors, states),
        spanned=saved.spanned,
        auto=saved.auto,
    )


def _instruments(saved: SavedDesign, known: Container[str], states: States) -> Instruments | None:
    if not (given := saved.instruments):
        return None
    _require(0 < given.instrumented <= sum(map(bool, saved.terms)), "instruments")
    _require(0 < len(given.terms) <= limits.TERMS, "instruments")
    _require(all(0 < len(term) <= limits.INTERACTION_ORDER for term in given.terms), "instruments")
    wide = msgspec.structs.replace(saved, columns=saved.columns | given.columns)
    texts = (text for term in given.terms for text in term if text not in known)
    factors = {text: _factor(text, wide, states).plainly_named(states) for text in texts}
    instrumented = tuple(saved.terms[-given.instrumented :])
    return Instruments(instrumented, tuple(given.terms), factors, given.columns)


def restore_grouping(saved: SavedGrouping) -> Grouping:
    expressions = tuple(map(parse_factor, saved.expressions))
    own = saved.slope
    slope = Slope(parse_factor(own.expression), own.parts, own.scales) if own else None
    grouping = Grouping(expressions, saved.variables, saved.cells, saved.withholds, slope)
    _require(grouping.is_valid(), "design")
    return grouping


def _factor(text: str, saved: SavedDesign, states: States) -> Factor:
    expression = parse_factor(text)
    _require(expression.text == text and not expression.is_offset, "terms")
    is_category = isinstance(expression.node, Category)
    is_text = saved.columns.get(expression.column or "", Role.NUMBER).is_text
    inner = expression.node.operand if isinstance(expression.node, Category) else expression.node
    if isinstance(inner, Prepared) and states[inner.key].gives_levels:
        is_category = is_text = True
    if text not in saved.levels:
        _require(not (is_text or is_category), "levels")
        return Factor.of_number(expression, states)
    levels = saved.levels[text]
    _require(levels.is_valid() and (bool(expression.column) or is_category), "levels")
    _require(all(isinstance(level, str) == is_text for level in levels.levels), "levels")
    return Factor(expression, levels)


def _check_expression(expression: Expression, columns: dict[str, Role], states: States) -> None:
    for name in expression.variables:
        _require(columns[name] not in (Role.AUTO, Role.LEVELS), "columns")
    for node in walk(expression.node):
        if isinstance(node, Event):
            _require(isinstance(states[node.key], EventCells), "transforms")
        elif isinstance(node, Prepared):
            _require(isinstance(states[node.key], PREPARERS[node.function].results), "transforms")
        if isinstance(node, Learned):  # a constant column is only centred, whatever was asked
            kinds: tuple[type, ...] = Affine, *LEARNERS[node.function].results
            _require(isinstance(states[node.key], kinds), "transforms")


def _covariance(saved: Document, spec: ModelSpec) -> Covariance:
    kind, width = COVARIANCES[saved.covariance["kind"]], len(spec.names)
    _require(issubclass(kind, Bayesian) == spec.design.is_penalised, "covariance")
    if saved.covariance_root is None:
        _require(kind is Unavailable, "covariance_root")
        return Unavailable.for_coefficients(width)
    height = spec.design.before_largest + spec.further_thresholds if saved.penalised else width
    covariance = _with_root(saved.covariance, _root(saved.covariance_root, height), width)
    _require(not isinstance(covariance, Bayesian) or covariance.suits(spec), "covariance")
    _require(np.shape(covariance.coefficient_df()) in ((), (width,)), "covariance")
    return covariance


def _with_root(entries: Tagged, root: Root, listed: int) -> Covariance:
    kind, settings = COVARIANCES[entries["kind"]], dict[str, Any]()
    for field in dataclasses.fields(kind)[1:]:
        if field.type is Covariance:
            inner = _with_root(entries[field.name], Root(root.dense[:listed]), listed)
            _require(inner.is_robust and not isinstance(inner, Bayesian), "covariance")
            settings[field.name] = inner
        elif field.name in entries:
            settings[field.name] = _converted(entries[field.name], field.type)
    _require(settings["df"] >= 0, "covariance")
    return kind(root, **settings)


def _root(saved: SavedRoot, height: int) -> Root:
    columns, positions = saved.dense_columns, saved.positions
    _require(len(saved.dense) == height and 0 <= columns <= 2 * height, "covariance_root")
    _require(len(set(positions)) == len(positions) == len(saved.diagonal), "covariance_root")
    _require(all(0 <= position < height for position in positions), "covariance_root")
    dense = np.zeros((height, columns))
    for row, given in zip(dense, saved.dense, strict=True):
        entries = np.frombuffer(given, "<f4") if isinstance(given, bytes) else given
        _require(len(entries) <= columns, "covariance_root")
        row[columns - len(entries) :] = entries
    mixing = None
    if saved.mixing is not None:
        mixing = np.array(saved.mixing) if columns else np.zeros((0, len(positions)))
        fits = mixing.ndim == 2 and len(mixing) == columns and mixing.shape[1] >= len(positions)
        _require(fits, "covariance_root")
    return Root(dense, np.array(positions, np.intp), np.array(saved.diagonal), mixing)


def _null_space(saved: SavedNullSpace, width: int) -> NullSpace:
    columns = saved.columns
    sizes = _matrix([saved.sizes], width, "aliased")[0]
    _require(0 < len(set(columns)) == len(saved.vectors) == len(columns), "aliased")
    _require(min(columns) >= 0 and max(columns) < width and sizes.min() >= 0, "aliased")
    vectors = np.zeros((width, len(columns)))
    for vector, (positions, entries) in zip(vectors.T, saved.vectors, strict=True):
        vector[positions] = _matrix([entries], len(positions), "aliased")[0]
    rounding = _matrix([saved.rounding], width, "aliased")[0] if saved.rounding else None
    return NullSpace(np.array(columns), vectors, sizes, rounding)


def _check_path(path: Shrinkage, names: list[str]) -> None:
    lists: list[Sized] = [path.nonzero, path.deviances, *path.paths.values()]
    if path.validation:
        lists += [path.validation.deviances, path.validation.errors]
    _require(all(len(each) == len(path.alphas) > 0 for each in lists), "path")
    _require(path.paths.keys() <= set(names) and len(path.costs) == len(path.paths), "path")
    _require(min(path.alphas) > 0, "path")


def _effects(saved: SavedEffects | None, design: Design) -> AbsorbedEffects | None:
    _require((saved is None) == (not design.absorbed), "absorbed")
    if saved is None:
        return None
    size, free = sum(design.absorbed_sizes), len(saved.relations) - 2
    _require(len(saved.finite) == len(saved.rows) == size and max(saved.rows) > 0, "absorbed")
    _require(free > 0 if saved.edges else free == 0, "absorbed")
    listed = (*saved.references, *saved.infinite[0], *saved.infinite[1])
    _require(all(0 <= level < size for level in listed), "absorbed")
    opposed_rows = np.array(saved.opposed_rows, np.intp).reshape(
        len(saved.opposed_rows), len(design.absorbed) + 1
    )
    levels_exist = ((opposed_rows[:, :-1] >= 0) & (opposed_rows[:, :-1] < size)).all()
    _require(bool(levels_exist and (abs(opposed_rows[:, -1]) == 1).all()), "absorbed")
    sides = np.zeros(size)
    sides[saved.infinite[0]], sides[saved.infinite[1]] = -1.0, 1.0
    columns = _matrix([each.columns for each in saved.relations], design.width, "absorbed")
    levels = _matrix([each.levels or [0.0] * size for each in saved.relations], size, "absorbed")
    return AbsorbedEffects(
        np.array(saved.finite),
        sides,
        opposed_rows,
        np.array(saved.rows, float),
        np.array(saved.references, np.intp),
        Relations(columns.T.copy(), levels.T.copy()),
        Cone(_matrix(saved.edges, free, "absorbed")) if saved.edges else None,
        _matrix([saved.mean_row], design.width, "absorbed")[0],
        saved.mean_effect,
        saved.summary,
        is_as_saved=True,
    )
