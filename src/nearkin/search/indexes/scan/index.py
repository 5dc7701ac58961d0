"""The screened scan, for many columns.

A screen gives every pair a lower and an upper bound on its distance, from 8-bit codes. The rows
that it cannot rule out wait in a short list, and are measured in float64 (`waiting.py`). The rows
come in panels, each of which is read once for all queries of a task. Where the rows are ordered in
cells (`cells.py`), only the queries that can reach a panel's box are held against it.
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
from nearkin.search.indexes.base import Index
from nearkin.search.indexes.scan.candidates import (
    CandidateLists,
    RerankBatch,
    add,
    empty_lists,
    is_full,
    scratch_to_settle,
    settle,
    thin,
)
from nearkin.search.indexes.scan.kth_estimate import sample_for, scan_from_guess
from nearkin.search.indexes.scan.pca_blocks import (
    NO_BOXES,
    Boxes,
    cells_for,
    list_reaching,
    set_limit,
)
from nearkin.search.indexes.scan.quantizers.base import (
    GATE_SIZE,
    Codes,
    Packed,
    Quantizer,
    distance_range,
    fill_tile,
    passing_rows,
    set_gate,
)
from nearkin.search.indexes.scan.quantizers.euclidean import EuclideanQuantizer
from nearkin.search.indexes.scan.quantizers.lp import LpQuantizer
from nearkin.search.mapped import LazyRows, Rows, is_on_disk, some_of, unwritable
from nearkin.search.sampling import center_and_unit

MAX_COLUMNS = 1 << 22  # the screens sum codes in int32
_CODES_BETWEEN_CHECKPOINTS = 1 << 30
_QUERY_CODES_IN_CACHE = 1 << 18
_MIN_CODES_FOR_BOXES = 1 << 20  # with fewer, placing the queries costs more than it saves
_VALUES_PER_FETCH = 1 << 20


class Scan(Index):
    name = "scan"

    def __init__(
        self, rows: Rows, norm: Norm, threads: int, path: SimdBackend | None = None
    ) -> None:
        self.shape, self._rows, self._norm = rows.shape, unwritable(rows), norm
        self._cells, self._positions = None, np.empty(0, np.int32)
        self._screen: Quantizer
        if isinstance(norm, Euclidean):
            center, unit = center_and_unit(rows)
            # Ordering takes more memory than the codes of narrow rows, and reads rows at random.
            if isinstance(rows, np.ndarray) and not is_on_disk(rows):
                self._cells = cells_for(rows, center, unit, threads)
            if self._cells:
                self._positions = self._cells.positions
                rows = some_of(rows, self._positions)
            self._screen = EuclideanQuantizer(rows, center, unit, threads, path)
        else:
            self._screen = LpQuantizer(rows, norm, threads, path)
        self.likes_order = self._cells is not None
        self._all_panels = np.arange(-(-len(rows) // TILE_ROWS))
        if self._cells:  # in their order, each row might be nearer than all before it
            np.random.default_rng(0).shuffle(self._all_panels)
        tiles = _QUERY_CODES_IN_CACHE // (rows.shape[1] * TILE_QUERIES)
        self.queries_a_task = TILE_QUERIES * min(max(tiles, 4), 42)

    def take(self, positions: slice | Positions) -> Array:
        return self._rows[positions]

    def query_order(self, queries: Points, threads: int) -> Positions | None:
        if not self._cells or len(queries) <= TILE_QUERIES or isinstance(queries, SparseRows):
            return None
        return self._cells.query_order(queries, threads)

    def collect(self, queries: Floats, found: Collector) -> int:
        # Cells bring the nearest panels first, which makes the bound tight without a guess.
        if self._cells and queries.size * self.shape[0] >= _MIN_CODES_FOR_BOXES:
            boxes, visits = self._cells.boxes_and_visits(queries)
            return self._scan(queries, found, visits, found.bounds, boxes)
        if not self._cells and (sample := sample_for(found.k, *self.shape)):
            return scan_from_guess(self._scan, queries, found, self._all_panels, sample)
        return self._scan(queries, found, self._all_panels, found.bounds)

    def _scan(
        self,
        queries: Floats,
        found: Collector,
        visits: Positions,
        limits: Floats,
        boxes: Boxes = NO_BOXES,
    ) -> int:
        n_queries, screen = len(queries), self._screen
        to_screen_unit = ROUNDING_MARGIN / screen.unit
        waiting = empty_lists(found.k, limits, to_screen_unit)
        rows, encoded = (self.shape[0], self._positions), screen.encode_queries(queries)
        scratch = (
            np.empty((n_queries, GATE_SIZE), np.float32),
            (aligned_zeros if n_queries > 1 else np.empty)((TILE_QUERIES, TILE_ROWS), np.int32),
            np.zeros(n_queries + TILE_QUERIES, np.int64),
        )
        batch = scratch_to_settle(waiting)
        panels_a_call = max(1, _CODES_BETWEEN_CHECKPOINTS // (queries.size * TILE_ROWS))

        measured = 0
        while len(visits):
            checkpoint()
            now, is_last = visits[:panels_a_call], len(visits) <= panels_a_call
            done = _screen(screen.codes, rows, encoded, boxes, now, is_last, waiting, *scratch)
            visits = visits[done:]
            fewest = waiting.crowded if len(visits) else 0
            for due in self._due(waiting, fewest):
                measured += settle(
                    self._norm, due, queries, waiting, fewest, found, to_screen_unit, batch
                )
        return measured

    def _due(self, waiting: CandidateLists, fewest: int) -> Iterator[RerankBatch]:
        n_queries, capacity = waiting.rows.shape
        if not isinstance(self._rows, LazyRows):
            longest = max(1, _CODES_BETWEEN_CHECKPOINTS // (16 * capacity * self.shape[1]))
            for first in range(0, n_queries, longest):
                checkpoint()
                yield RerankBatch(first, min(n_queries, first + longest), self._rows, waiting.rows)
            return
        is_wanted = np.arange(capacity) < (waiting.counts * (waiting.counts > fewest))[:, None]
        is_wanted &= ~(waiting.lowers > waiting.bounds[:, None])
        places, most = np.zeros_like(waiting.rows), max(1, is_wanted.sum(axis=1).max())
        for span in chunk_slices(n_queries, _VALUES_PER_FETCH // (int(most) * self.shape[1])):
            checkpoint()
            positions = waiting.rows[span][is_wanted[span]]
            places[span][is_wanted[span]] = np.arange(len(positions))
            yield RerankBatch(span.start, span.stop, self._rows[positions], places)


@kernel
def _screen(
    codes: Codes,
    rows: tuple[int, Array],
    queries: Packed,
    boxes: Boxes,
    panels: Positions,
    is_last: bool,
    waiting: CandidateLists,
    gates: Array,
    totals: Array,
    members: Positions,
) -> int:
    """Screen panels until a waiting list stays crowded. Returns how many were done."""
    (n_rows, positions), n_queries = rows, len(gates)
    for query in range(n_queries):
        members[query] = query
        _adopt_bound(codes, queries, boxes, waiting, query, gates)

    for visit, panel in enumerate(panels):
        rows_here = n_rows - panel * TILE_ROWS
        real_rows = -1 if rows_here >= TILE_ROWS else (1 << rows_here) - 1
        n_members = list_reaching(boxes, panel, members) if len(boxes.limits) else n_queries
        is_crowded = False
        for first in range(0, n_members, TILE_QUERIES):
            fill_tile(codes, queries, members[first:], panel, totals)
            for member in range(np.uint64(min(TILE_QUERIES, n_members - first))):
                query = uint64(members[np.uint64(first) + member])
                passing = passing_rows(codes, gates[query], panel, totals[member]) & real_rows
                if passing == 0:
                    continue
                facts = queries.facts[query, :, 0]
                while passing:
                    slot = np.uint64(lowest_bit(passing))
                    passing &= passing - 1
                    row_facts = codes.rows.facts[np.uint64(panel), :, slot]
                    lower, upper = distance_range(codes, facts, row_facts, totals[member, slot])
                    if not lower > waiting.bounds[query]:
                        row = panel * TILE_ROWS + np.int64(slot)
                        add(waiting, query, positions[row] if len(positions) else row, lower, upper)
                if is_full(waiting, query):
                    thin(waiting, query)
                    is_crowded |= waiting.counts[query] > waiting.crowded
                _adopt_bound(codes, queries, boxes, waiting, query, gates)
        if is_crowded and visit + 1 < len(panels):
            return visit + 1
    if is_last:
        for query in range(n_queries):
            thin(waiting, uint64(query))
    return len(panels)


@inlined
def _adopt_bound(
    codes: Codes, queries: Packed, boxes: Boxes, waiting: CandidateLists, query: int, gates: Array
) -> None:
    set_gate(codes, queries.facts[query, :, 0], waiting.bounds[query], gates[query])
    if len(boxes.limits) > 0:
        set_limit(boxes, query, waiting.bounds[query])
