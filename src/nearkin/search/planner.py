"""Picks the index for a table and a distance.

The scan's cost follows from the shape of the table. The kd-tree's cost depends on how the rows are
spread: sixty columns that vary in four directions suit it, but fourteen independent ones do not. So
where the shape does not decide, the planner builds trees over two samples, counts the rows that
trial searches read, and extrapolates to the whole table. It counts and never times, so its choice
is repeatable.
"""

import math
from functools import partial
from typing import Any, TypeGuard

import numpy as np

from nearkin._exceptions import warn
from nearkin._jit.compile import read_only
from nearkin._state.fields import Fields
from nearkin._typing import Array
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.cosine import CosineMetric
from nearkin.metrics.geodesic import GeodesicMetric
from nearkin.metrics.hamming_bits import HammingBitsMetric
from nearkin.metrics.inner_product import InnerProductMetric
from nearkin.metrics.norms import Euclidean, Minkowski, Norm, is_multiplied_out
from nearkin.metrics.points import Points, SparseRows
from nearkin.metrics.transformed import TransformedMetric
from nearkin.search.collector import nearest_collector
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.indexes.brute import BruteForceIndex, SparseBruteForceIndex
from nearkin.search.indexes.geodesic import GeodesicIndex
from nearkin.search.indexes.hamming_bits import HammingBitsIndex
from nearkin.search.indexes.hnsw import HnswSpec, build_hnsw
from nearkin.search.indexes.inverted import InvertedIndex
from nearkin.search.indexes.kd_build import LEAF_ROWS
from nearkin.search.indexes.kd_tree import KdTree
from nearkin.search.indexes.precomputed import PrecomputedIndex
from nearkin.search.indexes.scan.index import MAX_COLUMNS, ScanIndex, can_scan_by_row
from nearkin.search.indexes.scan.pca_blocks import MIN_ROWS_FOR_BLOCKS
from nearkin.search.indexes.segmented import Segment, SegmentedIndex
from nearkin.search.indexes.small import MAX_SMALL_ROWS, SmallIndex
from nearkin.search.indexes.transformed import TransformedIndex
from nearkin.search.mapped import LazyRows, Rows, as_floats

# "flat" reads every row as fast as it can: by a scan, if the table is large enough to gain from it.
# "served" is like "auto", but takes longer to build an index that answers single queries sooner.
ALGORITHMS = ("auto", "served", "kd_tree", "scan", "flat", "brute")

_MIN_VALUES_TO_QUANTIZE = 1 << 18
_ALWAYS_TREE_COLUMNS, _NEVER_TREE_COLUMNS = 6, 100
_TRIAL_QUERIES, _TRIAL_K = 32, 10
_MIN_TRIAL, _MAX_TRIAL = 1 << 12, 1 << 15
_TRIAL_RATIO = 8


Algorithm = str | HnswSpec


def check_algorithm(algorithm: Algorithm) -> None:
    if not isinstance(algorithm, HnswSpec) and algorithm not in ALGORITHMS:
        raise ValueError(f"algorithm must be one of {ALGORITHMS}, not {algorithm!r}.")


def can_stay_on_disk(metric: Metric) -> bool:
    """Whether the indexes for this distance can work on memory-mapped rows."""
    return not isinstance(metric, GeodesicMetric) and metric.input_kind is not InputKind.DISTANCES


def algorithm_on_disk(shape: tuple[int, ...], metric: Metric, algorithm: str) -> str:
    """Choose the index for memory-mapped rows, without reading them.

    A tree holds a copy of its rows. That is smaller than a scan's codes only for a few columns.
    """
    if algorithm in ("kd_tree", "scan", "brute"):
        return algorithm
    if _pruning_norm(metric) is None or shape[1] >= MAX_COLUMNS:
        return "brute"
    return "kd_tree" if algorithm == "auto" and shape[1] <= _ALWAYS_TREE_COLUMNS else "scan"


def _pruning_norm(metric: Metric) -> Norm | None:
    """The norm by which a tree or a scan can rule rows out, if the distance has one."""
    norm = metric.transformed_norm if isinstance(metric, TransformedMetric) else metric.norm
    has_no_triangle_inequality = isinstance(norm, Minkowski) and norm.p < 1
    return None if has_no_triangle_inequality else norm


