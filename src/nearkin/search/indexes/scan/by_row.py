"""The scan of a few queries, which reads only the 8-bit codes of rows that it has listed.

A query lists the rows that survive the first pass, or those that a narrow filter allows, or else
all rows. The whole search is one kernel, since a single query has little time to spend in Python.

The first pass needs a tight bound. So it scores a long run of rows, checks those with the highest
scores, and only then lists the others that are within the bound.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numba import int64

from nearkin._jit.compile import aligned_zeros, inlined, kernel, routine
from nearkin._jit.gather import GATHERED_ROWS, dot_picked, gather_words, prefetch_row
from nearkin._jit.int8_tiles import TILE_QUERIES, TILE_ROWS
from nearkin._jit.simd import bit_count, convert, lane, load, lowest_bit, not_above, prefetch, store
from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.rerankers import Reranker, prepare_query
from nearkin.search.collector import Collector, is_allowed, part_of
from nearkin.search.indexes.scan.candidates import (
    CandidateLists,
    add,
    empty_lists,
    needs_reranking,
    prune,
    rerank,
    start_list,
)
from nearkin.search.indexes.scan.first_pass import (
    FirstPass,
    encode_query,
    fill_products,
    panel_scores,
)
from nearkin.search.indexes.scan.quantizers.base import rounded_down
from nearkin.search.indexes.scan.quantizers.dot import DotCodes, DotQuantizer, encode_wide_query
from nearkin.search.indexes.scan.quantizers.dot_bounds import (
    N_TERMS,
    bound_pair,
    center_query,
    min_score,
    passing_lanes,
    write_threshold,
)
from nearkin.search.indexes.scan.scratch import KeptScratch

# Checking a listed row takes as long as this many rows take in a batch or in the first pass.
LISTING_COST = 6

_CODES_BETWEEN_CHECKPOINTS = 1 << 29
_LIST_LENGTH = 256
_PANELS_PER_RUN = 512
_ROWS_AHEAD, _CODES_PREFETCHED = 2 * GATHERED_ROWS, 512
_MEMBERS = np.arange(TILE_QUERIES)
_HIGHEST_BIT = -(2**63)


class _Scratch(NamedTuple):
    """Working space for a tile of queries. Arrays with a first axis have a line for each query."""

    points: Floats
    wide_codes: Array  # int16
    terms: Array  # (queries, 3, 4) float32: bound terms, threshold and the first pass's factors
    norms: Floats
    head_codes: Array  # int8, for the first pass
    scores: Array  # (queries, panels of a run and one more, 64): the last holds the lanes' maxima
    centered: Floats
    head: Floats
    totals: Array  # (6, 64) int32
    listed: Positions
    counts: Positions  # of the rows that were checked, and of those that were measured


class _Search(NamedTuple):
    """All that the kernel works on."""

    reranker: Reranker
    rows: Array
    codes: DotCodes
    first_pass: FirstPass
    lists: CandidateLists
    scratch: _Scratch


@dataclass(frozen=True)
class RowScan:
    """Answers queries one by one, or six at a time in the first pass."""

    rows: Array  # from `kernel_rows`
    reranker: Reranker
    quantizer: DotQuantizer
    first_pass: FirstPass
    _scratch: KeptScratch = field(default_factory=KeptScratch)

    def collect(self, queries: Floats, found: Collector) -> tuple[int, int]:
        """Returns the number of rows whose 8-bit codes were checked, and the number measured."""
        search = self._scratch.get(self._search, found.k, min(len(queries), TILE_QUERIES))[1]
        return _scan(search, queries, found)

    def collect_while_fast(
        self, queries: Floats, found: Collector, max_checked_share: float
    ) -> tuple[int, int]:
        """Answer queries for k neighbours in turn, until they check too large a share of the rows.

        Returns the number of queries that were answered, and the number of rows measured.
        """
        search, done, checked, measured = self._search(found.k, TILE_QUERIES), 0, 0, 0
        longest = min(8 * TILE_QUERIES, _CODES_BETWEEN_CHECKPOINTS // self.rows.size)
        for span in chunk_slices(len(queries), longest, multiple=TILE_QUERIES):
            checkpoint()
            n_checked, n_measured = _scan(search, queries[span], part_of(found, span))
            done, checked, measured = span.stop, checked + n_checked, measured + n_measured
            if checked > max_checked_share * len(self.rows) * done:
                break
        return done, measured

    def _search(self, k: int, n_queries: int) -> _Search:
        n_directions, n_panels = len(self.first_pass.weights), len(self.first_pass.words)
        scores = n_queries, min(n_panels, _PANELS_PER_RUN) + 1, TILE_ROWS
        scratch = _Scratch(
            np.empty((n_queries, self.rows.shape[1])),
            self.quantizer.empty_wide_codes(n_queries),
            np.zeros((n_queries, 3, 4), np.float32),
            np.empty(n_queries),
            np.zeros((TILE_QUERIES, n_directions // 4), np.int32),
            aligned_zeros(scores, np.float32),
            self.quantizer.empty_centered(),
            np.empty(n_directions),
            aligned_zeros((TILE_QUERIES, TILE_ROWS), np.int32),
            np.empty(_LIST_LENGTH + TILE_ROWS + GATHERED_ROWS, np.int64),
            np.empty(2, np.int64),
        )
        codes, lists = self.quantizer.codes, empty_lists(k, n_queries)
        return _Search(self.reranker, self.rows, codes, self.first_pass, lists, scratch)


@kernel
def _scan(search: _Search, queries: Floats, found: Collector) -> tuple[int, int]:
    scratch, n_rows = search.scratch, len(search.rows)
    scratch.counts[:] = 0
    for first in range(0, len(queries), len(scratch.points)):
        n_queries = min(len(scratch.points), len(queries) - first)
        has_first_pass = len(search.first_pass.words) > 0
        if has_first_pass:
            has_first_pass = False
            for query in range(first, first + n_queries):
                has_first_pass |= _n_listed(found, query, n_rows) * LISTING_COST > n_rows
        for at in range(n_queries):
            _start_query(search, at, queries[first + at], found.bounds[first + at], has_first_pass)
        if has_first_pass:
            _check_survivors(search, n_queries, found, first)
        for at in range(n_queries):
            if not has_first_pass:
                _check_allowed(search, at, found, first + at)
            prune(search.lists, at)
            _rerank(search, at, found, first + at)
    return scratch.counts[0], scratch.counts[1]


@inlined
def _n_listed(found: Collector, query: int, n_rows: int) -> int:
    """How many rows the query's filter lists, or `n_rows` if it has no list."""
    if len(found.row_filter.rows_by_key) == 0:
        return n_rows
    return found.row_filter.ranges[query, 1] - found.row_filter.ranges[query, 0]


