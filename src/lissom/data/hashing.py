"""Hashes of numbers, by which rows can be chosen at random and yet in any order alike."""

from collections.abc import Iterable

import numpy as np

from lissom.records import Array

_ODD = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], dtype=np.uint64)


def hashed(values: Array) -> Array:
    """Different doubles get different hashes."""
    hashes = values.view(np.uint64) * _ODD[0]
    hashes ^= hashes >> np.uint64(32)
    hashes *= _ODD[1]
    return hashes


def joint_hashes(columns: Iterable[Array]) -> Array:
    """Each row's hash, from those of its values. The first column is overwritten."""
    remaining = iter(columns)
    total = next(remaining)
    for hashes in remaining:
        total *= _ODD[2]
        total += hashes
    return total
