"""Wage against age: the spline that REML chooses, a rougher one, and the criterion."""

import matplotlib.pyplot as plt
import numpy as np

import lissom

wage = lissom.datasets.wage()
fit = lissom.smoothing_spline(wage["age"], wage["wage"])
rough = lissom.smoothing_spline(wage["age"], wage["wage"], df=16)
ages = np.linspace(18, 80, 200)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
left.plot(wage["age"], wage["wage"], ".", color="grey", alpha=0.2, ms=3)
for kind in ("simultaneous", "confidence"):
    band = fit.interval(ages, kind=kind)
    left.fill_between(ages, band["lower"], band["upper"], color="C0", alpha=0.25, linewidth=0)
left.plot(ages, fit.predict(ages), label=f"REML, df = {fit.edf:.1f}")
left.plot(ages, rough.predict(ages), "C3", linewidth=1, label="df = 16")
left.set(xlabel="age", ylabel="wage", ylim=(20, 200), title="Pointwise and simultaneous bands")
left.legend(loc="upper left")

for method in ("GCV", "LOO"):
    path = fit.criterion(method).query("3 < df < 30")
    right.plot(path["df"], path["score"], label=method)
right.set(xlabel="Degrees of freedom", ylabel="score", title="Cross-validation")
right.legend()
figure.savefig("smoothing_spline.png", dpi=80)
