"""Models that use every feature that must survive saving and translation to SQL."""

import functools

import numpy as np

import surefit
from support import mixed

LIMIT = surefit.Newton(separation="limit")

MODELS = {
    "mean": ("real ~ 1", {}),
    "interactions": ("real ~ g * x + C(k):z + h + yes + g:h:z", {"weights": "w"}),
    "no intercept": ("real ~ 0 + g:h + C(z > 2, reference=True)", {}),
    "polynomials": ("real ~ poly(x, 12) + poly(z, 2, raw=True):g + center(n) * scale(w)", {}),
    "splines": ("real ~ bs(x, df=6) * h + cr(z, df=4) + cr(n, df=2, constraints='center')", {}),
    "tensor": ("real ~ bs(x, df=3, degree=1):poly(z, 2) + bs(n, knots=[8], degree=0)", {}),
    "text": ("`it's \"y\"` ~ `怪 ``名`` \"q\"` + I(g in ['a', 'c'] & x > 0) + I(h != 'u')", {}),
    "aliased": ("real ~ x + z + I(x + z) + I(0 * x)", {}),
    "exposure": (
        "count ~ x + g + offset(log(z))",
        {"family": "poisson", "exposure": "n", "offset": "off"},
    ),
    "limit": ("I(count * (k > 2)) ~ C(k) + x", {"family": "poisson", "solver": LIMIT}),
    "firth": ("h ~ x + g", {"family": "binomial", "penalty": surefit.Firth()}),
    "short": ("yes ~ z", {"family": "binomial", "solver": surefit.GradientDescent(0.01, epochs=3)}),
    "clustered": ("count ~ x", {"family": "poisson", "cov": surefit.Cluster("n")}),
    "survey": (
        "flag ~ x + h",
        {
            "family": "binomial",
            "weights": surefit.Sampling("z"),
            "cov": surefit.Cluster("n", strata="g"),
        },
    ),
    "frequency": ("real ~ bs(x, df=5) + g", {"weights": surefit.Frequency("k"), "cov": "HC3"}),
    "tariff": ("I(amount * flag) ~ x + g", {"family": surefit.Tweedie(1.4), "exposure": "z"}),
    "fractions": ("amount ~ x", {"family": "poisson", "cov": "HC1"}),
    "theta": ("I(count * k) ~ x + g", {"family": "negative_binomial"}),
    "tweedie": ("I(amount * flag) ~ x + g", {"family": surefit.Tweedie(1.4)}),
    "lasso": ("real ~ x * g + z", {"penalty": surefit.ElasticNet(folds=3, steps=5)}),
    "classes": ("g ~ x + h + I(2 * x)", {"family": "multinomial"}),
    "ordinal": ("k ~ x + g + offset(off)", {"family": "ordinal"}),
    "ordinal probit": (
        "C(g, levels=['c', 'a', 'b']) ~ bs(x, df=3)",
        {"family": "ordinal", "link": "probit"},
    ),
    "ordinal cloglog": ("k ~ x * h", {"family": "ordinal", "link": "cloglog", "cov": "HC1"}),
    "many levels": ("real ~ x + C(floor(z * 20))", {}),
    "many levels, robust": ("count ~ x + C(floor(z * 20))", {"family": "poisson", "cov": "HC1"}),
    "absorbed": ("real ~ x + I(n / 2) | n + g:h", {"cov": surefit.Cluster("n", "k")}),
    "absorbed counts": (
        "I(count * (k > 1)) ~ x | floor(z * 70) + k + g",
        {"family": "poisson", "exposure": "n"},
    ),
    "absorbed limit": (
        "I(count * (x < 1)) ~ z + I(x >= 1) | g + k",
        {"family": "poisson", "solver": LIMIT},
    ),
    "absorbed flags": (
        "I(2 * x + 2 * z + flag > 5) ~ off | floor(z * 4) + floor(x * 3)",
        {"family": "binomial", "solver": LIMIT},
    ),
    "absorbed slopes": ("real ~ w | n[z, off] + g:h[x] + k", {"cov": "HC1"}),
    "absorbed slopes, limit": (
        "I(count * (k > 1)) ~ x | floor(z * 30)[off] + k",
        {"family": "poisson", "solver": LIMIT},
    ),
    "instruments": ("real ~ h | g | x ~ z + off + I(x + n)", {"cov": "HC1"}),
    "event": ("real ~ x + event(first, k) | fill(first) + k", {"cov": "HC1"}),
    "absorbed alone": ("real ~ 1 | h", {"cov": "HC1"}),
    "few clusters": ("real ~ x + z", {"cov": surefit.Cluster("n", kind="CR2")}),
    "prepared": (
        "count ~ fill(cut(gappy, [-0.5, 0.5])) + C(lump(n, 25), reference=largest) + fill(spotty)"
        " + recode(g, {'a': 'x', 'c': 'x', 'z': 'x'}) * cut(z, quantiles=3, right=False)",
        {"family": "poisson", "exposure": "z"},
    ),
    "scorecard": ("flag ~ cut(x, auto=True, monotone=True) + z + g", {"family": "binomial"}),
    "chosen": ("real ~ winsor(x, 0.05) + round(z, 1) + h", {"where": "g != 'c' and n > 5"}),
    "filled": ("real ~ x + fill(log(gappy + 9)) * h + fill(lump(spotty, 65)) + fill(z)", {}),
    "prepared groups": (
        "count ~ C(fill(lump(spotty, 65))) + (1|fill(spotty)) + (1|lump(n, 40))",
        {"family": "poisson"},
    ),
    "absorbed bands": ("real ~ x | fill(spotty) + cut(z, [2])", {}),
    "natural": ("real ~ ns(x, df=3) * h", {}),
    "smooth": (
        "count ~ h + s(x, k=5, by=h) + s(log(z), monotone='up', k=4)",
        {"family": "poisson"},
    ),
    "mixed": ("real ~ z + I(2 * z) + (1 + x|g/h) + (1|n)", {"weights": "w"}),
    "many groups": ("real ~ x + g + (1|ward) + (1|nurse) + (1|day) + (1|bed)", {}),
    "mixed counts": ("I(count * k) ~ x + (1|k)", {"family": "negative_binomial", "exposure": "z"}),
    "smooth and mixed": ("amount ~ x + s(x, k=5) + (1|k)", {"family": "gamma", "link": "log"}),
    "mixed, clustered": ("flag ~ x + (1|n)", {"family": "binomial", "cov": surefit.Cluster("n")}),
    "smooth survey": ("real ~ h + s(x, k=4) + (1|n)", {"weights": surefit.Sampling("w")}),
    "absorbed smooth": (
        "I(count * (k > 1)) ~ z + I(n / 2) + s(x, k=5) | n + k",
        {"family": "poisson", "cov": "HC1"},
    ),
    "ordinal mixed": ("C(cut(real, quantiles=3)) ~ h + s(x, k=4) + (1|k)", {"family": "ordinal"}),
    "cox": ("Surv(n, flag) ~ x + ns(z, df=2) + h * strata(g) + offset(off)", {}),
    "cox, late entry": (
        "Surv(k, k + ceil(amount), yes) ~ x + g + I(1 - x)",
        {"weights": surefit.Sampling("w"), "cov": surefit.Cluster("n")},
    ),
    "cox, smooth": ("Surv(amount, flag) ~ h + s(x, k=5)", {"weights": surefit.Frequency("k")}),
    "cox, lasso": ("Surv(n, flag) ~ x * g + z", {"penalty": surefit.ElasticNet(folds=3, steps=5)}),
    "matched": ("flag ~ x + h + strata(n, g)", {"family": "binomial"}),
    "auto": ("I(real + 2 * abs(x) * flag) ~ h + auto(x, z, g, flag, gappy, spotty, ward)", {}),
    "auto counts": (
        "I(count * k) ~ auto(x, C(k), g, off, monotone={'x': 'up'})",
        {"family": "poisson", "exposure": "z", "cov": "HC1"},
    ),
    "surface": ("I(real + x * z) ~ h + s(x, z, k=4)", {}),
    "power": ("I(amount * flag) ~ x", {"family": surefit.Tweedie(), "exposure": "z"}),
    "quasi": ("wins ~ x", {"family": "quasibinomial", "trials": "n"}),
    **{
        k: ("I(x + off * 40 > 0) ~ x", {"family": "binomial", "link": k})
        for k in ("probit", "cloglog", "cauchit")
    },
    **{
        k: ("amount ~ x", {"family": "gamma", "link": k})
        for k in ("inverse", "inverse_squared", "sqrt")
    },
}


