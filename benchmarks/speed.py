"""Time surefit beside its peers, on the same data, in one process, with the same cores.

    python benchmarks/speed.py [ols logistic claims wide small] [--repeats 5]

The exit status is 1 if a target is missed or surefit's answer is not the optimum.
"""

import argparse
import sys
import time
import tracemalloc
import warnings
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
import workloads
from glum import GeneralizedLinearRegressor as Glum
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

import surefit
from surefit.runners.threads import thread_count

AGREEMENT = 1e-3
"""A peer counts if no coefficient is further than this, relative to the largest, from surefit's."""


@dataclass
class Workload:
    ours: object
    peers: dict
    tight: object
    """A peer told to converge fully, against which surefit's own answer is checked."""
    target: float | None = None
    x_bytes: int | None = None
    calls: int = 1


def coefficients(estimator):
    return np.append(estimator.intercept_, estimator.coef_)


def ols():
    x, y = workloads.ols()
    peers = {
        "scikit-learn Ridge(0, cholesky)": lambda: coefficients(
            Ridge(alpha=0, solver="cholesky").fit(x, y)
        ),
        "scikit-learn LinearRegression": lambda: coefficients(LinearRegression().fit(x, y)),
        "glum": lambda: coefficients(Glum(family="normal", alpha=0).fit(x, y)),
        "statsmodels": lambda: sm.OLS(y, sm.add_constant(x)).fit().params,
        "bare X.T @ X (not a fit)": lambda: (x.T @ x, None)[1],
    }
    tight = peers["scikit-learn LinearRegression"]
    return Workload(lambda: surefit.fit_arrays(x, y), peers, tight, 2, x.nbytes)


def logistic(rows=1_000_000, columns=50, target=5):
    x, y = workloads.logistic(rows, columns)

    def sklearn(solver, **options):
        return coefficients(LogisticRegression(C=np.inf, solver=solver, **options).fit(x, y))

    peers = {
        "glum": lambda: coefficients(Glum(family="binomial", alpha=0).fit(x, y)),
        "scikit-learn newton-cholesky": lambda: sklearn("newton-cholesky"),
        "scikit-learn lbfgs": lambda: sklearn("lbfgs"),
    }
    if columns <= 50:
        peers["statsmodels"] = lambda: sm.Logit(y, sm.add_constant(x)).fit(disp=0).params
    return Workload(
        lambda: surefit.fit_arrays(x, y, family="binomial"),
        peers,
        lambda: sklearn("newton-cholesky", tol=1e-12),
        target,
        x.nbytes if target else None,
    )


def wide():
    return logistic(100_000, 1_000, target=None)


def claims():
    frame = workloads.claims()
    x = frame.drop(columns=["claims", "log_years"])

    def glum(**options):
        model = Glum(family="poisson", alpha=0, drop_first=True, **options)
        return coefficients(model.fit(x, frame["claims"], offset=frame["log_years"]))

    return Workload(
        lambda: surefit.fit("claims ~ .", frame, family="poisson", offset="log_years"),
        {"glum": glum},
        lambda: glum(gradient_tol=1e-8),
        3,
    )


def small():
    x, y = workloads.logistic(100, 2)
    peers = {"statsmodels": lambda: sm.Logit(y, sm.add_constant(x)).fit(disp=0).params}
    tight = peers["statsmodels"]
    return Workload(lambda: surefit.fit_arrays(x, y, family="binomial"), peers, tight, calls=100)


def small_formula():
    x, y = workloads.logistic(100, 2)
    frame = pd.DataFrame({"y": y, "a": x[:, 0], "b": x[:, 1]})
    peers = {"statsmodels": lambda: smf.logit("y ~ a + b", frame).fit(disp=0).params}
    tight = peers["statsmodels"]
    return Workload(
        lambda: surefit.fit("y ~ a + b", frame, family="binomial"), peers, tight, calls=100
    )


WORKLOADS = {f.__name__: f for f in (ols, logistic, claims, wide, small, small_formula)}


def best_time(call, repeats, calls):
    """Return the best of some timings, after a first run that warms every cache, and the result."""
    result, times = call(), []
    while len(times) < repeats and sum(times) * calls < 20:
        time.sleep(0.2)  # so that the previous contender's BLAS threads have stopped spinning
        start = time.perf_counter()
        for _ in range(calls):
            call()
        times.append((time.perf_counter() - start) / calls)
    return min(times), result


def peak_memory(call):
    """NumPy and Numba both allocate through Python's allocator, so tracemalloc sees it all."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def distance(theirs, ours):
    return abs(np.asarray(theirs) - ours).max() / abs(ours).max()


def run(name, repeats):
    work = WORKLOADS[name]()
    seconds, fit = best_time(work.ours, repeats, work.calls)
    ours, counted = fit.coef.to_numpy(), []
    error = distance(work.tight(), ours)
    print(f"\n{name}\n  {'surefit':34}{seconds:9.4f} s          {error:.0e} from a tight peer")
    for peer, call in work.peers.items():
        taken, theirs = best_time(call, repeats, work.calls)
        note = "" if theirs is None else f"{distance(theirs, ours):.0e} from surefit"
        if theirs is not None and distance(theirs, ours) <= AGREEMENT:
            counted.append(taken)
        elif theirs is not None:
            note += ": does not count"
        print(f"  {peer:34}{taken:9.4f} s {taken / seconds:6.1f}x  {note}")
    ratio = min(counted, default=np.nan) / seconds
    met = error < 1e-6 and (work.target is None or ratio >= work.target)
    print(f"  {ratio:.1f}x the fastest peer" + (f" (target {work.target}x)" if work.target else ""))
    if work.x_bytes:
        peak = peak_memory(work.ours)
        print(
            f"  peak extra memory {peak / 1e6:.0f} MB, {peak / work.x_bytes:.0%} of X (target 25%)"
        )
        met &= peak < work.x_bytes / 4
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["ols", "logistic", "claims"])
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # the peers' convergence warnings; agreement is checked here
    packages = ("surefit", "glum", "scikit-learn", "statsmodels", "numpy", "numba")
    print(f"{thread_count()} cores;", ", ".join(f"{name} {version(name)}" for name in packages))
    missed = [name for name in arguments.names if not run(name, arguments.repeats)]
    print(f"\nMissed: {', '.join(missed)}" if missed else "\nAll targets met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
