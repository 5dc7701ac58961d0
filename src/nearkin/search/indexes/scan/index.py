"""The scan, for tables with many columns: what it builds, and which way it searches.

A quantizer gives every pair a lower and an upper bound on its distance, from 8-bit codes. The rows
that the bounds do not rule out become candidates, and are reranked in float64.
"""

from typing import TypeGuard

import numpy as np

from nearkin._jit.cpu_dispatch import best_backend, dot_and_nibble_tiles_are_right
from nearkin._jit.gather import kernel_rows
from nearkin._jit.int8_tiles import TILE_QUERIES, SimdBackend
from nearkin._state.fields import Fields, State
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.cosine import CosineMetric, CosineReranker
from nearkin.metrics.inner_product import InnerProductMetric
from nearkin.metrics.norms import Euclidean, Norm
from nearkin.metrics.points import Points, SparseRows
from nearkin.metrics.rerankers import NormReranker, Reranker
from nearkin.search.collector import Collector, part_of
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.indexes.scan.by_panel import PanelScan
from nearkin.search.indexes.scan.by_row import LISTING_COST, RowScan
from nearkin.search.indexes.scan.first_pass import NO_FIRST_PASS, FirstPass, fit_first_pass
from nearkin.search.indexes.scan.pca_blocks import PcaBlocks, fit_pca_blocks
from nearkin.search.indexes.scan.quantizers.dot import DotQuantizer
from nearkin.search.indexes.scan.quantizers.dot_bounds import EuclideanBound
from nearkin.search.indexes.scan.quantizers.lp import LpQuantizer
from nearkin.search.indexes.scan.self_join import is_worth_joining, self_join
from nearkin.search.indexes.scan.state import DotDistance, bound_class, restore_codes, store_codes
from nearkin.search.mapped import LazyRows, Rows, as_floats, is_on_disk, lazy_subset, unwritable

# What a scan can search: a norm, the cosine distance or the inner product.
ScannedDistance = Norm | CosineMetric | InnerProductMetric

MAX_COLUMNS = 1 << 22  # the quantizers sum codes in int32
_QUERY_CODES_IN_CACHE = 1 << 18
_MIN_COLUMNS_BY_ROW, _MAX_COLUMNS_BY_ROW = 64, 1 << 16
_MAX_VALUES_BY_ROW = 1 << 32  # one query then takes under a second, and Ctrl-C is seen in time
_MAX_QUERIES_BY_ROW, _MAX_FIRST_PASS_K = 2, 32
_MAX_CHECKED_SHARE = 0.08  # of the rows; with more, a batch gains nothing from the first pass


def can_scan_by_row(rows: Rows) -> TypeGuard[Array]:
    """Whether a single query gains from codes that are stored row by row."""
    is_wide = _MIN_COLUMNS_BY_ROW <= rows.shape[1] <= _MAX_COLUMNS_BY_ROW
    return isinstance(rows, np.ndarray) and is_wide and rows.size <= _MAX_VALUES_BY_ROW


