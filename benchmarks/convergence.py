"""Generated smooth and mixed models, beside lme4, glmmTMB and mgcv: is our optimum as good?

    python benchmarks/convergence.py FOLDER --problems 2000

R's answers are kept in the folder, so a second run takes only surefit's time. Set RSCRIPT if
Rscript is not on the path.
"""

import argparse
import collections
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import surefit

# family, link, R's family in glmmTMB, and in mgcv
FAMILIES = [
    ("gaussian", "identity", "gaussian()", "gaussian()"),
    ("gaussian", "log", "gaussian('log')", "gaussian('log')"),
    ("binomial", "logit", "binomial()", "binomial()"),
    ("binomial", "probit", "binomial('probit')", "binomial('probit')"),
    ("binomial", "cloglog", "binomial('cloglog')", "binomial('cloglog')"),
    ("binomial", "cauchit", None, "binomial('cauchit')"),
    ("poisson", "log", "poisson()", "poisson()"),
    ("poisson", "sqrt", "poisson('sqrt')", "poisson('sqrt')"),
    ("negative_binomial", "log", "nbinom2()", "nb()"),
    ("gamma", "log", "Gamma('log')", "Gamma('log')"),
    ("gamma", "inverse", "Gamma('inverse')", "Gamma('inverse')"),
    ("inverse_gaussian", "log", None, "inverse.gaussian('log')"),
    ("tweedie", "log", "tweedie()", "tw()"),
]
MIXED = ["x + (1|g)", "x + (1|g)", "x + (x|g)", "x + (1|g) + (1|h)"]
SMOOTH = ["x + s(z, k=10)", "x + s(spiky, k=6)", "x + s(z, k=8) + s(w, k=8)"]

PEER = """
suppressMessages({library(glmmTMB); library(mgcv)})
jobs <- read.csv(commandArgs(TRUE)[1])
for (k in seq_len(nrow(jobs))) {
  d <- read.csv(jobs$file[k]); family <- eval(parse(text=jobs$family[k]))
  found <- tryCatch(suppressMessages(suppressWarnings({
    is_mixed <- grepl("|", jobs$formula[k], fixed=TRUE)
    if (is_mixed && jobs$family[k] == "gaussian()") {
      m <- lme4::lmer(as.formula(jobs$formula[k]), d)
      c(-logLik(m), summary(m)$coefficients["x", 1:2])
    } else if (is_mixed) {
      m <- glmmTMB(as.formula(jobs$formula[k]), d, family=family)
      stopifnot(m$fit$convergence == 0, m$sdr$pdHess)
      c(-logLik(m), summary(m)$coefficients$cond["x", 1:2])
    } else {
      formula <- as.formula(gsub("k=", "bs='cr', k=", jobs$formula[k]))
      reached <- function(m) m$converged && m$outer.info$conv == "full convergence"
      stopifnot(reached(m <- gam(formula, family, d, method="REML")))
      for (sp in c(0.01, 1e5)) try(silent=TRUE, {  # the criterion may have several minima
        start <- list(sp=rep(sp, length(m$sp)), scale=m$scale)
        other <- gam(formula, family, d, method="REML", in.out=start)
        if (reached(other) && other$gcv.ubre < m$gcv.ubre - 1e-4) m <- other
      })
      c(m$gcv.ubre, summary(m)$p.table["x", 1:2])
    }
  })), error=function(e) rep(NA, 3))
  cat(jobs$seed[k], sprintf("%.12g", found), "\\n")
}
"""


def response(rng, family, link, eta):
    """Draw a response, with little noise or much."""
    size = len(eta)
    if family == "binomial":
        chances = {
            "logit": special.expit,
            "probit": special.ndtr,
            "cloglog": lambda x: -np.expm1(-np.exp(x)),
            "cauchit": stats.cauchy.cdf,
        }
        return rng.binomial(1, chances[link](eta - rng.choice([0, 1.5])))
    if link == "identity":
        return eta + rng.choice([0.01, 1, 5]) * rng.normal(size=size)
    if link in ("sqrt", "inverse"):
        positive = 4 + np.tanh(eta / 3) * 3
        mean = positive**2 if link == "sqrt" else 1 / positive
    else:
        mean = np.exp(eta + rng.choice([0, 2, 4]))
    if family == "gaussian":
        return abs(mean + rng.choice([0.002, 0.05]) * np.median(mean) * rng.normal(size=size))
    if family == "poisson":
        return rng.poisson(mean)
    if family == "negative_binomial":
        theta = rng.choice([0.2, 1, 5])
        return rng.poisson(mean * rng.gamma(theta, 1 / theta, size))
    if family == "gamma":
        shape = rng.choice([0.5, 2, 30])
        return rng.gamma(shape, mean / shape)
    if family == "inverse_gaussian":
        return rng.wald(mean, rng.choice([3, 30]) * np.median(mean))
    claims = rng.poisson(np.sqrt(mean) / 2)
    return rng.gamma(2 * claims, np.sqrt(mean))


