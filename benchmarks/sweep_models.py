"""The sweep's subjects that need data of their own: groups, series, lifetimes, lags and maps."""

import numpy as np
import pandas as pd
import polars as pl
from scipy.signal import lfilter
from scipy.special import expit

import lissom
from benchmarks.suites.structured import grid_neighbours
from benchmarks.sweep_subjects import R_MODEL, R_PREDICT, Subject, additive
from lissom import sklearn as adapters

LAGS = 8
NEAR = {"near": grid_neighbours(5, 6)}


def clustered(n):
    """Pupils of uneven numbers of rows, crossed with raters; effects have heavy tails."""
    random, pupils, raters = np.random.default_rng([1, n]), n // 10, round(n**0.4)
    pupil = random.choice(pupils, n, p=random.dirichlet(np.full(pupils, 2)))
    rater, x = random.integers(raters, size=n), random.laplace(size=n)
    level, slope = random.standard_t(6, (2, pupils))[:, pupil]
    f = np.tanh(x) + 0.8 * level + 0.4 * slope * x + random.normal(0, 0.5, raters)[rater]
    responses = {"y": f + random.logistic(0, 0.5, n), "event": random.binomial(1, expit(f))}
    return pd.DataFrame({"x": x, "pupil": [f"p{j}" for j in pupil], "rater": rater, **responses})


