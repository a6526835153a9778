"""Weighted power sums of local polynomials along one sorted covariate.

A point's window is four site numbers: the sites [0]:[3] are within its radius, and [1]:[2] strictly
so. Those between lie on the edge, and their weight is multiplied by the point's `share`.
Sums are stored a vector at a time, each over the spare lanes of the last, so `sums` needs WIDTH
spare entries at its end.
"""

from typing import Any

import numpy as np

from lissom.compiled.jit import inlined, kernel
from lissom.compiled.lanes import WIDTH, filled, lane, load, store
from lissom.records import Array

# Row 2b marks the lanes whose number has bit b, and row 2b + 1 the others.
_BITS = np.array([[(j >> b & 1) ^ flip for j in range(WIDTH)] for b in range(3) for flip in (0, 1)])
_BITS = _BITS.astype(float)
# Running sums carry an error of about 1e-14 of all the weight that has passed through them.
_LEAST_PIVOT = 1e-6


@inlined
def _powers(t: float, bits: Any) -> Any:
    """1, t, ..., t^7."""
    square = t * t
    low = (bits[0] * t + bits[1]) * (bits[2] * square + bits[3])
    return low * (bits[4] * (square * square) + bits[5])


@inlined
def _bit_lanes() -> Any:
    b = _BITS
    return load(b, 0), load(b, 8), load(b, 16), load(b, 24), load(b, 32), load(b, 40)


@inlined
def compact_shape(u: float, inner: int, outer: int) -> float:
    """(1 - u^inner)^outer for u in [0, 1] and powers up to 3, without a loop."""
    base = 1.0 - u * (u if inner > 1 else 1.0) * (u if inner > 2 else 1.0)
    return (
        (base if outer > 0 else 1.0) * (base if outer > 1 else 1.0) * (base if outer > 2 else 1.0)
    )


@kernel
def nearest_windows(
    x: Array,
    site_of_row: Array,
    starts: Array,
    points: Array,
    k: int,
    stretch: float,
    rounding: float,
    windows: Array,
    radius: Array,
    share: Array,
) -> None:
    """The window of the k nearest rows to each of the rising points."""
    last = np.uintp(starts[-1] - k)
    one, span = np.uintp(1), np.uintp(k)
    row, top = np.uintp(0), last
    while row < top:
        middle = (row + top) >> one
        if x[site_of_row[middle + span]] - points[0] < points[0] - x[site_of_row[middle]]:
            row = middle + one
        else:
            top = middle
    for i in range(len(points)):
        point = points[i]
        while row < last and (
            x[np.uintp(site_of_row[row + span])] - point < point - x[np.uintp(site_of_row[row])]
        ):
            row += one
        low, high = np.uintp(site_of_row[row]), np.uintp(site_of_row[row + span - one])
        reach = stretch * max(point - x[low], x[high] - point)
        slack = rounding * (abs(point) + reach)
        while low > 0 and point - x[low - one] <= reach + slack:
            low -= one
        while high + one < len(x) and x[high + one] - point <= reach + slack:
            high += one
        # One end is on the edge, and which is a coin toss: the first step takes no branch.
        inner_low = low + np.uintp(abs(point - x[low]) >= reach - slack)
        while inner_low <= high and abs(point - x[inner_low]) >= reach - slack:
            inner_low += one
        inner_high = max(high + np.uintp(abs(x[high] - point) < reach - slack), inner_low)
        while inner_high > inner_low and abs(x[inner_high - one] - point) >= reach - slack:
            inner_high -= one
        n_inside = starts[inner_high] - starts[inner_low]
        n_edge = starts[high + one] - starts[low] - n_inside
        windows[i, 0], windows[i, 1] = low, inner_low
        windows[i, 2], windows[i, 3] = inner_high, high + one
        radius[i] = reach
        share[i] = (k - n_inside) / max(n_edge, 1) if n_inside else 1.0


