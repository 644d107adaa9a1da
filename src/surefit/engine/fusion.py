"""Running a formula on large data as one kernel call, in place of a NumPy call for each step.

Families are written once, on arrays. Those dozens of short calls would each pass the GIL between
the threads, so the formula is traced, and its steps are handed to one kernel that runs any steps.
A formula that cannot be traced, such as one that calls SciPy, simply runs as it is written.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from surefit.arrays import Array, Floats, address_of
from surefit.engine.rows import Block
from surefit.engine.tracing import Symbol, Tracer, Untraceable
from surefit.linalg.matrix import CompiledDense

Formula = Callable[..., tuple[Any, ...]]
"""From arrays of one length, or None, to such arrays, their sums and maxima, and constants."""


_LEAVES = ("input", "constant", "dot")
_NO_DESIGN = np.empty(0, np.int64), False, np.empty(0), np.empty(0)


class Fused:
    """Gives a formula's results, up to rounding. Unless `compiled`, it just calls the formula."""

    def __init__(self, formula: Formula, compiled: bool, projected: int = 1) -> None:
        self.formula, self.compiled, self.projected = formula, compiled, projected
        self.guesses: tuple[bool, ...] = ()
        self.programs: dict[tuple[Any, ...], _Program | None] = {}

    def __call__(self, *arrays: Array) -> tuple[Any, ...]:
        flat = self.compiled and all(array is None or array.ndim == 1 for array in arrays)
        found = flat and self._run(arrays, 0, _NO_DESIGN)
        return found or self.formula(*arrays)

    def sweep(self, block: Block, *coefs: Floats) -> tuple[Any, ...]:
        """Apply a formula of y, the prior weights, eta, and X times any further vectors.

        Each of its first `projected` results, unless None, comes back multiplied by X.T.
        """
        if found := self._with_design(block, coefs, gram=False):
            return found
        y, prior = block.response, block.weights
        found = self(y, prior, block.predictor(coefs[0]), *map(block.dot, coefs[1:]))
        products = (None if x is None else block.tdot(x) for x in found[: self.projected])
        return *products, *found[self.projected :]

    def sweep_with_gram(self, block: Block, *coefs: Floats) -> tuple[Any, ...]:
        """Do the same, and turn the second result, weights that are not negative, into X'WX."""
        if found := self._with_design(block, coefs, gram=True):
            return found
        first, weights, *rest = self.sweep(block, *coefs)
        return first, block.design.information(weights), *rest

    def _with_design(self, block: Block, coefs: tuple[Floats, ...], gram: bool) -> Any:
        """Run the products in the kernel too, if it can read the design."""
        design, arrays = block.design, (block.response, block.weights, block.offset)
        if not (self.compiled and isinstance(design, CompiledDense)):
            return None
        if not (found := self._run(arrays, len(coefs), design.operands(coefs), gram)):
            return None
        results, size = list(found), len(design.centre) + 1
        for k, sums in enumerate(found[: self.projected]):
            if sums is not None:
                results[k] = sums[k * size : (k + 1) * size][1 - design.intercept :].copy()
        if gram:
            results[1] = design.gram_from(found[1])
        return tuple(results)

    def _run(
        self, arrays: tuple[Array, ...], products: int, design: Any, gram: bool = False
    ) -> tuple[Any, ...] | None:
        given = tuple([array is not None for array in arrays])
        guesses = self.guesses
        while True:
            if (key := (given, products, gram, guesses)) not in self.programs:
                try:
                    self.programs[key] = _Program(self.formula, self.projected, *key)
                except Untraceable:
                    self.programs[key] = None
            if not (program := self.programs[key]):
                return None
            results, answers = program.run(arrays, design)
            if answers == program.guesses:
                return results
            self.guesses = guesses = answers  # which settles at least the first wrong one


