"""Fit a logistic model on a local Dask cluster, beside dask-glm, and count what is sent.

python benchmarks/cluster.py [--millions 16]
"""

import argparse
import sys
import warnings
from unittest import mock

import cloudpickle
import dask.dataframe as dd
import numpy as np
import pandas as pd
import workloads
from dask_glm.estimators import LogisticRegression
from distributed import Client, wait
from timing import AGREEMENT, best_time, distance

import surefit
from surefit.engine.cluster import OnCluster


def partition(number):
    x, y = workloads.logistic(1_000_000, 20, draw=number + 1)
    return pd.DataFrame(x).add_prefix("v").assign(y=y)


def traffic(call):
    """Return the rounds, and the bytes of one partition's tasks and of the merged results."""
    sent, received = [], []
    submit, run = OnCluster._submit, OnCluster.run

    def counted_submit(self, task, each):
        sent.append(len(cloudpickle.dumps((task, [entries[0] for entries in each]))))
        return submit(self, task, each)

    def counted_run(self, *arguments):
        received.append(len(cloudpickle.dumps(result := run(self, *arguments))))
        return result

    with mock.patch.multiple(OnCluster, _submit=counted_submit, run=counted_run):
        call()
    return len(received), sum(sent), sum(received)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=16)
    millions = parser.parse_args().millions
    warnings.simplefilter("ignore")
    with Client(threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        wait(frame := dd.from_map(partition, range(millions)).persist())

        def ours():
            return surefit.fit("y ~ .", frame, family="binomial").coef.to_numpy()

        seconds, coef = best_time(ours, 3, patience=15)
        print(f"{millions}M rows x 20, {len(client.nthreads())} workers\nsurefit {seconds:.2f} s")
        rounds, sent, received = traffic(ours)
        print(f"  {rounds} rounds; {sent:,} bytes to each partition; {received:,} bytes back")
        x = frame.drop(columns="y").to_dask_array(lengths=True).persist()
        wait([x, y := frame["y"].to_dask_array(lengths=True).persist()])
        counted = []
        for solver in "newton", "lbfgs":
            model = LogisticRegression(solver=solver, lamduh=0.0)
            taken, _ = best_time(lambda model=model: model.fit(x, y), 1, patience=30)
            gap = distance(np.append(model.intercept_, model.coef_), coef)
            counted += [taken] * bool(gap <= AGREEMENT)
            print(
                f"dask-glm {solver} {taken:.2f} s, {taken / seconds:.1f}x; {gap:.0e} from surefit"
            )
    return min(counted, default=np.inf) < 5 * seconds


if __name__ == "__main__":
    sys.exit(main())
