"""A model's smoothing parameters: their penalties, their given values and their ranges."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lissom.errors import DataError, FormulaError, suggestion
from lissom.penalties.base import SearchRange
from lissom.penalties.total import PlacedPenalty, TotalPenalty, merged
from lissom.records import Array
from lissom.terms.building import Built


@dataclass(frozen=True, eq=False)
class Smoothing:
    """The penalties, as `merged` gives them. `given` is NaN where a parameter is to be chosen."""

    names: tuple[str, ...]
    penalties: tuple[PlacedPenalty, ...]
    given: Array
    least: Array | float = 0.0  # mgcv's min.sp

    @cached_property
    def free(self) -> Array:
        return np.isnan(self.given)

    @cached_property
    def penalised(self) -> Array:
        """Which coordinates of β have any penalty."""
        penalised = np.zeros(self.penalties[0].penalty.size, dtype=bool)
        for each in self.penalties:
            own = each.penalty.penalised(self.given[each.numbers] != 0)
            penalised[each.place] |= np.tile(own, each.copies)
        return penalised

    @cached_property
    def rank(self) -> int:
        """The rank of the total penalty S."""
        active = self.given != 0
        return sum(e.copies * e.penalty.rank(active[e.numbers]) for e in self.penalties)

    @cached_property
    def multipliers(self) -> Array:
        """Which parameters multiply a matrix. The others set correlations."""
        multipliers = np.ones(len(self.names), dtype=bool)
        for each in self.penalties:
            multipliers[each.numbers] = each.penalty.multipliers
        return multipliers

    @cached_property
    def free_multipliers(self) -> Array:
        return self.multipliers[self.free]

    def values(self, log_free: Array) -> Array:
        values = self.given.copy()
        values[self.free] = np.exp(log_free)
        return values

    def at(self, log_free: Array) -> TotalPenalty:
        return TotalPenalty(self.penalties, self.values(log_free), self.free)

    def search_range(self, information: Array) -> SearchRange:
        """For every parameter, from the diagonal of X'WX."""
        ranges = np.zeros((4, len(self.names)))
        for each in self.penalties:
            own = information[each.place].reshape(each.copies, each.penalty.size)
            ranges[:, each.numbers] = each.penalty.search_range(own)
        with np.errstate(divide="ignore"):
            return SearchRange(*np.maximum(ranges, np.log(self.least)))

    def excess(self, log_free: Array, information: Array) -> Array:
        """How far each free log λ lies above where its penalty has accurate derivatives."""
        values, excess = self.values(log_free), np.zeros(len(self.names))
        for each in self.penalties[1:]:
            own = values[each.numbers]
            soft = each.penalty.softened(own, information[each.place].reshape(each.copies, -1))
            lowered = soft < own
            excess[each.numbers[lowered]] = np.log(own[lowered] / soft[lowered])
        return excess[self.free]

    def finite(self, highest: Array) -> "Smoothing":
        """The same smoothing, with each infinite λ replaced by a finite one that acts the same."""
        spare = np.full(len(highest), 20.0)
        for each in self.penalties[1:]:  # only a diagonal penalty is safe from rounding
            spare[each.numbers] = 0
        limits = np.exp(np.minimum(highest + spare, 600))
        return replace(self, given=np.minimum(self.given, limits))


def _overrides(sp: Any, names: list[str], setting: str = "sp") -> dict[str, float]:
    if sp is None:
        return {}
    if isinstance(sp, Mapping):
        for name in sp:
            if name not in names:
                raise DataError(
                    f"{setting}= names {name!r}, which has none. {suggestion(name, names)}"
                )
    try:
        values = np.array(list(sp.values()) if isinstance(sp, Mapping) else sp, dtype=float).ravel()
    except (TypeError, ValueError):
        raise DataError(
            f"{setting}={sp!r} must be numbers, one for each smoothing parameter."
        ) from None
    if not isinstance(sp, Mapping) and len(values) != len(names):
        raise DataError(
            f"{setting}= has {len(values)} value(s), but the model has {len(names)} smoothing "
            f"parameter(s): {', '.join(names)}."
            + (" A negative value asks for one to be chosen." if setting == "sp" else "")
        )
    return dict(zip(sp if isinstance(sp, Mapping) else names, values.tolist(), strict=True))


def _least(min_sp: Any, names: list[str], numbers: list[int]) -> Array:
    """`numbers` has each penalty's parameter. mgcv has a limit for each, though `id` joins them."""
    if np.ndim(min_sp) == 1 and len(min_sp) == len(numbers) > len(names):
        pairs = set(zip(numbers, min_sp, strict=True))
        if len(pairs) > len(names):
            raise DataError("Smooths with the same id need the same min_sp=.")
        min_sp = [value for _, value in sorted(pairs)]
    limits = _overrides(min_sp, names, "min_sp")
    least = np.array([limits.get(name, 0.0) for name in names])
    if not (np.isfinite(least) & (least >= 0)).all():
        raise DataError(f"min_sp={min_sp!r} must be finite, and zero or more.")
    return least


def smoothing_of(built: Built, sp: Any = None, min_sp: Any = None) -> Smoothing:
    """One parameter for each penalty of each smooth, in mgcv's order; `id` shares them."""
    model = built.model
    names: dict[Any, str] = {}
    numbers: dict[str, int] = {}
    placed = []
    given: dict[str, float] = {}
    for part in model.parts.values():
        term = part.placed.term
        if term.penalty is None:
            continue
        spec, count = built.specs.get(term.label), term.penalty.n_parameters
        own_sp, link = (spec.sp, spec.id) if spec else ((), None)
        if len(own_sp) > count or (0 < len(own_sp) < count - 1):
            raise FormulaError(f"{term.label} has {count} penalties, but sp= has {len(own_sp)}.")
        own = []
        for j in range(count):
            key = (part.label, j) if link is None else (None, link, j)
            name = names.setdefault(key, part.label + (str(j + 1) if count > 1 else ""))
            own.append(numbers.setdefault(name, len(numbers)))
            if name not in given:
                given[name] = own_sp[j] if j < len(own_sp) else math.nan
        copies = (part.beta.stop - part.beta.start) // term.penalty.size
        placed.append(PlacedPenalty(term.penalty, tuple(own), part.beta.start, copies))
    given |= {n: value for n, value in _overrides(sp, list(given)).items() if value >= 0}
    values = np.array([value if value >= 0 else math.nan for value in given.values()])
    least = _least(min_sp, list(given), [j for each in placed for j in each.parameters])
    for each in placed:
        zeros = each.numbers[(values + least)[each.numbers] == 0]
        if len(zeros) and each.penalty.has_correlations:
            raise DataError(
                f"sp= is 0 for {list(given)[zeros[0]]}, but a random term with correlations needs "
                "values above zero. A negative value asks for one to be chosen."
            )
    return Smoothing(tuple(given), merged(placed, len(given), model.size), values + least, least)
