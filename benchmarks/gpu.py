"""Time surefit on a GPU beside a plain PyTorch L-BFGS loop and the CPU engine.

    python benchmarks/gpu.py [--device cuda] [--shrink 1]

The data is on the device before the clock starts, in float64. The loop runs until its coefficients
are within 1e-6 of the optimum, relative to the largest. It standardises the columns first, without
which it needs many times as long. The target on a data-centre GPU is 5 times the loop.
"""

import argparse
import time

import torch
import workloads

import surefit

SHAPES = {"logistic": (20_000_000, 50), "wide": (100_000, 1_000)}
ACCURACY = 1e-6


def lbfgs(x, y, optimum):
    """Return the distance from the optimum at which the loop stopped."""
    mean, sd = x.mean(0), x.std(0)
    z = (x - mean) / sd
    coef = torch.zeros(x.shape[1] + 1, dtype=x.dtype, device=x.device, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [coef], max_iter=5, tolerance_grad=0, tolerance_change=0, line_search_fn="strong_wolfe"
    )

    def closure():
        optimiser.zero_grad()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(z @ coef[1:] + coef[0], y)
        loss.backward()
        return loss

    for _ in range(200):
        optimiser.step(closure)
        slopes = coef.detach()[1:] / sd
        found = torch.cat([coef.detach()[:1] - slopes @ mean, slopes])
        if (error := float((found - optimum).abs().max() / optimum.abs().max())) <= ACCURACY:
            break
    return error


def timed(call, device):
    """Return the best of three times after one run to warm up, and the result."""
    times = []
    for _ in range(4):
        start, result = time.perf_counter(), call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - start)
    return min(times[1:]), result


def run(name, rows, columns, device):
    x, y = workloads.logistic(rows, columns)
    native, want = timed(lambda: surefit.fit_arrays(x, y, family="binomial"), device)
    tensors = [torch.as_tensor(part, device=device) for part in (x, y)]
    ours, got = timed(
        lambda: surefit.fit_arrays(*tensors, family="binomial", device=device), device
    )
    optimum = torch.tensor(want.coef.to_numpy(), device=device)
    loop, error = timed(lambda: lbfgs(*tensors, optimum), device)
    gap = abs(got.coef - want.coef).max() / abs(want.coef).max()
    print(f"\n{name}, {rows:,} x {columns:,}")
    print(f"  surefit on the device {ours:8.3f} s          {gap:.0e} from the CPU engine")
    print(f"  PyTorch L-BFGS loop   {loop:8.3f} s {loop / ours:6.1f}x  {error:.0e}, no errors")
    print(f"  surefit's CPU engine  {native:8.3f} s {native / ours:6.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--shrink", type=int, default=1, help="divide the rows by this")
    arguments = parser.parse_args()
    device = arguments.device
    print(
        torch.cuda.get_device_name(device) if device.type == "cuda" else device, torch.__version__
    )
    for name, (rows, columns) in SHAPES.items():
        run(name, rows // arguments.shrink, columns, device)


if __name__ == "__main__":
    main()
