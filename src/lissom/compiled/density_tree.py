"""The logarithm of a kernel sum in any dimension, by a walk down a tree of boxes."""

import math

import numpy as np

from lissom.compiled.jit import inlined, kernel, summing_kernel
from lissom.records import Array

_NEGLIGIBLE = 21.0  # a box is skipped if it can add only exp(-21) of the sum so far


@inlined
def exp_of_negative(x: float) -> float:
    """exp(x) for x <= 0 as a polynomial to the power 64, which vectorises; libm's does not."""
    t = (x if x > -45.0 else -45.0) * (1 / 64)
    p = 1 / 720 + t * (1 / 5040 + t * (1 / 40320 + t * (1 / 362880)))
    p = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * p)))))
    for _ in range(6):
        p *= p
    return p


@summing_kernel
def _sum_of_exponentials(terms: Array, size: int, top: float) -> float:
    total = 0.0
    for i in range(size):
        total += exp_of_negative(terms[i] - top)
    return total


@inlined
def _ceiling(
    boxes: Array, log_masses: Array, node: int, point: Array, scales: Array, compact: bool
) -> float:
    """The logarithm of the most that a box can add at the point."""
    squares = 0.0
    for axis in range(len(point)):
        gap = max(boxes[node, 0, axis] - point[axis], point[axis] - boxes[node, 1, axis], 0.0)
        gap *= scales[axis]
        if compact and gap > 1:
            return -np.inf
        squares += gap * gap
    return log_masses[node] - 0.5 * squares


@kernel
def tree_log_sums(
    points: Array,
    rows: Array,
    masses: Array,
    scales: Array,
    inner: int,
    outer: int,
    edges: Array,
    boxes: Array,
    log_masses: Array,
    out: Array,
) -> None:
    """log of the sum of mass times the product over axes of shape((point - row) scale).

    `rows` is (d, n). Node k has children 2k and 2k + 1, and leaf j holds edges[j]:edges[j + 1].
    The shape is (1 - |u|^inner)^outer or, where `inner` is 0, Gaussian with `masses` as logarithms.
    """
    leaves = len(edges) - 1
    compact = inner > 0
    terms = np.empty(rows.shape[1] // leaves + 2)
    nodes, ceilings = np.empty(64, np.int64), np.empty(64)
    for i in range(len(points)):
        point = points[i]
        top, total, enough = -np.inf, 0.0, -np.inf  # the sum is exp(top) total
        nodes[0], ceilings[0], waiting = 1, np.inf, 1
        while waiting:
            waiting -= 1
            node, ceiling = nodes[waiting], ceilings[waiting]
            if ceiling == -np.inf or (not compact and ceiling < enough):
                continue
            if node < leaves:
                left = _ceiling(boxes, log_masses, 2 * node, point, scales, compact)
                right = _ceiling(boxes, log_masses, 2 * node + 1, point, scales, compact)
                nearer = 2 * node + (1 if right > left else 0)
                nodes[waiting], ceilings[waiting] = nearer ^ 1, min(left, right)
                nodes[waiting + 1], ceilings[waiting + 1] = nearer, max(left, right)
                waiting += 2
                continue
            first = np.uint64(edges[node - leaves])
            size = np.uint64(edges[node - leaves + 1]) - first
            for j in range(size):
                terms[j] = masses[first + j]
            for axis in range(len(point)):
                at, scale = point[axis], scales[axis]
                if compact:
                    for j in range(size):
                        u = abs(rows[axis, first + j] - at) * scale
                        base = 1 - u * (u if inner > 1 else 1.0) * (u if inner > 2 else 1.0)
                        shape = base if outer > 0 else 1.0
                        shape *= (base if outer > 1 else 1.0) * (base if outer > 2 else 1.0)
                        terms[j] *= shape if u <= 1 else 0.0
                else:
                    for j in range(size):
                        u = (rows[axis, first + j] - at) * scale
                        terms[j] -= 0.5 * u * u
            if compact:
                top = 0.0
                for j in range(size):
                    total += terms[j]
                continue
            if ceiling > top:
                before = top
                for j in range(size):
                    top = max(top, terms[j])
                if top == -np.inf:
                    continue
                total *= math.exp(before - top)
            total += _sum_of_exponentials(terms, size, top)
            enough = top + math.log(total) - _NEGLIGIBLE
        out[i] = top + math.log(total) if total > 0 else -np.inf
