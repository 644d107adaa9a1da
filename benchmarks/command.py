"""Time a new process from CSV to printed result, beside the scripts that it replaces.

python benchmarks/command.py
"""

import compileall
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import workloads
from timing import best_time

import surefit

STATSMODELS = """
import sys, pandas as pd, statsmodels.formula.api as smf
print(smf.logit("y ~ a + b", pd.read_csv(sys.argv[1])).fit().summary())
"""
GLUM = """
import sys, pandas as pd, glum
data = pd.read_csv(sys.argv[1], dtype={f"c{k}": "category" for k in range(1, 7)})
y, offset = data.pop("claims"), data.pop("log_years")
model = glum.GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)
print(model.fit(data, y, offset=offset).coef_)
"""


def seconds(*words, repeats=4, **variables):
    command, environment = [sys.executable, *words], os.environ | variables
    run = partial(subprocess.run, command, check=True, capture_output=True, env=environment)
    return best_time(run, repeats, patience=15)[0]


def show(name, ours, peer, theirs, target):
    print(f"{name:22}{ours:6.2f} s; {peer} {theirs:.2f} s, {theirs / ours:.1f}x (target {target}x)")
    return theirs / ours >= target


def main():
    compileall.compile_dir(Path(surefit.__file__).parent, quiet=2)  # as pip does, and has the peers
    x, y = workloads.logistic(100, 2)
    with tempfile.TemporaryDirectory() as folder:
        small, claims = Path(folder) / "small.csv", Path(folder) / "claims.csv"
        pd.DataFrame({"y": y, "a": x[:, 0], "b": x[:, 1]}).to_csv(small, index=False)
        workloads.claims().to_csv(claims, index=False)
        cache = {"NUMBA_CACHE_DIR": str(Path(folder) / "kernels")}
        ours = seconds("-m", "surefit", "fit", small, "y~a+b", "--family", "binomial", **cache)
        met = show("100 rows", ours, "statsmodels", seconds("-c", STATSMODELS, small), 1.5)
        met &= not Path(cache["NUMBA_CACHE_DIR"]).exists()  # nothing was compiled
        words = "-m", "surefit", "fit", claims, "claims~.", "--family=poisson", "--offset=log_years"
        first, ours = seconds(*words, repeats=0, **cache), seconds(*words, **cache)
        met &= show("claims", ours, "glum", seconds("-c", GLUM, claims), 2)
        print(f"{'compiling, once':22}{first - ours:6.2f} s (target 10 s)")
        met &= first - ours < 10
    ours, theirs = seconds("-m", "surefit", "--help"), seconds("-c", "import statsmodels.api")
    return not (show("--help", ours, "import statsmodels.api", theirs, 4) and met)


if __name__ == "__main__":
    sys.exit(main())
