"""How often intervals cover the truth and null terms look significant, beside mgcv.

    python -m benchmarks.coverage [replicates]

The model is the four-term example of Gu and Wahba (1991), whose last term is zero.
"""

import sys
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.special import expit

import lissom
from benchmarks.harness import run_r

FORMULA = "y ~ s(x0) + s(x1) + s(x2, k=20) + s(x3)"
ROWS = 400
GRID = np.linspace(0.01, 0.99, 50)
CURVES = {
    "x0": lambda x: 2 * np.sin(np.pi * x),
    "x1": lambda x: np.exp(2 * x),
    "x2": lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10,
}
# The linear predictor is intercept + factor times the sum of the curves.
SIGNALS = {"gaussian": (0.0, 1.0), "binomial": (-2.6, 0.33), "poisson": (0.0, 0.15)}
MEASURES = {
    "mean": "Intervals for the linear predictor",
    "terms": "Intervals for the terms",
    "corrected": "The same, corrected",
    "bands": "Simultaneous bands",
    "null": "Null term has p < 0.05",
}

MGCV = """
suppressMessages(library(mgcv)); set.seed(0)
grid <- data.frame(x0 = g$x, x1 = g$x, x2 = g$x, x3 = g$x)
one <- function(own) {
  fit <- gam(as.formula(FORMULA), data = own, family = FAMILY, method = "REML")
  critical <- if (FAMILY == "gaussian") qt(0.975, fit$df.residual) else qnorm(0.975)
  at <- predict(fit, se.fit = TRUE); X <- predict(fit, grid, type = "lpmatrix")
  errors <- t(rmvn(2000, 0 * coef(fit), fit$Vc))
  each <- sapply(1:3, function(j) {
    columns <- fit$smooth[[j]]$first.para:fit$smooth[[j]]$last.para; B <- X[, columns]
    miss <- abs(B %*% coef(fit)[columns] - (g[[j + 1]] - mean(own[[paste0("f", j - 1)]])))
    se <- function(V) sqrt(rowSums(B %*% V[columns, columns] * B))
    band <- quantile(apply(abs(B %*% errors[columns, ]) / se(fit$Vc), 2, max), 0.95)
    c(mean(miss <= critical * se(fit$Vp)), mean(miss <= critical * se(fit$Vc)),
      all(miss <= band * se(fit$Vc)))
  })
  c(mean(abs(at$fit - own$eta) <= critical * at$se.fit), rowMeans(each),
    summary(fit)$s.table[4, 4] < 0.05)
}
rowMeans(sapply(split(d, d$replicate), one))
"""


def simulate(family, replicate):
    """The data, with each true curve as `f0`, `f1`, `f2` and the linear predictor as `eta`."""
    random = np.random.default_rng([list(SIGNALS).index(family), replicate])
    data = {f"x{j}": random.uniform(size=ROWS) for j in range(4)}
    intercept, factor = SIGNALS[family]
    curves = {f"f{name[1]}": factor * curve(data[name]) for name, curve in CURVES.items()}
    eta = intercept + sum(curves.values())
    if family == "gaussian":
        y = random.normal(eta, 2)
    else:
        y = random.binomial(1, expit(eta)) if family == "binomial" else random.poisson(np.exp(eta))
    return pd.DataFrame(data | curves | {"eta": eta, "y": y, "replicate": replicate})


def covered(table, truth):
    return ((table["lower"] <= truth) & (truth <= table["upper"])).to_numpy()


def our_rates(family, replicates):
    found = defaultdict(list)
    for replicate in range(replicates):
        data = simulate(family, replicate)
        fit = lissom.gam(FORMULA, data, family=family)
        found["mean"].append(covered(fit.interval(data, scale="link"), data["eta"]).mean())
        found["null"].append(fit.summary().tables["smooths"]["p_value"][3] < 0.05)
        for name, curve in CURVES.items():
            truth = SIGNALS[family][1] * curve(GRID) - data[f"f{name[1]}"].mean()
            found["terms"].append(covered(fit.effect(name, GRID), truth).mean())
            found["corrected"].append(covered(fit.effect(name, GRID, corrected=True), truth).mean())
            found["bands"].append(covered(fit.effect(name, GRID, kind="simultaneous"), truth).all())
    return {measure: float(np.mean(found[measure])) for measure in MEASURES}


def mgcv_rates(family, replicates):
    data = pd.concat([simulate(family, replicate) for replicate in range(replicates)])
    grid = {"x": GRID} | {name: SIGNALS[family][1] * f(GRID) for name, f in CURVES.items()}
    rates = run_r(f'FORMULA <- "{FORMULA}"; FAMILY <- "{family}"\n{MGCV}', d=data, g=grid)
    return dict(zip(MEASURES, rates, strict=True))


def main(replicates=500):
    print("| Family | " + " | ".join(MEASURES.values()) + " |\n" + "|---" * 6 + "|")
    for family in SIGNALS:
        ours, theirs = our_rates(family, replicates), mgcv_rates(family, replicates)
        cells = [f"{ours[measure]:.1%} ({theirs[measure]:.1%})" for measure in MEASURES]
        print(f"| {family} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
