"""`surefit fit`."""

import json
from typing import Annotated, Any

import typer

import surefit
from surefit.cli.console import progress, reporting

EXAMPLES = """\b
Examples:
  surefit fit houses.csv "log(price) ~ area + C(rooms) + district"
  surefit fit exams.csv "admitted ~ exam1 + exam2" --family binomial
  surefit fit claims.parquet "claims ~ age + region" --family poisson --exposure years
  surefit fit doses.csv "dead ~ log(dose)" --family binomial --link probit --trials total --json
"""


def _column(meaning: str) -> Any:
    return typer.Option(metavar="COLUMN", help=meaning)


def command(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A CSV or Parquet file.")],
    formula: Annotated[str, typer.Argument(metavar="FORMULA", help='Such as "y ~ x1 + x2".')],
    family: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="gaussian, binomial, poisson, gamma, inverse_gaussian, quasipoisson or "
            "quasibinomial.",
        ),
    ] = "gaussian",
    link: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="identity, log, logit, probit, cloglog, cauchit, inverse, inverse_squared or "
            "sqrt. The default is R's.",
        ),
    ] = None,
    weights: Annotated[str | None, _column("Prior weights.")] = None,
    offset: Annotated[str | None, _column("Added to the linear predictor.")] = None,
    exposure: Annotated[str | None, _column("Its log is added to the linear predictor.")] = None,
    trials: Annotated[str | None, _column("Totals, where the response counts successes.")] = None,
    firth: Annotated[
        bool, typer.Option("--firth", help="Use Firth's penalty: finite even under separation.")
    ] = False,
    separation: Annotated[
        str,
        typer.Option(
            metavar="error|limit", help="With limit, set separated rows aside and fit the rest."
        ),
    ] = "error",
    max_iterations: Annotated[int, typer.Option(metavar="N", help="Newton steps allowed.")] = 200,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Fit a model to a file and print its summary."""
    with reporting():
        with progress():
            fit = surefit.fit(
                formula,
                data,
                family=family,
                link=link,
                weights=weights,
                offset=offset,
                exposure=exposure,
                trials=trials,
                penalty=surefit.Firth() if firth else None,
                solver=surefit.Newton(max_iterations, separation),
            )
        print(json.dumps(fit.to_dict(), indent=2, allow_nan=False) if as_json else fit)
