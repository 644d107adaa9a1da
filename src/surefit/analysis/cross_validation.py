"""Measuring a way of fitting on rows that had no part in any of its steps."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from surefit.analysis.evaluation import Evaluation, evaluate
from surefit.analysis.fit_with_data import require_optimum
from surefit.analysis.refitting import Refitter
from surefit.arrays import Floats, Integers
from surefit.covariances.options import UsualErrors
from surefit.engine.progress import announce, listening
from surefit.errors import DataError, FormulaError, SurefitError, option, quote
from surefit.families import Poisson, Tweedie
from surefit.faults import Fault
from surefit.fitting.pipeline import fit_table
from surefit.fitting.request import Request
from surefit.fitting.theta import NoFiniteTheta
from surefit.formula.auto_inputs import ID
from surefit.formula.tokens import written
from surefit.inference.distributions import critical_value
from surefit.inference.statistics import prior_weights
from surefit.io import Role, Table
from surefit.io.completed import Gathered, View
from surefit.io.sources import split, with_columns
from surefit.likelihoods import likelihood_for
from surefit.model.fitted import Fitted
from surefit.model.origin import training_sample
from surefit.model_frame.copies import Cells, Copies
from surefit.model_frame.frame import ModelFrame, Part
from surefit.model_frame.groups import cluster_keys, distinct_rows
from surefit.model_frame.prepare import prepare_again
from surefit.model_frame.spec import ModelSpec
from surefit.model_frame.weights import FREQUENCY, exposure_power
from surefit.penalties.elastic_net import ElasticNet
from surefit.penalties.elastic_net.validation import deal_units
from surefit.wording import counted, listed, quoted, say

FOLD, COUNT = "(fold)", "(count)"
SHARED_CELLS = 10
"""A table of individuals would hardly have this many cells whose rows all differ in outcome."""
MEASURES = (
    "mean_deviance",
    "concordance",
    "rmse",
    "log_loss",
    "accuracy",
    "auc",
    "brier",
    "gini",
)
"""KS is left out, since its largest gap grows as a fold shrinks."""


def cross_validate(
    fitted: Fitted, table: Table, folds: int, groups: str | None, seed: int, level: float
) -> pd.DataFrame:
    """Fit without each fold in turn, and measure the predictions for that fold."""
    if not (isinstance(folds, int) and 2 <= folds <= 1000):
        raise FormulaError(f"{option('folds')} takes a whole number from 2 to 1,000.")
    if not isinstance(groups, str | None):
        raise FormulaError(f"{option('groups')} takes the name of a column.")
    if fitted.run:
        require_optimum(fitted, "Cross-validation")
    spec, request = fitted.model.spec, _request(fitted, table)
    is_read = isinstance(table, View) or not split(table, len(spec.columns_read))
    table, together = table if is_read else Gathered(table), _together(fitted, groups)
    table.resolve_all(together)
    sample = training_sample(fitted, table, together)[1]
    cells = None if together else Cells.of(sample)
    copies, found, new = cells.copies() if cells else None, [], 0
    if cells and not copies and (counts := _counts(sample, cells, table)) is not None:
        splits = _shared_out(sample, counts, table, folds, seed)
        request = replace(request, model=replace(request.model, weights=FREQUENCY))
        request = _with_extras(request, weights=COUNT)
    else:
        dealt = np.full(table.height, -1)
        dealt[sample.positions] = (
            _dealt_rows(sample, cells, copies, folds, seed)
            if cells
            else _dealt_groups(sample, together, folds, seed)
        )
        splits = ([{FOLD: (dealt >= 0) & (dealt != k)}, {FOLD: dealt == k}] for k in range(folds))
    request = _with_extras(request, where=f"{written(FOLD)} == 1")
    for fold, columns in enumerate(splits):
        announce(f"Fitting fold {fold + 1} of {folds}")
        try:
            with listening(None):
                own, substituted = _held_out(request, *(with_columns(table, x) for x in columns))
        except SurefitError as error:
            error.args = (f"Without fold {fold + 1} of {folds}: {error}",)
            raise
        found.append(own)
        new += substituted
    frame = _pooled(found, level)
    if spec.risk and spec.risk.times:  # a partial likelihood depends on the size of the fold
        frame = frame.drop(["deviance", "mean_deviance"])
    frame.attrs |= {"decimals": dict.fromkeys(frame, 0), "significant": dict.fromkeys(frame, 3)}
    frame.attrs["notes"] = list(_notes(found, together, new, fitted.statistics.nobs))
    if request.model.likelihood.unknown:
        scale = say("Poisson's") if spec.likelihood.family.discrete else say("at a power of 1.5")
        note = say("The deviance is {}, so that it compares between models.", scale)
        frame.attrs["notes"].append(note)
    if copies:
        frame.attrs["notes"].append(say("Rows that are copies of each other were kept together."))
    return frame


def _request(fitted: Fitted, table: Table) -> Request:
    """Ask for the same fit, with its penalty. Errors of another kind change only a smooth."""
    refitter = Refitter(fitted, [table], "Folds")
    request = refitter.request(refitter.formula)
    model = replace(request.model, allows_wide=fitted.penalty.allows_wide)
    if (call := model.formula.auto) and (found := fitted.model.spec.design.auto):
        # What is an ID does not depend on the response, and fewer rows might misjudge it.
        call = call.without_ids([x for x, why in found.left_out.items() if why == ID])
        model = replace(model, formula=replace(model.formula, auto=call))
    errors = request.errors if fitted.model.spec.design.smooths else UsualErrors()
    return replace(request, model=model, penalty=fitted.penalty, errors=errors)


def _together(fitted: Fitted, groups: str | None) -> list[str]:
    """Name the columns whose rows stay in one fold: that given, or those of the fit."""
    spec = fitted.model.spec
    if groups is None and isinstance(fitted.penalty, ElasticNet):
        groups = fitted.penalty.groups
    absorbed = {name for each in spec.design.absorbed for name in each.columns}
    if groups in absorbed:
        raise FormulaError(
            f"{quote(groups)} is absorbed, so the model predicts nothing for a group that it has "
            f"not seen. Leave out {option('groups')}, or give it a random effect."
        )
    if groups is not None:
        return [groups]
    if spec.extras.cluster is not None:
        columns = spec.extras.columns_of(spec.extras.cluster, spec.extras.strata)
        return [] if absorbed & {*columns} else columns
    if spec.risk and not spec.risk.times:  # matched sets
        return [name for x in spec.risk.strata for name in x.variables]
    return []


def _with_extras(request: Request, **changes: Any) -> Request:
    extras = replace(request.model.extras, **changes)
    return replace(request, model=replace(request.model, extras=extras))


def _counts(sample: ModelFrame, cells: Cells, table: Table) -> Floats | None:
    """Return the weights if they count rows, as a frequency does.

    So do prior weights in a contingency table, but not amounts such as loans'.
    """
    spec, family = sample.spec, sample.spec.likelihood.family
    if spec.weighting.kind == FREQUENCY:
        return cells.counts
    if not spec.precisions or spec.extras.trials or family.estimates_dispersion or spec.risk:
        return None
    weights = prior_weights(sample.rows)
    if (weights == 1).all() or (weights % 1).any() or (cells.response % 1).any():
        return None
    if _is_tabulated(cells.of_rows, cells.response):
        return weights
    own, finest = table.resolve_all([*spec.response_roles, spec.precisions]), cells.of_rows
    for column in table.try_read(
        {x: Role.AUTO for x in table.names if x and x not in own}
    ).values():
        if not isinstance(column, Fault):  # it may be a factor of the table that the formula omits
            keys = cluster_keys(column)[sample.positions]
            if pd.Series(cells.response).groupby(keys).nunique().max() > 1:  # no ID, no outcome
                finest = distinct_rows(np.column_stack([finest, keys]))[0]
    return weights if _is_tabulated(finest, cells.response) else None


def _is_tabulated(cells: Integers, outcomes: Floats) -> bool:
    """Tell whether rows share cells, but never an outcome too, as individuals would by chance."""
    sizes = np.bincount(cells)
    has_twins = pd.DataFrame({"cell": cells, "outcome": outcomes}).duplicated().any()
    return not has_twins and int((sizes > 1).sum()) >= min(SHARED_CELLS, len(sizes) / 2)


def _dealt_rows(
    sample: ModelFrame, cells: Cells, copies: Copies | None, folds: int, seed: int
) -> Integers:
    """Return each row's fold, the same for any formula. Each gets its share of the classes."""
    y, spec = cells.response, sample.spec
    units = cells.originals(copies) if copies else np.arange(len(y))
    keys = np.empty(units.max() + 1)
    keys[units] = y if spec.likelihood.family.classifies or spec.risk else y == 0
    return np.asarray(deal_units(keys, folds, seed, "row")[units])


