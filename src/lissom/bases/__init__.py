"""Basis functions on their own: values, derivatives and roughness penalties."""
