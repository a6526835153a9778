"""What `tp`, `ds`, `gp` and `sos` share: the points that a kernel's eigenvectors are found on."""

import math
from collections.abc import Sequence

import numpy as np

from lissom.bases.basis import Basis
from lissom.bases.kernels import KernelBasis
from lissom.bases.low_rank import centres_in_space, masses_on_a_line
from lissom.bases.radial import monomial_powers, monomials
from lissom.bases.sampling import sample_as_in_r
from lissom.bases.stand_ins import are_own, knots_around
from lissom.design.blocks import Margin
from lissom.errors import DataError, checked_whole
from lissom.records import Array
from lissom.smooths.contract import ANY_NUMBER, Block, SmoothType
from lissom.smooths.request import Request, require_size

# mgcv makes these bases from all distinct points up to this many, and then from a sample.
_MOST_CENTRES = 2_000
_MANY_ROWS = 20_000
_MOST_RANKED = 2**20  # distinct values whose ranks are known, whatever the source of the rows


def default_size(polynomials: int, dimension: int) -> int:
    return polynomials + (10, 30, 100)[min(dimension, 3) - 1]


def _chooses_its_sample(request: Request) -> bool:
    return bool({"max.knots", "seed"} & request.xt.keys())


def require_spread(request: Request, points: Array, order: int) -> None:
    centred = points - [each.mean for each in request.covariates]
    values = monomials(centred, monomial_powers(points.shape[1], order - 1))
    lengths = np.linalg.norm(values, axis=0).clip(1e-300)
    if np.linalg.matrix_rank(values / lengths) < values.shape[1]:
        raise DataError(
            f"The points of {request.names} lie on a line or a plane, so {request.label} is not "
            "determined. Smooth fewer variables together."
        )


def _sampled_on_a_line(request: Request, most: int, seed: int) -> Array:
    """mgcv's own sample of the distinct values. Of more than a file's sketch keeps, a typical one.

    All the values would give the basis to the far tails, which a sample seldom reaches.
    """
    distinct, ranks = request.distinct, request.covariates[0].ranks
    if len(distinct) <= most:
        return distinct
    if ranks is None and len(distinct) <= _MOST_RANKED:
        return distinct[sample_as_in_r(len(distinct), most, seed)]
    shares = np.arange(1, most + 1) / (most + 1)
    if ranks is None:
        return distinct[(shares * (len(distinct) - 1)).round().astype(int)]
    return np.interp(shares * ranks[-1], ranks, distinct)


def _knots_on_a_line(request: Request, points: Array, size: int, degree: int) -> Array | None:
    """Knots that hold the basis of these points, or None if the points may be the knots."""
    covariate = request.covariates[0]
    n_rows, sampled = len(covariate.values), len(points) < len(covariate.distinct)
    few = n_rows > _MANY_ROWS or sampled
    if len(points) <= 250 or not few:
        if not are_own(points, covariate.ordered).any():
            return None
        few = False
    if degree == 1:
        count = max(250 if few else 1_000, 10 * size)
    elif few:  # with many rows, fewer knots keep X'WX in the cache
        count = max(64 if sampled and n_rows > 5_000 else 128, 4 * size)
    else:
        resolved = 100 + 22 * min(math.ceil(n_rows / 400), 5)
        count = min(max(resolved, 8 * size), 30 + 2 * len(points))
    return knots_around(points, covariate.distinct[0], covariate.distinct[-1], count, degree)


def _sampled_in_space(request: Request, most: int, seed: int, centred: bool) -> Array:
    """mgcv's own sample, which it draws from the points in the order of their text."""
    points, count = request.points(_MOST_RANKED)
    if count <= most:
        return points
    written = points - [each.mean * centred for each in request.covariates]
    texts = ["*".join(f"{value:.15g}" for value in point) for point in written.tolist()]
    return points[np.argsort(texts)[sample_as_in_r(len(points), most, seed)]]


class LowRank(SmoothType):
    dimensions: Sequence[int] = ANY_NUMBER
    xt_names = ("max.knots", "seed")
    samples_centred = False

    def points(self, request: Request) -> tuple[Array, int]:
        """The points (count, variables) that the basis is built on, and how many there could be."""
        if request.knot_points is not None:
            firsts = np.unique(request.knot_points, axis=0, return_index=True)[1]
            points = request.knot_points[firsts if len(request.keys) == 1 else np.sort(firsts)]
            require_size(request.label, len(points))
            return points, len(points)
        require_size(request.label, least := max(_MOST_CENTRES, request.k[0] or 0))
        most = checked_whole("max.knots", request.xt.get("max.knots", least), 1, 20_000)
        seed = checked_whole("seed", request.xt.get("seed", 1), 1 - 2**31, 2**31 - 1)
        if len(request.keys) == 1:
            points = _sampled_on_a_line(request, most, seed)[:, None]
        elif _chooses_its_sample(request):
            points = _sampled_in_space(request, most, seed, self.samples_centred)
        else:
            return request.points(self.most_points(request.k[0], request.xt))
        return points, len(points)

    def centres(
        self, request: Request, points: Array, count: int, size: int, degree: int = 3
    ) -> tuple[Array, Array | None]:
        """Centres that stand for the points, and the root of their masses; or the points, and None.

        On a line, the kernel is interpolated between centres by polynomials of this `degree`.
        """
        if request.knots is not None:
            return points, None
        if points.shape[1] == 1:
            request.check_resolution(points[:, 0], 1e-3)
            if (knots := _knots_on_a_line(request, points[:, 0], size, degree)) is None:
                return points, None
            return knots[:, None], masses_on_a_line(points[:, 0], knots, degree)
        if count <= max(_MOST_CENTRES, 4 * (request.k[0] or 0)) or _chooses_its_sample(request):
            return points, None
        centres, masses = centres_in_space(points, max(200, size + 160))
        return centres, np.sqrt(masses)

    def kernel(
        self, request: Request, centres: Array, name: str, shape: float, degree: int
    ) -> KernelBasis:
        """A kernel at the centres, as yet with no functions."""
        shift = np.array([each.mean for each in request.covariates])
        empty = np.zeros((len(centres) + math.comb(degree + len(shift), degree), 0))
        return KernelBasis(name, float(shape), degree, shift, centres - shift, empty)

    def sampled(self, request: Request, basis: Basis) -> tuple[Array, Array]:
        """The functions at rows that stand for all, and those rows' shares."""
        columns, weights = request.sample(request.keys)
        points = np.column_stack([columns[key] for key in request.keys])
        return basis.evaluate(points), weights / weights.sum()

    def tied(self, request: Request, basis: Basis, root: Array | None) -> Block:
        on_points = len(request.keys) > 1 and root is None and request.knots is None
        margin = Margin(request.keys, basis, on_points and request.has_own_points)
        return Block((margin,), basis.penalty_roots)
