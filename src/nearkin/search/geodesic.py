"""Shortest paths through the neighbour graph of the training rows.

Each distinct row is a node, joined to its nearest nodes and to those that chose it. A query steps
to its own nearest nodes, and Dijkstra's search spreads from there until it passes the query's
bound. So a search reads only the nodes around its answer, and no n x n matrix exists.
"""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearkin._base import Floats, NearkinWarning, Positions
from nearkin._jit.compile import kernel, routine
from nearkin._jit.threads import checkpoint
from nearkin.metrics.geodesic import GeodesicMetric
from nearkin.metrics.points import Compressed, Points, SparseRows
from nearkin.search.collector import Collector, offer, sift_down
from nearkin.search.index import WalkedIndex
from nearkin.search.ragged import offsets_of

if TYPE_CHECKING:
    from nearkin.search.searcher import Searcher

_NODES_BETWEEN_CHECKPOINTS = 1 << 19


class _Graph(NamedTuple):
    edges: Compressed
    node_of: Positions  # by training row
    member_offsets: Positions  # by node
    members: Positions  # the training rows of each node


class _Walk(NamedTuple):
    """Scratch for one search. The heap holds negated lengths, since its top is its largest."""

    shortest: Floats  # by node; infinite between searches
    reached: Positions
    heap_keys: Floats
    heap_nodes: Positions


class Geodesic(WalkedIndex):
    name = "graph"
    queries_a_task = 1024

    def __init__(
        self,
        rows: Points,
        metric: GeodesicMetric,
        search: Callable[[Points], "Searcher"],
        threads: int,
    ) -> None:
        self.shape = rows.shape
        nodes, node_of = _distinct(rows, metric.unlabeled)
        self._nodes, self._steps = search(nodes), min(metric.n_neighbors, len(nodes))
        edges = _edges(self._nodes, nodes, min(metric.n_neighbors, len(nodes) - 1), threads)
        offsets = offsets_of(np.bincount(node_of, minlength=len(nodes)))
        self._graph = _Graph(edges, node_of, offsets, np.argsort(node_of, kind="stable"))
        _warn_of_pieces(self._graph)

    def take(self, positions: slice | Positions) -> Points:
        return self._nodes.take(self._graph.node_of[positions])

    def accept(self, queries: Points) -> Any:
        return queries

    def collect(self, queries: Points, found: Collector) -> int:
        first_steps = self._nodes.nearest(queries, self._steps, n_jobs=1)
        n_nodes, room = self._nodes.n_rows, len(self._graph.edges.places) + self._steps
        walk = _Walk(
            np.full(n_nodes, np.inf),
            np.empty(n_nodes, np.int64),
            np.empty(room),
            np.empty(room, np.int64),
        )
        done = visited = 0
        while done < len(queries):
            checkpoint()
            done, count = _search(self._graph, *first_steps, done, found, walk)
            visited += count
        return visited


def _distinct(rows: Points, unlabeled: Floats | None) -> tuple[Points, Positions]:
    """The nodes, and each row's. Copies share a node, or they would use up each other's edges."""
    if isinstance(rows, SparseRows):
        matrix = sparse.vstack(
            [rows.matrix, *([] if unlabeled is None else [SparseRows.of(unlabeled).matrix])], "csr"
        )
        matrix.eliminate_zeros()
        entries = (slice(*matrix.indptr[at : at + 2]) for at in range(matrix.shape[0]))
        keys = np.array(
            [matrix.indices[at].tobytes() + matrix.data[at].tobytes() for at in entries], object
        )
        everything: Points = SparseRows.of(matrix)
    else:
        everything = (rows if unlabeled is None else np.vstack([rows, unlabeled])) + np.float64(0)
        keys = everything.view(f"V{everything.strides[0]}").ravel()  # adding 0 made -0 plain
    _, firsts, node_of = np.unique(keys, return_index=True, return_inverse=True)
    return everything[firsts], node_of[: len(rows)]


