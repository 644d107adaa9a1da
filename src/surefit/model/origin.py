"""Getting a fit's training rows back, and making sure that they are the same."""

from surefit.arrays import EPS
from surefit.errors import DataError
from surefit.families.lines import by_row, diagonal
from surefit.io import Table
from surefit.matrix import magnitudes
from surefit.model.fitted import Fitted
from surefit.passes.fingerprint import fingerprint
from surefit.passes.intake import replay_sample
from surefit.passes.rows import Block
from surefit.passes.sample import Sample


def training_sample(fitted: Fitted, table: Table) -> tuple[Sample, Sample]:
    """Return the rows that were fitted, and those together with any set aside as separated."""
    model, statistics = fitted.model, fitted.statistics
    sample = whole = replay_sample(model.recipe, table)
    if runaway := model.runaway:
        aside = whole.rows.collect(lambda block: runaway.free.reaches(block.design))
        sample = whole.where(~aside)
    if sample.nobs != statistics.nobs:
        raise _changed(f"it has {sample.nobs:,} usable rows, not {statistics.nobs:,}")
    if fitted.fingerprint not in (None, fingerprint(whole)):
        raise _changed("some of its values differ")
    likelihood = model.recipe.likelihood
    family, link, coef = likelihood.family, likelihood.link, model.finite

    # What the fingerprint misses shows in the deviance, which is otherwise reproduced up to the
    # rounding of the linear predictor.
    def task(block: Block) -> tuple[float, float, float]:
        y, eta = block.response, block.predictor(coef)
        score, information = family.derivatives(y, eta, link)
        error = (
            8 * EPS * (block.shaped(magnitudes(block.design).dot(abs(coef))) + likelihood.unit(eta))
        )
        return (
            block.total(family.unit_deviance(y, eta, link)),
            block.total(family.pearson_squares(y, eta, score, information)),
            block.total(by_row(error * (abs(score) + diagonal(information) * error))),
        )

    deviance, pearson, noise = sample.rows.run(task)
    if not abs(deviance - statistics.deviance) <= 1e-12 * deviance + 4 * noise:
        raise _changed(f"the deviance on it is {deviance:.12g}, not {statistics.deviance:.12g}")
    if abs(pearson - statistics.pearson) > 1e-6 * pearson + 1e3 * noise:
        raise _changed("its residuals differ")
    return sample, whole


def _changed(how: str) -> DataError:
    return DataError(
        f"This is not the data that the model was fitted to: {how}. Pass the original rows as "
        "data=, or fit again."
    )
