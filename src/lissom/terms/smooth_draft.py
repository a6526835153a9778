"""A smooth with its bases learnt, but not yet centred: that needs a pass over all the rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from lissom.bases.elementary import Identity, Indicators
from lissom.design.blocks import Columns, Margin, Product
from lissom.design.rows import Source
from lissom.design.summation import width_of
from lissom.errors import DataError
from lissom.formula.syntax import Node
from lissom.records import Array
from lissom.smooths.contract import Block, SmoothType
from lissom.smooths.request import Covariate, Request, require_size
from lissom.terms.fields import level_counts
from lissom.terms.matrix_arguments import repeated_cells
from lissom.terms.smooth_spec import MarginSpec, SmoothSpec
from lissom.terms.term import Term
from lissom.terms.training import Training
from lissom.terms.variables import BOOLEAN_LEVELS


@dataclass(frozen=True, eq=False)
class Draft:
    spec: SmoothSpec
    label: str
    blocks: Sequence[Block]  # one for each margin of the formula
    requests: Sequence[Request]
    groups: tuple[Margin, ...]
    separate: bool
    centred: bool  # as a whole
    points: Columns | None = None  # to centre it over, if not the rows
    finished: Term | None = None  # a sparse smooth needs no further step

    @cached_property
    def margins(self) -> tuple[Margin, ...]:
        return tuple(margin for block in self.blocks for margin in block.margins)

    @property
    def centring(self) -> list[Product]:
        """The products whose column means it needs."""
        pairs = zip(self.blocks, self.spec.margins, strict=True)
        products = [Product(block.margins) for block, own in pairs if own.centred]
        whole = self.centred and not self.spec.zero_at
        return [*products, Product(self.margins)] if whole else products


def _sums_vary(by: Array) -> bool:
    """If they do not, the smooth's constant cannot be told from an intercept."""
    if by.ndim == 1:
        return bool(np.ptp(by) > 0)
    return bool(np.ptp(by.sum(axis=1)) > 1e-12 * np.abs(by).sum(axis=1).max())


