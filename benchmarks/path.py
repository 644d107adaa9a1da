"""Time a 100-step lasso-logistic path on 100,000 x 200, beside glum and R's glmnet.

python benchmarks/path.py

glmnet is shown if Rscript has it. At no step may glum's objective be lower than surefit's.
"""

import sys
import warnings

import numpy as np
import pandas as pd
import workloads
from glum import GeneralizedLinearRegressor as Glum
from r_peers import in_r
from timing import best_time

import surefit


def objectives(x, y, alphas, coefs):
    """`coefs` has a line for each alpha, with the intercept first."""
    etas = (x @ coef[1:] + coef[0] for coef in coefs)
    losses = [(np.logaddexp(0, eta) - y * eta).mean() for eta in etas]
    return losses + alphas * (abs(coefs[:, 1:]) @ x.std(axis=0))


def glmnet(x, y, alphas):
    frame = pd.DataFrame(x, columns=[f"x{j:03}" for j in range(x.shape[1])]).assign(y=y)
    prepare = "x <- as.matrix(d[grep('^x', names(d))]); glmnet.control(fdev = 0)"
    call = f"glmnet(x, d$y, 'binomial', lambda = c({', '.join(map(repr, alphas.tolist()))}))"
    if not (found := in_r("glmnet", frame, call, "as.matrix(coef(m))", prepare)):
        print("R's glmnet is not installed")
        return None
    return found[0], found[1].reshape(len(alphas), -1)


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

    results = {"glum": best_time(glum, 1), "glmnet": glmnet(x, y, alphas)}
    met = False
    for peer, (taken, coefs) in filter(lambda item: item[1], results.items()):
        gaps = objectives(x, y, alphas, coefs) / ours - 1
        span = f"{gaps.min():+.0e} to {gaps.max():+.0e}"
        print(f"{peer} {taken:.2f} s, {taken / seconds:.1f}x; its objective differs by {span}")
        met |= peer == "glum" and taken >= 3 * seconds and gaps.min() > -1e-9
    return not met


if __name__ == "__main__":
    sys.exit(main())
