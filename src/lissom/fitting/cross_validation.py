"""Neighbourhood cross-validation (Wood 2024, "On neighbourhood cross validation").

One Newton step from the fit gives the coefficients without the rows a of a fold:
Δ = (H + S - X_a'W_a X_a)⁻¹ X_a'g_a, with g and W the loss's derivatives in η. The criterion is the
loss of the rows that the fold predicts. Work is in coordinates z in which H + S is the identity.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from lissom.design.rows import MemorySource, Rows, Sums, add_sums
from lissom.families.base import Loss
from lissom.fitting.criteria import Evaluation
from lissom.fitting.direct_search import CriterionValue, DirectCriterion
from lissom.fitting.likelihood import Likelihood, Point
from lissom.fitting.neighbourhoods import FoldBatch, Neighbourhoods
from lissom.fitting.solution import Solution
from lissom.fitting.start import Objective
from lissom.linalg.arrow import Arrow
from lissom.linalg.sandwich import Sandwich
from lissom.parallel import row_slices, stream_threads
from lissom.records import Array

_CHUNK_NUMBERS = 2**18
_KEPT_BYTES = 2**29  # of designs, between passes


def _at(values: Array, places: Array) -> Array:
    """Rows of an array, and zeros for the padding."""
    taken = values.take(places, axis=0)
    taken[places < 0] = 0
    return taken


@dataclass(frozen=True, eq=False)
class _Downdate:
    """Solves with I - Z'WZ, for Z (folds, m, K, p) and W (folds, m, K, K), in the smaller space."""

    z: Array
    weights: Array

    @cached_property
    def _parts(self) -> tuple[Array, Array, Array]:
        z = self.z.reshape(len(self.z), -1, self.z.shape[-1])
        scalar = self.weights.shape[-1] == 1
        weighted = (self.weights * self.z if scalar else self.weights @ self.z).reshape(z.shape)
        product = weighted @ z.mT if z.shape[1] < z.shape[2] else z.mT @ weighted
        matrix = np.eye(product.shape[1]) - product
        return z, weighted, 1 / matrix if matrix.shape[1] == 1 else np.linalg.inv(matrix)

    def solve(self, right: Array) -> Array:
        z, weighted, inverse = self._parts
        if z.shape[1] >= z.shape[2]:
            return np.einsum("bpq,bq->bp", inverse, right)
        inner = np.einsum("bmn,bn->bm", inverse, np.einsum("bmp,bp->bm", weighted, right))
        return right + np.einsum("bm,bmp->bp", inner, z)


@dataclass(frozen=True, eq=False)
class _FullFit:
    """`root` is R with RR' = (H + S)⁻¹, so that z = XR."""

    likelihood: Likelihood
    point: Point
    root: Array
    gamma: float
    is_quadratic: bool  # QNCV


