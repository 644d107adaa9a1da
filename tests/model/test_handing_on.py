"""A pickle withholds what a file does, and `all_levels` keeps it."""

import pickle

import numpy as np
from support import close

import surefit

DATA = {"who": ["SECRET", *"aabb"], "x": [0, 0, 1, 0, 1], "y": [187.25, 1, 2, 3, 6]}


def test_a_pickle_withholds_the_levels_that_were_set_aside():
    pickled = pickle.dumps(surefit.fit("y ~ x | who", DATA))
    assert b"SECRET" not in pickled and np.float64(187.25).tobytes() not in pickled
    close(pickle.loads(pickled).predict(DATA), [np.nan, 0.5, 2.5, 3.5, 5.5], nan=True)


def test_a_file_that_has_all_levels_keeps_them(tmp_path):
    fit = surefit.fit("y ~ x | who", DATA)
    fit.save(tmp_path / "m.json", all_levels=True)
    loaded = surefit.load(tmp_path / "m.json")
    close(loaded.predict(DATA), [187.25, 0.5, 2.5, 3.5, 5.5])
    assert "SECRET" in loaded.to_sql() and loaded.to_sql() == fit.to_sql(all_levels=True)
