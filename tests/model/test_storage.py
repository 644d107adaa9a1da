import copy
import json
import os
import pickle
import re
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support import close, mixed, models, motor

import surefit
from surefit import DataError
from surefit.model_frame import prepare
from surefit.results.saved.document import VERSION
from surefit.results.saved.text import checksum

FIXTURES = Path(__file__).with_name("saved")


def with_normal_tests(name):
    fitted = models.fitted(name)._fitted
    model = replace(fitted.model, covariance=replace(fitted.model.covariance, df=np.inf))
    return surefit.Fit(replace(fitted, model=model), models.data())


def with_exposure_as_offset(_):
    with mock.patch.object(prepare, "exposure_power", return_value=0.0):
        family = surefit.Tweedie(1.4)
        return surefit.fit("I(amount * flag) ~ x + g", models.data(), family=family, exposure="z")


AS_RELEASED = {
    "clustered": with_normal_tests,
    "exposure as offset": with_exposure_as_offset,
    "fractional weights": lambda _: surefit.fit(
        "flag ~ x", models.data(), family="binomial", weights="z", cov="model"
    ),
}
"""Models that were saved under an earlier default, which they must keep."""


def assert_same_model(got, want):
    assert str(got) == str(want) and got.to_dict() == want.to_dict()
    assert got.history.equals(want.history) and got.covariance.equals(want.covariance)
    options = {
        "interval": None if want.alpha or " | " in want.formula else "confidence",
        "unseen": "nan",
    }
    assert np.array_equal(*(x.predict(models.new_rows(), **options) for x in (got, want)), True)


@pytest.mark.parametrize("name", models.MODELS)
def test_a_loaded_model_is_the_same_to_the_bit(name, tmp_path):
    fit, first, second = models.fitted(name), tmp_path / "a.json", tmp_path / "b.json"
    fit.save(first, all_levels=True)
    loaded = surefit.load(first)
    assert_same_model(loaded, fit)
    assert loaded.residuals(data=models.data()).equals(fit.residuals())
    loaded.save(second, all_levels=name.startswith("cox"))
    assert first.read_bytes() == second.read_bytes()
    json.loads(first.read_bytes(), parse_constant=pytest.fail)


RELEASED = json.loads((FIXTURES / "as_released.json").read_text())
"""What some of the files gave in the release that wrote them."""
FITTED_OTHERWISE = (
    "v2-few clusters",
    "v2-mixed counts",
    "v2-prepared groups",
    "v2-smooth and mixed",
    "v3-mixed counts",
    "v3-prepared groups",
    "v3-smooth and mixed",
    "v5-smooth survey",
)
FILES = {f"{path.parent.name}-{path.stem}": path for path in sorted(FIXTURES.glob("v*/*.json"))}


@pytest.mark.parametrize("name", RELEASED)
def test_a_file_keeps_the_results_that_it_had(name):
    fit = surefit.load(FILES[name])
    found = {
        "table": fit.table(),
        "predictions": fit.predict(models.new_rows()[:16], interval="confidence", unseen="nan"),
        "scalars": [
            fit.deviance,
            fit.dispersion,
            fit.aic,
            fit.f_p_value or 0,
            *fit.random_sd,
            *fit.edf,
        ],
    }
    for key, want in RELEASED[name].items():
        close(np.ravel(found[key]), want, 1e-9, nan=True)
    assert (fit.marginal_effects(data=models.data()).se > 0).all()
    assert len(fit.anova(data=models.data())) and fit.formula in str(fit)


@pytest.mark.parametrize("name", [name for name in FILES if name not in FITTED_OTHERWISE])
def test_files_of_every_format_version_still_open(name):
    """These files must never be rewritten. Their models are fitted afresh to check them."""
    path = FILES[name]
    earlier = AS_RELEASED if path.parent.name == "v1" else {}
    loaded, fresh = surefit.load(path), earlier.get(path.stem, models.fitted)(path.stem)
    given = models.data() if path.stem == "chosen" else None  # given rows are all measured
    close(loaded.evaluate(models.data()).deviance, fresh.evaluate(given).deviance, 1e-7)
    if path.parent.name >= "v3":  # it withholds the levels that were set aside, as a pickle does
        fresh = pickle.loads(pickle.dumps(fresh))
    close(loaded.table(), fresh.table(), 1e-7, 1e-12, nan=True)
    close(
        *(fit.predict(models.new_rows(), unseen="nan") for fit in (loaded, fresh)), 1e-7, nan=True
    )
    summaries = (re.sub(r"\S+e-3\d", "0", str(fit)).splitlines()[:-1] for fit in (loaded, fresh))
    stored, computed = ([line.split() for line in lines] for lines in summaries)
    assert stored == computed  # but for rounding errors around zero, and the certificate


def test_a_pooled_file_of_version_6_still_opens():
    """Its copies came from `impute`. Their estimates are in the file, and are pooled here."""
    path = FIXTURES / "pooled" / "v6.json"
    loaded, copies = surefit.load(path), json.loads(path.read_text())["copies"]
    coef = np.array([list(copy["coefficients"].values()) for copy in copies])
    within = np.mean([copy.se**2 for copy in loaded.copies], axis=0)
    close(loaded.coef, coef.mean(axis=0))
    close(loaded.se**2, within + (1 + 1 / 3) * coef.var(axis=0, ddof=1))
    assert loaded.to_dict()["imputed"] == {"bmi": 54} and "no interaction" in str(loaded)


