"""Runs of equal values in a sorted array."""

import numpy as np

from lissom.records import Array


def firsts(ordered: Array) -> Array:
    """Which values differ from the one before."""
    is_first = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    return is_first
