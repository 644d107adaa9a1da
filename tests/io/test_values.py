import numpy as np
import pytest
from support import close

from surefit.engine.parts import Store, Stream
from surefit.engine.scope import scope
from surefit.io import values


@pytest.mark.parametrize("seed", range(20))
def test_quantiles_of_parts_are_numpys(seed, monkeypatch):
    monkeypatch.setattr(values, "BUCKETS", 7)
    monkeypatch.setattr(values, "GATHERED", 50)
    rng = np.random.default_rng(seed)
    x = rng.normal(size=500).round(seed % 4).clip(-0.5, None)
    x = np.sort(x) if seed % 3 else x
    parts, shares = np.split(x, np.sort(rng.integers(0, 500, 6))), np.linspace(0, 1, 12)
    with scope():
        store = Store(0)
        found = values.Values(Stream(store, list(map(store.admit, parts)), list(map(len, parts))))
        close(found.quantiles(shares), np.quantile(x, shares), 1e-12, 1e-13)
        close(found.quantiles(shares, True), np.quantile(np.unique(x), shares), 1e-12, 1e-13)
        assert found.count_distinct() == len(np.unique(x))
