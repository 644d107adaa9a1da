"""Time surefit beside its peers, on the same data, in one process, with the same cores.

    python benchmarks/speed.py [NAME ... scaling] [--chart FILE]

The exit status is 1 if a target is missed or surefit's answer is not the optimum.
"""

import argparse
import os
import sys
import warnings
from functools import cache, partial
from importlib.metadata import version
from unittest import mock

import numpy as np
import workloads
from contests import CONTESTS
from timing import AGREEMENT, best_time, distance, peak_memory

import surefit
from surefit.engine.threads import thread_count


@cache
def dgemm_rate():
    square = np.ones((2500, 2500))
    return 2 * len(square) ** 3 / best_time(lambda: square @ square, 3)[0]


def floor_of(x):
    """Return the seconds for one read of X, and for n p² operations at the rate of dgemm."""
    ones = np.ones(x.shape[1], x.dtype)
    return best_time(lambda: x @ ones, 3)[0], len(x) * x.shape[1] ** 2 / dgemm_rate()


def run(name, ratios):
    contest = CONTESTS[name]()
    contest.ours()
    seconds, fit = best_time(contest.ours, 7, contest.calls)
    ours, counted = fit.coef.to_numpy(), []
    error = distance(contest.tight(), ours)
    print(f"\n{name}\n  {'surefit':34}{seconds:9.4f} s          {error:.0e} from a tight peer")
    met = error < 1e-6
    for peer, call in contest.peers.items():
        taken, theirs = best_time(call, 3, contest.calls)
        counts = distance(theirs, ours) <= AGREEMENT
        counted += [taken] * bool(counts)
        note = f"{distance(theirs, ours):.0e} from surefit" + ": does not count" * (not counts)
        print(f"  {peer:34}{taken:9.4f} s {taken / seconds:6.1f}x  {note}")
    for peer, call, least in contest.beside:
        taken = best_time(call)[0]
        print(f"  {peer:34}{taken:9.4f} s {taken / seconds:6.2f}x  target {least}x")
        met &= taken / seconds >= least
    ratios[name] = ratio = min(counted, default=np.inf) / seconds
    print(f"  {ratio:.2f}x the fastest peer that counts (target {contest.target}x)")
    if contest.x is not None:
        read, multiply = floor_of(contest.x)
        times = seconds / (read + multiply)
        print(f"  {times:.1f}x its floor: {read:.4f} s to read X, {multiply:.4f} s to multiply")
    if contest.memory:
        share = peak_memory(contest.ours) / contest.x.nbytes
        print(f"  peak extra memory {share:.1%} of X (target 10%)")
        met &= share < 0.1
    return met and ratio >= contest.target


def scaling():
    met = True
    print("\nscaling")
    for name, family in ("ols", "gaussian"), ("logistic", "binomial"):
        x, y = getattr(workloads, name)(10_000_000)
        times = {}
        for rows, threads in (1_000_000, 1), (1_000_000, 2), (10_000_000, 2):
            with mock.patch.dict(os.environ, SUREFIT_NUM_THREADS=str(threads)):
                call = partial(surefit.fit_arrays, x[:rows], y[:rows], family=family)
                times[rows, threads] = best_time(call, 9)[0]
        one, two, tenfold = times.values()
        print(
            f"  {name}: two threads give {one / two:.2f}x one (target 1.7x); ten times the rows "
            f"cost {tenfold / two:.1f}x (target 11x)"
        )
        met &= one / two >= 1.7 and tenfold / two <= 11
        del x, y, call
    return met


def draw(ratios, path):
    from matplotlib.figure import Figure

    ratios = {name: ratio for name, ratio in ratios.items() if np.isfinite(ratio)}
    ax = Figure((6.4, 1 + 0.25 * len(ratios)), layout="constrained").subplots()
    bars = ax.barh(list(ratios), np.subtract(list(ratios.values()), 1), left=1, color="#0072B2")
    ax.bar_label(bars, [f"{ratio:.1f}×" for ratio in ratios.values()], padding=3, fontsize="small")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlabel="surefit's speed, as a multiple of the fastest peer's")
    ax.set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5", "1", "2", "5", "10", "20"])
    lowest, highest = min(1, *ratios.values()), max(ratios.values())
    ax.set(xlim=(lowest / 1.6, 1.6 * highest), ylim=(len(ratios) - 0.4, -0.6))
    ax.minorticks_off()
    ax.spines[["top", "right"]].set_visible(False)
    ax.figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*CONTESTS, "scaling"])
    parser.add_argument("--chart", help="draw the ratios to this file")
    arguments, ratios = parser.parse_args(), {}
    warnings.simplefilter("ignore")  # the peers' convergence warnings; agreement is checked here
    packages = ("surefit", "glum", "scikit-learn", "statsmodels", "numpy", "numba")
    print(f"{thread_count()} cores, dgemm at {dgemm_rate() / 1e9:.0f} GFlop/s")
    print(", ".join(f"{name} {version(name)}" for name in packages))
    missed = [x for x in arguments.names if not (scaling() if x == "scaling" else run(x, ratios))]
    if arguments.chart:
        draw(ratios, arguments.chart)
    print(f"\nMissed: {', '.join(missed)}" if missed else "\nAll targets met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
