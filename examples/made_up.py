"""Write the example files that are made up. Run it from the root of the repository."""

from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter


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


def trial():
    """Patients in twenty clinics, each seen up to four times. The drug lowers their pressure."""
    rng = np.random.default_rng(2)
    clinic, age = rng.integers(0, 20, 300), rng.integers(20, 86, 300)
    is_treated, smokes = rng.random(300) < 0.5, rng.random(300) < 0.3
    level = 120 + 26 / (1 + np.exp((55 - age) / 4)) + 4 * smokes + rng.normal(0, 4, 20)[clinic]
    slope = -1.5 * is_treated + rng.normal(0, 0.8, 300)
    patient, month = np.arange(300).repeat(4), np.tile([0, 2, 4, 6], 300)
    pressure = (level + rng.normal(0, 7, 300))[patient] + slope[patient] * month
    columns = {"patient": patient + 1, "clinic": [f"C{k + 1:02}" for k in clinic[patient]]}
    columns |= {"arm": np.where(is_treated, "drug", "control")[patient], "age": age[patient]}
    columns |= {"smoker": np.where(smokes, "yes", "no")[patient], "month": month}
    columns["pressure"] = (pressure + rng.normal(0, 4, 1200)).round().astype(int)
    return pd.DataFrame(columns)[(month == 0) | (rng.random(1200) > 0.1)]


def motor(n=12_000, seed=3, districts=150):
    """Policies with their claims. The young and the old claim more, and so do some postcodes."""
    risks, rng = np.random.default_rng(0), np.random.default_rng(seed)
    makes = ["Arden", "Brix", "Corva", "Delta", "Eos", *(f"Make {k}" for k in range(6, 26))]
    make = rng.choice(25, n, p=(shares := np.arange(1, 26) ** -1.8) / shares.sum())
    postcode, age = (districts * rng.random(n) ** 2).astype(int), 18 + rng.beta(2, 3, n) * 70
    power, is_business = rng.lognormal(4.4, 0.3, n).round(), rng.random(n) < 0.15
    years = np.where(rng.random(n) < 0.6, 1, rng.uniform(0.1, 1, n).round(2))
    eta = -1.9 + np.exp((18 - age) / 9) + np.exp((age - 90) / 9) + 0.3 * is_business
    eta += (
        risks.normal(0, 0.15, 25)[make] + risks.normal(0, 0.3, 200)[postcode] + (power - 85) / 200
    )
    claims = rng.poisson(years * np.exp(eta))
    cost = rng.gamma(2.0 * claims, 500 * np.exp((power - 85) / 120)).round().astype(int)
    columns = {"age": age.astype(int), "use": np.where(is_business, "business", "private")}
    columns |= {"make": np.array(makes)[make], "postcode": [f"P{k:03}" for k in postcode]}
    columns["power"] = pd.Series(power, dtype="Int64").mask(rng.random(n) < 0.08)
    columns["use"] = pd.Series(columns["use"]).mask(rng.random(n) < 0.03)
    return pd.DataFrame(columns | {"years": years, "claims": claims, "cost": cost})


def motor_next():
    """Later policies, of which some have new postcodes, a new make, or no stated use."""
    frame = motor(4000, seed=5, districts=160)
    frame.loc[::97, "make"], frame.loc[::53, "use"] = "Zephyr", None
    return frame


def cohort(n=900):
    """Patients and their strokes. The young and the well are less often weighed or asked."""
    rng = np.random.default_rng(7)
    age, is_male = rng.normal(63, 10, n).clip(35, 90).round(), rng.random(n) < 0.52
    bmi, smoking = rng.normal(25 + 0.6 * is_male, 3.5), rng.choice(3, n, p=[0.55, 0.25, 0.2])
    has_diabetes = rng.random(n) < 1 / (1 + np.exp(1.3 - 0.15 * (bmi - 25)))
    sbp = rng.normal(135 + 0.4 * (age - 63) + 1.2 * (bmi - 25), 14)
    is_treated = rng.random(n) < 1 / (1 + np.exp(-0.02 * (sbp - 135) - 0.4 * has_diabetes + 0.1))
    eta = -1.6 + 0.05 * (age - 63) + 0.06 * (bmi - 25) + 0.015 * (sbp - 135) + 0.3 * smoking
    eta += 0.6 * has_diabetes - is_treated * (0.4 + 0.6 * has_diabetes)
    stroke = rng.random(n) < 1 / (1 + np.exp(-eta))
    lapse = 0.22 - 0.004 * (age - 63) - 0.08 * stroke
    smoking = pd.Series(np.array(["never", "former", "current"])[smoking])
    columns = {"id": range(1, n + 1), "age": age.astype(int)}
    columns |= {"sex": np.where(is_male, "male", "female")}
    columns["bmi"] = pd.Series(bmi.round(1)).mask(rng.random(n) < lapse)
    columns["smoking"] = smoking.mask(rng.random(n) < lapse / 2)
    columns |= {"diabetes": np.where(has_diabetes, "yes", "no"), "sbp": sbp.round().astype(int)}
    columns["crp"] = rng.lognormal(0.6 + 0.06 * (bmi - 25), 0.9).round(1)
    columns["treatment"] = np.where(is_treated, "statin", "control")
    return pd.DataFrame(columns | {"stroke": stroke.astype(int)})


