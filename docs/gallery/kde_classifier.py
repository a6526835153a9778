"""Decision regions for three interleaved classes."""

import numpy as np

import lissom

random = np.random.default_rng(0)
arm, radius = random.integers(3, size=600), random.uniform(0.3, 3, 600)
angle = 2 * np.pi * arm / 3 + radius + random.normal(0, 0.25, 600)
spiral = {"east": radius * np.cos(angle), "north": radius * np.sin(angle), "arm": arm}

figure = lissom.kde_classifier(spiral, "arm").plot()
figure.savefig("kde_classifier.png", dpi=80)
