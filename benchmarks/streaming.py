"""Fit a logistic model to Parquet files that are never in memory, and time it against one read.

python benchmarks/streaming.py [--millions 4 40] [--folder DIR]

The files take 170 MB for each million rows. They are kept if a folder is given.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import workloads
from pyarrow import parquet

import surefit


def timed(call):
    """Return the best of three, after a run that fills the caches."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def read(paths):
    return timed(lambda: [parquet.read_table(path).num_rows for path in paths])


def fit(pattern):
    seconds = timed(lambda: surefit.fit("y ~ .", pattern, family="binomial"))
    status = Path("/proc/self/status")
    if status.exists():  # getrusage would count the parent's peak too
        return seconds, int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def in_a_new_process(function, argument):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, [argument])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[4, 40])
    parser.add_argument("--folder", type=Path)
    arguments, met = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as scratch:
        for millions in arguments.millions:
            folder = (arguments.folder or Path(scratch)) / str(millions)
            once = in_a_new_process(read, workloads.parquet_files(folder, millions))
            seconds, peak = in_a_new_process(fit, str(folder / "*.parquet"))
            print(
                f"{millions:3}M rows: fit {seconds:.2f} s, read {once:.2f} s, "
                f"{seconds / once:.1f}x (target 5x); peak memory {peak / 1e6:.0f} MB (target 1000)"
            )
            met = seconds <= 5 * once and peak < 1e9
    return not met


if __name__ == "__main__":
    sys.exit(main())
