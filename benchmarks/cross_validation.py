"""Time the lasso's ten-fold cross-validation beside R's cv.glmnet, on the same folds.

python benchmarks/cross_validation.py [NAME ...]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
import workloads
from r_peers import in_r
from timing import best_time

import surefit

WORKLOADS = {
    "lasso_tall": (workloads.lasso_tall, "binomial", 2),
    "lasso_wide": (workloads.lasso_wide, "gaussian", 1),
    "lasso_tall_again": (partial(workloads.lasso_tall, 7, 30_000, 80), "binomial", 2),
    "lasso_wide_again": (partial(workloads.lasso_wide, 7, 300, 3_000), "gaussian", 1),
}


def run(name):
    make, family, target = WORKLOADS[name]
    x, y = make()
    folds = np.random.default_rng(0).permutation(len(y)) % 10
    net = surefit.ElasticNet(folds=folds)
    seconds, fit = best_time(lambda: surefit.fit_arrays(x, y, family=family, penalty=net))
    print(f"{name}: surefit {seconds:.2f} s, alpha {fit.alpha:.5g}, {len(fit.path)} steps")
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y, fold=folds + 1)
    prepare = "x <- as.matrix(d[grep('^x', names(d))])"
    call = f"cv.glmnet(x, d$y, family = '{family}', foldid = d$fold)"
    if not (peer := in_r("glmnet", frame, call, "c(m$lambda.min, length(m$lambda))", prepare)):
        print("  R's glmnet is not installed")
        return True
    taken, (alpha, steps) = peer
    print(f"  cv.glmnet {taken:.2f} s, alpha {alpha:.5g}, {steps:.0f} steps")
    print(f"  {taken / seconds:.2f}x (target {target}x)")
    return taken >= target * seconds


if __name__ == "__main__":
    sys.exit(not all([*map(run, sys.argv[1:] or WORKLOADS)]))
