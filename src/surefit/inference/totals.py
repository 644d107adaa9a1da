"""The log-likelihood of amounts that are totals over an exposure."""

from surefit.engine.rows import Block, total
from surefit.model_frame.frame import ModelFrame


def loglik_of_totals(sample: ModelFrame, deviance: float) -> float:
    """Return it with each row's weight dividing its dispersion, which is the mean deviance.

    R counts the weights of gamma and inverse Gaussian rows as frequencies. That would make the
    log-likelihood depend on the exposure's unit.
    """
    family, dispersion = sample.spec.likelihood.family, deviance / sample.nobs

    def peaks(block: Block) -> float:
        own = dispersion / block.single().weights
        return float(total(family.log_peak(block.response, own), block.repeats))

    return sample.rows.coarse().run(peaks) - sample.nobs / 2
