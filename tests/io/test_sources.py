import copy
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from support import close

import surefit
from surefit import DataError

FORMULA = "count ~ x + g * z + C(k)"


def as_file(frame, path):
    frame.to_csv(path, index=False) if path.suffix == ".csv" else frame.to_parquet(path)
    return path


SOURCES = {
    "polars": lambda frame, _: pl.from_pandas(frame),
    "polars lazy": lambda frame, _: pl.from_pandas(frame).lazy(),
    "polars categorical": lambda frame, _: pl.from_pandas(frame).cast({"g": pl.Categorical}),
    "arrow": lambda frame, _: pa.concat_tables(map(pa.table, [frame[:99], frame[99:]])),
    "lists": lambda frame, _: frame.to_dict("list"),
    "arrays": lambda frame, _: {name: frame[name].to_numpy() for name in frame},
    "records": lambda frame, _: frame.to_records(),
    "nullable": lambda frame, _: frame.convert_dtypes(),
    "objects": lambda frame, _: frame.astype(object),
    "csv": lambda frame, folder: as_file(frame, folder / "a.csv"),
    "parquet": lambda frame, folder: str(as_file(frame, folder / "a.parquet")),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_bits(source, frame, tmp_path):
    frame.loc[3, "x"], frame.loc[4, "g"] = np.nan, None
    before, want = frame.copy(), surefit.fit(FORMULA, frame, family="poisson")
    data = SOURCES[source](frame, tmp_path)
    got = surefit.fit(FORMULA, data, family="poisson")
    assert got.table().equals(want.table())
    close(got.predict(data), want.predict(frame), 0, nan=True)
    assert frame.equals(before)


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


MATRICES = {
    "fortran": np.asfortranarray,
    "float32": np.float32,
    "int8": np.int8,
    "read-only": read_only,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "big-endian": lambda x: x.astype(">f8"),
    "lists": lambda x: x.tolist(),
    "unnamed frame": pd.DataFrame,
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "coo": lambda x: sparse.coo_array(x.astype(np.int32)),
}


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("kind", MATRICES)
def test_every_matrix_gives_least_squares(kind, large, request):
    if large:
        request.getfixturevalue("large_data_path")
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 100, (200, 3)) * (rng.random((200, 3)) < 0.5) * 1.0, rng.normal(size=200)
    given = MATRICES[kind](x)
    before, fit = copy.deepcopy(given), surefit.fit_arrays(given, y)
    full = np.column_stack([np.ones(200), x])
    want = np.linalg.lstsq(full, y)[0]
    close(fit.coef, want)
    close(fit.predict(given), full @ want)
    close(surefit.fit_arrays(given, y, intercept=False).coef, np.linalg.lstsq(x, y)[0])
    assert list(fit.coef.index) == ["Intercept", "x1", "x2", "x3"]
    close(*(m.toarray() if sparse.issparse(m) else m for m in (given, before)), 0)


def test_a_frame_as_x_keeps_its_names(frame):
    fit = surefit.fit_arrays(frame[["x", "z"]].rename(columns={"z": "y"}), frame.real)
    assert list(fit.coef.index) == ["Intercept", "x", "y"]
    close(fit.coef, surefit.fit("real ~ x + z", frame).coef)


def test_pandas_objects_in_different_orders_are_refused(frame):
    with pytest.raises(DataError, match="another order"):
        surefit.fit_arrays(frame[["x"]], frame.real.sort_values())


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_nan_and_infinity_in_a_matrix(convert, family, frame):
    x, y = frame[["x", "z"]].to_numpy(copy=True), frame["count"].to_numpy()
    x[7, 1] = np.nan
    fit = surefit.fit_arrays(convert(x), y, family=family)
    close(fit.coef, surefit.fit_arrays(np.delete(x, 7, 0), np.delete(y, 7), family=family).coef)
    assert "1 dropped for missing values (x2: 1)" in str(fit)
    assert np.flatnonzero(np.isnan(fit.predict(convert(x)))).tolist() == [7]
    x[9, 0] = -np.inf
    with pytest.raises(DataError, match="'x1' holds -inf in row 9"):
        surefit.fit_arrays(convert(x), y, family=family)


@pytest.mark.parametrize(
    ("x", "y", "words"),
    [
        (np.ones((5, 2)), np.ones(4), "4 rows"),
        (np.ones((5, 2, 2)), np.ones(5), "3 dimensions"),
        (np.ones((5, 2)), np.ones((5, 2)), "one value per row"),
        (np.ones((5, 2), complex), np.ones(5), "real numbers"),
        ([[1, 2], [3]], [1, 2], "rectangular"),
        (np.ones((0, 2)), [], "no rows"),
    ],
)
def test_bad_arrays(x, y, words):
    with pytest.raises(DataError, match=words):
        surefit.fit_arrays(x, y)


def peak_bytes(call):
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_no_copy_of_x_and_no_one_hot_columns(monkeypatch):
    monkeypatch.setenv("SUREFIT_NUM_THREADS", "2")
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(400_000, 30)), rng.integers(0, 2, 400_000)
    assert peak_bytes(lambda: surefit.fit_arrays(x, y, family="binomial")) < x.nbytes / 4
    data = pd.DataFrame(x).add_prefix("x").assign(y=y, g=rng.integers(0, 200, 400_000))
    data.loc[5, "x3"] = np.nan
    assert peak_bytes(lambda: surefit.fit("y ~ . - g + C(g)", data)) < x.nbytes / 2
