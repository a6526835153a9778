"""Columns and their parts, which may differ in their levels but not in their kind."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import chain, compress
from typing import Any, TypeAlias

import numpy as np

from lissom.data.columns import NUMERAL, Column, kind_words
from lissom.data.levels import positions_in, sorted_levels
from lissom.errors import DataError
from lissom.records import Array

Batch: TypeAlias = dict[str, Column]


def held_in(column: Column) -> str:
    """Words for what all the parts of a column must have in common."""
    if column.values.ndim > 1:
        return f"a matrix of {column.values.shape[1]} columns"
    if column.zone:
        return "times with a zone"
    return "text" if column.kind == "factor" else kind_words(column.kind, column.form)


class Agreement:
    """Holds each column to the kind that it has where it first has values."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[str, str]] = {}

    def check(self, part: Column, place: str) -> None:
        held, first_place = self._first.get(part.name, ("", ""))
        if held == held_in(part) or _is_blank(part):
            return
        if held:
            raise DataError(
                f"{part.name!r} holds {held_in(part)} in {place}, but {held} in {first_place}. "
                "Give it one type throughout."
            )
        self._first[part.name] = held_in(part), place

    def checked(self, batches: Iterable[Batch], place: str) -> Iterator[Batch]:
        for batch in batches:
            for part in batch.values():
                self.check(part, place)
            yield batch


class Vocabulary:
    """Gives the batches of a text column one tuple of levels, so that these are seldom sorted."""

    def __init__(self) -> None:
        self._levels: tuple[str, ...] = ()

    def column(self, name: str, codes: Array, labels: list[str | None]) -> Column:
        """As `text_column`, but it may have unused levels, from earlier batches."""
        ranks = positions_in(self._levels, labels)
        if (are_new := ranks == len(self._levels)).any():
            is_kept = len(self._levels) <= 2 * len(labels)  # bounds the memory
            wanted = chain(self._levels, compress(labels, are_new.tolist())) if is_kept else labels
            self._levels = sorted_levels(wanted)
            ranks = positions_in(self._levels, labels)
        return Column(name, ranks[codes], "factor", self._levels, form="text")


def in_slices(batch: Batch, rows: int) -> Iterator[Batch]:
    for start in range(0, len(next(iter(batch.values()))), rows):
        yield {name: column.take(slice(start, start + rows)) for name, column in batch.items()}


def with_same_levels(
    read: Callable[[Sequence[str] | None], Iterator[Batch]], names: Sequence[str] | None
) -> Iterator[Batch]:
    """The batches of `read(names)`. A factor is first read on its own, for all its levels."""
    levels: dict[str, tuple[str, ...]] = {}
    for batch in read(names):
        for name, part in batch.items():
            if part.kind == "factor":
                if name not in levels:
                    parts = {
                        each[name].levels: each[name].take(np.arange(0)) for each in read([name])
                    }
                    levels[name] = stacked(list(parts.values())).levels
                batch[name] = replace(part, values=part.codes_in(levels[name]), levels=levels[name])
        yield batch


def stacked(parts: Sequence[Column]) -> Column:
    """The parts end to end. One with no values at all has no say in the kind."""
    if len(parts) == 1:
        return parts[0]
    typed = parts
    if len({held_in(part) for part in parts}) > 1:
        typed = [part for part in parts if not _is_blank(part)] or parts[:1]
    first = typed[0]
    agreement = Agreement()
    for part in typed:
        agreement.check(part, "some rows")
    if first.kind == "factor":
        levels = _merged_levels(typed)
        codes = np.concatenate([part.codes_in(levels) for part in parts])
        return replace(first, values=codes, levels=levels)
    each = [
        part.values if part in typed else np.full((len(part), *first.values.shape[1:]), np.nan)
        for part in parts
    ]
    values = np.concatenate(each)
    if any(part.exact is not None for part in typed):
        return replace(first, values=values, form="integer", exact=_stacked_integers(parts))
    form = first.form if all(part.form == first.form for part in typed) else ""
    return replace(first, values=values, form=form)


def _is_blank(part: Column) -> bool:
    return bool((part.values < 0 if part.kind == "factor" else np.isnan(part.values)).all())


def _stacked_integers(parts: Sequence[Column]) -> Array:
    exact = [part.exact for part in parts if part.exact is not None]
    if len(exact) == len(parts) and len({each.dtype for each in exact}) == 1:
        return np.concatenate(exact)
    for part in parts:
        part.require_exact()
    factors = [part.as_factor() for part in parts]
    return np.concatenate([np.array([*f.levels, "0"], dtype=object)[f.values] for f in factors])


def _merged_levels(parts: Sequence[Column]) -> tuple[str, ...]:
    """Sorted levels stay sorted. Others have the order of the longest list, then as they come."""
    lists = sorted(dict.fromkeys(part.levels for part in parts), key=len, reverse=True)
    if len(lists) == 1:
        return lists[0]
    merged = list(dict.fromkeys(chain.from_iterable(lists)))
    are_numbers = parts[0].form == "values" and all(map(NUMERAL.fullmatch, merged))
    key: Any = Decimal if are_numbers else str
    if all(list(levels) == sorted(levels, key=key) for levels in lists):
        return tuple(sorted(merged, key=key))
    rank = {level: position for position, level in enumerate(merged)}
    if parts[0].ordered and any(list(each) != sorted(each, key=rank.__getitem__) for each in lists):
        raise DataError(
            f"The ordered categories of {parts[0].name!r} differ between parts of the data. Give "
            "every part the same categories."
        )
    return tuple(merged)
