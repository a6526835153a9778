"""Cox's partial likelihood, for rows in memory.

With d events and mean covariates m among those at risk at each time, the Hessian is X'WX - Σ d mm',
where W has each row's expected number of events. Rows are dense, and are taken less one row of
their stratum: that changes nothing, but keeps the two parts from cancelling.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lissom.design.rows import MemorySource, Rows, Summariser, Sums
from lissom.families.base import Family, Normaliser
from lissom.families.cox import Baseline, Cox, event_deviance
from lissom.fitting.likelihood import Curvature, Expansion, Likelihood, Point, Totals
from lissom.fitting.risk_sets import Risks, RiskSets, running
from lissom.linalg.arrow import Arrow
from lissom.parallel import map_threads, row_slices, stream_threads
from lissom.records import Array
from lissom.terms.limits import require_room

_CHUNK_NUMBERS = 2**17
_LEAST_CHUNK_ROWS = 1024
_KEPT_BYTES = 2**29  # of dense rows, between passes
_FEW_ROWS = 5  # a time that fewer events share is some row's own
_KNOT_STEP = 0.005  # of log S. A risk set's mean moves by at most this share of its range


@dataclass(frozen=True, eq=False)
class PartialLikelihood(Likelihood):
    _dense: dict[int, Array] = field(default_factory=dict, init=False)
    _families: dict[bytes, Family] = field(default_factory=dict, init=False)  # by β
    # What the last expansion found, for `slope` to use up.
    _latest: dict[Point, tuple[Risks, Array]] = field(default_factory=dict, init=False)

    @cached_property
    def _rows(self) -> Rows:
        assert isinstance(self.source, MemorySource)
        return self.source.rows

    @cached_property
    def _sets(self) -> RiskSets:
        sets = RiskSets.of(self._rows.y, self._rows.w)
        require_room("The risk sets' means", 2 * len(sets.fresh) * self.matrix.size)
        return sets

    @cached_property
    def _chunks(self) -> list[slice]:
        return row_slices(
            len(self._sets.order), max(_CHUNK_NUMBERS // self.matrix.size, _LEAST_CHUNK_ROWS)
        )

    def _evaluated(self, places: Array) -> Array:
        design = self._rows.take(self._sets.order[places]).design(self.matrix.layouts[0])
        return design.times_matrix(self.matrix.maps[0])

    @cached_property
    def _references(self) -> Array:
        """The middle row of each stratum. Outliers gather at the ends."""
        sets = self._sets
        ends = np.append(sets.bounds[:-1][sets.fresh], sets.bounds[-1])
        return self._evaluated((ends[:-1] + ends[1:]) // 2)

    def _x(self, rows: slice) -> Array:
        if (x := self._dense.get(rows.start)) is None:
            sets, x = self._sets, self._evaluated(np.r_[rows])
            several = len(self._references) > 1
            x -= self._references[sets.stratum[sets.group[rows]] if several else 0]
            if 8 * rows.stop * x.shape[1] <= _KEPT_BYTES:
                self._dense[rows.start] = x
        return x

    def _eta(self, beta: Array) -> Array:
        _ = self._references  # before the threads want them
        eta = np.concatenate(map_threads(lambda rows: self._x(rows) @ beta, self._chunks))
        return eta if self._rows.offsets is None else eta + self._rows.offsets[0, self._sets.order]

    def _sweep(self, risks: Risks) -> tuple[Array, Array, Array]:
        """The gradient, X'WX, and the risk sets' means of x."""
        from scipy.sparse import csr_array

        sets, size, expected = self._sets, self.matrix.size, risks.expected

        def each(rows: slice) -> tuple[Array, Array, slice, Array]:
            x, first, last = self._x(rows), sets.group[rows.start], sets.group[rows.stop - 1]
            bounds = (sets.bounds[first : last + 2] - rows.start).clip(0, len(x))
            by_group = csr_array((risks.shares[rows], np.arange(len(x)), bounds))
            rooted = x * np.sqrt(expected[rows])[:, None]
            slope = (expected[rows] - sets.events[rows]) @ x
            return slope, rooted.T @ rooted, slice(first, last + 1), by_group @ x

        gradient = np.zeros(size)
        gram = np.zeros((size, size))
        means = np.zeros((len(risks.keep), size))
        for slope, product, groups, sums in stream_threads(each, self._chunks):
            gradient += slope
            gram += product
            means[groups] += sums
        return gradient, gram, running(risks.keep, means)

    @cached_property
    def _group_chunks(self) -> list[slice]:
        return row_slices(len(self._sets.fresh), self._chunks[0].stop)

    @np.errstate(all="ignore")
    def slope(self, point: Point, along: Arrow) -> Array:
        """The slope of tr(G H) in β, for G `along`.

        That is Σ d E[(x - m)'G(x - m) (x - m)], with E over each risk set, gathered by row.
        """
        sets, deaths = self._sets, self._sets.deaths
        risks, means = (
            self._latest.pop(point) if point in self._latest else self._expanded(point)[1:]
        )
        of_means, middle = np.empty(len(deaths)), along.corner

        def spread(rows: slice) -> Array:
            return np.einsum("ij,ij->i", (x := self._x(rows)) @ middle, x)

        spreads = np.concatenate(map_threads(spread, self._chunks))

        def of_groups(groups: slice) -> None:
            of_means[groups] = np.einsum(
                "ij,ij->i", turned := means[groups] @ middle, means[groups]
            )
            np.multiply(turned, deaths[groups, None], out=means[groups])

        map_threads(of_groups, self._group_chunks)
        pulls = risks.integral(means)
        constants = risks.integral(deaths * (2 * of_means - risks.means(spreads)))

        def of_rows(rows: slice) -> Array:
            x, groups = self._x(rows), sets.group[rows]
            rest = constants[groups] - 2 * np.einsum("ij,ij->i", x, pulls.take(groups, axis=0))
            return (risks.expected[rows] * spreads[rows] + risks.shares[rows] * rest) @ x

        return np.sum(map_threads(of_rows, self._chunks), axis=0)

    @np.errstate(all="ignore")
    def _expanded(self, point: Point) -> tuple[Expansion, Risks, Array]:
        self._latest.clear()
        sets, eta, size = self._sets, self._eta(point.beta), self.matrix.size
        risks, deaths = sets.at(eta), sets.deaths
        loss = float(sets.events @ (risks.log_totals[sets.group] - eta))
        gradient, hessian, means = self._sweep(risks)

        def squared(groups: slice) -> Array:
            rooted = means[groups] * np.sqrt(deaths[groups])[:, None]
            return rooted.T @ rooted

        for product in stream_threads(squared, self._group_chunks):
            hessian -= product
        if (aliased := self.matrix.aliased) is not None:
            hessian[aliased, aliased] = 1
        # Under separation, some rows' shares of their risk sets vanish.
        at_risk = sets.bounds[1:] - sets.bounds[:-1][sets.fresh][sets.stratum]
        extreme = np.count_nonzero(risks.shares * at_risk[sets.group] < 1e-5)
        expansion = Expansion(
            point,
            loss if np.isfinite(loss + gradient.sum()) else np.inf,
            gradient,
            Arrow(hessian),
            np.zeros((size, 0)),
            np.zeros((0, 0)),
            None,
            None,
            "observed",
            np.zeros(2),
            int(extreme),
        )
        return expansion, risks, means

    def expand(
        self,
        point: Point,
        curvature: Curvature = "observed",
        along: Arrow | None = None,
        sums: Sums | None = None,
    ) -> Expansion:
        expansion, risks, means = self._expanded(point)
        self._latest[point] = risks, means
        return replace(expansion, slope=self.slope(point, along)) if along else expansion

    def totals(self, point: Point, other: Summariser | None = None) -> Totals:
        sets, (expansion, risks, means) = self._sets, self._expanded(point)
        deviance = sets.weights @ event_deviance(
            sets.events / sets.weights, risks.expected / sets.weights
        )
        self._families[point.beta.tobytes()] = self._with_baseline(point.beta, risks, means)
        return Totals(
            expansion.hessian,
            expansion.loss,
            float(deviance),
            np.zeros(2),
            Normaliser.without_scale(0.0),
            expansion.extreme_rows,
        )

    def totals_near(self, near: Expansion, point: Point, other: Summariser | None) -> Totals:
        return self.totals(point)

    def fitted_family(self, beta: Array) -> Family:
        return self._families[beta.tobytes()]

    def _with_baseline(self, beta: Array, risks: Risks, means: Array) -> Family:
        sets, y = self._sets, self._rows.y
        deaths, hazards, last_rows = sets.deaths, risks.hazards, sets.order[sets.bounds[1:] - 1]
        means *= deaths[:, None]
        is_knot = sets.fresh | np.roll(sets.fresh, -1)
        log_hazards = np.log(hazards) - risks.log_totals - (self._references @ beta)[sets.stratum]
        steps = np.diff([risks.log_totals // _KNOT_STEP, log_hazards // (4 * _KNOT_STEP)]).any(
            axis=0
        )
        is_knot |= np.append(steps, False) | np.append(False, steps)
        times, strata = y[last_rows, 0], y[last_rows, 2]
        order = np.argsort(sets.stratum[::-1], kind="stable")
        order = len(order) - 1 - order
        knots = order[is_knot[order]]
        means = risks.integral(means)[knots] / hazards[knots, None]
        counts = sets.totals(sets.events > 0)
        baseline = Baseline(
            strata[order],
            times[order],
            log_hazards[order],
            (running(risks.keep**2, deaths.copy(), backwards=True) / hazards**2)[order],
            np.flatnonzero(is_knot[order]),
            means + self._references[sets.stratum[knots]],
            np.unique(y[:, 2]),
            int(counts.sum()),
            bool(counts.min() < _FEW_ROWS),
        )
        assert isinstance(self.family, Cox)
        return replace(self.family, baseline=baseline)
