import multiprocessing
import os
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import surefit
from surefit.engine import blas, threads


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


def blas_threads():
    return {x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"}


def test_overlapping_fits_hold_blas_and_the_last_restores_it():
    with ThreadPoolExecutor(1) as other, threadpoolctl.threadpool_limits(2):
        first, second = blas.single_threaded_blas(), blas.single_threaded_blas()
        other.submit(first.__enter__).result()
        assert blas_threads() == {1}
        second.__enter__()
        other.submit(first.__exit__, None, None, None).result()
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}
        assert other.submit(threads.engine()(blas_threads)).result() == {1}
        threadpoolctl.threadpool_limits(1)  # the user's own thread is still obeyed
        assert blas_threads() == {1}


def test_a_blas_with_a_limit_for_each_thread_is_held_in_all_of_them(monkeypatch):
    class Mkl(threading.local):
        num_threads = 8

        def set_num_threads(self, number):
            self.num_threads = number

    library, together = Mkl(), threading.Barrier(2, timeout=60)
    monkeypatch.setattr(blas, "_libraries", lambda per_thread: [library] if per_thread else [])
    monkeypatch.setenv("SUREFIT_NUM_THREADS", "2")
    with threads.engine():
        found = threads.map_in_order(lambda _: (together.wait(), library.num_threads)[1], range(2))
    assert found == [1, 1] and library.num_threads == 8
