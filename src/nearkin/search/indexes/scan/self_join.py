"""The nearest rows of every row, with each pair bounded once and not from both ends.

A distance is symmetric, so one product of codes gives a candidate to both rows of a pair. Every row
therefore keeps its list of candidates until the end. The lists are short, to save memory. A row
whose list overflows is given up, and is left to an ordinary search.

The rows are cut into blocks. In round r, block a meets the block b for which a + b = r, modulo the
number of blocks. So each pair of blocks meets once, and no two threads write to one list.
"""

from collections.abc import Iterator

import numpy as np
from numba import uint64

from nearkin._jit.compile import aligned_zeros, inlined, kernel
from nearkin._jit.int8_tiles import TILE_QUERIES, TILE_ROWS
from nearkin._jit.simd import convert, load, lowest_bit
from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Array, Floats, Positions
from nearkin.search.collector import nearest_collector, sorted_nearest
from nearkin.search.indexes.scan.by_panel import PanelScan
from nearkin.search.indexes.scan.candidates import CandidateLists, add, empty_lists, prune
from nearkin.search.indexes.scan.quantizers.base import (
    Packed,
    distance_range,
    fill_tile,
    load_panel,
)
from nearkin.search.indexes.scan.quantizers.dot import DotCodes, panel_terms
from nearkin.search.indexes.scan.quantizers.dot_bounds import passing_each_bound
from nearkin.search.mapped import as_floats

_MAX_K = 64
_MIN_VALUES_PER_NEIGHBOR = 1 << 18  # with fewer, the lists cost more time than the products do
_MAX_BYTES = 1 << 28  # of the lists and of the rows' codes as queries
_CODES_PER_BLOCK, _MAX_ROWS_PER_BLOCK = 1 << 19, 1024
_GIVEN_UP = -np.inf  # a bound that keeps a list empty


def is_worth_joining(shape: tuple[int, ...], k: int) -> bool:
    """Whether a self-join is faster than a search for each row, and fits in its memory."""
    n_rows, width = shape
    n_bytes = n_rows * (width + 12 * _capacity(k) + 4 * k)
    return k <= _MAX_K and n_rows * width >= _MIN_VALUES_PER_NEIGHBOR * k and n_bytes <= _MAX_BYTES


def _capacity(k: int) -> int:
    return 8 * k + 32


def self_join(scan: PanelScan, k: int, threads: int) -> tuple[Floats, Positions, Positions]:
    """Return each row's k nearest distances and rows, and the rows that were given up.

    The scan must have Euclidean bounds, and its panels must hold the rows in their own order.
    """
    (n_rows, width), rows = scan.rows.shape, as_floats(scan.rows)
    longest = min(_CODES_PER_BLOCK // width, _MAX_ROWS_PER_BLOCK)
    blocks = chunk_slices(n_rows, longest, threads, TILE_ROWS)
    lists = empty_lists(k, n_rows + -n_rows % TILE_ROWS, _capacity(k))
    lists.start_without_limits()

    def encode(block: slice) -> Packed:
        return scan.quantizer.encode_queries(*scan.prepared(rows[block]), lists.scalings[block])

    def meet(pair: tuple[int, int]) -> None:
        asking, asked = blocks[pair[0]], blocks[pair[1]]
        n_queries = asking.stop - asking.start
        _bound_pairs(
            scan.quantizer.codes_for_task(),
            encoded[pair[0]],
            asking.start,
            (asked.start, asked.stop),
            lists,
            aligned_zeros((TILE_QUERIES, TILE_ROWS), np.int32),
            np.arange(n_queries + TILE_QUERIES) % n_queries,
        )

    encoded = run(encode, blocks, threads)
    for done, pairs in enumerate(_rounds(len(blocks))):
        run(meet, pairs, threads)
        # If lists overflow this fast, going on would cost more than it saves.
        if np.mean(lists.bounds[:n_rows] == _GIVEN_UP) > 0.05 + 0.5 * done / len(blocks):
            lists.bounds.fill(_GIVEN_UP)
            break
    given_up = np.flatnonzero(lists.bounds[:n_rows] == _GIVEN_UP)
    distances, nearest = np.empty((n_rows, k)), np.empty((n_rows, k), np.int64)

    def finish(block: slice) -> None:
        found = nearest_collector(block.stop - block.start, k)
        scan.rerank(scan.prepared(rows[block])[0], lists.part(block), 0, found)
        distances[block], nearest[block] = sorted_nearest(found)

    if len(given_up) < n_rows:
        run(finish, blocks, threads)
    return distances, nearest, given_up


def _rounds(n_blocks: int) -> Iterator[list[tuple[int, int]]]:
    # Each block first meets itself. In a sorted table, that makes the bounds tight at once.
    yield [(block, block) for block in range(n_blocks)]
    for total in range(n_blocks):
        pairs = ((first, (total - first) % n_blocks) for first in range(n_blocks))
        yield [(first, second) for first, second in pairs if first < second]


@kernel
def _bound_pairs(
    codes: DotCodes,
    queries: Packed,
    first_query: int,
    span: tuple[int, int],
    lists: CandidateLists,
    totals: Array,
    members: Positions,
) -> None:
    """Bound the pairs of one block's rows, as `queries`, with the rows in `span`."""
    n_queries = len(queries.words)
    is_mutual = first_query != span[0]  # within a block, each pair comes up from both ends
    for first_row in range(span[0], span[1], TILE_ROWS):
        rows_here = span[1] - first_row
        real_rows = -1 if rows_here >= TILE_ROWS else (1 << rows_here) - 1
        loaded = load_panel(codes, first_row // TILE_ROWS)
        for first in range(0, n_queries, TILE_QUERIES):
            fill_tile(codes, queries, members[first:], loaded, totals)
            row_bounds = convert(load(lists.bounds, first_row, TILE_ROWS), np.float32)
            for member in range(min(TILE_QUERIES, n_queries - first)):
                query = first_query + first + member
                query_terms = queries.bound_terms[uint64(first + member), :, 0]
                passing = real_rows & passing_each_bound(
                    query_terms,
                    max(row_bounds, max(lists.bounds[uint64(query)], 0.0)),
                    convert(load(totals, member * TILE_ROWS, TILE_ROWS), np.float32),
                    panel_terms(codes, loaded),
                )
                while passing:
                    slot = lowest_bit(passing)
                    passing &= passing - 1
                    terms = codes.rows.bound_terms[loaded, :, slot]
                    lower, upper = distance_range(codes, query_terms, terms, totals[member, slot])
                    _keep(lists, query, first_row + slot, lower, upper)
                    if is_mutual:
                        _keep(lists, first_row + slot, query, lower, upper)


@inlined
def _keep(lists: CandidateLists, at: int, row: int, lower: float, upper: float) -> None:
    if lower > lists.bounds[uint64(at)]:
        return
    add(lists, at, row, lower, upper)
    capacity = lists.rows.shape[1]
    if lists.counts[at] == capacity:
        prune(lists, at)
        if lists.counts[at] > capacity - capacity // 8:
            lists.bounds[at], lists.counts[at] = _GIVEN_UP, 0
