"""Bins of numbers: their breaks, their labels as R writes them, and who falls in which."""

import numpy as np

from lissom.data.columns import to_datetimes
from lissom.records import Array

MOST_BINS = 10_000


def even_breaks(values: Array, count: int) -> Array:
    """R's `cut`: equal bins over the range, whose two ends then move out by 0.1% of it."""
    low, high = values.min(), values.max()
    margin = (high - low or abs(low) or 1) / 1000
    if low == high:
        return np.linspace(low - margin, high + margin, count + 1)
    return np.r_[low - margin, np.linspace(low, high, count + 1)[1:-1], high + margin]


def bin_codes(values: Array, inner: Array, right: bool = True) -> Array:
    """Each value's bin, given the breaks between bins. `right` closes the bins on the right."""
    if len(inner) > 24:
        return np.searchsorted(inner, values, side="left" if right else "right").astype(np.int32)
    # Counting has no branch to mispredict, so it is faster than a search among a few breaks.
    codes = np.zeros(len(values), dtype=np.uint8)
    for edge in inner:
        codes += values > edge if right else values >= edge
    return codes.astype(np.int32)


def _break_labels(breaks: Array, digits: int, dates: bool) -> list[str]:
    if dates and np.isfinite(breaks).all():
        times = to_datetimes(breaks)
        tries = [np.datetime_as_string(times, unit).tolist() for unit in ("D", "s", "us")]  # type: ignore[call-overload]
    else:
        infinite = {np.inf: " Inf", -np.inf: "-Inf"}
        tries = [
            [infinite.get(edge) or f"{edge + 0:.{places}g}" for edge in breaks.tolist()]
            for places in range(digits, max(digits, 12) + 1)
        ]
    return next((labels for labels in tries if len(set(labels)) == len(labels)), [])


def bin_labels(
    breaks: Array, right: bool = True, closed: bool = False, digits: int = 3, dates: bool = False
) -> list[str]:
    """Such as "(17.9,33.5]", with more digits if need be. `closed` closes the outer open end."""
    ends = _break_labels(breaks, digits, dates)
    if not ends:
        return [f"Range_{number}" for number in range(1, len(breaks))]
    form = "({},{}]" if right else "[{},{})"
    labels = [form.format(*pair) for pair in zip(ends, ends[1:], strict=False)]
    if closed:
        outer = 0 if right else -1
        labels[outer] = f"[{labels[outer][1:-1]}]"
    return labels