@inlined
def _start_query(
    search: _Search, at: int, query: Floats, limit: float, has_first_pass: bool
) -> None:
    scratch, lists = search.scratch, search.lists
    point, terms = scratch.points[at], scratch.terms[at]
    for column in range(len(point)):
        point[column] = query[column]
    error = prepare_query(search.reranker, point)
    center_query(search.codes.bound, point, scratch.centered, lists.scalings[at])
    encode_wide_query(search.codes, scratch.centered, error, scratch.wide_codes[at], terms[0])
    start_list(search.reranker, lists, at, limit)
    if has_first_pass:
        codes = scratch.head_codes[at].view(np.int8)
        scratch.norms[at] = encode_query(
            search.first_pass, scratch.centered, scratch.head, codes, terms[2]
        )


@inlined
def _check_allowed(search: _Search, at: int, found: Collector, query: int) -> None:
    """Check every row that the query may return."""
    listed, n_rows, row_filter = search.scratch.listed, len(search.rows), found.row_filter
    is_listed = _n_listed(found, query, n_rows) < n_rows
    start, stop = 0, n_rows
    if is_listed:
        start, stop = row_filter.ranges[query, 0], row_filter.ranges[query, 1]
    for first in range(start, stop, _LIST_LENGTH):
        count = 0
        for key in range(first, min(stop, first + _LIST_LENGTH)):
            if is_listed:
                row = row_filter.rows_by_key[np.uint64(key)] - found.first_row
                listed[np.uint64(count)] = row
                count += (row >= 0) & (row < n_rows)  # the others are in other segments
            else:
                listed[np.uint64(count)] = key
                count += is_allowed(found, query, key)
        _check_listed(search, at, count, is_listed, found, query)


@inlined
def _check_survivors(search: _Search, n_queries: int, found: Collector, first_query: int) -> None:
    """Run the first pass for a tile of queries, and check the rows that it does not rule out."""
    all_scores, n_panels = search.scratch.scores, len(search.first_pass.words)
    longest, none = all_scores.shape[1] - 1, np.float32(np.nan)
    for first in range(0, n_panels, longest):
        panels = first, min(n_panels, first + longest)
        _score_panels(search, n_queries, panels)
        for at in range(n_queries):
            query, high = first_query + at, none
            if first == 0 and found.k > 0:
                high = _nth_largest(all_scores[at, longest], 2 * found.k + 12)
                _check_between(search, at, panels, high, none, found, query)
                _rerank(search, at, found, query)  # an exact bound leaves a third fewer rows
            _check_between(search, at, panels, none, high, found, query)


