"""Finding columns that others explain, and making ill-conditioned columns safe to square."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from lissom.records import Array

# A share of a column's squared length. Rounding in X'WX is about 1e-14 of it.
_ALIASED = 1e-11
_WORST_CONDITION = 1e4


def _unit_diagonal(gram: Array) -> Array:
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
    return gram / lengths / lengths[:, None]


def independent_columns(gram: Array) -> Array:
    """From X'WX, which columns are not explained by earlier ones. R's `lm` keeps the same."""
    remaining, kept = _unit_diagonal(gram), np.ones(len(gram), dtype=bool)
    first = 0
    while len(remaining):
        factor, failed = lapack.dpotrf(remaining)
        sound = factor.diagonal()[: failed - 1 if failed else None] ** 2 > _ALIASED
        good = len(sound) if sound.all() else int(sound.argmin())
        if good == len(remaining):
            break
        kept[first + good] = False
        rest = remaining[good + 1 :, good + 1 :]
        if good and len(rest):
            leading = lapack.dpotrf(remaining[:good, :good])[0]
            shared = solve_triangular(leading, remaining[:good, good + 1 :], trans="T")
            rest = rest - shared.T @ shared
        remaining, first = rest, first + good + 1
    return kept


def explained_columns(earlier: Array, later: Array) -> Array:
    """Columns of `later` to drop so that the rest are independent of `earlier`.

    They are the last to be picked by a pivoted QR of what `earlier` leaves (Wood 2017, 5.6.3).
    """
    from scipy.linalg import orth, qr

    span = orth(earlier / np.maximum(np.linalg.norm(earlier, axis=0), 1e-300), rcond=1e-10)
    triangle, order = qr(later - span @ (span.T @ later), mode="r", pivoting=True)
    rank = np.count_nonzero(
        np.abs(triangle.diagonal()) > 1e-8 * np.linalg.norm(later, axis=0).max()
    )
    return np.sort(order[rank:])


def whitener(sample: Array) -> Array | None:
    """Upper triangular W that makes sample @ W near orthogonal; None if there is no need.

    Cross products of X W are as accurate as a QR factorisation of X. A column that earlier ones
    explain in the sample is only scaled, and left for `independent_columns` to judge on all rows.
    """
    lengths = np.linalg.norm(sample, axis=0)
    unit = sample / np.where(lengths > 0, lengths, 1)
    kept = np.flatnonzero(lengths > 0)
    while True:
        triangle = np.linalg.qr(unit[:, kept], mode="r")
        weak = np.flatnonzero(np.abs(triangle.diagonal()) < 1e-13)
        if not weak.size:
            break
        kept = np.delete(kept, weak[0])
    kept, triangle = kept[: len(triangle)], triangle[:, : len(triangle)]
    if len(kept) < 2:
        return None
    inverse = solve_triangular(triangle, np.eye(len(kept))) * np.sign(triangle.diagonal())
    if np.linalg.norm(inverse) < _WORST_CONDITION:
        return None
    matrix = np.eye(len(lengths))
    matrix[np.ix_(kept, kept)] = inverse
    return matrix * np.sqrt(len(sample)) / np.where(lengths > 0, lengths, 1)[:, None]