@dataclass(frozen=True, eq=False)
class Drafter:
    training: Training
    knots: Mapping[str, Array]
    ordered: frozenset[str]  # the keys of ordered factors
    notes: list[str]
    source: Source
    may_be_sparse: Callable[[Term], bool]

    def drafts(self, specs: Sequence[tuple[SmoothSpec, str]]) -> list[Draft]:
        """Smooths with one `id` also share their bases, learnt from their pooled covariates."""
        linked: dict[str, list[SmoothSpec]] = {}
        for spec, _ in specs:
            if spec.id is not None:
                linked.setdefault(spec.id, []).append(spec)
        keys = {key for spec, _ in specs for margin in spec.margins for key in margin.keys}
        self.training.sort_ahead(keys)
        return [self._draft(spec, suffix, linked.get(spec.id or "", [])) for spec, suffix in specs]

    def _draft(self, spec: SmoothSpec, suffix: str, linked: list[SmoothSpec]) -> Draft:
        label, learnt_from = spec.label(suffix), self._by_cell(spec)
        if len(linked) > 1:
            spec, learnt_from = self._pooled(spec, linked)
        groups, separate = self._by(spec.by, label)
        requests = [self._request(margin, spec, label, learnt_from) for margin in spec.margins]
        varying = spec.by is not None and not separate and _sums_vary(self._values(spec.by))
        if not (separate or linked) and (term := self._sparse(spec, requests[0], groups, varying)):
            block = Block((), (), centred=False, rescaled=False)
            return Draft(spec, label, [block], requests, term.groups, False, False, finished=term)
        blocks = [m.type.learn(request) for m, request in zip(spec.margins, requests, strict=True)]
        if separate or spec.recipe.is_tensor:
            blocks = [block.ungrouped(label) for block in blocks]
        blocks = [replace(b, margins=self._marked(b.margins)) for b in blocks]
        has_constant = spec.recipe.holds_constant(blocks, spec.options)
        centred = (has_constant and not varying) or bool(spec.zero_at)
        groups = self._marked(groups + blocks[0].groups)
        draft = Draft(spec, label, blocks, requests, groups, separate, centred)
        require_size(label, Product(draft.margins).size)
        if draft.centring and not linked and learnt_from is not self.training:
            return replace(draft, points=repeated_cells(learnt_from))
        return draft

    def _sparse(
        self, spec: SmoothSpec, request: Request, by: tuple[Margin, ...], varying: bool
    ) -> Term | None:
        """The whole term, if it is a field that can be sparse."""
        (margin, *_), keys = spec.margins, [node.text for node in spec.nodes]
        is_plain = not (spec.recipe.is_tensor or margin.fixed or 0 in spec.sp)
        is_plain &= not width_of(self.training.columns, keys)
        if not (is_plain and margin.type.on_regions):
            return None
        counts = partial(self._count_levels, by=spec.by.text if spec.by and varying else None)
        if not (found := margin.type.sparse(replace(request, count_levels=counts), not varying)):
            return None
        levels, penalty, scale = found
        term = Term(request.label, "smooth", (), (*by, levels), None, np.eye(1), penalty)
        return replace(term, penalty_scales=(scale,)) if self.may_be_sparse(term) else None

    def _count_levels(self, key: str, by: str | None = None) -> Array:
        return level_counts(self.source, key, len(self.training.variables[key].levels), by)

    def _by_cell(self, spec: SmoothSpec) -> Training:
        return self.training.by_cell([node.text for node in spec.call.arguments])

    def _marked(self, margins: Sequence[Margin]) -> tuple[Margin, ...]:
        """The margins, with those of matrices summed. A matrix of labels can have no new level."""

        def summed(margin: Margin) -> Margin:
            basis = margin.basis
            closed = replace(basis, open=False) if isinstance(basis, Indicators) else basis
            return replace(margin, basis=closed, summed=True)

        columns = self.training.columns
        return tuple(summed(m) if width_of(columns, m.variables) else m for m in margins)

    def _values(self, node: Node) -> Array:
        return self.training.columns[node.text]

    def _pooled(self, spec: SmoothSpec, linked: list[SmoothSpec]) -> tuple[SmoothSpec, Training]:
        first = linked[0]
        if [len(m.nodes) for m in spec.margins] != [len(m.nodes) for m in first.margins]:
            raise spec.call.fault(f"Smooths with id={spec.id} must have equally many variables.")
        pairs = zip(first.margins, spec.margins, strict=True)
        spec = replace(spec, margins=tuple(replace(like, nodes=own.nodes) for like, own in pairs))
        rows = [(self._by_cell(each), each.call.arguments) for each in linked]
        columns = {
            node.text: np.concatenate([own.columns[nodes[axis].text] for own, nodes in rows])
            for axis, node in enumerate(spec.call.arguments)
        }
        training = self.training
        weights = np.concatenate([own.weights for own, _ in rows])
        return spec, Training(training.variables, columns, weights, training.table)

    def _by(self, node: Node | None, label: str) -> tuple[tuple[Margin, ...], bool]:
        if node is None:
            return (), False
        variable = self.training.variables[node.text]
        if variable.kind == "factor":
            # As in mgcv, an ordered factor's first level has no smooth: the rest are differences.
            ordered = node.text in self.ordered
            if ordered and len(variable.levels) < 2:
                raise DataError(f"The ordered factor {variable.label!r} needs a second level.")
            return (Margin((node.text,), Indicators(variable.levels, ordered)),), True
        first, name = self._values(node)[:5_000], variable.label
        if first.ndim == 1 and len(np.unique(first)) <= 12 and not (first % 1).any():
            self.notes.append(
                f"by={name} in {label} is read as a number. For a curve per level, write "
                f"factor({name})."
            )
        return (Margin((node.text,), Identity()),), False

    def _covariate(self, key: str, kind: SmoothType, label: str, training: Training) -> Covariate:
        variable, knots = training.variables[key], self.knots.get(key)
        name = variable.label
        if variable.kind in ("factor", "boolean") and kind.variables != "numbers":
            levels = variable.levels or BOOLEAN_LEVELS
            codes = np.arange(len(levels))
            return Covariate(key, name, training.columns[key], levels, knots, codes, codes)
        try:
            values = training.numbers(key)
        except DataError as error:
            advice = f's({name}, bs="re") or by={name}'
            raise DataError(f"{label}: {error} For categories, use {advice}.") from None
        spread = training.spread(key)
        seen = spread.distinct, spread.ordered, spread.ranks, spread.mean
        return Covariate(key, name, values, (), knots, *seen)

    def _request(
        self, margin: MarginSpec, spec: SmoothSpec, label: str, training: Training
    ) -> Request:
        def sample(keys: Sequence[str]) -> tuple[Columns, Array]:
            found = training.sample(keys)
            return found.columns, found.weights

        covariates = tuple(self._covariate(k, margin.type, label, training) for k in margin.keys)
        settings = margin.k, margin.m, margin.xt, spec.recipe.is_tensor, spec.id is not None
        return Request(
            label, covariates, *settings, self.notes, sample, count_levels=self._count_levels
        )
