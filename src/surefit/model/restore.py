"""Rebuilding a model from its saved form, trusting nothing in it."""

import dataclasses
import types
import typing
from typing import Any, NoReturn

import numpy as np

from surefit import limits
from surefit.arrays import Floats
from surefit.errors import DataError
from surefit.families import KINDS, Family, Likelihood, Multinomial
from surefit.formula.design import Design, Factor
from surefit.formula.extras import Extras
from surefit.formula.learning import text_role
from surefit.formula.parser import parse_factor
from surefit.formula.syntax import Category, Expression, Learned, walk
from surefit.formula.transforms import Affine, BSpline, NaturalSpline, Orthogonal, Powers, Transform
from surefit.inference.covariance import Errors
from surefit.inference.statistics import Statistics
from surefit.io import Level, Role
from surefit.linalg import Cone, NullSpace
from surefit.model.fitted import Fitted, Omitted, Shrinkage
from surefit.model.model import Model, Runaway
from surefit.model.storage import TRAITS, TRANSFORMS
from surefit.passes.sample import Recipe
from surefit.passes.weights import FREQUENCY, PRIOR, SAMPLING, Weighting
from surefit.solve.certificate import Certificate
from surefit.solve.gradient_descent import Run
from surefit.solve.loss import Progress

_STATES = {
    "center": Affine,
    "scale": Affine,
    "poly": Powers | Orthogonal,
    "bs": BSpline,
    "cr": NaturalSpline,
}


class SavedFamily(Family):
    """A user's family without its code: enough to predict, and to print a summary."""

    name = ""

    def natural_parameter(self, *_: Any) -> NoReturn:
        raise DataError(
            f"A saved model does not hold the code of the {self.name} family. Fit again."
        )

    log_partition = log_base = variance = natural_parameter  # type: ignore[assignment]


def restore(document: dict[str, Any]) -> Fitted:
    """Raise ValueError, KeyError or TypeError on anything that `to_text` could not have written."""

    def get(key: str, kind: Any) -> Any:
        return _typed(document[key], kind, key)

    offsets = [parse_factor(text) for text in get("offsets", list[str])]
    response, states = (
        parse_factor(get("response", str)),
        _states(get("transforms", dict[str, dict[str, Any]])),
    )
    design = _design(get, states)
    response_roles = get("response_columns", dict[str, Role])
    for expression in (*(factor.expression for factor in design.factors.values()), *offsets):
        _check_expression(expression, design.roles, states)
    _check_expression(response, response_roles, states)
    _require(all(offset.is_offset for offset in offsets), "offsets")
    classes = get("classes", list[Level] | None)
    _keep_marks(response_roles, response, classes)
    family = _family(
        get("family", str), get("own_family", dict[str, Any] | None), document, classes
    )
    size = (family.lines or 1) + 1
    _require(
        len(set(classes)) == len(classes) == size > 1 if classes else not family.lines, "classes"
    )
    likelihood = Likelihood.of(family, get("link", str))
    extras = Extras(**get("extras", dict[str, str]))
    recipe = Recipe(
        get("formula", str),
        response,
        response_roles,
        design,
        offsets,
        extras,
        likelihood,
        classes and tuple(classes),
        _weighting(document.get("weighting", {}), extras),
        _typed(document.get("fractional", False), bool, "fractional"),
    )
    statistics, certificate = get("statistics", Statistics), get("certificate", Certificate)
    coefficients, width, rank = (
        get("coefficients", dict[str, float]),
        len(recipe.names),
        statistics.rank,
    )
    _require(coefficients.keys() == set(recipe.names), "coefficients")
    _require(
        0 <= rank <= min(width, statistics.nobs * recipe.lines)
        and statistics.nobs > 0
        and statistics.lines == recipe.lines,
        "statistics",
    )
    _require(not statistics.dispersion < 0 and not get("df", float) < 0, "statistics")
    rows = get("covariance_root", list[list[float]])
    if shrinkage := _shrinkage(document.get("elastic_net"), recipe.names):
        root, rank = np.full((width, 1), np.nan), width
    else:
        _require(len(rows) == width and all(len(row) <= rank for row in rows), "covariance_root")
        root = np.array([[0.0] * (rank - len(row)) + row for row in rows])
    aliased, runaway = _null_space(document["aliased"], width), None
    if (saved := get("runaway", dict[str, Any] | None)) is not None:
        free = _null_space(saved["free"], width)
        _require(free is not None, "runaway")
        assert free is not None
        runaway = Runaway(free, Cone(_matrix(saved["edges"], len(free), "runaway")))
    _require(rank + len(aliased or ()) + len(runaway.free if runaway else ()) == width, "aliased")
    coef = _matrix([[coefficients[name] for name in recipe.names]], width, "coefficients")[0]
    history = [
        Progress(*_typed(row, tuple[int, float, float], "history"))
        for row in get("history", list[Any])
    ]
    return Fitted(
        Model(recipe, coef, root, get("df", float), aliased, runaway),
        statistics,
        certificate,
        get("omitted", Omitted),
        get("penalty", str | None),
        history,
        get("gradient_descent", Run | None),
        get("errors", Errors),
        _typed(document.get("fingerprint"), str | None, "fingerprint"),
        shrinkage,
    )


