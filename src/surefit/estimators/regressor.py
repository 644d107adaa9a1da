"""The scikit-learn estimator of a number."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import RegressorMixin

from surefit.arrays import Floats
from surefit.errors import FormulaError
from surefit.estimators.adapter import Adapter, checked_weights
from surefit.families import Family
from surefit.likelihoods import likelihood_for
from surefit.options import FamilyName, LinkName
from surefit.penalties.elastic_net import ElasticNet


class GLMRegressor(RegressorMixin, Adapter):  # type: ignore[misc]
    """A generalized linear model of a number, by default without a penalty.

    With more columns than rows and no penalty, many coefficients fit equally well. Like
    scikit-learn's LinearRegression, it then gives the shortest, through a vanishing ridge penalty.

    Args:
        family: As for `surefit.fit`.
        link: The link's name. The default is R's.
        alpha: The strength of the penalty, as in scikit-learn's and glum's GLMs, or `"cv"`.
        l1_ratio: 0 for ridge, 1 for the lasso, or between.
        fit_intercept: Whether to have one.
        standardize: Whether to penalise the coefficients of the standardised columns.
        formula: The terms, such as `"s(age) + lump(make, 50)"`. By default, every column.

    Example:
        >>> from surefit.estimators import GLMRegressor
        >>> X, y = [[1], [2], [3], [4]], [1, 2, 4, 8]
        >>> model = GLMRegressor("poisson").fit(X, y)
        >>> model.coef_.round(3)
        array([0.693])
    """

    def __init__(
        self,
        family: FamilyName | Family = "gaussian",
        *,
        link: LinkName | None = None,
        alpha: float | Literal["cv"] = 0.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        standardize: bool = False,
        formula: str | None = None,
    ) -> None:
        self.family = family
        self.link = link
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.formula = formula

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = likelihood_for(self.family).family.means[0] == 0
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit. For counts over exposures, pass the rates as y and the exposures as weights.

        Args:
            X: The features, with a row for each sample.
            y: The response.
            sample_weight: Prior weights.
            offset: Added to the linear predictor.

        Returns:
            The estimator itself.

        Example:
            >>> from surefit.estimators import GLMRegressor
            >>> X, y = [[1], [2], [3], [4]], [1, 2, 4, 8]
            >>> model = GLMRegressor("poisson").fit(X, y)
            >>> model.result_.nobs
            4
        """
        X, y, weights = self._training_data(X, y, sample_weight, y_numeric=True)
        if likelihood_for(self.family).has_classes:
            raise FormulaError("For several classes, use GLMClassifier.")
        has_too_few_rows = X.shape[1] + self.fit_intercept > np.count_nonzero(weights)
        penalty = None
        if self.alpha != 0:
            penalty = ElasticNet(self.alpha, self.l1_ratio, standardize=self.standardize)
        elif has_too_few_rows and not self.formula:
            penalty = ElasticNet(1e-9, 0.0)
        self._fit(X, y, weights, family=self.family, penalty=penalty, offset=offset)
        (coef,) = self._coefficients()
        self.intercept_ = float(coef[0])
        self._keep_slopes(coef[1:])
        return self

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """Predict the response.

        Args:
            X: The features, with a row for each sample.
            offset: Added to the linear predictor. The default is 0.

        Returns:
            The mean for each row.

        Example:
            >>> from surefit.estimators import GLMRegressor
            >>> X, y = [[1], [2], [3], [4]], [1, 2, 4, 8]
            >>> model = GLMRegressor("poisson").fit(X, y)
            >>> model.predict([[5]]).round(1)
            array([16.])
        """
        return self._predict(X, "mean", offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Compute D², the share of the deviance that is explained. For least squares it is R².

        Args:
            X: The features, with a row for each sample.
            y: The response.
            sample_weight: Prior weights.
            offset: Added to the linear predictor. The default is 0.

        Returns:
            1 for perfect predictions, and 0 for those no better than the mean of `y`.

        Example:
            >>> from surefit.estimators import GLMRegressor
            >>> X, y = [[1], [2], [3], [4]], [1, 2, 4, 8]
            >>> round(GLMRegressor("poisson").fit(X, y).score(X, y), 6)
            1.0
        """
        eta = self._predict(X, "link", offset)
        likelihood = self._model.spec.likelihood
        y = np.asarray(y, np.float64).reshape(len(eta))
        weights = checked_weights(sample_weight, len(eta))
        with np.errstate(all="ignore"):
            null_eta = 0 * eta + likelihood.link.link(np.average(y, weights=weights))
            deviance = weights @ likelihood.unit_deviance(y, eta)
            null_deviance = weights @ likelihood.unit_deviance(y, null_eta)
            return float(1 - deviance / null_deviance)
