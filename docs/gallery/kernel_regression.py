"""A local mean is biased at the ends of the data. A local line is not, and has a slope."""

import matplotlib.pyplot as plt
import numpy as np

import lissom

random = np.random.default_rng(2)
x = random.uniform(size=300)
y = np.sin(6 * x) + random.normal(scale=0.2, size=300)
grid = np.linspace(0, 1, 300)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
left.plot(x, y, ".", color="grey", alpha=0.4, ms=4)
left.plot(grid, np.sin(6 * grid), "k--", linewidth=1, label="truth")
for degree, name in enumerate(("Nadaraya-Watson", "local linear")):
    fit = lissom.kernel_regression(x, y, bandwidth=0.06, degree=degree)
    left.plot(grid, fit.predict(grid), label=name)
left.set(xlabel="x", title="Bandwidth 0.06")
left.legend()
right.plot(grid, 6 * np.cos(6 * grid), "k--", linewidth=1)
right.plot(grid, lissom.kernel_regression(x, y, degree=3).derivative(grid), "C2")
right.set(xlabel="x", title="Derivative of a local cubic")
figure.savefig("kernel_regression.png", dpi=80)
