"""Time a new process from CSV to printed result, beside the scripts that it replaces.

python benchmarks/command.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import workloads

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


def best_time(*words):
    times = []
    for _ in range(4):
        start = time.perf_counter()
        subprocess.run([sys.executable, *words], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times[1:])


def main():
    x, y = workloads.logistic(100, 2)
    small = pd.DataFrame({"y": y, "a": x[:, 0], "b": x[:, 1]})
    cases = [
        (small, "y~a+b --family binomial", "statsmodels", STATSMODELS),
        (workloads.claims(), "claims~. --family poisson --offset log_years", "glum", GLUM),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for frame, words, peer, script in cases:
            frame.to_csv(path := Path(folder) / "data.csv", index=False)
            ours = best_time("-m", "surefit", "fit", path, *words.split())
            theirs = best_time("-c", script, path)
            print(
                f"{len(frame):9,} rows: {ours:.2f} s; {peer} {theirs:.2f} s, {theirs / ours:.1f}x"
            )


if __name__ == "__main__":
    main()
