"""Each workload: surefit's call, the peers' calls, and the target."""

import importlib.util
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
import workloads
from glum import GeneralizedLinearRegressor as Glum
from scipy import sparse, special
from sklearn.linear_model import GammaRegressor, LinearRegression, LogisticRegression, Ridge

import surefit


@dataclass
class Contest:
    ours: object
    peers: dict
    tight: object
    """A peer told to converge fully, against which surefit's own answer is checked."""
    target: float = 1
    x: object = None
    """The dense matrix, for the floor."""
    calls: int = 1
    beside: tuple = ()
    """Name, call and the least ratio, for contenders that have a target of their own."""
    memory: bool = False


def fitted(estimator, *data, **options):
    estimator.fit(*data, **options)
    return np.append(estimator.intercept_, estimator.coef_)


def ols(**shape):
    x, y = workloads.ols(**shape)
    peers = {
        "scikit-learn Ridge(0, cholesky)": lambda: fitted(Ridge(0, solver="cholesky"), x, y),
        "scikit-learn LinearRegression": lambda: fitted(LinearRegression(), x, y),
        "glum": lambda: fitted(Glum(family="normal", alpha=0), x, y),
        "statsmodels": lambda: sm.OLS(y, sm.add_constant(x)).fit().params,
    }
    beside = [("bare X.T @ X", lambda: x.T @ x, 1 / 1.25)]
    if importlib.util.find_spec("sklearnex"):
        from sklearnex.linear_model import LinearRegression as Intelex

        beside.append(("scikit-learn-intelex", lambda: fitted(Intelex(), x, y), 1))
    tight = peers["scikit-learn LinearRegression"]
    return Contest(lambda: surefit.fit_arrays(x, y), peers, tight, 4, x, 1, beside, memory=True)


def classifiers(x, y, everyone=False):
    def sklearn(solver, **options):
        return fitted(LogisticRegression(C=np.inf, solver=solver, **options), x, y)

    peers = {
        "glum": lambda: fitted(Glum(family="binomial", alpha=0), x, y),
        "scikit-learn newton-cholesky": lambda: sklearn("newton-cholesky"),
    }
    if everyone:
        peers["scikit-learn lbfgs"] = lambda: sklearn("lbfgs")
    exact = x.astype(np.float64)
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    return peers, lambda: fitted(model, exact, y)


def logistic(
    rows=1_000_000, columns=50, target=1, change=lambda x, y: (x, y), everyone=False, seed=1
):
    x, y = change(*workloads.logistic(rows, columns, seed=seed))
    ours = partial(surefit.fit_arrays, x, y, family="binomial")
    peers, tight = classifiers(x, y, everyone)
    if everyone and columns <= 50:
        peers["statsmodels"] = lambda: sm.Logit(y, sm.add_constant(x)).fit(disp=0).params
    dense = x if isinstance(x, np.ndarray) else None
    return Contest(ours, peers, tight, target, dense, memory=target == 10)


def by_response(x, y):
    order = np.argsort(y, kind="stable")
    return x[order], y[order]


def thinned(x, y):
    return sparse.csr_array(x * (np.random.default_rng(0).random(x.shape) < 0.05)), y


def frame():
    x, y = workloads.logistic()
    data = pd.DataFrame(x).add_prefix("v")
    whole = data.assign(y=y)
    return Contest(
        lambda: surefit.fit("y ~ .", whole, family="binomial"), *classifiers(data, y), x=x
    )


def probit():
    x, y = workloads.logistic()
    peers = {"statsmodels": lambda: sm.Probit(y, sm.add_constant(x)).fit(disp=0).params}
    ours = partial(surefit.fit_arrays, x, y, family="binomial", link="probit")
    return Contest(ours, peers, peers["statsmodels"], x=x)


def gamma():
    x, signal = workloads.predictors(1_000_000, 50, rng := np.random.default_rng(1))
    y = rng.gamma(2, special.expit(signal) / 2)

    def sklearn(**options):
        return fitted(GammaRegressor(alpha=0, solver="newton-cholesky", **options), x, y)

    peers = {
        "glum": lambda: fitted(Glum(family="gamma", alpha=0), x, y),
        "scikit-learn newton-cholesky": sklearn,
    }
    ours = partial(surefit.fit_arrays, x, y, family="gamma", link="log")
    return Contest(ours, peers, partial(sklearn, tol=1e-12), x=x)


