"""Turning groups of flags into the objects that `fit` takes."""

import csv
from typing import Any

import surefit
from surefit.cli.options import word
from surefit.engine.scope import at_exit
from surefit.errors import FormulaError, choose, option


def penalty(firth: bool, alpha: str | None, settings: dict[str, Any]) -> Any:
    """Return the penalty, or None."""
    given = {key: value for key, value in settings.items() if value is not None}
    if alpha is None:
        if given:
            raise FormulaError(f"{option(next(iter(given)))} needs --alpha.")
        return surefit.Firth() if firth else None
    if firth:
        raise FormulaError("Give --firth or --alpha, and not both.")
    try:
        strength: Any = [*map(float, alpha.split(","))]
    except ValueError:
        strength = alpha
    if str(given.get("folds")).isdigit():
        given["folds"] = int(given["folds"])
    return surefit.ElasticNet(strength, **given)


def weights(prior: str | None, sampling: str | None, frequency: str | None) -> Any:
    """Return the one kind of weights that was given, or None."""
    if sum(name is not None for name in (prior, sampling, frequency)) > 1:
        raise FormulaError("Give only one of --weights, --sampling and --frequency.")
    if sampling is not None:
        return surefit.Sampling(sampling)
    return prior if frequency is None else surefit.Frequency(frequency)


def covariance(cov: str | None, clusters: list[str] | None, strata: str | None) -> Any:
    """Return the kind of standard errors, or None."""
    is_clustered_kind = cov in ("CR1", "CR2", "CR3")
    if not clusters and strata is None:
        if is_clustered_kind:
            raise FormulaError(f"--cov {cov} needs --cluster.")
        return cov
    if cov and not is_clustered_kind:
        raise FormulaError(
            f"Give --cov {cov} or --{'cluster' if clusters else 'strata'}, and not both."
        )
    return surefit.Cluster(*clusters or (), kind=word(cov or "CR1"), strata=strata)


def on_cluster(source: Any, address: str) -> Any:
    """Return the files as the workers of that scheduler will read them."""
    from surefit.engine.cluster import connect
    from surefit.io.fileset import FileSet

    client = connect(address)
    at_exit(client.close)
    return FileSet(source, client=client)


def family(name: str, **given: float | None) -> Any:
    """Return the family, with any parameter that was given."""
    kinds = {
        "power": ("tweedie", surefit.Tweedie),
        "theta": ("negative_binomial", surefit.NegativeBinomial),
    }
    chosen: Any = name
    for parameter, (owner, kind) in kinds.items():
        if (value := given[parameter]) is not None:
            if name != owner:
                raise FormulaError(f"{option(parameter)} is for {option('family', owner)}.")
            chosen = kind(value)
    return chosen


def solver(name: str, newton: Any, settings: dict[str, Any], scale: str | None) -> Any:
    """Return `newton`, or gradient descent with these settings."""
    given = {key: value for key, value in settings.items() if value is not None}
    if scale:
        given["scale"] = (
            None if choose("scale", scale, ["standard", "max", "none"]) == "none" else scale
        )
    if choose("solver", name, ["newton", "gd"]) == "newton":
        if given:
            raise FormulaError(f"{option(next(iter(given)))} needs --solver gd.")
        return newton
    if newton != surefit.Newton():
        raise FormulaError("--separation and --max-iterations are for --solver newton.")
    return surefit.GradientDescent(**given)


def assignments(flag: str, given: list[str] | None) -> dict[str, str]:
    """Split each NAME=TEXT."""
    pairs = [text.partition("=") for text in given or ()]
    if not all(name and sign for name, sign, _ in pairs):
        raise FormulaError(f"{flag} takes a name, an equals sign and a value.")
    return {name.strip(): value.strip() for name, _, value in pairs}


def set_values(given: list[str] | None) -> dict[str, list[Any]]:
    """Read each COLUMN=A,B. A value is a number where it can be, and still matches a level."""

    def value(text: str) -> Any:
        try:
            return int(text) if text.lstrip("-").isdigit() else float(text)
        except ValueError:
            return text

    texts = assignments("--at", given)
    return {
        name: [value(x.strip()) for x in next(csv.reader([text or " "]))]
        for name, text in texts.items()
    }
