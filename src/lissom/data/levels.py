"""Lists of levels, which may be long, and which the parts of large data share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, wraps
from itertools import chain, count, repeat
from typing import Any, TypeVar

import numpy as np

from lissom.records import Array

Result = TypeVar("Result")


@dataclass(frozen=True)
class _Lists:
    """Equal only to the very same lists. It holds them, so that their ids stay theirs."""

    lists: tuple[Any, ...]

    def __hash__(self) -> int:
        return hash(tuple(map(id, self.lists)))

    def __eq__(self, other: Any) -> bool:
        return [*map(id, self.lists)] == [*map(id, other.lists)]


def remembered(function: Callable[..., Result], most: int = 8) -> Callable[..., Result]:
    """Keeps the last results for tuples of levels. `lru_cache` alone would read every level."""
    cached = lru_cache(maxsize=most)(lambda key: function(*key.lists))
    return wraps(function)(lambda *lists: cached(_Lists(lists)))


def sorted_levels(labels: Iterable[str | None]) -> tuple[str, ...]:
    distinct: dict[Any, None] = dict.fromkeys(labels)  # a set would undo runs that are in order
    distinct.pop(None, None)
    return tuple(sorted(distinct))


def positions_in(levels: tuple[str, ...], labels: Sequence[str | None]) -> Array:
    """-1 for None, and `len(levels)` for a new label. A last -1 serves a code that is missing."""
    found = map(_codes_of(levels).get, chain(labels, [None]), repeat(len(levels)))
    return np.fromiter(found, np.int32, len(labels) + 1)


@remembered
def recoding(own: tuple[str, ...], levels: tuple[str, ...]) -> Array | None:
    """The `positions_in` other levels, or None if those are the same."""
    return None if own == levels else positions_in(levels, own)


@partial(remembered, most=2)  # these are large
def _codes_of(levels: tuple[str, ...]) -> dict[str | None, int]:
    return dict(zip((None, *levels), count(-1)))
