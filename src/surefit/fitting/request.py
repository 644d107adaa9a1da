"""From the arguments of `fit` to a checked request."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from surefit import limits
from surefit.arrays import Torch
from surefit.combinations import Feature, goes_with, require_combination
from surefit.covariances import HC, Cluster, Errors, errors_for
from surefit.covariances.options import by_matched_sets
from surefit.errors import DataError, FormulaError, choose, option, spell
from surefit.families import Family
from surefit.formula.design import Design
from surefit.formula.dialects import robust_errors
from surefit.formula.expressions import column_expression
from surefit.formula.extras import Extras
from surefit.formula.names import condition_for, parse_for
from surefit.formula.panel import Panel, PanelTable, in_time
from surefit.formula.parsed import Formula
from surefit.formula.risk import HOW
from surefit.formula.syntax import event_among
from surefit.io import ArrayTable, Table, as_table
from surefit.io.completed import Gathered, View
from surefit.io.names import Names
from surefit.likelihoods import Likelihood, likelihood_for
from surefit.likelihoods.partial import ConditionalBinomial, Cox
from surefit.model_frame.placement import placed
from surefit.model_frame.prepare import ModelRequest
from surefit.model_frame.weights import FREQUENCY, PRIOR, SAMPLING, Frequency, Sampling
from surefit.penalties import PENALTIES, NoPenalty, Penalty
from surefit.penalties.base import Method
from surefit.solvers.gradient_descent import GradientDescent
from surefit.solvers.newton import Newton


@dataclass(frozen=True)
class Request:
    """Everything that the user has asked for, parsed and checked."""

    model: ModelRequest
    penalty: Penalty
    method: Method
    errors: Errors
    device: Torch | None


def requested(formula: str, data: Any, given: Mapping[str, Any]) -> tuple[Request, Table]:
    """Open the data, and parse the formula against its names. `given` holds other arguments."""
    given = defaultdict(lambda: None, {"family": "gaussian", "by": ()}, **given)
    cov, penalty = given["cov"], given["penalty"] or NoPenalty()
    kind, weights = _weights(given["weights"], cov)
    extras = Extras(weights, given["offset"], given["exposure"], given["trials"])
    table, device = placed(as_table(data), given["device"])
    if given["panel"] is not None:
        table = table if isinstance(table, View) else Gathered(table)
        extras = replace(extras, panel=Panel.learn(given["panel"], table))
    errors = errors_for(cov)
    extras = replace(errors.needing(extras), required=tuple(given["by"])).combining(table)
    if penalty.dealt_by is not None:
        extras = replace(extras, cluster=penalty.dealt_by)

    jobs = (*extras.taken, *extras.required)
    names = Names.of(table)
    extras = replace(extras, where=condition_for(given["where"], names))
    parsed = _wide_formula(formula, table, jobs, penalty.allows_wide)
    parsed = parsed or parse_for(formula, names, jobs)
    likelihood = _likelihood(parsed, given["family"], given["link"])
    if given["penalty"]:
        penalty.check(likelihood, given["solver"] or Newton())
    errors = by_matched_sets(errors, parsed.risk)
    extras = errors.needing(extras).combining(table) if parsed.risk and errors.is_robust else extras
    model = ModelRequest(
        text=formula,
        formula=parsed,
        extras=extras,
        likelihood=likelihood,
        weights=kind,
        robust=errors.is_robust,
        allows_wide=penalty.allows_wide,
        validates=getattr(penalty, "validates", False),
    )
    request = Request(model, penalty, given["solver"] or Newton(), errors, device)
    if given["device"] == "auto" and not goes_with(model.formula, Feature.DEVICE):
        request = replace(request, device=None)
    require_combination(model.formula, *features_of(request))
    return _clustered_by_its_group(request), _in_time(table, model)


def _likelihood(formula: Formula, family: str | Family, link: str | None) -> Likelihood:
    """`Surv()` asks for Cox's, and `strata()` alone for the conditional one."""
    given, risk = likelihood_for(family, link), formula.risk
    kind, name = type(given.family), given.family.name
    if not risk:
        if kind is Cox:
            raise FormulaError(f"Cox regression needs the follow-up on the left of ~. {HOW}")
        if kind is ConditionalBinomial:
            raise FormulaError("Name the matched sets in the formula: case ~ x + strata(set).")
        return given
    if risk.times:
        if not (kind is Cox or given.is_least_squares):
            raise FormulaError(
                f"Surv() gives Cox regression, so leave out {option('family')} and "
                f"{option('link')}. Parametric survival models are not offered."
            )
        return likelihood_for("cox")
    if kind is ConditionalBinomial or (name, given.link.name) == ("binomial", "logit"):
        return likelihood_for("conditional_binomial")
    raise FormulaError(
        f"strata() is for Surv(), or for matched sets with {option('family', 'binomial')} and the "
        "logit link. In another model, give each level an effect: y ~ x | group."
    )


def _in_time(table: Table, model: ModelRequest) -> Table:
    """Add the shifted columns. Only a series that is summed over its units may repeat a time."""
    panel, condition = model.extras.panel, model.extras.condition
    names = model.formula.variables + (condition.variables if condition else [])
    table = in_time(table, panel, names + ([panel.period] if panel else []))
    if panel and isinstance(table, PanelTable):
        if panel.unit is not None or model.extras.serial != "across units":
            table.require_distinct_times()
        table.require_reach()
    return table


