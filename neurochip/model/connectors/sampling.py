"""Choosing so many columns in each row of a matrix, at a cost that follows the number chosen.

Row r has `counts[r]` picks among its first `widths[r]` columns. Results are (rows, columns).
"""

import numpy as np
from numpy.random import Generator

from neurochip.support.arrays import Array


def with_replacement(rng: Generator, counts: Array, widths: Array) -> tuple[Array, Array]:
    rows = _rows(counts)
    shares, even = rng.random(rows.size), widths.min() == widths.max()
    shares *= widths[0] if even else np.repeat(widths, counts)
    return rows, shares.astype(np.int32)


def without_replacement(rng: Generator, counts: Array, widths: Array) -> tuple[Array, Array]:
    """A row that asks for more than it has takes every column, as often as fits, and then some."""
    rounds, rest = np.divmod(counts, np.maximum(widths, 1))
    # Drawing and rejecting repeats is slow in a row that is mostly taken.
    crowded = rest * 5 > widths * 2
    parts = [_sparse(rng, np.where(crowded, 0, rest), widths)]
    for width in np.unique(widths[crowded]):
        rows = np.flatnonzero(crowded & (widths == width)).astype(np.int32)
        keys = rng.random((rows.size, width))
        limits = np.sort(keys, axis=1)[np.arange(rows.size), rest[rows] - 1]
        taken = np.flatnonzero(keys <= limits[:, None])
        within = taken // width
        parts.append((rows[within], (taken - within * width).astype(np.int32)))
    if rounds.any():
        whole = _rows(rounds)
        lengths = widths[whole]
        columns = np.arange(lengths.sum(), dtype=np.int32)
        columns -= np.repeat((np.cumsum(lengths) - lengths).astype(np.int32), lengths)
        parts.append((np.repeat(whole, lengths), columns))
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def shares(rng: Generator, total: int, widths: Array) -> Array:
    """How many of `total` distinct cells, chosen evenly from the whole matrix, lie in each row."""
    # Every step treats all cells alike, so the set is even once it has the right size.
    # NumPy's hypergeometric sampler stops at a billion cells.
    counts = np.zeros_like(widths)
    while missing := total - int(counts.sum()):
        pool = widths - counts if missing > 0 else counts
        counts = counts + np.sign(missing) * rng.binomial(pool, abs(missing) / pool.sum())
    return counts


def _rows(counts: Array) -> Array:
    return np.repeat(np.arange(counts.size, dtype=np.int32), counts)


def _sparse(rng: Generator, counts: Array, widths: Array) -> tuple[Array, Array]:
    shift = int(widths.max()).bit_length()
    key_type: type = np.int32 if counts.size << shift < 2**31 else np.int64
    found: list[Array] = []
    while counts.any():
        rows, columns = with_replacement(rng, counts, widths)
        keys: Array = rows.astype(key_type, copy=False) << shift | columns
        keys.sort()
        repeated = np.concatenate([[False], keys[1:] == keys[:-1]])
        for earlier in found:
            repeated |= earlier.take(np.searchsorted(earlier, keys), mode="clip") == keys
        if not repeated.all():
            found.append(keys[~repeated])
        counts = np.bincount(rows[repeated], minlength=counts.size)
    keys = np.concatenate([np.empty(0, key_type), *found])
    rows, columns = keys >> shift, keys & ((1 << shift) - 1)
    return rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
