"""The scan's main loop, for tables with many columns.

A quantizer gives every pair a lower and an upper bound on its distance, from 8-bit codes. The rows
that the bounds do not rule out become candidates, and are reranked in float64. The codes are stored
in panels of 64 rows, and each panel is read once for all queries of a task. Where the panels have
bounding boxes, a query skips those that are beyond its bound.
"""

from collections.abc import Iterator

import numpy as np
from numba import uint64

from nearkin._jit.compile import aligned_zeros, inlined, kernel
from nearkin._jit.int8_tiles import TILE_QUERIES, TILE_ROWS, SimdBackend
from nearkin._jit.simd import lowest_bit
from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.norms import ROUNDING_MARGIN, Euclidean, Norm
from nearkin.metrics.points import Points, SparseRows
from nearkin.search.collector import Collector
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.indexes.scan.candidates import (
    CandidateLists,
    RerankBatch,
    add,
    empty_lists,
    is_full,
    prune,
    rerank,
    rerank_scratch,
)
from nearkin.search.indexes.scan.kth_estimate import kth_sample, scan_with_estimate
from nearkin.search.indexes.scan.pca_blocks import (
    NO_BOXES,
    Boxes,
    fit_pca_blocks,
    queries_in_range,
    set_limit,
)
from nearkin.search.indexes.scan.quantizers.base import (
    THRESHOLD_SIZE,
    Codes,
    Packed,
    Quantizer,
    distance_range,
    fill_tile,
    passing_rows,
    set_threshold,
)
from nearkin.search.indexes.scan.quantizers.euclidean import EuclideanQuantizer
from nearkin.search.indexes.scan.quantizers.lp import LpQuantizer
from nearkin.search.mapped import LazyRows, Rows, is_on_disk, lazy_subset, unwritable
from nearkin.search.sampling import center_and_unit

MAX_COLUMNS = 1 << 22  # the quantizers sum codes in int32
_CODES_BETWEEN_CHECKPOINTS = 1 << 30
_QUERY_CODES_IN_CACHE = 1 << 18
_MIN_CODES_FOR_BOXES = 1 << 20  # with fewer, projecting the queries costs more than it saves
_VALUES_PER_FETCH = 1 << 20


