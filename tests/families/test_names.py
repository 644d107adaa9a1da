"""Families under the names that other programs give them."""

import json

import pytest
from support import VOTERS, run

import surefit

MEANINGS = {
    "bernoulli": ("binomial", "logit"),
    "Logit": ("binomial", "logit"),
    "probit": ("binomial", "probit"),
    'binomial(link = "cloglog")': ("binomial", "cloglog"),
    "OLS": ("gaussian", "identity"),
    "poisson()": ("poisson", "log"),
    "quasi-Poisson": ("quasipoisson", "log"),
    "Gamma": ("gamma", "inverse"),
    "Gamma(log)": ("gamma", "log"),
    "inverse.gaussian": ("inverse_gaussian", "inverse_squared"),
    "NegativeBinomial": ("negative_binomial", "log"),
    "nbreg": ("negative_binomial", "log"),
    "mlogit": ("multinomial", "logit"),
    "oprobit": ("ordinal", "probit"),
}


@pytest.mark.parametrize("name", MEANINGS)
def test_a_name_means_its_family_and_link(name):
    responses = {"binomial": "vote", "multinomial": "party", "ordinal": "ideology"}
    response = responses.get(MEANINGS[name][0], "income")
    found = surefit.fit(f"{response} ~ 1", VOTERS, family=name).to_dict()
    assert (found["family"], found["link"]) == MEANINGS[name]


def test_a_name_that_has_a_link_takes_no_other():
    with pytest.raises(surefit.FormulaError, match='has the probit link.*family="binomial"'):
        surefit.fit("vote ~ age", VOTERS, family="probit", link="logit")


def test_a_flag_knows_its_family_by_any_name():
    done = run("fit", VOTERS, "income ~ age", "--family", "negbin", "--theta", "2", "--json")
    assert json.loads(done.stdout)["theta"] == 2
