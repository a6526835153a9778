"""Wage against age, and the chance of a high wage, on a polynomial, on steps and on a spline."""

import matplotlib.pyplot as plt
import numpy as np

import lissom

wage = lissom.datasets.wage()
ages = {"age": np.linspace(18, 80, 400)}
figure, axes = plt.subplots(
    2, 3, figsize=(10, 5.4), sharex=True, sharey="row", layout="constrained"
)
for term, column in zip(["poly(age, 4)", "cut(age, 4)", "ns(age, 4)"], axes.T, strict=True):
    column[0].plot(wage["age"], wage["wage"], ".", color="gray", ms=2, alpha=0.4)
    column[0].set_title(term)
    for response, panel in zip(["wage", "I(wage > 250)"], column, strict=True):
        band = lissom.gam(f"{response} ~ {term}", wage).interval(ages)
        panel.plot(ages["age"], band["fit"])
        panel.fill_between(ages["age"], band["lower"], band["upper"], alpha=0.25)
axes[0, 0].set_ylabel("wage")
axes[1, 0].set(ylabel="P(wage > 250)", ylim=(0, 0.2))
figure.supxlabel("age")
figure.savefig("wage_bases.png", dpi=80)
