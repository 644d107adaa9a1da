"""Products for many small models at once. Each owns the rows between two `starts`."""

from typing import Any

import numpy as np

from surefit.linalg.kernels.compiler import CUBE, MATRIX, VECTOR, WHOLE, Floats, Integers, kernel


@kernel(MATRIX, WHOLE, MATRIX)
def dot(lines: Floats, starts: Integers, coef: Floats) -> Floats:
    """`lines` has one for each column, and `coef` a row for each model."""
    out = np.zeros(lines.shape[1])
    for model in range(len(coef)):
        own = out[starts[model] : starts[model + 1]]
        for j in range(len(lines)):
            column, value = lines[j, starts[model] : starts[model + 1]], coef[model, j]
            for i in range(len(own)):
                own[i] += value * column[i]
    return out


@kernel(MATRIX, WHOLE, VECTOR, VECTOR)
def normal_equations(lines: Floats, starts: Integers, score: Floats, weights: Floats) -> Any:
    """Return each model's gradient and information."""
    models, width = len(starts) - 1, len(lines)
    gradients, grams = np.empty((models, width)), np.empty((models, width, width))
    for model in range(models):
        start, stop = starts[model], starts[model + 1]
        own, pulls = weights[start:stop], score[start:stop]
        for j in range(width):
            column, total = lines[j, start:stop], 0.0
            for i in range(len(own)):
                total += column[i] * pulls[i]
            gradients[model, j] = total
            for k in range(j + 1):
                other, total = lines[k, start:stop], 0.0
                for i in range(len(own)):
                    total += column[i] * other[i] * own[i]
                grams[model, j, k] = grams[model, k, j] = total
    return gradients, grams


@kernel(CUBE, MATRIX)
def solve(grams: Floats, gradients: Floats) -> Floats:
    """Solve each model's equations by elimination. What is singular gives no finite step."""
    steps, width = gradients.copy(), gradients.shape[1]
    for model in range(len(steps)):
        gram, step = grams[model].copy(), steps[model]
        for j in range(width):
            for k in range(j + 1, width):
                share = gram[k, j] / gram[j, j]
                step[k] -= share * step[j]
                for i in range(j + 1, width):
                    gram[k, i] -= share * gram[j, i]
        for j in range(width - 1, -1, -1):
            for k in range(j + 1, width):
                step[j] -= gram[j, k] * step[k]
            step[j] /= gram[j, j]
    return steps