def build_index(
    rows: Points | Rows,
    metric: Metric,
    algorithm: Algorithm,
    threads: int,
    codes: Fields | None = None,
) -> BaseIndex:
    """Build the index that `algorithm` names, or the fastest exact one for "auto".

    `codes` are those of an earlier "served" index over the same rows, from its `get_codes`.
    """
    if isinstance(metric, HammingBitsMetric):
        assert isinstance(rows, np.ndarray)
        return HammingBitsIndex(rows, metric)
    if algorithm == "served":
        assert isinstance(rows, np.ndarray)
        return _build_served(rows, metric, threads, codes)
    given: Any = rows
    rows = as_floats(rows)  # only the scan reads compact rows as they are
    if isinstance(algorithm, HnswSpec):
        return _build_approximate(rows, metric, algorithm, threads)
    if isinstance(metric, GeodesicMetric):
        build_steps = partial(build_index, algorithm=algorithm, threads=threads)
        return GeodesicIndex(rows[:], metric, build_steps, threads)
    norm = _pruning_norm(metric)
    can_scan = norm is not None and rows.shape[1] < MAX_COLUMNS
    if (algorithm == "kd_tree" and norm is None) or (algorithm == "scan" and not can_scan):
        raise ValueError(
            f"Metric {metric.name!r} not valid for algorithm={algorithm!r}, which cannot search "
            "these rows exactly under it. Use algorithm='auto'."
        )
    if algorithm == "flat":
        # Brute force makes sparse rows dense, so their zeros count.
        is_worth_it = math.prod(rows.shape) >= _MIN_VALUES_TO_QUANTIZE
        algorithm = (
            "scan" if is_worth_it and (can_scan or isinstance(rows, SparseRows)) else "brute"
        )

    if metric.input_kind is InputKind.DISTANCES:
        return PrecomputedIndex(given if given is rows else rows[:])
    if isinstance(rows, SparseRows):
        if algorithm == "kd_tree":
            warn("cannot use tree with sparse input: using brute force")
        if algorithm == "brute" or metric.overlap is None:
            return SparseBruteForceIndex(rows, metric)
        return InvertedIndex(rows, metric)
    if isinstance(metric, InnerProductMetric) and algorithm != "brute":
        return ScanIndex(given, metric, threads)
    if norm is None or algorithm == "brute" or (algorithm == "auto" and len(rows) < LEAF_ROWS):
        return BruteForceIndex(rows, metric, threads)

    if not can_scan and algorithm == "auto":
        algorithm = "kd_tree"
    if _is_cosine(metric) and algorithm != "kd_tree":
        # The scan measures the rows themselves, while a tree holds a copy of length 1.
        scaled = LazyRows(len(rows), lambda wanted: metric.prepare(rows[wanted]))
        if algorithm == "scan" or not tree_wins(scaled, norm):
            return ScanIndex(given, metric, threads)
        algorithm = "kd_tree"
    if isinstance(metric, TransformedMetric):
        return TransformedIndex(
            rows, metric, partial(_build_exact, norm, algorithm, threads), threads
        )
    return _build_exact(norm, algorithm, threads, given)


def _is_cosine(metric: Metric) -> TypeGuard[CosineMetric]:
    return isinstance(metric, CosineMetric) and not metric.centers_rows


def _build_served(rows: Array, metric: Metric, threads: int, codes: Fields | None) -> BaseIndex:
    if len(rows) <= MAX_SMALL_ROWS and (reranker := metric.reranker(rows, 1)) is not None:
        return SmallIndex(rows, reranker)
    if can_scan_by_row(rows):
        if isinstance(metric, InnerProductMetric) or _is_cosine(metric):
            return ScanIndex(rows, metric, threads, is_served=True, stored=codes)
        if isinstance(metric.norm, Euclidean):
            return ScanIndex(rows, metric.norm, threads, is_served=True, stored=codes)
    return build_index(rows, metric, "auto", threads)


def extend_index(
    index: BaseIndex, rows: Points, metric: Metric, algorithm: Algorithm, threads: int
) -> SegmentedIndex:
    """Return an index that also has these rows, in an exact segment. `index` does not change."""

    def build(rows: Points) -> Segment:
        fitted, exact = (
            metric.fitted(as_floats(rows)),
            algorithm if isinstance(algorithm, str) else "auto",
        )
        return Segment(build_index(rows, fitted, exact, threads), fitted)

    if not isinstance(index, SegmentedIndex):
        index = SegmentedIndex([Segment(index, metric)])
    return index.with_rows(rows, build)