def _shared_out(
    sample: ModelFrame, counts: Floats, table: Table, folds: int, seed: int
) -> Iterator[list[dict[str, Any]]]:
    """For each fold, yield the counts that are fitted and those that are held out."""
    rng, whole = np.random.default_rng(seed), np.zeros(table.height, np.int64)
    whole[sample.positions] = counts
    left = whole.copy()
    for fold in range(folds):
        held = rng.binomial(left, 1 / (folds - fold))
        left -= held
        yield [{FOLD: x > 0, COUNT: x} for x in (whole - held, held)]


def _dealt_groups(sample: ModelFrame, together: list[str], folds: int, seed: int) -> Integers:
    """Return each row's fold. Each fold gets its share of the larger groups."""

    def keys_of(part: Part) -> Integers:
        for name in together:
            gaps = part.frame.columns[name].missing()
            if gaps is not None and gaps[part.positions].any():
                raise DataError(f"{quote(name)} is missing in some of the fitted rows.", [name])
        return np.column_stack(
            [cluster_keys(part.frame.columns[x])[part.positions] for x in together]
        )

    units, keys = distinct_rows(sample.collect(keys_of))
    order = np.lexsort(keys.T)  # so that the order of the rows does not matter
    dealt = np.empty(len(keys), int)
    dealt[order] = deal_units(-np.bincount(units)[order], folds, seed, "group")
    return np.asarray(dealt[units])