def panels(n):
    """Series of 20 rows at uneven times."""
    random, shape = np.random.default_rng([2, n]), (-(-n // 20), 20)
    x, t = random.weibull(1.5, n), random.gamma(4, 0.25, shape).cumsum(axis=1).ravel()[:n]
    noise = lfilter([0.5], [1, -0.7], random.normal(size=shape)).ravel()[:n]
    return pd.DataFrame({"y": np.sin(2 * x) + noise, "x": x, "t": t, "site": np.arange(n) // 20})


def lifetimes(n):
    random = np.random.default_rng([3, n])
    age, dose, arm = random.triangular(20, 65, 90, n), random.wald(1, 2, n), random.random(n) < 0.4
    death = random.weibull(1.4, n) * np.exp(0.4 * arm + np.tanh(dose) - (age / 60) ** 2)
    leaving = random.uniform(0, 2, n)
    ends = {"days": np.ceil(365 * np.minimum(death, leaving)), "died": 1 * (death < leaving)}
    return pd.DataFrame({"age": age, "dose": dose, "arm": np.where(arm, "new", "usual"), **ends})


def lagged(n):
    """The matrix `X` is also there column by column, for R."""
    random = np.random.default_rng([4, n])
    x = np.lib.stride_tricks.sliding_window_view(random.gumbel(size=n + LAGS - 1), LAGS).copy()
    lag = np.tile(np.arange(LAGS, dtype=float), (n, 1))
    y = (np.exp(-lag / 3) * np.tanh(x)).sum(axis=1) + random.normal(size=n)
    return pl.DataFrame({"y": y, "X": x, "lag": lag, **{f"x{j}": x[:, j] for j in range(LAGS)}})


def surveyed(n):
    """Places on a grid of regions, with a response for each family."""
    random = np.random.default_rng([5, n])
    region, x = random.permutation(n) % 30, random.rayleigh(size=n)
    east, north = region % 6 + random.random(n), region // 6 + random.random(n)
    f = np.sin(east) * np.cos(north / 2) + np.cos(2 * x)
    count = random.poisson(np.exp(1 + f / 2)) * (random.random(n) < 0.75)
    responses = {"y": f + random.gumbel(0, 0.5, n), "count": count}
    kind = random.choice(["farm", "marsh", "wood"], n, p=[0.5, 0.2, 0.3])
    return pd.DataFrame(dict(x=x, east=east, north=north, region=region, kind=kind, **responses))


def policies(n):
    """A raw table, with gaps, text and a column of noise."""
    random = np.random.default_rng([6, n])
    age, value = np.round(18 + 60 * random.beta(2, 3, n)), random.lognormal(9, 0.8, n)
    area = random.choice(list("abcdefgh"), n, p=np.arange(1, 9) / 36)
    f = np.exp((18 - age) / 10) + np.log(value / 8e3) * (0.3 + 0.4 * (area > "e"))
    data = pd.DataFrame({"age": age, "value": value, "area": area, "noise": random.pareto(3, n)})
    data["gappy"] = data.value.mask(random.random(n) < 0.05)
    return data.assign(y=f + random.normal(0, 0.5, n), claims=random.poisson(np.exp(f - 1)))


def boosted(data, x):
    from interpret.glassbox import ExplainableBoostingRegressor

    return ExplainableBoostingRegressor(n_jobs=2).fit(x, data.y)


def mixed(name, formula, call, **more):
    uses = {
        "variance_components": lambda fit, _: fit.variance_components(),
        "random_effects": lambda fit, _: fit.random_effects(),
    }
    theirs = R_PREDICT | {"summary": R_MODEL["summary"], "random_effects": "lme4::ranef(m)"}
    return additive(name, formula, ("x", "pupil", "rater"), data=clustered, uses=uses,
                    peer=call.format(formula), peer_name="lme4", peer_uses=theirs,
                    peer_up_to=20_000, **more)  # fmt: skip


def correlated(name, correlation, **more):
    """`gamm` fits the same model, and is too slow for more rows."""
    peer = f"gamm(y ~ s(x), data = d, correlation = {correlation}, method = 'REML')$gam"
    return additive(name, "y ~ s(x)", ("x", "t", "site"), data=panels, peer=peer, peer_up_to=200,
                    arguments={"correlation": correlation}, **more)  # fmt: skip


def on_survey(name, formula, family="gaussian", **more):
    columns = ("x", "east", "north", "region", "kind")
    return additive(name, formula, columns, family, data=surveyed, **more)


LMER = "lme4::lmer({}, d, control = lme4::lmerControl(calc.derivs = FALSE))"
GLMER = "lme4::glmer({}, d, binomial, nAGQ = 0, control = lme4::glmerControl(calc.derivs = FALSE))"
SLOPES = "y ~ ns(x, 3) + (1 + x | pupil)"
AR1 = "corAR1(form = ~ 1 | site)"
HAZARD = "s(age) + s(dose) + arm"
MAP = "y ~ s(x) + s(region, bs='mrf', xt=list(nb=near))"
R_MAP = """d$region <- factor(d$region); touch <- as.matrix(dist(expand.grid(1:6, 1:5))) == 1
    near <- setNames(lapply(1:30, function(r) unname(which(touch[r, ]))), 0:29)"""
R_LAGS = f"""d$X <- as.matrix(d[paste0('x', 1:{LAGS} - 1)]); d$lag <- col(d$X) - 1"""
RATED = "claims ~ s(age) + s(log(value)) + area"
RAW = ("age", "gappy", "area", "noise")
TABLES = {
    "anova": lambda fit, _: lissom.anova(fit),
    "drop1": lambda fit, _: lissom.drop1(fit),
    "contributions": lambda fit, data: fit.contributions(data),
    "importance": lambda fit, _: fit.importance(),
    "residuals_of": lambda fit, _: fit.residuals_of("pearson"),
    "conditional": lambda fit, _: fit.conditional("age", "area"),
    "average": lambda fit, data: fit.average(data, by="area"),
    "average_slope": lambda fit, data: fit.average_slope("age", data),
    "average_contrast": lambda fit, data: fit.average_contrast("area", "g", "h", data),
    "rating_tables": lambda fit, _: fit.rating_tables(),
    "score": lambda fit, data: fit.score(data),
}
EXPORTS = {
    "to_sql": lambda fit, _: fit.to_sql(),
    "to_onnx": lambda fit, _: fit.to_onnx("fit.onnx"),
}
MODELS = [
    mixed("random slopes", SLOPES, LMER, command=("fit", SLOPES),
          estimator=lambda: adapters.GAMRegressor(SLOPES)),
    mixed("crossed effects", "y ~ x + (1 | pupil) + (1 | rater)", LMER),
    mixed("binomial, crossed effects", "event ~ x + (1 | pupil) + (1 | rater)", GLMER,
          family="binomial", arguments={"method": "ML"}),
    correlated("corAR1", AR1, command=("fit", "y ~ s(x)", "--correlation", AR1),
               estimator=lambda: adapters.GAMRegressor("y ~ s(x)", correlation=AR1)),
    correlated("corCAR1", "corCAR1(form = ~ t | site)"),
    additive("Cox", f"Surv(days, died) ~ {HAZARD}", ("age", "dose", "arm"), "cox", data=lifetimes,
             peer=f"gam(days ~ {HAZARD}, cox.ph, d, weights = died)", peer_up_to=200,
             uses={"survival": lambda fit, data: fit.survival(data, [90, 365])},
             command=("fit", f"Surv(days, died) ~ {HAZARD}", "--keep-points")),
    additive("distributed lags", "y ~ te(X, lag, k=c(6, 4))", ("X", "lag"), data=lagged,
             prepare=R_LAGS, command=("fit", "y ~ te(X, lag, k=c(6, 4))")),
    on_survey("mrf", MAP, arguments={"env": NEAR}, prepare=R_MAP,
              estimator=lambda: adapters.GAMRegressor(MAP, env=NEAR)),
    on_survey("t2", "y ~ t2(east, north) + s(x)"),
    on_survey("gp", "y ~ s(east, north, bs='gp', k=30)", peer_up_to=200),
    on_survey("ad", "y ~ s(x, bs='ad', k=20)"),
    on_survey("sz", "y ~ s(x) + s(kind, x, bs='sz')"),
    on_survey("k='auto'", "y ~ s(x, k='auto') + s(east, k='auto')", peer=None),
    on_survey("ziP", "count ~ s(x) + s(east)", "ziP", peer_up_to=200),
    on_survey("quasi", "count ~ s(x) + s(east)", "quasi(link='log', variance='mu')"),
    on_survey("gumbls", ["y ~ s(x) + s(east)", "~ kind"], "gumbls", peer_up_to=200),
    additive("tables and export", RATED, ("age", "value", "area"), "poisson", data=policies,
             uses=TABLES | EXPORTS, command=("fit", RATED, "--family", "poisson"),
             peer_uses={"anova": "anova(m)", "contributions": "predict(m, d, type = 'terms')",
                        "residuals_of": "residuals(m, 'pearson')"},
             then=[("table", "rating"), ("export",), ("score", "DATA"), ("average", "DATA")]),
    Subject("auto", lambda data, x: lissom.auto(x.assign(y=data.y), "y"), RAW, boosted, "EBM", 200,
            data=policies, uses=EXPORTS, estimator=adapters.AutoGAMRegressor,
            command=("auto", "--y", "y")),
]  # fmt: skip
