"""Naive Bayes's model of one column: its density in each class."""

import dataclasses
import math
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from lissom.data.columns import Column
from lissom.density.bandwidth import NoSpread
from lissom.density.bandwidth_rules import rounding_step, silverman
from lissom.density.mixture import KernelMixture, positive_rows
from lissom.density.tally import Line, probe
from lissom.records import Array, Finite, Range, Shape, record, require

_FEW_VALUES = 4
Density: TypeAlias = Literal["kernel", "gaussian"]
_WeightedValues: TypeAlias = tuple[Array, Array | None]


@record("KernelColumn")
class KernelColumn:
    mixtures: tuple[KernelMixture, ...]
    span: tuple[Finite, Finite]

    model = "kernel"

    def _validate(self) -> None:
        require(all(each.dimension == 1 for each in self.mixtures), "it has several columns")

    @property
    def widths(self) -> Array:
        return np.array([mixture.root[0, 0] for mixture in self.mixtures])

    def add_log_densities(self, values: Array, totals: Array) -> None:
        for mixture, total in zip(self.mixtures, totals, strict=True):
            mixture.add_log_density(values[:, None], total)


@record("NormalColumn")
class NormalColumn:
    means: Annotated[Array, Shape("classes")]
    widths: Annotated[Array, Shape("classes"), Range(above=0)]
    span: tuple[Finite, Finite]

    model = "gaussian"

    def add_log_densities(self, values: Array, totals: Array) -> None:
        for mean, width, total in zip(self.means, self.widths, totals, strict=True):
            z = values - mean
            np.clip(z, -1e150 * min(width, 1e150), 1e150 * min(width, 1e150), out=z)
            z *= math.sqrt(0.5) / width
            z *= z
            total += np.subtract(-math.log(math.tau**0.5 * width), z, out=z)


@record("LevelColumn")
class LevelColumn:
    """`counts` (classes, levels) include the smoothing."""

    levels: Annotated[tuple[str, ...], Shape("levels")]
    counts: Annotated[Array, Shape("_ levels"), Range(0)]

    model = "frequencies"

    def _validate(self) -> None:
        require(self.counts.sum(axis=1).all(), "a class has no rows")

    def codes(self, column: Column) -> Array:
        """Positions in `levels`; a missing value and a new level come just past the last."""
        if column.kind == "number" and set(self.levels) <= {"FALSE", "TRUE"}:
            flags = np.where(np.isin(column.values, (0, 1)), column.values, np.nan)
            column = Column(column.name, flags, "boolean")
        return column.codes_in(self.levels)

    def add_log_densities(self, codes: Array, totals: Array, log_zero: float) -> None:
        for counts, total in zip(self.counts, totals, strict=True):
            logs = np.log(counts, out=np.full(len(counts), log_zero), where=counts > 0)
            total += np.append(logs - math.log(counts.sum()), 0.0).take(codes)


ColumnModel: TypeAlias = KernelColumn | NormalColumn | LevelColumn


def fit_levels(
    column: Column, members: list[Array], weights: Array | None, alpha: float
) -> LevelColumn | None:
    """None if no value is known."""
    factor = column.as_factor()
    size = len(factor.levels) + 1
    counts = np.array(
        [
            np.bincount(factor.values[rows] + 1, None if weights is None else weights[rows], size)
            for rows in members
        ],
        dtype=float,
    )[:, 1:]
    used = np.flatnonzero(counts.any(axis=0))
    if not len(used):
        return None
    counts = counts[:, used] + alpha
    counts[~counts.any(axis=1)] = 1.0  # no value in the class: the limit as alpha falls to zero
    return LevelColumn(tuple(factor.levels[code] for code in used), counts)


def fit_numbers(
    column: Column, members: list[Array], weights: Array | None, density: Density, bandwidth: Any
) -> KernelColumn | NormalColumn | None:
    """None if the column has under two distinct values. A class with no value of its own takes
    all rows for its sample, and one with a single distinct value takes their bandwidth."""
    gaps = column.missing()
    samples = []
    for rows in members:
        rows = rows if gaps is None else rows[~gaps[rows]]
        samples.append((column.values.take(rows), None if weights is None else weights[rows]))
    filled = [x for x, _ in samples if len(x)]
    ends = [end for x in filled for end in (float(x.min()), float(x.max()))]
    if len(set(ends)) < 2:
        return None

    def everyone() -> _WeightedValues:
        shares = None if weights is None else np.concatenate([w for _, w in samples])
        return positive_rows(np.concatenate(filled), shares)

    span = (min(ends), max(ends))
    own = [positive_rows(x, w) if len(x) else everyone() for x, w in samples]
    if density == "gaussian":
        means, widths = np.array([_normal_fit(*rows) for rows in own]).T.copy()
        if not widths.all():
            widths[widths == 0] = silverman(Line(*everyone()))
        return NormalColumn(means, widths, span)

    guarded = isinstance(bandwidth, str) and bandwidth == "robust"
    step = _step_of_few_values(filled, everyone) if guarded else 0.0
    rule = step / 4 if step else bandwidth
    mixtures, common = [], None
    for x, shares in own:
        try:
            mixtures.append(KernelMixture.fitted(x[:, None], shares, rule, [column.name]))
        except NoSpread:
            pooled, all_shares = everyone()
            common = common or KernelMixture.fitted(
                pooled[:, None], all_shares, rule, [column.name]
            )
            mixtures.append(dataclasses.replace(common, x=x[:, None], weights=shares))
    return KernelColumn(tuple(mixtures), span)


def _normal_fit(x: Array, weights: Array | None) -> tuple[float, float]:
    """Maximum likelihood, centred first so that a constant has a deviation of exactly zero."""
    centred = x - x[0]
    mean = np.average(centred, weights=weights)
    centred -= mean
    return x[0] + mean, math.sqrt(np.average(np.square(centred, out=centred), weights=weights))


def _step_of_few_values(samples: list[Array], everyone: Callable[[], _WeightedValues]) -> float:
    """The gap between values that are really codes, such as 0 and 1; otherwise 0.

    Those need one narrow kernel for all classes: a wide one would blur them together, and unequal
    ones would tilt the odds at every value.
    """
    if any(len(set(probe(x)[:50].tolist())) > _FEW_VALUES for x in samples):
        return 0.0
    tally = Line(*everyone()).exact
    return rounding_step(tally) if len(tally.values) <= _FEW_VALUES else 0.0
