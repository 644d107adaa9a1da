"""The rounds of the search: fit the strengths, look at the residuals, and add what they show."""

import math
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.engine.progress import announce
from surefit.engine.rows import Rows
from surefit.errors import DataError
from surefit.likelihoods import Likelihood
from surefit.solvers import sums
from surefit.solvers.auto.mode import Mode
from surefit.solvers.auto.scales import Scale
from surefit.solvers.auto.screening import FINER, LENGTHS, Change, Pairs, Residuals, finer_curve
from surefit.solvers.auto.strengths import FIRST, Noise, Strengths, units
from surefit.solvers.auto.terms import Component, Inputs, Resolution, Terms
from surefit.solvers.auto.working import System, WorkingModel
from surefit.solvers.objective import NoProgress
from surefit.solvers.sums import Curvature

ROUNDS = 6
FIRST_KNOTS = 13
FIRST_WIDTH, WIDTH = 1000, 2600
"""About how many columns the numbers start with, and how many all the tables may grow to."""
LARGE = 300
"""A factor of more levels than this is kept out of the dense matrix."""
SCREENED = 1200
"""How many knots and levels the inputs that are screened for pairs may have in all."""
NEW_PAIRS, OF_ONE_INPUT = 20, 5
"""The most pairs that a round adds."""
UNUSED = 0.1
"""The share of a pair's degrees of freedom that a shorter axis may cost it."""
CLEAR = 1.0
"""A new pair must gain this much more than the logarithm of the number that it was chosen from."""
WORTHWHILE = 1e-4
"""However clear its gain, a pair must lower the deviance by this share to be worth its time."""
CHANCE = 2.5
"""All the terms together must gain this much more than the choice of their inputs would."""
NEAR, EXACT = 0.01, 1e-8
"""How far the last step may move a typical row's linear predictor, in a round and in the end."""


def first_terms(
    scales: Sequence[Scale], free: Integers, listed: int, without: Container[int]
) -> Terms:
    """Return a term for each input, with few knots."""
    factors = sorted(
        (x.length, j) for j, x in enumerate(scales) if x.knots is None and j not in without
    )
    totals = np.cumsum([length for length, _ in factors])
    large = [
        j
        for (n, j), total in zip(factors, totals, strict=True)
        if n > LARGE or (total > FIRST_WIDTH and n > 20)
    ]
    knots = int(np.clip(FIRST_WIDTH / max(len(scales) - len(factors), 1), 2, FIRST_KNOTS))
    resolutions: dict[Inputs, Resolution] = {
        (j,): Resolution((x.length,)) if x.knots is None else Resolution((knots,), x.spikes)
        for j, x in enumerate(scales)
        if j not in large and j not in without
    }
    return Terms(scales, resolutions, large, free, listed)


