"""The smoother matrix of a spline is nearly banded, and its rows are kernels."""

import matplotlib.pyplot as plt
import numpy as np

import lissom

x = np.sort(np.random.default_rng(1).beta(1.5, 2, size=120))
fit = lissom.smoothing_spline(x, np.sin(6 * x), df=10)  # at a given df, y does not matter
matrix = fit.smoother_matrix()

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.5), layout="constrained")
left.imshow(matrix, cmap="RdBu_r", vmin=-0.15, vmax=0.15)
left.set(title="Smoother matrix, df = 10", xlabel="column", ylabel="row")
for row in (5, 50, 100, 117):
    middle.plot(x, matrix[row], ".-", ms=3, linewidth=1, label=f"row {row}")
middle.set(title="Equivalent kernels", xlabel="x", ylabel="weight")
middle.legend()
for df in (5, 10):
    eigenvalues = lissom.smoothing_spline(x, np.sin(6 * x), df=df).eigenvalues()
    right.plot(np.arange(1, 26), eigenvalues[:25], "o-", ms=4, label=f"df = {df}")
right.set(title="Eigenvalues", xlabel="order")
right.legend()
figure.savefig("smoother_matrix.png", dpi=80)
