"""Shrinkage against scikit-learn, stepwise selection against R's step, and lo() against R's gam."""

from functools import partial

import numpy as np
import pandas as pd

import lissom
from benchmarks.harness import Row, run_r, timed


def simulated(n_rows, n_columns):
    random = np.random.default_rng(1)
    x = random.normal(size=(n_rows, n_columns)) + 0.7 * random.normal(size=(n_rows, 1))
    table = pd.DataFrame(x, columns=[f"x{j}" for j in range(n_columns)])
    formula = "y ~ " + " + ".join(table)
    signal = np.sin(x[:, 0]) + 0.4 * x[:, 1:3].sum(axis=1)
    return formula, table.assign(y=signal + random.normal(size=n_rows))


def lasso():
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import PredefinedSplit

    for n_rows, n_columns in [(1_000, 20), (2_000, 150), (500_000, 20)]:
        formula, data = simulated(n_rows, n_columns)
        labels, x = np.arange(n_rows) % 10, data.drop(columns="y").to_numpy()
        ours, fit = timed(partial(lissom.lasso, formula, data, groups=labels))
        z = (x - x.mean(axis=0)) / x.std(axis=0)
        peer = LassoCV(alphas=fit.path["alpha"].to_numpy(), cv=PredefinedSplit(labels))
        theirs, _ = timed(partial(peer.fit, z, data["y"]), warm_up=False)
        gap = np.abs(peer.predict(z) - fit.fitted).max()
        work = f"Lasso by 10-fold CV, {n_rows:,} rows, {n_columns} columns"
        yield Row(work, "scikit-learn LassoCV", ours, theirs, 2, accuracy=f"within {gap:.0e}")


def stepwise():
    for n_rows in (1_000, 20_000):
        formula, data = simulated(n_rows, 20)
        ours, fit = timed(partial(lissom.stepwise, formula, data))
        peer = run_r(
            "timed(function() labels(terms(step(lm(y ~ ., d), k = log(nrow(d)), trace = 0))))",
            d=data,
        )
        same = "the same terms" if set(peer["value"]) == set(fit.selected) else "other terms"
        work = f"Stepwise BIC, {n_rows:,} rows, 20 terms"
        yield Row(work, "R step", ours, peer["seconds"], 2, accuracy=same)


def local_terms():
    formula = "y ~ lo(x0) + lo(x1) + x2"
    for n_rows in (1_000, 100_000):
        data = simulated(n_rows, 3)[1]
        ours, fit = timed(partial(lissom.gam, formula, data))
        code = (
            f"suppressMessages(library(gam)); timed(function() deviance(gam({formula}, data = d)))"
        )
        peer = run_r(code, d=data)
        accuracy = f"deviance {fit.deviance / peer['value']:.4f} of R's, which interpolates"
        work = f"Two lo() terms, {n_rows:,} rows"
        yield Row(work, "R gam", ours, peer["seconds"], 2, accuracy=accuracy)


CASES = {"lasso": lasso, "stepwise": stepwise, "local_terms": local_terms}
