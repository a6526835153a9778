"""Three classes, and the regions in which each wins the vote."""

import numpy as np

import lissom

random = np.random.default_rng(0)
arm = random.integers(3, size=450)
radius = random.uniform(0.2, 2, 450)
angle = 2 * np.pi * arm / 3 + 1.6 * radius + random.normal(scale=0.4, size=450)
data = {
    "east": radius * np.cos(angle),
    "north": radius * np.sin(angle),
    "arm": np.array(["a", "b", "c"])[arm],
}
figure = lissom.knn(data, "arm").plot()
figure.savefig("knn_classes.png", dpi=80)
