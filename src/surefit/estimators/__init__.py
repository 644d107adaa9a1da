"""scikit-learn estimators. Each keeps the whole `Fit` as `result_`."""

from surefit.estimators.classifier import GLMClassifier
from surefit.estimators.regressor import GLMRegressor

__all__ = ["GLMClassifier", "GLMRegressor"]
