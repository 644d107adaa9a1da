"""What `surefit fit` prints: the summary, and a section for each analysis that was asked for."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

import surefit
from surefit.analysis import proportional_hazards, proportional_odds
from surefit.analysis.anova import TITLES
from surefit.analysis.evaluation import Evaluation
from surefit.analysis.proportional_odds import takes_the_test
from surefit.cli.choices import set_values
from surefit.cli.fit_flags import AverageFlags, InferenceFlags, ValidationFlags
from surefit.cli.options import records, word
from surefit.errors import FormulaError, SurefitError
from surefit.fitting.penalised_columns import is_monotone
from surefit.io.scan import Scan
from surefit.options import IntervalMethod
from surefit.outputs import writing
from surefit.results.cautions import caution_texts
from surefit.results.frames import confusion_cells
from surefit.results.group_effects import group_labels, normalisation
from surefit.results.layout import sheet_of
from surefit.results.record import strict
from surefit.results.result_table import ResultTable
from surefit.results.sheet import Sheet
from surefit.results.tables import write_csv
from surefit.results.text import number, p_value, printable
from surefit.wording import quoted, say


class Sections:
    """Gathers each result both as text and as plain values."""

    last_table: ResultTable
    """What --table writes: the last to be added of the estimates, the means and the contrasts."""

    def __init__(self, fit: "surefit.Fit", level: float) -> None:
        self.fit = fit
        self.level = level
        self.texts = [str(fit)]
        self.record = fit.to_dict()
        self.interval_method: IntervalMethod = "wald"
        self.draw_last_table: Callable[..., Any] | None = None
        """What --plot draws in place of the fit, if there are means, contrasts or subgroups."""

    def as_text(self) -> str:
        return "\n\n".join(self.texts)

    def as_json(self) -> str:
        return json.dumps(strict(self.record), indent=2, allow_nan=False)

    def add_estimates(self, flags: InferenceFlags, is_table_needed: bool) -> None:
        """Add tables of the coefficients. With `is_table_needed`, there is at least one."""
        has_variances, model = len(self.fit.random_sd), self.fit._fitted.model
        is_of_variances = has_variances and (model.covariance.is_robust or is_monotone(model.spec))
        if flags.profile and has_variances:
            title = say("Random terms, with {:.0%} profile intervals", self.level)
            title += say(" (this fit's coefficients have only Wald's)") if is_of_variances else ""
            self._add("random_table", title, self.fit.random_table(self.level))
        if flags.profile and not is_of_variances:
            self.interval_method = "profile"
        adds_to_summary = flags.exponentiate or self.interval_method == "profile"
        is_table_needed &= not (flags.crude or flags.counts or flags.event_study)
        if self.fit._fitted.event and self.interval_method == "wald":  # show averages, not cells
            if is_table_needed or (flags.exponentiate and not flags.event_study):
                table = surefit.table(self.fit, level=self.level, exponentiate=flags.exponentiate)
                self._show(say("Estimates"), table.sheet())
                self.last_table = table
        elif adds_to_summary or is_table_needed:
            self._coefficients(flags.exponentiate)
        if flags.crude or flags.counts:
            self._for_a_paper(flags.crude, flags.counts)

    def add_instruments(self, flags: InferenceFlags) -> None:
        """Add the first stages, and Anderson and Rubin's interval."""
        for name, fit in self.fit.first_stage.items() if flags.first_stage else ():
            self.record.setdefault("first_stage", {})[name] = fit.to_dict()
            self.texts.append(f"{printable(say('First stage of {}', quoted(name)))}\n{fit}")
        if flags.anderson_rubin:
            table = self.fit.conf_int(self.level, "anderson-rubin")
            self.record["anderson_rubin"] = table.dropna().to_numpy().tolist()
            self.texts.append(printable(table.attrs["notes"][0]))

    def add_event_study(self, flags: InferenceFlags) -> None:
        """Add the effects by time and their average after the event, which --table then writes."""
        if flags.event_study:
            by_time, pooled = (
                self.fit.event_study(each, self.level, flags.exponentiate) for each in (False, True)
            )
            table = ResultTable.of(pd.concat([by_time, pooled]), self.fit._inputs(None))
            table.attrs = by_time.attrs | {
                "labels": by_time.attrs["labels"] | pooled.attrs["labels"]
            }
            self._add_last_table("effects_by_time", say("Event study"), table)

    def add_tests(self, flags: InferenceFlags, fit_formula: Callable[[str], "surefit.Fit"]) -> None:
        """Add the tests. `fit_formula` fits the models of --compare."""
        if flags.anova or (flags.test and not flags.compare):
            table = self.fit.anova(word(flags.test))
            self._add("anova", say("Type II {}", say(TITLES[table.attrs["test"]])), table)
        if flags.compare:
            self._compare([fit_formula(formula) for formula in flags.compare], flags.test)
        if flags.hypothesis:
            self._hypothesis(flags.hypothesis)

    def add_averages(self, flags: AverageFlags, exponentiate: bool) -> None:
        """Add marginal effects, adjusted means and contrasts."""
        fit = self.fit
        settings: dict[str, Any] = {"by": flags.within, "at": set_values(flags.at)}
        if flags.effects:
            table = fit.marginal_effects(level=self.level, **settings)
            self._add("marginal_effects", say("Average marginal effects"), table)
        settings |= {"time": flags.time, "subject": flags.subject or None}
        if flags.means:
            table = fit.means(flags.means, level=self.level, **settings)
            self._add_last_table("means", say("Adjusted means"), table)
            self.draw_last_table = partial(
                fit.plot.means, flags.means, level=self.level, **settings
            )
        if flags.contrasts:
            settings |= {
                "scale": flags.contrast_scale,
                "pairs": flags.pairs,
                "adjust": flags.adjust,
                "exponentiate": exponentiate and flags.contrast_scale == "link",
            }
            table = fit.contrasts(flags.contrasts, level=self.level, **settings)
            self._add_last_table("contrasts", say("Contrasts"), table)
            self.draw_last_table = partial(
                fit.plot.contrasts, flags.contrasts, level=self.level, **settings
            )
        if flags.subgroups:
            subgroups = fit.subgroups(flags.subgroups, flags.within or (), level=self.level)
            self._add_last_table("subgroups", say("Subgroups"), subgroups)
            self.draw_last_table = subgroups.plot

    def add_validation(self, flags: ValidationFlags, held_out: Scan | None) -> None:
        """Add diagnostics, and measures of prediction on `held_out` or else the training rows."""
        if flags.diagnostics:
            self._diagnostics()
        unseen = word(flags.unseen or "error")
        if held_out:
            threshold = 0.5 if flags.threshold is None else flags.threshold
            found = self.fit.evaluate(held_out, unseen=unseen, threshold=threshold)
            self._evaluation(found, threshold)
        elif flags.threshold is not None:
            raise FormulaError("--threshold goes with --evaluate.")
        if flags.thresholds:
            table = self.fit.thresholds(held_out, unseen=unseen)
            self.record["thresholds"] = table.to_dict("records")
            self._show(say("Thresholds"), table)
        breaks = set_values(flags.breaks)
        if idle := breaks.keys() - {
            x for own in flags.actual_vs_expected or () for x in (own, *own.split(":"))
        }:
            raise FormulaError(f"--breaks for {quoted(min(idle))} goes with --actual-vs-expected.")
        for column in flags.actual_vs_expected or ():
            names = [column] if self.fit._table(held_out).has(column) else column.split(":")
            cuts = {name: x for name, x in breaks.items() if name in names}
            table = self.fit.actual_vs_expected(names, held_out, breaks=cuts, unseen=unseen)
            self.record.setdefault("actual_vs_expected", {})[column] = records(table)
            self._show(say("Actual against expected"), table)
        if flags.lift or flags.against or flags.against_as:
            kind = word(flags.against_as)
            table = self.fit.lift(held_out, against=flags.against, against_as=kind, unseen=unseen)
            self._add("lift", say("Lift"), table)
        if flags.evidence:
            table = self.fit.weights_of_evidence(held_out, unseen=unseen)
            self._add("weights_of_evidence", say("Weights of evidence"), table)
            self.record["information_values"] = table.attrs["information_values"]
        if flags.importance:
            self._add("importance", say("Importance of the terms"), self.fit.importance())

    def add_cross_validation(self, folds: int | None, groups: str | None, seed: int) -> None:
        if folds is not None:
            table = self.fit.cross_validate(folds, groups, seed=seed, level=self.level)
            self._add("cross_validation", say("Cross-validation"), table)

    def write_picture(self, path: str, curve: str | None, surface: str | None) -> None:
        """Draw that of --curve or --surface, or else the last table, or else the fit."""
        from surefit.results.plots import canvas

        fit = self.fit
        if surface:
            x, _, z = map(str.strip, surface.partition(","))
            canvas.write(path, fit._inputs(), partial(fit.plot.surface, x, z or None))
        elif curve:
            name, _, at = curve.partition("=")
            reference: Any = at or None
            with suppress(ValueError):  # or it is a word, which the plot checks
                reference = float(at)
            draw = partial(fit.plot.curve, name, reference=reference, level=self.level)
            canvas.write(path, fit._inputs(), draw)
        elif self.draw_last_table:
            canvas.write(path, fit._inputs(), self.draw_last_table, 0.3 * len(self.last_table))
        else:
            fit.plot.save(path, level=self.level, method=self.interval_method)

    def write_group_effects(self, path: str) -> None:
        """Write every absorbed or random factor's effects to one file."""
        labels: list[Any] = [*group_labels(self.fit._fitted.model)] or [None]
        tables = {label: self.fit.group_effects(label) for label in labels}
        names = list(dict.fromkeys(name for table in tables.values() for name in table))
        tables = {label: table.reindex(columns=names) for label, table in tables.items()}
        self.texts.append(say("Group effects: {}", normalisation(self.fit._fitted.model)))
        with writing(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as stream:
            write_csv((_long(str(label), table) for label, table in tables.items()), stream)

    def _show(self, title: str, content: pd.DataFrame | Sheet) -> None:
        sheet = sheet_of(content) if isinstance(content, pd.DataFrame) else content
        said = tuple(caution_texts(self.fit._fitted))  # in the summary, just above
        sheet = replace(sheet, notes=[x for x in sheet.notes if not x.endswith(said)])
        self.texts.append(f"{printable(title)}\n{sheet}")

    def _add(self, key: str, title: str, frame: pd.DataFrame) -> None:
        if frame.index.nlevels == 1:
            self.record[key] = frame.to_dict("index")
        else:
            self.record[key] = records(frame)
        self._show(title, frame)

    def _add_last_table(self, key: str, title: str, table: ResultTable) -> None:
        self.record[key] = records(table)
        self._show(title, table)
        self.last_table = table

    def _coefficients(self, exponentiate: bool) -> None:
        table = self.fit.table(self.level, exponentiate=exponentiate, method=self.interval_method)
        self.record["table"] = table.to_dict("index")
        self._show(say("Ratios") if exponentiate else say("Intervals"), table)
        self.last_table = table

    def _for_a_paper(self, crude: bool, counts: bool) -> None:
        table = surefit.table(self.fit, crude=crude, counts=counts, level=self.level)
        self.record["crude" if crude else "counts"] = table.sheet().cells("")
        self._show(
            say("Crude and adjusted estimates") if crude else say("Estimates"), table.sheet()
        )
        self.last_table = table

    def _compare(self, others: list["surefit.Fit"], test: str | None) -> None:
        table = surefit.compare(*others, self.fit, test=word(test))
        self.record["compare"] = table.reset_index(names="formula").to_dict("records")
        how = say(", by {}", say(table.attrs["method"])) if "method" in table.attrs else ""
        self._show(say("Comparison, each with the one above{}", how), table)

    def _hypothesis(self, text: str) -> None:
        test = self.fit.wald_test(text, self.level)
        equations = test.table.reset_index(names="equation").to_dict("records")
        self.record["hypothesis"] = vars(test) | {"table": equations}
        statistic = f"{test.distribution} = {number(test.statistic, 4)}"
        if test.distribution == "F":
            result = say("{} on {} and {:.4g} df", statistic, test.df, test.df_denominator)
        else:
            result = say("{} on {} df", statistic, test.df)
        self._show(say("Wald test: {}, p-value {}", result, p_value(test.p_value)), test.table)

    def _diagnostics(self) -> None:
        fitted = self.fit._fitted
        if fitted.model.spec.design.has_constant and not fitted.model.findings:
            self._add("vif", say("Variance inflation"), self.fit.vif())
        if fitted.model.baseline and len(fitted.model.free):
            table = self.fit.proportional_hazards_test()
            self._add("proportional_hazards", say(proportional_hazards.TITLE), table)
        if fitted.copies:
            self.texts.append(
                say("The other diagnostics are about single rows, so they are not pooled.")
            )
            return
        self._influence()
        if takes_the_test(fitted):
            table = self.fit.proportional_odds_test()
            self._add("proportional_odds", say(proportional_odds.TITLE), table)
        likelihood = fitted.model.spec.likelihood
        if likelihood.family.discrete and not (fitted.model.spec.classes or fitted.model.spec.risk):
            self._overdispersion()

    def _overdispersion(self) -> None:
        try:
            found = self.fit.overdispersion()
        except SurefitError as error:
            self.texts.append(say("Dispersion ratio: not shown. {}", printable(str(error))))
            return
        self.record["overdispersion"] = asdict(found)
        self.texts.append(
            say("Dispersion ratio: {}, p-value {}", number(found.ratio, 3), p_value(found.p_value))
        )

    def _influence(self) -> None:
        try:
            influence = self.fit.influence().reset_index(drop=True)
        except SurefitError as error:  # the other diagnostics still stand
            self.texts.append(say("Most influential rows: not shown. {}", printable(str(error))))
            return
        sample = self.fit._with_data(None).sample
        top = (
            influence.nlargest(5, "cooks")
            .drop(columns="std_pearson", errors="ignore")
            .rename(index=sample.locate)
        )
        self._add("influence", say("Most influential rows"), top)

    def _evaluation(self, result: Evaluation, threshold: float) -> None:
        record: dict[str, Any] = dict(result.scalars())
        measures = pd.DataFrame([result.scalars()], [""])
        if result.note:
            record["note"], measures.attrs["notes"] = result.note, [result.note]
        self._show(say("Evaluation"), measures)
        if result.confusion is not None:
            record["confusion"] = result.confusion.to_numpy().tolist()
            sheet = Sheet.of(confusion_cells(result.confusion))
            title = (
                say("Confusion, by the likeliest class") if threshold == 0.5 else say("Confusion")
            )
            self._show(title, sheet)
        if result.calibration is not None:
            record["calibration"] = result.calibration.to_dict("records")
            numbered = result.calibration.rename(index=lambda k: k + 1)
            numbered.attrs = {}  # the note is beneath the measures
            self._show(say("Calibration"), numbered.rename_axis(say("Bin")))
        self.record["evaluation"] = record


def _long(factor: str, effects: pd.DataFrame) -> Any:
    levels = [":".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in effects.index]
    columns = {name: pa.array(effects[name], from_pandas=True) for name in effects}
    return pa.table({"factor": [factor] * len(levels), "level": levels, **columns})
