"""What is asked of each fit. An interval gives whether it covered, and a test its p-value."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import stats

import surefit
from calibration.survival_worlds import SHAPE
from calibration.worlds import SLOPE, TREATMENT, Sample


@dataclass(frozen=True)
class Trial:
    """One sample, and the model that is fitted to it."""

    sample: Sample
    formula: str
    options: dict

    @cached_property
    def data(self):
        if not self.sample.world.gaps:
            return self.sample.rows
        columns = [self.formula, *["pw"] * self.sample.world.survey]
        return surefit.impute(self.sample.observed, 10, columns=columns, iterations=5)

    @cached_property
    def subgroups(self):
        return self.fit.subgroups("arm", "h", exponentiate=False)

    def described(self, columns, **options):
        """Describe some columns by `h`, which is related to none of them."""
        design = {key: x for key, x in self.options.items() if key in ("weights", "cov")}
        return surefit.summarize(self.sample.rows, columns, by="h", tests=True, **design, **options)

    def fitted(self, formula):
        return surefit.fit(formula, self.data, **self.options)

    @cached_property
    def fit(self):
        return self.fitted(self.formula)

    def truth(self, **values):
        """The adjusted mean: of the fitted groups if they are absorbed, else the population's."""
        sample, rows = self.sample, self.sample.rows.assign(**values)
        means = sample.means_in_groups if " | " in self.formula else sample.population_means
        return np.average(means(rows), weights=rows.get("pw"))


def _covers(table, truth):
    lower, upper = table["lower"].to_numpy(), table["upper"].to_numpy()
    return np.mean(np.where(np.isnan(lower + upper), np.nan, (lower <= truth) & (truth <= upper)))


def coefficient(trial, method="wald"):
    return _covers(trial.fit.conf_int(method=method).loc[["arm"]], TREATMENT)


def slope(trial):
    return _covers(trial.fit.conf_int().loc[["x"]], SLOPE)


def profile(trial):
    return coefficient(trial, "profile")


def mean(trial):
    return _covers(trial.fit.means("arm"), [trial.truth(arm=0), trial.truth(arm=1)])


def class_chances(trial):
    """An ordinal response's lowest class is that below 0, which is a binary one's failure."""
    table = trial.fit.means("arm").loc["0"]
    return _covers(table, [1 - trial.truth(arm=0), 1 - trial.truth(arm=1)])


def late_mean(trial):
    truth = [trial.truth(arm=0, x=2.0), trial.truth(arm=1, x=2.0)]
    return _covers(trial.fit.means("arm", at={"x": 2}), truth)


def difference(trial):
    return _covers(trial.fit.contrasts("arm"), trial.truth(arm=1) - trial.truth(arm=0))


def ratio(trial):
    table = trial.fit.contrasts("arm", scale="ratio")
    return _covers(table, trial.truth(arm=1) / trial.truth(arm=0))


def marginal_effect(trial):
    x = trial.sample.rows.x
    truth = (trial.truth(x=x + 1e-4) - trial.truth(x=x - 1e-4)) / 2e-4
    return _covers(trial.fit.marginal_effects().loc[["x"]], truth)


def group_mean(trial):
    rows = trial.sample.rows.assign(x=0.0)
    truth = rows.assign(mean=trial.sample.means_in_groups(rows)).groupby("g")["mean"].mean()
    return _covers(trial.fit.means("x", at=[0], by="g"), truth.to_numpy())


def group_effect(trial):
    table = trial.fit.group_effects("g")
    reach = 1.959964 * table["se"]
    ends = {"lower": table["effect"] - reach, "upper": table["effect"] + reach}
    return _covers(ends, trial.sample.effects[:, 0])


def group_sd(trial):
    return _covers(trial.fit.random_table().iloc[:1], trial.sample.world.group_sd)


def fitted_mean(trial):
    sample = trial.sample
    means = sample.means_in_groups if "|g" in trial.formula else sample.population_means
    return _covers(trial.fit.predict(sample.rows, interval="confidence"), means(sample.rows))


def new_response(trial):
    """It is from a new group, if there are groups."""
    new = trial.sample.world.draw(trial.sample.rng).rows
    return _covers(trial.fit.predict(new.assign(g=-1), interval="prediction"), new.y.to_numpy())


def term_test(trial):
    return trial.fit.anova().p_value["h"]


def ratio_test(trial):
    return trial.fit.anova("chi2").p_value["h"]


def wald_test(trial):
    return trial.fit.wald_test(f"arm = {TREATMENT}, x = {SLOPE}").p_value


def tukey(trial):
    return trial.fit.contrasts("h", pairs="all", adjust="tukey").p_value.min()


def holm(trial):
    return trial.fit.contrasts("h", pairs="all", adjust="holm").p_value.min()


def _against(trial, old, new):
    return surefit.compare(trial.fitted(trial.formula.replace(old, new)), trial.fit).p_value.iloc[1]


def comparison(trial):
    return _against(trial, " + h", "")


def variance_test(trial):
    return _against(trial, " + (1|g)", "")


def curve_test(trial):
    return trial.fit.anova().p_value.iloc[-1]


def bend_test(trial):
    return _against(trial, "s(z)", "z")


def proportional_odds(trial):
    return trial.fit.proportional_odds_test().p_value.iloc[-1]


def overdispersion(trial):
    return trial.fit.overdispersion().p_value


def subgroup_effect(trial):
    return _covers(trial.subgroups.loc["h"], TREATMENT)


