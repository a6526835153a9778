"""The forward and backward passes of MARS (Friedman 1991, algorithms 2 and 3)."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import lapack

from lissom.bases.hinges import Hinge
from lissom.parallel import map_threads
from lissom.records import Array
from lissom.selection.mars_scans import (
    MOST_KNOTS,
    Candidate,
    Grid,
    KnotScan,
    LevelScan,
    Scan,
    search_cost,
)

# A product of hinges, by the numbers of their variables.
Function: TypeAlias = dict[int, Hinge]

_EXACT = 1e-14  # a share of the total sum of squares
_DEPENDENT = 1e-14  # a share of a column's squared length
_LEAST_THREADED = 50_000  # rows times variables


def _spread(ordered: Array, count: int) -> Array:
    """Up to `count` of some sorted values: most by rank, and some by size for the thin tails."""
    distinct = ordered[np.diff(ordered, prepend=-np.inf) > 0]
    if len(distinct) <= count:
        return distinct
    by_size = distinct.searchsorted(np.linspace(distinct[0], distinct[-1], count // 4)[:-1])
    by_rank = np.linspace(0, len(distinct) - 1, count - count // 4).astype(int)
    return distinct[np.union1d(by_size, by_rank)]


class Search:
    """`n_levels` is 0 for a numeric variable. Row 0 of `columns` is the centred response."""

    def __init__(
        self, xs: Sequence[Array], n_levels: Sequence[int], y: Array, w: Array, most_terms: int
    ) -> None:
        self.xs, self.n_levels, self.n_rows = xs, n_levels, len(y)
        self.root = np.sqrt(w / w.mean())
        self.columns = np.empty((most_terms + 1, len(y)))
        centred = y - y[0]
        centred -= np.average(centred, weights=w)
        self.unit = np.abs(centred).max() or 1.0
        self.columns[0] = self.root * (centred / self.unit)
        self.total = self.rss = float(self.columns[0] @ self.columns[0])
        self.functions: list[Function] = []
        self.triangle = np.zeros((most_terms, most_terms))
        self.residual_weights = np.append(-1.0, np.zeros(most_terms))
        self.effects = self.residual_weights[1:]
        self.scans: list[tuple[Function, Scan]] = []
        self.parents: list[tuple[Function, Array]] = [({}, self.root)]
        self.ordered: dict[int, Array] = {}
        self._add_column({}, self.root)

    def _each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        threaded = self.n_rows * len(self.xs) > _LEAST_THREADED
        return map_threads(function, items) if threaded else [function(item) for item in items]

    def _grids(self) -> list[Grid]:
        numeric = [v for v, count in enumerate(self.n_levels) if not count]
        grids = [Grid.empty(numeric, MOST_KNOTS, self.n_rows)] if numeric else []

        def place(position: int) -> None:
            x = self.xs[numeric[position]]
            ordered = self.ordered[numeric[position]] = np.sort(x)
            grids[0].place(position, x, _spread(ordered, MOST_KNOTS))

        self._each(place, range(len(numeric)))
        for v in np.flatnonzero(self.n_levels).tolist():
            grids.append(Grid.empty([v], self.n_levels[v], self.n_rows))
            grids[-1].bins[0] = self.xs[v]
        return grids

    def _add_column(self, function: Function, values: Array) -> None:
        """Gram-Schmidt, repeated where the first round cancelled many digits but not all."""
        count = len(self.functions)
        if count == len(self.effects):
            return
        earlier, length = self.columns[1 : count + 1], values @ values
        shares, left = np.zeros(count), values
        for _ in range(2):
            shares += (own := earlier @ left)
            left = left - own @ earlier
            if not _DEPENDENT * length < (norm := left @ left) <= 1e-4 * length:
                break
        if norm > _DEPENDENT * length:
            column = np.multiply(left, norm**-0.5, out=self.columns[count + 1])
            self.triangle[: count + 1, count] = np.append(shares, norm**0.5)
            self.effects[count] = column @ self.columns[0]
            self.rss -= self.effects[count] ** 2
            self.functions.append(function)

    def _best_of(self, scan: Scan, penalty: float) -> Candidate:
        scan.update(self.columns[: len(self.functions) + 1], self.residual_weights)
        return scan.best(self.rss / self.n_rows, penalty)

    def _refined(self, parent: Function, scan: Scan, best: Candidate, penalty: float) -> Candidate:
        """The best knot among the values between the winner's two neighbours on the grid."""
        v = best.variable
        ordered, knots = self.ordered[v], scan.grid.knots[scan.grid.variables.index(v)]
        k = int(np.argmax(knots == best.hinge.knot))
        window = ordered[ordered.searchsorted(knots[k - 1]) : ordered.searchsorted(knots[k + 1])]
        if len(finer := _spread(window, MOST_KNOTS - 2)) <= 2:
            return best
        grid = Grid.empty([v], MOST_KNOTS, self.n_rows)
        grid.place(0, self.xs[v], np.union1d(finer, ordered[[0, -1]]))
        found = self._best_of(KnotScan(scan.parent, grid, set(parent), len(self.xs)), penalty)
        return found if found.score > best.score else best

    def _halves(self, best: Candidate) -> list[Hinge]:
        hinge = best.hinge
        if hinge.levels:
            others = set(range(self.n_levels[best.variable])) - set(hinge.levels)
            return [hinge, Hinge(levels=tuple(sorted(others)))]
        return [hinge, Hinge(hinge.knot, -1)] if hinge.sign else [hinge]

    def _start_scans(self, grids: list[Grid]) -> None:
        def start(job: tuple[Function, Array, Grid]) -> tuple[Function, Scan]:
            parent, values, grid = job
            kind = LevelScan if self.n_levels[grid.variables[0]] else KnotScan
            return parent, kind(values, grid, set(parent), len(self.xs))

        jobs = [(*pair, g) for pair in self.parents for g in grids if {*g.variables} - {*pair[0]}]
        self.scans[:0] = self._each(start, jobs)  # first, as they have the most columns to see
        self.parents = []

    def grow(self, degree: int, penalty: float) -> None:
        """Add the best pair of hinges until there is no room, or it gains too little."""
        grids = self._grids()
        while len(self.functions) < len(self.effects) and self.rss > _EXACT * self.total:
            self._start_scans(grids)
            found = self._each(lambda pair: self._best_of(pair[1], penalty), self.scans)
            # Of candidates that only rounding tells apart, the oldest parent's wins.
            top = max(each.score for each in found)
            winner = max(j for j, each in enumerate(found) if each.score >= top - 1e-10 * abs(top))
            (parent, scan), best = self.scans[winner], found[winner]
            if top == -np.inf or best.gain < min(1e-3, 20 / self.n_rows) * self.rss:
                return
            # At a smooth peak, a finer grid gains at most a quarter of the drop.
            if best.drop > 4 * (self.rss - best.gain) / self.n_rows:
                best = self._refined(parent, scan, best, penalty)
            before = len(self.functions)
            for hinge in self._halves(best):
                function = parent | {best.variable: hinge}
                values = scan.parent * hinge(self.xs[best.variable])
                self._add_column(function, values)
                if len(function) < degree:
                    self.parents.append((function, values))
            if len(self.functions) == before:
                return

    def _gcv(self, rss: float, cost: float) -> float:
        """Equation 30."""
        spare = 1 - cost / self.n_rows
        return max(rss, _EXACT * self.total) / self.n_rows / spare**2 if spare > 0 else np.inf

    def prune(self, penalty: float) -> tuple[list[Function], Array]:
        """Drop the least useful function in turn. The best set, and the GCV at each size from 1."""
        count = len(self.functions)
        kept, rss, path, scores = list(range(count)), self.rss, [], []
        # Equation 32, with half the penalty for each hinge of a pair.
        newest = [self.n_levels[[*function][-1]] for function in self.functions[1:]]
        costs = [1.0, *(1 + penalty / 2 + search_cost(n_levels) for n_levels in newest)]
        triangle = self.triangle[:count, :count]
        joined = np.column_stack(
            [triangle / np.linalg.norm(triangle, axis=0), self.effects[:count]]
        )
        while True:
            path.append(list(kept))
            scores.append(self._gcv(rss, sum(costs[j] for j in kept)))
            if len(kept) == 1:
                break
            inverse = lapack.dtrtri(joined[:, :-1])[0]
            losses = (inverse @ joined[:, -1]) ** 2 / np.square(inverse).sum(axis=1)
            weakest = 1 + int(losses[1:].argmin())
            rss += losses[weakest]
            del kept[weakest]
            joined = np.triu(lapack.dgeqrf(np.delete(joined, weakest, axis=1))[0][:-1])
        gcv = np.array(scores[::-1])
        return [self.functions[j] for j in path[::-1][gcv.argmin()]], gcv * self.unit**2
