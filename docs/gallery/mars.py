"""MARS finds a kink, an interaction and a set of levels, and leaves out a useless variable."""

import numpy as np

import lissom

random = np.random.default_rng(2)
x, u, v, useless = random.uniform(size=(4, 2000))
group = random.choice(list("abcd"), 2000)
y = 3 * np.abs(x - 0.3) + 9 * (u - 0.4).clip(0) * (0.7 - v).clip(0) + np.isin(group, ["a", "c"])
data = {"x": x, "u": u, "v": v, "useless": useless, "group": group}
data["y"] = y + random.normal(scale=0.2, size=2000)
figure = lissom.mars("y ~ .", data, degree=2).plot(["x", "group", "u:v"])
figure.savefig("mars.png", dpi=80)