def interaction_test(trial):
    return trial.subgroups["p_interaction"].iloc[-1]


def auc(trial):
    """It is measured on new rows. The truth is that of the same predictions on very many."""
    world, rng = trial.sample.world, trial.sample.rng
    found = trial.fit.evaluate(world.draw(rng).rows)
    many = replace(world, rows=40_000).draw(rng).rows
    scores = trial.fit.predict(many)
    pairs = many.y.sum() * (1 - many.y).sum()
    truth = stats.mannwhitneyu(scores[many.y == 1], scores[many.y == 0]).statistic / pairs
    return float(found.auc_lower <= truth <= found.auc_upper)


def held_out(trial):
    """The truth is the fitted model's own mean deviance on very many new rows."""
    many = replace(trial.sample.world, rows=40_000).draw(trial.sample.rng).rows
    truth = trial.fit.evaluate(many).deviance / len(many)
    return _covers(trial.fit.cross_validate().loc[["mean_deviance"]], truth)


def test_of_means(trial):
    return trial.described("y")["p_value"].iloc[0]


def test_of_ranks(trial):
    return trial.described("y", median=True)["p_value"].iloc[0]


def test_of_shares(trial):
    return trial.described("cut(y, [0, 1])")["p_value"].iloc[0]


def anderson_rubin(trial):
    """The set may have several pieces. An empty one misses."""
    pieces = trial.fit.conf_int(method="anderson-rubin")
    return float((pieces["lower"].le(SLOPE) & pieces["upper"].ge(SLOPE)).any())


def endogeneity(trial):
    return trial.fit.instrument_tests().p_value["endogeneity"]


def overidentification(trial):
    return trial.fit.instrument_tests().p_value["overidentification"]


def no_caution(trial):
    """It counts as a false rejection when the summary does not call the instruments weak."""
    return float("Weak instruments" in str(trial.fit.summary()))


def miss_without_caution(trial):
    return max(slope(trial), no_caution(trial))


def effect_by_time(trial, chosen=slice(None)):
    """The truth is the mean effect in the rows that have a control."""
    table, rows = trial.fit.event_study().iloc[chosen], trial.sample.rows
    truth = rows[rows.is_compared].groupby("since").effect.mean()
    return _covers(table, truth.loc[table.index].to_numpy())


def earliest_effect(trial):
    """It and the latest rest on one cohort each."""
    return effect_by_time(trial, [0])


def latest_effect(trial):
    return effect_by_time(trial, [-1])


def pooled_effect(trial):
    rows = trial.sample.rows
    truth = rows.effect[rows.is_compared & (rows.since >= 0)].mean()
    return _covers(trial.fit.event_study(pooled=True), truth)


def trend_before(trial):
    return trial.fit.event_study().attrs["trend_before"].p_value


def predicted_survival(trial):
    rows = trial.sample.rows[:20]
    found = trial.fit.predict(rows, "survival", times=0.8, interval="confidence")
    table = {end: found[f"{end}_0.8"] for end in ("lower", "upper")}
    return _covers(table, trial.sample.survival(0.8)[:20].to_numpy())


def _survival(trial, arm):
    return np.average(trial.sample.survival(0.8, arm=arm), weights=trial.sample.rows.get("pw"))


def adjusted_survival(trial):
    return _covers(
        trial.fit.means("arm", time=0.8, subject="each row"),
        [_survival(trial, 0), _survival(trial, 1)],
    )


def survival_difference(trial):
    return _covers(
        trial.fit.contrasts("arm", time=0.8, subject="each row"),
        _survival(trial, 1) - _survival(trial, 0),
    )


def proportional_hazards(trial):
    return trial.fit.proportional_hazards_test().p_value.iloc[-1]


def concordance(trial):
    """The truth is that of the same scores on very many rows. One predictor flatters no score."""
    fit, many = trial.fit, replace(trial.sample.world, rows=20_000).draw(10**6).rows
    return float(abs(fit.concordance - fit.evaluate(many).concordance) < 1.96 * fit.concordance_se)


def _curves(trial, right):
    return surefit.kaplan_meier(
        f"{trial.formula.split('~')[0]} ~ {right}", trial.data, **trial.options
    )


def _hazards_by_group(trial):
    groups = trial.sample.rows.groupby(["arm", "site"], as_index=False).x.first()
    return trial.sample.world.hazard(groups).to_numpy()


def kaplan_meier(trial):
    truth = np.exp(-_hazards_by_group(trial) * 0.8**SHAPE)
    return _covers(_curves(trial, "arm + site").at(0.8), truth)


def median_survival(trial):
    truth = (np.log(2) / _hazards_by_group(trial)) ** (1 / SHAPE)
    return _covers(_curves(trial, "arm + site").median().fillna(np.inf), truth)


def log_rank(trial):
    return _curves(trial, "h + strata(site)").log_rank().p_value


INTERVALS = (
    *(predicted_survival, adjusted_survival, survival_difference, concordance),
    *(kaplan_meier, median_survival),
    *(anderson_rubin, effect_by_time, earliest_effect, latest_effect, pooled_effect),
    *(subgroup_effect, auc, held_out),
    *(
        coefficient,
        slope,
        profile,
        mean,
        class_chances,
        late_mean,
        difference,
        ratio,
        marginal_effect,
    ),
    *(group_mean, group_effect, group_sd, fitted_mean, new_response),
)
"""All the other quantities are tests."""
