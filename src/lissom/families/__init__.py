"""Likelihoods for additive models."""
