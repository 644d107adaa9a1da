"""A model, or a premium's two, as a tariff: a base rate, and relativities for each factor."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from surefit.analysis.experience import TOTALS, Experience
from surefit.analysis.rating_base import Axis, Cells, Listing, base_cell
from surefit.analysis.rating_blocks import Blocks, Source
from surefit.analysis.rating_levels import cell_names
from surefit.arrays import Floats
from surefit.combinations import Feature, goes_with, require_combination
from surefit.errors import FormulaError, option
from surefit.formula.syntax import coding_of
from surefit.model.model import Model
from surefit.model.points import Points
from surefit.model_frame.exposure import exposure_of
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.labels import TIMES, Label
from surefit.wording import Phrase, say, worded

BASE_NAMES = {"log": "Base rate", "logit": "Base odds"}
INDEX_NAMES = ["factor", "level"]
SIDES = "frequency", "severity"
FEW_ROWS, FEW_EVENTS = 3, 10
"""A cell is thin if it has fewer events than this, and would have at the average rate too."""


@dataclass(frozen=True, eq=False)
class Plan:
    """What a workbook needs beside the table. It is among the frame's attrs."""

    index: "pd.Index[Any]"
    blocks: list[tuple[str, list[Listing]]]
    """In the table's order, from the base, which has no axes."""
    exposure: str | None
    is_scorecard: bool
    unrounded: list[Floats | None] | None
    """Where the points are whole, each block's before they were rounded."""
    base: dict[str, Any]
    """A value of each entry that is in the base cell."""
    words: dict[Any, str]
    """The levels that we named, in the reader's language."""

    @property
    def has_whole_points(self) -> bool:
        return self.is_scorecard and self.unrounded is not None

    def __deepcopy__(self, memo: object) -> "Plan":
        return self  # pandas copies a frame's attrs at every step


class _Joined(NamedTuple):
    """The blocks that the sides have on the same axes, each with its cells' order in the first."""

    name: str
    axes: tuple[Axis, ...]
    parts: list[tuple[int, Cells, Any]]


def has_rating_table(model: Model) -> bool:
    likelihood, spec = model.spec.likelihood, model.spec
    multiplies = likelihood.link.name in BASE_NAMES and not likelihood.has_classes
    is_plain = goes_with(spec.design, Feature.RATING_TABLE) and not model.recession
    return multiplies and is_plain and not exposure_of(spec).question


def require_rating_table(model: Model) -> None:
    """Refuse a model whose predictions are not products of finite relativities."""
    require_combination(model.spec.design, Feature.RATING_TABLE)
    likelihood = model.spec.likelihood
    if likelihood.link.name not in BASE_NAMES or likelihood.has_classes:
        raise FormulaError(
            f"A rating table multiplies, so it needs {option('link', 'log')}, or for a scorecard "
            "the logit link and two classes."
        )
    if model.recession:
        raise FormulaError(
            "A rating table is not offered for a limiting fit. Write (1|group) or "
            "lump(group, 30), which give every level a finite relativity."
        )
    exposure_of(model.spec).require_known()


def base_of(
    model: Model, sample: ModelFrame, experience: Experience
) -> tuple[dict[str, float], dict[str, float]]:
    """Return a `Sketch`'s base, and for a scorecard what each term adds there."""
    with worded("en", {}):
        side = Blocks(Source(model, sample, None), {}, {})
    in_base = [x for axes in side.spans if all(y.kind != "group" for y in axes) for x in axes]
    base = base_cell({x: side.listings[x] for x in _in_order(side, in_base)}, experience.exposure)
    for axis, k in base.items():  # a value that few rows have could point to one of them
        _, levels, lookup, codes, _ = side.listings[axis]
        if lookup.kind in ("numbers", "knots") and levels[k] and np.sum(codes == k) < FEW_ROWS:
            levels[k] = float(f"{levels[k]:.2g}")
    values = {axis.key: _base_value(axis, side.listings[axis], k) for axis, k in base.items()}
    return values, side.at_base(base) if model.spec.likelihood.link.name == "logit" else {}


def _base_value(axis: Axis, listing: Listing, position: int) -> float:
    if listing.lookup.kind in ("levels", "bands"):
        return position if axis.kind == "factor" else math.nan
    return math.nan if (value := listing.levels[position]) is None else value


def _in_order(side: Blocks, axes: Sequence[Axis]) -> list[Axis]:
    """A reference that the user chose is the first to stay in the base, and a number last."""

    def rank(axis: Axis) -> int:
        if axis.kind != "factor":
            return 2
        return 0 if coding_of(side.design.factors[axis.key].expression.node).is_chosen else 1

    return sorted(dict.fromkeys(axes), key=rank)


