import numpy as np
import pytest
from scipy import sparse
from support import close

from surefit.linalg import Cone, factorise, sweep
from surefit.linalg.dense_system import largest_singular_value
from surefit.linalg.levels.sparse_factor import SparseFactor


def test_cholesky_ignores_units():
    x = np.random.default_rng(0).normal(size=(50, 4))
    units = np.array([1e-40, 1, 1e9, 1e40])
    plain, scaled = factorise(x.T @ x), factorise((x * units).T @ (x * units))
    close(plain.root.dense @ plain.root.dense.T, np.linalg.inv(x.T @ x))
    close(scaled.root.dense * units[:, None], plain.root.dense)
    close(scaled.amplification, plain.amplification)


def test_cholesky_refuses_an_indefinite_matrix():
    assert factorise(np.array([[1.0, 2], [2, 1]])) is None


def test_sweep_finds_dependent_columns_across_panels():
    x = np.random.default_rng(0).normal(size=(400, 150))
    x[:, 70], x[:, 140], x[:, 3] = x[:, 1] - 2 * x[:, 66], x[:, 100], 0
    found = sweep(x.T @ x, 500, lambda combination: 0.0)
    assert np.flatnonzero(found.weak).tolist() == [70, 140]
    assert np.flatnonzero(found.null).tolist() == [3]
    close(found.remainders[[1, 66, 70], 70], [-1, 2, 1])


@pytest.mark.parametrize("size", [5, 200])
def test_largest_singular_value(size):
    matrix = np.random.default_rng(0).normal(size=(size, size))
    close(largest_singular_value(matrix), np.linalg.norm(matrix, 2), 0.05)


def test_cone():
    cone = Cone.spanned_by(np.array([[1.0, 0], [2, 1], [1, 1], [3, 3]]))
    assert len(cone.edges) == 2
    close(cone.sides(np.array([[5.0, 1], [-1, -1], [0, 0], [0, 1]])), [1, -1, 0, np.nan], nan=True)


def test_a_sparse_factor_keeps_full_rows_apart():
    rng = np.random.default_rng(0)
    matrix = 4 * np.eye(400) - np.eye(400, k=1) - np.eye(400, k=-1)
    matrix[[7, 90]] += rng.uniform(0, 0.01, (2, 400))
    matrix += matrix.T
    factor, targets = SparseFactor(sparse.csr_array(matrix)), rng.normal(size=(400, 3))
    assert sorted(factor.full) == [7, 90]
    close(factor.solve(targets), np.linalg.solve(matrix, targets), 1e-10, 1e-13)
