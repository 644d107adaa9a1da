"""Degrees of freedom of joint tests, and `compare` for every kind of model."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import close
from support.clinics import clinics

import surefit
from surefit.covariances import cluster_df, cluster_sums, few_clusters

R = json.loads(Path(__file__).with_name("derived.json").read_text())
TEST = ["statistic", "df_denominator", "p_value"]
CR2 = surefit.Cluster("a", kind="CR2")


@pytest.fixture
def data():
    return clinics().assign(kind=lambda rows: np.array(list("klmn"))[rows.a % 4])


@pytest.mark.parametrize("in_pieces", [False, True])
def test_cr2_against_club_sandwich(data, in_pieces, monkeypatch, tmp_path):
    for module in [cluster_sums, few_clusters] * in_pieces:
        monkeypatch.setattr(module, "HELD", 400)
    fit, want = surefit.fit("real ~ z + x + g + kind", data, cov=CR2), R["cr2"]
    close(fit.anova().loc[["g", "kind"], TEST], [want["g"], want["kind"]], 1e-7)
    test = fit.wald_test("z = 0, 3 * x = 0, z + x = 0")
    close([test.statistic, test.df_denominator, test.p_value], want["numbers"], 1e-7)
    pair = fit.contrasts("kind", pairs="all").loc["m vs l"]
    close(pair[["estimate", "se", "lower", "p_value"]], want["pair"], 1e-7)
    fit.save(tmp_path / "model.json")
    loaded = surefit.load(tmp_path / "model.json")
    close([loaded.f_statistic, loaded.f_p_value], want["all"][::2], 1e-7)
    close(loaded.wald_test("g", data=data).p_value, want["g"][2], 1e-7)
    with pytest.raises(surefit.DataError, match="data="):
        loaded.wald_test("z = x")


def test_cr2_with_absorbed_effects(data):
    fit = surefit.fit("real ~ z + g | area + b", data, cov=surefit.Cluster("area", kind="CR2"))
    close(fit.anova().loc["g", TEST], R["cr2"]["absorbed"], 1e-7)


def test_among_many_clusters_their_pairs_hardly_matter(data, monkeypatch):
    def denominator():
        fit = surefit.fit("real ~ g", data, cov=surefit.Cluster("t", kind="CR2"))
        return fit.anova().df_denominator["g"]

    want = denominator()
    monkeypatch.setattr(cluster_df, "MOST_PAIRED_WORK", 0)
    assert denominator() != want
    close(denominator(), want, 0.01)


def test_too_many_things_for_so_few_clusters(data):
    fit = surefit.fit("real ~ C(b) + z", data, cov=surefit.Cluster("area", kind="CR2"))
    table = fit.anova()
    assert np.isnan(table.p_value["C(b)"]) and table.reason["C(b)"].startswith("No test")
    assert "F-statistic: none, since" in str(fit)


def test_mixed_against_lmer_test(data):
    fit, want = surefit.fit("real ~ z + g + kind + (z|a)", data), R["linear"]
    close(fit.anova()[TEST].T, [want["f"], want["df"], want["p"]], 2e-3)
    fewer = surefit.fit("real ~ z + kind + (z|a)", data)
    close(surefit.compare(fewer, fit).statistic.iloc[1], want["ratio"][0], 1e-5)


def split_plot():
    block, whole, sub = np.indices((4, 3, 4)).reshape(3, -1)
    rng, names = np.random.default_rng(0), np.array(list("abcd"))
    y = rng.normal(0, 2, 4)[block] + rng.normal(0, 1.5, 12)[3 * block + whole] + rng.normal(size=48)
    return {"block": block, "whole": names[whole], "sub": names[sub], "y": y}


def test_a_split_plot_has_the_tests_of_its_strata():
    rows = split_plot()
    table = surefit.fit("y ~ whole * sub + (1|block/whole)", rows).anova()
    close(table.df_denominator, [6, 27, 27], 1e-3)
    plots = rows["y"].reshape(4, 3, 4).mean(axis=2)
    left = plots - plots.mean(axis=0) - plots.mean(axis=1)[:, None] + plots.mean()
    statistic = 4 * plots.mean(axis=0).var(ddof=1) / ((left**2).sum() / 6)
    close(table.loc["whole", TEST], [statistic, 6, stats.f.sf(statistic, 2, 6)], 1e-3)


@pytest.mark.parametrize(
    ("small", "large", "df"),
    [("sub", "sub + whole", 2), ("I(whole == 'a')", "whole", 1), ("offset(t)", "t", 1)],
)
def test_between_few_groups_compare_is_an_f_test(small, large, df):
    rows = split_plot()
    rows["t"] = 1.0 * (rows["whole"] == "b")
    fits = [surefit.fit(f"y ~ {terms} + (1|block/whole)", rows) for terms in (small, large)]
    equations = {"sub": "whole", "offset(t)": "t = 1"}.get(small, "whole[T.b] = whole[T.c]")
    got, want = surefit.compare(*fits).iloc[1], fits[1].wald_test(equations)
    assert got.df == df and got.df_denominator < 8
    close(got[TEST], [want.statistic, want.df_denominator, want.p_value], 1e-6)
    ratio = surefit.compare(*fits, test="chi2")
    close(ratio.statistic.iloc[1], 2 * np.diff(ratio.loglik)[0])


def test_a_joint_test_is_the_same_in_any_units(data):
    tests = [
        surefit.fit("real ~ z + area + (1|a)", data.eval(f"z = z * {unit}")).wald_test("z, area")
        for unit in (0.01, 0.4, 100)
    ]
    close([test.df_denominator for test in tests], tests[0].df_denominator, 1e-3)


def test_large_counts_in_few_groups_have_the_interval_of_a_t_test():
    """Each group's effect is then all but known, so its logarithms are two normal samples."""
    rng, group = np.random.default_rng(0), np.arange(80) // 10
    y = rng.poisson(300 * np.exp(rng.normal(0, 1, 8))[group])
    fit = surefit.fit("y ~ arm + (1|g)", {"y": y, "g": group, "arm": group % 2}, family="poisson")
    logs = np.log(y.reshape(8, 10).mean(axis=1))
    close(
        fit.conf_int().loc["arm"],
        stats.ttest_ind(logs[1::2], logs[::2]).confidence_interval(),
        2e-3,
    )
    want = stats.ttest_ind(logs[1::2], logs[::2])
    close(fit.anova().loc["arm", TEST], [want.statistic**2, 6, want.pvalue], 0.02)
    assert "t value" in str(fit)


