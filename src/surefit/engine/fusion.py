"""Running a formula on large data as one kernel call, in place of a NumPy call for each step.

Families are written once, on arrays. Those dozens of short calls would each pass the GIL between
the threads, so the formula is traced, and its steps are handed to one kernel that runs any steps.
A formula that cannot be traced, such as one that calls SciPy, simply runs as it is written.
"""

import itertools
from collections.abc import Callable
from typing import Any, TypeGuard

import numpy as np

from surefit.arrays import Array, Floats, address_of
from surefit.engine.rows import Block
from surefit.engine.tracing import Symbol, Tracer, Untraceable
from surefit.linalg.matrix import CompiledDense, Matrix

Formula = Callable[..., tuple[Any, ...]]
"""From arrays of one length, or None, to such arrays, their sums and maxima, and constants."""


_LEAVES = ("input", "constant", "dot")
_NO_DESIGN = np.empty(0, np.int64), False, np.empty(0), np.empty(0)


class Fused:
    """Gives a formula's results, up to rounding. Unless `compiled`, it just calls the formula.

    A formula may branch on `.any()`. The answers are guessed when it is traced and checked as it
    runs, and each set of guesses has its own program.
    """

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
        """Like `sweep`, but return X'WX in place of the second result, which is the weights W.

        They must not be negative, because the kernel takes their roots.
        """
        if found := self._with_design(block, coefs, gram=True):
            return found
        first, weights, *rest = self.sweep(block, *coefs)
        return first, block.design.information(weights), *rest

    def can_read(self, design: Matrix) -> TypeGuard[CompiledDense]:
        """Tell whether a sweep can take the products with this design inside the kernel."""
        return self.compiled and isinstance(design, CompiledDense)

    def _with_design(
        self, block: Block, coefs: tuple[Floats, ...], gram: bool
    ) -> tuple[Any, ...] | None:
        """Run a whole sweep in the kernel, or return None if that cannot be done."""
        design = block.design
        if not self.can_read(design):
            return None
        arrays = block.response, block.weights, block.offset
        found = self._run(arrays, len(coefs), design.operands(coefs), gram)
        if not found:
            return None
        # The kernel sets the products end to end, and starts each with an intercept's entry.
        results = list(found)
        size = len(design.centre) + 1
        first = 0 if design.intercept else 1
        for k, sums in enumerate(found[: self.projected]):
            if sums is not None:
                results[k] = sums[k * size + first : (k + 1) * size].copy()
        if gram:
            results[1] = design.gram_from(found[1])
        return tuple(results)

    def _run(
        self, arrays: tuple[Array, ...], products: int, design: Any, gram: bool = False
    ) -> tuple[Any, ...] | None:
        """Run the program whose guesses prove right. Return None if there can be no program."""
        given = tuple([array is not None for array in arrays])
        guesses = self.guesses
        while True:
            key = given, products, gram, guesses
            if key not in self.programs:
                try:
                    self.programs[key] = _Program(self.formula, self.projected, *key)
                except Untraceable:
                    self.programs[key] = None
            program = self.programs[key]
            if program is None:
                return None
            results, answers = program.run(arrays, design)
            if answers == program.guesses:
                return results
            self.guesses = guesses = answers  # which settles at least the first wrong one


def _trace(
    formula: Formula, projected: int, xp: Tracer, given: tuple[bool, ...], products: int, gram: bool
) -> list[Any]:
    """Call the formula on symbols. With `products` of X and a vector, call it as `sweep` does."""
    numbers = itertools.count()
    inputs = [xp.leaf("input", next(numbers)) if present else None for present in given]
    if products:
        y, prior, offset = inputs
        eta, *moves = (xp.leaf("dot", k) for k in range(products))
        results = list(formula(y, prior, eta if offset is None else eta + offset, *moves))
        for k, result in enumerate(results[:projected]):
            if result is not None:
                results[k] = xp.record("tdot", result)
        if gram:
            weights = 1.0 if results[1] is None else results[1]
            results[1] = xp.record("gram", xp.sqrt(weights))
    else:
        results = list(formula(*inputs))
    for k, result in enumerate(results):
        if isinstance(result, Symbol) and result.operation in _LEAVES:
            results[k] = xp.record("positive", result)  # a step that copies it to an output
    return results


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
        xp = Tracer(guesses)
        results = _trace(formula, projected, xp, given, products, gram)
        self.guesses = (*guesses, *[False] * len(xp.guards))[: len(xp.guards)]
        self.results = [(x.number, None) if isinstance(x, Symbol) else (-1, x) for x in results]
        self.guards = [x.number for x in xp.guards]
        wanted = {x.number: x for x in (*results, *xp.guards) if isinstance(x, Symbol)}
        self.totals = [k for k, x in wanted.items() if x.operation in ("sum", "max")]
        self.products = [k for k, x in wanted.items() if x.operation in ("tdot", "gram")]
        self.vectors = [k for k, x in wanted.items() if not x.is_reduction]
        steps, last_use = _needed(list(xp.steps.values()), set(wanted))
        self._assemble(steps, last_use, n_inputs=sum(given))

    def _assemble(self, steps: list[Symbol], last_use: dict[int, int], n_inputs: int) -> None:
        """Write the machine's code.

        Registers are numbered inputs first, then outputs, constants and scratch. A scratch register
        is used again after the last step that reads it.
        """
        from surefit.linalg.kernels import machine

        constants = {x.number: x.operands[0] for x in steps if x.operation == "constant"}
        self.constants = np.array(list(constants.values()), np.float64)
        places = {x.number: x.operands[0] for x in steps if x.operation == "input"}
        places |= {number: k for k, number in enumerate([*self.vectors, *constants], n_inputs)}
        first = end = n_inputs + len(self.vectors) + len(constants)
        code = []
        free: list[int] = []
        for step in (x for x in steps if x.operation not in ("input", "constant")):
            if step.is_reduction:
                alike = self.totals if step.number in self.totals else self.products
                places[step.number] = alike.index(step.number)
            elif step.number not in places:
                if not free:
                    free.append(end)
                    end += 1
                places[step.number] = free.pop()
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
