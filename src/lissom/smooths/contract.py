"""What a smooth type and a recipe offer, and the register of both."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np

from lissom.bases.basis import Basis
from lissom.bases.spline import SplineBasis, clamped_knots
from lissom.design.blocks import Columns, Margin, Product
from lissom.errors import DataError, FormulaError, suggestion
from lissom.formula.algebra import SMOOTHS
from lissom.formula.remedies import FOR_BASIS
from lissom.linalg.diagonalise import kronecker
from lissom.penalties.base import Penalty
from lissom.records import Array
from lissom.smooths.request import Request, require_size

ANY_NUMBER = range(1, 100)


@dataclass(frozen=True, eq=False)
class Block:
    """The columns `Product(margins) @ coordinates`, once for each column of `groups`.

    Penalty j is |roots[j] β|² on the coefficients β of each copy. Penalties may overlap.
    """

    margins: tuple[Margin, ...]
    roots: Sequence[Array]
    coordinates: Array | None = None  # None is the identity
    groups: tuple[Margin, ...] = ()
    centred: bool = True  # whether it holds the constant, and so must sum to zero over the rows
    rescaled: bool = True  # whether its penalties are yet to be put on the scale of its columns
    largest_row: float | None = None  # absolute sum of its one basis at `Request.sample`, if known

    @property
    def keys(self) -> list[str]:
        return [key for margin in self.margins for key in margin.variables]

    @cached_property
    def matrix(self) -> Array:
        return np.eye(Product(self.margins).size) if self.coordinates is None else self.coordinates

    def values(self, columns: Columns, n_rows: int) -> Array:
        """One copy's columns (n_rows, coefficients)."""
        values = Product(self.margins).dense(columns, n_rows)
        return values if self.coordinates is None else values @ self.coordinates

    def within(self, matrix: Array) -> "Block":
        """The same block with `matrix @ β` for its coefficients."""
        coordinates = matrix if self.coordinates is None else self.coordinates @ matrix
        return replace(self, coordinates=coordinates, roots=[root @ matrix for root in self.roots])

    def ungrouped(self, label: str) -> "Block":
        """The same smooth with all its copies side by side."""
        if not self.groups:
            return self
        require_size(label, Product(self.groups + self.margins).size)
        copies = np.eye(Product(self.groups).size)
        return replace(
            self,
            margins=self.groups + self.margins,
            roots=[np.kron(copies, root) for root in self.roots],
            coordinates=np.kron(copies, self.matrix),
            groups=(),
        )


class SmoothType:
    """What `bs=` names. Most types define only `basis`, and set the traits that differ."""

    variables: Literal["numbers", "factor", "any"] = "numbers"
    dimensions: Sequence[int] = (1,)  # how many variables it may have
    several_k = False  # whether s() may give it more than one k
    xt_names: tuple[str, ...] = ()  # what it reads in xt=list(...)
    is_margin = True  # whether it may be a margin of a tensor product
    by_values = True  # whether such a margin of one number is rewritten by its values on a grid
    side_constrained = True  # whether it gives up functions that it shares with other smooths
    keeps_points = False  # whether, without knots, its basis holds points of the data
    random = False  # whether it is a random effect
    on_regions = False  # whether its variable names the regions of a map in xt=, with rows or not

    def basis(self, request: Request) -> Basis:
        """A record that evaluates the functions, with their `penalty_roots`."""
        raise NotImplementedError(f"{type(self).__name__} must define basis() or block().")

    def block(self, request: Request) -> Block:
        """For a smooth that is not one basis, centred over the rows."""
        basis = self.basis(request)
        keeps_points = self.keeps_points and request.knots is None and request.has_own_points
        return Block((Margin(request.keys, basis, keeps_points),), basis.penalty_roots)

    def sparse(self, request: Request, centred: bool) -> tuple[Margin, Penalty, float] | None:
        """In the place of a large `block` on regions: indicators, a sparse penalty, its scale."""
        return None

    def most_points(self, k: int | None, xt: Mapping[str, Any]) -> int:
        """The most that it asks of `Request.points`. Data that are read in parts keep that many."""
        return max(4_000, 8 * (k or 0))

    def known(self, label: str, names: Sequence[str], xt: Mapping[str, Any]) -> Basis | None:
        """The `known` of the basis to come. Rows need it, as an offset, before that is learnt."""
        return None

    def learn(self, request: Request) -> Block:
        """`block`, after the checks that all types share."""
        for each in request.covariates:
            if self.variables == "factor" and not each.levels:
                raise DataError(f"{request.label} needs a factor. Write factor({each.name}).")
            if self.variables != "numbers":
                continue
            if len(each.distinct) < 2:
                raise DataError(
                    f"{each.name!r} has only one value, so {request.label} has nothing to fit. "
                    "Leave it out of the formula."
                )
            if not 1e-30 < (span := each.distinct[-1] - each.distinct[0]) < 1e30:
                raise DataError(f"{each.name!r} spans {span:g}, too extreme to smooth. Rescale it.")
        one_number = self.variables == "numbers" and len(request.covariates) == 1
        if one_number and len(request.distinct) == 2 and request.knots is None:
            if request.k[0]:
                request.size(2, 2, 2)
            request.notes.append(
                f"{request.label} is a straight line: {request.names} has two values."
            )
            line = SplineBasis(clamped_knots(request.distinct, 1), 1, np.eye(2))
            return Block((Margin(request.keys, line),), ())
        return self.block(request)


