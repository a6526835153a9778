"""R's functions that make and reorder factors."""

import math
from dataclasses import replace
from itertools import filterfalse

import numpy as np

from lissom.data.columns import Column
from lissom.errors import DataError, FormulaError, listing
from lissom.formula.values import (
    as_factor,
    is_missing,
    numeric,
    read_times,
    relabelled,
    single,
    single_text,
    texts,
)

_MOST_COMBINATIONS = 100_000


def categories(x: Column) -> Column:
    """R's `as.factor`, which keeps the levels that no row has."""
    found = as_factor(x)
    return replace(_in_levels(found, found.used_levels()), form="") if x.is_text else found


def _in_levels(x: Column, levels: tuple[str, ...]) -> Column:
    """Any other value becomes missing."""
    if levels == x.levels:
        return x
    codes = x.codes_in(levels)
    return replace(x, values=np.where(codes == len(levels), np.int32(-1), codes), levels=levels)


def known_levels(x: Column, levels: Column | None = None) -> Column:
    """`x` in the levels that a fit has learnt, or in its own with every digit of a number kept."""
    found = x.as_factor()
    names = found.levels if levels is None else tuple(dict.fromkeys(texts(levels)))
    codes = found.codes_in(names)
    if (unlisted := found.values[codes == len(names)]).size:
        raise DataError(
            f"{x.name!r} has the level {found.levels[unlisted[0]]!r}, which is not among "
            f"{listing(names)}. Remove those rows or use a listed level."
        )
    return Column("", codes, "factor", names, found.ordered)


def factor(
    x: Column,
    levels: Column | None = None,
    labels: Column | None = None,
    exclude: Column | None = None,
    ordered: Column | None = None,
) -> Column:
    found = as_factor(x)
    if levels is not None and x.kind == "time" and levels.kind == "factor":
        levels = read_times(levels)
    names = found.used_levels() if levels is None else tuple(texts(levels))
    if levels is not None and len(set(names)) < len(names):
        raise FormulaError("levels= names a level twice.")
    if exclude is not None:
        names = tuple(filterfalse(set(texts(exclude)).__contains__, names))
    found = _in_levels(found, names)
    keeps_missing = exclude is not None and not is_missing(exclude).any()
    if keeps_missing and is_missing(x if levels is None else levels).any():
        if levels is not None:
            raise FormulaError("For a level of missing values, write addNA(factor(...)).")
        found = _with_missing_level(found, is_missing(x))
    if labels is not None:
        words, count = texts(labels), len(found.levels)
        if len(words) == len(labels) == 1 != count:
            words = [f"{words[0]}{number}" for number in range(1, count + 1)]
        elif not len(words) == len(labels) == count:
            raise FormulaError(f"{x.name!r} has {count} levels: give as many labels.")
        found = relabelled(found, words)
    return Column("", found.values, "factor", found.levels, bool(single(ordered, x.ordered)))


def ordered(
    x: Column,
    levels: Column | None = None,
    labels: Column | None = None,
    exclude: Column | None = None,
) -> Column:
    return factor(x, levels, labels, exclude, ordered=numeric(1))


def _with_missing_level(x: Column, rows: np.ndarray) -> Column:
    """A level that is already called "NA" cannot be told from the new one."""
    if "NA" in x.levels and rows.any():
        raise DataError(f"{x.name!r} has both missing values and the level 'NA'. Rename the level.")
    if "NA" in x.levels:
        return x
    codes = np.where(rows, np.int32(len(x.levels)), x.values)
    return replace(x, values=codes, levels=(*x.levels, "NA"))


def add_missing(x: Column, ifany: Column | None = None) -> Column:
    """R's `addNA`."""
    found, rows = categories(x), is_missing(x)
    return found if single(ifany, False) and not rows.any() else _with_missing_level(found, rows)


def relevel(x: Column, ref: Column) -> Column:
    """`ref` is a level here: the fit has turned any position into one."""
    found, first = categories(x), texts(ref)[0]
    levels = (first, *(level for level in found.levels if level != first))
    return Column("", found.codes_in(levels), "factor", levels)


def interaction(
    first: Column,
    *others: Column,
    drop: Column | None = None,
    sep: Column | None = None,
    lex_order: Column | None = None,
) -> Column:
    """Combinations that no row has become levels only if `drop=FALSE` is written out."""
    factors = [categories(column) for column in (first, *others)]
    return crossed(factors, single_text(sep, "."), bool(single(lex_order, 0)), not single(drop, 1))


def crossed(factors: list[Column], joint: str, last_fastest: bool, every: bool = False) -> Column:
    """A level for each combination that occurs, or for `every` one."""
    step = 1 if last_fastest else -1
    codes = np.column_stack([each.values for each in factors[::step]])
    complete = (codes >= 0).all(axis=1)
    sizes = [len(each.levels) for each in factors[::step]]
    if every and math.prod(sizes) > _MOST_COMBINATIONS:
        raise FormulaError(f"There are over {_MOST_COMBINATIONS:,} combinations. Write drop=TRUE.")
    if every:
        found = np.indices(sizes).reshape(len(sizes), -1).T
        inverse = np.ravel_multi_index(tuple(codes[complete].T), sizes)
    else:
        inverse = np.zeros(len(rows := codes[complete]), dtype=int)
        for own, size in zip(rows.T, sizes, strict=True):  # ranks, so that nothing overflows
            _, firsts, inverse = np.unique(inverse * size + own, True, True)
        found = rows[firsts]
    pairs = zip(factors, found.T[::step], strict=True)
    labels = (np.array(each.levels, dtype=object)[own].tolist() for each, own in pairs)
    names = list(map(joint.join, zip(*labels, strict=True)))
    if len(set(names)) < len(names):
        raise DataError(
            f"Two combinations of levels have one name. Rename the levels that hold {joint!r}."
        )
    combined = np.full(len(codes), -1, dtype=np.int32)
    combined[complete] = inverse.ravel()
    return Column("", combined, "factor", tuple(names))
