from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from support import close

from surefit.linalg.matrix import (
    Coded,
    Columns,
    CompiledCoded,
    CompiledColumns,
    CompiledDense,
    Dense,
    Overlay,
    Sliced,
    Sparse,
)

KINDS = ["dense", "rows", "columns", "wide", "coded", "fast_coded", "valued", "sparse", "overlay"]


def compiled(x, *options):
    if x.flags.c_contiguous:
        return CompiledDense(x, *options)
    return CompiledColumns(Columns(x.T, 0, len(x)), *options)


def build(kind, rng, height):
    """Return a matrix, and the same written out."""
    if kind in ("dense", "rows", "columns", "wide"):
        x = rng.normal(size=(height, 310 if kind == "wide" else rng.integers(1, 9)))
        x, centre = np.asfortranarray(x) if kind == "columns" else x, rng.normal(size=x.shape[1])
        x.flags.writeable, ones = bool(rng.integers(2)), int(rng.integers(2))
        matrix = (Dense if kind == "dense" else compiled)(x, bool(ones), centre)
        return matrix, np.hstack([np.ones((height, ones)), x - centre])
    if kind == "sparse":
        x = rng.normal(size=(height, 6)) * (rng.random((height, 6)) < 0.3)
        return Sparse(sparse.csr_array(x)), x
    index = np.stack([rng.choice([1, 2, 9], height), rng.choice([4, 5, 6, 9], height)])
    values = rng.normal(size=index.shape) if kind in ("coded", "valued") else None
    full = np.zeros((height, 10))
    full[np.arange(height), index] = 1.0 if values is None else values
    matrix = (Coded if kind == "coded" else CompiledCoded)(index.astype(np.int32), values, 9)
    if kind == "overlay":
        top = np.asfortranarray(rng.normal(size=(height, 2)))
        full[:, 0], full[:, [3, 5]] = 1.0, top
        matrix = Overlay(compiled(top, True), np.array([0, 3, 5]), matrix)
    return matrix, full[:, :9]


@pytest.mark.parametrize("height", [1, 2, 7, 513, 1030])
@pytest.mark.parametrize("kind", KINDS)
def test_three_products(kind, height):
    rng = np.random.default_rng([height, KINDS.index(kind)])
    matrix, x = build(kind, rng, height)
    for shape in (), (3,):
        coef, values = rng.normal(size=(x.shape[1], *shape)), rng.normal(size=(height, *shape))
        close(matrix.dot(coef), x @ coef, 0, 1e-11)
        close(matrix.tdot(values), x.T @ values, 0, 1e-11)
    close(matrix.gram(None), x.T @ x, 0, 1e-10)
    for weights in rng.random(height), rng.normal(size=height):
        close(matrix.gram(weights), x.T * weights @ x, 0, 1e-10)


@pytest.mark.parametrize("kind", [k for k in KINDS if k != "wide"])
def test_doubled_products_against_fractions(kind):
    rng = np.random.default_rng(KINDS.index(kind))
    matrix, x = build(kind, rng, 60)
    exact = np.vectorize(Fraction)
    coef, values, sliced = rng.normal(size=x.shape[1]), rng.normal(size=60), Sliced(matrix)
    for got, want in (
        (sliced.dot(coef), exact(x) @ exact(coef)),
        (sliced.tdot(values), exact(x.T) @ exact(values)),
    ):
        assert abs(exact(got.high) + exact(got.low) - want).max() < 1e-23


@pytest.mark.parametrize("order", "CF")
def test_kernels_subtract_the_centre_before_multiplying(order):
    small = np.random.default_rng(0).integers(-9, 9, (1000, 9)).astype(float)
    matrix = compiled(np.array(small + 2.0**52 - 20, order=order), False, np.full(9, 2.0**52 - 20))
    close(matrix.dot(np.full(9, 0.1)), small.sum(axis=1) / 10, 0, 1e-13)
    close(matrix.tdot(np.full(1000, 0.1)), small.sum(axis=0) / 10, 0, 1e-11)
    close(matrix.gram(np.full(1000, 0.1)), small.T @ small / 10, 0, 1e-10)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_kernels_let_nan_and_infinity_through(bad):
    x = np.ones((100, 4))
    x[57, 2] = bad
    matrix = compiled(x, True)
    assert not np.isfinite(matrix.dot(np.zeros(5))[57])
    assert not np.isfinite(matrix.gram(None)[3, 3])
