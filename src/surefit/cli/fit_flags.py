"""The flags of `surefit fit`, in groups. Each group's docstring is its heading in `--help`."""

from typing import Annotated, Any, NamedTuple

from surefit.cli.options import flag, switch

Text = str | None
Texts = list[str] | None

_FAMILIES = (
    "gaussian (or linear), binomial (or logistic), poisson, gamma, inverse_gaussian, "
    "quasipoisson, quasibinomial, negative_binomial, tweedie, multinomial or ordinal."
)
_ERRORS = (
    "HC0 to HC3, or model; with --cluster, CR2 or CR3; with --panel, newey-west or driscoll-kraay."
)
_LINKS = "identity, log, logit, probit, cloglog, cauchit, inverse, inverse_squared or sqrt."


def _column(meaning: str) -> Any:
    return flag("COLUMN", meaning)


def _file(meaning: str) -> Any:
    return flag("FILE", meaning)


def _descent(metavar: str, meaning: str) -> Any:
    return flag(metavar, f"With --solver gd. {meaning}")


def _net(metavar: str, meaning: str) -> Any:
    return flag(metavar, f"With --alpha. {meaning}")


class ModelFlags(NamedTuple):
    """The model."""

    family: Annotated[str, flag("NAME", _FAMILIES)] = "gaussian"
    power: Annotated[float | None, flag("P", "The tweedie power; else estimated.")] = None
    theta: Annotated[
        float | None,
        flag("T", "The negative binomial's theta; else estimated."),
    ] = None
    link: Annotated[Text, flag("NAME", f"{_LINKS} The default is R's.")] = None
    offset: Annotated[Text, _column("Added to the linear predictor.")] = None
    exposure: Annotated[Text, _column("Its log is added to the linear predictor.")] = None
    trials: Annotated[Text, _column("Totals, where the response counts successes.")] = None
    where: Annotated[Text, flag("CONDITION", 'Fit only these rows, as in "age >= 65".')] = None
    panel: Annotated[Texts, _column("The unit, and again for the time. Or just the time.")] = None
    by: Annotated[Texts, _column("Fit one model for each value. Repeatable.")] = None


class SamplingFlags(NamedTuple):
    """Weights and standard errors."""

    weights: Annotated[Text, _column("Prior weights.")] = None
    sampling: Annotated[Text, _column("Survey weights, with design-based errors.")] = None
    frequency: Annotated[Text, _column("How many identical rows each row is.")] = None
    cov: Annotated[Text, flag("KIND", _ERRORS)] = None
    lags: Annotated[int | None, flag("N", "For newey-west and driscoll-kraay.")] = None
    cluster: Annotated[Texts, _column("Cluster the errors by this, or by a:b. Repeatable.")] = None
    strata: Annotated[Text, _column("A survey's strata.")] = None


class GapFlags(NamedTuple):
    """Missing values."""

    impute: Annotated[int | None, flag("M", "Impute this many copies, and pool their fits.")] = None
    impute_with: Annotated[Texts, _column("Impute from this too. Repeatable.")] = None
    impute_by: Annotated[Texts, _column("Impute within its levels. Repeatable.")] = None


class InferenceFlags(NamedTuple):
    """Intervals and tests."""

    exponentiate: Annotated[bool, switch("--exponentiate", "Add odds, rate or hazard ratios.")] = (
        False
    )
    profile: Annotated[bool, switch("--profile", "Add profile-likelihood intervals.")] = False
    anderson_rubin: Annotated[
        bool, switch("--anderson-rubin", "Add the interval that holds under weak instruments.")
    ] = False
    first_stage: Annotated[bool, switch("--first-stage", "Add each first stage.")] = False
    event_study: Annotated[
        bool, switch("--event-study", "Add the effects by time since the event, with intervals.")
    ] = False
    level: Annotated[float, flag("SHARE", "Intervals' coverage.")] = 0.95
    crude: Annotated[
        bool,
        switch("--crude", "Add a table of crude and adjusted estimates."),
    ] = False
    counts: Annotated[bool, switch("--counts", "Add a table with events and rows by level.")] = (
        False
    )
    anova: Annotated[bool, switch("--anova", "Add type II tests of the terms.")] = False
    compare: Annotated[Texts, flag("FORMULA", "Compare with this. Repeatable.")] = None
    test: Annotated[Text, flag("chi2|F|wald", "The test for --anova and --compare.")] = None
    hypothesis: Annotated[Text, flag("TEXT", 'Add a Wald test, such as "a = b, c = 0".')] = None


class AverageFlags(NamedTuple):
    """Effects, means and contrasts."""

    effects: Annotated[bool, switch("--effects", "Add average marginal effects.")] = False
    means: Annotated[Text, _column("Add its adjusted means.")] = None
    contrasts: Annotated[Text, _column("Add contrasts between its values.")] = None
    within: Annotated[Texts, _column("Its values make subgroups. Repeatable.")] = None
    at: Annotated[Texts, flag("COLUMN=A,B", "Values for them. Repeatable.")] = None
    time: Annotated[float | None, flag("T", "For Cox's model, average survival to this time.")] = (
        None
    )
    subject: Annotated[Texts, _column("It tells whose each row is, for those. Repeatable.")] = None
    contrast_scale: Annotated[
        str,
        flag("KIND", "difference, ratio or link, for --contrasts."),
    ] = "difference"
    pairs: Annotated[str, flag("reference|all", "For --contrasts.")] = "reference"
    adjust: Annotated[Text, flag("holm|tukey", "For --contrasts.")] = None
    subgroups: Annotated[Text, _column("Add its effect in each subgrouping of --within.")] = None