def claims(target=10, **shape):
    data = workloads.claims(**shape)
    x = data.drop(columns=["claims", "log_years"])

    def glum(**options):
        model = Glum(family="poisson", alpha=0, drop_first=True, **options)
        return fitted(model, x, data["claims"], offset=data["log_years"])

    ours = partial(surefit.fit, "claims ~ .", data, family="poisson", offset="log_years")
    peers = {"glum": glum} | {"glum, gradient_tol=1e-6": partial(glum, gradient_tol=1e-6)}
    return Contest(ours, peers, partial(glum, gradient_tol=1e-10), target)


def multinomial(**shape):
    x, y = workloads.multinomial(**shape)

    def sklearn(**options):
        model = LogisticRegression(C=np.inf, **options).fit(x, y)
        coef = np.column_stack([model.intercept_, model.coef_])
        return (coef[1:] - coef[0]).ravel()

    peers = {
        "scikit-learn lbfgs": sklearn,
        "scikit-learn lbfgs, tol=1e-5": partial(sklearn, tol=1e-5),
        "scikit-learn newton-cholesky": partial(sklearn, solver="newton-cholesky"),
    }
    ours = partial(surefit.fit_arrays, x, y, family="multinomial")
    return Contest(ours, peers, partial(sklearn, solver="newton-cholesky", tol=1e-12), 2)


def small():
    x, y = workloads.logistic(100, 2)
    peers = {
        "statsmodels Logit": lambda: sm.Logit(y, sm.add_constant(x)).fit(disp=0).params,
        "statsmodels GLM": lambda: (
            sm.GLM(y, sm.add_constant(x), sm.families.Binomial()).fit().params
        ),
    }
    ours = partial(surefit.fit_arrays, x, y, family="binomial")
    # The allowance for checks, errors and the certificate is 2 ms, where Logit takes 0.9 ms.
    return Contest(ours, peers, peers["statsmodels Logit"], target=0.45, calls=200)


def small_formula():
    x, y = workloads.logistic(100, 2)
    data = pd.DataFrame({"y": y, "a": x[:, 0], "b": x[:, 1]})
    peers = {"statsmodels": lambda: smf.logit("y ~ a + b", data).fit(disp=0).params}
    ours = partial(surefit.fit, "y ~ a + b", data, family="binomial")
    return Contest(ours, peers, peers["statsmodels"], calls=100)


CONTESTS = {
    "ols": ols,
    "logistic": partial(logistic, target=10, everyone=True),
    "sorted": partial(logistic, target=6, change=by_response),
    "claims": claims,
    "wide": partial(logistic, 100_000, 1_000, 2.5, everyone=True),
    "small": small,
    "small_formula": small_formula,
    "columns_5": partial(logistic, columns=5),
    "columns_20": partial(logistic, columns=20),
    "columns_200": partial(logistic, 250_000, 200),
    "fortran": partial(logistic, change=lambda x, y: (np.asfortranarray(x), y)),
    "float32": partial(logistic, change=lambda x, y: (x.astype(np.float32), y)),
    "frame": frame,
    "sparse": partial(logistic, 500_000, 200, 3, change=thinned),
    "multinomial": multinomial,
    "probit": probit,
    "gamma": gamma,
    "levels_5000": partial(claims, 1, levels=(5000,), even=True),
    "ols_again": partial(ols, rows=1_500_000, columns=35, seed=7),
    "logistic_again": partial(logistic, 1_500_000, 35, 10, seed=7),
    "claims_again": partial(claims, rows=700_000, levels=(8, 30, 60, 200, 300), seed=7),
    "sparse_again": partial(logistic, 300_000, 400, 3, change=thinned, seed=7),
    "multinomial_again": partial(multinomial, rows=200_000, columns=20, classes=4, seed=7),
}