class Search:
    """The `rows` have the inputs at their finest, and the ordinary terms' own fit as an offset."""

    def __init__(
        self,
        rows: Rows,
        likelihood: Likelihood,
        terms: Terms,
        noise: Noise,
        most_pairs: float,
        directions: Mapping[int, int],
    ) -> None:
        """`directions` has 1 or -1 for each input whose curve may only rise, or only fall."""
        self.rows, self.likelihood, self.noise = rows, likelihood, noise
        self.most_pairs, self.directions = most_pairs, directions
        self.rounds, self.tried = 0, set[Inputs]()
        announce("Fitting a curve for each column")
        model = WorkingModel.of(rows, likelihood, terms, None)
        self.copies = dict(_copies(model))
        """For each input that has no term, the earlier one that it repeats, or else None."""
        if len(self.copies) == len(terms.inputs):
            raise DataError("auto() has no column that the other terms do not repeat.")
        if self.copies:
            kept = {x: own for x, own in terms.resolutions.items() if x[0] not in self.copies}
            model = WorkingModel.of(rows, likelihood, replace(terms, resolutions=kept), None)
        self._fit(model, {}, len(terms.free), revives=True)

    @property
    def terms(self) -> Terms:
        return self.mode.terms

    @property
    def variances(self) -> Floats:
        """Those of the present terms' components, in order."""
        return np.array([self.strengths.variances.get(x, 0.0) for x in self.terms.prior[0]])

    @property
    def freedom(self) -> float:
        return float(self.strengths.system.freedoms.sum())

    def _fit(
        self, model: WorkingModel, known: Mapping[Component, float], freedom: float, revives: bool
    ) -> None:
        self.strengths = found = Strengths.of(model, self.noise, known, freedom, revives)
        self.mode = Mode(self.rows, self.likelihood, found.system, found.coef, None)
        with suppress(NoProgress):  # a later round will go further
            self.mode.minimise(math.inf if self.likelihood.is_least_squares else NEAR, 12)

    def refit(self, terms: Terms, start: Mapping[Component, float], revives: bool) -> None:
        """Estimate the strengths of some terms, on the working model of the present fit."""
        known, model = dict(self.strengths.variances), self.strengths.system.model
        known |= {name: max(x, known.get(name, 0.0)) for name, x in start.items()}
        if not (self.likelihood.is_least_squares and terms.resolutions == self.terms.resolutions):
            model = WorkingModel.of(self.rows, self.likelihood, terms, self.mode.predictor)
        self._fit(model, known, self.freedom, revives)

    def grow(self) -> None:
        """Add knots, jumps and pairs while their gain is clear. The last round adds nothing."""
        while True:
            self.rounds += 1
            kept = self._trimmed(self._living())
            changes = self._chosen(kept) if self.rounds <= ROUNDS else []
            kept |= {change.inputs: change.resolution for change in changes}
            pairs = sum(len(inputs) > 1 for inputs in kept)
            announce(
                f"Round {self.rounds} of at most {ROUNDS + 1}: fitting the curves and {pairs} pairs"
            )
            is_last = not changes and self.rounds > 1
            start = {name: x for change in changes for name, x in change.start.items()}
            self.refit(replace(self.terms, resolutions=kept), start, revives=not is_last)
            if is_last:
                break
        while (kept := self._living()) != self.terms.resolutions:
            self.refit(replace(self.terms, resolutions=kept), {}, revives=False)

    def _trimmed(self, resolutions: dict[Inputs, Resolution]) -> dict[Inputs, Resolution]:
        """Shorten the pairs' axes whose finer waves are all but unused."""
        freedoms, found = self.strengths.system.freedoms, dict(resolutions)
        for term, place in zip(self.terms.tabled, self.terms.coefficients[1:], strict=False):
            if not (term.inputs[1:] and term.inputs in found):
                continue
            used = freedoms[place].reshape(len(term.axes[1].ranks), -1)
            lengths = list(found[term.inputs].lengths)
            for k, axis in enumerate(term.axes):
                for shorter in LENGTHS[::-1]:
                    if used.sum(axis=k)[axis.ranks >= shorter].sum() < UNUSED * used.sum():
                        lengths[k] = min(lengths[k], shorter)
            found[term.inputs] = Resolution(tuple(lengths))
        return found

    def _living(self) -> dict[Inputs, Resolution]:
        """Return the resolutions without those of the pairs that have shrunk to nothing."""
        alive = self._alive
        return {x: own for x, own in self.terms.resolutions.items() if x in alive or not x[1:]}

    @property
    def _alive(self) -> set[Inputs]:
        return {inputs for (inputs, _), variance in self.strengths.variances.items() if variance}

    def _chosen(self, now: Mapping[Inputs, Resolution]) -> list[Change]:
        """Return the changes that gain most, as far as there is room for them."""
        scales, chosen, uses = self.terms.scales, [], Counter[int]()

        def cells(inputs: Inputs, resolution: Resolution | None) -> int:
            if not resolution:
                return 0
            lengths = zip(inputs, resolution.lengths, strict=True)
            return math.prod(scales[j].axis(k, resolution.jumps).size for j, k in lengths)

        width = sum(cells(*each) for each in now.items())
        room = min(NEW_PAIRS, self.most_pairs - sum(len(inputs) > 1 for inputs in now))
        for change in sorted(self._changes(now, width), key=lambda x: -np.float32(x.gain)):
            inputs, is_new = change.inputs, change.inputs not in now
            more = cells(inputs, change.resolution) - cells(inputs, now.get(inputs))
            is_crowded = room < 1 or max(uses[j] for j in inputs) >= OF_ONE_INPUT
            if width + more <= WIDTH and not (is_new and is_crowded):
                chosen.append(change)
                width, room = width + more, room - is_new
                uses.update(inputs[1:] and inputs)
                self.tried.add(inputs)
        return chosen

    def _changes(self, now: Mapping[Inputs, Resolution], width: int) -> Iterator[Change]:
        scales, alive, paired = self.terms.scales, self._alive, self._to_pair()
        axes = {j: scales[j].axis(LENGTHS[-1]) for j in paired}
        at, dispersion = self.mode.predictor, self.strengths.dispersion
        residuals = Residuals.of(self.rows, self.likelihood, at, dispersion, axes)
        for inputs, resolution in now.items():
            scale = scales[inputs[0]]
            if not inputs[1:] and scale.knots is not None and scale.length > 2:
                finer = finer_curve(scale, resolution, residuals.by_entry[inputs[0]])
                yield from [Change(math.inf, inputs, finer, {})] * (finer != resolution)
        if not paired:
            return
        pairs = Pairs(scales, residuals, self.noise.rows)
        worthwhile = WORTHWHILE * self.mode.point.deviance / dispersion / 2
        present = [x for x in now if x[1:] and set(x) <= axes.keys()]
        # Two inputs that matter are likelier to interact, the more so once other pairs have.
        likely = math.comb(sum((j,) in alive for j in paired), 2) / (1 + 0.3 * len(present))
        for inputs in *present, *pairs.shortlist(self.tried):
            is_likely = {inputs[:1], inputs[1:]} <= alive
            needed = CLEAR + math.log(max(likely if is_likely else math.comb(len(paired), 2), 1))
            change = pairs.change(inputs, now.get(inputs), width)
            if change and change.gain > max(FINER if inputs in now else needed, worthwhile):
                yield change

    def _to_pair(self) -> list[int]:
        """Return the inputs that are screened for pairs: of too many, those that do the most."""
        terms, effects = self.terms, Counter[int]()
        squares = self.mode.coef**2 * self.strengths.system.model.diagonal
        for inputs, place in zip(terms.inputs, terms.coefficients[1:], strict=True):
            effects.update(dict.fromkeys(inputs, np.float32(squares[place].sum())))
        ranked = [j for j, _ in effects.most_common() if j not in self.directions]
        sizes = np.cumsum([min(terms.scales[j].length, LENGTHS[-1]) for j in ranked])
        found = sorted(j for j, size in zip(ranked, sizes, strict=True) if size <= SCREENED)
        return found if found[1:] and self.most_pairs else []

    def settle(self, budget: int) -> None:
        """Take the mode to its last digits, within any constraints. This may raise `NoProgress`."""
        announce("Finishing the fit")
        system, coef = self.strengths.system, self.mode.coef
        if not self._is_more_than_chance():
            system, coef = System(system.model, 0 * coef), 0 * coef
            self.strengths = replace(self.strengths, variances={}, system=system)
        self.mode = Mode(self.rows, self.likelihood, system, coef, self._rises())
        self.mode.minimise(EXACT, budget)

    def _is_more_than_chance(self) -> bool:
        """Tell whether the terms together gain more than the best of so many would by chance."""
        none = np.zeros(self.mode.rows.width)
        without = sums.evaluate(self.mode.rows, self.likelihood, none, Curvature.NONE)
        fitted, dispersion = self.mode.point, self.strengths.dispersion
        if not self.noise.is_known:  # the terms may have fitted noise, and so hidden some of it
            dispersion *= float(np.clip(without.pearson / max(fitted.pearson, 1e-300), 1, 1.5))
        twice = (without.deviance - fitted.deviance) / dispersion
        gain = (twice - self.strengths.system.complexity) / 2
        pairs = sum(len(x) > 1 for x in self._alive)
        return gain > CHANCE + (1 + pairs) * math.log(len(self.terms.scales))

    def _rises(self) -> Floats | None:
        terms, rises = self.terms, []
        for term, place in zip(terms.tabled, terms.coefficients[1:], strict=False):
            if way := self.directions.get(term.inputs[0]):
                own = way * np.diff(term.waves[: len(term.axes[0].entries)], axis=0)
                rises.append(np.pad(own, [(0, 0), (place.start, terms.size - place.stop)]))
        return np.vstack(rises) if sum(map(len, rises)) else None

    def systems(self) -> tuple[System, System]:
        """Return the penalised information at the mode, and the same for intervals.

        A variance of zero is only an estimate. So for intervals, every input's own line, levels and
        random walk have at least the variance that the data could have missed.
        """
        model, dispersion = self.strengths.system.model, self.strengths.dispersion
        if not self.likelihood.is_least_squares:
            model = self.mode.measured(Curvature.EXPECTED)
        names, shapes = self.terms.prior
        are_walks = [len(x) == 1 and kind == "rough" for x, kind in names]
        are_doubtful = np.logical_or(self.terms.are_plain, are_walks)
        variances = self.variances + FIRST * units(model, dispersion) * are_doubtful
        return self.mode.system.renewed(model), System.of(model, shapes @ variances / dispersion)


def _copies(model: WorkingModel) -> Iterator[tuple[int, int | None]]:
    """Yield each input that repeats the ordinary columns or an earlier input, with that one."""
    free = slice(len(model.terms.free))
    shared = model.information[free]
    explained = (shared * np.linalg.solve(shared[:, free], shared)).sum(axis=0)
    is_repeated = explained > (1 - 1e-9) * model.information.diagonal()
    is_repeated |= model.information.diagonal() < 1e-9 * model.total_information
    for term, place in zip(model.terms.tabled, model.terms.coefficients[1:], strict=False):
        own, (axis,) = is_repeated[place], term.axes
        if free.stop > 1 and (own.all() or (axis.line.any() and own[axis.waves.shape[1]])):
            yield term.inputs[0], None
    first: dict[tuple[int, float], list[tuple[int, slice]]] = {}
    for (j,), place in zip(model.terms.resolutions, model.terms.columns[1:], strict=False):
        squares = model.gram[place, place].trace()
        alike = first.setdefault((place.stop - place.start, float(f"{squares:.6g}")), [])
        same = (k for k, other in alike if model.gram[place, other].trace() > squares * (1 - 1e-12))
        if (original := next(same, None)) is None:
            alike.append((j, place))
        else:
            yield j, original
