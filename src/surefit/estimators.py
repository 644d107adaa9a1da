"""scikit-learn estimators. Each keeps the whole `Fit` as `result_`."""

import math
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from surefit import limits
from surefit.api import fit, fit_arrays
from surefit.arrays import Floats, Integers
from surefit.errors import DataError, FormulaError, listing
from surefit.families import Family
from surefit.io import as_table
from surefit.io.frames import refuse_misaligned
from surefit.io.sources import with_columns
from surefit.likelihoods import likelihood_for
from surefit.options import FamilyName, LinkName, PredictionKind
from surefit.penalties.elastic_net import ElasticNet
from surefit.results.fit import Fit

_CHECKS = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class _Adapter(BaseEstimator):  # type: ignore[misc]
    """What the two estimators share: checking the input as scikit-learn does, and the fit."""

    fit_intercept: bool
    link: LinkName | None
    formula: str | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _training_data(
        self, X: Any, y: Any, weights: Any, **checks: Any
    ) -> tuple[Any, Any, Floats]:
        """Check the input. A frame stays as it is if it has labels, or there is a formula."""
        refuse_misaligned({"X": X, "y": y, "sample_weight": weights})
        self._reads_frames = False
        if isinstance(X, pd.DataFrame):
            has_labels = not all(map(pd.api.types.is_numeric_dtype, X.dtypes))
            self._reads_frames = has_labels or self.formula is not None
        if self._reads_frames:
            _, y = validate_data(self, self._stand_in(X), y, **_CHECKS, **checks)
        else:
            X, y = validate_data(self, X, y, **_CHECKS, **checks)
        return X, y, _weights(weights, len(y))

    def _stand_in(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return a frame of numbers for scikit-learn to check: 0 for a label, or NaN if missing.

        A formula may fill gaps, or not read a column at all, so then no value is checked.
        """
        if self.formula is not None:
            return pd.DataFrame(0.0, X.index, X.columns)
        checked = X.copy(deep=False)
        for j, kind in enumerate(X.dtypes):
            if not pd.api.types.is_numeric_dtype(kind):
                checked.isetitem(j, np.where(X.iloc[:, j].isna(), np.nan, 0.0))
        return checked

    def _named(self, X: Any) -> Any:
        """Keep the features' names, so that `result_` shows them."""
        names = getattr(self, "feature_names_in_", None)
        if isinstance(X, pd.DataFrame):
            return X.set_axis(range(X.shape[1]) if names is None else names, axis=1)
        if names is None or not isinstance(X, np.ndarray) or X.shape[1] >= limits.COLUMNS:
            return X
        return pd.DataFrame(X, columns=names, copy=False)

    def _fit(self, X: Any, y: Any, weights: Floats, **options: Any) -> Floats:
        """Fit, and return a row of coefficients for each linear predictor, the intercept first."""
        options |= {"link": self.link, "weights": None if (weights == 1).all() else weights}
        if self.formula is None:
            self.result_ = fit_arrays(self._named(X), y, intercept=self.fit_intercept, **options)
        else:
            self.result_ = self._fit_formula(self._named(X), y, options)
        spec = self.result_._fitted.model.spec
        coef: Any = self.result_.coef.fillna(0.0).to_numpy()
        coef = coef.reshape(spec.likelihood.n_predictors, -1)
        return coef if spec.design.intercept else np.pad(coef, [(0, 0), (1, 0)])

    def _fit_formula(self, X: Any, y: Any, options: dict[str, Any]) -> Fit:
        """Fit the formula's terms. The response is `y`, whatever the formula has before any ~."""
        # The arrays join X as columns, in parentheses so that they clash with none of its own.
        columns = {"(y)": y}
        for job in "weights", "offset":
            if options[job] is not None:
                columns[f"({job})"] = options[job]
                options[job] = f"({job})"
        left, tilde, right = str(self.formula).partition("~")
        terms = right if tilde else left
        if not self.fit_intercept:
            terms = f"0 + {terms}"
        result = fit(f"`(y)` ~ {terms}", with_columns(as_table(X), columns), **options)
        if missing := result._fitted.omitted.missing:
            raise DataError(
                f"{listing(missing)} has missing values. Write it as fill(column).", missing
            )
        return result

    def _predict(self, X: Any, kind: PredictionKind, offset: Any = None) -> Any:
        check_is_fitted(self)
        if self._reads_frames and isinstance(X, pd.DataFrame):
            validate_data(self, self._stand_in(X), reset=False, **_CHECKS)
        else:
            X = validate_data(self, X, reset=False, **_CHECKS)
        if offset is None and self.result_._fitted.model.spec.extras.offset:
            offset = 0.0
        predictions = self.result_.predict(self._named(X), kind, unseen="nan", offset=offset)
        if np.isnan(predictions).any():
            raise DataError(
                f"Row {np.argwhere(np.isnan(predictions))[0, 0]} has no prediction: it depends on "
                "a gap, a new level or features that were collinear in training, or its mean is "
                "out of range. Use a penalty, or another link."
            )
        return predictions


def _weights(sample_weight: Any, height: int) -> Floats:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.shape not in ((), (height,)):
        raise DataError(f"sample_weight has the shape {weights.shape}, but X has {height:,} rows.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise DataError("sample_weight must be finite, and not negative.")
    if not weights.any():
        raise DataError("Every sample weight is zero.")
    return np.broadcast_to(weights, height).copy()


class GLMRegressor(RegressorMixin, _Adapter):  # type: ignore[misc]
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
        (coef,) = self._fit(X, y, weights, family=self.family, penalty=penalty, offset=offset)
        self.intercept_, self.coef_ = float(coef[0]), coef[1:]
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
        likelihood = self.result_._fitted.model.spec.likelihood
        y = np.asarray(y, np.float64).reshape(len(eta))
        weights = _weights(sample_weight, len(eta))
        with np.errstate(all="ignore"):
            null_eta = 0 * eta + likelihood.link.link(np.average(y, weights=weights))
            deviance = weights @ likelihood.unit_deviance(y, eta)
            null_deviance = weights @ likelihood.unit_deviance(y, null_eta)
            return float(1 - deviance / null_deviance)


class GLMClassifier(ClassifierMixin, _Adapter):  # type: ignore[misc]
    """Logistic regression, multinomial for three classes or more.

    Like scikit-learn's LogisticRegression, and unlike `surefit.fit`, it has a mild ridge penalty
    by default, so that it fits separable data. For standard errors in `result_`, pass `C=np.inf`.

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
        coef = self._fit(X, response, weights, family=family, offset=offset, penalty=penalty)
        if family == "multinomial":
            coef = np.pad(coef, [(1, 0), (0, 0)])
        self.intercept_, self.coef_ = coef[:, 0], coef[:, 1:]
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