def states():
    """The price elasticity is -0.8. A reform adds jobs year by year, most in the first cohort."""
    rng = np.random.default_rng(5)
    state, year = np.arange(60).repeat(12), np.tile(np.arange(2008, 2020), 60)

    def drift(sd):
        return lfilter([sd], [1, -0.6], rng.normal(size=(60, 12))).ravel()

    def level(sd):
        return rng.normal(0, sd, 60)[state] + rng.normal(0, sd / 5, 12)[year - 2008]

    taste, income = drift(0.04), 3.7 + level(0.15) + drift(0.03)
    tax, duty = (1.5 + level(0.25) + drift(0.15)).round(2), (6 + level(1) + drift(1)).round(1)
    price = 1.3 + 0.15 * tax + 0.01 * duty + 0.5 * taste + level(0.1) + drift(0.02)
    packs = 4 - 0.8 * price + 0.4 * income + taste + level(0.2)
    reformed = np.array([2011, 2014, 2017, np.nan])[state % 4]
    gain = np.nan_to_num((year - reformed + 1).clip(0) * (2020 - reformed) / 900)
    jobs = 7 + level(0.6) + 0.3 * income + gain + drift(0.015)
    columns = {"state": [f"S{k + 1:02}" for k in state], "year": year, "tax": tax, "duty": duty}
    logged = {"price": price, "packs": packs, "income": income, "jobs": jobs}
    columns |= {name: np.exp(values).round(2) for name, values in logged.items()}
    return pd.DataFrame(columns | {"reformed": reformed})


def survival():
    """The drug multiplies the hazard of death by 0.65. Patients enter over two years of four."""
    rng = np.random.default_rng(6)
    arm, site = rng.permutation(400) % 2, rng.integers(0, 4, 400)
    age, stage = rng.normal(62, 9, 400).round(), rng.choice(3, 400, p=[0.3, 0.45, 0.25])
    albumin = rng.normal(40 - stage, 4)
    eta = np.log(0.65) * arm + 0.03 * (age - 62) + 0.45 * stage - 0.05 * (albumin - 39) + 0.1 * site
    death = 42 * (rng.exponential(size=400) / np.exp(eta)) ** (1 / 1.3)
    end = np.minimum(rng.uniform(24, 48, 400), rng.exponential(200, 400))
    columns = {
        "patient": np.arange(1, 401),
        "site": np.array(list("ABCD"))[site],
        "arm": np.array(["control", "drug"])[arm],
        "age": age.astype(int),
        "stage": np.array(["I", "II", "III"])[stage],
        "albumin": np.where(rng.random(400) < 0.15, np.nan, albumin.round(1)),
        "months": np.minimum(death, end).round(1),
        "died": (death <= end).astype(int),
    }
    return pd.DataFrame(columns)


def matched():
    """Each case has two controls of the same age and street. Smoking doubles the odds."""
    rng = np.random.default_rng(7)
    smoker = rng.random((200, 3)) < rng.beta(2, 3, (200, 1))
    bmi = rng.normal(26, 3, (200, 3)) + rng.normal(0, 2, (200, 1))
    risk = np.log(2) * smoker + 0.08 * bmi + rng.gumbel(size=(200, 3))
    columns = {"case": risk == risk.max(axis=1, keepdims=True), "smoker": smoker}
    frame = pd.DataFrame({name: x.ravel().astype(int) for name, x in columns.items()})
    frame.insert(0, "set", np.arange(1, 201).repeat(3))
    return frame.assign(bmi=bmi.ravel().round(1))


def loans(n=6000, seed=8, month=0):
    """Default jumps at a debt ratio of 0.45, and late payments count for more in a new job."""
    rng = np.random.default_rng(seed)
    age, branch = rng.gamma(6, 3.6, n).round() + 19, rng.zipf(1.3, n) % 60
    income, job = rng.lognormal(10.7 - 0.1 * month, 0.5, n), rng.exponential(age / 7)
    debt, late = rng.beta(3 + month, 6, n), rng.poisson(rng.gamma(0.5, 1, n))
    purpose = rng.choice(4, n, p=[0.4, 0.3, 0.2, 0.1])
    is_unverified = rng.random(n) < 0.1
    eta = -3 + 1.2 * np.exp((20 - age) / 10) - 0.7 * (np.log(income) - 10.7) + 1.3 * (debt > 0.45)
    eta += np.log1p(late) * (0.5 + 1.6 * (job < 2)) + 0.8 * is_unverified
    eta += np.array([0, -0.4, 0.3, 0.7])[purpose] + 0.3 * np.sin(7.0 * branch)
    columns = {"loan": [f"L{month}{k:05}" for k in range(n)], "age": age.astype(int)}
    columns["income"] = pd.Series(income.round(-2)).mask(is_unverified).astype("Int64")
    columns |= {"job_years": job.round(1), "debt_ratio": debt.round(3), "late_payments": late}
    columns["purpose"] = np.array(["car", "home", "debts", "business"])[purpose]
    columns |= {"branch": [f"B{k:02}" for k in branch], "cards": rng.poisson(2, n)}
    return pd.DataFrame(columns | {"bad": 1 * (rng.random(n) < 1 / (1 + np.exp(-eta)))})


def loans_next():
    """A later month's applicants earn less and owe more."""
    return loans(1500, 9, month=1)


TITLES = {"state": "State", "year": "Year", "price": "Price", "packs": "Packs a head"}
TITLES |= {"income": "Income", "tax": "Excise tax", "duty": "Sales tax", "jobs": "Jobs"}

if __name__ == "__main__":
    for make in shops, trial, motor, motor_next, cohort, survival, matched, loans, loans_next:
        make().to_csv(Path("examples", f"{make.__name__}.csv"), index=False)
    stamp = datetime(2020, 1, 1)
    states().to_stata(
        "examples/states.dta", write_index=False, variable_labels=TITLES, time_stamp=stamp
    )
