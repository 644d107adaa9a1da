"""Fit a logistic model to Parquet files that are never in memory, and time it against one read.

python benchmarks/streaming.py [--millions 4 40] [--folder DIR]

The files take 170 MB for each million rows. They are kept if a folder is given.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
from pathlib import Path

import pandas as pd
import workloads
from pyarrow import parquet
from timing import best_time

import surefit


def read(paths):
    readers = parquet.read_table, pd.read_parquet
    return [best_time(lambda read=x: [len(read(path)) for path in paths], 3)[0] for x in readers]


def fit(pattern):
    seconds = best_time(lambda: surefit.fit("y ~ .", pattern, family="binomial"), 3, patience=25)[0]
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
            once, framed = in_a_new_process(read, workloads.parquet_files(folder, millions))
            seconds, peak = in_a_new_process(fit, str(folder / "*.parquet"))
            print(
                f"{millions}M rows: {seconds:.2f} s, at most {peak / 1e6:.0f} MB (target 1000)\n"
                f"  {seconds / once:.1f}x one read by pyarrow, {once:.2f} s (target 6x)\n"
                f"  {seconds / framed:.1f}x one read by pandas, {framed:.2f} s"
            )
            met = seconds <= 6 * once and peak < 1e9
    return not met


if __name__ == "__main__":
    sys.exit(main())
