"""Brute force over packed bits, in one kernel.

Eight rows are counted side by side. That hides the cost of the short loop over a row's words, and
one comparison with the bound then rules out all eight.
"""

import numpy as np

from nearkin._jit.compile import inlined, kernel, read_only, routine
from nearkin._jit.simd import bit_count
from nearkin._typing import Array, Positions
from nearkin.metrics.hamming_bits import HammingBitsMetric
from nearkin.metrics.points import Points, dense
from nearkin.search.collector import Collector, offer
from nearkin.search.indexes.base import BaseIndex

_ROWS_AT_ONCE = 8
_WORDS_IN_CACHE = 1 << 14
_WORDS_PER_TASK = 1 << 28  # a fraction of a second, so that Ctrl-C is seen in time
_LISTING_COST = 4  # a row that a filter lists takes as long as this many that are read in order


class HammingBitsIndex(BaseIndex):
    """Counts the differing bits of every allowed row."""

    name = "brute"

    def __init__(self, rows: Array, metric: HammingBitsMetric) -> None:
        self.shape, self._dtype, self._metric = rows.shape, rows.dtype, metric
        self._words = read_only(metric.pack(rows))
        self.queries_per_task = min(max(1, _WORDS_PER_TASK // self._words.size), 1024)

    def take(self, positions: slice | Positions) -> Array:
        return np.ascontiguousarray(self._words[positions].view(self._dtype)[:, : self.shape[1]])

    def prepare_queries(self, queries: Points) -> Array:
        return self._metric.pack(dense(queries).copy())  # a copy is writable, whatever was given

    def collect(self, queries: Array, found: Collector) -> int:
        return _scan(self._words, queries, found)


@kernel
def _scan(words: Array, queries: Array, found: Collector) -> int:
    (n_rows, width), row_filter, measured = words.shape, found.row_filter, 0
    for query in range(len(queries)):
        if _is_narrow(found, query, n_rows):
            for key in range(row_filter.ranges[query, 0], row_filter.ranges[query, 1]):
                row = row_filter.rows_by_key[key] - found.first_row
                if 0 <= row < n_rows:
                    _check_rows(words, row, row + 1, queries[query], query, found)
                    measured += 1
        else:
            measured += n_rows

    # All queries read a block of rows while it is in the cache.
    block = max(1, _WORDS_IN_CACHE // (width * _ROWS_AT_ONCE)) * _ROWS_AT_ONCE
    for start in range(0, n_rows, block):
        stop = min(n_rows, start + block)
        for query in range(len(queries)):
            first = stop if _is_narrow(found, query, n_rows) else start
            while first < stop:
                bound = int(min(found.bounds[query], 64.0 * width))
                first = _skip_far_rows(words, first, stop, queries[query], bound)
                _check_rows(
                    words, first, min(stop, first + _ROWS_AT_ONCE), queries[query], query, found
                )
                first += _ROWS_AT_ONCE
    return measured


@inlined
def _is_narrow(found: Collector, query: int, n_rows: int) -> bool:
    if len(found.row_filter.rows_by_key) == 0:
        return False
    ends = found.row_filter.ranges[query]
    return (ends[1] - ends[0]) * _LISTING_COST < n_rows


@routine
def _skip_far_rows(words: Array, first: int, stop: int, query: Array, bound: int) -> int:
    """The start of the first eight rows with one within the bound, or else of those left over."""
    while first + _ROWS_AT_ONCE <= stop:
        rows = words[first:]
        a = b = c = d = e = f = g = h = 0
        for word in range(len(query)):
            bits = query[word]
            a += bit_count(rows[0, word] ^ bits)
            b += bit_count(rows[1, word] ^ bits)
            c += bit_count(rows[2, word] ^ bits)
            d += bit_count(rows[3, word] ^ bits)
            e += bit_count(rows[4, word] ^ bits)
            f += bit_count(rows[5, word] ^ bits)
            g += bit_count(rows[6, word] ^ bits)
            h += bit_count(rows[7, word] ^ bits)
        if min(a, b, c, d, e, f, g, h) <= bound:
            break
        first += _ROWS_AT_ONCE
    return first


@inlined
def _check_rows(
    words: Array, start: int, stop: int, bits: Array, query: int, found: Collector
) -> None:
    for row in range(start, stop):
        row_bits, count = words[row], 0
        for word in range(len(bits)):
            count += bit_count(row_bits[word] ^ bits[word])
        if count <= found.bounds[query]:
            offer(found, query, np.float64(count), row)