class Recipe:
    """A function of the formula, such as `te`, that makes one smooth of its margins.

    `options` holds the values of its own `keywords`, as lists.
    """

    keywords: Mapping[str, type] = {}
    is_tensor = True
    default_type = "cr"
    centres_margins = False  # each on its own, in the place of the whole
    side_constrained = True

    def holds_constant(self, blocks: Sequence[Block], options: Mapping[str, list[Any]]) -> bool:
        """Whether the whole smooth must be centred."""
        return not self.centres_margins and all(block.centred for block in blocks)

    def margin(
        self, block: Block, kind: SmoothType, request: Request, options: Mapping[str, list[Any]]
    ) -> Block:
        """One margin in the coordinates that the product needs."""
        return block

    def combine(self, blocks: Sequence[Block], options: Mapping[str, list[Any]]) -> Block:
        """The product, with each margin's penalties along its own direction (Wood 2006)."""
        identities = [np.eye(block.matrix.shape[1]) for block in blocks]
        roots = [
            kronecker([*identities[:position], root, *identities[position + 1 :]])
            for position, block in enumerate(blocks)
            for root in block.roots
        ]
        margins = tuple(margin for block in blocks for margin in block.margins)
        return Block(margins, roots, kronecker([block.matrix for block in blocks]))


def on_scale(whole: Block, blocks: Sequence[Block], request: Request) -> Block:
    """Each penalty S of a product of blocks on mgcv's scale, so that `sp` means the same: its
    one-norm is the square of the largest absolute row sum of X."""
    largest = blocks[0].largest_row
    if not (largest and len(whole.margins) == 1 and blocks[0].coordinates is None):
        (columns, weights), row_sums = request.sample(whole.keys), np.ones(1)
        is_complete = whole.matrix.shape[1] == math.prod(each.matrix.shape[1] for each in blocks)
        for block in blocks if is_complete else [whole]:
            row_sums = row_sums * np.abs(block.values(columns, len(weights))).sum(axis=1)
        largest = row_sums.max()
    norms = [np.abs(root.T @ root).sum(axis=0).max() for root in whole.roots]
    pairs = zip(whole.roots, norms, strict=True)
    return replace(whole, roots=[root * (largest / norm**0.5) for root, norm in pairs])


TYPES: dict[str, SmoothType] = {}
RECIPES: dict[str, Recipe] = {}
_Class = TypeVar("_Class", bound=type[SmoothType] | type[Recipe])


def register(name: str) -> Callable[[_Class], _Class]:
    """A class decorator: a `SmoothType` becomes `bs=name`, and a `Recipe` the term `name(...)`."""

    def add(cls: _Class) -> _Class:
        known: dict[str, Any] = RECIPES if issubclass(cls, Recipe) else TYPES
        if name in known and (owner := type(known[name]).__module__) != cls.__module__:
            raise ValueError(f"{owner} has already registered a smooth named {name!r}.")
        known[name] = cls()
        SMOOTHS.update(RECIPES)
        return cls

    return add


def smooth_type(name: object) -> SmoothType:
    """The registered type of that name."""
    if not isinstance(name, str) or name not in TYPES:
        advice = FOR_BASIS.get(str(name)) or suggestion(name, TYPES)
        raise FormulaError(f"bs={name!r} is not known here. {advice}")
    return TYPES[name]


def curve_for_levels(request: Request) -> Block:
    """The smooth of the numbers among the variables, of the type that `xt` names."""
    numbers = tuple(each for each in request.covariates if not each.levels)
    kind = smooth_type(name := request.xt.get("bs", "tp"))
    if kind.variables != "numbers" or len(numbers) not in kind.dimensions:
        raise FormulaError(f"{request.label} cannot smooth {len(numbers)} numbers by {name!r}.")
    return kind.learn(replace(request, covariates=numbers))