def _build_exact(norm: Norm, algorithm: str, threads: int, points: Rows) -> BaseIndex:
    if algorithm == "scan" or (algorithm == "auto" and not tree_wins(as_floats(points), norm)):
        return ScanIndex(points, norm, threads)
    return KdTree(as_floats(points)[:], norm, threads)


def _build_approximate(
    rows: Points | Rows, metric: Metric, spec: HnswSpec, threads: int
) -> BaseIndex:
    norm = _pruning_norm(metric)
    if norm is None or isinstance(norm, Minkowski) or isinstance(rows, SparseRows):
        what = "sparse rows" if isinstance(rows, SparseRows) else f"the metric {metric.name!r}"
        raise ValueError(
            f"algorithm='hnsw' does not take {what}. It searches dense rows under the Euclidean, "
            "Manhattan or Chebyshev distance, or one that a change of coordinates turns into one "
            "of them, such as cosine. Use algorithm='auto'."
        )

    if spec.built and (n_linked := len(spec.built[0].order)) < len(rows):
        # Rows that `partial_fit` added are not in the stored graph.
        linked = _build_approximate(rows[:n_linked], metric, spec, threads)
        return extend_index(linked, rows[n_linked:], metric, "auto", threads)

    def build(points: Rows) -> BaseIndex:
        return build_hnsw(points, norm, spec, threads) or _build_exact(
            norm, "auto", threads, points
        )

    if isinstance(metric, TransformedMetric):
        return TransformedIndex(rows, metric, build, threads)
    return build(rows)


def tree_wins(rows: Rows, norm: Norm) -> bool:
    """Whether a kd-tree is expected to answer faster than a scan."""
    n_rows, n_columns = rows.shape
    affordable = _rows_a_tree_may_read(n_rows, n_columns, norm)
    if n_columns <= _ALWAYS_TREE_COLUMNS or n_rows <= affordable:
        return True
    large = min(n_rows // 2, max(n_rows // _TRIAL_RATIO, _MIN_TRIAL), _MAX_TRIAL)
    small = large // _TRIAL_RATIO
    if n_columns > _NEVER_TREE_COLUMNS or small < 2 * LEAF_ROWS:
        return False

    picks = np.random.default_rng(0).choice(n_rows, _TRIAL_QUERIES + large, replace=False)
    queries = read_only(rows[picks[:_TRIAL_QUERIES]].astype(np.float64))

    def rows_read(size: int) -> float:
        tree = KdTree(rows[picks[-size:]], norm, threads=1)
        return tree.collect(queries, nearest_collector(len(queries), _TRIAL_K)) / len(queries)

    in_small = rows_read(small)
    if in_small > affordable:
        return False
    in_large = rows_read(large)
    growth = max(0.0, math.log(in_large / in_small, _TRIAL_RATIO))
    # The trend flattens as rows are added, to about two thirds of its slope.
    return bool(in_large * (n_rows / large) ** (growth * 2 / 3) <= affordable)


def _rows_a_tree_may_read(n_rows: int, n_columns: int, norm: Norm) -> float:
    """How many rows a tree can read in the time of one scan.

    The constants are nanoseconds, fitted to timings on one core.
    """
    if isinstance(norm, Euclidean) and n_rows >= MIN_ROWS_FOR_BLOCKS:
        # Rows that a tree could serve also let the scan skip most of its panels.
        per_value = 0.15 if n_rows * n_columns <= 1 << 21 else 0.3
        return (1700 + 31 * math.sqrt(n_rows)) / (0.5 + per_value * n_columns)
    is_in_cache = n_rows * n_columns <= 1 << 16
    per_value, per_code = 0.4 if is_in_cache else 1.1, 0.016
    if isinstance(norm, Minkowski):
        per_value, per_code = per_value + (0.3 if is_multiplied_out(norm.p) else 20), 0.6
    scan = 10_000 + n_rows * (0.55 + per_code * n_columns)
    return scan / (2 + per_value * n_columns)