class ValidationFlags(NamedTuple):
    """Diagnostics and validation."""

    diagnostics: Annotated[
        bool, switch("--diagnostics", "Add VIFs, influential rows and assumption tests.")
    ] = False
    evaluate: Annotated[Text, _file("Add measures of prediction on these rows.")] = None
    actual_vs_expected: Annotated[
        Texts, _column("Add totals by this, or by a:b, of any rows to --evaluate. Repeatable.")
    ] = None
    breaks: Annotated[Texts, flag("COLUMN=A,B", "Where those cut a number. Repeatable.")] = None
    lift: Annotated[bool, switch("--lift", "Add a lift table of the same rows.")] = False
    against: Annotated[Text, _column("Make it a double lift against this premium or score.")] = None
    against_as: Annotated[Text, flag("amount|rate|score", "What that column is.")] = None
    evidence: Annotated[bool, switch("--evidence", "Add their weights of evidence.")] = False
    thresholds: Annotated[bool, switch("--thresholds", "Add a table of cut-offs for them.")] = False
    threshold: Annotated[float | None, flag("CHANCE", "That of --evaluate; else 0.5.")] = None
    cross_validate: Annotated[int | None, flag("FOLDS", "Add held-out measures. See --groups.")] = (
        None
    )
    importance: Annotated[bool, switch("--importance", "Add each term's share.")] = False
    unseen: Annotated[Text, flag("nan|reference", "What to do with new levels in those rows.")] = (
        None
    )


class OutputFlags(NamedTuple):
    """Output."""

    save: Annotated[Text, _file("Save the model as JSON.")] = None
    all_levels: Annotated[bool, switch("--all-levels", "Let --save keep what gives rows away.")] = (
        False
    )
    table: Annotated[
        Text,
        _file("Write the table as .docx, .xlsx, .csv, .md, .tex or .html."),
    ] = None
    plot: Annotated[Text, _file("Draw the fit, as .png, .svg, .pdf or .docx.")] = None
    curve: Annotated[
        Text, flag("COLUMN[=AT]", "Make --plot its curve, or its ratios against AT.")
    ] = None
    surface: Annotated[Text, flag("X,Z", "Make --plot the heat map of two predictors.")] = None
    report: Annotated[Text, _file("Write a self-contained HTML report.")] = None
    group_effects: Annotated[Text, _file("Write absorbed or random effects as CSV.")] = None
    rating_table: Annotated[
        Text,
        _file("Write the tariff or scorecard, as .xlsx or the like."),
    ] = None
    as_json: Annotated[bool, switch("--json", "Print one JSON object.")] = False

    @property
    def paths(self) -> list[str]:
        """The files to be written."""
        paths = self.save, self.plot, self.table, self.report, self.group_effects, self.rating_table
        return [path for path in paths if path]


class PenaltyFlags(NamedTuple):
    """Penalties."""

    firth: Annotated[
        bool, switch("--firth", "Use Firth's penalty: finite even under separation.")
    ] = False
    alpha: Annotated[Text, flag("NUMBER|A,B|cv", "Use an elastic net of this strength.")] = None
    l1_ratio: Annotated[
        float | None,
        _net("SHARE", "1 for the lasso (default), 0 for ridge."),
    ] = None
    folds: Annotated[Text, _net("N|COLUMN", "Folds for cv (10), or your own.")] = None
    unpenalised: Annotated[Texts, _net("TERM", "Leave this free. Repeatable.")] = None
    groups: Annotated[Text, _net("COLUMN", "Keep each group in one fold.")] = None
    rule: Annotated[Text, _net("min|1se", "How cv chooses.")] = None


class SolverFlags(NamedTuple):
    """Solving."""

    separation: Annotated[
        str, flag("error|limit", "With limit, set separated rows aside and fit the rest.")
    ] = "error"
    max_iterations: Annotated[int, flag("N", "Newton steps allowed.")] = 200
    quadrature: Annotated[
        int | None, flag("N", "Nodes for a lone random effect; 1 is Laplace's approximation.")
    ] = None
    no_reml: Annotated[
        bool, switch("--no-reml", "Fit a linear mixed model by maximum likelihood.")
    ] = False
    solver: Annotated[str, flag("newton|gd", "Newton's method, or gradient descent.")] = "newton"
    learning_rate: Annotated[float | None, _descent("RATE", "The step; chosen by default.")] = None
    momentum: Annotated[float | None, _descent("SHARE", "From 0 to below 1.")] = None
    epochs: Annotated[int | None, _descent("N", "By default, until the optimum.")] = None
    batch_size: Annotated[int | None, _descent("N", "Rows per step; all by default.")] = None
    scale: Annotated[Text, _descent("standard|max|none", "How to scale columns.")] = None
    log_every: Annotated[
        int | None, _descent("N", "Epochs between reports; else 1, then more.")
    ] = None
    seed: Annotated[int | None, flag("N", "For imputation, mini-batches and folds.")] = None
    device: Annotated[Text, flag("cpu|cuda|auto", "Run in PyTorch on a GPU.")] = None
    scheduler: Annotated[Text, flag("ADDRESS", "Run on this Dask cluster.")] = None
