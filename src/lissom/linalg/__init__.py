"""Factorisations and structured matrices."""
