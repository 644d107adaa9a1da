"""Time smooths and random effects, beside mgcv, lme4 and glmmTMB.

    python benchmarks/penalised.py [NAME ... scaling]

The exit status is 1 if a target is missed.
"""

import sys
from functools import partial

import numpy as np
import workloads
from r_peers import in_r
from timing import best_time, distance, peak_memory

import surefit
from surefit.engine.threads import thread_count

SMOOTHS = "y ~ g + " + " + ".join(f"s(x{j}, k=20, bs='cr')" for j in range(1, 5))
TERMS = "x1 + x2 + x3 + x4 + x5 + (1|a) + (1|b)"
SDS = "sqrt(unlist(VarCorr(m){}))"
CONTESTS = {  # the data, the formula, the family and the target
    "smooth": (workloads.smooth, SMOOTHS, "poisson", 5),
    "mixed": (workloads.mixed, f"z ~ {TERMS}", "gaussian", 10),
    "mixed_logistic": (workloads.mixed, f"y ~ {TERMS}", "binomial", 10),
}
PEERS = {  # the package, the call, and the numbers to compare; glmer is four times slower still
    "smooth": (
        "mgcv",
        f"bam({SMOOTHS}, poisson, d, discrete = TRUE, nthreads = {thread_count()})",
        "fitted(m)[1:1000]",
    ),
    "mixed": ("lme4", f"lmer(z ~ {TERMS}, d)", f"c(fixef(m), {SDS.format('')})"),
    "mixed_logistic": (
        "glmmTMB",
        f"glmmTMB(y ~ {TERMS}, d, binomial)",
        f"c(fixef(m)$cond, {SDS.format('$cond')})",
    ),
}


def ours(name, frame):
    _, formula, family, _ = CONTESTS[name]
    return partial(surefit.fit, formula, frame, family=family)


def run(name):
    make, *_, target = CONTESTS[name]
    call = ours(name, frame := make())
    seconds, fit = best_time(call, 5, patience=20)
    share = peak_memory(call) / frame.memory_usage().sum()
    print(f"\n{name}\n  {'surefit':12}{seconds:8.3f} s; extra memory {share:.0%} of the input")
    package, *script = PEERS[name]
    factors = "for (x in intersect(names(d), c('g', 'a', 'b'))) d[[x]] <- factor(d[[x]])"
    if not (found := in_r(package, frame, *script, factors)):
        print(f"  {package} is not installed")
        return True
    answer = fit.predict(frame[:1000]) if name == "smooth" else np.append(fit.coef, fit.random_sd)
    ratio, gap = found[0] / seconds, distance(found[1], answer)
    print(
        f"  {package:12}{found[0]:8.3f} s {ratio:6.1f}x (target {target}x), {gap:.0e} from surefit"
    )
    return ratio >= target and (share < 1 or name != "smooth")


def scaling():
    print("\nscaling")
    ratios = []
    for name, size in ("smooth", 1_000_000), ("mixed", 200_000):
        frames = (CONTESTS[name][0](rows) for rows in (size, 10 * size))
        small, large = (best_time(ours(name, frame), patience=15)[0] for frame in frames)
        ratios.append(large / small)
        print(f"  {name}: ten times the rows cost {large / small:.1f}x (target 11x)")
    return max(ratios) <= 11


if __name__ == "__main__":
    names = sys.argv[1:] or [*CONTESTS, "scaling"]
    missed = [name for name in names if not (scaling() if name == "scaling" else run(name))]
    print(f"\nMissed: {', '.join(missed)}" if missed else "\nAll targets met.")
    sys.exit(bool(missed))
