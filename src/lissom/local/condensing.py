"""A stretch of a line's sites, replaced by a few stand-ins that give the same sums.

Loads moved to Chebyshev nodes by the weights of interpolation keep the sum of every polynomial of
lower degree than their number, and a kernel's square times a cubic's square is one.
"""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from lissom.records import Array

_NODES = 25
_LONGEST = 8_192


@cache
def _nodes_and_shares() -> tuple[Array, Array]:
    nodes = chebyshev.chebpts1(_NODES)
    return nodes, np.linalg.inv(chebyshev.chebvander(nodes, _NODES - 1))


def condense(x: Array, loads: Array, widest: float) -> list[tuple[Array, Array]]:
    """Rising sites as rising pieces (x, loads), none condensed from more than `widest`.

    No piece spans a large gap: a function may be far larger there than at any site, and its
    rounding errors would then drown the sum.
    """
    nodes, shares = _nodes_and_shares()
    pieces, pending = [], [(0, len(x))]
    while pending:
        start, stop = pending.pop()
        own = x[start:stop]
        if len(own) <= 2 * _NODES:
            pieces.append((own, loads[:, start:stop]))
            continue
        width, cut = own[-1] - own[0], len(own) // 2
        if len(own) <= _LONGEST and width <= widest:
            gaps = np.diff(own)
            cut = int(gaps.argmax()) + 1
            if gaps[cut - 1] < width / 4:
                basis = chebyshev.chebvander(2 * (own - own[0]) / width - 1, _NODES - 1)
                pieces.append(
                    (own[0] + (nodes + 1) * (width / 2), loads[:, start:stop] @ basis @ shares)
                )
                continue
        pending += [(start + cut, stop), (start, start + cut)]
    return pieces
