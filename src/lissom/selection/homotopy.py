"""The lasso's whole path, which is linear between kinks (Osborne, Presnell and Turlach 2000)."""

import numpy as np

from lissom.records import Array

_DEPENDENT = 1e-10  # a share of a column's squared length
_KINKS_PER_COLUMN = 4


def lasso_path(gram: Array, pull: Array, strengths: Array) -> Array:
    """A row of slopes b that minimise b'Gb / 2 - pull'b + l1 ‖b‖₁, for each of some falling l1.

    Rounding builds up, and a path with very many kinks is cut short, so check the rows.

    Between kinks, `line[0] - l1 * line[1]` holds the slope of each active column and the force on
    each other. A kink sweeps the Gram matrix (Goodnight 1979); that is kept as a sum of outer
    products, as only one of its columns is needed at a time.
    """
    size, most = len(pull), _KINKS_PER_COLUMN * len(pull)
    path, done, wanted = np.zeros((len(strengths), size)), 0, [*strengths.tolist(), -1.0]
    line, signs = np.array([pull, np.zeros(size)]), np.zeros(size)
    spanned: list[int] = []  # by the active columns, so they cannot enter
    level, rate = line
    sweeps, pivots, count = np.empty((most, size)), np.empty(most), 0
    with np.errstate(divide="ignore", invalid="ignore"):
        while done < len(strengths) and count < most:
            # What the sign lacks of the one at l1 = 0 is 0 if a slope never turns, or 2 if it does.
            lack = np.sign(level) - signs
            kinks = np.fmax(level / (rate + lack * (signs == 0)) * (lack != 0), 0.0)
            if spanned:
                kinks[spanned] = 0.0
            j, first = int(kinks.argmax()), done
            while wanted[done] >= kinks[j]:
                done += 1
            if done > first:
                path[first:done] = np.where(signs, level - strengths[first:done, None] * rate, 0.0)
            column = gram[j] - (sweeps[:count, j] / pivots[:count]) @ sweeps[:count]
            if sign := signs[j]:
                pivot = column[j] - 2
                step, signs[j], spanned = line[:, j] / pivot, 0.0, []
                own, column[j] = (-step[0], -step[1] - sign), pivot + 1
            elif (pivot := column[j]) > _DEPENDENT * gram[j, j]:
                signs[j] = lack[j]
                rate[j] += lack[j]
                own = step = line[:, j] / pivot
                column[j] = pivot - 1
            else:
                spanned.append(j)
                continue
            line -= step[:, None] * column
            line[:, j] = own
            sweeps[count], pivots[count] = column, pivot
            count += 1
    return path
