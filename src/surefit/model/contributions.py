"""What each term adds to the linear predictor."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats, to_numpy
from surefit.engine.rows import Block
from surefit.formula.design import Design, Span
from surefit.inference.statistics import mean_weights
from surefit.linalg.matrix import Tables
from surefit.model.predict import Scored
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.spec import ModelSpec


def spans_by_term(design: Design) -> dict[str, list[Span]]:
    """Gather the spans by their terms' labels. A group's random terms count as one."""
    found: dict[str, list[Span]] = {}
    for span in design.spans:
        label = (
            f"(...|{design.groups[span.group].label})" if span.group else design.label(span.term)
        )
        is_twin = design.is_found(span.term) and label in found
        found.setdefault(f"auto({label})" if is_twin else label, []).append(span)
    return found


def columns_by_term(design: Design) -> dict[str, list[str]]:
    """Return the data columns that each of those terms reads, and each absorbed factor."""
    found = {
        label: design.groups[span.group].columns if span.group else design.variables_of(span.term)
        for label, (span, *_) in spans_by_term(design).items()
    }
    return found | {grouping.label: grouping.columns for grouping in design.absorbed}


def plain_names(prefix: str, design: Design, labels: Iterable[str]) -> list[str]:
    """Name some terms by the columns that they read, and number those that read the same."""
    columns, found = columns_by_term(design), list[str]()
    for label in labels:
        stem = "_".join([prefix, *(columns.get(label) or [label.strip("()").lower()])])
        names = itertools.chain([stem], (f"{stem}_{k}" for k in itertools.count(2)))
        found.append(next(name for name in names if name not in found))
    return found


@dataclass(frozen=True)
class Contributions:
    """Call it with a block for a line for each of the `names`, shaped like the linear predictor."""

    names: list[str]
    coefs: list[Floats]
    """For each term that has columns, the coefficients with zeros for all the others."""
    effects: Floats | None
    """Any absorbed effects. Their factors are the last of the terms."""

    @classmethod
    def of(cls, spec: ModelSpec, coef: Floats, effects: Floats | None = None) -> "Contributions":
        terms, columns = spans_by_term(spec.design), spec.whole_layout.columns
        masks = (
            np.isin(columns, np.concatenate([np.arange(x.start, x.stop) for x in spans]))
            for spans in terms.values()
        )
        names = [*terms, *(each.label for each in spec.design.absorbed)]
        return cls(names, [coef * mask for mask in masks], effects)

    def __call__(self, block: Block) -> Floats:
        lines, design = [], block.design
        for coef in self.coefs:
            if isinstance(design, Tables):
                used = [x for x in design.places if coef[x.start : x.stop].any()]
                own = design.with_places(used)
                lines.append(own.dot(coef[: own.width]))
            else:
                lines.append(to_numpy(block.dot(coef)))
        for k in range(len(self.names) - len(lines)):
            assert self.effects is not None
            lines.append(self.effects[block.levels[:, k]] * block.absorbed.entries(k))
        return np.array(lines)


def term_names(spec: ModelSpec) -> list[str]:
    """Name the columns of `terms_of`. Any offsets and exposure share the last."""
    names = Contributions.of(spec, np.zeros(len(spec.whole_layout.columns))).names
    return names + ["(offset)"] * spec.has_offset


def terms_of(scored: Scored) -> Floats:
    """Return what each term adds to each row. A row whose link is not finite has only NaN."""
    model, eta = scored.model, scored.eta
    effects = model.absorbed.offsets if model.absorbed else None
    parts = Contributions.of(model.spec, model.finite, effects)

    def task(block: Block) -> Floats:
        lines = parts(block)
        if not model.spec.has_offset:
            return lines.T
        return np.column_stack([*lines, block.offset - lines[len(parts.coefs) :].sum(axis=0)])

    shape = len(eta), len(parts.names) + model.spec.has_offset
    found = scored.collect(task) if scored.rows.height else np.empty(shape)
    return np.where(np.isfinite(eta)[:, None], found, np.nan)


def spreads_of(sample: ModelFrame, coef: Floats, effects: Floats | None = None) -> dict[str, float]:
    """Return the standard deviation over the rows of what each term adds, the largest first.

    A multinomial model's is taken about the mean of the classes, and summed over them.
    """
    parts, weighting = Contributions.of(sample.spec, coef, effects), sample.spec.weighting
    is_stacked = sample.spec.likelihood.is_stacked

    def task(block: Block) -> list[tuple[float, Floats, Floats]]:
        height, given = len(block.response), mean_weights(block, weighting)
        lines = parts(block).reshape(len(parts.names), -1, height)
        if is_stacked:
            lines = np.pad(lines, [(0, 0), (1, 0), (0, 0)])
            lines -= lines.mean(axis=1, keepdims=True)
        lines = lines if is_stacked else lines[:, :1]
        weights = np.ones(height) if given is None else to_numpy(given)
        means = lines @ weights / weights.sum()
        lines -= means[..., None]
        return [(weights.sum(), means, np.square(lines, lines) @ weights)]

    weights, means, squares = map(np.array, zip(*sample.rows.run(task), strict=True))
    between = np.average((means - np.average(means, 0, weights)) ** 2, 0, weights)
    spreads = np.sqrt((squares.sum(axis=0) / weights.sum() + between).sum(axis=1))
    found = {x: float(sd) for x, sd in zip(parts.names, spreads, strict=True) if x != "Intercept"}
    return dict(sorted(found.items(), key=lambda pair: -np.float32(pair[1])))
