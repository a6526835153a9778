"""The only passes over the data: a likelihood's expansion at a point, and its closing totals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from lissom.design.model_matrix import Chunk, ModelMatrix
from lissom.design.rows import Demands, Rows, Source, Summariser, Sums, alongside, sums_alongside
from lissom.families.base import Family, Normaliser
from lissom.linalg.arrow import Arrow
from lissom.records import Array

# "start" stands for the least-squares regression of the family's first guess at η.
Curvature: TypeAlias = Literal["observed", "expected", "start"]


@dataclass(frozen=True, eq=False)
class Point:
    """Coefficients, the family's extra parameters, and log φ if it has been estimated yet."""

    beta: Array
    theta: Array
    log_scale: float | None = None


@dataclass(frozen=True, eq=False)
class Expansion:
    """The loss to second order in (β, θ) about a point.

    `slope` is the derivative in (β, θ) of tr(G X'WX), for the G that was asked for: the way in
    which the criterion feels that the weights W move with the fit.
    """

    point: Point
    loss: float
    gradient: Array  # (P + q,)
    hessian: Arrow  # in β
    mixed: Array  # (P, q)
    theta_hessian: Array  # (q, q)
    normaliser: Normaliser | None
    slope: Array | None
    curvature: Curvature
    # Σ w y and Σ w; for a quadratic loss, its first two derivatives along a constant.
    moments: Array
    extreme_rows: int  # see `Totals`

    def loss_at(self, beta: Array) -> float:
        """The loss that the expansion predicts at β, for a family with no θ."""
        step = beta - self.point.beta
        return max(float(self.loss + (self.gradient + self.hessian.times(step) / 2) @ step), 0.0)


def _add_normaliser(sums: Sums, family: Family, rows: Rows, point: Point) -> None:
    part = family.normaliser(rows.y, rows.w, point.log_scale or 0.0, point.theta)
    for name in ("value", "gradient", "hessian"):
        sums["normaliser", name] = sums.get(("normaliser", name), 0.0) + getattr(part, name)


def _extreme_rows(weights: Array, w: Array, count: int) -> int:
    return sum(int(np.count_nonzero(weights[k, k] < 1e-5 * w)) for k in range(count))


def _normaliser(sums: Sums) -> Normaliser | None:
    if ("normaliser", "value") not in sums:
        return None
    return Normaliser(*(sums["normaliser", name] for name in ("value", "gradient", "hessian")))


def _zero_slope(matrix: ModelMatrix, point: Point) -> Sums:
    return matrix.zero_vector("slope") | {"theta slope": np.zeros(len(point.theta))}


def _add_slope(
    sums: Sums,
    family: Family,
    rows: Rows,
    chunk: Chunk,
    eta: Array,
    theta: Array,
    raw_along: Sequence[Array],
) -> None:
    slope = family.hessian_slope(rows.y, eta, rows.w, theta, chunk.quadratic(raw_along))
    chunk.add_transposed_times(slope, sums, "slope")
    sums["theta slope"] += slope[len(eta) :].sum(axis=1)


def _slope(matrix: ModelMatrix, sums: Sums) -> Array:
    return np.append(matrix.vector(sums, "slope"), sums["theta slope"])


