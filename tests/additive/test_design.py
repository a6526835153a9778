"""The compiled route, and the grouped one, against plain dense algebra."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lissom
from lissom.additive.estimation import problem as posing
from lissom.data.hashing import hashed, joint_hashes
from lissom.design import layout
from lissom.design.matrix import Design, Runs
from lissom.fitting import solution
from lissom.fitting.likelihood import Likelihood
from lissom.linalg import block_diagonal
from lissom.smooths import SmoothType
from lissom.terms import building

TERMS = [
    "s(x, bs='cr') + s(z, bs='ps') + g",
    "s(hour, bs='cc') + s(x, bs='ps', m=1) + s(z, bs='ps', m=0) + v + flag",
    "0 + te(x, z) + s(v, by=w, bs='cr') + g:v",
    "g + s(x, by=g, bs='cr') + ti(x, v, z, k=3) + s(x, v, k=12)",
    "s(x, bs='ps', m=3) + s(g, bs='re') + s(id, v, bs='re') + s(z)",
    "s(x, id, bs='fs', k=6) + s(z, bs='cr') + w",
]


def full(arrow):
    return arrow.times(np.eye(len(arrow.diagonal())))


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize("n_rows", [7, 1_500])
def test_each_operation_equals_the_dense_result(mixed, terms, n_rows):
    fit = lissom.gam([f"y ~ {terms}", "~ s(v, bs='cr', k=5) + z + g"], mixed, family="gaussian_ls")
    model, random = fit.model, np.random.default_rng(0)
    rows = fit.training_rows.sample().take(slice(n_rows))
    design = model.design(rows.columns, n_rows) @ model.to_coef(np.eye(model.size))
    owner = np.zeros(model.size, dtype=int)
    for placed in model.placed:
        owner[placed.beta] = placed.predictor
    parts = np.array([design * (owner == k) for k in range(2)])
    matrix = model.matrix(compiled=True)
    chunk, beta = matrix.chunk(rows.design), random.normal(size=model.size)
    v, w = random.normal(size=(2, n_rows)), random.normal(size=(2, 2, n_rows))
    w[0, 1] = w[1, 0]

    def check(got, wanted):
        assert_allclose(got, wanted, atol=1e-10 * np.abs(wanted).max())

    check(chunk.times(matrix.raw_vectors(beta)), parts @ beta)
    sums = matrix.zero_gram() | matrix.zero_vector("v")
    chunk.add_transposed_times(v, sums, "v")
    check(matrix.vector(sums, "v"), np.einsum("knp,kn->p", parts, v))
    chunk.add_gram(w, sums)
    pairs = [(a, b) for a in range(2) for b in range(2)]
    check(full(matrix.gram(sums)), sum((parts[a].T * w[a, b]) @ parts[b] for a, b in pairs))
    inverse = fit.solution.inverse
    wanted = np.einsum("anp,bnp->abn", parts @ inverse.full(), parts)
    check(chunk.quadratic(matrix.raw_matrices(inverse.selected())), wanted)


@pytest.mark.parametrize("terms", TERMS[:4])
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("event", "binomial")])
def test_fast_fit_equals_dense_fit_at_fixed_smoothing(mixed, monkeypatch, terms, response, family):
    def fit(most_dense_cells, sp=None):
        monkeypatch.setattr(layout, "_MOST_DENSE_CELLS", most_dense_cells)
        model = lissom.gam(f"{response} ~ {terms}", mixed, family=family, weights="w", sp=sp)
        return model.sp, model.edf, model.interval(mixed, scale="link")

    sp = np.minimum(fit(np.inf)[0], 1e4)
    (_, dense_edf, dense), (_, fast_edf, fast) = fit(np.inf, sp), fit(0, sp)
    assert fast_edf == pytest.approx(dense_edf, abs=1e-8)
    assert_allclose(fast, dense, atol=1e-8, rtol=0)


@pytest.mark.parametrize("term", ["s(id, bs='re')", "s(x, id, bs='fs', k=3)"])
@pytest.mark.parametrize(("response", "method"), [("y", "REML"), ("y", "ML"), ("event", "REML")])
def test_grouped_random_effect_equals_the_ungrouped(mixed, monkeypatch, term, response, method):
    family, formula = (
        "gaussian" if response == "y" else "binomial",
        f"{response} ~ s(z) + g + {term}",
    )
    grouped = lissom.gam(formula, mixed, family=family, method=method)
    monkeypatch.setattr(building, "_MOST_UNGROUPED", 10_000)
    plain = lissom.gam(formula, mixed, family=family, method=method)
    assert grouped.model.grouped and not plain.model.grouped
    assert_allclose(grouped.interval(mixed), plain.interval(mixed), atol=1e-5)
    assert_allclose(grouped.cov, plain.cov, atol=1e-5)
    ours, theirs = grouped.summary().smooths, plain.summary().smooths
    assert_allclose(ours["edf"], theirs["edf"], atol=1e-3)
    assert_allclose(ours["statistic"], theirs["statistic"], rtol=0.02)
    assert_allclose(np.log(ours["p_value"] + 1e-30), np.log(theirs["p_value"] + 1e-30), rtol=0.1)


@pytest.mark.parametrize("term", ["s(id, bs='re')", "s(x, id, bs='fs', k=3)"])
@pytest.mark.parametrize("response", ["y", "event > 0"])
def test_the_average_information_leads_to_the_same_fit(mixed, monkeypatch, term, response):
    formula = f"I({response}) ~ s(z) + g + {term}"
    plain = lissom.gam(formula, mixed)
    monkeypatch.setattr(block_diagonal, "_MOST_ROWS_FOR_PAIRS", 0)
    assert_allclose(lissom.gam(formula, mixed).fitted, plain.fitted, atol=1e-5)


@pytest.mark.parametrize("basis", ["bs='tp'", "bs='cc'", "bs='ps', m=0", "bs='bs', m=c(5, 2)"])
def test_a_large_fit_is_centred_on_all_its_rows(basis):
    random = np.random.default_rng(0)
    x = random.lognormal(0, 0.5, 130_000).round(4)
    fit = lissom.gam(f"y ~ s(x, {basis})", {"x": x, "y": np.sin(x) + random.normal(size=len(x))})
    assert_allclose(fit.design({"x": x})[:, 1:].mean(axis=0), 0, atol=1e-12)


def test_results_do_not_depend_on_the_number_of_threads(monkeypatch):
    random = np.random.default_rng(0)
    data = {"x": random.uniform(size=150_000), "z": random.exponential(size=150_000)}
    data["y"] = random.poisson(np.exp(np.sin(5 * data["x"]) + np.tanh(data["z"])))
    coefficients = []
    for threads in ("1", "3"):
        monkeypatch.setenv("LISSOM_NUM_THREADS", threads)
        coefficients.append(lissom.gam("y ~ s(x) + s(z)", data, family="poisson").coef)
    assert_array_equal(*coefficients)


def test_a_small_fit_in_a_plain_script_warns_and_loads_no_numba():
    script = (
        "import sys, lissom; lissom.gam('y ~ s(x)', {'x': range(50), 'y': [1, 2, 4, 3, None] * 10})"
        ".summary(); assert 'numba' not in sys.modules"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "<string>:1: FitWarning: Dropped 10 of 50" in done.stderr


@pytest.mark.parametrize(
    "n_rows", [40, 300, 900, 30_000]
)  # direct, overlapping and separate tables
def test_products_of_runs_equal_dense_products(n_rows):
    random, widths, size = np.random.default_rng(n_rows), np.array([4, 1, 3, 2, 4]), 83
    runs, dense = Runs.empty(widths, n_rows), np.zeros((n_rows, size))
    for run, width in enumerate(widths):
        runs.starts[run] = 12 * run + random.integers(25, size=n_rows)
        runs.values[run] = random.normal(size=(n_rows, 4)) * (np.arange(4) < width)
        dense[np.arange(n_rows)[:, None], runs.starts[run, :, None] + np.arange(4)] += runs.values[
            run
        ]
    design, w = Design(size, n_rows, None, runs), random.normal(size=n_rows)
    half, whole, vector = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
    v, gradient = random.normal(size=n_rows), np.zeros(size)
    design.add_half_gram(w, half, (v, gradient))
    assert_allclose(gradient, v @ dense, atol=1e-9)
    design.add_cross(design, w, whole)
    design.add_transposed_times(w, vector)
    assert_allclose(half + half.T, dense.T * w @ dense, atol=1e-9)
    assert_allclose(whole, dense.T * w @ dense, atol=1e-9)
    assert_allclose(vector, w @ dense, atol=1e-9)
    for used in (0, 13, 30, size):
        beta = random.normal(size=size) * (np.arange(size) < used)
        assert_allclose(design.times(beta), dense @ beta, atol=1e-12)


def counts_in_groups(n_rows):
    random = np.random.default_rng(0)
    x, group = random.exponential(size=n_rows), random.integers(700, size=n_rows)
    mean = np.exp(np.sin(x) + random.normal(0, 0.3, 700)[group])
    return {"x": x, "group": group, "y": random.poisson(mean), "event": random.poisson(mean) > 1}


@pytest.mark.parametrize(("response", "family"), [("y", "poisson"), ("event", "binomial")])
def test_totals_from_the_last_pass_equal_those_from_a_new_one(monkeypatch, response, family):
    data = counts_in_groups(120_000)
    monkeypatch.setattr(Likelihood, "totals", None)
    near = lissom.gam(f"{response} ~ s(x)", data, family=family)
    monkeypatch.undo()
    monkeypatch.setattr(solution, "_last_pass_serves", lambda *_: False)
    exact = lissom.gam(f"{response} ~ s(x)", data, family=family)
    assert_array_equal(near.coef, exact.coef)
    assert_allclose(near.interval(data)["se"], exact.interval(data)["se"], rtol=2e-3)
    for name in ("deviance", "null_deviance", "log_likelihood"):
        assert getattr(near.solution, name) == pytest.approx(
            getattr(exact.solution, name), abs=1e-6
        )
    assert near.edf == pytest.approx(exact.edf, abs=1e-3)


def test_ordering_the_rows_by_group_changes_nothing(monkeypatch):
    data, formula = counts_in_groups(5_000), "y ~ s(x) + s(factor(group), bs='re')"
    plain = lissom.gam(formula, data, family="poisson")
    monkeypatch.setattr(posing, "_CACHED_SUM_BYTES", 0)
    assert_allclose(lissom.gam(formula, data, family="poisson").fitted, plain.fitted, rtol=1e-8)


@pytest.mark.parametrize("rho", [0, 0.3])
@pytest.mark.parametrize(
    "terms",
    ["s(x, v, k=12) + s(z) + g", "s(x) + ti(x, v) + poly(z, 3)", "te(x, v, by=g) + s(g, bs='re')"],
)
def test_centring_a_surface_in_the_fitting_pass_changes_nothing(mixed, monkeypatch, rho, terms):
    formula = f"y ~ {terms}"
    plain = lissom.gam(formula, mixed, rho=rho)
    monkeypatch.setattr(posing, "_MANY_ROWS", 0)
    assert_allclose(lissom.gam(formula, mixed, rho=rho).coef, plain.coef, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("digits", [0, 1, 8])
def test_a_surface_is_learnt_from_the_distinct_points_of_lowest_hash(monkeypatch, digits):
    points = np.random.default_rng(0).normal(size=(5_000, 2)).round(digits) + 0.0
    distinct = np.unique(points, axis=0)
    wanted = distinct[np.argsort(joint_hashes(map(hashed, distinct.T.copy())))[:100]]
    monkeypatch.setattr(SmoothType, "most_points", lambda *_: 100)
    fit = lissom.gam(
        "y ~ s(a, b, k=8)", {"a": points[:, 0], "b": points[:, 1], "y": points.prod(1)}
    )
    basis = fit.model.placed[1].term.margins[0].basis
    found = np.unique((basis.centres + basis.shift).round(9) + 0.0, axis=0)
    assert_allclose(found, np.unique(wanted, axis=0), atol=1e-8)


def test_one_overflowing_response_among_many_rows_is_refused():
    x = np.linspace(0, 1, 20_000)
    with pytest.raises(lissom.DataError, match="Rescale"):
        lissom.gam("y ~ s(x)", {"x": x, "y": np.where(np.arange(len(x)) == 7, 1e200, x)})


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_a_wide_model_of_mostly_constant_covariates_equals_the_dense_fit(monkeypatch, share):
    random = np.random.default_rng(0)
    x = 1e6 + random.lognormal(size=(14, 900)) * (random.random((14, 900)) < share)
    data = {f"x{j}": np.sort(own) if j == 3 else own for j, own in enumerate(x)}
    data |= {
        "g": random.choice(list("abc"), 900),
        "y": random.random(900) < 0.2 + np.tanh(x[0] - 1e6) / 2,
    }
    formula = "y ~ g + " + " + ".join(f"s(x{j})" for j in range(14))

    def fit(most_dense_cells):
        monkeypatch.setattr(layout, "_MOST_DENSE_CELLS", most_dense_cells)
        model = lissom.gam(formula, data)
        return model, model.interval(data, scale="link")

    (_, dense), (model, fast) = fit(np.inf), fit(0)
    design = model.training_rows.sample().design(model.model.matrix_for(900).layouts[0])
    assert design.dense.shape[1] == 140 and (design.departures is not None) == (share < 0.5)
    assert_allclose((fast["fit"] - dense["fit"]) / dense["se"], 0, atol=1e-3)
    assert_allclose(fast["se"], dense["se"], rtol=1e-3)
