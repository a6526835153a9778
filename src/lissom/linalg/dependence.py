"""Finding columns that others explain, and making ill-conditioned columns safe to square."""

from typing import Any

import numpy as np
from scipy.linalg import lapack, qr_delete

from lissom.records import Array

# A share of a column's squared length. Rounding in X'WX is about 1e-14 of it.
ALIASED = 1e-12
_WORST_CONDITION = 1e4


def independent_columns(gram: Array) -> Array:
    """From X'WX, which columns are not explained by earlier ones. R's `lm` keeps the same.

    With X = QR on unit columns, column j of R⁻¹ is the combination of columns up to j that has
    length one. A huge one shows that they are dependent; its last large entry names the culprit.
    """
    kept = gram.diagonal() > 0
    while kept.any():
        order = np.flatnonzero(kept)
        lengths = np.sqrt(gram.diagonal()[order])
        unit = gram[order][:, order] / lengths / lengths[:, None]
        factor, failed = lapack.dpotrf(unit)
        count = failed - 1 if failed else len(order)
        inverse = np.zeros_like(unit)
        inverse[:count, :count] = lapack.dtrtri(factor[:count, :count])[0]
        huge = np.flatnonzero(np.square(inverse).sum(axis=0) * ALIASED > 1)
        for j in range(huge[0] if len(huge) else count, len(order)):
            shared = unit[j, :j] @ inverse[:j, :j]
            combination, left = np.append(-inverse[:j, :j] @ shared, 1), 1 - shared @ shared
            if left > ALIASED * (combination @ combination):
                inverse[: j + 1, j] = combination / np.sqrt(left)
                continue
            culprit = np.flatnonzero(np.abs(combination) > 1e-3 * np.abs(combination).max())[-1]
            kept[order[culprit]], inverse[:, j] = False, 0
            if culprit < j:
                break
        else:
            break
    return kept


def explained_columns(earlier: Array, later: Array) -> Array:
    """Columns of `later` to drop so that the rest are independent of `earlier`.

    They are the last to be picked by a pivoted QR of what `earlier` leaves (Wood 2017, 5.6.3).
    """
    from scipy.linalg import orth, qr

    # Only the columns' lengths and angles matter, and the triangle of a QR factorisation has those.
    both = np.linalg.qr(np.hstack([earlier, later]), mode="r")
    earlier, later = np.split(both, [earlier.shape[1]], axis=1)
    span = orth(earlier / np.maximum(np.linalg.norm(earlier, axis=0), 1e-300), rcond=1e-10)
    # A tensor product's columns often tie, and a slight tilt decides in the place of rounding.
    left = (later - span @ (span.T @ later)) * np.linspace(1, 1 - 1e-7, later.shape[1])
    triangle, order = qr(left, mode="r", pivoting=True)
    rank = np.count_nonzero(
        np.abs(triangle.diagonal()) > 1e-8 * np.linalg.norm(later, axis=0).max()
    )
    return np.sort(order[rank:])


def whitener(sample: Array, eager: bool = False) -> Array | None:
    """Upper triangular W that makes sample @ W near orthogonal; None if there is no need.

    Cross products of X W are as accurate as a QR factorisation of X. A column that earlier ones
    explain in the sample is only scaled, and left for `independent_columns` to judge on all rows.
    `eager` is for columns that cost no more to use whitened.
    """
    lengths = np.linalg.norm(sample, axis=0)
    unit = sample / np.where(lengths > 0, lengths, 1)
    kept = np.flatnonzero(lengths > 0)
    triangle: Any = np.linalg.qr(unit[:, kept], mode="r")
    while (weak := np.flatnonzero(np.abs(triangle.diagonal()) < 1e-13)).size:
        triangle = qr_delete(np.eye(len(triangle)), triangle, weak[0], which="col")[1]
        kept = np.delete(kept, weak[0])
    kept, triangle = kept[: len(triangle)], triangle[: len(kept), : len(triangle)]
    if len(kept) < 2:
        return None
    inverse = lapack.dtrtri(triangle)[0] * np.sign(triangle.diagonal())
    if np.linalg.norm(inverse) < (_WORST_CONDITION**0.5 if eager else _WORST_CONDITION):
        return None
    matrix = np.eye(len(lengths))
    matrix[np.ix_(kept, kept)] = inverse
    return matrix * np.sqrt(len(sample)) / np.where(lengths > 0, lengths, 1)[:, None]
