"""The only module that calls faiss. Nodes are numbered in the order in which rows were added."""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.threads import chunk_slices
from nearkin._optional import require_extra
from nearkin._typing import Array, Positions
from nearkin.metrics.norms import Chebyshev, Euclidean, Manhattan, Norm
from nearkin.search.mapped import Rows
from nearkin.search.ragged import offsets_of
from nearkin.search.sampling import center_and_unit

_FAISS_METRICS: dict[type, str] = {
    Euclidean: "METRIC_L2",
    Manhattan: "METRIC_L1",
    Chebyshev: "METRIC_Linf",
}

_M = 32  # of a node on each level; twice as many on the lowest. Model files depend on it.
_MAX_LEVELS = 6  # that faiss provides for with so many links
_EF_CONSTRUCTION = 64
_VALUES_PER_STEP = 1 << 18  # added between two chances to see Ctrl-C
_MAX_ROWS_PER_STEP = 4096
_MAX_COORDINATE = 1e15  # so that no sum of squares overflows float32


class Links(NamedTuple):
    """A graph without its coordinates."""

    levels: Array  # (nodes,) int32: on how many levels each node lies
    targets: Array  # int32: node by node and level by level, the linked nodes, filled up with -1
    entry: int

    def check(self) -> None:
        """Raise if the graph is malformed. faiss would read beyond its arrays."""
        levels, targets = self.levels, self.targets
        if levels.min() < 1 or levels.max() > _MAX_LEVELS or len(targets) != _starts(levels)[-1]:
            raise ValueError("the graph's levels do not match its links")
        if not 0 <= self.entry < len(levels) or levels[self.entry] != levels.max():
            raise ValueError("the graph's entry is not on its top level")
        if targets.min() < -1 or targets.max() >= len(levels):
            raise ValueError("the graph links to a row that does not exist")
        for level in range(1, levels.max()):
            firsts = _starts(levels)[:-1][levels > level] + (level + 1) * _M
            linked = targets[firsts[:, None] + np.arange(_M)]
            if np.any(levels[linked[linked >= 0]] <= level):
                raise ValueError("the graph links to a row that is not on that level")


def _starts(levels: Array) -> Positions:
    return offsets_of((levels + 1) * _M)


def import_faiss() -> Any:
    return require_extra("faiss", "hnsw", "algorithm='hnsw'")


class FaissGraph:
    """A faiss `IndexHNSWFlat` over centred and scaled rows."""

    def __init__(self, rows: Rows, norm: Norm) -> None:
        """An empty graph for rows like these."""
        self._faiss = faiss = import_faiss()
        self._center, self._unit = center_and_unit(rows)
        metric = getattr(faiss, _FAISS_METRICS[type(norm)])
        self._index = faiss.IndexHNSWFlat(rows.shape[1], _M, metric)
        self._index.hnsw.efConstruction = _EF_CONSTRUCTION

    def add(self, rows: Rows, threads: int) -> None:
        if sys.platform == "darwin":
            # faiss's macOS wheels can crash when they add on several threads, and can clash with
            # the second OpenMP runtime that scikit-learn brings. One thread avoids both.
            # https://github.com/facebookresearch/faiss/issues/5294
            threads = 1
        # OpenMP's pool belongs to the thread that starts it. So it ends with this temporary one,
        # and so no setting is left changed and a later fork is safe.
        with ThreadPoolExecutor(1, "faiss", self._faiss.omp_set_num_threads, (threads,)) as own:
            for block in self._steps(rows):
                own.submit(self._index.add, self._coordinates(rows[block])).result()

    def search(self, queries: Array, count: int, ef_search: int) -> Positions:
        """On one thread, each query's nearest nodes; -1 where it reaches fewer than `count`."""
        faiss, allowed = self._faiss, self._faiss.omp_get_max_threads()
        settings = faiss.SearchParametersHNSW(efSearch=max(ef_search, count))
        faiss.omp_set_num_threads(1)
        try:
            return self._index.search(self._coordinates(queries), count, params=settings)[1]
        finally:
            faiss.omp_set_num_threads(allowed)

    def links(self) -> Links:
        hnsw, as_array = self._index.hnsw, self._faiss.vector_to_array
        return Links(as_array(hnsw.levels), as_array(hnsw.neighbors), int(hnsw.entry_point))

    def restore(self, rows: Rows, links: Links) -> None:
        """Fill an empty graph with its rows, in the order of its nodes, and checked links."""
        for block in self._steps(rows):
            self._index.storage.add(self._coordinates(rows[block]))
        hnsw, copy = self._index.hnsw, self._faiss.copy_array_to_vector
        copy(links.levels.astype(np.int32), hnsw.levels)
        copy(_starts(links.levels).astype(np.uint64), hnsw.offsets)
        copy(links.targets.astype(np.int32, copy=False), hnsw.neighbors)
        hnsw.entry_point, hnsw.max_level = links.entry, int(links.levels.max()) - 1
        self._index.ntotal = len(rows)

    def _steps(self, rows: Rows) -> list[slice]:
        return chunk_slices(len(rows), min(_MAX_ROWS_PER_STEP, _VALUES_PER_STEP // rows.shape[1]))

    def _coordinates(self, points: Array) -> Array:
        """Centred before they round to float32, so that an offset costs no recall."""
        with np.errstate(over="ignore"):
            scaled = (points - self._center) / self._unit
        return scaled.clip(-_MAX_COORDINATE, _MAX_COORDINATE).astype(np.float32)
