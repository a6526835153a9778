"""The hash of 64 bits, for NumPy's arrays and for kernels alike. This does not import Numba."""

import numpy as np

from lissom.records import Array

TOP = np.uint64(2**64 - 1)
ODD = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], dtype=np.uint64)


def mixed(bits: Array, first: np.uint64 = ODD[0], second: np.uint64 = ODD[1]) -> Array:
    """Each step can be undone, so different bits stay different."""
    hashes = bits * first
    hashes ^= hashes >> np.uint64(32)
    hashes *= second
    return hashes


def joined(total: Array, hashes: Array) -> Array:
    """A row's hash, with that of one more value. An array `total` is overwritten."""
    total *= ODD[2]
    total += hashes
    return total


def unmixed(hashes: Array) -> Array:
    return mixed(hashes, *(np.uint64(pow(int(odd), -1, 2**64)) for odd in ODD[1::-1]))