@dataclass(frozen=True, eq=False)
class _ExpansionPass:
    matrix: ModelMatrix
    family: Family
    point: Point
    curvature: Curvature
    raw_beta: Sequence[Array]
    raw_along: Sequence[Array] | None
    normalised: bool

    @np.errstate(all="ignore")  # a trial step that overflows is refused for its infinite loss
    def __call__(self, chunks: Iterable[Rows]) -> Sums:
        matrix, extra = self.matrix, len(self.point.theta)
        sums: Sums = matrix.zero_gram() | {"loss": 0.0, "response": np.zeros(2), "extreme": 0}
        for name in ["gradient", *range(extra)]:
            sums |= matrix.zero_vector(name)
        sums |= {"theta": np.zeros((extra + 1, extra))}
        sums |= {} if self.raw_along is None else _zero_slope(matrix, self.point)
        for rows in chunks:
            self._add(rows, sums)
        return sums

    def _add(self, rows: Rows, sums: Sums) -> None:
        """One chunk. Its design is gone before the next is made, which gets the same memory."""
        matrix, family, theta = self.matrix, self.family, self.point.theta
        count, extra = len(matrix.layouts), len(theta)
        y, w, chunk = rows.y, rows.w, matrix.chunk(rows.design)
        eta = chunk.times(self.raw_beta, rows.offsets)
        if self.normalised:
            _add_normaliser(sums, family, rows, self.point)
        if self.curvature == "start":
            guess = family.start(y, w)[0]
            weights = family.expected_hessian(y, guess, w, theta)
            chunk.add_gram(weights, sums, (weights * (eta - guess)).sum(axis=1))
            return
        loss = family.loss(y, eta, w, theta)
        sums["loss"] += loss.value
        if not np.isfinite(loss.value):
            return
        observed = self.curvature == "observed"
        weights = loss.hessian if observed else family.expected_hessian(y, eta, w, theta)
        chunk.add_gram(weights, sums, loss.gradient)
        if not family.is_quadratic:
            sums["response"] += (w @ family.observed(y), w.sum())
            sums["extreme"] += _extreme_rows(weights, w, count)
        else:
            sums["response"] += (loss.gradient.sum(), w.sum())
        if extra:
            sums["theta"][:extra] += loss.hessian[count:, count:].sum(axis=2)
            sums["theta"][extra] += loss.gradient[count:].sum(axis=1)
        for j in range(extra):
            chunk.add_transposed_times(loss.hessian[count + j], sums, j)
        if self.raw_along is not None:
            _add_slope(sums, family, rows, chunk, eta, theta, self.raw_along)


@np.errstate(all="ignore")
def _slope_pass(
    matrix: ModelMatrix,
    family: Family,
    point: Point,
    raw_beta: Sequence[Array],
    raw_along: Sequence[Array],
    chunks: Iterable[Rows],
) -> Sums:
    sums = _zero_slope(matrix, point)
    for rows in chunks:
        chunk = matrix.chunk(rows.design)
        eta = chunk.times(raw_beta, rows.offsets)
        _add_slope(sums, family, rows, chunk, eta, point.theta, raw_along)
        del chunk
    return sums


@dataclass(frozen=True, eq=False)
class Totals:
    """What the summary needs of the fitted rows. `information` gives the standard errors."""

    information: Arrow
    loss: float
    deviance: float
    scale_sums: Array
    normaliser: Normaliser
    extreme_rows: int  # whose weight has all but vanished, as under separation
    others: Sums | None = None  # of another summary that shared the pass


def _closing_pass(
    matrix: ModelMatrix, family: Family, point: Point, raw: Sequence[Array], chunks: Iterable[Rows]
) -> Sums:
    sums: Sums = matrix.zero_gram() | {
        "loss": 0.0,
        "deviance": 0.0,
        "scale": np.zeros(2),
        "extreme": 0,
    }
    for rows in chunks:
        chunk = matrix.chunk(rows.design)
        arguments = rows.y, chunk.times(raw, rows.offsets), rows.w, point.theta
        loss = family.loss(*arguments)
        expected = family.uses_expected_hessian and not family.is_canonical
        weights = family.expected_hessian(*arguments) if expected else loss.hessian
        chunk.add_gram(weights, sums)
        del chunk
        sums["loss"] += loss.value
        sums["deviance"] += family.total_deviance(loss, *arguments)
        sums["extreme"] += _extreme_rows(weights, rows.w, len(matrix.layouts))
        if family.has_scale:
            sums["scale"] += family.scale_sums(*arguments)
        _add_normaliser(sums, family, rows, point)
    return sums


