"""The role of k: a few neighbours follow the noise, and many flatten the curve."""

import matplotlib.pyplot as plt
import numpy as np

import lissom

random = np.random.default_rng(1)
x = random.uniform(size=200)
y = np.sin(7 * x) + random.normal(scale=0.35, size=200)
grid = np.linspace(0, 1, 1000)
chosen = lissom.knn(x, y, k=range(1, 81))

figure, panels = plt.subplots(1, 4, figsize=(11.5, 3), layout="constrained")
for axes, fit in zip(panels, (lissom.knn(x, y, k=1), chosen, lissom.knn(x, y, k=80)), strict=False):
    axes.plot(x, y, ".", color="grey", alpha=0.5, ms=4)
    axes.plot(grid, np.sin(7 * grid), "k--", linewidth=1, label="truth")
    axes.plot(grid, fit.predict(grid), linewidth=1.3, label="fit")
    axes.set(xlabel="x", title=f"k = {fit.k}" + " (chosen)" * (fit is chosen))
panels[0].legend()
panels[3].plot(chosen.scores["k"], chosen.scores["score"])
panels[3].plot(chosen.k, chosen.scores["score"].min(), "o")
panels[3].set(xlabel="k", xscale="log", title="Leave-one-out error")
figure.savefig("knn.png", dpi=80)
