"""`surefit fit`: check the flags, fit, run the analyses, write the files, and print."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import surefit
from surefit.cli import choices, options
from surefit.cli.console import reporting
from surefit.cli.fit_flags import (
    AverageFlags,
    GapFlags,
    InferenceFlags,
    ModelFlags,
    OutputFlags,
    PenaltyFlags,
    SamplingFlags,
    SolverFlags,
    ValidationFlags,
)
from surefit.engine.progress import progress
from surefit.engine.scope import scope
from surefit.errors import FormulaError
from surefit.outputs import check_output

if TYPE_CHECKING:
    from surefit.cli.sections import Sections
    from surefit.io.scan import Scan

EXAMPLES = """\b
Examples:
  surefit fit houses.csv "log(price) ~ area + C(rooms) + district"
  surefit fit exams.csv "admitted ~ exam1 + exam2" --family binomial
  surefit fit claims.parquet "claims ~ age + region" --family poisson --exposure years
  surefit fit doses.csv "dead ~ log(dose)" --family binomial --link probit --trials total --json
  surefit fit exams.csv "admitted ~ exam1 + exam2" --family binomial --solver gd --plot fit.png
  surefit fit births.csv "low ~ age + smoke" --family binomial --exponentiate --report report.html
  surefit fit panel.csv "log(wage) ~ union | person + year" --cluster person
  surefit fit states.dta "log(packs) ~ income | state + year | log(price) ~ tax" --cluster state
  surefit fit trial.csv "score ~ arm + s(age) + (1|clinic)" --profile
  surefit fit cohort.csv "stroke ~ treatment + age + bmi" --family binomial --impute 20 --crude
  surefit fit trial.csv "Surv(months, died) ~ arm + age + strata(site)" --crude --diagnostics
  surefit fit "trips/*.parquet" "tipped ~ distance + zone" --family binomial
