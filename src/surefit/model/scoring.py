"""What `predict` returns, for a table of any size."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, get_args

import numpy as np
import pandas as pd

from surefit.arrays import Array
from surefit.combinations import Feature, require_combination
from surefit.engine.rows import Block
from surefit.engine.threads import engine
from surefit.errors import DataError, FormulaError, choose, option, quote
from surefit.formula.design import Design
from surefit.formula.frame import UnseenLevels
from surefit.io import Table
from surefit.io.lazy import DaskTable, partition_batch
from surefit.io.sources import split, with_columns
from surefit.io.split import SplitTable
from surefit.likelihoods import ClassLikelihood
from surefit.linalg.matrix import Parallel, Stacked
from surefit.model.contributions import term_names, terms_of
from surefit.model.exposures import without_exposure
from surefit.model.model import Model
from surefit.model.points import Points, Reasons, point_names
from surefit.model.predict import Scored, check_columns
from surefit.model.predict_classes import scorer
from surefit.model.survival import HazardsAt, survival_of
from surefit.model_frame.exposure import exposure_of
from surefit.options import PredictionKind

T = TypeVar("T")
B = TypeVar("B")


@dataclass(frozen=True)
class PredictionRequest:
    """A model, and what is wanted of it."""

    model: Model
    dispersion: float
    kind: str
    interval: str | None
    level: float
    unseen: str
    substituted: list[int] = field(default_factory=list)
    """For each batch so far, in how many rows a new level was taken for the reference."""
    times: tuple[float, ...] = ()
    hazards: tuple[HazardsAt, ...] = ()
    """For survival to those times, the baseline hazards of each imputed copy, or the only ones."""
    points: Points = field(default_factory=Points)
    reasons: Reasons | None = None
    """Where these are given, they take the place of the terms."""

    def __post_init__(self) -> None:
        kind, interval = self.kind, self.interval
        choose("kind of prediction", kind, get_args(PredictionKind))
        if self.is_by_term and self.model.spec.likelihood.has_classes:
            raise FormulaError(
                f"{option('kind', kind)} needs one linear predictor, and a model of several "
                "classes has more."
            )
        if bool(self.times) != (kind == "survival"):
            raise FormulaError(f"{option('kind', 'survival')} and {option('times')} go together.")
        if interval is not None:
            choose("interval", interval, ["confidence", "prediction"])
            if kind == "class" or self.is_by_term or (kind != "mean" and interval == "prediction"):
                raise FormulaError(f"{option('kind', kind)} has no {interval} interval.")
            require_combination(self.model.spec.design, Feature.PREDICTION_INTERVALS)
            if name := self.model.spanned_cluster:
                raise FormulaError(
                    f"A prediction has no interval here, because each cluster of {quote(name)} has "
                    "an effect of its own, whose error clustering cannot measure. If the rows of a "
                    f"cluster are independent, {option('cov', 'HC1')} gives one."
                )

    @property
    def is_by_term(self) -> bool:
        return self.kind in ("terms", "points")

    def answer(self, table: Table, supplied: dict[str, Any]) -> Any:
        """Predict. `supplied` stands in for the model's offset or exposure column."""
        model = self._needed(table)
        taken = set(model.spec.extras.given)
        if "exposure" in supplied and exposure_of(model.spec).offset:
            model = without_exposure(model)
            taken = {"exposure", *model.spec.extras.given}
        if unused := supplied.keys() - taken:
            raise DataError(f"The model was fitted without {min(unused)}=, so it takes none.")
        # Under names of their own, because the same column may also be a predictor.
        renamed: dict[str, Any] = {job: f"{job}=" for job in supplied}
        extras = replace(model.spec.extras, **renamed)
        model = replace(model, spec=replace(model.spec, extras=extras)) if supplied else model
        request = replace(self, model=model)
        added = {f"{job}=": x for job, x in supplied.items()}
        pieces = split(table, len(model.spec.design.roles))
        if not pieces:
            return request._whole(with_columns(table, added))
        unnamed: dict[str, Any] = dict.fromkeys(supplied)
        check_columns(replace(model.spec, extras=replace(extras, **unnamed)), table)
        names = [name for name in model.spec.predictor_roles(table) if name not in added]
        if self.interval == "prediction" and model.spec.precisions is not None:
            names.append(model.spec.precisions)
        names = list(dict.fromkeys(names + self._further_columns())) or table.names[:1]
        if isinstance(pieces, DaskTable):
            return request._lazily(pieces, names, added)
        return request._streamed(pieces.batches(names), added)

    def design_for(self, table: Table) -> Design:
        """Return the design whose columns are read from this table."""
        return self._needed(table).spec.design

    def _needed(self, table: Table) -> Model:
        if self.interval and self.model.findings:  # a term that is zero is still uncertain
            return self.model
        return self.model.in_use if self.reasons else self.model.needed_for(table)

    def _further_columns(self) -> list[str]:
        """Name the columns to read beside the model's own."""
        risk = self.model.spec.risk
        return [name for x in risk.strata for name in x.variables] if risk and self.times else []

    def _scored(self, table: Table) -> Scored:
        return scorer(self.model).of(self.model, table, self.unseen)

    def _survival(self, table: Table) -> Any:
        extras = self.model.spec.extras  # an offset may be supplied
        models = (replace(x.model, spec=replace(x.model.spec, extras=extras)) for x in self.hazards)
        hazards = [replace(x, model=own) for x, own in zip(self.hazards, models, strict=True)]
        found, new = survival_of(hazards, table, self.unseen, self.level if self.interval else None)
        self.substituted.append(new)
        if not self.interval:
            return found
        return pd.DataFrame(found, table.labels(np.arange(table.height)), self.columns)

    def _whole(self, table: Table) -> Any:
        if self.times:
            return self._survival(table)
        scored = self._scored(table)
        level = self.level
        self.substituted.append(scored.substituted)
        if self.kind == "class":
            return scored.classes()
        if self.is_by_term:
            columns, terms = self.columns, terms_of(scored)
            if explain := self.reasons or (self.kind == "points" and self.points):
                terms = explain.of_rows(self.model.spec, terms)
            return pd.DataFrame(terms, table.labels(np.arange(table.height)), columns, terms.dtype)
        centre = scored.on_link_scale() if self.kind == "link" else scored.means()
        if self.interval is None:
            return centre
        if self.interval == "prediction":
            lower, upper = scored.prediction_band(level, self.dispersion)
        elif self.kind == "link":
            lower = centre - scored.reach(level)
            upper = centre + scored.reach(level)
        else:
            lower, upper = scored.band(level)
        rows = table.labels(np.arange(len(centre)))
        return pd.DataFrame(np.column_stack([centre, lower, upper]), rows, self.columns)

    @property
    def columns(self) -> list[str]:
        """Name the columns of the result."""
        likelihood = self.model.spec.likelihood
        classes = self.model.spec.classes or ()
        names = ["prediction", "lower", "upper"] if self.interval else ["prediction"]
        if self.reasons:
            return self.reasons.columns
        if self.is_by_term:
            return (point_names if self.kind == "points" else term_names)(self.model.spec)
        if self.times:
            return [f"{name}_{time:.15g}" for name in names for time in self.times]
        if self.kind == "class" or not isinstance(likelihood, ClassLikelihood):
            return names
        labels = likelihood.predictor_names(classes) if self.kind == "link" else classes
        return [f"{name}_{label}" for name in names for label in labels]

    def _streamed(self, batches: Iterable[Table], added: dict[str, Any]) -> Any:
        done = 0

        def score(batch: Table) -> Any:
            nonlocal done
            rows = slice(done, done + batch.height)
            done = rows.stop
            own = {k: x if np.isscalar(x) else np.asarray(x)[rows] for k, x in added.items()}
            return self._whole(with_columns(batch, own))

        results = [result for _, result in each_batch(batches, score)]
        for name, values in added.items():
            if not np.isscalar(values) and len(values) != done:
                raise DataError(f"{name} has {len(values):,} values, for {done:,} rows.")
        is_frame = isinstance(results[0], pd.DataFrame)
        return pd.concat(results) if is_frame else np.concatenate(results)

    def _lazily(self, table: DaskTable, names: list[str], added: dict[str, Any]) -> Any:
        if arrays := [name for name, values in added.items() if not np.isscalar(values)]:
            raise DataError(f"For a Dask frame, {arrays[0]} takes a number. Or assign the column.")
        frame, own = table.selected(names)
        dtype = object if self.kind == "class" or self.reasons else float
        single = self.columns == ["prediction"] and not self.is_by_term

        def score(partition: pd.DataFrame, partition_info: Any = None) -> Any:
            number = partition_info["number"] if partition_info else 0
            with engine():
                batch = partition_batch(partition, names, own, number)
                result = self._whole(with_columns(batch, added))
            if single:
                return pd.Series(result, partition.index, dtype, "prediction")
            return pd.DataFrame(np.asarray(result), partition.index, self.columns)

        meta = ("prediction", dtype) if single else dict.fromkeys(self.columns, dtype)
        return frame.map_partitions(score, meta=meta)


