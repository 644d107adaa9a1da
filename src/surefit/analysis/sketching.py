"""Making the `Sketch` of a model's training rows from an excerpt of them."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from surefit.analysis.drift import bare_links
from surefit.analysis.evaluation import new_rows
from surefit.analysis.experience import Experience
from surefit.analysis.rating import base_of, has_rating_table
from surefit.analysis.shares import banded, frame_of, shares_of
from surefit.arrays import Floats
from surefit.engine.threads import engine
from surefit.errors import DataError
from surefit.model.contributions import term_names, terms_of
from surefit.model.fitted import Fitted
from surefit.model.model import Model
from surefit.model.predict_classes import scorer
from surefit.model.sketch import Excerpt, Sketch
from surefit.model.withholding import withheld
from surefit.model_frame.exposure import exposure_of
from surefit.model_frame.weights import SAMPLING


def sketched(fitted: Fitted) -> Fitted:
    """Return it with a sketch in the place of any excerpt."""
    if not (excerpt := fitted.excerpt):
        return fitted
    excerpt.sketch = excerpt.sketch or sketch_of(fitted.model, excerpt)
    return replace(fitted, sketch=excerpt.sketch, excerpt=None)


@engine()
def sketch_of(model: Model, excerpt: Excerpt) -> Sketch:
    """Describe the rows. No name or value is kept that a saved model would withhold."""
    model, handed_on = model.in_use, withheld(model.in_use)
    spec, design = model.spec, handed_on.spec.design
    read = {name for x in design.expressions for name in x.variables}
    fixed = [name for summand in exposure_of(spec).fixed for name in summand.variables]
    names = list(dict.fromkeys([*(x for x in design.roles if x in read), *fixed]))
    frame, weights = frame_of(spec, excerpt, names)
    are_counts = spec.weighting.kind != SAMPLING
    variables = {x: shares_of(design, x, frame.columns[x], weights, are_counts) for x in names}
    sketch = Sketch(_worth(weights, are_counts and not excerpt.is_sample), variables)
    if spec.likelihood.has_classes:
        return sketch
    if not model.absorbed:
        sketch = replace(sketch, link=banded(bare_links(model, excerpt), weights, are_counts))
    if name := spec.extras.exposure:
        exposure = frame_of(spec, excerpt, [], [name])[0].numbers(name)
        counts_claims = (
            not (exposure % 1 > 0).any()
            and np.nanmin(exposure, initial=1e9, where=exposure > 0) < 100
        )
        sketch = replace(sketch, counts_claims=bool(counts_claims))
    # A row that the fit left out may have a value that no model takes, and few may be complete.
    with suppress(DataError):
        sketch = replace(sketch, means=_means(model, excerpt, weights))
        if has_rating_table(model):
            rows = new_rows(model, excerpt, "nan")
            base, at_base = base_of(model, rows, Experience.of(model, rows, "nan"))
            sketch = replace(sketch, base=base, at_base=at_base)
    return sketch


def _worth(weights: Floats, are_all_counted: bool) -> int:
    """Return how many rows they are worth: for a sample, Kish's number."""
    return round(weights.sum() if are_all_counted else weights.sum() ** 2 / (weights @ weights))


def _means(model: Model, excerpt: Excerpt, weights: Floats) -> dict[str, float]:
    terms = terms_of(scorer(model).of(model, excerpt, "nan"))
    if not (is_known := np.isfinite(terms).all(axis=1) & (weights > 0)).any():
        return {}
    means = np.average(terms[is_known], 0, weights[is_known]).tolist()
    return {x: float(f"{mean:.12g}") for x, mean in zip(term_names(model.spec), means, strict=True)}
