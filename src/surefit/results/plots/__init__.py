"""The pictures. Importing this package imports matplotlib."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase

from surefit.analysis.evaluation import Evaluation
from surefit.analysis.fit_with_data import FitWithData
from surefit.engine.threads import engine
from surefit.errors import FormulaError
from surefit.inference.estimate import MeanEstimate
from surefit.model.fitted import Fitted
from surefit.model.grid import Predictors
from surefit.options import IntervalMethod
from surefit.outputs import check_output, writing
from surefit.results.coefficients import Bounds
from surefit.results.plots import (
    boundary,
    canvas,
    diagnostics,
    experience,
    forest,
    levels,
    paths,
    training,
)
from surefit.results.plots import fitted as fitted_plots
from surefit.results.plots.means import draw_means


class Plots:
    """Each picture draws on `ax`, or on a new figure, and returns the Axes."""

    def __init__(
        self,
        fitted: Fitted,
        with_data: Callable[[Any], FitWithData],
        evaluate: Callable[[Any], Evaluation],
        bounds: Callable[[str, float, Any], Bounds],
        inputs: Sequence[str],
        fit: Any,
    ) -> None:
        self._fit = fit
        self._bounds, self._inputs = bounds, inputs
        self._fitted = fitted
        self._model = fitted.model
        self._with_data = with_data
        self._evaluate = evaluate

    def _predictors(self, data: Any) -> Predictors:
        return Predictors(self._with_data(data).whole)

    @engine()
    def __call__(
        self,
        *,
        level: float = 0.95,
        method: IntervalMethod = "wald",
        ax: Axes | None = None,
        data: Any = None,
    ) -> Any:
        """Draw the picture that suits the model.

        Args:
            level: The coverage of the intervals.
            method: `"wald"`, or `"profile"` for profile-likelihood intervals.
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model needs.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("tv_days ~ age", "examples/anes96.csv", family="poisson")
            >>> fit.plot().get_xlabel()
            'age'
        """
        if (net := self._fitted.shrinkage) and net.validation:
            return self.cv(ax=ax)
        design = self._model.spec.design
        absorbed = {name for grouping in design.absorbed for name in grouping.columns}
        if 0 < len(design.variables) <= 2 and absorbed.isdisjoint(design.variables):
            predictors = self._predictors(data)
            if boundary.suits(self._fitted, predictors):
                return boundary.draw(self._model, predictors, ax)
            if fitted_plots.has_curves(
                predictors
            ) and self._model.spec.likelihood.n_predictors < len(canvas.COLOURS):
                return fitted_plots.curve(self._model, predictors, None, None, level, ax)
        if design.smooths:
            return self.curve(level=level, ax=ax, data=data)
        if self._fitted.run:
            return self.history(ax=ax)
        return self.coefficients(level=level, method=method, ax=ax, data=data)

    @engine()
    def boundary(self, *, ax: Axes | None = None, data: Any = None) -> Axes:
        """Draw the classes on two predictors, with the probability and the decision boundaries.

        Args:
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model needs.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("vote ~ age + income", "examples/anes96.csv", family="binomial")
            >>> fit.plot.boundary().get_ylabel()
            'income'
        """
        return boundary.draw(self._model, self._predictors(data), ax)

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
        """Draw the fitted mean against a predictor, with the others at typical values.

        Args:
            predictor: The column along the x axis. By default it is the first number.
            by: A column for whose values to draw separate curves.
            level: The coverage of the band.
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model needs.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.plot.curve("age", by="party").get_xlabel()
            'age'
        """
        return fitted_plots.curve(self._model, self._predictors(data), predictor, by, level, ax)

    @engine()
    def means(self, variable: str, *, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw adjusted means with their intervals.

        Args:
            variable: The column to set.
            ax: The Axes to draw on. By default there is a new figure.
            **options: Those of `Fit.means`.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.plot.means("age", by="party").get_xlabel()
            'age'
        """
        table = self._fit.means(variable, **options)
        return draw_means(table, _titled("Adjusted means", table), ax)

    @engine()
    def contrasts(self, variable: str, *, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw contrasts with their intervals.

        Args:
            variable: The column to set.
            ax: The Axes to draw on. By default there is a new figure.
            **options: Those of `Fit.contrasts`.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.plot.contrasts("party", scale="ratio").get_xlabel()
            'risk ratio for vote = Dole'
        """
        table = self._fit.contrasts(variable, **options)
        return forest.draw_rows(table, _titled(f"Contrasts of {table.attrs['corner']}", table), ax)

    @engine()
    def marginal_effects(self, *, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw average marginal effects with their intervals.

        Args:
            ax: The Axes to draw on. By default there is a new figure.
            **options: Those of `Fit.marginal_effects`.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.plot.marginal_effects().get_xlabel()
            'average effect for vote = Dole'
        """
        table = self._fit.marginal_effects(**options)
        return forest.draw_rows(table, _titled("Average effects", table), ax)

    @engine()
    def actual_vs_expected(
        self, column: str, data: Any = None, *, ax: Axes | None = None, **options: Any
    ) -> Axes:
        """Draw the actual and expected rates by a column, over bars of exposure.

        Args:
            column: The column to group the rows by.
            data: Rows that have the response. By default they are the training rows.
            ax: The Axes to draw on. By default there is a new figure.
            **options: Those of `Fit.actual_vs_expected`.

        Returns:
            The Axes.

        Example:
            >>> motor = {"data": "examples/motor.csv", "family": "poisson", "exposure": "years"}
            >>> fit = surefit.fit("claims ~ cut(age, [25, 60]) + use", **motor)
            >>> fit.plot.actual_vs_expected("age").get_xlabel()
            'age'
        """
        return experience.draw_by_column(self._fit.actual_vs_expected(column, data, **options), ax)

    @engine()
    def lift(self, data: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw a lift chart or, with `against`, a double lift chart.

        Args:
            data: Rows that have the response. By default they are the training rows.
            ax: The Axes to draw on. By default there is a new figure.
            **options: Those of `Fit.lift`.

        Returns:
            The Axes.

        Example:
            >>> motor = {"data": "examples/motor.csv", "family": "poisson", "exposure": "years"}
            >>> fit = surefit.fit("claims ~ cut(age, [25, 60]) + use", **motor)
            >>> fit.plot.lift().get_xlabel()
            'bin, by the predicted rate'
        """
        return experience.draw_lift(self._fit.lift(data, **options), ax)

    @engine()
    def group_effects(
        self,
        factor: str | None = None,
        slope: str | None = None,
        *,
        level: float = 0.95,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the effects of a random or absorbed factor's levels, in order of size.

        Args:
            factor: As it is written in the formula. The default is the first.
            slope: A random slope to draw in place of the intercept.
            level: The coverage of the intervals, which random effects have.
            ax: The Axes to draw on. By default there is a new figure.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("log(sales) ~ log(staff) + (1|town)", "examples/shops.csv")
            >>> fit.plot.group_effects().get_ylabel()
            'town'
        """
        return levels.caterpillar(self._model, factor, slope, level, ax)

    @engine()
    def coefficients(
        self,
        exponentiate: bool | None = None,
        *,
        keep: str | Sequence[str] | None = None,
        level: float = 0.95,
        method: IntervalMethod = "wald",
        ax: Axes | None = None,
        data: Any = None,
    ) -> Axes:
        """Draw the coefficients and their intervals as a forest plot.

        Args:
            exponentiate: Whether to draw ratios. The default is to, where the link gives them and
                no slope is an elasticity.
            keep: What to draw, in this order: coefficients, terms, or columns of the data. The
                levels of one factor that are numbers run along the x axis, as in an event study.
            level: The coverage of the intervals.
            method: `"wald"`, or `"profile"` for profile-likelihood intervals.
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model needs.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.plot.coefficients().get_xscale()
            'log'
        """
        bounds = self._bounds(method, level, data)
        return forest.forest(self._fitted, exponentiate, level, bounds, ax, keep)

    def save(
        self, path: str | os.PathLike[str], *, level: float = 0.95, method: IntervalMethod = "wald"
    ) -> None:
        """Write the picture that suits the model to a .png, .svg or .pdf file.

        Args:
            path: The file.
            level: The coverage of the intervals.
            method: `"wald"`, or `"profile"` for profile-likelihood intervals.

        Example:
            >>> fit = surefit.fit("tv_days ~ age", "examples/anes96.csv", family="poisson")
            >>> fit.plot.save("fit.png")
        """
        net = self._fitted.shrinkage
        shows_forest = len(self._model.spec.design.variables) > 2 and not (net and net.validation)
        height = forest.height_for(self._fitted) if shows_forest else 0
        self._write(path, partial(self, level=level, method=method), height)

    def _write(self, path: str | os.PathLike[str], draw: Callable[..., Any], height: float) -> None:
        ending = check_output(path, self._inputs).suffix[1:].lower()
        if ending and ending not in FigureCanvasBase.get_supported_filetypes():
            raise FormulaError("A picture's file must end in .png, .svg, .pdf or .jpg.")
        ax = draw(ax=canvas.blank(max(canvas.SIZE[1], height)))
        with writing(path, self._inputs) as draft:
            ax.figure.savefig(draft, dpi=150, format=ending or "png")

    @engine()
    def residuals(self, *, ax: Axes | None = None, data: Any = None) -> Axes:
        """Draw the residuals against the linear predictor.

        Args:
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model needs.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.plot.residuals().figure.savefig("residuals.png")
        """
        return diagnostics.residuals(self._with_data(data), ax)

    @engine()
    def qq(self, *, ax: Axes | None = None, data: Any = None) -> Axes:
        """Draw the residuals against normal quantiles.

        Args:
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model needs.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.plot.qq().figure.savefig("qq.png")
        """
        return diagnostics.qq(self._with_data(data), ax)

    @engine()
    def leverage(self, *, ax: Axes | None = None, data: Any = None) -> Axes:
        """Draw the standardised residuals against leverage.

        Args:
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model needs.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.plot.leverage().figure.savefig("leverage.png")
        """
        return diagnostics.leverage(self._with_data(data), ax)

    def path(self, *, ax: Axes | None = None) -> Axes:
        """Draw an elastic net's coefficients against alpha.

        Args:
            ax: The Axes to draw on. By default there is a new figure.

        Returns:
            The Axes.

        Example:
            >>> lasso = surefit.ElasticNet("cv", folds=3, steps=20)
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv", penalty=lasso)
            >>> fit.plot.path().get_xscale()
            'log'
        """
        return paths.path(self._fitted, ax)

    def cv(self, *, ax: Axes | None = None) -> Axes:
        """Draw the held-out deviance against alpha.

        Args:
            ax: The Axes to draw on. By default there is a new figure.

        Returns:
            The Axes.

        Example:
            >>> lasso = surefit.ElasticNet("cv", folds=3, steps=20)
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv", penalty=lasso)
            >>> fit.plot.cv().get_xscale()
            'log'
        """
        return paths.cross_validation(self._fitted, ax)

    def roc(self, *, ax: Axes | None = None, data: Any = None) -> Axes:
        """Draw a classifier's ROC curve, on the training rows or on new ones.

        Args:
            ax: The Axes to draw on. By default there is a new figure.
            data: Rows that have the response. By default they are the training rows.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.plot.roc().get_xlabel()
            'false positive rate'
        """
        return diagnostics.roc(self._evaluate(data), ax)

    @engine()
    def calibration(self, *, ax: Axes | None = None, data: Any = None) -> Axes:
        """Draw observed against predicted probabilities, on the training rows or on new ones.

        Args:
            ax: The Axes to draw on. By default there is a new figure.
            data: Rows that have the response. By default they are the training rows.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.plot.calibration().get_xlabel()
            'predicted probability'
        """
        return diagnostics.calibration(self._evaluate(data), ax)

    def history(
        self,
        *others: Any,
        labels: Sequence[str] | None = None,
        metric: Literal["loss", "accuracy"] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw the loss, and a classifier's accuracy, along the way to the optimum.

        Args:
            *others: Other fits to draw beside this one.
            labels: A name for each fit.
            metric: Which of the two to draw, if not both.
            ax: One Axes, or two for both.

        Returns:
            The Axes, or an array of two.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> len(fit.plot.history())
            2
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
        """Draw the likelihood curve, with the estimate and its interval.

        Args:
            level: The coverage of the interval.
            ax: The Axes to draw on. By default there is a new figure.

        Returns:
            The Axes.

        Example:
            >>> coin = surefit.estimate(7, "binomial", trials=10)
            >>> coin.plot.likelihood().figure.savefig("coin.png")
        """
        return training.likelihood(self._estimate, level, ax)

    __call__ = likelihood


def _titled(title: str, table: Any) -> str:
    return (
        title if table["se"].isna().all() else f"{title}, with {table.attrs['level']:.0%} intervals"
    )
