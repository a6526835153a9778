"""The only Numba code. Import these modules on first use: Numba takes half a second."""
