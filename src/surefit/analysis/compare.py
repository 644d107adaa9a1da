"""Comparing models of the same rows, on one likelihood.

That is each fit's own, unless some model has smooths or random terms. Those are then integrated
out, so that each counts as the variances that it has, and a smooth also as its straight part.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from surefit.analysis.anova import (
    EFFECTS_TAKE_DF,
    ENOUGH_DF,
    default_test,
    deviance_test,
    takes_df_for_effects,
    tests_table,
)
from surefit.analysis.evaluation import evaluate
from surefit.analysis.fit_with_data import FitWithData, require_likelihood
from surefit.analysis.nesting import (
    adds_theta,
    have_same_sets,
    is_nested,
    kind_of,
    restriction_test,
)
from surefit.arrays import Floats
from surefit.errors import DataError, FormulaError, choose, listing, spell
from surefit.fitting.marginal import require_sound_laplace
from surefit.fitting.penalised import PenalisedModel
from surefit.fitting.penalised_columns import curves_of, is_monotone
from surefit.fitting.penalised_optimum import marginal_likelihood
from surefit.fitting.power import at_power
from surefit.inference.distributions import Reference, Test, upper_p
from surefit.inference.statistics import Statistics, averaging_weights
from surefit.model.components import columns_of
from surefit.model.fitted import CHOSEN_BANDS, Fitted
from surefit.model_frame.frame import ModelFrame
from surefit.solvers.laplace.criterion import takes_pearson
from surefit.solvers.laplace.search import Estimate
from surefit.solvers.newton import Newton
from surefit.wording import say

NAMES = ["df_resid", "deviance", "loglik", "aic", "bic"]


@dataclass(frozen=True)
class _Candidate:
    """One of the models, with what it takes to set it against another."""

    with_data: FitWithData
    is_restricted: bool
    nodes: int
    """Of the quadrature that is common to all the models."""

    @property
    def fitted(self) -> Fitted:
        return self.with_data.fitted

    @cached_property
    def knots(self) -> dict[tuple[str, str | None], int]:
        """How many each smooth has, by its number and any `by`."""
        design = self.fitted.model.spec.design
        smooths = {(x.line, x.by): x.curve for x in design.smooths}
        sizes = {curve.text: curve.smooth.size for curve in curves_of(self.fitted.model.spec)}
        return {key: sizes[text] for key, text in smooths.items()}

    @cached_property
    def _random_sizes(self) -> list[int]:
        design = self.fitted.model.spec.design
        return [len(columns_of(design, term)) for term in design.random]

    @cached_property
    def variances(self) -> int:
        """How many of its parameters are variances of penalised terms."""
        return len(list(curves_of(self.fitted.model.spec))) + sum(self._random_sizes)

    @property
    def strengths(self) -> int:
        """How many are variances or correlations."""
        return self.variances + sum(size * (size - 1) // 2 for size in self._random_sizes)

    @cached_property
    def size(self) -> int:
        """How many parameters it has, apart from any dispersion."""
        model = self.fitted.model
        columns = len(model.unpenalised_names) - (len(model.aliased) if model.aliased else 0)
        return columns + self.effects + self.strengths + bool(self.fitted.statistics.extra_se)

    @property
    def effects(self) -> int:
        """How many it absorbs."""
        return self.fitted.model.absorbed.summary.rank if self.fitted.model.absorbed else 0

    @property
    def is_monotone(self) -> bool:
        return is_monotone(self.fitted.model.spec)

    @property
    def is_at_pearson(self) -> bool:
        """Whether it has strengths or variances, and they are for Pearson's dispersion."""
        model = self.fitted.model
        return bool(model.components) and takes_pearson(model.spec.likelihood.family)

    @property
    def family_has_dispersion(self) -> bool:
        return self.fitted.model.spec.likelihood.family.estimates_dispersion

    @cached_property
    def marginal(self) -> Statistics:
        """Its statistics under the common likelihood, for which it may be fitted again."""
        components, statistics = self.fitted.model.components, self.fitted.statistics
        if not components or self.is_restricted:
            return statistics
        if components.method != "REML" and components.nodes == self.nodes:
            return statistics
        if self.is_monotone:
            return replace(statistics, loglik=math.nan)
        loglik = (
            marginal_likelihood(self.with_data.sample, self._refitted)[0] + self.for_effects / 2
        )
        return replace(statistics, loglik=loglik, parameters=self.size + self.family_has_dispersion)

    @cached_property
    def _refitted(self) -> Estimate:
        sample = self.with_data.as_posed
        found = PenalisedModel(sample, Newton().max_iterations).estimate(False, nodes=self.nodes)
        require_sound_laplace(sample, found)
        return found

    @property
    def for_effects(self) -> float:
        """What -2 log-likelihood gains if absorbed effects take their df from a gaussian variance.

        Beside a smooth they do, or short groups would make every bend look significant.
        """
        s = self.fitted.statistics
        if not takes_df_for_effects(self.fitted):
            return 0.0
        squares = (
            self._refitted.minimum.point.mode.penalised_deviance if self.strengths else s.deviance
        )
        rows = np.array([s.nobs - self.effects, s.nobs])
        within, whole = rows * (np.log(2 * math.pi * squares / rows) + 1)
        return float(within - whole)

    def scaled_deviance(self, common: Fitted) -> float:
        """Return minus twice the marginal log-likelihood, less a constant.

        It is at the dispersion of the `common` fit, and at any Tweedie power that it estimated.
        """
        with_data, dispersion = self.with_data, common.statistics.dispersion
        sample, deviance = with_data.sample, self.fitted.statistics.deviance
        if common.statistics.extra_se:
            sample = at_power(sample, common.model.spec.likelihood)
        if self.fitted.model.components:
            posed = PenalisedModel(sample, Newton().max_iterations)
            return posed.estimate(False, dispersion).minimum.point.value
        if common.statistics.extra_se:
            problem = with_data.problem(sample, self.fitted.model.kept)
            deviance, _ = with_data.least_deviance(problem)
        return deviance / dispersion