def _weighting(saved: Any, extras: Extras) -> Weighting:
    found: Weighting = _typed(saved, Weighting, "weighting")
    kinds = [PRIOR] if extras.weights is None else [PRIOR, SAMPLING, FREQUENCY]
    most = 0 if extras.exposure is None else 1
    valid = found.kind in kinds and found.divisor > 0 and 0 <= found.exposure_power <= most
    _require(valid, "weighting")
    return found


def _shrinkage(saved: Any, names: list[str]) -> Shrinkage | None:
    found: Shrinkage | None = _typed(saved, Shrinkage | None, "elastic_net")
    if found:
        lists: list[Any] = [found.nonzero, found.deviances, *found.paths.values()]
        lists += [found.validation.deviances, found.validation.errors] if found.validation else []
        fits = all(len(each) == len(found.alphas) > 0 for each in lists)
        known = found.paths.keys() <= set(names) and len(found.costs) == len(found.paths)
        _require(fits and known and min(found.alphas) > 0, "elastic_net")
    return found


def _require(condition: bool, key: str) -> None:
    if not condition:
        raise ValueError(f"its {key!r} entry is not valid")


def _typed(value: Any, kind: Any, key: str) -> Any:
    """Check a JSON value against a type annotation, and convert it."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        if value is None and type(None) in parts:
            return None
        return _typed(value, type(value) if type(value) in parts else parts[0], key)
    if origin is list and isinstance(value, list):
        return [_typed(item, parts[0], key) for item in value]
    if origin is tuple and isinstance(value, list):
        return [_typed(item, part, key) for item, part in zip(value, parts, strict=True)]
    if origin is dict and isinstance(value, dict):
        return {name: _typed(item, parts[1], key) for name, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        hints = typing.get_type_hints(kind)
        names = [
            f.name for f in dataclasses.fields(kind) if f.name in value
        ]  # others have defaults
        return kind(**{name: _typed(value[name], hints[name], key) for name in names})
    if kind is float and isinstance(value, dict) and value.get("number") in ("nan", "inf", "-inf"):
        return float(value["number"])
    if kind is Role or (kind is float and type(value) is int):
        return kind(value)
    _require(kind is Any or type(value) is kind, key)
    return value


def _matrix(rows: Any, width: int, key: str) -> Floats:
    matrix = np.array(_typed(rows, list[list[float]], key))
    _require(matrix.shape[1:] == (width,) and bool(np.isfinite(matrix).all()), key)
    return matrix


def _null_space(saved: Any, width: int) -> NullSpace | None:
    if saved is None:
        return None
    columns = _typed(saved["columns"], list[int], "aliased")
    vectors, sizes = (_matrix(x, width, "aliased") for x in (saved["vectors"], [saved["sizes"]]))
    _require(len(set(columns)) == len(vectors) == len(columns), "aliased")
    _require(min(columns) >= 0 and max(columns) < width and sizes.min() >= 0, "aliased")
    return NullSpace(np.array(columns), np.ascontiguousarray(vectors.T), sizes[0])


def _family(
    name: str, own: dict[str, Any] | None, document: dict[str, Any], classes: Any
) -> Family:
    if own is None:
        parameters = _typed(document.get("parameters", {}), dict[str, float], "parameters")
        built = Multinomial(len(classes)) if name == "multinomial" else KINDS[name](**parameters)
        _require(name != "negative_binomial" or bool(parameters), "parameters")
        return built
    family = SavedFamily()
    family.name, family.means = name, tuple(_typed(own["means"], tuple[float, float], "own_family"))
    _require(family.means[0] < family.means[1], "own_family")
    for trait in TRAITS:
        setattr(family, trait, _typed(own[trait], bool, "own_family"))
    return family


def _states(saved: dict[str, dict[str, Any]]) -> dict[str, Transform]:
    states = {key: _typed(x, TRANSFORMS[x["kind"]], "transforms") for key, x in saved.items()}
    for state in states.values():
        numbers = np.hstack(list(dataclasses.astuple(state))).astype(float)
        knots = np.diff(getattr(state, "knots", [0, 1]))
        valid = np.isfinite(numbers).all() and 0 < len(knots) <= limits.SPLINE_COLUMNS + 2
        match state:
            case Affine(scale=scale):
                valid &= scale != 0
            case Powers(degree):
                valid &= 0 < degree <= limits.DEGREE
            case Orthogonal(shifts, norms):
                valid &= 0 < len(shifts) == len(norms) - 1 <= limits.DEGREE and min(norms) > 0
            case BSpline(degree=degree):
                valid &= 0 <= degree <= limits.DEGREE and (knots >= 0).all() and knots.any()
                valid &= bool(state.fields)
            case NaturalSpline(means=means):
                valid &= (knots > 0).all() and len(means) in (0, len(knots) + 1)
        _require(bool(valid), "transforms")
    return states


def _design(get: Any, states: dict[str, Transform]) -> Design:
    terms = [tuple(term) for term in get("terms", list[list[str]])]
    if len(terms) > limits.TERMS:  # only a matrix can be so wide
        _require(len(terms) <= limits.MATRIX_COLUMNS + 1, "terms")
        names = tuple(f"x{j + 1}" for j in range(len(terms) - (not terms[0])))
        _require((design := Design.of_columns(names, not terms[0])).terms == terms, "terms")
        return design
    sizes = [len(term) for term in terms]
    _require(0 < len(terms) <= limits.TERMS and max(sizes) <= limits.INTERACTION_ORDER, "terms")
    _require(sizes == sorted(sizes) == [len(set(term)) for term in terms], "terms")
    _require(len(set(map(frozenset, terms))) == len(terms), "terms")
    saved, columns, factors = (
        get("levels", dict[str, dict[str, Any]]),
        get("columns", dict[str, Role]),
        {},
    )
    for text in dict.fromkeys(text for term in terms for text in term):
        expression = parse_factor(text)
        node = expression.node
        _require(expression.text == text and not expression.is_offset, "terms")
        if text in saved:
            levels = _typed(saved[text]["levels"], list[Level], "levels")
            reference = _typed(saved[text]["reference"], int, "levels")
            _require(0 <= reference < len(levels) == len(set(levels)), "levels")
            textual = columns.get(expression.column or "", Role.NUMBER).is_text
            _require(all(isinstance(level, str) == textual for level in levels), "levels")
            _require(bool(expression.column) or isinstance(node, Category), "levels")
            factors[text] = Factor(expression, tuple(levels), reference)
            _keep_marks(columns, expression, levels)
            continue
        textual = columns.get(expression.column or "", Role.NUMBER).is_text
        _require(not (textual or isinstance(node, Category)), "levels")
        state = states[node.key] if isinstance(node, Learned) else None
        factors[text] = Factor(expression, transform=state if state and state.fields else None)
    return Design(terms, factors, states, columns)


def _keep_marks(columns: dict[str, Role], expression: Expression, levels: Any) -> None:
    """Read NA as a level where the model has it as one. Older files call that column text."""
    if (name := expression.column) and columns.get(name) is Role.TEXT:
        columns[name] = text_role(levels or ())


def _check_expression(
    expression: Expression, columns: dict[str, Role], states: dict[str, Transform]
) -> None:
    for name in expression.variables:
        _require(columns[name] not in (Role.AUTO, Role.LEVELS), "columns")
    for node in walk(expression.node):
        if isinstance(node, Learned):
            _require(isinstance(states[node.key], Affine | _STATES[node.function]), "transforms")
