"""`surefit fit`."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import surefit
from surefit.cli import choices, options
from surefit.cli.console import reporting
from surefit.engine.progress import progress
from surefit.engine.scope import scope
from surefit.errors import FormulaError
from surefit.options import IntervalMethod
from surefit.outputs import check_output

EXAMPLES = """\b
Examples:
  surefit fit houses.csv "log(price) ~ area + C(rooms) + district"
  surefit fit exams.csv "admitted ~ exam1 + exam2" --family binomial
  surefit fit claims.parquet "claims ~ age + region" --family poisson --exposure years
  surefit fit doses.csv "dead ~ log(dose)" --family binomial --link probit --trials total --json
  surefit fit exams.csv "admitted ~ exam1 + exam2" --family binomial --solver gd --plot fit.png
  surefit fit births.csv "low ~ age + smoke" --family binomial --exponentiate --report report.html
  surefit fit panel.csv "log(wage) ~ union | person + year" --cluster person
  surefit fit trial.csv "score ~ arm + s(age) + (1|clinic)" --profile
  surefit fit "trips/*.parquet" "tipped ~ distance + zone" --family binomial
"""


def _column(meaning: str) -> Any:
    return typer.Option(metavar="COLUMN", help=meaning)


def _switch(flag: str, meaning: str) -> Any:
    return typer.Option(flag, help=meaning)


def _file(meaning: str) -> Any:
    return typer.Option(metavar="FILE", help=meaning)


def _descent(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=f"With --solver gd. {meaning}")


def _net(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=f"With --alpha. {meaning}")


def command(
    data: options.Data,
    formula: Annotated[str, typer.Argument(metavar="FORMULA", help='Such as "y ~ x1 + x2".')],
    family: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="gaussian (or linear), binomial (or logistic), poisson, gamma, inverse_gaussian, "
            "quasipoisson, quasibinomial, negative_binomial, tweedie, multinomial or ordinal.",
        ),
    ] = "gaussian",
    power: Annotated[
        float | None, typer.Option(metavar="P", help="The tweedie power; else estimated.")
    ] = None,
    theta: Annotated[
        float | None,
        typer.Option(metavar="T", help="The negative binomial's theta; else estimated."),
    ] = None,
    link: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="identity, log, logit, probit, cloglog, cauchit, inverse, inverse_squared or "
            "sqrt. The default is R's.",
        ),
    ] = None,
    weights: Annotated[str | None, _column("Prior weights.")] = None,
    sampling: Annotated[str | None, _column("Survey weights, with design-based errors.")] = None,
    frequency: Annotated[str | None, _column("How many identical rows each row is.")] = None,
    offset: Annotated[str | None, _column("Added to the linear predictor.")] = None,
    exposure: Annotated[str | None, _column("Its log is added to the linear predictor.")] = None,
    trials: Annotated[str | None, _column("Totals, where the response counts successes.")] = None,
    cov: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="HC0 to HC3, or model; with --cluster, CR2 or CR3."),
    ] = None,
    cluster: Annotated[list[str] | None, _column("Cluster the errors by this. Repeatable.")] = None,
    strata: Annotated[str | None, _column("A survey's strata.")] = None,
    exponentiate: Annotated[bool, _switch("--exponentiate", "Add odds or rate ratios.")] = False,
    profile: Annotated[bool, _switch("--profile", "Add profile-likelihood intervals.")] = False,
    level: Annotated[float, typer.Option(metavar="SHARE", help="Intervals' coverage.")] = 0.95,
    anova: Annotated[bool, _switch("--anova", "Add type II tests of the terms.")] = False,
    compare: Annotated[
        list[str] | None, typer.Option(metavar="FORMULA", help="Compare with this. Repeatable.")
    ] = None,
    test: Annotated[
        str | None, typer.Option(metavar="chi2|F|wald", help="The test for --anova and --compare.")
    ] = None,
    hypothesis: Annotated[
        str | None, typer.Option(metavar="TEXT", help='Add a Wald test, such as "a = b, c = 0".')
    ] = None,
    effects: Annotated[bool, _switch("--effects", "Add average marginal effects.")] = False,
    means: Annotated[str | None, _column("Add its adjusted means.")] = None,
    contrasts: Annotated[str | None, _column("Add contrasts between its values.")] = None,
    within: Annotated[
        list[str] | None, _column("Subgroups for the three above. Repeatable.")
    ] = None,
    at: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=A,B", help="Values for them. Repeatable.")
    ] = None,
    contrast_scale: Annotated[
        str, typer.Option(metavar="KIND", help="difference, ratio or link, for --contrasts.")
    ] = "difference",
    pairs: Annotated[
        str, typer.Option(metavar="reference|all", help="For --contrasts.")
    ] = "reference",
    adjust: Annotated[
        str | None, typer.Option(metavar="holm|tukey", help="For --contrasts.")
    ] = None,
    crude: Annotated[
        bool, _switch("--crude", "Add a table of crude and adjusted estimates.")
    ] = False,
    group_effects: Annotated[str | None, _file("Write absorbed or random effects as CSV.")] = None,
    diagnostics: Annotated[
        bool, _switch("--diagnostics", "Add VIFs, influential rows and assumption tests.")
    ] = False,
    evaluate: Annotated[str | None, _file("Add measures of prediction on these rows.")] = None,
    actual_vs_expected: Annotated[
        list[str] | None, _column("Add totals by this, of any rows to --evaluate. Repeatable.")
    ] = None,
    lift: Annotated[bool, _switch("--lift", "Add a lift table of the same rows.")] = False,
    rating_table: Annotated[
        str | None, _file("Write the tariff or scorecard, as .xlsx or the like.")
    ] = None,
    by: Annotated[list[str] | None, _column("Fit one model for each value. Repeatable.")] = None,
    table: Annotated[
        str | None, _file("Write it as .docx, .xlsx, .csv, .md, .tex or .html.")
    ] = None,
    report: Annotated[str | None, _file("Write a self-contained HTML report.")] = None,
    firth: Annotated[
        bool, typer.Option("--firth", help="Use Firth's penalty: finite even under separation.")
    ] = False,
    alpha: Annotated[
        str | None,
        typer.Option(metavar="NUMBER|A,B|cv", help="Use an elastic net of this strength."),
    ] = None,
    l1_ratio: Annotated[
        float | None, _net("SHARE", "1 for the lasso (default), 0 for ridge.")
    ] = None,
    folds: Annotated[str | None, _net("N|COLUMN", "Folds for cv (10), or your own.")] = None,
    unpenalised: Annotated[list[str] | None, _net("TERM", "Leave this free. Repeatable.")] = None,
    groups: Annotated[str | None, _net("COLUMN", "Keep each group in one fold.")] = None,
    rule: Annotated[str | None, _net("min|1se", "How cv chooses.")] = None,
    separation: Annotated[
        str,
        typer.Option(
            metavar="error|limit", help="With limit, set separated rows aside and fit the rest."
        ),
    ] = "error",
    max_iterations: Annotated[int, typer.Option(metavar="N", help="Newton steps allowed.")] = 200,
    solver: Annotated[
        str, typer.Option(metavar="newton|gd", help="Newton's method, or gradient descent.")
    ] = "newton",
    learning_rate: Annotated[float | None, _descent("RATE", "The step; chosen by default.")] = None,
    momentum: Annotated[float | None, _descent("SHARE", "From 0 to below 1.")] = None,
    epochs: Annotated[int | None, _descent("N", "By default, until the optimum.")] = None,
    batch_size: Annotated[int | None, _descent("N", "Rows per step; all by default.")] = None,
    scale: Annotated[str | None, _descent("standard|max|none", "How to scale columns.")] = None,
    log_every: Annotated[int | None, _descent("N", "Epochs between reports (200).")] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="For mini-batches, and for folds.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="cpu|cuda|auto", help="Run in PyTorch on a GPU.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    plot: Annotated[
        str | None, typer.Option(metavar="FILE", help="Draw the fit, as .png, .svg or .pdf.")
    ] = None,
    save: Annotated[
        str | None, typer.Option(metavar="FILE", help="Save the model as JSON.")
    ] = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    sheet: options.Sheet = None,
    missing: options.Missing = None,
    keep: options.Keep = None,
    header: options.Header = None,
    as_json: options.Json = False,
) -> None:
    """Fit a model to a file and print its summary."""
    with reporting():
        descent = {"learning_rate": learning_rate, "momentum": momentum, "epochs": epochs}
        descent |= {"batch_size": batch_size, "log_every": log_every}
        net: dict[str, Any] = {"l1_ratio": l1_ratio, "folds": folds, "groups": groups, "rule": rule}
        net["unpenalised"] = unpenalised or None
        (net if alpha else descent)["seed"] = seed
        penalty = choices.penalty(firth, alpha, net)
        method = choices.solver(
            solver, surefit.Newton(max_iterations, options.word(separation)), descent, scale
        )
        reader = partial(
            surefit.scan,
            encoding=encoding,
            separator=separator,
            decimal=options.word(decimal),
            missing=missing or (),
            keep=keep or (),
            header=options.word(header),
        )
        scanned = replace(reader(data, sheet=sheet), automatic=True)
        others = None
        if evaluate:
            others = scanned if evaluate == data else replace(reader(evaluate), automatic=True)
        inputs: list[Any] = [
            data,
            evaluate or data,
            *scanned.files,
            *(others.files if others else ()),
        ]
        outputs = [
            check_output(x, inputs).resolve()
            for x in (save, plot, table, report, group_effects, rating_table)
            if x
        ]
        if len(set(outputs)) < len(outputs):
            raise FormulaError("Two outputs have the same name.")
        if plot and Path(plot).suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
            raise FormulaError("--plot takes a file that ends in .png, .svg, .pdf or .jpg.")
        weighting = choices.weights(weights, sampling, frequency)
        covariance = choices.covariance(cov, cluster, strata)
        from surefit.cli.sections import Sections
        from surefit.results.result_table import format_of

        for path in filter(None, [table, rating_table]):
            format_of(path)
        analyses: list[Any] = [
            exponentiate,
            profile,
            anova,
            compare,
            test,
            hypothesis,
            effects,
            means,
            contrasts,
            crude,
            lift,
        ]
        analyses += [
            diagnostics,
            evaluate,
            group_effects,
            actual_vs_expected,
            rating_table,
            plot,
            report,
        ]
        if by and any(analyses):
            raise FormulaError("With --by, the outputs are --save, --table and --json.")
        averaged: dict[str, Any] = {"by": within, "at": choices.set_values(at)}
        if (within or at) and not (means or contrasts or effects):
            raise FormulaError("--within and --at go with --means, --contrasts or --effects.")
        if (adjust or pairs != "reference" or contrast_scale != "difference") and not contrasts:
            raise FormulaError("--contrast-scale, --pairs and --adjust go with --contrasts.")

        def fitted(text: str) -> Any:
            function: Any = partial(surefit.fit_by, by) if by else surefit.fit
            return function(
                # Under an ASCII locale, Python hands over the bytes of a Chinese name undecoded.
                text.encode(errors="surrogateescape").decode(errors="replace"),
                source,
                family=choices.family(family, power=power, theta=theta),
                link=options.word(link),
                weights=weighting,
                offset=offset,
                exposure=exposure,
                trials=trials,
                cov=covariance,
                penalty=penalty,
                solver=method,
                device=device,
            )

        with progress(), scope():
            source = choices.on_cluster(scanned, scheduler) if scheduler else scanned
            fit = fitted(formula)
            if by:
                return _finish_set(fit, save, table, as_json)
            sections = Sections(fit, level)
            if profile and len(fit.random_sd):  # their coefficients have only Wald's intervals
                sections.random_table()
                profile = False
            # --table and --plot take the most particular result that was asked for.
            draw: Any = None
            if exponentiate or profile or (table and not (crude or means or contrasts)):
                chosen = sections.table(exponentiate, profile)
            if crude:
                chosen = sections.crude()
            if anova or (test and not compare):
                sections.anova(test)
            if compare:
                sections.compare([*map(fitted, compare)], test)
            if hypothesis:
                sections.hypothesis(hypothesis)
            if effects:
                sections.averages("marginal_effects", **averaged)
            if means:
                chosen = sections.averages("means", means, **averaged)
                draw = partial(fit.plot.means, means, **averaged)
            if contrasts:
                averaged |= {"scale": contrast_scale, "pairs": pairs, "adjust": adjust}
                averaged["exponentiate"] = exponentiate and contrast_scale == "link"
                chosen = sections.averages("contrasts", contrasts, **averaged)
                draw = partial(fit.plot.contrasts, contrasts, **averaged)
            if diagnostics:
                sections.diagnostics()
            if others:
                sections.evaluation(others)
            for name in actual_vs_expected or ():
                sections.actual_vs_expected(name, others)
            if lift:
                sections.lift(others)
            if rating_table:
                fit.rating_table().save(rating_table)
            if save:
                fit.save(save)
            if table:
                chosen.save(table)
            if group_effects:
                sections.group_effects(group_effects)
            intervals: IntervalMethod = "profile" if profile else "wald"
            if plot and draw:
                fit.plot._write(plot, partial(draw, level=level), 0.3 * len(chosen))
            elif plot:
                fit.plot.save(plot, level=level, method=intervals)
            if report:
                fit.report(report, others, level=level, method=intervals)
        print(sections.as_json() if as_json else sections.as_text())


def _finish_set(fits: "surefit.FitSet", save: str | None, table: str | None, as_json: bool) -> None:
    if save:
        fits.save(save)
    if table:
        fits.coef.save(table)
    print(json.dumps(fits.to_dict(), indent=2, allow_nan=False) if as_json else fits)