def test_the_current_version_has_fixtures():
    assert list((FIXTURES / f"v{VERSION}").glob("*.json"))


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    for rows in 500, 50_000:
        surefit.fit("flag ~ x + g", mixed(rows), family="binomial").save(tmp_path / f"{rows}.json")
    small, large = ((tmp_path / f"{rows}.json").stat().st_size for rows in (500, 50_000))
    assert large < 1.05 * small < 4000


def test_a_users_family_predicts_without_its_code(frame, tmp_path):
    class Tallies(surefit.Poisson):
        pass

    fit = surefit.fit("count ~ x", frame, family=Tallies())
    fit.save(tmp_path / "m.json")
    loaded = surefit.load(tmp_path / "m.json")
    assert_same_model(loaded, fit)
    with pytest.raises(DataError, match="tallies family"):
        loaded.residuals(data=frame)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:300], "not valid JSON"),
        (lambda text: text.replace(f'"version": {VERSION}', '"version": 99'), "newer.*Upgrade"),
        (lambda text: text.replace('"Intercept": ', '"Intercept": -'), "checksum"),
        (lambda text: "x,y\n1,2\n", "not a saved surefit model"),
        (lambda text: "{}", "not a saved surefit model"),
        (lambda text: '{"a":' * 100_000, "damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(damage, words, tmp_path):
    path = tmp_path / "m.json"
    models.fitted("mean").save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(DataError, match=words):
        surefit.load(path)


def test_reformatting_does_no_harm(tmp_path):
    fit, path = models.fitted("text"), tmp_path / "m.json"
    fit.save(path)
    path.write_text(
        json.dumps(json.loads(path.read_bytes()), indent=3, sort_keys=True), "utf-8-sig"
    )
    close(surefit.load(path).predict(models.data()), fit.predict(), 0)


def places(value, trail=()):
    items = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value[:2])
        if isinstance(value, list)
        else ()
    )
    for key, item in items:
        yield (*trail, key)
        yield from places(item, (*trail, key))


@pytest.mark.parametrize(
    "name",
    [
        "splines",
        "limit",
        "aliased",
        "short",
        "exposure",
        "text",
        "lasso",
        "classes",
        "theta",
        "ordinal",
        "absorbed",
        "absorbed limit",
        "few clusters",
    ],
)
def test_a_forged_file_runs_nothing_and_only_gives_our_errors(name, tmp_path):
    path, rng, new = tmp_path / "m.json", np.random.default_rng(0), models.new_rows()
    models.fitted(name).save(path)
    original, refused = json.loads(path.read_bytes()), 0
    junk = [None, -1, 0, 10**12, 0.5, True, "", "text", [], [[]], {}, {"number": "nan"}]
    junk.append(f"I(open({str(tmp_path / 'made')!r}, 'w'))")
    for *trail, last in places(original):
        document = parent = copy.deepcopy(original)
        for key in trail:
            parent = parent[key]
        parent[last] = junk[rng.integers(len(junk))]
        path.write_text(json.dumps(document | {"checksum": checksum(document)}))
        try:
            fit = surefit.load(path)
            str(fit), fit.to_sql(), fit.to_dict()
            fit.predict(new, unseen="nan")
            if fit.alpha is None and "absorbed" not in name:
                fit.predict(new, interval="confidence", unseen="nan")
        except surefit.SurefitError:
            refused += 1
    assert refused > 25 and not (tmp_path / "made").exists()


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "m.json"
    path.write_text("old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(DataError, match="No space"):
        models.fitted("mean").save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_the_training_file_is_never_overwritten(frame, tmp_path):
    frame.to_csv(path := tmp_path / "data.csv")
    os.link(path, tmp_path / "same.json")
    with pytest.raises(DataError, match="is an input"):
        surefit.fit("real ~ x", path).save(tmp_path / "same.json")


@pytest.mark.parametrize("cov", [None, "HC1", surefit.Cluster("g")], ids=str)
def test_the_file_grows_with_the_levels_and_not_their_square(cov, tmp_path):
    frame, sizes = mixed(4000), []
    for levels in 100, 400:
        fit = surefit.fit("real ~ x + C(id)", frame.assign(id=frame.index % levels), cov=cov)
        fit.save(tmp_path / "m.json")
        sizes.append((tmp_path / "m.json").stat().st_size)
    assert sizes[1] < 4.2 * sizes[0]


def test_a_saved_set_still_opens():
    loaded, rows = surefit.load(FIXTURES / "sets" / "v2.json"), models.data()
    alone = surefit.fit("flag ~ x", rows[rows.g == "b"], family="binomial")
    close(loaded["b"].table(), alone.table(), 1e-7)
    assert list(loaded.errors) == ["c"]


def test_a_model_with_lags_of_version_7_still_opens():
    rows = Path(__file__).parents[2] / "examples" / "states.dta"
    loaded, options = surefit.load(FIXTURES / "panel" / "v7.json"), {"panel": ("state", "year")}
    fresh = surefit.fit(loaded.formula, rows, cov=surefit.DriscollKraay(1), **options)
    close(loaded.table(), fresh.table(), 1e-7)
    close(loaded.predict(rows), fresh.predict(rows), 1e-7, nan=True)


def test_a_premium_of_version_10_still_opens_with_its_sketches():
    loaded = surefit.load(FIXTURES / "premium" / "v10.json")
    fresh = 1.25 * motor.frequency() * motor.severity()
    close(loaded.predict(motor.book()), fresh.predict(), 1e-7)
    want = fresh.rating_table()["relativity"]
    close(loaded.rating_table()["relativity"].loc[want.index], want, 1e-7)
    assert loaded.drift(motor.book())["psi"].max() < 1e-6
    assert loaded.fits[0].reasons(motor.book()).equals(fresh.fits[0].reasons())
