"""Write the example files that are made up. Run it from the root of the repository."""

from pathlib import Path

import numpy as np
import pandas as pd


def shops():
    """A third of the shops are refitted in 2018, and their sales then rise for three years."""
    rng = np.random.default_rng(1)
    shop, year = (
        each.ravel() for each in np.meshgrid(range(120), range(2014, 2023), indexing="ij")
    )
    town, refitted = shop // 4, (shop // 4 % 3 == 0).astype(int)
    size = rng.normal(0, 0.5, 120)[shop] + 0.3 * refitted
    local = rng.normal(0, 0.02, (30, 9)).cumsum(axis=1)[town, year - 2014]
    staff = 2 + rng.poisson(np.exp(2 + size))
    gain = refitted * 0.05 * np.clip(year - 2017, 0, 3)
    level = 5 + size + 0.02 * (year - 2014) + 0.3 * np.log(staff) + gain + local
    sales = np.exp(level + rng.normal(0, 0.05, len(shop))).round()
    columns = {"shop": shop + 1, "town": [f"T{k + 1:02}" for k in town], "year": year}
    columns |= {"refitted": refitted, "staff": staff, "sales": sales.astype(int)}
    return pd.DataFrame(columns)[rng.random(len(shop)) > 0.05]


if __name__ == "__main__":
    for make in (shops,):
        make().to_csv(Path("examples", f"{make.__name__}.csv"), index=False)
