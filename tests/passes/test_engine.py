import multiprocessing
import os
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import surefit
from surefit.runners import threads


def big_fit(_=None):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(160_000, 20))
    return surefit.fit_arrays(x, rng.random(len(x)) < 1 / (1 + np.exp(-x[:, 0])), family="binomial")


def test_the_thread_count_changes_no_bit(monkeypatch):
    tables = []
    for count in "1", "2", "5":
        monkeypatch.setenv("SUREFIT_NUM_THREADS", count)
        tables.append(big_fit().to_dict())
    assert tables[0] == tables[1] == tables[2]


def test_fits_from_several_threads_agree_and_restore_blas():
    want = big_fit().to_dict()
    before = threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert all(fit.to_dict() == want for fit in pool.map(big_fit, range(4)))
    assert threadpoolctl.threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_workers_fit_after_the_parent_has():
    want = big_fit().to_dict()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert all(f.to_dict() == want for f in pool.map_async(big_fit, range(2)).get(100))


def test_a_pickle_holds_no_rows():
    assert len(pickle.dumps(big_fit())) < 20_000


def test_results_merge_in_order_and_errors_come_out(monkeypatch):
    monkeypatch.setenv("SUREFIT_NUM_THREADS", "4")

    def uneven(number):
        time.sleep(0.002 * (number % 3))
        return [number]

    assert threads.map_and_merge(uneven, range(30)) == list(range(30))
    with pytest.raises(ZeroDivisionError):
        threads.map_and_merge(lambda number: 1 / (number - 7), range(30))


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs affinity")
def test_cores_follow_the_affinity_and_the_quota(monkeypatch, tmp_path):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("SUREFIT_NUM_THREADS", raising=False)
    quota = threads._quota
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)))
    monkeypatch.setattr(threads, "_quota", lambda: quota(tmp_path))
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert threads.thread_count() == 6
    (tmp_path / "cpu.max").write_text("250000 100000\n")
    assert threads.thread_count() == 3