@inlined
def _score_panels(search: _Search, n_queries: int, panels: tuple[int, int]) -> None:
    scratch, first_pass, backend = search.scratch, search.first_pass, search.codes.backend
    totals, maxima = scratch.totals, (scratch.scores.shape[1] - 1) * TILE_ROWS
    scratch.scores[:, -1] = -np.inf
    for panel in range(panels[0], panels[1]):
        fill_products(backend, first_pass, panel, scratch.head_codes, _MEMBERS, n_queries, totals)
        for at in range(np.uint64(n_queries)):
            scores = panel_scores(first_pass, panel, scratch.terms[at, 2], totals[at])
            own = scratch.scores[at]
            store(own, (panel - panels[0]) * TILE_ROWS, scores)
            store(own, maxima, max(scores, load(own, maxima, TILE_ROWS)))


@inlined
def _nth_largest(maxima: Array, rank: int) -> np.float32:
    """A score that about `rank` rows reach, from the highest score in each of 64 lanes."""
    lanes, best = load(maxima, 0, TILE_ROWS), np.float32(-np.inf)
    for score in maxima:
        if bit_count(not_above(score, lanes)) >= min(rank, TILE_ROWS):
            best = max(best, score)
    return best


@routine
def _check_between(
    search: _Search,
    at: int,
    panels: tuple[int, int],
    low: np.float32,
    high: np.float32,
    found: Collector,
    query: int,
) -> None:
    """Check the rows within the bound whose scores are at least `low` and below `high`.

    A limit of NaN stands for none. A score of NaN counts as above all others.
    """
    listed, scores, n_rows = search.scratch.listed, search.scratch.scores[at], len(search.rows)
    panel, stop = panels
    while panel < stop:
        least = min_score(search.codes.bound, search.scratch.norms[at], search.lists.bounds[at])
        floor, count = rounded_down(least), 0
        floor = low if low > floor else floor
        while panel < stop and count < _LIST_LENGTH:
            lanes = load(scores, (panel - panels[0]) * TILE_ROWS, TILE_ROWS)
            passing = not_above(floor, lanes)
            if high == high:
                passing &= ~not_above(high, lanes)
            count = _list_bits(listed, count, panel * TILE_ROWS, passing)
            panel += 1
        if len(found.row_filter.keys) or panel * TILE_ROWS > n_rows:
            count = _drop_excluded(listed, count, n_rows, found, query)
        _check_listed(search, at, count, True, found, query)


@inlined
def _list_bits(listed: Positions, count: int, first_row: int, bits: int) -> int:
    """Append a row for each bit that is set. Four are always written, which spares branches."""
    stop = count + bit_count(bits)
    while True:
        for slot in range(count, count + 4):
            listed[np.uint64(slot)] = first_row + lowest_bit(bits | _HIGHEST_BIT)
            bits &= bits - 1
        count += 4
        if count >= stop:
            return stop


@inlined
def _drop_excluded(listed: Positions, count: int, n_rows: int, found: Collector, query: int) -> int:
    kept = 0
    for row in listed[:count]:
        listed[np.uint64(kept)] = row
        kept += row < n_rows and is_allowed(found, query, row)
    return kept


@routine
def _check_listed(
    search: _Search, at: int, count: int, is_scattered: bool, found: Collector, query: int
) -> None:
    """Bound the first `count` listed rows by their 8-bit codes, and keep those within the bound."""
    scratch, lists, bound = search.scratch, search.lists, search.codes.bound
    listed, (words, all_terms) = scratch.listed, search.codes.by_row
    query_terms, threshold = scratch.terms[at, 0], scratch.terms[at, 1]
    for spare in range(count, count + GATHERED_ROWS):
        listed[spare] = 0
    write_threshold(bound, query_terms, lists.bounds[at], threshold)
    scratch.counts[0] += count
    requested = 0 if is_scattered else count
    for first in range(0, count, GATHERED_ROWS):
        while requested < min(count, first + _ROWS_AHEAD):
            prefetch_row(words, listed[np.uint64(requested)], _CODES_PREFETCHED)
            prefetch(all_terms, listed[np.uint64(requested)] * N_TERMS)
            requested += 1
        picks = listed[first:]
        dots = dot_picked(search.codes.backend, words, picks, scratch.wide_codes[at])
        passing = passing_lanes(
            bound, threshold, convert(dots, np.float32), gather_words(all_terms, picks, 0)
        )
        if passing == 0:
            continue
        passing &= (1 << min(GATHERED_ROWS, count - first)) - 1
        while passing:
            slot = lowest_bit(passing)
            passing &= passing - 1
            row = picks[slot]
            lower, upper = bound_pair(bound, query_terms, all_terms[row, :, 0], lane(dots, slot))
            if not lower > lists.bounds[at]:
                add(lists, at, row, lower, upper)
        if needs_reranking(lists, at):
            _rerank(search, at, found, query)
        write_threshold(bound, query_terms, lists.bounds[at], threshold)


@inlined
def _rerank(search: _Search, at: int, found: Collector, query: int) -> None:
    reranker, lists, points = search.reranker, search.lists, search.scratch.points
    search.scratch.counts[1] += rerank(
        reranker, lists, (at, at + 1), points, search.rows, lists.rows, found, query - at, int64(0)
    )