class ScanIndex(BaseIndex):
    """The rows, their 8-bit codes and, if they help, bounding boxes around the panels."""

    name = "scan"

    def __init__(
        self, rows: Rows, norm: Norm, threads: int, backend: SimdBackend | None = None
    ) -> None:
        self.shape, self._rows, self._norm = rows.shape, unwritable(rows), norm
        self._blocks, self._positions = None, np.empty(0, np.int32)
        self._quantizer: Quantizer
        if isinstance(norm, Euclidean):
            center, unit = center_and_unit(rows)
            # Ordering takes more memory than the codes of narrow rows, and reads rows at random.
            if isinstance(rows, np.ndarray) and not is_on_disk(rows):
                self._blocks = fit_pca_blocks(rows, center, unit, threads)
            if self._blocks:
                self._positions = self._blocks.positions
                rows = lazy_subset(rows, self._positions)
            self._quantizer = EuclideanQuantizer(rows, center, unit, threads, backend)
        else:
            self._quantizer = LpQuantizer(rows, norm, threads, backend)
        self.reorders_queries = self._blocks is not None
        self._all_panels = np.arange(-(-len(rows) // TILE_ROWS))
        if self._blocks:  # in their order, each row might be nearer than all before it
            np.random.default_rng(0).shuffle(self._all_panels)
        tiles = _QUERY_CODES_IN_CACHE // (rows.shape[1] * TILE_QUERIES)
        self.queries_per_task = TILE_QUERIES * min(max(tiles, 4), 42)

    def take(self, positions: slice | Positions) -> Array:
        return self._rows[positions]

    def query_order(self, queries: Points, threads: int) -> Positions | None:
        if not self._blocks or len(queries) <= TILE_QUERIES or isinstance(queries, SparseRows):
            return None
        return self._blocks.query_order(queries, threads)

    def collect(self, queries: Floats, found: Collector) -> int:
        # Boxes bring the nearest panels first, which makes the bound tight without an estimate.
        if self._blocks and queries.size * self.shape[0] >= _MIN_CODES_FOR_BOXES:
            boxes, visits = self._blocks.boxes_and_panel_order(queries)
            return self._scan(queries, found, visits, found.bounds, boxes)
        if not self._blocks and (sample := kth_sample(found.k, *self.shape)):
            return scan_with_estimate(self._scan, queries, found, self._all_panels, sample)
        return self._scan(queries, found, self._all_panels, found.bounds)

    def _scan(
        self,
        queries: Floats,
        found: Collector,
        visits: Positions,
        limits: Floats,
        boxes: Boxes = NO_BOXES,
    ) -> int:
        """Offer the rows of the panels in `visits` that are within each query's limit."""
        n_queries, quantizer = len(queries), self._quantizer
        to_code_unit = ROUNDING_MARGIN / quantizer.unit
        candidates = empty_lists(found.k, limits, to_code_unit)
        rows, encoded = (self.shape[0], self._positions), quantizer.encode_queries(queries)
        scratch = (
            np.empty((n_queries, THRESHOLD_SIZE), np.float32),
            (aligned_zeros if n_queries > 1 else np.empty)((TILE_QUERIES, TILE_ROWS), np.int32),
            np.zeros(n_queries + TILE_QUERIES, np.int64),
        )
        rerank_space = rerank_scratch(candidates)
        panels_per_call = max(1, _CODES_BETWEEN_CHECKPOINTS // (queries.size * TILE_ROWS))

        measured = 0
        while len(visits):
            checkpoint()
            now, is_last = visits[:panels_per_call], len(visits) <= panels_per_call
            done = _scan_panels(
                quantizer.codes, rows, encoded, boxes, now, is_last, candidates, *scratch
            )
            visits = visits[done:]
            min_length = candidates.flush_threshold if len(visits) else 0
            for batch in self._rerank_batches(candidates, min_length):
                measured += rerank(
                    self._norm,
                    batch,
                    queries,
                    candidates,
                    min_length,
                    found,
                    to_code_unit,
                    rerank_space,
                )
        return measured

    def _rerank_batches(self, candidates: CandidateLists, min_length: int) -> Iterator[RerankBatch]:
        """Yield the queries to rerank, with their candidates' rows in memory."""
        n_queries, capacity = candidates.rows.shape
        if not isinstance(self._rows, LazyRows):
            longest = max(1, _CODES_BETWEEN_CHECKPOINTS // (16 * capacity * self.shape[1]))
            for first in range(0, n_queries, longest):
                checkpoint()
                yield RerankBatch(
                    first, min(n_queries, first + longest), self._rows, candidates.rows
                )
            return
        is_wanted = (
            np.arange(capacity) < (candidates.counts * (candidates.counts > min_length))[:, None]
        )
        is_wanted &= ~(candidates.lowers > candidates.bounds[:, None])
        fetched_rows, longest_list = (
            np.zeros_like(candidates.rows),
            max(1, is_wanted.sum(axis=1).max()),
        )
        for span in chunk_slices(
            n_queries, _VALUES_PER_FETCH // (int(longest_list) * self.shape[1])
        ):
            checkpoint()
            positions = candidates.rows[span][is_wanted[span]]
            fetched_rows[span][is_wanted[span]] = np.arange(len(positions))
            yield RerankBatch(span.start, span.stop, self._rows[positions], fetched_rows)


@kernel
def _scan_panels(
    codes: Codes,
    rows: tuple[int, Array],
    queries: Packed,
    boxes: Boxes,
    panels: Positions,
    is_last: bool,
    candidates: CandidateLists,
    thresholds: Array,
    totals: Array,
    members: Positions,
) -> int:
    """Scan panels until a candidate list must be reranked. Returns how many were scanned."""
    (n_rows, positions), n_queries = rows, len(thresholds)
    for query in range(n_queries):
        members[query] = query
        _apply_bound(codes, queries, boxes, candidates, query, thresholds)

    for visit, panel in enumerate(panels):
        rows_here = n_rows - panel * TILE_ROWS
        real_rows = -1 if rows_here >= TILE_ROWS else (1 << rows_here) - 1
        n_members = queries_in_range(boxes, panel, members) if len(boxes.limits) else n_queries
        must_flush = False
        for first in range(0, n_members, TILE_QUERIES):
            fill_tile(codes, queries, members[first:], panel, totals)
            for member in range(np.uint64(min(TILE_QUERIES, n_members - first))):
                query = uint64(members[np.uint64(first) + member])
                passing = passing_rows(codes, thresholds[query], panel, totals[member]) & real_rows
                if passing == 0:
                    continue
                bound_terms = queries.bound_terms[query, :, 0]
                while passing:
                    slot = np.uint64(lowest_bit(passing))
                    passing &= passing - 1
                    row_terms = codes.rows.bound_terms[np.uint64(panel), :, slot]
                    lower, upper = distance_range(
                        codes, bound_terms, row_terms, totals[member, slot]
                    )
                    if not lower > candidates.bounds[query]:
                        row = panel * TILE_ROWS + np.int64(slot)
                        add(
                            candidates,
                            query,
                            positions[row] if len(positions) else row,
                            lower,
                            upper,
                        )
                if is_full(candidates, query):
                    prune(candidates, query)
                    must_flush |= candidates.counts[query] > candidates.flush_threshold
                _apply_bound(codes, queries, boxes, candidates, query, thresholds)
        if must_flush and visit + 1 < len(panels):
            return visit + 1
    if is_last:
        for query in range(n_queries):
            prune(candidates, uint64(query))
    return len(panels)


@inlined
def _apply_bound(
    codes: Codes,
    queries: Packed,
    boxes: Boxes,
    candidates: CandidateLists,
    query: int,
    thresholds: Array,
) -> None:
    set_threshold(
        codes, queries.bound_terms[query, :, 0], candidates.bounds[query], thresholds[query]
    )
    if len(boxes.limits) > 0:
        set_limit(boxes, query, candidates.bounds[query])