def features_of(request: Request) -> list[Feature]:
    """List what is asked for, of the things that some kind of term does not go with."""
    model, method = request.model, request.method
    asked = {
        Feature.ABSORBED: model.formula.absorbed,
        Feature.RANDOM: model.formula.random,
        Feature.INSTRUMENTS: model.formula.instrumented,
        Feature.EVENT_STUDY: event_among(model.formula.factors.values()),
        Feature.OTHER_FAMILIES: not (model.likelihood.is_least_squares or model.formula.risk),
        Feature.CLUSTERED: model.formula.auto and model.extras.cluster,
        Feature.STRATA: model.formula.auto and model.extras.strata,
        Feature.SEVERAL_WAYS: model.extras.other_clusters,
        Feature.ORDINAL: model.likelihood.has_classes and not model.likelihood.is_stacked,
        Feature.MULTINOMIAL: model.likelihood.is_stacked,
        Feature.PENALTY: request.penalty.name,
        Feature.DESCENT: isinstance(method, GradientDescent),
        Feature.LIMIT: isinstance(method, Newton) and method.separation == "limit",
        Feature.DEVICE: request.device,
    }
    return [*(feature for feature, is_asked in asked.items() if is_asked), *request.errors.features]


def _clustered_by_its_group(request: Request) -> Request:
    """In a survey with no clusters, the levels of a random group are the units that were drawn."""
    model = request.model
    columns = [each.column for group in model.formula.groups.values() for each in group]
    is_survey = model.extras.strata is not None or (model.weights == SAMPLING and not model.robust)
    if not is_survey or model.extras.cluster is not None or len(columns) != 1 or not columns[0]:
        return request
    errors = Cluster(columns[0], strata=model.extras.strata)
    model = replace(model, extras=errors.needing(model.extras), robust=True)
    return replace(request, model=model, errors=errors)


def _weights(weights: Any, cov: Any) -> tuple[str | None, Any]:
    """Return their kind, if the user has said it, and their column."""
    if isinstance(weights, Sampling):
        return SAMPLING, weights.column
    if isinstance(weights, Frequency):
        return FREQUENCY, weights.column
    return PRIOR if cov == "model" else None, weights


def check_options(weights: Any, cov: Any, penalty: Any, solver: Any) -> None:
    """Refuse options that are wrong whatever the data."""
    if isinstance(weights, Sampling | Frequency) and weights.column is None:
        raise FormulaError(f"{type(weights).__name__} needs a column.")
    _check_type("penalty", penalty, *(kind for kind in PENALTIES.values() if kind.name))
    _check_type("solver", solver, Newton, GradientDescent)
    check_covariance(cov, weights, penalty or NoPenalty())


def check_covariance(cov: Any, weights: Any, penalty: Penalty) -> None:
    """Refuse standard errors that do not suit the weights or the penalty."""
    if isinstance(cov, str) and cov.lower().startswith("cluster"):
        how = spell("cov=surefit.Cluster(column)", "--cluster COLUMN")
        raise FormulaError(f"To cluster, name the column: {how}.")
    if isinstance(cov, str) and cov.lower() in ("robust", "sandwich", "white", "hetero"):
        raise FormulaError(robust_errors())
    if isinstance(cov, str) and cov.lower() in ("hac", "nw", "newey", "neweywest", "dk"):
        how = spell("cov=surefit.NeweyWest() or surefit.DriscollKraay()", "--cov newey-west")
        raise FormulaError(f"For serial correlation, give {option('panel')}, and {how}.")
    if not isinstance(cov, Errors | None):
        choose("covariance", cov, [*HC, "model"])
    if cov == "model" and isinstance(weights, Sampling):
        raise FormulaError(
            f"Model-based errors do not hold with sampling weights. Drop {option('cov', 'model')}."
        )
    if cov not in (None, "model") and not penalty.allows_robust_errors:
        raise FormulaError("Robust standard errors are not defined for a fit with a penalty.")


def _wide_formula(
    text: str, table: Table, jobs: tuple[str, ...], penalised: bool
) -> Formula | None:
    """Stand in for the parser where a matrix has more columns than a formula may have terms."""
    if not isinstance(table, ArrayTable) or len(table.predictors) < limits.COLUMNS:
        return None
    if len(table.predictors) > limits.MATRIX_COLUMNS or not penalised:
        raise DataError(
            f"X has {len(table.predictors):,} columns. The limit is {limits.COLUMNS:,} with the "
            f"intercept, or {limits.MATRIX_COLUMNS:,} with penalty=surefit.ElasticNet()."
        )
    if text not in ("y ~ .", "y ~ 0 + .") or set(table.columns) != {"y", *jobs}:
        return None
    design = Design.of_columns(tuple(table.predictors), intercept=text == "y ~ .")
    factors = {name: factor.expression for name, factor in design.factors.items()}
    return Formula(column_expression("y"), design.terms, factors, [], [])


def _check_type(name: str, value: object, *kinds: type) -> None:
    if value is not None and not isinstance(value, kinds):
        choices = " or ".join(f"surefit.{kind.__name__}()" for kind in kinds)
        raise FormulaError(f"{name}= takes {choices}, and not {value!r}.")
