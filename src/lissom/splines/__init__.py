"""Smoothing splines and thin plate splines."""
