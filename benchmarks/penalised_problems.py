"""Fit awkward generated problems beside lme4, glmmTMB and mgcv, and compare the criteria.

    python benchmarks/penalised_problems.py [NUMBER]

mgcv's criterion has constants of its own, so mgcv also evaluates it at surefit's strengths.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import surefit
from surefit.fitting.penalised import PenalisedModel

WORSE = 1e-3
FAMILIES = {
    "gaussian": "gaussian",
    "binomial": "binomial",
    "poisson": "poisson",
    "gamma": "Gamma('log')",
}
RANDOM = ["(1|a)", "(1 + x|a)", "(1|a) + (1|b)", "(1|b/a)", "(1 + x + z|a)", "(1 + x|a) + (1|b)"]
SMOOTH = [
    "s(x, k=8, bs='cr')",
    "s(x, k=10, bs='cr') + s(z, k=6, bs='cr')",
    "s(x, k=15, bs='cr') + z",
]
SCRIPT = """
suppressMessages({library(lme4); library(mgcv); library(glmmTMB)})
problems <- read.csv("problems.csv", colClasses = "character")
quietly <- function(x) tryCatch(suppressMessages(suppressWarnings(x)), error = function(e) NA)
one <- function(k) {
  d <- read.csv(paste0(problems$seed[k], ".csv")); d$a <- factor(d$a); d$b <- factor(d$b)
  f <- as.formula(problems$formula[k]); family <- eval(parse(text = problems$family[k]))
  if (grepl("s(", problems$formula[k], fixed = TRUE)) return(quietly({
    m <- gam(f, family, d, method = "REML")
    sp <- as.numeric(strsplit(problems$strengths[k], " ")[[1]]) * sapply(m$smooth, `[[`, "S.scale")
    2 * c(m$gcv.ubre, gam(f, family, d, method = "REML", sp = pmin(sp, 1e12))$gcv.ubre)
  })[1:2])
  if (problems$family[k] == "gaussian") return(c(quietly(REMLcrit(lmer(f, d))), NA))
  theirs <- quietly(2 * glmmTMB(f, d, family)$fit$objective)
  if (problems$family[k] != "Gamma('log')")
    theirs <- c(theirs, quietly(-2 * logLik(glmer(f, d, family))))
  c(if (all(is.na(theirs))) NA else min(theirs, na.rm = TRUE), NA)
}
write.csv(do.call(rbind, lapply(seq_len(nrow(problems)), one)), "theirs.csv", row.names = FALSE)
"""


def problem(seed):
    """It may have tiny or zero variances, few groups, unscaled columns, tied x, and rare events."""
    rng = np.random.default_rng(seed)
    family, is_smooth = list(FAMILIES)[seed % 7 % 4], seed % 5 < 2
    n, groups = rng.choice([60, 150, 400]), rng.choice([3, 5, 12])
    a, b = rng.integers(0, groups, n), rng.integers(0, 4, n)
    x, z = rng.normal(size=n) if seed % 3 else rng.lognormal(size=n) / 3, rng.normal(size=n)
    x = np.round(x * 12) / 12 if rng.random() < 0.3 else x
    sizes = rng.choice([0, 0.01, 0.3, 1.0], 3)
    eta = 0.3 * x + sizes[0] * np.sin(rng.uniform(1, 4) * x) + sizes[1] * np.cos(z)
    if not is_smooth:
        eta = 0.3 * x + rng.normal(0, sizes[0], groups)[a] + rng.normal(0, sizes[1], 4)[b]
        eta += rng.normal(0, sizes[2] / 2, groups)[a] * x
    eta = eta.clip(-4, 4) - 2 * (rng.random() < 0.3)
    y = {
        "gaussian": eta + rng.normal(0, rng.choice([0.01, 1]), n),
        "binomial": rng.random(n) < 1 / (1 + np.exp(-eta)),
        "poisson": rng.poisson(np.exp(eta)),
        "gamma": rng.gamma(3, np.exp(eta) / 3),
    }[family]
    scale, shift = [(1, 0), (1, 0), (1000, 0), (5, 2000), (1e-3, 0)][rng.integers(5)]
    frame = pd.DataFrame({"y": y * 1.0, "x": x * scale + shift, "z": z, "a": a, "b": b})
    terms = rng.choice(SMOOTH) if is_smooth else "x + " + rng.choice(RANDOM)
    return frame, f"y ~ {terms}", family


def fitted(frame, formula, family):
    """Return the criterion, and each smooth's multiple of its squared second derivative."""
    link, laplace = "log" if family == "gamma" else None, surefit.Newton(quadrature=1)
    fit = surefit.fit(formula, frame, family=family, link=link, solver=laplace)
    strengths = []
    if len(fit.edf):
        posed = PenalisedModel(fit._with_data(None).sample, 200)
        with np.errstate(all="ignore"):
            factors = posed.strengths.scaling(posed.estimate(True).minimum.point.x).factors
        for curve, factor in zip(posed.curves, factors, strict=True):
            strengths.append(np.ptp(curve.smooth.knots) ** 3 / (factor.item() ** 2 + 1e-200))
    return fit.to_dict()["criterion"], " ".join(map(str, strengths))


def main(number):
    rows, outcomes = [], Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(number):
            frame, formula, family = problem(seed)
            try:
                rows.append((seed, formula, FAMILIES[family], *fitted(frame, formula, family)))
                frame.to_csv(Path(folder, f"{seed}.csv"), index=False)
            except surefit.SurefitError as error:
                outcomes["refused"] += 1
                print(f"{seed} {family} {formula}: {error}")
        table = pd.DataFrame(rows, columns=["seed", "formula", "family", "ours", "strengths"])
        table.to_csv(Path(folder, "problems.csv"), index=False)
        subprocess.run([os.environ.get("RSCRIPT", "Rscript"), "-e", SCRIPT], cwd=folder, check=True)
        theirs, again = pd.read_csv(Path(folder, "theirs.csv")).to_numpy().T
    table["excess"] = np.where(np.isnan(again), table.ours, again) - theirs
    outcomes["better"], outcomes["worse"] = (sum(k * table.excess > WORSE) for k in (-1, 1))
    outcomes["the same"] = sum(abs(table.excess) <= WORSE)
    outcomes["the peers failed"] = sum(table.excess.isna())
    print(
        table[table.excess > WORSE].drop(columns="strengths").to_string(), dict(outcomes), sep="\n"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
