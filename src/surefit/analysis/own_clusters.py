"""Finding the estimates that a cluster settles by itself, as a site does its own effect.

The fit makes that cluster's scores add up to zero, so the sandwich sees almost none of the error.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from surefit.analysis.delta_method import with_effects_as_columns
from surefit.analysis.fit_with_data import FitWithData
from surefit.arrays import Flags, Floats
from surefit.covariances.cluster_sums import cluster_totals, row_scores
from surefit.engine.rows import Block
from surefit.inference.estimand import Estimand
from surefit.wording import say

REASON = "single clusters settle it, so clustering cannot measure its error"
HIDDEN = 0.8
"""An error is withheld if the clusters' leverage hides more than this share of its variance."""
WIDEST = 500


def with_measurable_errors(
    with_data: FitWithData, found: Estimand, gradients: Floats, apart: Floats | None = None
) -> Estimand:
    """Withhold the errors of those estimates that single clusters settle."""
    if not (has_error := np.isfinite(found.values) & np.isfinite(found.root).all(axis=1)).any():
        return found
    gradients = np.where(has_error[:, None], gradients, 0.0)
    if not (are_settled := rest_on_own_clusters(with_data, gradients, apart)).any():
        return found
    root = np.where(are_settled[:, None], np.nan, found.root)
    return replace(found, root=root, reason=found.reason or say(REASON))


def rest_on_own_clusters(
    with_data: FitWithData, gradients: Floats, apart: Floats | None = None
) -> Flags:
    """Flag such functions, given their gradients in the coefficients and any absorbed effects.

    `apart` is the variance that each has from elsewhere, as from a baseline hazard.
    """
    spec, flags = with_data.sample.spec, np.zeros(len(gradients), bool)
    is_plain = not spec.design.is_penalised and with_data.sample.rows.width <= WIDEST
    if not (spec.extras.clusters and is_plain and with_data.fitted.has_errors):
        return flags
    equations, width = with_data.equations, with_data.sample.rows.width
    if equations.within and abs(gradients[:, width:]).sum() > 1e-12:
        equations, white = with_effects_as_columns(with_data, gradients)
    else:
        white = equations.coefficient_root.after(gradients[:, : equations.coefficient_root.height])
    if not (root := equations.bread_root).width:
        return flags
    rows, root_of_information = equations.information_terms

    def terms(block: Block) -> Floats:
        return np.hstack(list(row_scores(block, root_of_information, root)))

    inverse = np.linalg.pinv(rows.run(lambda block: (own := terms(block)).T @ own), 1e-12, True)

    def leverages(block: Block) -> list[Floats]:
        own = terms(block)
        return [((own @ inverse) * own).sum(axis=1, keepdims=True)]

    def pulls(block: Block, direction: Floats) -> list[Floats]:
        own = terms(block)
        return [own * (own @ direction)[:, None]]

    variances = ((white @ inverse) * white).sum(axis=1) + (0.0 if apart is None else apart)
    for way in range(len(spec.extras.ways)):
        if (
            max(sums.max(initial=0) for _, sums in cluster_totals(rows, leverages, 1, (way,)))
            < HIDDEN
        ):
            continue  # no share can exceed a cluster's total leverage
        for k, direction in enumerate(white @ inverse):
            totals = cluster_totals(rows, partial(pulls, direction=direction), root.width, (way,))
            hidden = sum(((sums @ inverse) * sums).sum() for _, sums in totals)
            flags[k] |= hidden > HIDDEN * variances[k]
    return flags
