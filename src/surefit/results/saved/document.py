"""The entries of a saved model, with their types. msgspec checks a file against them."""

from typing import Any, TypeAlias

from msgspec import Struct, field

from surefit.formula.design import Auto
from surefit.formula.extras import Extras
from surefit.formula.penalised import RandomTerm, SmoothTerm
from surefit.formula.terms import Levels
from surefit.inference.event_study import EventStudy
from surefit.inference.instruments import InstrumentTests
from surefit.inference.statistics import Statistics
from surefit.io import Level, Role
from surefit.model.findings import Findings
from surefit.model.fitted import Omitted
from surefit.model.sketch import Sketch
from surefit.model_frame.weights import Weighting
from surefit.penalties.shrinkage import Shrinkage
from surefit.solvers.absorbed.effects import AbsorbedSummary
from surefit.solvers.certificate import Certificate
from surefit.solvers.gradient_descent import Run
from surefit.solvers.loss import Progress

FORMAT, VERSION = "surefit model", 10

Tagged: TypeAlias = dict[str, Any]
"""A component's fields, with the `kind` under which its class is registered."""


class SavedResponse(Struct, omit_defaults=True):
    expression: str
    columns: dict[str, Role]
    classes: tuple[Level, ...] | None
    fractional: bool
    times: tuple[str, ...] = ()
    strata: tuple[str, ...] = ()


class OwnFamily(Struct):
    """What is known of a user's family without its code."""

    means: tuple[float, float]
    discrete: bool
    estimates_dispersion: bool
    has_likelihood: bool
    takes_trials: bool


class SavedLikelihood(Struct):
    kind: str
    link: str
    parameters: dict[str, float]
    own_family: OwnFamily | None


class SavedSlope(Struct):
    expression: str
    parts: tuple[tuple[float, ...], ...]
    scales: tuple[float, ...]


class SavedGrouping(Struct, omit_defaults=True):
    expressions: list[str]
    variables: tuple[Levels, ...]
    cells: tuple[int, ...] | None
    withholds: bool = False
    slope: SavedSlope | None = None


class SavedInstruments(Struct):
    """The `instrumented` terms are the last of the design's own."""

    instrumented: int
    terms: list[tuple[str, ...]]
    columns: dict[str, Role]


class SavedDesign(Struct, omit_defaults=True):
    terms: list[tuple[str, ...]]
    offsets: list[str]
    columns: dict[str, Role]
    levels: dict[str, Levels]
    transforms: dict[str, Tagged]
    absorbed: tuple[SavedGrouping, ...] = ()
    smooths: tuple[SmoothTerm, ...] = ()
    random: tuple[RandomTerm, ...] = ()
    groups: dict[str, SavedGrouping] = field(default_factory=dict)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    instruments: SavedInstruments | None = None
    spanned: tuple[tuple[str, ...], ...] = ()
    auto: Auto | None = None


class SavedBaseline(Struct):
    strata: SavedGrouping | None
    ends: list[float]
    owners: list[int]
    times: list[float]
    log_hazards: list[float]
    variances: list[float]
    knots: list[int]
    means: list[list[float]]
    begins: tuple[float, ...] = ()
    terms_in_time: tuple[str, ...] = ()


class SavedRoot(Struct):
    """A `Root`. The rows of `dense` lack their leading zeros, and bytes hold float32."""

    dense: list[list[float] | bytes]
    dense_columns: int
    positions: list[int]
    diagonal: list[float]
    mixing: list[list[float]] | None


class SavedNullSpace(Struct, omit_defaults=True):
    """A `NullSpace`. Each vector is the positions of its entries that are not 0, and those."""

    columns: list[int]
    vectors: list[tuple[list[int], list[float]]]
    sizes: list[float]
    rounding: list[float] | None = None


class SavedCone(Struct):
    free: SavedNullSpace
    edges: list[list[float]]


class SavedRelation(Struct):
    """One of the `Relations`. `levels` is null where they are all 0."""

    columns: list[float]
    levels: list[float] | None


class SavedEffects(Struct):
    finite: list[float]
    infinite: tuple[list[int], list[int]]
    """The levels whose effect is -infinity, and those whose effect is +infinity."""
    opposed_rows: list[list[int]]
    rows: list[int]
    references: list[int]
    relations: list[SavedRelation]
    edges: list[list[float]] | None
    mean_row: list[float]
    mean_effect: float
    summary: AbsorbedSummary


class SavedPenalised(Struct):
    """`coefficients` are those of the columns that are not listed by name."""

    coefficients: list[float]
    components: Tagged


class Document(Struct, omit_defaults=True):
    format: str
    version: int
    formula: str
    coefficients: dict[str, float]
    response: SavedResponse
    likelihood: SavedLikelihood
    design: SavedDesign
    extras: Extras
    weighting: Weighting
    penalty: Tagged
    path: Shrinkage | None
    covariance: Tagged
    covariance_root: SavedRoot | None
    aliased: SavedNullSpace | None
    recession_cone: SavedCone | None
    statistics: Statistics
    certificate: Certificate
    omitted: Omitted
    gradient_descent: Run | None
    history: list[Progress]
    fingerprint: str | None
    absorbed: SavedEffects | None = None
    penalised: SavedPenalised | None = None
    spanned_cluster: str | None = None
    small_blocks: str | None = None
    findings: Findings | None = None
    segment: dict[str, Level] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    instrument_tests: InstrumentTests | None = None
    event_study: EventStudy | None = None
    baseline: SavedBaseline | None = None
    sketch: Sketch | None = None
