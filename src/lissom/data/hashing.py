"""Hashes of numbers, by which rows can be chosen at random and yet in any order alike."""

from collections.abc import Collection, Iterable
from functools import reduce

import numpy as np

from lissom.compiled.mixing import ODD, joined, mixed
from lissom.data.columns import Column
from lissom.data.levels import remembered
from lissom.records import Array


def hashed(values: Array) -> Array:
    """Different doubles get different hashes."""
    return mixed(values.view(np.uint64))


def joint_hashes(columns: Iterable[Array]) -> Array:
    """Each row's hash, from those of its values. The first column is overwritten."""
    return reduce(joined, columns)


@remembered
def _hashed_levels(levels: tuple[str, ...]) -> Array:
    """A hash of each level's text, and a last one for a missing value."""
    import pandas as pd

    hashes = pd.util.hash_array(np.array(levels, dtype=object), categorize=False)
    return np.append(hashes, ODD[2])


def vectors(values: Array) -> list[Array]:
    """A vector, or each column of a matrix, in the one form that kernels are compiled for."""
    each = [np.ascontiguousarray(vector) for vector in np.atleast_2d(values.T)]
    for vector in each:
        vector.flags.writeable = False
    return each


def row_hashes(columns: Collection[Column]) -> Array:
    """A hash of each row of a part of large data."""
    from lissom.compiled.sketching import join_levels, join_numbers

    hashes = np.zeros(len(next(iter(columns))), dtype=np.uint64)
    for column in columns:
        for values in vectors(column.values):
            if column.kind == "factor":
                join_levels(hashes, values, _hashed_levels(column.levels))
            else:
                join_numbers(hashes, values)
    return hashes


def checksum(columns: Collection[Column]) -> int:
    """A sum over the rows, which changes with any value but not with the order of the rows."""
    from lissom.compiled.sketching import mixed_sum

    return int(mixed_sum(row_hashes(columns)))
