from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lissom
from tests.selection.cases import R, columns, formula, related, wage


def subsets(terms):
    return [own for size in range(len(terms) + 1) for own in combinations(terms, size)]


@pytest.mark.filterwarnings("ignore:Separation")
@pytest.mark.parametrize("case", R["step"], ids=lambda c: f"{c['family']}-{c['direction']}")
def test_stepwise_matches_r(case):
    fit = lissom.stepwise(
        case["formula"], wage(), case["criterion"], direction=case["direction"], weights="w"
    )
    assert {frozenset(t.split(":")) for t in fit.selected} == {
        frozenset(t.split(":")) for t in case["terms"]
    }
    assert_allclose(fit.deviance, case["deviance"], rtol=1e-7)
    assert_allclose(np.diff(fit.scores.score), np.diff(case["scores"]), atol=1e-4)
    assert_allclose(fit.scores.score.iloc[-1], getattr(fit, case["criterion"]))
    assert_allclose(lissom.gam(fit.formula, wage(), weights="w").fitted, fit.fitted, atol=1e-6)


@pytest.mark.parametrize(
    ("response", "terms"),
    [
        ("y", columns(6)),
        ("y", ["poly(x0, 3)", "x1", "x2", "g", "x2:g", "x1:x2"]),
        ("y", ["x0", "x2", "I(x0 + x2)", "x3", "I(0 * x1)"]),
        ("b", ["x0", "x1", "x2", "g", "x0:x1"]),
        ("y", ["s(x0, k=5)", "s(x1, k=5)", "x2"]),
    ],
)
@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_best_subset_is_the_best_of_all(response, terms, criterion):
    data = related()
    allowed = [own for own in subsets(terms) if {v for t in own for v in t.split(":")} <= set(own)]
    scores = [
        getattr(lissom.gam(formula(response, own), data, **options(response)), criterion)
        for own in allowed
    ]
    fit = lissom.best_subset(formula(response, terms), data, criterion, **options(response))
    assert_allclose([getattr(fit, criterion), fit.scores.score.min()], min(scores), rtol=1e-7)


def options(response):
    return {"family": "binomial"} if response == "b" else {"weights": "w"}


@pytest.mark.parametrize(("seed", "n"), [(0, 40), (1, 40), (2, 300), (3, 9)])
def test_leaps_find_the_best_of_every_size(seed, n):
    data = related(n, 11, seed).assign(y=np.random.default_rng(seed + 9).normal(size=n))
    x, y = data[columns(11)].to_numpy(), data.y.to_numpy()
    x, y, least = x - x.mean(axis=0), y - y.mean(), {}
    for own in map(list, subsets(range(11))):
        left = y - x[:, own] @ np.linalg.lstsq(x[:, own], y)[0]
        least[len(own)] = min(least.get(len(own), np.inf), left @ left)
    table = lissom.best_subset(formula("y", columns(11)), data, "aic").scores
    assert list(table["size"]) == list(range(min(12, n - 1)))
    squares = np.array([least[size] for size in table["size"]])
    expected = n * (np.log(2 * np.pi * squares / n) + 1) + 2 * (table["size"] + 2)
    assert_allclose(table.score, expected, atol=1e-5)


@pytest.mark.parametrize("response", ["y", "b"])
def test_cross_validated_steps_equal_refits(response):
    data, given = related(), options(response)
    fit = lissom.stepwise(
        formula(response, columns(4)), data, "cv", groups="fold", folds="loo", **given
    )
    tuned = lissom.tune(
        f"{response} ~ {{t}}", data, t=" + ".join(fit.selected), groups="fold", folds=4, **given
    )
    assert_allclose(fit.scores.score.iloc[-1], tuned.scores.score[0], rtol=1e-7)
    assert (np.diff(fit.scores.score) < 0).all()


def test_cross_validated_best_subset_searches_within_each_fold():
    data, text = related(), formula("y", columns(5))
    squares = np.zeros(6)
    for k in range(4):
        train, test = data[data.fold != k], data[data.fold == k]
        for size, terms in enumerate(lissom.best_subset(text, train).scores.terms):
            errors = test.y - lissom.gam(f"y ~ {terms or 1}", train).predict(test)
            squares[size] += errors @ errors
    fit = lissom.best_subset(text, data, "cv", groups="fold", folds=4)
    assert_allclose(fit.scores.score, squares / len(data))
    assert len(fit.selected) == squares.argmin()
    simple = lissom.best_subset(text, data, "cv", groups="fold", folds=4, rule="1se")
    limit = (fit.scores.score + fit.scores.se)[squares.argmin()]
    assert len(simple.selected) == np.argmax(fit.scores.score <= limit)


