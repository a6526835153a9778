"""Symmetric matrices [[A, B'], [B, D]] whose D is block diagonal, with very many small blocks.

That is X'WX with a many-level random effect last. D is eliminated by a Schur complement, so that
every operation is linear in the number of blocks. Without such a term B and D are None.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from lissom.records import Array, record


class NotPositiveDefinite(ArithmeticError):
    pass


def _blockwise(blocks: Array, right: Array) -> Array:
    """blockdiag(blocks) @ right, for right (L·m,) or (L·m, any)."""
    count, width, _ = blocks.shape
    if width == 1:
        return right * blocks.reshape(count, *[1] * (right.ndim - 1))
    return (blocks @ right.reshape(count, width, -1)).reshape(right.shape)


def _inverse_root(matrix: Array) -> tuple[Array, float]:
    """U with U U' the inverse of the matrix, and the matrix's log determinant."""
    if not len(matrix):
        return matrix, 0.0
    factor, failed = lapack.dpotrf(matrix)
    # Cholesky's accuracy does not depend on the scales of the columns, however large a penalty is.
    if failed or not np.isfinite(log_root := np.log(factor.diagonal()).sum()):
        raise NotPositiveDefinite
    return lapack.dtrtri(factor, overwrite_c=True)[0], 2 * float(log_root)


@record
class Arrow:
    corner: Array  # (p, p)
    border: Array | None = None  # (L·m, p)
    blocks: Array | None = None  # (L, m, m)

    def diagonal(self) -> Array:
        if self.blocks is None:
            return self.corner.diagonal()
        return np.append(self.corner.diagonal(), self.blocks.diagonal(axis1=1, axis2=2))

    def times(self, v: Array) -> Array:
        if self.border is None or self.blocks is None:
            return self.corner @ v
        head, tail = v[: len(self.corner)], v[len(self.corner) :]
        top = self.corner @ head + self.border.T @ tail
        return np.concatenate([top, self.border @ head + _blockwise(self.blocks, tail)])

    def within(self, kept: Array) -> "Arrow":
        """The matrix on those of the corner's coordinates that a mask keeps, and on all blocks."""
        border = None if self.border is None else self.border[:, kept]
        return Arrow(self.corner[kept][:, kept], border, self.blocks)

    def spread(self, kept: Array) -> "Arrow":
        """The reverse of `within`, with zeros for what it left out."""
        corner = np.zeros((len(kept), len(kept)))
        corner[np.ix_(kept, kept)] = self.corner
        if self.border is None:
            return Arrow(corner)
        border = np.zeros((len(self.border), len(kept)))
        border[:, kept] = self.border
        return Arrow(corner, border, self.blocks)

    def scaled(self, factor: float) -> "Arrow":
        if self.border is None or self.blocks is None:
            return Arrow(factor * self.corner)
        return Arrow(factor * self.corner, factor * self.border, factor * self.blocks)

    def inverse(self, added: Array) -> "ArrowInverse":
        """The inverse of this matrix plus diag(added)."""
        size = len(self.corner)
        corner = self.corner.copy()
        corner.ravel()[:: size + 1] += added[:size]
        if self.border is None or self.blocks is None:
            root, log_determinant = _inverse_root(corner)
            return ArrowInverse(root @ root.T, log_determinant)
        count, width, _ = self.blocks.shape
        blocks = self.blocks + added[size:].reshape(count, width, 1) * np.eye(width)
        try:
            factors = np.linalg.cholesky(blocks) if width > 1 or blocks.min() <= 0 else blocks**0.5
        except np.linalg.LinAlgError:
            raise NotPositiveDefinite from None
        whitening = np.linalg.inv(factors) if width > 1 else 1 / factors
        whitened = _blockwise(whitening, self.border)
        root, log_determinant = _inverse_root(corner - whitened.T @ whitened)
        log_determinant += 2 * np.log(factors.diagonal(axis1=1, axis2=2)).sum()
        turned = whitening.transpose(0, 2, 1)
        inverses = turned @ whitening if width > 1 else whitening**2
        return ArrowInverse(root @ root.T, log_determinant, _blockwise(turned, whitened), inverses)


@record
class ArrowInverse:
    """V = [[C, -CE'], [-EC, D⁻¹ + ECE']]: C inverts the Schur complement, and E = D⁻¹B."""

    corner: Array
    log_determinant: float  # of the matrix that was inverted
    coupling: Array | None = None
    blocks: Array | None = None

    @cached_property
    def _coupled(self) -> Array:
        assert self.coupling is not None
        return self.coupling @ self.corner

    def times(self, v: Array) -> Array:
        if self.coupling is None or self.blocks is None:
            return self.corner @ v
        head, tail = v[: len(self.corner)], v[len(self.corner) :]
        top = self.corner @ (head - self.coupling.T @ tail)
        return np.concatenate([top, _blockwise(self.blocks, tail) - self.coupling @ top])

    @cached_property
    def _shared_blocks(self) -> Array:
        """The diagonal blocks of ECE'."""
        assert self.coupling is not None and self.blocks is not None
        shape = (*self.blocks.shape[:2], len(self.corner))
        if shape[1] == 1:
            return np.einsum("lp,lp->l", self._coupled, self.coupling)[:, None, None]
        return self._coupled.reshape(shape) @ self.coupling.reshape(shape).transpose(0, 2, 1)

    def pattern(self) -> Arrow:
        """The entries of V where an Arrow has entries: all that diag(XVX') needs."""
        if self.blocks is None:
            return Arrow(self.corner)
        return Arrow(self.corner, -self._coupled, self.blocks + self._shared_blocks)

    def diagonal(self) -> Array:
        blocks = None if self.blocks is None else self.blocks + self._shared_blocks
        return Arrow(self.corner, None, blocks).diagonal()

    def pair_traces(self, diagonals: Array) -> Array:
        """tr(V S_j V S_k) for each pair of S = diag(a row of `diagonals`)."""
        size = len(self.corner)
        heads, tails = diagonals[:, :size], diagonals[:, size:]
        traces = heads @ np.square(self.corner) @ heads.T
        if self.coupling is None or self.blocks is None:
            return traces
        grouped = np.flatnonzero(tails.any(axis=1))
        folded = []  # C E'S_jE
        for j in grouped:
            rooted = self.coupling * np.sqrt(tails[j])[:, None]
            folded.append(self.corner @ (rooted.T @ rooted))
            mixed = heads @ np.einsum("ij,ji->i", folded[-1], self.corner)
            traces[j] += mixed
            traces[:, j] += mixed
        own = tails[grouped].reshape(len(grouped), *self.blocks.shape[:2])
        within = self.blocks * (self.blocks + 2 * self._shared_blocks)
        inner = np.einsum("jla,lab,klb->jk", own, within, own, optimize=own.shape[2] > 1)
        outer = np.array([[np.vdot(a, b.T) for b in folded] for a in folded])
        traces[np.ix_(grouped, grouped)] += inner + outer.reshape(inner.shape)
        return traces

    def full(self) -> Array:
        size = len(self.corner) + (0 if self.coupling is None else len(self.coupling))
        return self.corner if self.coupling is None else self.times(np.eye(size))
