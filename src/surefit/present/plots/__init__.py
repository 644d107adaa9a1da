"""The pictures. Importing this package imports matplotlib."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase

from surefit.analysis.evaluation import Evaluation
from surefit.analysis.study import Study
from surefit.errors import FormulaError
from surefit.inference.estimate import MeanEstimate
from surefit.model.fitted import Fitted
from surefit.model.grid import Predictors
from surefit.outputs import check_output, writing
from surefit.present.coefficients import Bounds
from surefit.present.plots import canvas, diagnostics, forest, paths, training
from surefit.present.plots import fitted as fitted_plots
from surefit.runners.threads import engine


class Plots:
    """Each picture draws on `ax`, or on a new figure, and returns the Axes."""

    def __init__(
        self,
        fitted: Fitted,
        study: Callable[[Any], Study],
        evaluate: Callable[[Any], Evaluation],
        bounds: Callable[[str, float, Any], Bounds],
        inputs: Sequence[str],
    ) -> None:
        self._bounds, self._inputs = bounds, inputs
        self._fitted, self._model, self._study, self._evaluate = (
            fitted,
            fitted.model,
            study,
            evaluate,
        )

    def _predictors(self, data: Any) -> Predictors:
        return Predictors(self._study(data).whole)

    @engine()
    def __call__(
        self, *, level: float = 0.95, method: str = "wald", ax: Axes | None = None, data: Any = None
    ) -> Any:
        """Draw the picture that suits the model."""
        if (net := self._fitted.shrinkage) and net.validation:
            return self.cv(ax=ax)
        if 0 < len(self._model.recipe.design.variables) <= 2:
            predictors = self._predictors(data)
            if fitted_plots.has_boundary(self._model, predictors):
                return fitted_plots.boundary(self._model, predictors, ax)
            if fitted_plots.has_curves(predictors) and self._model.recipe.lines < len(
                canvas.COLOURS
            ):
                return fitted_plots.curve(self._model, predictors, None, None, level, ax)
        if self._fitted.run:
            return self.history(ax=ax)
        return self.coefficients(level=level, method=method, ax=ax, data=data)

    @engine()
    def boundary(self, *, ax: Axes | None = None, data: Any = None) -> Axes:
        """Draw two classes on two predictors, with the probability and the decision boundary."""
        return fitted_plots.boundary(self._model, self._predictors(data), ax)

    @engine()
    def curve(
        self,
        predictor: str | None = None,
        by: str | None = None,
        *,
        level: float = 0.95,
        ax: Axes | None = None,
        data: Any = None,
    ) -> Axes:
        """Draw the fitted mean against a predictor, with its band; one curve per value of `by`."""
        return fitted_plots.curve(self._model, self._predictors(data), predictor, by, level, ax)

    @engine()
    def coefficients(
        self,
        exponentiate: bool | None = None,
        *,
        level: float = 0.95,
        method: str = "wald",
        ax: Axes | None = None,
        data: Any = None,
    ) -> Axes:
        """Draw a forest plot: by default of ratios, where the link gives them."""
        return forest.forest(
            self._fitted, exponentiate, level, self._bounds(method, level, data), ax
        )

    def save(
        self, path: str | os.PathLike[str], *, level: float = 0.95, method: str = "wald"
    ) -> None:
        """Write the picture that suits the model to a .png, .svg or .pdf file."""
        ending = check_output(path, self._inputs).suffix[1:].lower()
        if ending and ending not in FigureCanvasBase.get_supported_filetypes():
            raise FormulaError("A picture's file must end in .png, .svg, .pdf or .jpg.")
        net = self._fitted.shrinkage
        tall = len(self._model.recipe.design.variables) > 2 and not (net and net.validation)
        blank = canvas.blank(max(canvas.SIZE[1], forest.height_for(self._fitted) * tall))
        ax = self(level=level, method=method, ax=blank)
        with writing(path, self._inputs) as draft:
            ax.figure.savefig(draft, dpi=150, format=ending or "png")

    @engine()
    def residuals(self, *, ax: Axes | None = None, data: Any = None) -> Axes:
        """Draw the residuals against the linear predictor."""
        return diagnostics.residuals(self._study(data), ax)

    @engine()
    def qq(self, *, ax: Axes | None = None, data: Any = None) -> Axes:
        """Draw the residuals against normal quantiles."""
        return diagnostics.qq(self._study(data), ax)

    @engine()
    def leverage(self, *, ax: Axes | None = None, data: Any = None) -> Axes:
        """Draw the standardised residuals against leverage."""
        return diagnostics.leverage(self._study(data), ax)

    def path(self, *, ax: Axes | None = None) -> Axes:
        """Draw an elastic net's coefficients against alpha."""
        return paths.path(self._fitted, ax)

    def cv(self, *, ax: Axes | None = None) -> Axes:
        """Draw the held-out deviance against alpha."""
        return paths.cross_validation(self._fitted, ax)

    def roc(self, *, ax: Axes | None = None, data: Any = None) -> Axes:
        """Draw a classifier's ROC curve, on the training rows or on new ones."""
        return diagnostics.roc(self._evaluate(data), ax)

    @engine()
    def calibration(self, *, ax: Axes | None = None, data: Any = None) -> Axes:
        """Draw observed against predicted probabilities, on the training rows or on new ones."""
        return diagnostics.calibration(self._evaluate(data), ax)

    def history(
        self,
        *others: Any,
        labels: Sequence[str] | None = None,
        metric: str | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw the loss, and a classifier's accuracy, of this fit and any `others`.

        Both take two Axes, which are returned as an array. One Axes gets just the `metric`.
        """
        fits = [self._fitted, *(other.plot._fitted for other in others)]
        labels = labels or [training.run_name(fitted) for fitted in fits]
        if len(labels) != len(fits):
            raise FormulaError(f"labels= needs {len(fits)} names, one for each fit.")
        return training.history(list(zip(labels, fits, strict=True)), metric, ax)


class EstimatePlots:
    """The picture of an `Estimate`."""

    def __init__(self, estimate: MeanEstimate) -> None:
        self._estimate = estimate

    def likelihood(self, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """Draw the likelihood curve, with the estimate and its interval."""
        return training.likelihood(self._estimate, level, ax)

    __call__ = likelihood
