"""Three quantiles of wage by age."""

import matplotlib.pyplot as plt
import numpy as np

import lissom

wage = lissom.datasets.wage()
ages = {"age": np.linspace(18, 80, 100)}
figure, axes = plt.subplots(figsize=(6.4, 4), layout="constrained")
axes.plot(wage["age"], wage["wage"], ".", color="gray", alpha=0.2)
for q in (0.9, 0.5, 0.1):
    table = lissom.gam("wage ~ s(age)", wage, family=lissom.families.Quantile(q)).interval(ages)
    axes.plot(ages["age"], table["fit"], label=f"q = {q}")
    axes.fill_between(ages["age"], table["lower"], table["upper"], alpha=0.25)
axes.set(xlabel="age", ylabel="wage")
axes.legend(frameon=False)
figure.savefig("quantiles.png", dpi=80)