def _edges(searcher: "Searcher", nodes: Points, k: int, threads: int) -> Compressed:
    count = len(nodes)
    if k == 0:
        return Compressed.of(sparse.csr_array((count, count)))
    lengths, ends = searcher.nearest(nodes, k, skip=np.arange(count), n_jobs=threads)
    starts, ends = np.repeat(np.arange(count), k), ends.ravel()
    keys, kept = np.unique(np.r_[starts * count + ends, ends * count + starts], return_index=True)
    offsets = np.searchsorted(keys, np.arange(count + 1) * count)
    parts = lengths.ravel()[kept % lengths.size], keys % count, offsets
    return Compressed.of(sparse.csr_array(parts, shape=(count, count)))


def _warn_of_pieces(graph: _Graph) -> None:
    offsets, ends, lengths = graph.edges
    links = sparse.csr_array((lengths < np.inf, ends, offsets), (len(offsets) - 1,) * 2, copy=True)
    links.eliminate_zeros()
    sizes = np.bincount(connected_components(links, directed=False)[1][graph.node_of])
    if np.count_nonzero(sizes) > 1:
        warnings.warn(
            f"The neighbour graph of metric='geodesic' falls into {np.count_nonzero(sizes)} "
            f"pieces, the smallest of {sizes[sizes > 0].min()} training rows. Rows that a query "
            "cannot reach are infinitely far, and do not vote. To join the pieces, raise the "
            "metric parameter n_neighbors.",
            NearkinWarning,
            stacklevel=7,
        )


@kernel
def _search(
    graph: _Graph,
    step_lengths: Floats,
    step_nodes: Positions,
    query: int,
    found: Collector,
    walk: _Walk,
) -> tuple[int, int]:
    """Answer queries from `query` on, for a while. Returns the next one, and the nodes reached."""
    shortest, edges = walk.shortest, graph.edges
    visited = 0
    while query < len(step_nodes) and visited < _NODES_BETWEEN_CHECKPOINTS:
        counts = 0, 0
        for step in range(step_nodes.shape[1]):
            counts = _reach(walk, counts, step_nodes[query, step], step_lengths[query, step])
        while counts[0] > 0:
            length, node, last = -walk.heap_keys[0], walk.heap_nodes[0], counts[0] - 1
            if length > found.bounds[query]:
                break
            sift_down(
                walk.heap_keys,
                walk.heap_nodes,
                0,
                last,
                walk.heap_keys[last],
                walk.heap_nodes[last],
            )
            counts = last, counts[1]
            if length > shortest[node]:  # a shorter path got here first
                continue
            for member in graph.members[
                graph.member_offsets[node] : graph.member_offsets[node + 1]
            ]:
                if not offer(found, query, length, member):
                    break
            for edge in range(edges.offsets[node], edges.offsets[node + 1]):
                counts = _reach(
                    walk, counts, np.int64(edges.places[edge]), length + edges.values[edge]
                )

        if found.bounds[query] == np.inf:
            for row in range(len(graph.node_of)):
                if shortest[graph.node_of[row]] == np.inf and not offer(found, query, np.inf, row):
                    break
        for node in walk.reached[: counts[1]]:
            shortest[node] = np.inf
        visited += counts[1] + 1
        query += 1
    return query, visited


@routine
def _reach(walk: _Walk, counts: tuple[int, int], node: Any, length: float) -> tuple[int, int]:
    """Note a path to a node. `counts` are the sizes of the heap and of the nodes reached."""
    place, n_reached = counts
    if not length < walk.shortest[node]:
        return counts
    if walk.shortest[node] == np.inf:
        walk.reached[n_reached] = node
        n_reached += 1
    walk.shortest[node] = length
    keys = walk.heap_keys
    while place > 0 and keys[(place - 1) // 2] < -length:
        parent = (place - 1) // 2
        keys[place], walk.heap_nodes[place] = keys[parent], walk.heap_nodes[parent]
        place = parent
    keys[place], walk.heap_nodes[place] = -length, node
    return counts[0] + 1, n_reached
