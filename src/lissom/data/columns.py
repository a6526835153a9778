"""A column as plain arrays: numbers, booleans, times, a factor or a matrix."""

import datetime
import re
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import compress
from typing import Any, Literal, TypeAlias

import numpy as np

from lissom.data.levels import recoding
from lissom.data.times import DAY, to_datetimes
from lissom.errors import DataError, listing
from lissom.records import Array

Kind: TypeAlias = Literal["number", "boolean", "time", "factor", "matrix"]
# What a kind leaves open. A number may be an "integer", a "float32" or a "duration". A time may be
# a "date", or have had differing "offsets" from UTC. A factor may be plain "text", or categories
# that are "values" such as numbers; otherwise its categories are words in an order of their own.
Form: TypeAlias = Literal["", "integer", "float32", "duration", "date", "offsets", "text", "values"]

MOST_EXACT = 2**53  # from here on, different integers may be one double
NUMERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_KIND_WORDS = {"number": "numbers", "time": "dates", "factor": "categories", "matrix": "a matrix"}


def kind_words(kind: str, form: str = "") -> str:
    """What a column holds, for a message."""
    by_form = {"duration": "durations", "text": "text"}
    return by_form.get(form) or _KIND_WORDS.get(kind, "booleans")


@dataclass(frozen=True, eq=False)
class Column:
    """Values with their meaning. They may be a view of the caller's data: copy before keeping.

    A factor holds int32 codes into `levels`, with -1 for missing. All other kinds hold float64,
    with NaN for missing: a time is days since 1970-01-01 UTC, a duration is days, and a matrix has
    shape (n, m), as the codes of a factor may too.
    `zone` is that of times which have one. Where doubles would merge or respell
    integers that may be labels, such as 2^60 + 1 or 007, `exact` has them as integers or as text.
    """

    name: str
    values: Array
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    ordered: bool = False
    form: Form = ""
    zone: str = ""
    exact: Array | None = None
    unbounded: bool = False  # infinities are allowed, as in a censored response

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_text(self) -> bool:
        """Whether R would hold it as characters, and not as a factor."""
        return self.form == "text"

    def take(self, rows: Array | slice) -> "Column":
        exact = None if self.exact is None else self.exact[rows]
        meaning = self.kind, self.levels, self.ordered, self.form, self.zone
        return Column(self.name, self.values[rows], *meaning, exact, self.unbounded)

    def flattened(self) -> "Column":
        """A matrix's cells, row after row."""
        kind = "number" if self.kind == "matrix" else self.kind
        return replace(self, values=self.values.ravel(), kind=kind)

    def reshaped(self, shape: tuple[int, ...]) -> "Column":
        """The reverse of `flattened`."""
        if self.kind == "factor":
            return replace(self, values=self.values.reshape(shape))
        return Column(self.name, self.values.reshape(shape), "matrix")

    def named(self, name: str) -> "Column":
        return self if name == self.name else replace(self, name=name)

    def missing(self) -> Array | None:
        """Which rows are missing, or None if none is. Infinite values are an error."""
        if self.kind == "factor":
            if self.values.min(initial=0) >= 0:
                return None
            return (
                self.values.reshape(len(self), -1).min(axis=1) < 0
                if self.values.ndim > 1
                else self.values < 0
            )
        finite = ~np.isnan(self.values) if self.unbounded else np.isfinite(self.values)
        if np.count_nonzero(finite) == finite.size:
            return None
        if (infinite := np.unique(np.nonzero(~(finite | np.isnan(self.values)))[0])).size:
            raise DataError(
                f"{self.name!r} is infinite in {infinite.size} row(s), first in row "
                f"{infinite[0] + 1}. Remove those rows or make them missing."
            )
        return ~np.asarray(finite.all(axis=1)) if self.kind == "matrix" else ~finite

    def require_vector(self) -> None:
        if self.values.ndim > 1:
            raise DataError(
                f"{self.name!r} must be one column here, but is a matrix of shape "
                f"{self.values.shape}. Give its columns one by one."
            )

    def require_exact(self) -> None:
        """Refuse doubles that stand for integers which they are too coarse to tell apart."""
        if self.kind != "number" or self.exact is not None:
            return
        if (np.abs(self.values) >= (2**24 if self.form == "float32" else MOST_EXACT)).any():
            raise DataError(
                f"{self.name!r} holds labels as floats, which have lost their last digits. Read "
                "it as text, or as integers that may be missing, such as pandas' Int64."
            )

    def numbers(self) -> Array:
        """The values, where only numbers, booleans or times will do."""
        if self.kind != "factor":
            self.require_vector()
            return self.values
        words = [level for level in self.levels if not NUMERAL.fullmatch(level.strip())]
        found = f"text such as {listing(words, 3)}" if words else "numbers stored as categories"
        raise DataError(f"{self.name!r} must be numeric, but holds {found}. Convert it to numbers.")

    def as_factor(self) -> "Column":
        """Each distinct value as a level, in rising order, as R's `factor`."""
        if self.kind == "factor":
            return self
        if self.kind == "matrix":
            return self.flattened().as_factor().reshaped(self.values.shape)
        if self.exact is not None:
            return _exact_factor(self.name, self.exact, ~np.isnan(self.values))
        distinct, codes = _distinct_codes(self.numbers())
        if self.kind == "boolean":
            labels = ["TRUE" if value else "FALSE" for value in distinct]
        elif self.kind == "time":
            labels = np.datetime_as_string(to_datetimes(distinct), unit="auto").tolist()
        else:
            labels = [number_label(value) for value in distinct.tolist()]
        return Column(self.name, codes, "factor", tuple(labels), form="values")

    def used_levels(self) -> tuple[str, ...]:
        """The levels of a factor that occur, in order."""
        used = np.zeros(len(self.levels) + 1, dtype=bool)
        used[self.values[:4_096]] = True
        if not used[:-1].all():
            used[self.values] = True
        return tuple(compress(self.levels, used.tolist()))

    def codes_in(self, levels: tuple[str, ...]) -> Array:
        """Positions in another list of levels: -1 if missing, `len(levels)` if not in the list."""
        factor = self.as_factor()
        positions = recoding(factor.levels, levels)
        return factor.values if positions is None else positions[factor.values]

    def require_kind(self, kind: str) -> None:
        """Refuse new data whose numbers would silently mean something else than at the fit."""
        blank = self.missing()
        if blank is not None and blank.all():
            return
        if kind != "matrix":
            self.numbers()
        if len(self) and self.kind != kind and {self.kind, kind} != {"number", "boolean"}:
            raise self.changed_from(kind_words(kind))

    def changed_from(self, held: str) -> DataError:
        return DataError(
            f"{self.name!r} held {held} when the model was fitted, but holds "
            f"{kind_words(self.kind, self.form)} now. Convert it."
        )


