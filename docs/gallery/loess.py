"""A local regression explained at one point: its neighbours, their weights and their line."""

import numpy as np

import lissom

random = np.random.default_rng(3)
x = random.uniform(size=120)
y = np.sin(5 * x + 0.6) + random.normal(scale=0.25, size=120)
figure = lissom.loess(x, y, span=0.35, degree=1).plot_neighborhood(0.4)
figure.savefig("loess.png", dpi=80)
