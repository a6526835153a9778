"""What every classifier returns: its classes, and the likeliest of them for each row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lissom.records import Array


def class_array(labels: Sequence[Any]) -> Array:
    return np.array(labels, dtype=object if isinstance(labels[0], str) else None)


def winners(classes: Array, probabilities: Array, kept: Array | None) -> Array:
    """The likeliest class of each row, the first of a tie; None where a row was left out."""
    best = classes[probabilities.round(12).argmax(axis=1)]
    if kept is None:
        return best
    full = np.full(len(kept), None)
    full[kept] = best
    return full
