"""Cross-validation of a polynomial's degree, a lasso path over hinges, and the two fits."""

import matplotlib.pyplot as plt
import numpy as np

import lissom

wage = lissom.datasets.wage()
tuning = lissom.tune("wage ~ poly(age, {d})", wage, d=range(1, 9))
lasso = lissom.lasso("wage ~ tpower(age, knots=seq(25, 70, 5), degree=1)", wage)

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.5), layout="constrained")
left.plot(tuning.scores["d"], tuning.scores["score"], "o-")
left.set(xlabel="Degree", ylabel="Cross-validated mean squared error")
path = lasso.path.set_index("alpha").drop(columns="(Intercept)")
middle.semilogx(path.index, path.to_numpy())
middle.axvline(lasso.alpha, color="gray", linestyle="--")
middle.set(xlabel="alpha", ylabel="Coefficient of each hinge")
ages = {"age": np.linspace(18, 80, 200)}
right.plot(wage["age"], wage["wage"], ".", color="gray", alpha=0.15)
right.plot(ages["age"], tuning.best.predict(ages), label=f"Degree {tuning.best_values['d']}")
right.plot(ages["age"], lasso.predict(ages), label=f"Lasso, {len(lasso.selected)} hinges")
right.set(xlabel="age", ylabel="wage", ylim=(20, 200))
right.legend()
figure.savefig("selection.png", dpi=80)