@pytest.mark.parametrize("search", [lissom.stepwise, lissom.best_subset])
@pytest.mark.parametrize(
    "right", ["bs(age, df=8) + year + race", "s(age, by=jobclass, k=5) + year"]
)
def test_single_basis_functions_are_a_least_squares_fit(search, right):
    data = wage()
    whole, fit = lissom.gam(f"wage ~ {right}", data), search(f"wage ~ {right}", data, unit="basis")
    kept = [0, *map(whole.coef_names.index, fit.selected)]
    assert 1 < len(kept) < len(whole.coef)
    x = whole.design(data)[:, kept]
    coef = np.linalg.lstsq(x, data.wage)[0]
    assert_allclose(fit.fitted, x @ coef, rtol=1e-8)
    assert_allclose(fit.coef[fit.coef != 0], coef, rtol=1e-6)
    se = np.sqrt(fit.scale * np.sum(np.linalg.qr(x)[0] ** 2, axis=1))
    assert_allclose(fit.interval(data).se, se, rtol=1e-6)
    assert list(fit.summary().coefficients.term) == ["(Intercept)", *fit.selected]
    assert fit.edf == len(kept)


@pytest.mark.parametrize("search", [lissom.stepwise, lissom.best_subset])
def test_candidates_share_rows_and_dropped_columns_are_not_needed(search):
    data = related()
    data.loc[:19, "x5"] = np.nan
    with pytest.warns(lissom.FitWarning, match="20 of 120") as caught:
        fit = search("y ~ x0 + x2 + x5 + offset(x3 / 16)", data)
    assert (len(caught), fit.selected, fit.n_obs) == (1, ("x0", "x2"), 100)
    assert np.isnan(fit.fitted[:20]).all()
    twin = lissom.gam(fit.formula, data[20:])
    assert_allclose(fit.predict(data[["x0", "x2", "x3"]]), twin.predict(data))


def test_an_exact_fit_takes_the_fewest_terms_and_noise_takes_none():
    data = related().assign(exact=lambda d: 3 * d.x1 - d.x4)
    for search in (lissom.stepwise, lissom.best_subset):
        assert search(formula("exact", columns()), data).selected == ("x1", "x4")
        assert search("w ~ x0 + x1", data).formula == "w ~ 1"
        assert search("y ~ 1", data).selected == ()


def test_without_an_intercept_the_first_factor_stays():
    data = related()
    fit = lissom.stepwise("y ~ 0 + g + x0 + x5", data)
    assert fit.formula == "y ~ 0 + g + x0"
    assert_allclose(fit.fitted, lissom.gam(fit.formula, data).fitted)


def test_more_columns_than_rows_start_from_the_empty_model():
    data = related(30, 40)
    assert lissom.stepwise(formula("y", columns(40)), data, "cv").scores.edf[0] == 1
    with pytest.raises(lissom.DataError, match="forward"):
        lissom.stepwise(formula("y", columns(40)), data, direction="backward")


def test_large_searches_are_refused_with_their_size():
    data = related(400, 120)
    with pytest.raises(lissom.DataError, match=f"{2**50:,} subsets"):
        lissom.best_subset(formula("y", columns(50)), data)
    with pytest.raises(lissom.DataError, match=f"{2**20:,} subsets"):
        lissom.best_subset(formula("b", columns(20)), data, family="binomial")
    with pytest.raises(lissom.DataError, match="14,400 fits"):
        lissom.stepwise(formula("b", columns(120)), data, family="binomial")


@pytest.mark.parametrize(
    "choose",
    [
        lissom.stepwise,
        lissom.best_subset,
        lissom.lasso,
        lissom.ridge,
        lambda text, data: lissom.tune(text + " + poly(x4, {d})", data, d=[1, 2]).best,
    ],
)
def test_no_p_values_after_selection(choose, tmp_path):
    fit = choose("y ~ s(x0, k=5) + x1 + x2", related())
    fit.save(tmp_path / "fit.lissom")
    for each in (fit, lissom.load(tmp_path / "fit.lissom")):
        summary = each.summary()
        assert "x2" in str(summary)
        assert "p_value" not in str(summary) + each._repr_html_() + str(summary.to_dict())
        for name in {"plot_scores", "plot_path"} & set(dir(each)):
            plt.close(getattr(each, name)())


def test_a_random_effect_with_many_levels_is_a_candidate():
    data = related(900).assign(site=np.arange(900) % 300)
    data["y"] += np.random.default_rng(5).normal(scale=2, size=300)[data.site]
    fit = lissom.stepwise("y ~ x0 + w + s(factor(site), bs='re')", data, "aic")
    assert {"x0", "s(factor(site))"} <= set(fit.selected) and fit.model.grouped
    assert_allclose(fit.fitted, lissom.gam(fit.formula, data).fitted, atol=1e-5)
