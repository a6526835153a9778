"""A density of skewed, positive data."""

import lissom

figure = lissom.kde(lissom.datasets.wage()["wage"], bounds=(0, None)).plot()
figure.savefig("kde.png", dpi=80)