def test_f_tests_show_their_denominator(data):
    assert list(surefit.fit("real ~ z + g", data).anova().df_denominator) == [596, 596]
    assert "df_denominator" not in surefit.fit("flag ~ z", data, family="binomial").anova()


@pytest.mark.parametrize("options", [{}, {"exposure": "t"}])
def test_an_estimated_power_compares_by_its_likelihood(data, options):
    small, large = (surefit.fit(f"total ~ {x}", data, family="tweedie", **options) for x in "1z")
    ratio = 2 * (large.loglik - small.loglik)
    close(surefit.compare(small, large).p_value.iloc[1], stats.chi2.sf(ratio, 1))


@pytest.mark.parametrize("family", ["quasipoisson", "gamma", "tweedie", "inverse_gaussian"])
def test_with_a_dispersion_the_ratio_is_near_walds(data, family):
    response = {"quasipoisson": "count", "tweedie": "total"}.get(family, "amount")
    small, large = (
        surefit.fit(f"{response} ~ z {x} + (1|b)", data, family=family, link="log")
        for x in ("", "+ w")
    )
    close(surefit.compare(small, large).statistic.iloc[1], (large.coef / large.se)["w"] ** 2, 0.1)


def test_a_variance_of_zero_changes_no_likelihood():
    rows = {"y": [1, 5, 2, 4.1, 3, 3.2], "g": list("aabbcc")}
    plain, mixed = (surefit.fit(f"y ~ {x}", rows, family="gamma") for x in ("1", "(1|g)"))
    close(
        [mixed.loglik, mixed.dispersion, mixed.se.item()],
        [plain.loglik, plain.dispersion, plain.se.item()],
        1e-4,
    )


