"""Piecewise cubics with ever more continuous derivatives at two knots."""

import matplotlib.pyplot as plt
import numpy as np

import lissom

random = np.random.default_rng(4)
x = random.uniform(0, 6, 50)
data = {"x": x, "y": np.cos(x) + random.normal(scale=0.35, size=50)}
titles = {None: "discontinuous", 0: "continuous", 1: "and its slope", 2: "and its curvature"}
figure, axes = plt.subplots(2, 2, figsize=(7, 5), sharex=True, sharey=True, layout="constrained")
for (continuity, title), panel in zip(titles.items(), axes.flat, strict=True):
    fit = lissom.gam(f"y ~ piecewise(x, knots=c(2, 4), continuity={continuity})", data)
    panel.plot(x, data["y"], "o", color="gray", ms=3)
    for low, high in [(x.min(), 2), (2, 4), (4, x.max())]:
        piece = np.linspace(low, high - 1e-9, 50)
        panel.plot(piece, fit.predict({"x": piece}), color="C0")
    panel.vlines([2, 4], -2, 2, color="gray", linestyle=":")
    panel.set_title(title)
figure.savefig("piecewise.png", dpi=80)
