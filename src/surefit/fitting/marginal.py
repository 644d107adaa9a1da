"""Which marginal likelihood a model with smooths or random terms is fitted by."""

from surefit.errors import FormulaError, spell
from surefit.model.components import columns_of
from surefit.model_frame.spec import ModelSpec
from surefit.solvers.newton import Newton


def takes_reml(spec: ModelSpec, method: Newton) -> bool:
    """Tell whether the unpenalised coefficients are integrated out too."""
    usual = spec.likelihood.is_least_squares or bool(spec.design.smooths)
    if method.reml is None or method.reml == usual:
        return usual
    if method.reml:
        raise FormulaError(
            "REML is for linear mixed models and for smooths. This model is fitted by maximum "
            "likelihood, so leave out reml=True."
        )
    if spec.design.smooths:
        raise FormulaError(
            f"Smooths are fitted by REML, so leave out {spell('reml=False', '--no-reml')}. "
            "Comparing models refits them by maximum likelihood where it needs to."
        )
    return False


def nodes_for(spec: ModelSpec, method: Newton) -> int | None:
    """Return the number of quadrature nodes, or None for as many as make the likelihood exact."""
    if spec.likelihood.is_least_squares:  # one is exact
        return 1
    obstacle = _against_quadrature(spec)
    if method.quadrature is None:
        return None if spec.likelihood.family.takes_trials and not obstacle else 1
    if obstacle and method.quadrature > 1:
        raise FormulaError(
            f"Quadrature is not offered with {obstacle}. Without "
            f"{spell('quadrature=', '--quadrature')}, this model takes Laplace's approximation."
        )
    return int(method.quadrature)


def _against_quadrature(spec: ModelSpec) -> str | None:
    design, likelihood = spec.design, spec.likelihood
    if design.smooths:
        return "smooths"
    if sum(len(columns_of(design, term)) for term in design.random) > 1:
        return "several random effects"
    if likelihood.unknown or likelihood.family.estimates_dispersion:
        return "an estimated dispersion or theta"
    return "a link under which the mean can leave its range" if likelihood.is_bounded else None