def compare(analysed: Sequence[FitWithData], test: str | None) -> pd.DataFrame:
    """Test each model against the one before it, where one of the two contains the other."""
    _require_comparable(analysed)
    if test is not None:
        choose("test", test, ["chi2", "F"])
    designs = [each.sample.spec.design for each in analysed]
    is_restricted = all(
        each.sample.spec.likelihood.is_least_squares
        and design.random
        and not design.smooths
        and each.fitted.model.components
        and each.fitted.model.components.method == "REML"
        and _fixed_part(each) == _fixed_part(analysed[0])
        for each, design in zip(analysed, designs, strict=True)
    )
    nodes = {x.nodes for each in analysed if (x := each.fitted.model.components)}
    common = 1 if 1 in nodes else max(nodes, default=1)
    candidates = [_Candidate(each, is_restricted, common) for each in analysed]
    tests = [_test_pair(pair, candidates, test) for pair in itertools.pairwise(candidates)]
    has_groups = any(design.random for design in designs)
    shown = [x.marginal if has_groups else x.fitted.statistics for x in candidates]
    formulas = [each.sample.spec.formula for each in analysed]
    if len(set(formulas)) < len(formulas):
        families = [each.sample.spec.likelihood.family.name for each in analysed]
        if len(set(families)) > 1:
            formulas = [f"{x} ({family})" for x, family in zip(formulas, families, strict=True)]
    table = pd.DataFrame([[getattr(s, name) for name in NAMES] for s in shown], formulas, NAMES)
    for name, column in tests_table([Test.none(""), *tests], formulas).items():
        table[name] = column.to_numpy()
    if any(design.is_penalised for design in designs):
        table.attrs["method"] = "REML" if is_restricted else "maximum likelihood"
    table.attrs["notes"] = list(_notes(candidates, tests, table))
    if common == 1 and len(nodes) > 1:
        table.attrs["notes"].append(
            say(
                "Not every model was fitted by quadrature, so all are compared in Laplace's "
                "approximation."
            )
        )
    return table


def _fixed_part(with_data: FitWithData) -> tuple[object, ...]:
    """REML's values compare only between models that have the same."""
    spec = with_data.sample.spec
    return set(spec.names), {x.text for x in spec.offsets}, spec.extras.offset


