"""Where a model may have matrices, and what a smooth that sums over them cannot estimate."""

from collections.abc import Mapping

import numpy as np

from lissom.data.columns import Column
from lissom.data.hashing import hashed, joint_hashes
from lissom.data.ordered import firsts
from lissom.design.blocks import Columns, Margin, Product
from lissom.design.rows import rows_of
from lissom.design.summation import cells, has_one_row
from lissom.errors import DataError
from lissom.parallel import map_threads, row_slices
from lissom.records import Array
from lissom.terms.mixed import mixed_covariates
from lissom.terms.parametric import covariates_of
from lissom.terms.specification import Specification
from lissom.terms.training import Training

_MOSTLY_DISTINCT = 0.9


def summed_keys(specification: Specification, columns: Mapping[str, Column]) -> set[str]:
    """The matrices that smooths sum over. A matrix is refused where it has no meaning."""
    for formula in specification.formulas:
        factors = [node for term in formula.parametric for node in term]
        nodes = [each for node in factors for each in covariates_of(node) if each is not node]
        nodes += [n for n in factors if n.text in columns and columns[n.text].kind == "factor"]
        nodes += [each for call in formula.local for each in call.arguments]
        for node in (*nodes, *formula.offsets, *mixed_covariates(formula)):
            columns[node.text].require_vector()
    summed: set[str] = set()
    for spec in specification.all_smooths:
        own = {n.text: columns[n.text] for n in spec.nodes if columns[n.text].values.ndim > 1}
        if len({column.values.shape for column in own.values()}) > 1:
            shapes = ", ".join(f"{c.name!r} has {c.values.shape[1]}" for c in own.values())
            raise DataError(
                f"The matrices of {spec.label()} must have one shape, but differ in their "
                f"number of columns: {shapes}."
            )
        summed |= own.keys()
    return summed


def repeated_cells(by_cell: Training) -> Columns | None:
    """The distinct points, if many cells repeat one. mgcv then centres a smooth over these."""
    columns = by_cell.columns
    spreads = [by_cell.spread(key) for key in columns if not by_cell.variables[key].levels]
    if any(len(each.distinct) >= _MOSTLY_DISTINCT * len(by_cell) for each in spreads):
        return None
    hashes = np.empty(len(by_cell), dtype=np.uint64)

    def fill(rows: slice) -> None:
        hashes[rows] = joint_hashes(hashed(values[rows] + 0.0) for values in columns.values())

    map_threads(fill, row_slices(len(hashes), 2**16))
    if np.count_nonzero(firsts(np.sort(hashes))) >= _MOSTLY_DISTINCT * len(by_cell):
        return None
    # One sort, with each cell's place in the low bits, is several times as fast as an argsort.
    bits = np.uint64(len(hashes).bit_length())
    marked = np.sort(hashes >> bits << bits | np.arange(len(hashes), dtype=np.uint64))
    rows = (marked - (marked >> bits << bits)).astype(np.intp)
    return rows_of(columns, rows[firsts(hashes[rows])])


def unseen_functions(
    margins: tuple[Margin, ...], null: Array, training: Training, but_for_constant: bool
) -> tuple[Array, Array]:
    """The functions among `margins @ null` whose sum is zero, or constant, in any row at all.

    In te(x, lag) that is the straight line in the lag. Gives their coefficients V, and U such that
    `coefficients @ U` is zero for a function that holds none of them.
    """
    keys = [key for margin in margins for key in margin.variables]
    shared = [key for key in keys if has_one_row(training.columns[key])]
    if not (shared and null.size):
        return null[:, :0], null[:, :0]
    # Made-up rows, since a sample of the real ones may miss a rare exposure.
    random, count = np.random.default_rng(0), 50 + 2 * null.shape[1]
    columns: dict[str, Array] = {key: training.columns[key][[0] * count] for key in keys}
    for key in (key for key in keys if key not in shared):
        levels, shape = training.variables[key].levels, columns[key].shape
        columns[key] = (
            random.integers(len(levels), size=shape, dtype=np.int32)
            if levels
            else np.interp(random.random(shape), [0, 1], training.spread(key).distinct[[0, -1]])
        )
    product, flat = Product(margins), cells(columns, keys)
    values = product.dense(flat, len(flat[keys[0]]))
    null = null / np.linalg.norm(values @ null, axis=0).clip(1e-150)
    sums = product.dense(columns, count) @ null
    _, sizes, directions = np.linalg.svd(sums - but_for_constant * sums.mean(axis=0), False)
    unseen = null @ directions[sizes < 1e-9].T
    return unseen, values.T @ (values @ unseen)
