"""Builds a graph, and finds the smallest efSearch that reaches a recall.

A training row makes too easy a query, since the graph links it to its own neighbours. So some rows
are held back. They serve as new queries, whose true answers come from an exact scan, and join the
graph afterwards.
"""

import math
from collections.abc import Callable

import numpy as np

from nearkin._exceptions import warn
from nearkin._typing import Floats
from nearkin.metrics.norms import Norm
from nearkin.search.indexes.hnsw.faiss_graph import FaissGraph, import_faiss
from nearkin.search.indexes.hnsw.index import MIN_ROWS_PER_NEIGHBOR, HnswIndex, HnswParams, HnswSpec
from nearkin.search.indexes.scan.index import ScanIndex
from nearkin.search.mapped import Rows, lazy_subset
from nearkin.search.nearest import find_nearest

MIN_ROWS = 2000
_TRIAL_QUERIES = 2000
_MIN_EF, _MAX_EF = 8, 4096
_CLOSE_ENOUGH = 1.1  # between an efSearch that falls short and one that does not


def build_hnsw(rows: Rows, norm: Norm, spec: HnswSpec, threads: int) -> HnswIndex | None:
    """Build the index, or return None if the table is too small or the recall is not reached."""
    import_faiss()
    if spec.built:
        (params, links), graph = spec.built, FaissGraph(rows, norm)
        graph.restore(lazy_subset(rows, params.order), links)
        return HnswIndex(rows, norm, graph, params)
    n_inside = len(rows) - min(_TRIAL_QUERIES, len(rows) // 10)
    if len(rows) < MIN_ROWS or spec.k * MIN_ROWS_PER_NEIGHBOR > n_inside:
        return None

    order = np.random.default_rng(0).permutation(len(rows)).astype(np.int32)
    inside, held_back = lazy_subset(rows, order[:n_inside]), lazy_subset(rows, order[n_inside:])
    queries, k = held_back[:], spec.k
    true_kth = find_nearest(ScanIndex(inside, norm, threads), queries, k, threads)[0][:, -1:]
    graph = FaissGraph(rows, norm)
    graph.add(inside, threads)

    def recalls(ef_search: int) -> Floats:
        """A row as near as the true k-th counts, whichever of several it is."""
        index = HnswIndex(
            inside, norm, graph, HnswParams(k, ef_search, math.nan, np.arange(n_inside))
        )
        return np.mean(find_nearest(index, queries, k, threads)[0] <= true_kth, axis=1)

    max_ef = max(k, min(max(_MAX_EF, 8 * k), n_inside // 4))
    ef_search, reached = _least_ef(recalls, spec.recall, max(k, _MIN_EF), max_ef)
    if reached < spec.recall:
        warn(
            f"HNSW reached a recall of only {reached:.3f} on these rows, not {spec.recall:g}, so "
            "the search is exact instead. Lower recall, or use algorithm='auto'."
        )
        return None
    graph.add(held_back, threads)
    return HnswIndex(rows, norm, graph, HnswParams(k, ef_search, reached, order))


def _least_ef(
    recalls: Callable[[int], Floats], target: float, min_ef: int, max_ef: int
) -> tuple[int, float]:
    """Return the efSearch and its recall, found by doubling and then bisecting.

    It aims one standard error above the target, since the queries are a sample.
    """
    measured: dict[int, float] = {}

    def suffices(ef_search: int) -> bool:
        each = recalls(ef_search)
        measured[ef_search] = float(each.mean())
        return bool(each.mean() - each.std() / math.sqrt(len(each)) >= target)

    low = high = min_ef
    while not suffices(high):
        if high >= max_ef:
            return high, measured[high]
        low, high = high, min(2 * high, max_ef)
    while high > max(low + 1, low * _CLOSE_ENOUGH):
        middle = (low + high) // 2
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high, measured[high]