@pytest.mark.parametrize(
    ("small", "large", "is_nested"),
    [
        ("z | a", "poly(z, 2) | a", True),
        ("z | area", "z | a", True),
        ("z + area", "z | a", True),
        ("z | b", "z + C(b) + x", True),
        ("z + x | a", "poly(z, 3) | a", False),
        ("z | b", "z | a", False),
        ("z + (1|a)", "z | a", False),
        ("z + (1|a)", "z + C(a)", False),
    ],
)
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_nesting_with_absorbed_effects(data, small, large, is_nested, family):
    fits = [surefit.fit(f"count ~ {terms}", data, family=family) for terms in (small, large)]
    table = surefit.compare(*fits)
    assert np.isfinite(table.p_value.iloc[1]) == is_nested
    assert ("special case" in str(table.sheet())) != is_nested


def test_a_smooth_that_is_a_line_has_the_lines_likelihood(data):
    line, curve = (surefit.fit(f"real ~ {x} + (1|a)", data) for x in ("t", "s(t)"))
    table = surefit.compare(line, curve)
    close(np.diff(table.aic), 2, 1e-4)


def test_a_mixed_model_does_not_change_the_test_between_two_plain_ones():
    fits = [surefit.fit(f"real ~ {x}", clinics()) for x in ("1", "z", "z + (1|a)")]
    close(surefit.compare(*fits).p_value.iloc[1], fits[1].p_values["z"])


@pytest.mark.parametrize(
    "formulas", [("(1|b)", "z + (1|b)", "z + x + (1|a)"), ("1", "(1|a)", "z + x + (1|a)")]
)
def test_a_later_model_does_not_lend_its_dispersion_to_other_groups_or_a_variance(formulas):
    fits = [surefit.fit(f"amount ~ {x}", clinics(), family="gamma", link="log") for x in formulas]
    close(surefit.compare(*fits).statistic.iloc[1], surefit.compare(*fits[:2]).statistic.iloc[1])


def test_a_large_variance_between_pairs_is_found():
    rng, pair = np.random.default_rng(5), np.arange(30).repeat(2)
    rows = {"pair": pair, "y": rng.gamma(20, rng.lognormal(0, 1, 30)[pair] / 20)}
    fits = [surefit.fit(f"y ~ {x}", rows, family="gamma", link="log") for x in ("1", "(1|pair)")]
    assert surefit.compare(*fits).p_value.iloc[1] < 1e-10


def test_a_correlation_of_zero_is_not_on_an_edge():
    apart, together = (surefit.fit(f"real ~ z + (z{x}a)", clinics()) for x in ("||", "|"))
    table = surefit.compare(apart, together)
    close(table.p_value.iloc[1], stats.chi2.sf(2 * (together.loglik - apart.loglik), 1))
    assert "edge" not in str(table.sheet())


def test_more_knots_are_not_credited_to_another_term():
    formulas = "s(x, k=4)", "z + s(x, k=12)", "s(x, k=12) + (1|a)"
    coarse, fine, mixed = (surefit.fit(f"real ~ {x}", clinics()) for x in formulas)
    close(surefit.compare(coarse, fine).p_value.iloc[1], fine.p_values["z"])
    assert "same k" in surefit.compare(coarse, mixed).reason.iloc[1]


def test_the_same_formula_in_two_families_is_told_apart():
    fits = [surefit.fit("count ~ z", clinics(), family=x) for x in ("poisson", "negative_binomial")]
    assert surefit.compare(*fits).index[0] == "count ~ z (poisson)"
