"""From a drafted smooth to a term: centring, penalties, and constraints beside other smooths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, null_space

from lissom.bases.axis import MISSING
from lissom.bases.elementary import LevelScores
from lissom.bases.kernels import KernelBasis
from lissom.bases.spline import SplineBasis
from lissom.design.blocks import Margin, Product
from lissom.errors import FormulaError
from lissom.linalg.dependence import explained_columns
from lissom.linalg.diagonalise import orthogonal_complement
from lissom.penalties.overlapping import penalty_from_roots
from lissom.records import Array
from lissom.smooths.contract import on_scale
from lissom.terms.matrix_arguments import unseen_functions
from lissom.terms.smooth_draft import Draft
from lissom.terms.term import Term
from lissom.terms.training import Training, TypicalRows


@dataclass(frozen=True, eq=False)
class Constrained:
    """`constraint` turns coefficients into basis coefficients; `roots` act on coefficients."""

    draft: Draft
    constraint: Array
    roots: list[Array]
    scales: tuple[float, ...] = ()

    def within(self, matrix: Array) -> "Constrained":
        return replace(
            self, constraint=self.constraint @ matrix, roots=[r @ matrix for r in self.roots]
        )


def _keys(margins: Sequence[Margin]) -> list[str]:
    return [key for margin in margins for key in margin.variables]


def constrain(draft: Draft, means: Sequence[Array]) -> Constrained:
    """`means` are the column means of `draft.centring`."""
    spec, remaining_means, blocks = draft.spec, iter(means), []
    for block, own, request in zip(draft.blocks, spec.margins, draft.requests, strict=True):
        kept = replace(block, roots=()) if own.fixed else block
        if own.centred:
            kept = kept.within(orthogonal_complement(next(remaining_means) @ kept.matrix))
        blocks.append(spec.recipe.margin(kept, own.type, request, spec.options))
    whole = spec.recipe.combine(blocks, spec.options)
    sizes = [np.square(root).sum() for root in whole.roots]
    if whole.rescaled and whole.roots:
        whole = on_scale(whole, blocks, draft.requests[0])
    scales = tuple(float(np.square(r).sum() / s) for r, s in zip(whole.roots, sizes, strict=True))
    if draft.centred:
        point = dict(zip(whole.keys, np.array(spec.zero_at)[:, None], strict=False))
        vanishing = whole.values(point, 1)[0] if point else next(remaining_means) @ whole.matrix
        whole = whole.within(orthogonal_complement(vanishing))
    return Constrained(draft, whole.matrix, list(whole.roots), scales)


def _with_penalties(smooths: Sequence[Constrained], sample: TypicalRows) -> Array:
    """An intercept and the smooths' columns, above the roots of each one's penalties."""
    columns, roots = [np.ones((len(sample), 1))], [np.zeros((0, 1))]
    for smooth in smooths:
        values = (
            Product(smooth.draft.margins).dense(sample.columns, len(sample)) @ smooth.constraint
        )
        root = np.vstack([values[:0], *smooth.roots])
        columns.append(values)
        roots.append(root * np.linalg.norm(values) / (np.linalg.norm(root) or 1))
    return np.vstack([np.hstack(columns), block_diag(*roots)])


def drop_nested_columns(smooths: list[Constrained], training: Training) -> list[Constrained]:
    """Where smooths share variables, as in s(x) + te(x, z), the larger gives up a column for each
    unpenalised function that they share. Their penalties settle the rest."""

    def variables(draft: Draft) -> set[tuple[str, str]]:
        return {(key, draft.spec.by.text if draft.spec.by else "") for key in _keys(draft.margins)}

    own = [variables(each.draft) for each in smooths]
    specs = [each.draft.spec for each in smooths]
    eligible = [
        j
        for j, spec in enumerate(specs)
        if spec.recipe.is_tensor or spec.margins[0].type.side_constrained
    ]
    eligible.sort(key=lambda j: len(own[j]))
    smooths = list(smooths)
    for place, j in enumerate(eligible):
        nested = [smooths[i] for i in eligible[:place] if own[i] & own[j]] + [smooths[j]]
        if len(nested) == 1 or not specs[j].recipe.side_constrained:
            continue
        keys = sorted({key for each in nested for key in _keys(each.draft.margins)})
        stacked = _with_penalties(nested, training.sample(keys))
        size = smooths[j].constraint.shape[1]
        dropped = explained_columns(stacked[:, :-size], stacked[:, -size:])
        if len(dropped) < size:
            smooths[j] = smooths[j].within(np.delete(np.eye(size), dropped, axis=1))
    return smooths


def without_unseen(smooth: Constrained, training: Training, has_intercept: bool) -> Constrained:
    """A summed smooth, with none of the unpenalised functions that its sums cannot show."""
    draft, size = smooth.draft, smooth.constraint.shape[1]
    if not Product(draft.margins).summed or Product(draft.groups).summed:
        return smooth
    null = null_space(np.vstack([np.zeros((1, size)), *smooth.roots]), rcond=1e-13)
    absorbed = has_intercept and draft.centred
    unseen, held = unseen_functions(draft.margins, smooth.constraint @ null, training, absorbed)
    if not 0 < unseen.shape[1] < size:
        return smooth
    unseen, held = np.linalg.lstsq(smooth.constraint, unseen)[0], held.T @ smooth.constraint
    # Only unseen functions are taken from the rest, so neither the fit nor the penalties change.
    rest = null_space(unseen.T)
    return smooth.within(rest - unseen @ np.linalg.solve(held @ unseen, held @ rest))


def finish(smooth: Constrained, select: bool) -> Term:
    """The term, in coordinates in which its penalties are diagonal if there are any such."""
    if (draft := smooth.draft).finished:
        return draft.finished
    natural, penalty = penalty_from_roots(smooth.roots, smooth.constraint.shape[1], select)
    kind = "random" if draft.spec.is_random else "smooth"
    term = Term(draft.label, kind, draft.margins, draft.groups, smooth.constraint, natural, penalty)
    return replace(term, separate=draft.separate, penalty_scales=smooth.scales)


def shape_inequalities(term: Term, shapes: Sequence[str]) -> Array:
    """A such that Aβ ≥ 0 gives one copy its shape everywhere.

    A spline's derivative is a spline whose B-spline coefficients are differences of its own.
    """
    basis = term.margins[0].basis
    if isinstance(basis, LevelScores):
        ranked = basis.scores[[level != MISSING for level in basis.levels]]
        slopes = np.diff(ranked @ term.to_basis, axis=0)
    else:
        if isinstance(basis, KernelBasis):
            raise FormulaError(f"{term.label} cannot hold a shape with this bs=. Leave bs= out.")
        if not isinstance(basis, SplineBasis) or not basis.degree:
            raise FormulaError(f"{term.label} cannot hold a shape with this m=. Leave m= out.")
        if basis.outside == "periodic":
            raise FormulaError(f"{term.label}: shape= needs a basis with no period.")
        knots, degree = basis.knots, basis.degree
        spans = (knots[degree + 1 : -1] - knots[1 : -degree - 1])[:, None]
        if not spans.all():
            raise FormulaError(f"{term.label} cannot hold a shape across a jump.")
        slopes = np.diff(basis.mapping @ term.to_basis, axis=0) / spans
    rows = {"increasing": slopes, "convex": np.diff(slopes, axis=0)}
    rows |= {"decreasing": -slopes, "concave": -rows["convex"]}
    stacked = np.vstack([rows[shape] for shape in shapes])
    return stacked[np.linalg.norm(stacked, axis=1) > 1e-9 * np.linalg.norm(slopes, axis=1).max()]