"""


@options.with_flag_groups
def command(
    data: options.Data,
    formula: Annotated[str, typer.Argument(metavar="FORMULA", help='Such as "y ~ x1 + x2".')],
    model: ModelFlags,
    design: SamplingFlags,
    gaps: GapFlags,
    inference: InferenceFlags,
    averages: AverageFlags,
    validation: ValidationFlags,
    outputs: OutputFlags,
    points: options.ScaleFlags,
    words: options.WordFlags,
    penalty: PenaltyFlags,
    solving: SolverFlags,
    reading: options.ReadingFlags,
) -> None:
    """Fit a model to a file and print its summary."""
    with reporting(), words.in_force():
        from surefit.cli.sections import Sections

        seed, groups, folds = solving.seed or 0, penalty.groups, validation.cross_validate
        solving = solving._replace(seed=None) if gaps.impute else solving
        if folds is not None and penalty.alpha is None:  # then these are for the folds alone
            penalty = penalty._replace(groups=None)
            solving = solving if solving.solver == "gd" else solving._replace(seed=None)
        arguments = choices.fit_arguments(model, design, penalty, solving)
        training, held_out = _scan(data, validation.evaluate, reading)
        inputs: list[str | Path] = [data, *training.files]
        if validation.evaluate and held_out:
            inputs += [validation.evaluate, *held_out.files]
        _check_outputs(outputs, inputs)
        if model.by:
            _check_flags_with_by(inference, averages, validation, outputs)
        _check_averages(averages, outputs)
        if points.given and not outputs.rating_table:
            raise FormulaError("The flags for a scorecard's points go with --rating-table.")

        with progress(), scope():
            source = choices.source(training, solving.scheduler)
            if any(flag is not None for flag in gaps):
                from surefit.cli.imputed import imputed_for

                formulas = [formula, *(inference.compare or ())]
                source = imputed_for(
                    source, formulas, model, design, gaps, averages.within or [], seed
                )
            fit_formula = _fitter(source, model.by, arguments)
            fit = fit_formula(formula)
            if model.by:
                return _write_and_print_set(fit, outputs, inference.event_study)
            sections = Sections(fit, inference.level)
            is_table_needed = bool(outputs.table) and not (
                averages.means or averages.contrasts or averages.subgroups
            )
            sections.add_estimates(inference, is_table_needed)
            sections.add_instruments(inference)
            sections.add_event_study(inference)
            sections.add_tests(inference, fit_formula)
            for_a_paper = sections.last_table if inference.crude or inference.counts else None
            sections.add_averages(averages, inference.exponentiate)
            if averages.subgroups and for_a_paper is not None:  # the subgroups have their picture
                sections.last_table = for_a_paper
            sections.add_validation(validation, held_out)
            sections.add_cross_validation(folds, groups, seed)
            if outputs.rating_table:
                at = choices.set_values(averages.at)
                tariff = fit.rating_table(at=at, level=inference.level, **points.given)
                tariff.save(outputs.rating_table)
            _write_files(sections, outputs, held_out)
        print(sections.as_json() if outputs.as_json else sections.as_text())


def _scan(
    data: str, evaluate: str | None, reading: options.ReadingFlags
) -> tuple["Scan", "Scan | None"]:
    """Name the training rows, and those of --evaluate if any. --sheet is of the first only."""
    training = replace(reading.scan(data), automatic=True)
    if not evaluate:
        return training, None
    if evaluate == data:
        return training, training
    held_out = reading._replace(sheet=None).scan(evaluate)
    return training, replace(held_out, automatic=True)


def _check_outputs(outputs: OutputFlags, inputs: list[str | Path]) -> None:
    """Refuse a file that could not be written, before any time is spent on the fit."""
    from surefit.results.result_table import format_of

    targets = [check_output(path, inputs).resolve() for path in outputs.paths]
    if len(set(targets)) < len(targets):
        raise FormulaError("Two outputs have the same name.")
    picture_suffixes = ".png", ".svg", ".pdf", ".jpg", ".jpeg", ".docx"
    if outputs.plot and Path(outputs.plot).suffix.lower() not in picture_suffixes:
        raise FormulaError("--plot takes a file that ends in .png, .svg, .pdf, .jpg or .docx.")
    if (outputs.curve or outputs.surface) and not outputs.plot:
        raise FormulaError(f"{'--curve' if outputs.curve else '--surface'} goes with --plot.")
    for path in outputs.table, outputs.rating_table:
        if path:
            format_of(path)  # raises an error for an unknown suffix


def _check_flags_with_by(
    inference: InferenceFlags,
    averages: AverageFlags,
    validation: ValidationFlags,
    outputs: OutputFlags,
) -> None:
    """Refuse what only a single model can give."""
    asks_for_inference = any(
        inference._replace(level=0, event_study=False)
    )  # a level alone asks for nothing
    asks_for_averages = (
        averages.effects or averages.means or averages.contrasts or averages.subgroups
    )
    asks_for_files = outputs.plot or outputs.report or outputs.group_effects or outputs.rating_table
    if asks_for_inference or asks_for_averages or any(validation) or asks_for_files:
        raise FormulaError("With --by, the outputs are --save, --table and --json.")


def _check_averages(flags: AverageFlags, outputs: OutputFlags) -> None:
    """Refuse a setting that is malformed, or whose analysis was not asked for."""
    at = choices.set_values(flags.at)
    is_idle = flags.within or (at and not outputs.rating_table)
    if is_idle and not (
        flags.means or flags.contrasts or flags.effects or (flags.subgroups and not at)
    ):
        raise FormulaError("--within and --at go with --means, --contrasts or --effects.")
    if flags.time is not None and not (flags.means or flags.contrasts):
        raise FormulaError("--time goes with --means or --contrasts.")
    if flags.subgroups and not flags.within:
        raise FormulaError("--subgroups names the treatment. Name each subgrouping with --within.")
    has_defaults = flags.pairs == "reference" and flags.contrast_scale == "difference"
    if (flags.adjust or not has_defaults) and not flags.contrasts:
        raise FormulaError("--contrast-scale, --pairs and --adjust go with --contrasts.")


def _fitter(source: Any, by: list[str] | None, arguments: dict[str, Any]) -> Callable[[str], Any]:
    """Return a function that fits a formula: the main one, or one of --compare."""

    def fit_formula(formula: str) -> Any:
        formula = options.decoded(formula)
        if by:
            return surefit.fit_by(by, formula, source, **arguments)
        return surefit.fit(formula, source, **arguments)

    return fit_formula


def _write_files(sections: "Sections", outputs: OutputFlags, held_out: "Scan | None") -> None:
    fit, level = sections.fit, sections.level
    if outputs.save:
        fit.save(outputs.save, all_levels=outputs.all_levels)
    if outputs.table:
        sections.last_table.save(outputs.table)
    if outputs.group_effects:
        sections.write_group_effects(outputs.group_effects)
    if outputs.plot:
        sections.write_picture(outputs.plot, outputs.curve, outputs.surface)
    if outputs.report:
        fit.report(outputs.report, held_out, level=level, method=sections.interval_method)


def _write_and_print_set(fits: "surefit.FitSet", outputs: OutputFlags, each: bool) -> None:
    """With `each`, every segment's own summary follows."""
    if outputs.save:
        fits.save(outputs.save, all_levels=outputs.all_levels)
    if outputs.table:
        fits._for_reading().save(outputs.table)
    print(json.dumps(fits.to_dict(), indent=2, allow_nan=False) if outputs.as_json else fits)
    for key in fits if each and not outputs.as_json else ():
        if key not in fits.errors:
            print(f"\n{fits[key]}")