def _notes(candidates: list[_Candidate], tests: list[Test], table: pd.DataFrame) -> list[str]:
    designs, notes = [x.fitted.model.spec.design for x in candidates], []
    if any(design.random for design in designs):
        notes.append(
            say(
                "Every log-likelihood is by {}, over the random effects.",
                say(table.attrs["method"]),
            )
        )
    if any(design.smooths for design in designs):
        notes.append(say("In the tests, a smooth counts as a straight line and a variance."))
    pairs = zip(itertools.pairwise(candidates), tests, strict=True)
    tested = [pair for pair, test in pairs if not math.isnan(test.p_value)]
    if any(first.variances != second.variances for first, second in tested):
        notes.append(say("The test of a variance allows for zero being the edge of its range."))
    if any(each.is_at_pearson for pair in tested for each in pair):
        notes.append(
            say(
                "A likelihood ratio is at one dispersion, Pearson's, so it is not twice the gap "
                "between the log-likelihoods."
            )
        )
    if any(
        each.strengths and takes_df_for_effects(each.fitted) for pair in tested for each in pair
    ):
        notes.append(say(EFFECTS_TAKE_DF))
    has_f = any(math.isfinite(each.df_denominator) for each in tests)
    if has_f and "method" in table.attrs:
        notes.append(say("A test with a finite denominator is an F test, and no likelihood ratio."))
    if table["loglik"].isna().any():
        what = say("A quasi family, or a Tweedie with a given power,")
        if any(each.is_monotone for each in candidates):
            what = say("Beside random terms, a monotone smooth")
        notes.append(say("{} has no likelihood or AIC.", what))
    return notes


def _test_pair(pair: Sequence[_Candidate], every: Sequence[_Candidate], test: str | None) -> Test:
    """Test the smaller of two models against the larger."""
    small, large = sorted(pair, key=lambda each: each.size)
    if not is_nested(small.with_data, large.with_data):
        return Test.none("neither model is a special case of the other")
    specs = small.fitted.model.spec, large.fitted.model.spec
    if len({frozenset(x.names[j] for j in x.untestable) for x in specs}) > 1:
        return Test.none(CHOSEN_BANDS)
    if not (df := large.size - small.size):
        return Test.none("the two models have the same number of parameters", 0)
    if large.fitted.model.components and large.effects != small.effects:
        return Test.none("beside a smooth, both models must absorb the same factors", df)
    if obstacle := _obstacle_to_a_ratio(small, large):
        if small.strengths == large.strengths:
            return restriction_test(small.with_data, large.with_data, df)
        return Test.none(obstacle, df)
    is_on_edge = large.variances > small.variances or adds_theta(small.fitted, large.fitted)
    is_penalised = bool(large.fitted.model.components)
    if is_penalised and not is_on_edge and small.strengths == large.strengths and test != "chi2":
        wald = restriction_test(small.with_data, large.with_data, df)
        if test == "F" or wald.df_denominator < ENOUGH_DF * df:
            return wald.as_f()
    statistics = large.fitted.statistics
    if not (is_penalised or is_on_edge or (statistics.extra_se and large.family_has_dispersion)):
        change = small.fitted.statistics.deviance - statistics.deviance
        if statistics.extra_se:  # each theta has a deviance of its own
            change = 2 * (statistics.loglik - small.fitted.statistics.loglik)
        largest = _largest_plain(large, every)
        return deviance_test(change, df, test or default_test(largest), largest)
    ratio = max(_likelihood_ratio(small, large), 0.0)
    if not is_on_edge:
        return Test.of(ratio, df, Reference(statistics.df_resid if test == "F" else math.inf))
    # Half the time, a variance that is truly zero is estimated so, and gains nothing.
    p_value = (upper_p(ratio, df) + (upper_p(ratio, df - 1) if df > 1 else 0.0)) / 2
    return Test(ratio, df, math.inf, p_value)


def _obstacle_to_a_ratio(small: _Candidate, large: _Candidate) -> str | None:
    """Say why two nested models' marginal likelihoods do not compare, if they do not."""
    if large.is_monotone:  # its strength is that of the free curve, and so is its likelihood
        return "a monotone smooth has no likelihood ratio. Test it with anova"
    if any(large.knots[key] != size for key, size in small.knots.items()):
        return "a smooth has more knots in one model than in the other. Give it the same k in both"
    return None


def _largest_plain(model: _Candidate, every: Sequence[_Candidate]) -> Fitted:
    """Return the fit whose dispersion scales a change in deviance, as in R's anova.

    It has no random terms, since those take their variance out of the dispersion.
    """
    alike = (x for x in every if kind_of(x.fitted) == kind_of(model.fitted) and not x.strengths)
    return max(alike, key=lambda each: each.size).fitted


def _likelihood_ratio(small: _Candidate, large: _Candidate) -> float:
    """Where the strengths are for Pearson's dispersion, the ratio is at the larger model's."""
    if large.is_at_pearson:
        return small.scaled_deviance(large.fitted) - large.scaled_deviance(large.fitted)
    ratio = 2 * (large.marginal.loglik - small.marginal.loglik)
    return ratio + (small.for_effects - large.for_effects if large.strengths else 0.0)