@kernel
def window_sums(
    x: Array,
    loads: Array,
    points: Array,
    windows: Array,
    radius: Array,
    share: Array,
    inner: int,
    outer: int,
    degree: int,
    rounding: float,
    sums: Array,
    noise_sums: Array,
    frames: Array,
) -> None:
    """Sums site by site, about each window's weighted mean.

    `inner` and `outer` are the kernel's powers; an `inner` of 0 is the Gaussian, and of -1 inverse
    distance. `noise_sums`, of the squared kernel, holds only spare entries if it is not wanted.
    """
    widest = 0
    for i in range(len(points)):
        widest = max(widest, windows[i, 3] - windows[i, 0])
    kernels, bits, stored = np.empty(widest), _bit_lanes(), 0
    for i in range(len(points)):
        point, low, size = (
            points[i],
            np.uintp(windows[i, 0]),
            np.uintp(windows[i, 3] - windows[i, 0]),
        )
        first_inside, end_inside = np.uintp(windows[i, 1]), np.uintp(windows[i, 2])
        per_radius, slack = 1.0 / radius[i], rounding * (abs(point) + radius[i])
        nearest = np.inf
        if inner <= 0:
            for j in range(size):
                nearest = min(nearest, abs(x[low + j] - point))
        total, mean = 0.0, 0.0
        for j in range(size):
            site = low + j
            distance = abs(x[site] - point)
            inside = (site >= first_inside) & (site < end_inside)
            if inner > 0:
                weight = compact_shape(distance * per_radius if inside else 1.0, inner, outer)
            elif inner == 0:
                weight = np.exp(0.5 * (nearest - distance) * (nearest + distance) * per_radius**2)
            else:
                weight = nearest / distance if nearest > slack else 1.0 * (distance <= slack)
            kernels[j] = weight = weight * (1.0 if inside else share[i])
            total += weight * loads[0, site]
            mean += weight * loads[0, site] * (x[site] - point)
        origin = point + mean / total if degree else point
        for column in range(np.uintp(len(loads))):
            running = filled(0.0)
            if degree:
                for j in range(size):
                    powers = _powers((x[low + j] - origin) * per_radius, bits)
                    running = running + powers * (kernels[j] * loads[column, low + j])
            elif column:
                plain = 0.0
                for j in range(size):
                    plain += kernels[j] * loads[column, low + j]
                running = filled(plain)
            else:
                running = filled(total)
            if degree and not column:
                spread = np.sqrt(lane(running, 2) / total) * radius[i]
                total = total if spread > slack else 0.0
            store(sums, stored, running)
            stored += degree + 1 if column else 2 * degree + 1
        if len(noise_sums) > WIDTH:
            running = filled(0.0)
            for j in range(size):
                t = (x[low + j] - origin) * per_radius if degree else 0.0
                running = running + _powers(t, bits) * (kernels[j] ** 2 * loads[0, low + j])
            store(noise_sums, i * (2 * degree + 1), running)
        frames[i, 0] = 0.0 if total > 0 else np.inf
        frames[i, 1], frames[i, 2] = radius[i], (point - origin) * per_radius