def _held_out(request: Request, fitted: Table, held: Table) -> tuple[Evaluation, int]:
    """Also count the rows in which a level that is new was taken for the reference."""
    try:
        model = fit_table(request, fitted).model
    except NoFiniteTheta:  # its limit predicts all the same
        limit = likelihood_for(Poisson(), request.model.likelihood.link.name)
        model = fit_table(
            replace(request, model=replace(request.model, likelihood=limit)), fitted
        ).model
    if request.model.likelihood.unknown:
        model = replace(model, spec=_on_a_common_scale(model.spec))
    unseen = "nan" if model.absorbed else "reference"
    rows = prepare_again(model.spec.without_instruments, held, unseen)

    def substituted(part: Part) -> int:
        flags = part.frame.substituted
        return 0 if flags is None else int(flags[part.positions].sum())

    return evaluate(model, model.with_effects(rows), "nan"), rows.parts.run(substituted)


def _on_a_common_scale(spec: ModelSpec) -> ModelSpec:
    """Each model has its own theta or power, and deviances at different ones do not compare."""
    family = Poisson() if spec.likelihood.family.discrete else Tweedie(1.5)
    likelihood = likelihood_for(family, spec.likelihood.link.name)
    weighting = replace(spec.weighting, exposure_power=exposure_power(likelihood, spec.extras))
    return replace(spec, likelihood=likelihood, weighting=weighting)


def _pooled(folds: list[Evaluation], level: float) -> pd.DataFrame:
    """Average each measure over the folds by their rows. Its error comes from how they differ.

    The folds share most of their training rows, so they differ less than new samples would.
    """
    sizes = np.array([x.nobs for x in folds], float)
    each = pd.DataFrame([x.scalars() | {"mean_deviance": x.deviance / x.nobs} for x in folds])
    rows = {}
    for name in (x for x in MEASURES if x in each):
        values = each[name].to_numpy(float) ** (1 + (name == "rmse"))
        values, shares = values[~np.isnan(values)], sizes[~np.isnan(values)]
        if len(values) < 2:
            continue
        mean = np.average(values, weights=shares)
        se = np.std(shares * (values - mean) / shares.mean(), ddof=1)
        se *= np.sqrt(1 / len(values) + 1 / (len(folds) - 1))  # Nadeau and Bengio's correction
        ends = mean + np.array([-1, 1]) * se * critical_value(level, len(values) - 1)
        ends = ends.clip(-1 if name == "gini" else 0, 1 if name in _SHARES else np.inf)
        if name == "rmse":
            mean, se, ends = mean**0.5, se / (2 * mean**0.5 or 1), ends**0.5
        rows[name] = np.array([mean, se, *ends])
    rows = {"deviance": rows["mean_deviance"] * sizes.sum()} | rows
    return pd.DataFrame.from_dict(rows, "index", columns=["estimate", "se", "lower", "upper"])


_SHARES = "concordance", "accuracy", "auc", "gini"


def _notes(folds: list[Evaluation], together: list[str], new: int, fitted: int) -> Iterator[str]:
    scored = sum(x.nobs for x in folds)
    yield say(
        "Each measure is on held-out rows, {:,} in {} folds. Its error comes from how the folds "
        "differ.",
        scored,
        len(folds),
    )
    if together:
        yield say("The rows of each group of {} were kept together.", listed(map(quoted, together)))
    if new:
        yield say(
            "In {}, a level that the other folds lack was scored as the reference.",
            counted(new, "row"),
        )
    if scored < fitted:
        yield say("The other folds gave no prediction for {}.", counted(fitted - scored, "row"))
    yield from dict.fromkeys(x.note for x in folds if x.note)
