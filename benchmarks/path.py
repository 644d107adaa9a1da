"""Time a 100-step lasso-logistic path on 100,000 x 200, beside glum and R's glmnet.

python benchmarks/path.py

glmnet is shown if Rscript has it. At no step may glum's objective be lower than surefit's.
"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import workloads
from glum import GeneralizedLinearRegressor as Glum
from timing import best_time

import surefit

GLMNET = """
suppressMessages(library(glmnet))
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
y <- numbers("y"); x <- matrix(numbers("x"), length(y), byrow = TRUE); alphas <- numbers("alphas")
glmnet.control(fdev = 0)
seconds <- system.time(fit <- glmnet(x, y, "binomial", lambda = alphas))[["elapsed"]]
writeBin(c(seconds, as.vector(as.matrix(coef(fit)))), "result")
"""


def objectives(x, y, alphas, coefs):
    """`coefs` has a line for each alpha, with the intercept first."""
    etas = (x @ coef[1:] + coef[0] for coef in coefs)
    losses = [(np.logaddexp(0, eta) - y * eta).mean() for eta in etas]
    return losses + alphas * (abs(coefs[:, 1:]) @ x.std(axis=0))


def glmnet(x, y, alphas):
    with tempfile.TemporaryDirectory() as folder:
        for name, values in ("x", x), ("y", y), ("alphas", alphas):
            values.tofile(Path(folder) / name)
        if subprocess.run(["Rscript", "-e", GLMNET], cwd=folder, capture_output=True).returncode:
            return None
        result = np.fromfile(Path(folder) / "result")
    return result[0], result[1:].reshape(len(alphas), -1)


def main():
    warnings.simplefilter("ignore")
    x, y = workloads.logistic(100_000, 200)
    sizes = x.std(axis=0)
    top = abs((y - y.mean()) @ x / sizes).max() / len(y)
    net = surefit.ElasticNet(1e-4 * top, steps=100)
    seconds, fit = best_time(lambda: surefit.fit_arrays(x, y, family="binomial", penalty=net), 3)
    alphas = fit.path.index.to_numpy()
    lengths = abs(fit.path_coef) @ sizes[[int(name[1:]) - 1 for name in fit.path_coef]]
    ours = (fit.path.deviance / (2 * len(y)) + alphas * lengths).to_numpy()
    print(f"surefit {seconds:.2f} s")

    def glum():
        model = Glum(
            family="binomial",
            alpha=list(alphas),
            alpha_search=True,
            l1_ratio=1,
            scale_predictors=True,
        )
        model.fit(x, y)
        return np.column_stack([model.intercept_path_, model.coef_path_])

    results = {
        "glum": best_time(glum, 1),
        "glmnet": shutil.which("Rscript") and glmnet(x, y, alphas),
    }
    met = False
    for peer, (taken, coefs) in filter(lambda item: item[1], results.items()):
        gaps = objectives(x, y, alphas, coefs) / ours - 1
        span = f"{gaps.min():+.0e} to {gaps.max():+.0e}"
        print(f"{peer} {taken:.2f} s, {taken / seconds:.1f}x; its objective differs by {span}")
        met |= peer == "glum" and taken >= 3 * seconds and gaps.min() > -1e-9
    return not met


if __name__ == "__main__":
    sys.exit(main())
