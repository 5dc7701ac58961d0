"""Builds a graph, and finds the least breadth of search that reaches a recall.

A training row makes too easy a query, since the graph links it to its own neighbours. So some rows
are held back, serve as fresh queries against the exact scan, and join the graph afterwards.
"""

import math
from collections.abc import Callable

import numpy as np

from nearkin._exceptions import warn
from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Array, Floats
from nearkin.metrics.norms import Norm
from nearkin.search.collector import nearest_collector, sorted_nearest
from nearkin.search.indexes.base import Index
from nearkin.search.indexes.hnsw.faiss_graph import FaissGraph, import_faiss
from nearkin.search.indexes.hnsw.index import ROWS_PER_PLACE, Hnsw, HnswParams, HnswSpec
from nearkin.search.indexes.scan.index import Scan
from nearkin.search.mapped import Rows, some_of

MIN_ROWS = 2000
_TRIAL_QUERIES = 2000
_NARROWEST, _BROADEST = 8, 4096
_CLOSE_ENOUGH = 1.1  # between a breadth that falls short and one that does not


def build_hnsw(rows: Rows, norm: Norm, wanted: HnswSpec, threads: int) -> Hnsw | None:
    """None where an exact search must serve instead."""
    import_faiss()
    if wanted.built:
        (setting, links), graph = wanted.built, FaissGraph(rows, norm)
        graph.restore(some_of(rows, setting.order), links)
        return Hnsw(rows, norm, graph, setting)
    n_inside = len(rows) - min(_TRIAL_QUERIES, len(rows) // 10)
    if len(rows) < MIN_ROWS or wanted.k * ROWS_PER_PLACE > n_inside:
        return None

    order = np.random.default_rng(0).permutation(len(rows)).astype(np.int32)
    inside, held_back = some_of(rows, order[:n_inside]), some_of(rows, order[n_inside:])
    queries, k = held_back[:], wanted.k
    true_kth = _distances(Scan(inside, norm, threads), queries, k, threads)[:, -1:]
    graph = FaissGraph(rows, norm)
    graph.add(inside, threads)

    def recalls(breadth: int) -> Floats:
        """A row as near as the true k-th counts, whichever of several it is."""
        index = Hnsw(inside, norm, graph, HnswParams(k, breadth, math.nan, np.arange(n_inside)))
        return np.mean(_distances(index, queries, k, threads) <= true_kth, axis=1)

    broadest = max(k, min(max(_BROADEST, 8 * k), n_inside // 4))
    breadth, reached = _least_breadth(recalls, wanted.recall, max(k, _NARROWEST), broadest)
    if reached < wanted.recall:
        warn(
            f"HNSW reached a recall of only {reached:.3f} on these rows, not {wanted.recall:g}, so "
            "the search is exact instead. Lower recall, or use algorithm='auto'."
        )
        return None
    graph.add(held_back, threads)
    return Hnsw(rows, norm, graph, HnswParams(k, breadth, reached, order))


def _least_breadth(
    recalls: Callable[[int], Floats], target: float, narrowest: int, broadest: int
) -> tuple[int, float]:
    """Doubles, and then bisects. It aims a standard error high, as the trial is a sample."""
    measured: dict[int, float] = {}

    def suffices(breadth: int) -> bool:
        each = recalls(breadth)
        measured[breadth] = float(each.mean())
        return bool(each.mean() - each.std() / math.sqrt(len(each)) >= target)

    low = high = narrowest
    while not suffices(high):
        if high >= broadest:
            return high, measured[high]
        low, high = high, min(2 * high, broadest)
    while high > max(low + 1, low * _CLOSE_ENOUGH):
        middle = (low + high) // 2
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high, measured[high]


def _distances(index: Index, queries: Array, k: int, threads: int) -> Floats:
    def search(task: slice) -> Floats:
        found = nearest_collector(task.stop - task.start, k)
        index.collect(index.prepare_queries(queries[task]), found)
        return sorted_nearest(found)[0]

    return np.vstack(
        run(search, chunk_slices(len(queries), index.task_length(queries), threads), threads)
    )
