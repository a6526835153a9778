"""Faster products with a dense matrix that is nearly all zeros."""

from typing import Any

import numpy as np

from lissom.records import Array


def thinned(matrix: Array) -> Any:
    """Sparse if it is large and nearly all zeros, as a matrix with a block for each term is."""
    if matrix.size < 20_000 or np.count_nonzero(present := matrix != 0) > matrix.size / 20:
        return matrix
    from scipy.sparse import csr_array

    rows, columns = np.divmod(np.flatnonzero(present), matrix.shape[1])
    starts = rows.searchsorted(np.arange(len(matrix) + 1))
    return csr_array((matrix[rows, columns], columns, starts), matrix.shape)