def compare_held_out(
    fits: Sequence[Fitted],
    training: Sequence[FitWithData | None],
    held_out: Sequence[ModelFrame],
    test: str | None,
) -> pd.DataFrame:
    """Measure the predictions on the rows that every model can read, and test those that can be."""
    common = functools.reduce(np.intersect1d, (rows.positions for rows in held_out))
    held_out = [rows.where(np.isin(rows.positions, common)) for rows in held_out]
    scores = [evaluate(x.model, rows, "nan") for x, rows in zip(fits, held_out, strict=True)]
    sizes = {score.nobs for score in scores}
    if len(sizes) > 1:
        raise DataError(
            f"The models can score different numbers of these rows ({listing(sorted(sizes))}), so "
            "their measures do not compare. Drop the rows with gaps or new levels."
        )
    table = pd.DataFrame(index=[x.model.spec.formula for x in fits])
    analysed = [each for each in training if each]
    is_plain = all(x.penalty.is_comparable and not x.model.covariance.is_robust for x in fits)
    if is_plain and len(analysed) == len(fits):
        table = compare(analysed, test)
    for name in "nobs", "deviance", "concordance", "rmse", "log_loss", "auc":
        values = [getattr(score, name) for score in scores]
        if None not in values:
            table[f"held_out_{name}"] = values
    notes = [*table.attrs.get("notes", ()), *dict.fromkeys(x.note for x in scores if x.note)]
    families = [fitted.model.spec.likelihood.family for fitted in fits]
    if not all(have_same_sets(held_out[0], rows) for rows in held_out):
        table["held_out_deviance"] = math.nan
        notes.append(
            say("The models have different strata, within which alone they rank the rows.")
        )
    elif len({(family.name, str(family.parameters)) for family in families}) > 1:
        table["held_out_deviance"] = math.nan
        notes.append(say("Each family's deviance is on a scale of its own, so none is held out."))
    table.attrs["notes"] = notes
    return table


def _require_comparable(analysed: Sequence[FitWithData]) -> None:
    designs = [each.fitted.model.spec.design for each in analysed]
    instead = f"Use {spell('wald_test', '--hypothesis')} on the larger model."
    if any(design.smooths for design in designs):
        instead += " The summary tests whether a curve is flat. For a bend, test I(x**2) beside x."
    if any(design.random for design in designs):
        instead += " A variance is tested only by comparing fits that have model-based errors."
    for fitted in (each.fitted for each in analysed):
        require_likelihood(fitted, "A comparison", instead)
        if not fitted.penalty.is_comparable:
            raise FormulaError(
                f"Under {fitted.penalty.title}, each fit has an objective of its own, so they do "
                "not compare. Use anova."
            )
    for number, with_data in enumerate(analysed[1:], 2):
        _require_same_rows(analysed[0], with_data, number)


def _require_same_rows(first: FitWithData, other: FitWithData, number: int) -> None:
    """Refuse a model whose likelihood does not compare with the first's. `number` is its place."""

    def response(sample: ModelFrame) -> Floats:
        return sample.rows.collect(lambda block: block.response)

    def weights(sample: ModelFrame) -> Floats:
        return averaging_weights(sample.rows, sample.spec)

    a, b = first.whole, other.whole
    is_same_table = a.row_counts.height == b.row_counts.height
    if a.rows.height != b.rows.height or (is_same_table and (a.positions != b.positions).any()):
        lacking = a.row_counts.missing | b.row_counts.missing
        advice = ""
        if lacking:
            advice += " Drop the rows that lack a value for any of the models, and fit again."
        if first.fitted.model.absorbed or other.fitted.model.absorbed:
            advice += " Absorbed effects set aside the groups that have one row or no events."
        raise DataError(
            f"Models 1 and {number} were fitted to different rows "
            f"({a.rows.height:,} and {b.rows.height:,}).{advice}",
            lacking,
        )
    has_same_values = (
        a.nobs == b.nobs
        and np.allclose(response(a), response(b), 1e-12, 0)
        and np.allclose(weights(a), weights(b), 1e-12, 0)
    )
    if not has_same_values:
        raise DataError(
            f"Models 1 and {number} were fitted to different rows, responses or weights, so their "
            "likelihoods do not compare."
        )
    if not have_same_sets(a, b):
        raise DataError(
            f"Models 1 and {number} have different times or strata, so their likelihoods do not "
            "compare."
        )
    if a.spec.likelihood.family.discrete != b.spec.likelihood.family.discrete:
        raise DataError(
            f"Of models 1 and {number}, one is of counts and one is not, so they do not compare."
        )
