"""Turning a fit into the entries of a saved model."""

from dataclasses import asdict, replace
from typing import Any, TypeVar

import msgspec
import numpy as np

from surefit.analysis.sketching import sketched
from surefit.arrays import Floats
from surefit.covariances import Covariance, Unavailable
from surefit.formula.risk import Risk
from surefit.formula.terms import Levels
from surefit.formula.terms.grouping import Grouping
from surefit.likelihoods import FAMILIES, Likelihood
from surefit.linalg import NullSpace, Root
from surefit.model.baseline import Baseline
from surefit.model.fitted import Fitted
from surefit.model.withholding import handed_on
from surefit.model_frame.spec import ModelSpec
from surefit.results.saved.document import (
    FORMAT,
    VERSION,
    Document,
    OwnFamily,
    SavedBaseline,
    SavedCone,
    SavedDesign,
    SavedEffects,
    SavedGrouping,
    SavedInstruments,
    SavedLikelihood,
    SavedNullSpace,
    SavedPenalised,
    SavedRelation,
    SavedResponse,
    SavedRoot,
    SavedSlope,
    Tagged,
)
from surefit.results.saved.text import to_json
from surefit.solvers.absorbed.effects import AbsorbedEffects

T = TypeVar("T")


def to_text(fitted: Fitted, all_levels: bool = False) -> str:
    """Return the content of the file. With `all_levels`, no absorbed level is withheld."""
    return to_json(entries_of(fitted, all_levels))


def premium_text(fits: list[Fitted], loading: float) -> str:
    premium = [entries_of(fitted, False) for fitted in fits]
    return to_json({"format": FORMAT, "version": VERSION, "loading": loading, "premium": premium})


def entries_of(fitted: Fitted, all_levels: bool) -> Any:
    if fitted.copies:  # they are pooled again when the file is read
        copies = [entries_of(replace(x, excerpt=None), all_levels) for x in fitted.copies]
        copies[0] |= _sketch_entry(fitted)
        imputation = msgspec.to_builtins(fitted.imputation)
        return {"format": FORMAT, "version": VERSION, "imputation": imputation, "copies": copies}
    document = _document(fitted if all_levels else handed_on(fitted))
    return msgspec.to_builtins(document, enc_hook=_plain) | _sketch_entry(fitted)


def _sketch_entry(fitted: Fitted) -> dict[str, Any]:
    """Leave out the fields that have their defaults, which most of a variable's do."""
    if not (sketch := sketched(fitted).sketch):
        return {}
    entries = msgspec.to_builtins(_as_typed(sketch))
    for shares in (*entries["variables"].values(), entries["link"] or {}):
        for key in [key for key, value in shares.items() if not (value or value == [])]:
            del shares[key]
    return {"sketch": entries}


def _plain(value: Any) -> Any:
    return value.tolist()  # only NumPy's arrays and numbers need it


def _document(fitted: Fitted) -> Document:
    model, spec = fitted.model, fitted.model.spec
    covariance, cone, listed = model.covariance, model.recession, len(model.coef)
    risk = spec.risk or Risk()
    return Document(
        format=FORMAT,
        version=VERSION,
        formula=spec.formula,
        coefficients=dict(zip(spec.names, model.finite[:listed].tolist(), strict=True)),
        response=SavedResponse(
            spec.response.text,
            spec.response_roles,
            spec.classes,
            spec.fractional,
            *(tuple(x.text for x in own) for own in (risk.times, risk.strata)),
        ),
        likelihood=_likelihood(spec.likelihood),
        design=_design(spec),
        extras=spec.extras,
        weighting=spec.weighting,
        penalty=_tagged(fitted.penalty.name, fitted.penalty),
        path=fitted.shrinkage,
        covariance=_covariance(covariance),
        covariance_root=None if isinstance(covariance, Unavailable) else _root(covariance.root),
        aliased=_null_space(model.aliased) if model.aliased else None,
        recession_cone=SavedCone(_null_space(cone.free), cone.cone.edges.tolist())
        if cone
        else None,
        statistics=fitted.statistics,
        certificate=fitted.certificate,
        omitted=fitted.omitted,
        gradient_descent=fitted.run,
        history=fitted.history,
        fingerprint=fitted.fingerprint,
        titles=spec.titles,
        instrument_tests=_as_typed(fitted.instruments),
        event_study=_as_typed(fitted.event),
        segment=spec.segment,
        baseline=_baseline(model.baseline) if model.baseline else None,
        spanned_cluster=model.spanned_cluster,
        small_blocks=model.small_blocks,
        findings=model.findings,
        absorbed=_effects(model.absorbed) if model.absorbed else None,
        penalised=SavedPenalised(
            model.finite[listed:].tolist(), vars(model.components) if model.components else {}
        )
        if spec.design.is_penalised
        else None,
    )


