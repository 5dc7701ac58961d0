"""The scan of a batch of queries, which reads each panel of 64 rows once for all of them.

Where the panels have bounding boxes, a query skips those that are beyond its bound.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import uint64

from nearkin._jit.compile import aligned_zeros, inlined, kernel, read_only
from nearkin._jit.gather import kernel_rows
from nearkin._jit.int8_tiles import TILE_QUERIES, TILE_ROWS
from nearkin._jit.simd import lowest_bit
from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.norms import Minkowski
from nearkin.metrics.rerankers import NormReranker, Reranker, prepare_query
from nearkin.search.collector import Collector, is_allowed
from nearkin.search.indexes.scan.candidates import (
    CandidateLists,
    add,
    empty_lists,
    needs_reranking,
    prune,
    rerank,
    start_list,
)
from nearkin.search.indexes.scan.kth_estimate import kth_sample, scan_with_estimate
from nearkin.search.indexes.scan.pca_blocks import (
    NO_BOXES,
    Boxes,
    PcaBlocks,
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
    load_panel,
    passing_rows,
    set_threshold,
)
from nearkin.search.indexes.scan.scratch import KeptScratch
from nearkin.search.mapped import LazyRows, Rows

_CODES_BETWEEN_CHECKPOINTS, _VALUES_BETWEEN_CHECKPOINTS = 1 << 30, 1 << 28
_MIN_CODES_FOR_BOXES = 1 << 20  # with fewer, projecting the queries costs more than it saves
_VALUES_PER_FETCH = 1 << 20
_IN_ORDER, _NO_ERRORS = np.empty(0, np.int32), np.empty(0)


class _Task(NamedTuple):
    """What the kernel works on, whatever the queries are."""

    reranker: Reranker
    codes: Codes
    n_rows: int
    positions: Array  # int32: the row in each slot of the panels; empty if they are in order
    lists: CandidateLists
    thresholds: Array  # (queries, `THRESHOLD_SIZE`) float32
    totals: Array  # (6, 64) int32
    members: Positions


@dataclass(frozen=True)
class PanelScan:
    """Answers batches of queries."""

    rows: Rows
    reranker: Reranker
    quantizer: Quantizer
    blocks: PcaBlocks | None
    _scratch: KeptScratch = field(default_factory=KeptScratch)

    @cached_property
    def _all_panels(self) -> Positions:
        return np.arange(-(-len(self.rows) // TILE_ROWS))

    @cached_property
    def _kernel_rows(self) -> Array:
        return kernel_rows(np.asarray(self.rows))

    def collect(self, queries: Floats, found: Collector) -> int:
        panels = self._all_panels
        if not self.blocks:
            if sample := kth_sample(found.k, *self.rows.shape):
                return scan_with_estimate(self._scan, queries, found, panels, sample)
            return self._scan(queries, found, panels, found.bounds)
        return self._scan(queries, found, self.blocks.shuffled_panels, found.bounds)

    def scanned_points(self, queries: Array) -> Rows:
        """The queries in the coordinates of the codes."""
        return LazyRows(len(queries), lambda wanted: self.prepared(queries[wanted])[0])

    def prepared(self, queries: Array) -> tuple[Floats, Floats]:
        """The points that are encoded and measured, and the errors that their bounds allow for."""
        if isinstance(self.reranker, NormReranker):  # which changes nothing, so a call is spared
            return read_only(queries.astype(np.float64, copy=False)), _NO_ERRORS
        points, errors = np.array(queries, np.float64), np.empty(len(queries))
        _prepare_queries(self.reranker, points, errors)
        return read_only(points), errors

    def _task(self, k: int, n_queries: int) -> _Task:
        return _Task(
            self.reranker,
            self.quantizer.codes_for_task(),
            len(self.rows),
            self.blocks.positions if self.blocks else _IN_ORDER,
            empty_lists(k, n_queries),
            np.empty((n_queries, THRESHOLD_SIZE), np.float32),
            aligned_zeros((TILE_QUERIES, TILE_ROWS), np.int32),
            np.zeros(n_queries + TILE_QUERIES, np.int64),
        )

    def _scan(self, queries: Floats, found: Collector, panels: Positions, limits: Floats) -> int:
        """Offer the rows of these panels that are within each query's limit."""
        task, argument = self._scratch.get(self._task, found.k, len(queries))
        lists, (points, errors) = task.lists, self.prepared(queries)
        encoded = self.quantizer.encode_queries(points, errors, lists.scalings)
        boxes = NO_BOXES
        if self.blocks and points.size * task.n_rows >= _MIN_CODES_FOR_BOXES:
            # The nearest panels come first, which makes the bound tight without an estimate.
            boxes, panels = self.blocks.boxes_and_panel_order(points)
        panels_per_call = max(1, _CODES_BETWEEN_CHECKPOINTS // (points.size * TILE_ROWS))

        measured = 0
        while len(panels):
            checkpoint()
            done = _scan_panels(argument, limits, encoded, boxes, panels, panels_per_call, found)
            panels, limits = panels[done:], limits[:0]
            min_length = lists.flush_threshold if len(panels) else 0
            measured += self.rerank(points, lists, min_length, found)
        return measured

    def rerank(
        self, points: Floats, lists: CandidateLists, min_length: int, found: Collector
    ) -> int:
        """Rerank the lists that are longer than `min_length`. Returns the pairs measured."""
        measured = 0
        for batch in self._rerank_batches(lists, min_length):
            measured += _rerank_lists(self.reranker, points, lists, min_length, found, *batch)
        return measured

    def _rerank_batches(
        self, lists: CandidateLists, min_length: int
    ) -> Iterator[tuple[int, int, Array, Array]]:
        """Yield ranges of queries, each with rows in memory and its candidates' places in those."""
        (n_queries, capacity), width = lists.rows.shape, self.rows.shape[1]
        if not isinstance(self.rows, LazyRows):
            if n_queries == 1:
                yield 0, 1, self._kernel_rows, lists.rows
                return
            is_slow = isinstance(getattr(self.reranker, "norm", None), Minkowski)  # it calls pow
            longest_list = max(1, int(lists.counts.max()))
            step = max(1, (_VALUES_BETWEEN_CHECKPOINTS >> 4 * is_slow) // (longest_list * width))
            for first in range(0, n_queries, step):
                checkpoint()
                yield first, min(n_queries, first + step), self._kernel_rows, lists.rows
            return
        is_wanted = np.arange(capacity) < (lists.counts * (lists.counts > min_length))[:, None]
        is_wanted &= ~(lists.lowers > lists.bounds[:, None])
        places, longest_list = np.zeros_like(lists.rows), max(1, int(is_wanted.sum(axis=1).max()))
        for span in chunk_slices(n_queries, _VALUES_PER_FETCH // (longest_list * width)):
            checkpoint()
            positions = lists.rows[span][is_wanted[span]]
            places[span][is_wanted[span]] = np.arange(len(positions))
            yield span.start, span.stop, self.rows[positions], places


@kernel
def _prepare_queries(reranker: Reranker, points: Floats, errors: Floats) -> None:
    for query in range(len(points)):
        errors[query] = prepare_query(reranker, points[query])


@kernel
def _scan_panels(
    task: _Task,
    limits: Floats,
    queries: Packed,
    boxes: Boxes,
    panels: Positions,
    max_panels: int,
    found: Collector,
) -> int:
    """Scan up to `max_panels`, or until a candidate list must be reranked. Returns how many.

    The first call starts the lists from the queries' `limits`, which are empty in later ones.
    """
    reranker, codes, n_rows, positions, lists, thresholds, totals, members = task
    for query in range(len(limits)):
        start_list(reranker, lists, query, limits[query])
    n_queries = len(thresholds)
    for query in range(n_queries):
        members[query] = query
        _apply_bound(codes, queries, boxes, lists, query, thresholds)

    for visit, panel in enumerate(panels):
        rows_here = n_rows - panel * TILE_ROWS
        real_rows = -1 if rows_here >= TILE_ROWS else (1 << rows_here) - 1
        n_members = queries_in_range(boxes, panel, members) if len(boxes.limits) else n_queries
        loaded, must_flush = load_panel(codes, panel), False
        for first in range(0, n_members, TILE_QUERIES):
            fill_tile(codes, queries, members[first:], loaded, totals)
            for member in range(np.uint64(min(TILE_QUERIES, n_members - first))):
                query = uint64(members[np.uint64(first) + member])
                passing = passing_rows(codes, thresholds[query], loaded, totals[member]) & real_rows
                if passing == 0:
                    continue
                query_terms = queries.bound_terms[query, :, 0]
                while passing:
                    slot = np.uint64(lowest_bit(passing))
                    passing &= passing - 1
                    row = panel * TILE_ROWS + np.int64(slot)
                    row = positions[row] if len(positions) else row
                    if not is_allowed(found, query, row):
                        continue
                    terms = codes.rows.bound_terms[np.uint64(loaded), :, slot]
                    lower, upper = distance_range(codes, query_terms, terms, totals[member, slot])
                    if not lower > lists.bounds[query]:
                        add(lists, query, row, lower, upper)
                must_flush |= needs_reranking(lists, query)
                _apply_bound(codes, queries, boxes, lists, query, thresholds)
        if (must_flush or visit + 1 == max_panels) and visit + 1 < len(panels):
            return visit + 1
    for query in range(n_queries):
        prune(lists, query)
    return len(panels)


@inlined
def _apply_bound(
    codes: Codes,
    queries: Packed,
    boxes: Boxes,
    lists: CandidateLists,
    query: int,
    thresholds: Array,
) -> None:
    set_threshold(codes, queries.bound_terms[query, :, 0], lists.bounds[query], thresholds[query])
    if len(boxes.limits) > 0:
        set_limit(boxes, query, lists.bounds[query])


@kernel
def _rerank_lists(
    reranker: Reranker,
    points: Floats,
    lists: CandidateLists,
    min_length: int,
    found: Collector,
    first: int,
    stop: int,
    rows: Array,
    places: Array,
) -> int:
    """Rerank the lists that are longer than `min_length`. Returns the number of rows measured."""
    return rerank(reranker, lists, (first, stop), points, rows, places, found, 0, min_length)