def data(seed=0):
    return _data(seed).copy()


@functools.cache
def _data(seed):
    frame = mixed(300, seed)
    odd = frame.g.map({"a": "O'Neil'); DROP TABLE t; --", "b": 'back\\slash "q" %s', "c": "中\n文"})
    gappy = (frame.off * 10).where(frame.index % 7 > 0)
    frame = frame.assign(
        gappy=gappy, spotty=frame.k.map({1: "u", 2: "v", 3: "w"}).where(frame.index % 5 > 0)
    )
    frame = frame.assign(first=frame.n.map({5: 2, 6: 2, 7: 4, 8: 4}))
    cuts = {"ward": frame.x * 60, "nurse": frame.z * 100, "day": frame.off * 2000}
    frame = frame.assign(bed=frame.amount * 120 // 1, **{name: x // 1 for name, x in cuts.items()})
    return frame.assign(yes=frame.flag == 1, **{'it\'s "y"': frame.real, '怪 `名` "q"': odd})


def fitted(name):
    formula, options = MODELS[name]
    return surefit.fit(formula, data(), **options)


def new_rows():
    """With values beyond the training range, missing ones, and unseen levels."""
    frame = data(1)[:60].astype({"yes": "boolean"})
    frame.loc[:1, "x"], frame.loc[2:3, "z"], frame.loc[4, "n"] = [-5.0, 6.0], [0.2, 4.0], 20
    frame.loc[10, "x"], frame.loc[11, "g"], frame.loc[12, "yes"] = np.nan, None, None
    frame.loc[13, "g"], frame.loc[14, "k"], frame.loc[15, "off"] = "new", 9, np.nan
    return frame
