"""Generalized additive models: `gam` and the fit that it returns."""
