"""The work on every row of data that are read in parts: hashing, and choosing by hash."""

import numpy as np

from lissom.compiled.jit import inlined, kernel
from lissom.compiled.lanes import lowest_bit
from lissom.compiled.mixing import TOP, joined, mixed
from lissom.records import Array

_mixed, _joined = inlined(mixed), inlined(joined)


@kernel
def join_numbers(hashes: Array, values: Array) -> None:
    """Bring one more column into the rows' hashes."""
    for i in range(len(hashes)):
        hashes[i] = _joined(hashes[i], _mixed(np.float64(values[i]).view(np.uint64)))


@kernel
def join_levels(hashes: Array, codes: Array, of_levels: Array) -> None:
    for i in range(len(hashes)):
        hashes[i] = _joined(hashes[i], of_levels[codes[i]])


@kernel
def mixed_sum(hashes: Array) -> np.uint64:
    total = np.uint64(0)
    for i in range(len(hashes)):
        total += _mixed(hashes[i])
    return total


@inlined
def _hash(value: float) -> Array:
    """The same for -0 as for 0."""
    return _mixed(np.float64(value + 0.0).view(np.uint64))


@kernel
def sifted(
    values: Array, cutoff: np.uint64, low: float, high: float, seen: Array
) -> tuple[Array, Array]:
    """The hashes within the cutoff, and the values outside [low, high].

    `seen` is a cache of hashes that were given before, and that need not be again. Threads may
    share it: one that misses another's entry only gives a value twice.
    """
    hashes, outside = np.empty(len(values), np.uint64), np.empty(len(values))
    n_hashes = n_outside = 0
    for start in range(0, len(values), 64):
        # Few values pass. Marking them with bits is vectorised, and has no branch to mispredict.
        block, passed = values[start : start + 64], np.uint64(0)
        for i in range(len(block)):
            passes = (_hash(block[i]) <= cutoff) | (block[i] < low) | (block[i] > high)
            passed |= np.uint64(passes) << np.uint64(i)
        while passed:
            value = block[lowest_bit(passed)]
            passed &= passed - np.uint64(1)
            own = _hash(value)
            slot = (own >> np.uint64(24)) & np.uint64(len(seen) - 1)
            if seen[slot] == own:
                continue
            seen[slot] = own
            if own <= cutoff:
                hashes[n_hashes] = own
                n_hashes += 1
            if (value < low) | (value > high):
                outside[n_outside] = value + 0.0
                n_outside += 1
    return hashes[:n_hashes].copy(), outside[:n_outside].copy()


@kernel
def rows_at_ends(values: Array, low: float, high: float, hashes: Array) -> tuple[int, int]:
    """For each of two values, its row of lowest hash. Loops with no branch are vectorised."""
    of_low = of_high = TOP
    for i in range(len(values)):
        of_low = min(of_low, hashes[i] | TOP * np.uint64(values[i] != low))
        of_high = min(of_high, hashes[i] | TOP * np.uint64(values[i] != high))
    first = last = 0
    for i in range(len(values)):
        first, last = max(first, i * (hashes[i] == of_low)), max(last, i * (hashes[i] == of_high))
    return first, last


@kernel
def lowest_in_each(codes: Array, count: int, hashes: Array, depth: int) -> Array:
    """For each of `count` codes, the rows that have its `depth` lowest distinct hashes."""
    lowest, rows = np.full((count, depth), TOP), np.full((count, depth), -1)
    for i in range(len(codes)):
        code, own, row = codes[i], hashes[i], i
        if own < lowest[code, depth - 1]:
            for rank in range(depth):
                if own == lowest[code, rank]:
                    break
                if own < lowest[code, rank]:
                    lowest[code, rank], own = own, lowest[code, rank]
                    rows[code, rank], row = row, rows[code, rank]
    return rows