class ScanIndex(BaseIndex):
    """The rows and their codes.

    An index that `is_served` takes longer to build, and answers single queries sooner. It can start
    from the `stored` codes of an earlier one.
    """

    name = "scan"

    def __init__(
        self,
        rows: Rows,
        distance: ScannedDistance,
        threads: int,
        backend: SimdBackend | None = None,
        is_served: bool = False,
        stored: Fields | None = None,
    ) -> None:
        self.shape, self._rows = rows.shape, unwritable(rows)
        self._row_scan: RowScan | None = None
        tiles = _QUERY_CODES_IN_CACHE // (rows.shape[1] * TILE_QUERIES)
        self.queries_per_task = TILE_QUERIES * min(max(tiles, 4), 42)
        if is_served and backend is None:
            backend = best_backend(dot_and_nibble_tiles_are_right)
        if not isinstance(distance, Euclidean | CosineMetric | InnerProductMetric):
            quantizer = LpQuantizer(as_floats(rows), distance, threads, backend)
            self._panel_scan = PanelScan(self._rows, NormReranker(distance), quantizer, None)
        elif stored and (parts := restore_codes(stored, rows, distance, backend)):
            self._set_parts(*parts)
        else:
            self._encode_for_dots(distance, threads, backend, is_served)
        self.reorders_queries = self._blocks is not None

    def _encode_for_dots(
        self, distance: DotDistance, threads: int, backend: SimdBackend | None, is_served: bool
    ) -> None:
        rows, points, errors = self._rows, as_floats(self._rows), np.empty(0)
        reranker = (
            NormReranker(distance)
            if isinstance(distance, Euclidean)
            else distance.reranker(rows, threads)
        )
        if isinstance(reranker, CosineReranker):
            factors, errors = reranker.row_factors()
            points = _scaled(points, factors)
        bound = bound_class(distance).of(points)

        blocks, is_by_row = None, can_scan_by_row(rows)
        # Ordering takes more memory than the codes of narrow rows, and reads rows at random.
        may_order = not is_served and not is_on_disk(rows) and errors.max(initial=0) < 1
        if may_order and isinstance(bound, EuclideanBound):
            blocks = fit_pca_blocks(points, bound.center, 1 / bound.inverse_unit, threads)
        if blocks:  # the errors are all alike, so they need no new order
            points, is_by_row = lazy_subset(points, blocks.positions), False
        quantizer = DotQuantizer(bound, backend)
        quantizer.encode(points, errors, is_by_row, threads)
        first_pass = fit_first_pass(points, errors, bound, threads) if is_served else NO_FIRST_PASS
        self._set_parts(reranker, quantizer, first_pass, blocks)

    def _set_parts(
        self,
        reranker: Reranker,
        quantizer: DotQuantizer,
        first_pass: FirstPass,
        blocks: PcaBlocks | None = None,
    ) -> None:
        self._panel_scan = PanelScan(self._rows, reranker, quantizer, blocks)
        if quantizer.is_by_row and can_scan_by_row(self._rows):
            self.queries_per_task *= 2  # so that more of them share each transposed panel
            self._row_scan = RowScan(kernel_rows(self._rows), reranker, quantizer, first_pass)

    def lists_rows(self, k: int, n_queries: int) -> bool:
        return self._row_scan is not None and (k > 0 or n_queries <= _MAX_QUERIES_BY_ROW)

    def get_codes(self) -> State | None:
        scan = self._row_scan
        return store_codes(scan.reranker, scan.quantizer, scan.first_pass) if scan else None

    @property
    def _blocks(self) -> PcaBlocks | None:
        return self._panel_scan.blocks

    def take(self, positions: slice | Positions) -> Array:
        return self._rows[positions]

    def query_order(self, queries: Points, threads: int) -> Positions | None:
        if not self._blocks or len(queries) <= TILE_QUERIES or isinstance(queries, SparseRows):
            return None
        return self._blocks.query_order(self._panel_scan.scanned_points(queries), threads)

    def can_self_join(self, k: int) -> bool:
        bound = getattr(self._panel_scan.quantizer.codes, "bound", None)
        is_in_order = isinstance(self._rows, np.ndarray) and not self._blocks
        return isinstance(bound, EuclideanBound) and is_in_order and is_worth_joining(self.shape, k)

    def self_join(self, k: int, threads: int) -> tuple[Floats, Positions, Positions]:
        return self_join(self._panel_scan, k, threads)

    def collect(self, queries: Floats, found: Collector) -> int:
        scan, n_rows = self._row_scan, self.shape[0]
        if not scan or not self.lists_rows(found.k, len(queries)):
            return self._panel_scan.collect(queries, found)
        if len(queries) <= _MAX_QUERIES_BY_ROW:
            return scan.collect(queries, found)[1]

        row_filter, measured, done = found.row_filter, 0, 0
        is_narrow = len(row_filter.rows_by_key) > 0 and (
            np.diff(row_filter.ranges).mean() * LISTING_COST < n_rows
        )
        if is_narrow or (scan.first_pass is not NO_FIRST_PASS and found.k <= _MAX_FIRST_PASS_K):
            max_share = 1.0 if is_narrow else _MAX_CHECKED_SHARE
            done, measured = scan.collect_while_fast(queries, found, max_share)
        if done < len(queries):
            rest = slice(done, len(queries))
            measured += self._panel_scan.collect(queries[rest], part_of(found, rest))
        return measured


def _scaled(rows: Rows, factors: Floats) -> LazyRows:
    return LazyRows(len(rows), lambda wanted: rows[wanted] * factors[wanted, None])