def _exact_factor(name: str, exact: Array, present: Array) -> Column:
    import pandas as pd

    codes = np.full(len(exact), -1, dtype=np.int32)
    codes[present], distinct = pd.factorize(exact[present], sort=True)
    factor = Column(name, codes, "factor", tuple(map(str, distinct.tolist())), form="values")
    if exact.dtype.kind in "iu":
        return factor
    levels = tuple(sorted(factor.levels, key=Decimal))
    return replace(factor, values=factor.codes_in(levels), levels=levels)


def numerals_as_numbers(text: Column) -> Column:
    """A factor whose levels are all numerals, as numbers that keep any integer's spelling."""
    by_level = np.array([*map(float, text.levels), np.nan])
    if not all(level.lstrip("-+").isdigit() for level in text.levels):
        return Column(text.name, by_level[text.values])
    plain = tuple(map(number_label, by_level[:-1].tolist())) == text.levels
    if plain and not (np.abs(by_level) >= MOST_EXACT).any():
        return Column(text.name, by_level[text.values], form="integer")
    exact = np.array([*text.levels, "0"], dtype=object)[text.values]
    return Column(text.name, by_level[text.values], form="integer", exact=exact)


def integer_column(name: str, integers: Array, missing: Array | None = None) -> Column:
    values = np.ascontiguousarray(integers, dtype=float)
    is_huge = (
        integers.itemsize > 4 and max(values.max(initial=0), -values.min(initial=0)) >= MOST_EXACT
    )
    if missing is not None:
        values[missing] = np.nan
    return Column(name, values, form="integer", exact=integers if is_huge else None)


def _distinct_codes(values: Array) -> tuple[Array, Array]:
    """The rising distinct numbers, and each value's position among them; -1 for NaN."""
    if len(values) and values.min() >= 0 and values.max() < 4096:  # often codes: count, not sort
        whole = values.astype(np.intp)
        if (whole == values).all():
            used = np.bincount(whole) > 0
            return np.flatnonzero(used).astype(float), (used.cumsum(dtype=np.int32) - 1).take(whole)
    distinct, codes = np.unique(values, return_inverse=True)
    distinct = distinct[~np.isnan(distinct)]
    return distinct, np.where(codes < len(distinct), codes, -1).astype(np.int32)


def number_label(value: float) -> str:
    """A number as a level, the same whether it came as an integer or a float."""
    return str(int(value)) if float(value).is_integer() and abs(value) < 1e16 else repr(value)


def in_days(value: Any) -> Any:
    """A setting, with each duration in it in the unit that times are read in."""
    if isinstance(value, datetime.timedelta):
        return value.total_seconds() / 86_400
    if isinstance(value, np.timedelta64):
        return value / DAY
    return [in_days(each) for each in value] if isinstance(value, list | tuple) else value
