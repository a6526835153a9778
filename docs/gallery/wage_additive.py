"""The additive model of the Wage data: a panel for each term."""

import lissom

fit = lissom.gam("wage ~ s(age) + s(year, k=5) + education", lissom.datasets.wage())
figure = fit.plot()
figure.savefig("wage_additive.png", dpi=80)