def problem(seed):
    """Return the rows, the formula and the entry of `FAMILIES`."""
    rng, entry = np.random.default_rng(seed), FAMILIES[seed % len(FAMILIES)]
    is_mixed = entry[2] is not None and rng.random() < 0.65
    terms = rng.choice(MIXED if is_mixed else SMOOTH)
    groups = rng.choice([6, 12, 40])
    g = np.repeat(np.arange(groups), rng.choice([1, 3, 8, 25], groups, p=[0.15, 0.25, 0.45, 0.15]))
    size = len(g) if is_mixed else rng.choice([80, 300])
    x, z, w = rng.normal(size=size), rng.uniform(size=size), rng.uniform(size=size)
    rows = pd.DataFrame({"x": x, "z": z, "w": w, "h": rng.integers(0, 7, size)})
    rows["spiky"] = np.where(rng.random(size) < 0.8, 0, rng.lognormal(0, 1, size))
    eta, spread = 0.4 * x, rng.choice([0, 0.01, 0.5, 1.5, 2.5])
    if is_mixed:
        rows["g"] = g
        eta = eta + spread * rng.normal(size=groups)[g] + 0.3 * rng.normal(size=7)[rows.h]
        eta = eta + ("x|" in terms) * rng.choice([0, 0.4]) * rng.normal(size=groups)[g] * x
    else:
        eta = eta + spread * (np.tanh(rows.spiky) if "spiky" in terms else np.sin(6 * z))
    rows["y"] = response(rng, *entry[:2], np.asarray(eta))
    return rows, f"y ~ {terms}", entry


def peers(folder, count):
    """Return R's criterion, slope and standard error by seed. They are NaN where it failed."""
    answers = folder / f"answers{count}.txt"
    if not answers.exists():
        jobs = []
        for seed in range(count):
            rows, formula, entry = problem(seed)
            rows.to_csv(path := folder / f"{seed}.csv", index=False)
            jobs.append((seed, path, formula, entry[2 if "|" in formula else 3]))
        pd.DataFrame(jobs, columns=["seed", "file", "formula", "family"]).to_csv(
            folder / "jobs.csv"
        )
        (folder / "peer.R").write_text(PEER)
        with answers.open("w") as out:
            command = [os.environ.get("RSCRIPT", "Rscript"), folder / "peer.R", folder / "jobs.csv"]
            subprocess.run(command, stdout=out, check=True)
    return pd.read_csv(answers, sep=r"\s+", names=["criterion", "slope", "se"])


def verdict(seed, theirs):
    """Say how our fit compares with R's."""
    rows, formula, (family, link, *_) = problem(seed)
    try:
        laplace = surefit.Newton(quadrature=1)  # as the peers' criteria are
        fit = surefit.fit(formula, rows, family=family, link=link, solver=laplace)
    except surefit.SurefitError as error:
        if np.isnan(theirs.se):
            return "neither has an optimum", ""
        # R stops somewhere on the way to infinity, and calls that an estimate.
        is_proved = isinstance(error, surefit.SeparationError) or "no finite estimate" in str(error)
        return "we show that none exists" if is_proved else "ONLY R HAS AN OPTIMUM", str(error)[:90]
    if np.isnan(theirs.se):
        return "only we have an optimum", ""
    if family in ("gamma", "inverse_gaussian", "tweedie"):
        return "both have one, at different dispersions", ""
    moved, ratio = abs(fit.coef["x"] - theirs.slope) / theirs.se, fit.se["x"] / theirs.se
    gain = fit.loglik + theirs.criterion if "|" in formula else np.nan
    figures = json.dumps({"moved": round(moved, 4), "se": round(ratio, 4), "gain": round(gain, 5)})
    if gain > 1e-3:
        return "ours is better", figures
    if gain < -1e-3:
        return "OURS IS WORSE", figures
    return "the same" if moved < 0.02 and abs(ratio - 1) < 0.02 else "THEY DIFFER", figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--problems", type=int, default=2000)
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    tally = collections.Counter()
    for seed, theirs in peers(arguments.folder, arguments.problems).iterrows():
        found, detail = verdict(seed, theirs)
        tally[found] += 1
        if found.isupper():
            _, formula, entry = problem(seed)
            print(seed, *entry[:2], formula, found, detail, flush=True)
    print(*(f"{times:5} {found}" for found, times in tally.most_common()), sep="\n")


if __name__ == "__main__":
    main()
