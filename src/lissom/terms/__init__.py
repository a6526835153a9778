"""Columns tied to bases: the variables, terms and linear predictors of a model."""
