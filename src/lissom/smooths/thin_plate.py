"""`tp` and `ts`: thin plate regression splines (Wood 2003)."""

import math
from dataclasses import replace

import numpy as np

from lissom.bases import thin_plate
from lissom.bases.low_rank import rescaled
from lissom.bases.radial import default_order
from lissom.bases.spline import SplineBasis
from lissom.smooths.contract import Block, register
from lissom.smooths.low_rank import LowRank, require_spread
from lissom.smooths.request import Request, require_size

_Plate = SplineBasis | thin_plate.ThinPlateBasis


@register("tp")
class ThinPlate(LowRank):
    """`m` is the order of the derivative. With `m=c(order, 0)` it has no polynomials."""

    samples_centred = True

    def _has_polynomials(self, request: Request) -> bool:
        return request.order(1, 1) != 0

    def block(self, request: Request) -> Block:
        dimension, order = len(request.keys), request.order(0, 0)
        order = order if 2 * order > dimension else default_order(dimension)
        polynomials = math.comb(order - 1 + dimension, dimension)
        require_size(request.label, polynomials)
        points, count = self.points(request)
        default = polynomials + (8, 27, 100)[min(dimension, 3) - 1]
        size = request.size(default, polynomials + 1, count)
        shift = np.array([each.mean for each in request.covariates])
        if dimension > 1:
            require_spread(request, points, order)
        points, root = self.centres(request, points, count, size, 2 * order - 1)
        basis = thin_plate.thin_plate_regression(points, size, order, shift, root)
        if isinstance(basis, thin_plate.ThinPlateBasis) and dimension == order == 1:
            basis = thin_plate.as_broken_lines(basis)
        values, shares = self.sampled(request, basis)
        factors = (shares @ values**2) ** -0.5
        kept = size if self._has_polynomials(request) else size - polynomials
        basis = self._penalised(rescaled(basis, factors[:kept]))
        largest = float((np.abs(values[:, :kept]) @ factors[:kept]).max())
        block, centred = self.tied(request, basis, root), self._has_polynomials(request)
        return replace(block, centred=centred, largest_row=largest)

    def _penalised(self, basis: _Plate) -> _Plate:
        return basis


@register("ts")
class ThinPlateShrinkage(ThinPlate):
    """The null space is penalised too, at a tenth of the least eigenvalue."""

    def _has_polynomials(self, request: Request) -> bool:
        return True

    def _penalised(self, basis: _Plate) -> _Plate:
        root = basis.penalty_roots[0]
        _, singular, right = np.linalg.svd(root)
        null = right[len(root) :] * singular[-1] * 0.1**0.5
        return replace(basis, penalty_roots=(np.vstack([root, null]),))