@kernel
def running_sums(
    x: Array,
    loads: Array,
    points: Array,
    windows: Array,
    radius: Array,
    edge: Array,
    taylor: Array,
    decay: float,
    degree: int,
    sums: Array,
    frames: Array,
) -> None:
    """Sums in constant time a point (Seifert et al. 1994), about an anchor near the point.

    On each side of a point the kernel is a polynomial in t, the distance from the anchor, so its sums
    are combinations of that side's moments of t, and these change by a few sites a point.
    `taylor[side, m]` is the polynomial in the anchor's u that gives the coefficient of t^m. The
    Gaussian is exp(-decay·t²) times such a series. `edge` is the weight of sites on the edge.
    """
    n_loads, n_powers = len(loads), taylor.shape[1]
    n_vectors = (n_powers + 2 * degree + WIDTH - 1) // WIDTH
    stride = (n_vectors + 1) * WIDTH
    side_size = n_loads * stride
    moments, snapshots = np.zeros(2 * side_size), np.zeros(WIDTH * 2 * side_size)
    coefficients, places = np.empty((2 * n_powers, WIDTH)), np.zeros((2, WIDTH))
    pointers, bits = np.empty(3, np.int64), _bit_lanes()
    drift = 0.5 if decay else 0.25
    i, stored = 0, 0
    while i < len(points):
        unit = radius[i]
        if not unit > 0:
            frames[i, 0], frames[i, 1], frames[i, 2] = np.inf, 1.0, 0.0
            stored += degree + n_loads * (degree + 1)
            i += 1
            continue
        anchor, per_unit = (
            points[i] + min(0.9 * drift * unit, (points[-1] - points[i]) / 2),
            1 / unit,
        )
        end = i + 1
        while (
            end < len(points)
            and points[end] - anchor <= drift * radius[end]
            and (0.6 * unit < radius[end] < 2 * unit)
        ):
            end += 1
        for j in range(len(moments)):
            moments[j] = 0.0
        middle = windows[i, 1]
        while middle < windows[i, 2] and x[middle] < points[i]:
            middle += 1
        pointers[0] = pointers[1] = pointers[2] = middle
        passed = 0.0
        while i < end:
            count = min(WIDTH, end - i)
            for b in range(count):
                point = points[np.uintp(i + b)]
                low, high = windows[np.uintp(i + b), 1], windows[np.uintp(i + b), 2]
                while middle < len(x) and x[np.uintp(middle)] < point:
                    middle += 1
                # The left moments hold the sites between pointers 0 and 1, the right 1 and 2.
                for which in range(3):
                    goal = (
                        low if which == 0 else high if which == 2 else min(max(middle, low), high)
                    )
                    now, pointers[which] = pointers[which], goal
                    sign = 1.0 if goal > now else -1.0
                    to_left = -sign if which == 0 else sign if which == 1 else 0.0
                    to_right = 0.0 if which == 0 else -sign if which == 1 else sign
                    for site in range(np.uintp(min(now, goal)), np.uintp(max(now, goal))):
                        t = (x[site] - anchor) * per_unit
                        first_powers, eighth = _powers(t, bits), ((t * t) ** 2) ** 2
                        fading = np.exp(-decay * t * t) if decay else 1.0
                        passed += max(fading, 0.1) * loads[0, site]
                        for column in range(np.uintp(n_loads)):
                            powers = first_powers * (fading * loads[column, site])
                            for vector in range(n_vectors):
                                at = np.intp(column) * stride + vector * WIDTH
                                if which < 2:
                                    store(moments, at, load(moments, at) + powers * to_left)
                                if which > 0:
                                    at += side_size
                                    store(moments, at, load(moments, at) + powers * to_right)
                                powers = powers * eighth
                for at in range(0, 2 * side_size, WIDTH):
                    store(snapshots, b * 2 * side_size + at, load(moments, at))
                places[0, b], places[1, b] = anchor - point, radius[np.uintp(i + b)]
                frames[i + b, 0], frames[i + b, 1] = _LEAST_PIVOT * passed, unit
                frames[i + b, 2] = (point - anchor) * per_unit
            per_radius = 1.0 / load(places, WIDTH)
            u, scale = load(places, 0) * per_radius, filled(1.0)
            for m in range(n_powers):
                left, right = filled(0.0), filled(0.0)
                for power in range(m if decay else n_powers - 1 - m, -1, -1):
                    left = left * u + taylor[0, np.uintp(m), np.uintp(power)]
                    right = right * u + taylor[1, np.uintp(m), np.uintp(power)]
                store(coefficients, 2 * m * WIDTH, left * scale)
                store(coefficients, (2 * m + 1) * WIDTH, right * scale)
                scale = scale * per_radius * unit
            for b in range(count):
                fading = np.exp(-decay * frames[i, 2] ** 2) if decay else 1.0
                for column in range(n_loads):
                    left, right = filled(0.0), filled(0.0)
                    at = b * 2 * side_size + column * stride
                    for m in range(n_powers):
                        row = np.uintp(2 * m)
                        left = left + load(snapshots, at + m) * coefficients[row, np.uintp(b)]
                        on_right = load(snapshots, at + side_size + m)
                        right = right + on_right * coefficients[row + np.uintp(1), np.uintp(b)]
                    if edge[i]:
                        for side in range(0, 4, 2):
                            for site in range(windows[i, side], windows[i, side + 1]):
                                powers = _powers((x[site] - anchor) * per_unit, bits)
                                left = left + powers * (edge[i] * loads[column, site])
                    store(sums, stored, (left + right) * fading)
                    stored += degree + 1 if column else 2 * degree + 1
                i += 1
