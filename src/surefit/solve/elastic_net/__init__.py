"""The elastic net: its settings, its solver, paths and cross-validation."""

from surefit.solve.elastic_net.settings import ElasticNet

__all__ = ["ElasticNet"]