def _normaliser_pass(family: Family, point: Point, chunks: Iterable[Rows]) -> Sums:
    sums: Sums = {}
    for rows in chunks:
        _add_normaliser(sums, family, rows, point)
    return sums


@dataclass(frozen=True, eq=False)
class Likelihood:
    source: Source
    matrix: ModelMatrix
    family: Family

    def holding_at_zero(self, aliased: Array) -> "Likelihood":
        return replace(self, matrix=self.matrix.holding_at_zero(aliased))

    def fitted_family(self, beta: Array) -> Family:
        """The family with whatever the `totals` at this β estimated, such as a baseline hazard."""
        return self.family

    def expansion_pass(
        self, point: Point, curvature: Curvature = "observed", along: Arrow | None = None
    ) -> Summariser:
        matrix, family = self.matrix, self.family
        normalised = point.log_scale is not None if family.has_scale else len(point.theta) > 0
        raw_along = None if along is None else matrix.raw_matrices(along)
        raw_beta = matrix.raw_vectors(point.beta)
        return _ExpansionPass(matrix, family, point, curvature, raw_beta, raw_along, normalised)

    @np.errstate(all="ignore")
    def expand(
        self,
        point: Point,
        curvature: Curvature = "observed",
        along: Arrow | None = None,
        sums: Sums | None = None,
    ) -> Expansion:
        """One pass, unless its `sums` are given. `along` is the G of `Expansion.slope`."""
        matrix, extra = self.matrix, len(point.theta)
        if sums is None:
            sums = self.source.total(self.expansion_pass(point, curvature, along), matrix.demands)
        mixed = np.reshape([matrix.vector(sums, j) for j in range(extra)], (extra, matrix.size))
        slope = None if along is None else _slope(matrix, sums)
        gradient = np.append(matrix.vector(sums, "gradient"), sums["theta"][extra])
        return Expansion(
            point,
            float(sums["loss"]) if np.isfinite(gradient).all() else np.inf,
            gradient,
            matrix.gram(sums),
            mixed.T,
            sums["theta"][:extra],
            _normaliser(sums),
            slope,
            curvature,
            sums["response"],
            sums["extreme"],
        )

    def slope(self, point: Point, along: Arrow) -> Array:
        """`Expansion.slope` alone, by a pass that forms no X'WX."""
        matrix = self.matrix
        raw = matrix.raw_vectors(point.beta), matrix.raw_matrices(along)
        each = partial(_slope_pass, matrix, self.family, point, *raw)
        return _slope(matrix, self.source.total(each, matrix.demands))

    def totals(self, point: Point, other: Summariser | None = None) -> Totals:
        matrix = self.matrix
        each = partial(_closing_pass, matrix, self.family, point, matrix.raw_vectors(point.beta))
        sums, normaliser = self._closing_sums(each, other, matrix.demands)
        loss, deviance = float(sums["loss"]), float(sums["deviance"])
        gram, others = matrix.gram(sums), sums_alongside(sums)
        return Totals(gram, loss, deviance, sums["scale"], normaliser, sums["extreme"], others)

    def totals_near(self, near: Expansion, point: Point, other: Summariser | None) -> Totals:
        """Without X, from an expansion all but at the point. For canonical families with no φ."""
        each = partial(_normaliser_pass, self.family, point)
        sums, normaliser = self._closing_sums(each, other, Demands(0, 1))  # too light for threads
        loss, others = near.loss_at(point.beta), sums_alongside(sums)
        return Totals(
            near.hessian, loss, 2 * loss, np.zeros(2), normaliser, near.extreme_rows, others
        )

    def _closing_sums(
        self, each: Summariser, other: Summariser | None, demands: Demands
    ) -> tuple[Sums, Normaliser]:
        both = partial(alongside, each, other) if other else each
        sums = self.source.total(both, demands)
        normaliser = _normaliser(sums)
        assert normaliser is not None
        return sums, normaliser
