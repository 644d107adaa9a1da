"""What `surefit fit` prints: the summary, and a section for each analysis that was asked for."""

import json
from dataclasses import asdict
from typing import Any

import pandas as pd
import pyarrow as pa

import surefit
from surefit.analysis import proportional_odds
from surefit.analysis.anova import TITLES
from surefit.analysis.diagnostics import overdispersion
from surefit.analysis.proportional_odds import shares_slopes
from surefit.cli.options import word
from surefit.errors import SurefitError
from surefit.options import IntervalMethod
from surefit.outputs import writing
from surefit.results.frames import confusion_cells
from surefit.results.group_effects import group_labels, normalisation
from surefit.results.layout import sheet_of
from surefit.results.record import strict
from surefit.results.result_table import ResultTable
from surefit.results.sheet import Sheet
from surefit.results.tables import write_csv
from surefit.results.text import number, p_value, printable


class Sections:
    """Gathers each result both as text and as plain values."""

    def __init__(self, fit: "surefit.Fit", level: float) -> None:
        self.fit, self.level = fit, level
        self.texts, self.record = [str(fit)], fit.to_dict()

    def as_text(self) -> str:
        return "\n\n".join(self.texts)

    def as_json(self) -> str:
        return json.dumps(strict(self.record), indent=2, allow_nan=False)

    def _show(self, title: str, content: pd.DataFrame | Sheet) -> None:
        sheet = sheet_of(content) if isinstance(content, pd.DataFrame) else content
        self.texts.append(f"{printable(title)}\n{sheet}")

    def _add(self, key: str, title: str, frame: pd.DataFrame) -> None:
        if frame.index.nlevels == 1:
            self.record[key] = frame.to_dict("index")
        else:
            self.record[key] = _records(frame)
        self._show(title, frame)

    def table(self, exponentiate: bool, profile: bool) -> ResultTable:
        method: IntervalMethod = "profile" if profile else "wald"
        table = self.fit.table(self.level, exponentiate=exponentiate, method=method)
        self.record["table"] = table.to_dict("index")
        self._show("Ratios" if exponentiate else "Intervals", table)
        return table

    def random_table(self) -> None:
        table = self.fit.random_table(self.level)
        self._add("random_table", f"Random terms, with {self.level:.0%} profile intervals", table)

    def anova(self, test: str | None) -> None:
        table = self.fit.anova(word(test))
        self._add("anova", f"Type II {TITLES[table.attrs['test']]}", table)

    def compare(self, others: list["surefit.Fit"], test: str | None) -> None:
        table = surefit.compare(*others, self.fit, test=word(test))
        self.record["compare"] = table.reset_index(names="formula").to_dict("records")
        how = f", by {table.attrs['method']}" if "method" in table.attrs else ""
        self._show(f"Comparison, each with the one above{how}", table)

    def hypothesis(self, text: str) -> None:
        test = self.fit.wald_test(text, self.level)
        equations = test.table.reset_index(names="equation").to_dict("records")
        self.record["hypothesis"] = vars(test) | {"table": equations}
        result = f"{test.distribution} = {number(test.statistic, 4)} on {test.df} df"
        self._show(f"Wald test: {result}, p-value {p_value(test.p_value)}", test.table)

    def averages(self, method: str, *variable: str, **options: Any) -> ResultTable:
        """Add the result of `means`, `contrasts` or `marginal_effects`."""
        table = getattr(self.fit, method)(*variable, level=self.level, **options)
        titles = {"means": "Adjusted means", "contrasts": "Contrasts"}
        self._add(method, titles.get(method, "Average marginal effects"), table)
        if variable:
            self.record[method] = _records(table)
        return table

    def actual_vs_expected(self, column: str, data: Any) -> None:
        table = self.fit.actual_vs_expected(column, data)
        self.record.setdefault("actual_vs_expected", {})[column] = _records(table)
        self._show("Actual against expected", table)

    def lift(self, data: Any) -> None:
        self._add("lift", "Lift", self.fit.lift(data))

    def crude(self) -> ResultTable:
        table = surefit.table(self.fit, crude=True, level=self.level)
        self.record["crude"] = table.sheet().cells("")
        self._show("Crude and adjusted estimates", table.sheet())
        return table

    def group_effects(self, path: str) -> None:
        """Write every absorbed or random factor's effects to one file."""
        labels: list[Any] = [*group_labels(self.fit._fitted.model)] or [None]
        tables = {label: self.fit.group_effects(label) for label in labels}
        names = list(dict.fromkeys(name for table in tables.values() for name in table))
        tables = {label: table.reindex(columns=names) for label, table in tables.items()}
        self.texts.append(f"Group effects: {normalisation(self.fit._fitted.model)}")
        with writing(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as stream:
            write_csv((_long(str(label), table) for label, table in tables.items()), stream)

    def diagnostics(self) -> None:
        if self.fit._fitted.model.spec.design.has_constant:
            self._add("vif", "Variance inflation", self.fit.vif())
        self._influence()
        if shares_slopes(self.fit._fitted) and not self.fit._fitted.model.covariance.is_robust:
            self._add(
                "proportional_odds", proportional_odds.TITLE, self.fit.proportional_odds_test()
            )
        if found := overdispersion(self.fit._fitted):
            self.record["overdispersion"] = asdict(found)
            self.texts.append(
                f"Dispersion ratio: {number(found.ratio, 3)}, p-value {p_value(found.p_value)}"
            )

    def _influence(self) -> None:
        try:
            influence = self.fit.influence().reset_index(drop=True)
        except SurefitError as error:  # the other diagnostics still stand
            self.texts.append(f"Most influential rows: not shown. {printable(str(error))}")
            return
        sample = self.fit._with_data(None).sample
        top = influence.nlargest(5, "cooks").drop(columns="std_pearson").rename(index=sample.locate)
        self._add("influence", "Most influential rows", top)

    def evaluation(self, data: Any) -> None:
        result = self.fit.evaluate(data)
        self.record["evaluation"] = record = dict[str, Any](result.scalars())
        self._show("Evaluation", pd.DataFrame([result.scalars()], [""]))
        if result.confusion is not None:
            record["confusion"] = result.confusion.to_numpy().tolist()
            self._show(
                "Confusion, by the likeliest class", Sheet.of(confusion_cells(result.confusion))
            )
        if result.calibration is not None:
            record["calibration"] = result.calibration.to_dict("records")
            self._show(
                "Calibration", result.calibration.rename(index=lambda k: k + 1).rename_axis("Bin")
            )


def _long(factor: str, effects: pd.DataFrame) -> Any:
    levels = [":".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in effects.index]
    columns = {name: pa.array(effects[name], from_pandas=True) for name in effects}
    return pa.table({"factor": [factor] * len(levels), "level": levels, **columns})


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Each row's labels go under a key of their own, since a column may be called anything."""
    names = [name or "term" for name in frame.index.names]
    keys = frame.index.tolist() if len(names) > 1 else zip(frame.index.tolist())
    pairs = zip(keys, frame.to_dict("records"), strict=True)
    return [
        {"row": dict(zip(names, key, strict=True)), **{str(k): x for k, x in row.items()}}
        for key, row in pairs
    ]
