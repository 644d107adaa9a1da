"""One model fitted to each of several imputed copies, with coefficients that mean the same."""

from collections.abc import Sequence
from dataclasses import replace

from surefit.combinations import Feature, require_combination
from surefit.engine.progress import announce, listening
from surefit.errors import DataError, FormulaError, SurefitError, listing, option
from surefit.fitting.pipeline import fit_prepared, fit_table
from surefit.fitting.request import Request
from surefit.formula.frame import UnseenLevels
from surefit.io import Table
from surefit.io.sources import split
from surefit.model.fitted import Fitted
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.prepare import prepare_again
from surefit.model_frame.weights import FREQUENCY


def fit_copies(request: Request, tables: Sequence[Table]) -> list[Fitted]:
    """The first copy settles the levels, knots, bands and scales. There may be just that one."""
    if len(tables) == 1:
        return [fit_table(request, tables[0])]
    require_combination(request.model.formula, Feature.IMPUTED)
    if request.model.weights == FREQUENCY:
        raise FormulaError(
            "Frequency weights are not offered with imputed copies, since the repeats of a row "
            "would share one imputed value. Write the rows out, and impute those."
        )
    heights = [table.height for table in tables if not split(table, 1)]
    if len(set(heights)) > 1:
        raise DataError(
            f"Imputed copies have the same rows, but these have from {min(heights):,} to "
            f"{max(heights):,} rows."
        )
    with listening(None):
        fits = [fit_table(request, tables[0])]
    spec = fits[0].model.spec
    if fits[0].statistics.extra_se:  # each copy estimates its own theta or power
        spec = replace(spec, likelihood=request.model.likelihood)
    needs_same_rows = spec.extras.where and (spec.design.groups or spec.design.absorbed)
    chosen = _chosen(prepare_again(spec, tables[0])) if needs_same_rows else []
    for number, table in enumerate(tables[1:], 2):
        announce(f"Fitting copy {number} of {len(tables)}")
        try:
            with listening(None):
                sample = prepare_again(spec, table, device=request.device)
                if needs_same_rows and _chosen(sample) != chosen:
                    raise FormulaError(
                        f"{option('where')} chooses other rows here than in the first, so the "
                        "copies have different groups. Choose the rows by complete columns."
                    )
                fits.append(fit_prepared(sample, request, None))
        except UnseenLevels as error:
            raise DataError(
                f"Imputed copy {number} has a level of {listing(error.columns)} that the fitted "
                "rows of the first lack. Merge the rare levels."
            ) from None
        except SurefitError as error:
            error.args = (f"In imputed copy {number}: {error}",)
            raise
    return fits


def _chosen(sample: ModelFrame) -> list[int]:
    return list(sample.collect(lambda part: part.positions))
