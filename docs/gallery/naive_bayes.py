"""What each column adds to the log odds of having no health insurance."""

import lissom

wage = lissom.datasets.wage()
figure = lissom.naive_bayes(wage[["age", "wage", "education"]], wage["health_ins"]).plot()
figure.savefig("naive_bayes.png", dpi=80)
