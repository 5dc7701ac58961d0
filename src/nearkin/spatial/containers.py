"""Turns a search's arrays into the containers that SciPy returns.

Making Python's objects takes longer than the search. It goes in batches, between which Ctrl-C is
seen, and so that the objects made on the way take little memory.
"""

import gc
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from nearkin import _sparse as sparse
from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Array, Floats, Positions
from nearkin.search.ragged import Ragged

_ENTRIES_PER_BATCH, _TUPLES_PER_BATCH = 1 << 15, 1 << 12
_ENTRY = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)


def sort_rows(hits: Ragged, n_rows: int, threads: int) -> None:
    """Sort each query's rows in place, by sorting (query, row) as one number for many queries."""
    shift = n_rows.bit_length()

    def sort(batch: Ragged) -> None:
        offsets, rows, n_queries = batch.offsets, batch.rows, len(batch.offsets) - 1
        dtype: Any = np.int32 if n_queries << shift < 1 << 31 else np.int64  # twice as fast
        keys = np.repeat(np.arange(n_queries, dtype=dtype) << shift, np.diff(offsets))
        keys |= rows.astype(dtype, copy=False)
        keys.sort()
        np.bitwise_and(keys, (1 << shift) - 1, out=rows)

    run(sort, hits.batches(_ENTRIES_PER_BATCH), threads)


def _empty_lists(count: int) -> list[list[int]]:
    """As lists are made, the garbage collector reads the whole heap again and again.

    That takes longer than a search, so it waits for this one call, which holds the GIL.
    """
    blank: Any = np.empty((count, 0))
    if not gc.isenabled():  # perhaps by another thread in here, which will turn it on again
        return blank.tolist()
    try:
        gc.disable()
        return blank.tolist()
    finally:
        gc.enable()


def as_lists(hits: Ragged, places: Positions | None = None) -> list[list[int]]:
    """A list of rows for each query. With `places`, that of query i goes to ``places[i]``."""
    lists, rows = _empty_lists(len(hits.offsets) - 1), hits.rows.data
    in_order = lists if places is None else map(lists.__getitem__, places.data)
    for each, (start, stop) in zip(in_order, pairwise(hits.offsets.data), strict=True):
        each += rows[start:stop].tolist()
    return lists


def _batches(ones: Array, others: Array) -> Iterator[tuple[slice, list[tuple[int, int]]]]:
    # Tuples that are made first and hashed afterwards take about half the time.
    for batch in chunk_slices(len(ones), _TUPLES_PER_BATCH):
        yield batch, list(zip(ones[batch].tolist(), others[batch].tolist(), strict=True))


def as_set(pairs: Positions) -> set[tuple[int, int]]:
    found: set[tuple[int, int]] = set()
    for _, tuples in _batches(*pairs.T):
        found.update(tuples)
    return found


def as_matrix(
    ones: Array, others: Array, distances: Floats, shape: tuple[int, int], output_type: str
) -> Any:
    """The distances of these pairs, in the container that `output_type` names."""
    if output_type == "ndarray":
        entries = np.empty(len(ones), _ENTRY)
        entries["i"], entries["j"], entries["v"] = ones, others, distances
        return entries
    if output_type == "coo_matrix":
        return sparse.coo_matrix((distances, (ones, others)), shape)
    by_pair: dict[tuple[int, int], float] = {}
    for batch, keys in _batches(ones, others):
        values = distances[batch].tolist() if output_type == "dict" else distances[batch]
        by_pair.update(zip(keys, values, strict=True))
    if output_type == "dict":
        return by_pair
    matrix = sparse.dok_matrix(shape)
    if not isinstance(getattr(matrix, "_dict", None), dict):
        return sparse.coo_matrix((distances, (ones, others)), shape).todok()
    # The public ways to fill one are several times slower, or drop the distances of 0.
    matrix._dict = by_pair
    return matrix
