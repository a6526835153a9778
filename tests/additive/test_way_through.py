"""The steps of `gam`, as selection and refits take them."""

import pickle
import threading
from dataclasses import fields, replace
from inspect import signature

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lissom
from lissom.additive.settings import Settings
from lissom.additive.steps import fit_frame

RANDOM = np.random.default_rng(0)
X, Z, W = RANDOM.uniform(size=(3, 200))
DATA = {"x": X, "z": Z, "w": W, "y": np.sin(5 * X) + Z + RANDOM.normal(scale=0.2, size=200)}


def test_the_settings_are_the_keywords_of_gam():
    keywords = {name: own.default for name, own in signature(lissom.gam).parameters.items()}
    del keywords["formula"], keywords["data"]
    needless = dict.fromkeys(("discrete", "nthreads", "control"))
    assert keywords == {each.name: each.default for each in fields(Settings)} | needless


def test_a_fit_keeps_what_a_refit_needs_and_no_more():
    formula, env = "y ~ s(x, k=k) + ns(z, knots=median(z))", {"k": 7, "lock": threading.Lock()}
    options = {"weights": "w", "gamma": 1.4, "rho": 0.2, "env": env}
    fit = lissom.gam(formula, DATA | {"other": X}, **options)
    frame = pickle.loads(pickle.dumps(fit)).frame
    assert frame.settings.env == {"k": 7} and "other" not in frame.table.names
    assert_allclose(fit_frame(frame, type(fit)).coef, fit.coef)
    changed = fit_frame(replace(frame, settings=replace(frame.settings, method="ML")), type(fit))
    assert_allclose(changed.coef, lissom.gam(formula, DATA, method="ML", **options).coef)


def test_tune_reads_env():
    rest, env = {"x": X, "y": DATA["y"]}, {"power": 2, "z": Z}
    found = lissom.tune("y ~ ns(x, {d}) + poly(z, power)", rest, d=[1, 4], folds=3, env=env)
    plain = lissom.tune("y ~ ns(x, {d}) + poly(z, 2)", DATA, d=[1, 4], folds=3)
    assert_allclose(found.scores.score, plain.scores.score)


@pytest.mark.parametrize("name", ["stepwise", "best_subset", "ridge", "lasso"])
def test_selection_reads_env(name):
    select, rest = getattr(lissom, name), {"x": X, "y": DATA["y"]}
    fit = select("y ~ ns(x, df) + z", rest, env={"df": 4, "z": Z})
    assert_allclose(fit.fitted, select("y ~ ns(x, 4) + z", DATA).fitted)
