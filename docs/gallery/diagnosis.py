"""Quantile residuals show that wages are more skewed than a Gaussian model allows."""

import lissom

fit = lissom.gam("wage ~ s(age, by=jobclass) + jobclass + education", lissom.datasets.wage())
figure = fit.diagnose().plot()
figure.savefig("diagnosis.png", dpi=80)
