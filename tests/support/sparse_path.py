"""Sending a small mixed model down the path that many levels take."""

from surefit.linalg import border, sparse_pattern


def force_sparse(monkeypatch):
    monkeypatch.setattr(sparse_pattern, "SPARSE_FROM", 1)
    monkeypatch.setattr(border.Pattern, "is_thin", True)


def is_sparse(fit):
    return fit._fitted.model.covariance.other_groups is not None
