"""What the sweep times: each method on inputs that nothing was tuned to, and its peer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import polars as pl
from scipy.special import expit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor

import lissom
from lissom import sklearn as adapters

WIDE = [f"c{j}" for j in range(40)]
R_PREDICT = {"predict": "predict(m, d)"}
R_MODEL = R_PREDICT | {
    "interval": "predict(m, d, se.fit = TRUE)",
    "summary": "capture.output(print(summary(m)))",
}


def messy(n):
    """Skewed, tied and correlated covariates, weights, text factors and missing values."""
    random = np.random.default_rng(n)
    normal = random.normal(size=n)
    data = pd.DataFrame(
        {
            "skewed": random.gamma(0.8, size=n),
            "tied": np.round(40 + 12 * normal),
            "u": 0.6 * normal + 0.8 * random.normal(size=n),
            "v": random.beta(2, 5, n),
            "w": random.uniform(0.2, 3, n),
            "text": np.array([f"site {letter}" for letter in "abcdef"])[random.integers(6, size=n)],
        }
    )
    f = np.cos(2 * np.sqrt(data.skewed)) + np.tanh(normal) + np.sin(2 * data.u) * data.v
    data["gappy"] = data.u.mask(random.uniform(size=n) < 0.03)
    data["y"], data["count"] = f + random.normal(size=n), random.poisson(np.exp(f / 2))
    data["event"] = random.binomial(1, expit(f))
    return data.assign(label=np.array(["no", "yes"])[data.event])


def wide(n):
    columns = np.random.default_rng(0).triangular(0, 0.3, 1, (len(WIDE), n))
    y = messy(n).y.to_numpy() + np.sin(5 * columns[:10]).sum(axis=0)
    return pd.DataFrame({"y": y, **dict(zip(WIDE, columns, strict=True))})


def in_float32(n):
    data = messy(n)
    return data.astype(dict.fromkeys(data.select_dtypes(float), np.float32))


@dataclass(frozen=True)
class Subject:
    """A peer is R code on `d` or a function of the data, that does what `fit` does.

    Where the peer gives more than a fit, `also` gets the same from ours and the covariates.
    Python functions take the table, and its `columns` as a table of their own. `uses` has further
    operations on our fit and the table, and `peer_uses` has R code for some on the peer's fit `m`.
    `prepare` is R code that is not timed. `then` has commands on the model that `command` saves.
    """

    name: str
    fit: Callable
    columns: tuple[str, ...]
    peer: str | Callable | None = None
    peer_name: str = ""
    peer_up_to: float = np.inf
    also: Callable = lambda fit, x: None
    uses: dict[str, Callable] = field(default_factory=dict)
    peer_uses: dict[str, str] = field(default_factory=dict)
    prepare: str = ""
    estimator: Callable | None = None
    target: str | None = "y"
    command: tuple[str, ...] = ()
    then: Sequence[tuple[str, ...]] = ()
    data: Callable = messy
    up_to: float = np.inf


def additive(name, formula, columns, family="gaussian", weights=None, arguments=(), **more):
    """Unless a peer is given, against the faster of `gam`, on few rows, and `bam`."""
    in_r = formula if isinstance(formula, str) else f"list({', '.join(formula)})"
    settings = f"{in_r}, data = d, family = {family}" + (", weights = w" if weights else "")
    peer = (
        f"if (nrow(d) < 1000) gam({settings}, method = 'REML') "
        f"else bam({settings}, discrete = TRUE, nthreads = 2)"
    )

    def fit(data, _):
        return lissom.gam(formula, data, family=family, weights=weights, **dict(arguments))

    against = {"peer": peer, "peer_name": "mgcv", "peer_uses": R_MODEL}
    return Subject(f"gam, {name}", fit, tuple(columns), **against | more)


def smoother(name, columns, target="y", **more):
    function, arguments = getattr(lissom, name.partition(",")[0]), more.pop("arguments", {})

    def fit(data, x):
        return function(x, *([data[target]] if target else []), **arguments)

    return Subject(name, fit, columns, target=target, **more)


def selecting(name, formula, **more):
    function, arguments = getattr(lissom, name), more.pop("arguments", {})
    columns = ("skewed", "tied", "u", "v", "text")
    return Subject(name, lambda data, _: function(formula, data, **arguments), columns, **more)


def predicted(fit, x):
    return fit.predict(x)


def nearest(data, x):
    return KNeighborsRegressor(15, n_jobs=2).fit(x := x.to_numpy(), data.y).predict(x)


def gaussian_bayes(data, x):
    return GaussianNB().fit(x := x.to_numpy(), data.label).predict(x)


NEAREST = {"peer": nearest, "peer_name": "scikit-learn", "also": predicted, "arguments": {"k": 15}}
PLAIN = "y ~ s(skewed) + s(tied) + s(u) + text"
USED = ("skewed", "tied", "u", "text")
FIXED = "y ~ ns(skewed, 4) + poly(tied, 3) + u + v + text"
SUBJECTS = [
    additive("skewed, tied, text", PLAIN, USED, command=("fit", PLAIN),
             estimator=lambda: adapters.GAMRegressor(PLAIN)),
    additive("binomial", PLAIN.replace("y ~", "event ~"), USED, "binomial", target="label",
             estimator=adapters.GAMClassifier),
    additive("weighted Poisson, missing values", "count ~ s(skewed) + s(gappy) + text",
             ("skewed", "gappy", "text"), "poisson", "w"),
    additive("float32", PLAIN, USED, data=in_float32),
    additive("polars", PLAIN, USED, data=lambda n: pl.from_pandas(messy(n))),
    additive("40 smooths", "y ~ " + " + ".join(f"s({c})" for c in WIDE), WIDE, data=wide,
             peer_up_to=20_000),
    additive("by a factor", "y ~ text + s(skewed, by=text) + s(u)", ("skewed", "u", "text")),
    additive("s(u, v)", "y ~ s(u, v) + s(skewed)", ("skewed", "u", "v")),
    additive("te(u, v)", "y ~ te(u, v) + s(skewed)", ("skewed", "u", "v")),
    selecting("gam", FIXED, peer=f"lm({FIXED}, d)", peer_name="`lm`", peer_uses=R_MODEL),
    selecting("mars", "y ~ skewed + tied + u + v + text", estimator=adapters.MARSRegressor,
              peer="earth::earth(y ~ skewed + tied + u + v + text, d)", peer_name="earth",
              peer_up_to=200_000, peer_uses=R_PREDICT),
    selecting("ridge", FIXED),
    selecting("lasso", FIXED),
    selecting("stepwise", FIXED, peer=f"step(lm({FIXED}, d), k = log(nrow(d)), trace = 0)",
              peer_name="`step`"),
    selecting("best_subset", FIXED),
    selecting("tune", "y ~ ns(skewed, {df}) + u", arguments={"df": range(1, 6)}),
    Subject("gam, lo()", lambda d, _: lissom.gam("y ~ lo(skewed) + lo(u) + text", d), USED,
            "{lo <- gam::lo; gam::gam(y ~ lo(skewed) + lo(u) + text, data = d)}",
            "R's gam", 20_000),
    smoother("smoothing_spline", ("skewed",), peer="smooth.spline(d$skewed, d$y)",
             peer_uses={"predict": "predict(m, d$skewed)"},
             peer_name="`smooth.spline`", estimator=adapters.SmoothingSplineRegressor,
             command=("smooth", "--x", "skewed", "--y", "y")),
    smoother("thin_plate", ("u", "v"), estimator=adapters.ThinPlateRegressor, peer_name="fields",
             peer="fields::Tps(cbind(d$u, d$v), d$y, scale.type = 'unscaled')", peer_up_to=200,
             peer_uses={"predict": "predict(m, cbind(d$u, d$v))",
                        "interval": "fields::predictSE(m)"}),
    smoother("loess, one covariate", ("skewed",), arguments={"span": 0.3}, also=predicted,
             peer="loess(y ~ skewed, d, span = 0.3, statistics = 'none')", peer_name="`loess`",
             estimator=lambda: adapters.LoessRegressor(span=0.3)),
    smoother("loess, two covariates", ("u", "v"), arguments={"span": 0.3}, also=predicted,
             peer="loess(y ~ u + v, d, span = 0.3, statistics = 'none')", peer_name="`loess`"),
    smoother("loess, span chosen", ("tied",),
             command=("smooth", "--x", "tied", "--y", "y", "--method", "loess")),
    smoother("kernel_regression", ("skewed",), estimator=adapters.KernelRegressor),
    smoother("knn, one covariate", ("skewed",), **NEAREST,
             estimator=lambda: adapters.KNNRegressor(k=15)),
    smoother("knn, two covariates", ("u", "v"), **NEAREST),
    smoother("kde, one column", ("skewed",), None, peer="density(d$skewed, bw = 'SJ')",
             peer_name="`density`", also=lambda fit, _: fit.grid(512),
             estimator=adapters.KernelDensity,
             command=("density", "--x", "skewed")),
    smoother("kde, two columns", ("u", "v"), None),
    smoother("kde_classifier", ("u", "v"), "label", estimator=adapters.KDEClassifier),
    smoother("naive_bayes", ("skewed", "tied", "u", "v"), "label", peer=gaussian_bayes,
             peer_name="`GaussianNB`", also=predicted, estimator=adapters.NaiveBayesClassifier,
             command=("classify", "--y", "label", "--x", "skewed,tied,u,v")),
    smoother("naive_bayes, Gaussian densities", ("skewed", "tied", "u", "v"), "label",
             arguments={"density": "gaussian"}, peer=gaussian_bayes, peer_name="`GaussianNB`",
             also=predicted),
]  # fmt: skip
