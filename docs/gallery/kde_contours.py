"""A joint density of two columns."""

import lissom

figure = lissom.kde(lissom.datasets.wage()[["age", "wage"]]).plot()
figure.savefig("kde_contours.png", dpi=80)
