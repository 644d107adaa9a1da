import itertools

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import close, mixed

import surefit
from surefit import DataError, FormulaError
from surefit.formula.extras import Extras
from surefit.formula.parser import parse
from surefit.io import as_table
from surefit.likelihoods import likelihood_for
from surefit.model_frame.prepare import ModelRequest, prepare


def design(formula, data):
    parsed = parse(formula, lambda taken: [name for name in data if name not in taken])
    asked = ModelRequest(formula, parsed, Extras(), likelihood_for("gaussian"), None, False, False)
    sample = prepare(asked, as_table(data), None, False)
    matrix = sample.rows.collect(lambda block: block.design.dot(np.eye(sample.rows.width)))
    return pd.DataFrame(matrix, columns=sample.spec.design.names)


def assert_like_formulaic(formula, data):
    got, want = design(formula, data), formulaic.model_matrix(formula, data).rhs
    assert list(got) == list(want), formula
    close(got, want, 1e-10, 1e-11)


FACTORS = [
    "x",
    "z",
    "g",
    "h",
    "C(k)",
    "log(z)",
    "I(x**2)",
    "poly(z, 2)",
    "bs(x, df=4)",
    "center(z)",
]


def random_terms(rng, pool, depth):
    if not depth or rng.random() < 0.2:
        return pool.pop()
    left, right = random_terms(rng, pool, depth - 1), random_terms(rng, pool, depth - 1)
    return f"({left} {rng.choice(list('++*:/'))} {right})"


@pytest.mark.parametrize("seed", range(60))
def test_random_formulas_give_formulaics_names_and_values(seed):
    rng = np.random.default_rng(seed)
    parts = [random_terms(rng, list(rng.permutation(FACTORS)), 2) for _ in range(2)]
    formula = (
        f"real ~ {rng.choice(['', '', '0 +'])} {parts[0]} {rng.choice(list('++-'))} {parts[1]} + w"
    )
    assert_like_formulaic(formula, mixed(600))


@pytest.mark.parametrize(
    "terms",
    [
        "(x + z + g)**2",
        "(x + g + h)**3 - g:h",
        "g:h:C(k)",
        "0 + g:h + x:g",
        "x - 1",
        "-1 + x + 1",
        "1",
        "g/x",
        "C(g, contr.treatment('b'))",
        "C(g, Treatment(reference='c')):x",
        "C(g, levels=['c', 'a', 'b'])",
        "scale(x) + np.log(z) + np.sqrt(z) + {x*z} + I(-x ** 3/2)",
        "poly(x, 3, raw=True)",
        "bs(x, knots=[-1, 0.5], degree=2)",
        "bs(x, df=5, include_intercept=True)",
        "0 + cr(x, df=5)",
        "cr(x, df=4, constraints='center')",
        "I(x > 0) + C(z > 2) + I((g == 'a') & (x < 1))",
        "np.where(x > 0, z, 0) + np.maximum(x, 1) + I(k % 2)",
    ],
)
def test_formulas_give_formulaics_names_and_values(terms, frame):
    assert_like_formulaic(f"real ~ {terms}", frame)


def test_dot_leaves_out_columns_with_other_jobs(frame):
    data = frame[["count", "x", "g", "w", "off", "z", "k"]]
    fit = surefit.fit("count ~ . - k + offset(log(z))", data, weights="w", offset="off")
    assert list(fit.coef.index) == ["Intercept", "x", "g[T.b]", "g[T.c]"]


def test_a_chosen_reference_level(frame):
    fit, means = surefit.fit('real ~ C(g, reference="c")', frame), frame.groupby("g").real.mean()
    close(fit.coef, [means["c"], means["a"] - means["c"], means["b"] - means["c"]])


