"""The words that each option accepts, as types that an editor can offer."""

from typing import Literal, TypeAlias, TypedDict

FamilyName: TypeAlias = Literal[
    "gaussian",
    "linear",
    "normal",
    "binomial",
    "logistic",
    "bernoulli",
    "poisson",
    "gamma",
    "inverse_gaussian",
    "quasipoisson",
    "quasibinomial",
    "negative_binomial",
    "multinomial",
    "ordinal",
    "cox",
    "conditional_binomial",
]
LinkName: TypeAlias = Literal[
    "identity", "log", "logit", "probit", "cloglog", "cauchit", "inverse", "inverse_squared", "sqrt"
]


CovarianceName: TypeAlias = Literal["model", "HC0", "HC1", "HC2", "HC3"]
PredictionKind: TypeAlias = Literal["mean", "link", "class", "survival", "terms", "points"]
IntervalKind: TypeAlias = Literal["confidence", "prediction"]
IntervalMethod: TypeAlias = Literal["wald", "profile"]
ResidualKind: TypeAlias = Literal[
    "deviance", "pearson", "response", "working", "quantile", "martingale"
]
TestName: TypeAlias = Literal["chi2", "F", "wald"]
Unseen: TypeAlias = Literal["error", "nan", "reference"]
ColumnInForce: TypeAlias = Literal["amount", "rate", "score"]
LanguageName: TypeAlias = Literal["en", "zh"]
DialectName: TypeAlias = Literal["duckdb", "postgres", "postgresql", "sqlite"]


class Scale(TypedDict, total=False):
    """The options of a scorecard's points."""

    base_score: float
    base_odds: float
    double_odds: float
    whole_points: bool