def supplied_columns(offset: Any, exposure: Any) -> dict[str, Any]:
    """Gather what the user gave in place of the model's own columns, for `answer`."""
    given = {"offset": offset, "exposure": exposure}
    return {job: values for job, values in given.items() if values is not None}


def design_frame(model: Model, table: Table) -> pd.DataFrame:
    """Write out the design. A row that cannot be scored is NaN."""
    design = model.spec.design
    if isinstance(table, SplitTable):
        batches = table.batches(design.variables or table.names[:1])
        return pd.concat(design_frame(model, batch) for batch in batches)

    def written(block: Block) -> Array:
        matrix = block.design.base if isinstance(block.design, Stacked | Parallel) else block.design
        matrix = matrix.restricted(np.arange(design.listed)) if design.is_penalised else matrix
        if matrix.height < matrix.width:  # the identity must be of the shorter side
            return matrix.tdot(rows.xp.convert(np.eye(matrix.height))).T
        return matrix.dot(np.eye(matrix.width))

    scored = Scored.of(model, table, bare=True)
    rows = scored.rows
    values = scored.spread(rows.collect(written) if rows.height else np.empty((0, design.listed)))
    return pd.DataFrame(values, table.labels(np.arange(table.height)), design.names)


def each_batch(batches: Iterable[B], score: Callable[[B], T]) -> Iterator[tuple[B, T]]:
    """Score each batch. After an unseen level, read on, so that the message counts all the rows."""
    unseen: UnseenLevels | None = None
    for batch in batches:
        try:
            result = score(batch)
        except UnseenLevels as error:
            unseen = unseen.merged(error) if unseen else error
        if not unseen:
            yield batch, result
    if unseen:
        raise unseen
