"""The pictures. Importing this package imports matplotlib."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, Unpack

from matplotlib.axes import Axes

from surefit.analysis.proportional_hazards import Drift, require_hazards
from surefit.engine.threads import engine
from surefit.errors import FormulaError
from surefit.inference.estimate import MeanEstimate
from surefit.model.fitted import Fitted
from surefit.model.grid import Predictors
from surefit.options import IntervalMethod, LanguageName
from surefit.results.plots import (
    boundary,
    canvas,
    diagnostics,
    experience,
    forest,
    importance,
    levels,
    paths,
    surface,
    training,
)
from surefit.results.plots import fitted as fitted_plots
from surefit.results.plots.event_study import draw_study
from surefit.results.plots.hazards import changing_effect
from surefit.results.plots.means import draw_means
from surefit.results.plots.ratios import draw_against
from surefit.wording import Words, say, worded


class Plots:
    """Each picture draws on `ax`, or on a new figure, and returns the Axes."""

    def __init__(self, fit: Any) -> None:
        self._fit = fit
        self._fitted: Fitted = fit._fitted
        self._model = self._fitted.model
        self._with_data, self._bounds = fit._with_data, fit._bounds

    def _predictors(self, data: Any) -> Predictors:
        """A pooled fit's curves are drawn over the rows of its first copy."""
        return Predictors(self._fit._copies(data)[0]._with_data(None).whole)

    @engine()
    def __call__(
        self,
        *,
        level: float = 0.95,
        method: IntervalMethod = "wald",
        ax: Axes | None = None,
        data: Any = None,
        **words: Unpack[Words],
    ) -> Any:
        """Draw the picture that suits the model.

        Args:
            level: The coverage of the intervals.
            method: `"wald"`, or `"profile"` for profile-likelihood intervals.
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("tv_days ~ age", "examples/anes96.csv", family="poisson")
            >>> fit.plot().get_xlabel()
            'age'
        """
        with worded(**words):
            if (net := self._fitted.shrinkage) and net.validation:
                return self.cv(ax=ax)
            if self._fitted.event:
                return self.event_study(level=level, ax=ax)
            design = self._model.spec.design
            if surface.pairs_of(self._model) and not design.auto:
                return self.surface(ax=ax, data=data)
            if design.auto and len(design.variables) > 1:
                return self.importance(ax=ax, data=data)
            absorbed = {name for grouping in design.absorbed for name in grouping.columns}
            is_drawable = absorbed.isdisjoint(design.variables) and not design.is_conditioned
            if 0 < len(design.variables) <= 2 and is_drawable:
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

    def event_study(
        self,
        *,
        level: float = 0.95,
        exponentiate: bool = False,
        ax: Axes | None = None,
        **words: Unpack[Words],
    ) -> Axes:
        """Draw the effect at each time since the event, for a model with `event()`.

        Args:
            level: The coverage of the intervals.
            exponentiate: Whether to draw ratios.
            ax: The Axes to draw on. By default there is a new figure.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The Axes.

        Example:
            >>> formula = "log(jobs) ~ event(reformed, year) | state + year"
            >>> surefit.fit(formula, "examples/states.dta").plot.event_study().get_xlabel()
            'time since the event'
        """
        with worded(**words):
            return draw_study(self._fitted, exponentiate, level, ax)

    @engine()
    def boundary(self, *, ax: Axes | None = None, data: Any = None, **words: Unpack[Words]) -> Axes:
        """Draw the classes on two predictors, with the probability and the decision boundaries.

        Args:
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("vote ~ age + income", "examples/anes96.csv", family="binomial")
            >>> fit.plot.boundary().get_ylabel()
            'income'
        """
        with worded(**words):
            return boundary.draw(self._model, self._predictors(data), ax)

    @engine()
    def curve(
        self,
        predictor: str | None = None,
        by: str | None = None,
        *,
        reference: float | Literal["median"] | None = None,
        level: float = 0.95,
        ax: Axes | None = None,
        data: Any = None,
        **words: Unpack[Words],
    ) -> Axes:
        """Draw the fitted mean against a predictor, with the others at typical values.

        Args:
            predictor: The column along the x axis. By default it is the first number.
            by: A column for whose values to draw separate curves.
            reference: A value of the predictor, or `"median"`, against which to draw the odds or
                rate ratio, or the difference, in place of the mean. With `Surv()` or `strata()`,
                the default is the median.
            level: The coverage of the band.
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.plot.curve("age", by="party").get_xlabel()
            'age'
        """
        with worded(**words):
            predictors = self._predictors(data)
            if reference is None and self._model.spec.risk:  # it has ratios, and no mean
                reference = "median"
            if reference is not None:
                return draw_against(self._fitted, predictors, predictor, by, reference, level, ax)
            return fitted_plots.curve(self._model, predictors, predictor, by, level, ax)

    @engine()
    def surface(
        self,
        x: str | None = None,
        z: str | None = None,
        *,
        ax: Axes | None = None,
        data: Any = None,
        **words: Unpack[Words],
    ) -> Axes:
        """Draw the fitted mean on two predictors as a heat map, with any others at typical values.

        Args:
            x: The predictor along the bottom. By default the two are those of the first `s(x, z)`,
                or of the most important pair of `auto()`.
            z: The one up the side.
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("income ~ s(age, education)", "examples/anes96.csv")
            >>> fit.plot.surface().get_ylabel()
            'education'
        """
        with worded(**words):
            predictors = self._predictors(data)
            names = [name for name in (x, z) if name is not None]
            names = names or next(iter(surface.pairs_of(self._model, predictors)), predictors.names)
            return surface.draw(self._model, predictors, names, ax)

    @engine()
    def importance(
        self, *, ax: Axes | None = None, data: Any = None, **words: Unpack[Words]
    ) -> Axes:
        """Draw each term's share of the prediction.

        Args:
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model without `auto()` needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> len(fit.plot.importance().patches)
            2
        """
        with worded(**words):
            return importance.draw(self._fit.importance(data, **words), ax)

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
        with worded(table.attrs["language"], options.get("labels")):
            return draw_means(table, _titled(say("Adjusted means"), table), ax)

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
        with worded(table.attrs["language"], options.get("labels")):
            return forest.draw_rows(
                table, _titled(say("Contrasts of {}", table.attrs["corner"]), table), ax
            )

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
        with worded(table.attrs["language"], options.get("labels")):
            return forest.draw_rows(table, _titled(say("Average effects"), table), ax)

    def subgroups(
        self, variable: str, by: str | Sequence[str], *, ax: Axes | None = None, **options: Any
    ) -> Axes:
        """Draw an effect within subgroups as a forest plot, with the tests of interaction.

        Args:
            variable: The treatment or exposure.
            by: The columns or expressions that make the subgroups.
            ax: The Axes to draw on. By default there is a new figure.
            **options: Those of `Fit.subgroups`.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("stroke ~ treatment", "examples/cohort.csv", family="binomial")
            >>> fit.plot.subgroups("treatment", "sex").get_xscale()
            'log'
        """
        return forest.draw_subgroups(self._fit.subgroups(variable, by, **options), ax)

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
        table = self._fit.actual_vs_expected(column, data, **options)
        with worded(table.attrs["language"], options.get("labels")):
            return experience.draw_by_column(table, ax)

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
        table = self._fit.lift(data, **options)
        with worded(table.attrs["language"], options.get("labels")):
            return experience.draw_lift(table, ax)

    @engine()
    def group_effects(
        self,
        factor: str | None = None,
        slope: str | None = None,
        *,
        level: float = 0.95,
        ax: Axes | None = None,
        **words: Unpack[Words],
    ) -> Axes:
        """Draw the effects of a random or absorbed factor's levels, in order of size.

        Args:
            factor: As it is written in the formula. The default is the first.
            slope: A random slope to draw in place of the intercept.
            level: The coverage of the intervals, which random effects have.
            ax: The Axes to draw on. By default there is a new figure.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("log(sales) ~ log(staff) + (1|town)", "examples/shops.csv")
            >>> fit.plot.group_effects().get_ylabel()
            'town'
        """
        with worded(**words):
            return levels.caterpillar(self._model, factor, slope, level, ax)

    @engine()
    def coefficients(
        self,
        exponentiate: bool | None = None,
        *,
        keep: str | Sequence[str] | None = None,
        estimates: bool = True,
        level: float = 0.95,
        method: IntervalMethod = "wald",
        ax: Axes | None = None,
        data: Any = None,
        **words: Unpack[Words],
    ) -> Axes:
        """Draw the coefficients and their intervals as a forest plot.

        Args:
            exponentiate: Whether to draw ratios. The default is to, where the link gives them and
                no slope is an elasticity.
            keep: What to draw, in this order: coefficients, terms, or columns of the data. The
                levels of one factor that are numbers run along the x axis, as in an event study.
            estimates: Whether to print each estimate and its interval beside the plot.
            level: The coverage of the intervals.
            method: `"wald"`, or `"profile"` for profile-likelihood intervals.
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.plot.coefficients().get_xscale()
            'log'
        """
        with worded(**words):
            bounds = self._bounds(method, level, data)
            return forest.forest(self._fitted, exponentiate, level, bounds, ax, keep, estimates)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        level: float = 0.95,
        method: IntervalMethod = "wald",
        **words: Unpack[Words],
    ) -> None:
        """Write the picture that suits the model to a .png, .svg, .pdf or .docx file.

        Args:
            path: The file.
            level: The coverage of the intervals.
            method: `"wald"`, or `"profile"` for profile-likelihood intervals.
            **words: The `language`, and `labels` for variables and levels.

        Example:
            >>> fit = surefit.fit("tv_days ~ age", "examples/anes96.csv", family="poisson")
            >>> fit.plot.save("fit.png")
        """
        with worded(**words):
            net = self._fitted.shrinkage
            design = self._model.spec.design
            has_several = len(design.variables) > 2 or design.is_conditioned
            shows_forest = has_several and not (net and net.validation)
            height = forest.height_for(self._fitted) if shows_forest else 0
            canvas.write(
                path, self._fit._inputs(), partial(self, level=level, method=method), height
            )

    @engine()
    def residuals(
        self, *, ax: Axes | None = None, data: Any = None, **words: Unpack[Words]
    ) -> Axes:
        """Draw the residuals against the linear predictor.

        Args:
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.plot.residuals().figure.savefig("residuals.png")
        """
        with worded(**words):
            return diagnostics.residuals(self._with_data(data), ax)

    @engine()
    def qq(self, *, ax: Axes | None = None, data: Any = None, **words: Unpack[Words]) -> Axes:
        """Draw the residuals against normal quantiles.

        Args:
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.plot.qq().figure.savefig("qq.png")
        """
        with worded(**words):
            return diagnostics.qq(self._with_data(data), ax)

    @engine()
    def leverage(self, *, ax: Axes | None = None, data: Any = None, **words: Unpack[Words]) -> Axes:
        """Draw the standardised residuals against leverage.

        Args:
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
            >>> fit.plot.leverage().figure.savefig("leverage.png")
        """
        with worded(**words):
            return diagnostics.leverage(self._with_data(data), ax)

    @engine()
    def proportional_hazards(
        self,
        coefficient: str | None = None,
        *,
        level: float = 0.95,
        ax: Axes | None = None,
        data: Any = None,
        **words: Unpack[Words],
    ) -> Axes:
        """Draw how a coefficient of Cox's model changes with time. A level line means it does not.

        Args:
            coefficient: Its name, or that of a term for its first. By default it is the first.
            level: The coverage of the band.
            ax: The Axes to draw on. By default there is a new figure.
            data: The training rows, which a loaded model needs.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("Surv(months, died) ~ arm + age", "examples/survival.csv")
            >>> fit.plot.proportional_hazards("age").get_ylabel()
            'log hazard ratio'
        """
        with worded(**words):
            require_hazards(self._fitted)
            return changing_effect(Drift(self._with_data(data)), coefficient, level, ax)

    def path(self, *, ax: Axes | None = None, **words: Unpack[Words]) -> Axes:
        """Draw an elastic net's coefficients against alpha.

        Args:
            ax: The Axes to draw on. By default there is a new figure.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The Axes.

        Example:
            >>> lasso = surefit.ElasticNet("cv", folds=3, steps=20)
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv", penalty=lasso)
            >>> fit.plot.path().get_xscale()
            'log'
        """
        with worded(**words):
            return paths.path(self._fitted, ax)

    def cv(self, *, ax: Axes | None = None, **words: Unpack[Words]) -> Axes:
        """Draw the held-out deviance against alpha.

        Args:
            ax: The Axes to draw on. By default there is a new figure.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The Axes.

        Example:
            >>> lasso = surefit.ElasticNet("cv", folds=3, steps=20)
            >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv", penalty=lasso)
            >>> fit.plot.cv().get_xscale()
            'log'
        """
        with worded(**words):
            return paths.cross_validation(self._fitted, ax)

    def roc(self, *, ax: Axes | None = None, data: Any = None, **words: Unpack[Words]) -> Axes:
        """Draw a classifier's ROC curve, on the training rows or on new ones.

        Args:
            ax: The Axes to draw on. By default there is a new figure.
            data: Rows that have the response. By default they are the training rows.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.plot.roc().get_xlabel()
            'false positive rate'
        """
        with worded(**words):
            return diagnostics.roc(self._fit.evaluate(data), ax)

    @engine()
    def calibration(
        self, *, ax: Axes | None = None, data: Any = None, **words: Unpack[Words]
    ) -> Axes:
        """Draw observed against predicted probabilities, on the training rows or on new ones.

        Args:
            ax: The Axes to draw on. By default there is a new figure.
            data: Rows that have the response. By default they are the training rows.
            **words: The `language`, and `labels` for variables and levels.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> fit.plot.calibration().get_xlabel()
            'predicted probability'
        """
        with worded(**words):
            return diagnostics.calibration(self._fit.evaluate(data), ax)

    def history(
        self,
        *others: Any,
        labels: Sequence[str] | None = None,
        metric: Literal["loss", "accuracy"] | None = None,
        ax: Any = None,
        language: LanguageName | None = None,
    ) -> Any:
        """Draw the loss, and a classifier's accuracy, along the way to the optimum.

        Args:
            *others: Other fits to draw beside this one.
            labels: A name for each fit.
            metric: Which of the two to draw, if not both.
            ax: One Axes, or two for both.
            language: `"en"` or `"zh"`.

        Returns:
            The Axes, or an array of two.

        Example:
            >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
            >>> len(fit.plot.history())
            2
        """
        fits = [self._fitted, *(other.plot._fitted for other in others)]
        with worded(language):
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
        title
        if table["se"].isna().all()
        else say("{}, with {:.0%} intervals", title, table.attrs["level"])
    )


class PremiumPlots:
    """Those of a fit's pictures that a premium has."""

    def __init__(self, premium: Any) -> None:
        self._fit = premium

    lift, actual_vs_expected = Plots.lift, Plots.actual_vs_expected
