"""Timing a peer in R, on a frame of numbers. Set RSCRIPT to use another Rscript than the usual."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

SCRIPT = """
if (!suppressMessages(require({package}))) quit(status = 3)
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
d <- as.data.frame(sapply(list.files(), numbers, simplify = FALSE))
{prepare}
times <- c()
while (length(times) < 6 && sum(times) < 6) times <- c(times, system.time(m <- {fit})[["elapsed"]])
writeBin(c(min(times), as.numeric({result})), "result")
"""


def in_r(package, frame, fit, result, prepare=""):
    """Return the best time of `fit` and the numbers in `result`, or None without the package.

    The frame is `d`, and the fitted model is `m`.
    """
    if not (rscript := shutil.which(os.environ.get("RSCRIPT", "Rscript"))):
        return None
    script = SCRIPT.format(package=package, fit=fit, result=result, prepare=prepare)
    with tempfile.TemporaryDirectory() as folder:
        for name, column in frame.items():
            column.to_numpy(float).tofile(Path(folder) / name)
        done = subprocess.run([rscript, "-e", script], cwd=folder, capture_output=True, text=True)
        if done.returncode == 3:
            return None
        if done.returncode:
            raise RuntimeError(done.stderr)
        seconds, *numbers = np.fromfile(Path(folder) / "result")
    return seconds, np.array(numbers)
