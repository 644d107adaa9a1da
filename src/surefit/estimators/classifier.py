"""The scikit-learn estimator of a class."""

import math
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from surefit.arrays import Floats, Integers
from surefit.errors import FormulaError
from surefit.estimators.adapter import Adapter
from surefit.options import LinkName
from surefit.penalties.elastic_net import ElasticNet


class GLMClassifier(ClassifierMixin, Adapter):  # type: ignore[misc]
    """Logistic regression, multinomial for three classes or more.

    Like scikit-learn's LogisticRegression, and unlike `surefit.fit`, it has a mild ridge penalty
    by default, so that it fits separable data. For standard errors in `result_`, pass `C=np.inf`.
    Smooths and random terms choose their own penalties, which then replace the ridge.

    Args:
        C: The inverse strength of the penalty, on the columns as they are, as in scikit-learn.
        l1_ratio: 0 for ridge, 1 for the lasso, or between.
        link: For two classes, the link's name. The default is the logit.
        fit_intercept: Whether to have one.
        class_weight: A weight for each class, or `"balanced"`, as in scikit-learn.
        formula: The terms, such as `"cut(age, [30, 50]) + fill(income)"`. By default, every column.

    Example:
        >>> from surefit.estimators import GLMClassifier
        >>> X, y = [[1], [2], [3], [4]], ["no", "no", "yes", "yes"]
        >>> model = GLMClassifier().fit(X, y)
        >>> model.coef_.round(3)
        array([[0.958]])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        link: LinkName | None = None,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
        formula: str | None = None,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.link = link
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.formula = formula

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit. With several classes, the first is the reference and has coefficients of zero.

        Args:
            X: The features, with a row for each sample.
            y: The classes.
            sample_weight: Prior weights.
            offset: Added to the linear predictor.

        Returns:
            The estimator itself.

        Example:
            >>> from surefit.estimators import GLMClassifier
            >>> X, y = [[1], [2], [3], [4]], ["no", "no", "yes", "yes"]
            >>> model = GLMClassifier().fit(X, y)
            >>> model.classes_.tolist()
            ['no', 'yes']
        """
        X, y, weights = self._training_data(X, y, sample_weight)
        check_classification_targets(y)
        if not (isinstance(self.C, Real) and self.C > 0):
            raise FormulaError("C must be a positive number, or infinity for no penalty.")
        self.classes_: Any = np.unique(y[weights != 0])
        codes = np.searchsorted(self.classes_, y).clip(None, len(self.classes_) - 1)
        weights *= self._class_weights(codes, weights)[codes]
        penalty = None
        if math.isfinite(self.C):
            strength = 1 / (float(self.C) * weights.sum())
            penalty = ElasticNet(strength, self.l1_ratio, standardize=False)
        response = pd.Categorical.from_codes(codes, pd.Index(self.classes_))
        family = "multinomial" if len(self.classes_) > 2 else "binomial"
        is_default = self.C == 1 and self.l1_ratio == 0
        self._fit(X, response, weights, is_default, family=family, offset=offset, penalty=penalty)
        coef = self._coefficients()
        if family == "multinomial":
            coef = np.pad(coef, [(1, 0), (0, 0)])
        self.intercept_ = coef[:, 0]
        self._keep_slopes(coef[:, 1:])
        return self

    def _class_weights(self, codes: Integers, weights: Floats) -> Floats:
        """Return the weight of each class, given each row's class and its own weight."""
        if self.class_weight == "balanced":
            return weights.sum() / len(self.classes_) / np.bincount(codes, weights)
        if self.class_weight is None:
            return np.ones(len(self.classes_))
        return compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """Compute the linear predictor.

        Args:
            X: The features, with a row for each sample.
            offset: Added to the linear predictor. The default is 0.

        Returns:
            One for each row, or one for each row and class if there are more than two.

        Example:
            >>> from surefit.estimators import GLMClassifier
            >>> X, y = [[1], [2], [3], [4]], ["no", "no", "yes", "yes"]
            >>> model = GLMClassifier().fit(X, y)
            >>> model.decision_function([[4]]).round(2)
            array([1.44])
        """
        eta = self._predict(X, "link", offset)
        return eta if eta.ndim == 1 else np.pad(eta, [(0, 0), (1, 0)])

    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """Predict probabilities.

        Args:
            X: The features, with a row for each sample.
            offset: Added to the linear predictor. The default is 0.

        Returns:
            A column for each class.

        Example:
            >>> from surefit.estimators import GLMClassifier
            >>> X, y = [[1], [2], [3], [4]], ["no", "no", "yes", "yes"]
            >>> model = GLMClassifier().fit(X, y)
            >>> model.predict_proba([[4]]).round(2)
            array([[0.19, 0.81]])
        """
        means = self._predict(X, "mean", offset)
        return np.column_stack([1 - means, means]) if means.ndim == 1 else means

    def predict(self, X: Any, offset: Any = None) -> Any:
        """Classify.

        Args:
            X: The features, with a row for each sample.
            offset: Added to the linear predictor. The default is 0.

        Returns:
            The likeliest class of each row.

        Example:
            >>> from surefit.estimators import GLMClassifier
            >>> X, y = [[1], [2], [3], [4]], ["no", "no", "yes", "yes"]
            >>> model = GLMClassifier().fit(X, y)
            >>> model.predict([[4]]).tolist()
            ['yes']
        """
        chances = self.predict_proba(X, offset)
        return self.classes_[chances.argmax(axis=1)]
