"""Kernel densities, and the Bayes classifiers built on them."""
