"""What stands between scikit-learn's conventions and a `Fit`."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from surefit import limits
from surefit.api import fit_arrays
from surefit.arrays import Floats, Integers, spread
from surefit.errors import DataError
from surefit.estimators.formulas import fit_terms
from surefit.estimators.importance import MOST_ROWS, has_one_slope_each, importances
from surefit.estimators.new_levels import KnownLevels, is_unscored
from surefit.io import as_table
from surefit.io.frames import refuse_misaligned
from surefit.io.sources import with_columns
from surefit.model.model import Model
from surefit.options import LinkName, PredictionKind


class Adapter(BaseEstimator):  # type: ignore[misc]
    """What the two estimators share: checking the input as scikit-learn does, and the fit."""

    l1_ratio: float
    fit_intercept: bool
    link: LinkName | None
    formula: str | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.formula is not None
        return tags

    @property
    def penalty(self) -> str | None:
        """`"l1"` for the lasso, for which `SelectFromModel` keeps every feature that is not 0."""
        return "l1" if self.l1_ratio == 1 else None

    @property
    def _checks(self) -> dict[str, Any]:
        """A formula may fill gaps."""
        finite = True if self.formula is None else "allow-nan"
        kinds = [np.float64, np.float32]
        return {"accept_sparse": "csr", "dtype": kinds, "ensure_all_finite": finite}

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
            _, y = validate_data(self, self._stand_in(X), y, **self._checks, **checks)
        else:
            X, y = validate_data(self, X, y, **self._checks, **checks)
        return X, y, checked_weights(weights, len(y))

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
        if names is None and self._reads_frames and self.formula is None:
            names = [f"x{k + 1}" for k in range(X.shape[1])]
        if isinstance(X, pd.DataFrame):
            return X.set_axis(range(X.shape[1]) if names is None else names, axis=1)
        if names is None or not isinstance(X, np.ndarray) or X.shape[1] >= limits.COLUMNS:
            return X
        return pd.DataFrame(X, columns=names, copy=False)

    def _fit(
        self, X: Any, y: Any, weights: Floats, penalty_is_default: bool = False, **options: Any
    ) -> None:
        """Fit, and note what it takes to rank the features and to score new levels."""
        options |= {"link": self.link, "weights": None if (weights == 1).all() else weights}
        X = self._named(X)
        if self.formula is None:
            self.result_ = fit_arrays(X, y, intercept=self.fit_intercept, **options)
        else:  # the response is `y`, whatever the formula has before any ~
            left, tilde, right = str(self.formula).partition("~")
            terms = ("" if self.fit_intercept else "0 + ") + (right if tilde else left)
            self.result_ = fit_terms(terms, X, y, options, penalty_is_default)
        self._importances: Floats | None = None
        self._known_levels: KnownLevels | None = None
        if self.formula is None and not self._reads_frames:
            return
        design, counted = self._model.spec.design, np.flatnonzero(weights)
        features = list(as_table(X).names)
        if not has_one_slope_each(design, features):
            some = counted[spread(len(counted), MOST_ROWS)]
            offset = self._model.spec.extras.offset
            table = with_columns(as_table(_rows(X, some)), {offset: 0.0} if offset else {})
            self._importances = importances(self._model, table, features, weights[some])
        if options["penalty"] and any(factor.levels for factor in design.factors.values()):
            self._known_levels = KnownLevels.of(design, _rows(X, counted))

    @property
    def _model(self) -> Model:
        return self.result_._fitted.model

    def _coefficients(self) -> Floats:
        """Return a row of coefficients for each linear predictor, the intercept first."""
        spec = self._model.spec
        coef: Any = self.result_.coef.fillna(0.0).to_numpy()
        coef = coef.reshape(spec.likelihood.n_predictors, -1)
        return coef if spec.design.intercept else np.pad(coef, [(0, 0), (1, 0)])

    def _keep_slopes(self, slopes: Floats) -> None:
        """Selectors take `coef_` to have an entry for each feature, so set it only if it has."""
        for stale in "coef_", "feature_importances_":
            self.__dict__.pop(stale, None)
        if self._importances is None:
            self.coef_ = slopes
        else:
            self.feature_importances_ = self._importances

    def __getattr__(self, name: str) -> Any:
        if name == "coef_" and "feature_importances_" in vars(self):
            raise AttributeError(
                "coef_ is only for a model with one coefficient for each feature. Read them by "
                "name from result_.coef, or rank the features by feature_importances_."
            )
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _predict(self, X: Any, kind: PredictionKind, offset: Any = None) -> Any:
        check_is_fitted(self)
        if self._reads_frames and isinstance(X, pd.DataFrame):
            validate_data(self, self._stand_in(X), reset=False, **self._checks)
        else:
            X = validate_data(self, X, reset=False, **self._checks)
        X = self._named(X)
        predictions = self._predict_known(X, kind, offset)
        if self._known_levels and len(rows := np.flatnonzero(is_unscored(predictions))):
            offsets = np.broadcast_to(0.0 if offset is None else offset, len(predictions))
            predictions = np.array(predictions)
            predictions[rows] = self._predict_new(_rows(X, rows), kind, offsets[rows])
        if np.isnan(predictions).any():
            raise DataError(
                f"Row {np.argwhere(np.isnan(predictions))[0, 0]} has no prediction: it depends on "
                "a gap, a new level or features that were collinear in training, or its mean is "
                "out of range. A penalty gives new levels a prediction, and so does (1|column) "
                "in a formula."
            )
        return predictions

    def _predict_known(self, X: Any, kind: PredictionKind, offset: Any = None) -> Any:
        if offset is None and self._model.spec.extras.offset:
            offset = 0.0
        return self.result_.predict(X, kind, unseen="nan", offset=offset)

    def _predict_new(self, rows: pd.DataFrame, kind: PredictionKind, offsets: Floats) -> Floats:
        """Predict for rows that may have new levels."""
        assert self._known_levels
        likelihood = self._model.spec.likelihood
        eta = self._known_levels.averaged(rows, partial(self._predict_known, kind="link"))
        eta = eta.T + offsets
        if kind == "link":
            return eta.T
        low, high = likelihood.domain
        return likelihood.mean(np.where((low <= eta) & (eta <= high), eta, np.nan)).T


def _rows(X: Any, positions: Integers) -> pd.DataFrame:
    """Return some rows as a frame, with the names by which the model knows the features."""
    some: Any = X.iloc[positions] if isinstance(X, pd.DataFrame) else X[positions]
    frame = pd.DataFrame(some.toarray() if issparse(some) else some)
    return frame.set_axis(list(as_table(X).names), axis=1).reset_index(drop=True)


def checked_weights(sample_weight: Any, height: int) -> Floats:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.shape not in ((), (height,)):
        raise DataError(f"sample_weight has the shape {weights.shape}, but X has {height:,} rows.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise DataError("sample_weight must be finite, and not negative.")
    if not weights.any():
        raise DataError("Every sample weight is zero.")
    return np.broadcast_to(weights, height).copy()
