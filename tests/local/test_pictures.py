import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lissom
from tests.local import naive


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_a_neighbourhood_shows_its_rows_and_their_line():
    x, y = naive.curve(100)
    axes = lissom.knn(x, y, k=15, degree=1).plot_neighborhood(0.4).axes[0]
    near = np.argsort(np.abs(x - 0.4))[:15]
    assert_allclose(np.sort(axes.collections[0].get_offsets()[:, 0]), np.sort(x[near]))
    (line,) = (line for line in axes.lines if line.get_label() == "Local polynomial")
    assert_allclose(line.get_ydata(), np.polyval(np.polyfit(x[near], y[near], 1), line.get_xdata()))


def test_a_neighbourhood_in_the_plane():
    axes = lissom.knn(*naive.curve(100, 2), k=15).plot_neighborhood([0.5, 0.5]).axes[0]
    assert len(axes.collections[-1].get_offsets()) == 15


def test_the_score_curve_marks_the_choice():
    fit = lissom.loess(*naive.curve(60))
    curve, choice = fit.plot_scores().axes[0].lines
    assert_allclose(curve.get_ydata(), fit.scores["score"])
    assert choice.get_xdata()[0] == fit.span


@pytest.mark.parametrize("n_columns", [1, 2, 3])
def test_a_classifier_draws_each_class(n_columns):
    x, y = naive.curve(100, n_columns)
    legend = lissom.knn(x, np.where(y > 0.5, "high", "low"), k=9).plot().axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["high", "low"]
