"""Count correct digits on NIST's certified linear regressions, for surefit and its peers.

    python benchmarks/nist.py path/to/cases.json

The file lists conformance cases. Those of topic "nist" give a data file, a formula and the
certified coefficients. R takes part if `Rscript` is on the path.
"""

import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LinearRegression

import surefit


def estimator(model, x, y):
    intercept = "Intercept" in x
    model.set_params(fit_intercept=intercept).fit(x.to_numpy()[:, int(intercept) :], y)
    return [model.intercept_] * intercept + list(model.coef_)


def r(x, y):
    code = (
        "d <- as.matrix(read.csv('stdin')); cat(sprintf('%.17g', coef(lm(d[, 1] ~ 0 + d[, -1]))))"
    )
    table = pd.concat([y, x], axis=1).map(float.hex).to_csv(index=False)
    done = subprocess.run(["Rscript", "-e", code], input=table, capture_output=True, text=True)
    return pd.to_numeric(done.stdout.split(), errors="coerce")


PEERS = {
    **({"R lm": r} if shutil.which("Rscript") else {}),
    "statsmodels": lambda x, y: sm.OLS(y, x).fit().params,
    "scikit-learn": lambda x, y: estimator(LinearRegression(), x, y),
    "glum": lambda x, y: estimator(GeneralizedLinearRegressor(family="normal", alpha=0), x, y),
}


def digits(solve, want, *arguments):
    """Return the fewest correct digits in any coefficient."""
    try:
        error = np.nan_to_num(abs(np.asarray(solve(*arguments)) / want - 1), nan=1.0).max()
    except (np.linalg.LinAlgError, ValueError):
        return "error"
    return f"{-np.log10(np.clip(error, 1e-15, 1)) + 0:.1f}"


def main(path):
    warnings.simplefilter("ignore")
    print("| Data set | surefit |", " | ".join(PEERS), "|\n" + "| --- " * (len(PEERS) + 2) + "|")
    for case in json.loads(path.read_text(encoding="utf-8")):
        if case["topic"] == "nist":
            data = pd.read_csv(
                path.parent / case["data"], float_precision="round_trip", dtype=float
            )
            y, x = map(pd.DataFrame, formulaic.model_matrix(case["formula"], data))
            want = np.array(list(case["expect"]["coef"].values()))
            row = [digits(lambda *given: surefit.fit(*given).coef, want, case["formula"], data)]
            row += [digits(peer, want, x, y["y"]) for peer in PEERS.values()]
            print(f"| {case['name'].removeprefix('nist_').title()} |", " | ".join(row), "|")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