class _BatchAtFit:
    """A batch at the fit. Arrays have the rows first: z is (n, K, p)."""

    def __init__(self, full_fit: _FullFit, batch: FoldBatch) -> None:
        matrix, rows, point = full_fit.likelihood.matrix, batch.rows, full_fit.point
        self.full_fit, self.batch, self.family = full_fit, batch, full_fit.likelihood.family
        self.chunk, self.count = matrix.chunk(rows.design), len(matrix.layouts)
        self.eta = self.chunk.times(matrix.raw_vectors(point.beta), rows.offsets)
        self.z = self.chunk.times_matrix(full_fit.root)
        self.loss = self.family.loss(rows.y, self.eta, rows.w, point.theta)
        self.slopes = self.loss.gradient[: self.count].T
        self.weights = self.loss.hessian[: self.count, : self.count].transpose(2, 0, 1)
        self.dropped = _at(self.z, batch.dropped)
        alike = batch.predicted is batch.dropped
        self.predicted = self.dropped if alike else _at(self.z, batch.predicted)
        self.downdate = _Downdate(self.dropped, _at(self.weights, batch.dropped))
        pull = np.einsum("bmkp,bmk->bp", self.dropped, _at(self.slopes, batch.dropped))
        self.steps = self.downdate.solve(pull)
        self.real = batch.predicted >= 0
        self.targets = batch.predicted[self.real]
        self.moves = np.einsum("bmkp,bp->bmk", self.predicted, self.steps)[self.real]

    def _gathered(self, places: Array, values: Array) -> Array:
        """Sums by row, with the rows last, of values (any, ...) at these places."""
        flat = values.reshape(len(places), -1).T
        sums = [np.bincount(places + 1, each, len(self.z) + 1)[1:] for each in flat]
        return np.reshape(sums, (*values.shape[1:], -1))

    def _predicted_loss(self, rows: Rows) -> tuple[Loss, Array, Array]:
        """With its gradient at fixed moves, its slope in those, and how it depends on W."""
        count, gamma, theta = self.count, self.full_fit.gamma, self.full_fit.point.theta
        eta, moves = self.eta[:, self.targets], self.moves.T
        if not self.full_fit.is_quadratic:
            loss = self.family.loss(rows.y, eta + gamma * moves, rows.w, theta)
            return loss, gamma * loss.gradient[:count], np.zeros((len(rows), count, count))
        loss = self.family.loss(rows.y, eta, rows.w, theta)
        bend = np.einsum("akn,kn->an", loss.hessian[:, :count], moves)
        rise = np.vdot(loss.gradient[:count] + bend[:count] / 2, moves)
        loss = Loss(loss.value + gamma * rise, loss.gradient + gamma * bend, loss.hessian)
        slopes = gamma * (self.slopes[self.targets].T + bend[:count])
        return loss, slopes, gamma / 2 * self.moves[:, :, None] * self.moves[:, None]

    @np.errstate(all="ignore")
    def sums(self) -> Sums:
        """The loss, and its derivatives by the adjoint u = (I - Z'WZ)⁻¹ ∂loss/∂Δ of each fold.

        "outer" is Σ uΔ'. The loss falls by its product with any change in H + S.
        """
        rows, point, count = self.batch.rows, self.full_fit.point, self.count
        own = Rows({}, rows.y, rows.w).take(self.targets)
        loss, slopes, along = self._predicted_loss(own)
        padded = np.zeros(self.predicted.shape[:3])
        padded[self.real] = slopes.T
        adjoints = self.downdate.solve(np.einsum("bmkp,bmk->bp", self.predicted, padded))
        pushes, moves = (
            np.einsum("bmkp,bp->bmk", self.dropped, each).reshape(-1, count)
            for each in (adjoints, self.steps)
        )
        places = self.batch.dropped.ravel()
        by_row = self._gathered(self.targets, loss.gradient.T)
        by_row += np.einsum(
            "akn,kn->an", self.loss.hessian[:, :count], self._gathered(places, pushes)
        )
        if not self.family.is_quadratic:
            along = self._gathered(self.targets, along)
            along += self._gathered(places, pushes[:, :, None] * moves[:, None])
            along = (along + along.transpose(1, 0, 2)) / 2
            by_row += self.family.hessian_slope(rows.y, self.eta, rows.w, point.theta, along)
        sums = self.full_fit.likelihood.matrix.zero_vector("slope")
        self.chunk.add_transposed_times(by_row, sums, "slope")
        normaliser = self.family.normaliser(own.y, own.w, point.log_scale or 0.0, point.theta)
        return sums | {
            "loss": loss.value,
            "outer": adjoints.T @ self.steps,
            "theta": by_row[count:].sum(axis=1),
            "normaliser": np.append(normaliser.value, normaliser.gradient),
        }

    def single_steps(self, moves: Array) -> Array:
        """Δ (n, p) for each row dropped alone, with its residual measured from η + moves (n, K)."""
        slopes = self.slopes + np.einsum("nkl,nl->nk", self.weights, moves)
        alone = _Downdate(self.z[:, None], self.weights[:, None])
        return alone.solve(np.einsum("nkp,nk->np", self.z, slopes))