def test_levels_sort_by_code_point_unless_declared(frame):
    frame["g"] = frame.g.map({"a": "b", "b": "Z", "c": "中"})
    assert list(design("real ~ 0 + g", frame)) == ["g[Z]", "g[b]", "g[中]"]
    frame["g"] = pd.Categorical(frame.g, ["中", "unused", "b", "Z"])
    assert list(design("real ~ 0 + g", frame)) == ["g[中]", "g[b]", "g[Z]"]


@pytest.mark.parametrize(
    "name",
    ["scale", "C", "class", "I", "np", "Sepal.Length", "面积（平米）", "2020年", "ﬁ", "पानी"],
)
def test_any_name_works_bare_and_inside_a_call(name, frame):
    fit = surefit.fit(f"real ~ {name} + scale(log({name}))", frame.rename(columns={"z": name}))
    close(fit.coef, surefit.fit("real ~ z + scale(log(z))", frame).coef)
    assert list(fit.coef.index) == ["Intercept", name, f"scale(log({name}))"]


def test_a_chinese_keyboards_operators(frame):
    assert list(design("real ～ x ＋ z", frame)) == ["Intercept", "x", "z"]


def test_similar_backticked_names_keep_their_own_state(frame):
    frame["a b"], frame["a-b"] = frame.x + 100, frame.z
    got = design("real ~ 0 + center(`a b`) + center(`a-b`)", frame)
    assert list(got) == ["center(`a b`)", "center(`a-b`)"]
    close(got.mean(), [0, 0], 0, 1e-12)


@pytest.mark.parametrize(
    "code",
    [
        "I(__import__('pathlib').Path({path!r}).touch())",
        "open({path!r}, 'w')",
        "np.save({path!r}, x)",
        "{{eval(\"open({path!r}, 'w')\")}}",
        "I(x.tofile({path!r}))",
        "I([open({path!r}, 'w') for i in x])",
        "I((lambda: open({path!r}, 'w'))())",
    ],
)
def test_no_code_runs(code, frame, tmp_path):
    with pytest.raises(FormulaError):
        surefit.fit("real ~ " + code.format(path=str(tmp_path / "made")), frame)
    assert not list(tmp_path.iterdir())


def test_an_unseen_level_is_never_the_baseline(frame):
    fit, new = surefit.fit("real ~ g", frame), {"g": ["a", "new", "new"]}
    with pytest.raises(DataError, match="2 rows: 'new'") as caught:
        fit.predict(new)
    assert caught.value.columns == ["g"]
    close(fit.predict(new, unseen="nan"), [fit.coef.iloc[0], np.nan, np.nan], nan=True)


STATEFUL = "real ~ center(x) + poly(z, 2) + bs(amount, df=4) + cr(off, df=3) + g"


def test_state_is_learned_only_from_the_rows_that_count(frame):
    extra = frame.iloc[:3].assign(x=1e3, z=50.0, amount=99.0, off=7.0)
    want = surefit.fit(STATEFUL, frame, weights="w").coef
    for junk in extra.assign(real=np.nan, g="lost"), extra.assign(w=0.0):
        close(surefit.fit(STATEFUL, pd.concat([junk, frame]), weights="w").coef, want)


@pytest.mark.parametrize(
    "formula", [STATEFUL, "real ~ I(center(x) * center(x)) + scale(center(z))"]
)
def test_state_is_never_relearned(formula, frame):
    fit = surefit.fit(formula, frame)
    fitted = design(formula, frame) @ fit.coef
    close(fit.predict(frame.iloc[[5]]), fitted[[5]])
    close(fit.predict(frame.iloc[:9]), fitted[:9])


@pytest.mark.parametrize("term", ["x^2", "x**2", "x*x", "x:x"])
def test_a_square_that_would_vanish_is_refused(term, frame):
    with pytest.raises(FormulaError, match=r"I\(x\*\*2\)"):
        surefit.fit(f"real ~ {term}", frame)


def test_a_caret_inside_a_call_is_a_power(frame):
    close(design("real ~ 0 + I(-x^2 + 1)", frame).iloc[:, 0], 1 - frame.x**2)


