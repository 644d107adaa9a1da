"""A slice of `make calibrate` that is quick enough to run with the tests."""

from dataclasses import replace

import pytest

from calibration import quantities as q
from calibration.__main__ import GUARANTEES
from calibration.measure import measure
from calibration.studies import STUDIES

BY_NAME = {study.name: study for study in STUDIES}
SLICE = {
    "Linear, CR2, 12 unbalanced clusters": (q.coefficient, q.term_test),
    "Mixed, linear, 8 groups": (q.mean, q.fitted_mean, q.comparison),
    "Mixed, Poisson, 6 groups": (q.coefficient, q.mean),
    "Smooth, linear": (q.coefficient, q.fitted_mean),
}


@pytest.mark.parametrize("name", SLICE)
def test_intervals_cover_and_tests_keep_their_size(name):
    cells = measure(replace(BY_NAME[name], quantities=SLICE[name]), repeats=80)
    assert [cell for cell in cells if not cell.passes] == []


def test_errors_that_ignore_the_clusters_fail():
    study = replace(BY_NAME["Linear, CR2, 12 clusters"], options={})
    cells = measure(replace(study, quantities=(q.coefficient, q.term_test)), repeats=60)
    assert not any(cell.passes for cell in cells)


def test_the_manual_lists_every_study():
    page = GUARANTEES.read_text("utf-8")
    assert [name for name in BY_NAME if f"| {name} |" not in page] == []