def _trace(
    formula: Formula, projected: int, xp: Tracer, given: tuple[bool, ...], products: int, gram: bool
) -> list[Any]:
    numbers = itertools.count()
    inputs = [xp.leaf("input", next(numbers)) if present else None for present in given]
    if products:
        y, prior, offset = inputs
        eta, *moves = (xp.leaf("dot", k) for k in range(products))
        results = list(formula(y, prior, eta if offset is None else eta + offset, *moves))
        results[:projected] = [
            x if x is None else xp.record("tdot", x) for x in results[:projected]
        ]
        if gram:
            results[1] = xp.record("gram", xp.sqrt(1.0 if results[1] is None else results[1]))
    else:
        results = list(formula(*inputs))
    is_leaf = (isinstance(x, Symbol) and x.operation in _LEAVES for x in results)
    return [
        xp.record("positive", x) if leaf else x for x, leaf in zip(results, is_leaf, strict=True)
    ]


class _Program:
    """The steps that the results need, with a register for each."""

    def __init__(
        self,
        formula: Formula,
        projected: int,
        given: tuple[bool, ...],
        products: int,
        gram: bool,
        guesses: tuple[bool, ...],
    ) -> None:
        from surefit.linalg.kernels import machine

        results = _trace(formula, projected, xp := Tracer(guesses), given, products, gram)
        self.guesses = (*guesses, *[False] * len(xp.guards))[: len(xp.guards)]
        self.results = [(x.number, None) if isinstance(x, Symbol) else (-1, x) for x in results]
        self.guards = [x.number for x in xp.guards]
        wanted = {x.number: x for x in (*results, *xp.guards) if isinstance(x, Symbol)}
        self.totals = [k for k, x in wanted.items() if x.operation in ("sum", "max")]
        self.products = [k for k, x in wanted.items() if x.operation in ("tdot", "gram")]
        self.vectors = [k for k, x in wanted.items() if not x.is_reduction]
        steps, last_use = _needed(list(xp.steps.values()), set(wanted))
        constants = {x.number: x.operands[0] for x in steps if x.operation == "constant"}
        self.constants = np.array(list(constants.values()), np.float64)
        places = {x.number: x.operands[0] for x in steps if x.operation == "input"}
        places |= {number: k for k, number in enumerate([*self.vectors, *constants], sum(given))}
        first = end = sum(given) + len(self.vectors) + len(constants)
        code, free = [], list[int]()
        for step in (x for x in steps if x.operation not in ("input", "constant")):
            if step.is_reduction:
                alike = self.totals if step.number in self.totals else self.products
                places[step.number] = alike.index(step.number)
            elif step.number not in places:
                places[step.number], end = (free.pop(), end) if free else (end, end + 1)
            used = [] if step.operation == "dot" else [x.number for x in step.operands]
            operands = [places[number] for number in used] or [step.operands[0]]
            operation = getattr(machine, step.operation.upper())
            code.append([operation, places[step.number], *(operands * 3)[:3]])
            free += {places[k] for k in used if last_use[k] == step.number and places[k] >= first}
        self.code = np.array(code, np.int32).reshape(-1, 5)
        self.scratch = end - first

    def run(self, arrays: tuple[Array, ...], design: Any) -> tuple[Any, tuple[bool, ...]]:
        """Return the results, and the true answer to each guess."""
        from surefit.linalg.kernels.machine import run

        inputs = [np.ascontiguousarray(x, np.float64) for x in arrays if x is not None]
        ((height,),) = {x.shape for x in inputs}  # the kernel checks no bounds
        outputs = [np.empty(height) for _ in self.vectors]
        count = len(self.totals)
        addresses = np.array([address_of(x) for x in inputs + outputs], np.int64)
        sums = run(self.code, addresses, self.constants, self.scratch, count, height, *design)
        found = dict(zip(self.vectors + self.totals, outputs + sums[:count].tolist(), strict=True))
        found |= dict.fromkeys(self.products, sums[count:])
        results = tuple([found.get(number, value) for number, value in self.results])
        return results, tuple([found[number] > 0 for number in self.guards])


def _needed(steps: list[Symbol], wanted: set[int]) -> tuple[list[Symbol], dict[int, int]]:
    """Return the steps that lead to those wanted, and the last step to use each."""
    last_use = dict.fromkeys(wanted, len(steps))
    for step in reversed(steps):
        if step.number in last_use and step.operation not in _LEAVES:
            for operand in step.operands:
                last_use.setdefault(operand.number, step.number)
    return [step for step in steps if step.number in last_use], last_use