class Tariff:
    """The table of one model, or of the product of a frequency and a severity."""

    def __init__(
        self,
        sources: Sequence[Source],
        experience: Experience | None,
        at: Mapping[str, Any],
        points: Points,
    ) -> None:
        """The `experience`, and any samples, are of the same rows."""
        self.experience, self.points, self.sides = experience, points, list[Blocks]()
        self.link = sources[0].model.spec.likelihood.link.name
        self.exposure = exposure_of(sources[0].model.spec)
        by_row = {x: getattr(experience, x) for x in (*TOTALS, "events")} if experience else {}
        self.listings: dict[Axis, Listing] = {}
        self.shared: list[dict[Axis, Axis]] = []
        """For each side, what each of its axes is called in the whole table."""
        unknown = at.keys() - {name for x in sources for name in x.model.spec.design.roles}
        for source in sources:
            numbers = {
                x.key: own.lookup.keys for x, own in self.listings.items() if x.kind == "number"
            }
            wanted = {x: own for x, own in numbers.items() if own and not experience} | dict(at)
            roles = source.model.spec.design.roles
            own = {name: x for name, x in wanted.items() if name in roles or name in unknown}
            self.sides.append(side := Blocks(source, by_row, own))
            side.compute(points)
            self.shared.append({x: self._shared(x, own) for x, own in side.listings.items()})
        self.base = self._base()

    def _shared(self, axis: Axis, listing: Listing) -> Axis:
        """Add an axis to the table's, unless the frequency has one that is just the same."""
        for known in self.shared[0].values() if self.shared else ():
            other = self.listings[known]
            if (known.kind, other.levels, other.lookup) == (
                axis.kind,
                listing.levels,
                listing.lookup,
            ):
                return known
        axis = axis._replace(is_severity=bool(self.shared))
        self.listings[axis] = listing
        return axis

    def _base(self) -> dict[Axis, int]:
        """A premium and whole points keep the saved base, as any table does without the rows."""
        chosen: dict[Axis, int] = {}
        for side, shared in zip(self.sides, self.shared, strict=True):
            earlier = self._examples(chosen)
            axes = [axis for block in (*side.movable, *side.scaled) for axis in block.axes]
            for axis in _in_order(side, axes):
                lookup, saved = side.listings[axis].lookup, side.lister.sketch.base.get(axis.key)
                found = lookup.nearest(earlier[lookup.entry]) if lookup.entry in earlier else None
                own = _position(axis, side.listings[axis], saved) if found is None else found
                chosen.setdefault(shared[axis], own)
        keeps_it = self.sides[0].lister.sketch.base and (self.sides[1:] or self.points.whole_points)
        if keeps_it or not self.experience:
            return chosen
        return base_cell({x: self.listings[x] for x in chosen}, self.experience.exposure)

    def _examples(self, cell: Mapping[Axis, int]) -> dict[str, Any]:
        """Return a value of each entry that is in a cell. A number is more exact than its band."""
        lookups = sorted(cell, key=lambda axis: axis.kind in ("number", "grid"))
        return {x.entry: x.example(cell[k]) for k in lookups for x in [self.listings[k].lookup]}

    def table(self, level: float, loading: float = 1.0) -> pd.DataFrame:
        """Return a row for the base, the estimated factors and then the fixed ones."""
        for side, shared in zip(self.sides, self.shared, strict=True):
            side.rebase({x: self.base[own] for x, own in shared.items() if own in self.base}, level)
        joined, labels = self._joined(), dict[Any, Label]()
        table = pd.concat([self._rows(each, labels) for each in joined])
        for name in {"relativity", "lower", "upper"} & {*table}:
            table[name] *= np.where(np.arange(len(table)), 1.0, loading)
        bare = {axis: listing._replace(codes=None) for axis, listing in self.listings.items()}
        blocks = [(each.name, [bare[axis] for axis in each.axes]) for each in joined]
        is_scorecard, ratios = self.link == "logit", ("relativity", "lower", "upper", *SIDES)
        example = self._examples(dict.fromkeys(self.listings, 0) | self.base)
        table.attrs |= {
            "notes": list(self._notes(table, level, loading)),
            "titles": {"factor": ""},
            "levels": {("factor", str(x)): say(x) for x, _ in blocks if isinstance(x, Phrase)},
            "corner": say("Factor"),
            "decimals": dict.fromkeys(ratios, 4) | {"points": int(not self.points.whole_points)},
            "significant": dict.fromkeys(ratios, 4),
            "interval_level": level,
            "marks": {"thin": say("thin")},
            "headings": {"thin": " "},
            "labels": labels,
            "plan": Plan(
                table.index,
                blocks,
                self.exposure.name,
                is_scorecard,
                [x.parts[0][1].unrounded for x in joined] if self.points.whole_points else None,
                example,
                self._words,
            ),
        }
        return table

    def _joined(self) -> list[_Joined]:
        found: dict[tuple[bool, frozenset[Axis]], _Joined] = {}
        for is_fixed in False, True:
            for number, (side, shared) in enumerate(zip(self.sides, self.shared, strict=True)):
                for block in side.fixed if is_fixed else [side.base, *side.estimated]:
                    block = replace(block, sizes={shared[x]: n for x, n in block.sizes.items()})
                    key, names = (is_fixed, frozenset(block.axes)), [x.name for x in found.values()]
                    name = self._name(block.axes) or Phrase(BASE_NAMES[self.link])
                    if name in names and (is_fixed or number):
                        name = Phrase("{} (fixed)" if is_fixed else "{} (severity)", name)
                    own = found.setdefault(key, _Joined(name, block.axes, []))
                    first = own.parts[0][1] if own.parts else block
                    own.parts.append((number, block, first.owners(block)))
        return list(found.values())

    @property
    def _words(self) -> dict[Any, str]:
        return {x: y for side in self.sides for x, y in side.lister.labeller.own_words.items()}

    def _name(self, axes: Sequence[Axis]) -> str:
        return TIMES.join(self.listings[axis].name for axis in axes)

    def _rows(self, joined: _Joined, labels: dict[Any, Label]) -> pd.DataFrame:
        names, own = cell_names(
            [self.listings[x].levels for x in joined.axes] or [[""]], self._words
        )
        labels |= own
        first = joined.parts[0][1]
        by_side, squares = np.zeros((len(self.sides), len(names))), np.zeros(len(names))
        for number, block, order in joined.parts:
            by_side[number] = np.where(block.undetermined, np.nan, block.eta)[order]
            squares += np.nan if block.reach is None else block.reach[order] ** 2
        eta, reach = by_side.sum(axis=0), np.sqrt(squares)
        columns = {x: first.totals[x] for x in TOTALS if first.totals} | {"relativity": np.exp(eta)}
        if self.link == "logit":
            columns["points"] = self._points(first) + 0 * eta
        if all(side.covariance for side in self.sides):
            columns |= {"lower": np.exp(eta - reach), "upper": np.exp(eta + reach)}
        if len(self.sides) > 1:
            columns |= zip(SIDES, np.exp(by_side), strict=True)
        if first.totals:
            columns["thin"] = self._is_thin(first.totals)
        levels = [[str(joined.name)] * len(names), pd.Index(names, dtype="object")]
        return pd.DataFrame(columns, pd.MultiIndex.from_arrays(levels, names=INDEX_NAMES))

    def _points(self, block: Cells) -> Any:
        if self.points.whole_points:
            return block.points
        points = replace(self.points, at_base={})
        return points.of_term("", block.eta) if block.axes else points.of_base(block.eta[0])

    def _is_thin(self, totals: Mapping[str, Floats]) -> Any:
        exposure, events = totals["exposure"], totals["events"]
        kinds = [events, exposure - totals["actual"]] if self.link == "logit" else [events]
        is_few = (np.maximum(x, exposure * x.sum() / exposure.sum()) < FEW_EVENTS for x in kinds)
        return np.any([*is_few], axis=0)

    def _notes(self, table: pd.DataFrame, level: float, loading: float) -> Iterator[str]:
        """Say how to read the table."""
        exposure, points = self.exposure, self.points
        what = say("prediction") if self.link == "log" else say("odds of the event")
        more = say(" and its exposure") if exposure.name else ""
        yield say(
            "For a row's {}, multiply the base by one relativity from each factor{}.", what, more
        )
        if loading != 1:
            yield say("The base rate includes a loading of {:.6g}.", loading)
        if exposure.note:
            yield exposure.note
        for side in self.sides:
            for block in side.fixed:
                name = TIMES.join(side.listings[axis].name for axis in block.axes)
                is_scaled = any(block is x for x in side.scaled)
                scale = say(", scaled to 1 at the base") if is_scaled else ""
                yield say("The relativities of {} are fixed by the offset{}.", name, scale)
        for axis, position in self.base.items():
            name, levels, *_, reference = self.listings[axis]
            if reference not in (None, position):
                yield say(
                    "The base has {} at {}, because it would have no exposure at the reference "
                    "level.",
                    name,
                    levels[position],
                )
        if self.link == "logit":
            yield say(
                "Points add up. A score of {:g} means odds of {:g} to 1 against the event, and "
                "{:g} more doubles them.",
                points.base_score,
                points.base_odds,
                points.double_odds,
            )
        if any(axis.kind == "grid" for axis in self.listings):
            yield say(
                "Between the listed values of a number, interpolate the logarithm of the "
                "relativity. Beyond them it is flat."
            )
        names = (x.lister.labeller.column(y) for x in self.sides for y in x.lister.at_quantiles)
        for name in dict.fromkeys(names):
            yield say("{} is listed at some of its values, each with the rows nearest to it.", name)
        if "lower" in table:
            yield say("The {:g}% intervals are against the base.", 100 * level)
        if "thin" in table and table["thin"].any():
            yield say(
                "A thin cell has under {} events, and would have at the average rate too.",
                FEW_EVENTS,
            )


def _position(axis: Axis, listing: Listing, saved: float | None) -> int:
    """Find the base without the rows: as it was saved, or else the reference or a middle value."""
    if axis.kind == "factor":
        return int(saved or 0) if saved in range(len(listing.levels)) else listing.reference or 0
    if listing.lookup.kind == "levels":
        return 0
    if saved is None:
        return len(listing.lookup.keys) // 2
    return listing.lookup.nearest(None if math.isnan(saved) else saved) or 0
