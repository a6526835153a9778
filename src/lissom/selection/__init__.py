"""Choosing among bases and terms."""
