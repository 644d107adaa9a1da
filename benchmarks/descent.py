"""Time 30,000 epochs of gradient descent on 100 rows, beside the same plain PyTorch loop.

python benchmarks/descent.py
"""

import sys
import time

import torch
import workloads

import surefit

EPOCHS, TARGET = 30_000, 3


def loop(x, y):
    peaks = abs(x).max(axis=0)
    inputs, targets = torch.tensor(x / peaks), torch.tensor(y)[:, None]
    layer = torch.nn.Linear(2, 1, dtype=torch.float64)
    for parameter in layer.parameters():
        torch.nn.init.zeros_(parameter)
    optimiser = torch.optim.SGD(layer.parameters(), lr=1e-3, momentum=0.9)
    for _ in range(EPOCHS):
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(layer(inputs), targets).backward()
        optimiser.step()
    return layer.bias.item()


def ours(x, y):
    solver = surefit.GradientDescent(1e-3, 0.9, EPOCHS, scale="max")
    return surefit.fit_arrays(x, y, family="binomial", solver=solver).coef["Intercept"]


def main():
    data, results = workloads.logistic(100, 2), {}
    for name, train in [("surefit", ours), ("PyTorch", loop)] * 2:  # the second round counts
        start, intercept = time.perf_counter(), train(*data)
        results[name] = time.perf_counter() - start, intercept
    for name, (seconds, intercept) in results.items():
        print(f"{name:8} {seconds:6.2f} s, intercept {intercept:.10f}")
    (fast, got), (slow, want) = results.values()
    print(f"{slow / fast:.1f}x the loop (target {TARGET}x)")
    return bool(slow / fast < TARGET or abs(got - want) > 1e-9)


if __name__ == "__main__":
    sys.exit(main())
