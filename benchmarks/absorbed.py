"""Time absorbed effects with clustered errors, beside fixest and pyfixest.

    python benchmarks/absorbed.py [NAME ... scaling]

The exit status is 1 if a target is missed.
"""

import sys
import warnings
from functools import partial
from importlib.util import find_spec

import workloads
from r_peers import in_r
from timing import AGREEMENT, best_time, distance, peak_memory

import surefit
from surefit.engine.threads import thread_count

NUMBERS = "y ~ x1 + x2 + x3 + x4 + x5"
CONTESTS = {  # the data, the formula, the cluster, the family and the target
    "panel": (workloads.panel, f"{NUMBERS} | unit + year", "unit", "gaussian", 3),
    "workers": (workloads.workers, f"{NUMBERS} | worker + firm + year", "worker", "gaussian", 3),
    "workers_far": (
        partial(workloads.workers, reach=5000),
        f"{NUMBERS} | worker + firm + year",
        "worker",
        "gaussian",
        3,
    ),
    "gravity": (workloads.gravity, "y ~ x1 + x2 | ot + dt + pair", "pair", "poisson", 1.5),
}


def ours(name, frame):
    _, formula, cluster, family, _ = CONTESTS[name]
    return partial(surefit.fit, formula, frame, family=family, cov=surefit.Cluster(cluster))


def fixest(frame, formula, cluster, family):
    function = "feols" if family == "gaussian" else "fepois"
    prepare = f"setFixest_nthreads({thread_count()}); for (x in c({_factors(formula)})) "
    prepare += "d[[x]] <- as.integer(d[[x]])"
    call = f"{function}({formula}, d, cluster = ~{cluster})"
    return in_r("fixest", frame, call, "coef(m)", prepare)


def _factors(formula):
    return ", ".join(repr(name) for name in formula.partition(" | ")[2].split(" + "))


def pyfixest(frame, formula, cluster, family, lsmr=False):
    if not find_spec("pyfixest"):
        return None
    import pyfixest as pf

    function = pf.feols if family == "gaussian" else pf.fepois
    options = {"demeaner": pf.LsmrDemeaner()} if lsmr else {}
    return best_time(
        lambda: function(formula, frame, vcov={"CRV1": cluster}, lean=True, **options).coef(), 2
    )


def run(name):
    make, formula, cluster, family, target = CONTESTS[name]
    call = ours(name, frame := make())
    seconds, fit = best_time(call, 7, patience=20)
    share = peak_memory(call) / frame.memory_usage().sum()
    print(f"\n{name}\n  {'surefit':20}{seconds:8.3f} s; extra memory {share:.0%} of the input")
    peers = {"fixest": fixest, "pyfixest, LSMR": partial(pyfixest, lsmr=True)}
    if name != "workers":  # there its default takes minutes
        peers["pyfixest"] = pyfixest
    counted = []
    for peer, timed in peers.items():
        if not (found := timed(frame, formula, cluster, family)):
            print(f"  {peer:20} is not installed")
            continue
        taken, gap = found[0], distance(found[1], fit.coef.to_numpy())
        counted += [taken] if gap <= AGREEMENT else []
        print(f"  {peer:20}{taken:8.3f} s {taken / seconds:6.1f}x  {gap:.0e} from surefit")
    ratio = min(counted, default=float("inf")) / seconds
    print(f"  {ratio:.1f}x the fastest peer (target {target}x)")
    return ratio >= target and share < 1


def scaling():
    print("\nscaling")
    ratios = []
    for name in "panel", "workers", "workers_far":
        frames = (CONTESTS[name][0](size) for size in (100_000, 1_000_000))
        small, large = (best_time(ours(name, frame), patience=20)[0] for frame in frames)
        ratios.append(large / small)
        print(f"  {name}: ten times the rows and levels cost {large / small:.1f}x (target 12x)")
    return max(ratios) <= 12


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    names = sys.argv[1:] or [*CONTESTS, "scaling"]
    missed = [name for name in names if not (scaling() if name == "scaling" else run(name))]
    print(f"\nMissed: {', '.join(missed)}" if missed else "\nAll targets met.")
    sys.exit(bool(missed))