def _one_by_one(full_fit: _FullFit, jackknife: bool, chunks: Iterable[Rows]) -> Sums:
    size = max(_CHUNK_NUMBERS // full_fit.root.shape[1], 256)
    parts = (
        rows if len(rows) <= size else rows.take(some)
        for rows in chunks
        for some in row_slices(len(rows), size)
    )
    folds = (_BatchAtFit(full_fit, FoldBatch.one_by_one(rows)) for rows in parts)
    return add_sums({"squares": f.steps.T @ f.steps} if jackknife else f.sums() for f in folds)


class CrossValidation(DirectCriterion):
    """NCV or QNCV, which starts from REML. With no neighbourhoods each row is left out in turn."""

    def __init__(self, name: str, neighbourhoods: Neighbourhoods | None) -> None:
        self.name, self.neighbourhoods = name, neighbourhoods
        self._batches: list[FoldBatch] = []

    def _full_fit(self, objective: Objective, current: Evaluation) -> _FullFit:
        is_exact = objective.likelihood.family.is_quadratic
        point = (
            current.point if is_exact else replace(current.point, beta=current.expansion.point.beta)
        )
        root, gamma = current.inverse.root, objective.criterion.gamma
        return _FullFit(objective.likelihood, point, root, gamma, self.name == "QNCV")

    def _batches_of(self, likelihood: Likelihood) -> list[FoldBatch]:
        if not self._batches:
            matrix, source, folds = likelihood.matrix, likelihood.source, self.neighbourhoods
            assert folds and isinstance(source, MemorySource)
            cached = folds.dropped.nnz * matrix.demands.row_bytes < _KEPT_BYTES
            self._batches = [*folds.batches(source.rows, matrix.size * len(matrix.layouts), cached)]
        return self._batches

    def score(self, objective: Objective, current: Evaluation) -> CriterionValue:
        likelihood, full_fit = objective.likelihood, self._full_fit(objective, current)
        matrix, family, criterion = likelihood.matrix, likelihood.family, objective.criterion
        if self.neighbourhoods is None:
            sums = likelihood.source.total(partial(_one_by_one, full_fit, False), matrix.demands)
        else:
            batches = self._batches_of(likelihood)
            sums = add_sums(
                stream_threads(lambda each: _BatchAtFit(full_fit, each).sums(), batches)
            )
        outer = Arrow(full_fit.root @ (sums["outer"] + sums["outer"].T) @ full_fit.root.T / 2)
        slope = np.append(matrix.vector(sums, "slope"), sums["theta"])
        if not family.is_quadratic:
            slope -= likelihood.slope(full_fit.point, outer)
        in_beta, in_theta = np.split(slope, [matrix.size])
        loss = sums["loss"] + in_beta @ (current.beta - full_fit.point.beta) + current.floor
        gradient = in_beta @ current.jacobian
        gradient += np.append(-outer.traces(current.penalties.slopes), in_theta)
        precision = math.exp(-(full_fit.point.log_scale or 0))
        constant, *rises = sums["normaliser"]
        value, gradient = loss * precision + constant, gradient * precision
        gradient[criterion.n_free :] += rises[1:]
        if criterion.estimates_scale:
            gradient = np.insert(gradient, criterion.n_free, rises[0] - loss * precision)
        is_deviance = family.n_predictors == 1 and not family.n_parameters
        return CriterionValue(value, gradient, 2 * loss if is_deviance else value)

    def _spread(self, full_fit: _FullFit, n_rows: int, edf: float) -> Array:
        """The covariance of z over samples, allowing for correlation within neighbourhoods."""
        assert self.neighbourhoods
        batches, size = self._batches_of(full_fit.likelihood), full_fit.root.shape[1]
        moves = np.zeros((n_rows, len(full_fit.likelihood.matrix.layouts)))
        spread = np.zeros((size, size))
        for folds in stream_threads(partial(_BatchAtFit, full_fit), batches):
            moves[folds.batch.places[folds.targets]] = folds.moves
            counts = (folds.batch.dropped >= 0).sum(axis=1).clip(1)
            spread += (folds.steps.T * (1 / counts - 1 / n_rows)) @ folds.steps
        if self.neighbourhoods.jackknife:
            return spread * n_rows / self.neighbourhoods.dropped.shape[0]

        def products(batch: FoldBatch) -> Array:
            steps = _BatchAtFit(full_fit, batch).single_steps(moves[batch.places])
            return _at(steps, batch.predicted).sum(axis=1).T @ _at(steps, batch.dropped).sum(axis=1)

        spread = sum(stream_threads(products, batches), 0 * spread)
        values, vectors = np.linalg.eigh((spread + spread.T) / 2)
        return vectors * values.clip(0) @ vectors.T * n_rows / max(n_rows - edf, 1)

    def completed(self, objective: Objective, best: Evaluation, solution: Solution) -> Solution:
        """With the jackknife's covariance, plus the Bayesian allowance for bias, scaled alike."""
        solution, folds = super().completed(objective, best, solution), self.neighbourhoods
        if not solution.scale > 0 or (folds and folds.jackknife is False):
            return solution
        full_fit, likelihood = self._full_fit(objective, best), objective.likelihood
        each, root = partial(_one_by_one, full_fit, True), full_fit.root
        if folds:
            spread = self._spread(full_fit, solution.n_obs, float(solution.edf.sum()))
        else:
            spread = likelihood.source.total(each, likelihood.matrix.demands)["squares"]
        bias = root.T @ (best.penalty @ root)
        frequentist = root @ (np.eye(len(bias)) - bias) @ root.T
        bias *= np.vdot(root @ spread, root) / frequentist.trace()
        covariance = root @ (spread + bias) @ root.T / solution.scale
        covariance[solution.aliased] = covariance[:, solution.aliased] = 0
        inverse = solution.inverse
        return replace(solution, inverse=Sandwich(covariance, inverse.log_determinant, inverse))