def _as_typed(record: T) -> T:
    """Give its fields their declared types, so that it is written as it will be read."""
    return msgspec.convert(msgspec.to_builtins(record, enc_hook=float), type(record))


def _covariance(covariance: Covariance) -> Tagged:
    entries = {"kind": covariance.kind, "df": covariance.df, **covariance.entries}
    return {k: _covariance(x) if isinstance(x, Covariance) else x for k, x in entries.items()}


def _tagged(kind: str | None, component: Any) -> Tagged:
    return {"kind": kind, **asdict(component)}


def _likelihood(likelihood: Likelihood) -> SavedLikelihood:
    family, link = likelihood.family, likelihood.link.name
    if type(family) is FAMILIES.get(family.name):
        return SavedLikelihood(family.name, link, family.parameters, None)
    traits = (bool(getattr(family, name)) for name in OwnFamily.__struct_fields__[1:])
    return SavedLikelihood(family.name, link, {}, OwnFamily(family.means, *traits))


def _design(spec: ModelSpec) -> SavedDesign:
    design, given = spec.design, spec.design.instruments
    encodings = {text: x.encoding for text, x in design.with_instruments.factors.items()}
    return SavedDesign(
        design.terms,
        [offset.text for offset in spec.offsets],
        design.roles,
        {text: each for text, each in encodings.items() if isinstance(each, Levels)},
        {key: _tagged(state.kind, state) for key, state in design.states.items()},
        tuple(map(saved_grouping, design.absorbed)),
        design.smooths,
        design.random,
        {text: saved_grouping(each) for text, each in design.groups.items()},
        design.ranges,
        SavedInstruments(len(given.instrumented), list(given.terms), given.roles)
        if given
        else None,
        design.spanned,
        design.auto,
    )


def _baseline(baseline: Baseline) -> SavedBaseline:
    lines = {x: getattr(baseline, x).tolist() for x in SavedBaseline.__struct_fields__[1:-2]}
    return SavedBaseline(
        saved_grouping(baseline.strata) if baseline.strata else None,
        begins=tuple(baseline.begins.tolist()) if baseline.begins.any() else (),
        terms_in_time=baseline.terms_in_time,
        **lines,
    )


def saved_grouping(grouping: Grouping) -> SavedGrouping:
    texts = [expression.text for expression in grouping.expressions]
    own = grouping.slope
    slope = SavedSlope(own.expression.text, own.parts, own.scales) if own else None
    return SavedGrouping(texts, grouping.variables, grouping.cells, grouping.withholds, slope)


def _root(root: Root) -> SavedRoot:
    return SavedRoot(
        [_entries(np.trim_zeros(row, "f")) for row in root.dense],
        root.dense.shape[1],
        root.positions.tolist(),
        root.diagonal.tolist(),
        None if root.mixing is None else root.mixing.tolist(),
    )


def _entries(row: Floats) -> list[float] | bytes:
    """A long row that single precision holds exactly is written in binary."""
    with np.errstate(all="ignore"):
        single = row.astype("<f4")
    return single.tobytes() if len(row) > 8 and (single == row).all() else row.tolist()


def _null_space(null: NullSpace) -> SavedNullSpace:
    vectors = [(np.flatnonzero(x).tolist(), x[x != 0].tolist()) for x in null.vectors.T]
    rounding = None if null.rounding is None else null.rounding.tolist()
    return SavedNullSpace(null.columns.tolist(), vectors, null.sizes.tolist(), rounding)


def _effects(effects: AbsorbedEffects) -> SavedEffects:
    relations = zip(effects.relations.columns.T, effects.relations.levels.T, strict=True)
    return SavedEffects(
        effects.finite.tolist(),
        (np.flatnonzero(effects.sides < 0).tolist(), np.flatnonzero(effects.sides > 0).tolist()),
        effects.opposed_rows.tolist(),
        effects.rows.astype(np.int64).tolist(),
        effects.references.tolist(),
        [SavedRelation(x.tolist(), y.tolist() if y.any() else None) for x, y in relations],
        effects.cone.edges.tolist() if effects.cone else None,
        effects.mean_row.tolist(),
        effects.mean_effect,
        effects.summary,
    )