@pytest.mark.parametrize(
    "test", ["k > 2 & x > 0", "~k <= 2 & x > 0", "k == 3 & x > 0 | k == 4 & x > 0"]
)
def test_and_and_or_bind_as_in_r(test, frame):
    close(design(f"real ~ 0 + I({test})", frame).iloc[:, 0], (frame.k > 2) & (frame.x > 0))


def test_integer_products_do_not_overflow(frame):
    frame["a"], frame["b"] = np.int32(frame.k * 100_000), np.int32(frame.n * 100_000)
    got = design("real ~ 0 + I(a * b) + a:b", frame)
    close(got.T, [frame.k * frame.n * 1e10] * 2, 0)


def test_exp10(frame):
    close(design("real ~ 0 + exp10(k)", frame).iloc[:, 0], 10.0**frame.k)


def test_a_natural_spline_with_an_intercept_has_full_rank(frame):
    fit = surefit.fit("real ~ cr(x, df=4)", frame)
    basis = formulaic.model_matrix("0 + cr(x, df=4)", frame).to_numpy()
    assert fit.coef.notna().all()
    close(fit.predict(frame), basis @ np.linalg.lstsq(basis, frame.real)[0])


def test_booleans_and_missing_values_agree_across_libraries(frame):
    columns = {
        "y": frame.real.tolist(),
        "b": [None, *(frame.x > 0).tolist()[1:]],
        "k": [1, None, *frame.k.tolist()[2:]],
        "z": [1.0, 1.0, float("nan"), None, *frame.z.tolist()[4:]],
    }
    fits = [surefit.fit("y ~ b + C(k) + z", f(columns)) for f in (pd.DataFrame, pl.DataFrame, dict)]
    for a, b in itertools.pairwise(fits):
        assert a.coef.equals(b.coef)
    assert list(fits[0].coef.index[1:3]) == ["b", "C(k)[T.2]"]
    assert fits[0].nobs == len(frame) - 4


@pytest.mark.parametrize(
    ("formula", "error", "words"),
    [
        ("x + z", FormulaError, "no response"),
        ("real ~", FormulaError, "ends too soon"),
        ("real ~ 0", FormulaError, "no term"),
        ("real + z ~ x", FormulaError, "one response"),
        ("real ~ real + x", FormulaError, "also among"),
        ("real ~ x z", FormulaError, "backticks"),
        ("real ~ 2*x", FormulaError, r"I\(...\)"),
        ("real ~ (x - 1)", FormulaError, "outside any parentheses"),
        ("real ~ x + (1 | g | h)", FormulaError, "Write a random term"),
        ("real ~ lg(z)", FormulaError, "did you mean 'log'"),
        ("real ~ log(z, 2)", FormulaError, "1 argument"),
        ("real ~ log(poly(z, 2))", FormulaError, "term of its own"),
        ("real ~ x:offset(z)", FormulaError, "interaction"),
        ("real ~ bs(x, dff=4)", FormulaError, "did you mean 'df'"),
        ("real ~ C(g, Sum)", FormulaError, "treatment"),
        ("cbind(wins, n) ~ x", FormulaError, "trials="),
        ("real ~ . - amuont", DataError, "did you mean 'amount'"),
        ("real ~ C(g, reference='d')", DataError, "Unknown level 'd'"),
        ("real ~ I(g == 'A')", DataError, "did you mean 'a'"),
        ("real ~ log(x)", DataError, "no finite value in row 1"),
        ("real ~ I(log(x) > 0)", DataError, "no finite value"),
        ("real ~ log(g)", DataError, "but must hold numbers"),
        ("real ~ poly(k, 4)", DataError, "4 distinct"),
    ],
)
def test_refusals(formula, error, words, frame):
    with pytest.raises(error, match=words):
        surefit.fit(formula, frame)
