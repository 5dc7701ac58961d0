"""Shortest paths through the neighbour graph of the training rows.

Each distinct row is a node, joined to its nearest nodes and to those that chose it. A query steps
to its own nearest nodes, and Dijkstra's search spreads from there until it passes the query's
bound. So a search reads only the nodes around its answer, and no n x n matrix exists.
This needs no allowance for rounding, since adding an edge never shortens a path in float64 either.

All nodes that tie for the last place count as nearest, since any choice among them is arbitrary.
A filter limits the rows that are returned. Paths still lead through the others.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from nearkin import _sparse as sparse
from nearkin._exceptions import warn
from nearkin._jit.compile import kernel, routine
from nearkin._jit.threads import checkpoint
from nearkin._typing import Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.geodesic import GeodesicMetric
from nearkin.metrics.points import Compressed, Points, SparseRows
from nearkin.search.collector import Collector, is_allowed, offer, offer_tied, sift_down
from nearkin.search.indexes.base import BaseIndex, TraversalIndex
from nearkin.search.nearest import find_nearest
from nearkin.search.radius import ties_with
from nearkin.search.ragged import Ragged, offsets_of
from nearkin.search.ties import tie_ceiling
from nearkin.search.validation import checked_points

_NODES_BETWEEN_CHECKPOINTS = 1 << 19
_MAX_TIED_EDGES, _MAX_TIED_EDGES_PER_NODE = 10_000_000, 100  # the larger limit holds


class _NeighborGraph(NamedTuple):
    """The edges between nodes, and which training rows each node stands for."""

    edges: Compressed
    node_of: Positions  # by training row
    member_offsets: Positions  # by node
    members: Positions  # the training rows of each node


class _DijkstraScratch(NamedTuple):
    """Scratch for one search. The heap holds negated lengths, since its top is its largest."""

    shortest: Floats  # by node; infinite between searches
    reached: Positions
    heap_keys: Floats
    heap_nodes: Positions


class GeodesicIndex(TraversalIndex):
    """Finds the rows with the shortest paths. `build` indexes the nodes, for single steps."""

    name = "geodesic"
    queries_per_task = 1024

    def __init__(
        self,
        rows: Points,
        metric: GeodesicMetric,
        build: Callable[[Points, Metric], BaseIndex],
        threads: int,
    ) -> None:
        self.shape = rows.shape
        nodes, node_of = _distinct(rows, metric.unlabeled)
        nodes = checked_points(nodes, "training rows", metric.step, threads)
        self._nodes = build(nodes, metric.step.fitted(nodes))
        self._n_entry_nodes = min(metric.n_neighbors, len(nodes))
        edges = _edges(self._nodes, nodes, min(metric.n_neighbors, len(nodes) - 1), threads)
        offsets = offsets_of(np.bincount(node_of, minlength=len(nodes)))
        self._graph = _NeighborGraph(edges, node_of, offsets, np.argsort(node_of, kind="stable"))
        _warn_of_components(self._graph)

    def take(self, positions: slice | Positions) -> Points:
        return self._nodes.take(self._graph.node_of[positions])

    def prepare_queries(self, queries: Points) -> Any:
        return queries

    def collect(self, queries: Points, found: Collector) -> int:
        lengths, ends, ties = _nearest_and_ties(
            self._nodes, queries, self._n_entry_nodes, None, threads=1
        )
        n_nodes = self._nodes.shape[0]
        room = len(self._graph.edges.indices) + n_nodes
        scratch = _DijkstraScratch(
            np.full(n_nodes, np.inf),
            np.empty(n_nodes, np.int64),
            np.empty(room),
            np.empty(room, np.int64),
        )
        done = visited = 0
        for batch, tied in ties:
            while done < batch.stop:
                checkpoint()
                steps = lengths, ends, tied, batch.start
                done, count = _search(self._graph, *steps, done, found, scratch)
                visited += count
        return visited


def _distinct(rows: Points, unlabeled: Floats | None) -> tuple[Points, Positions]:
    """Return the nodes, and each row's node.

    Duplicates share a node, or they would use up each other's edges.
    """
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


def _nearest_and_ties(
    index: BaseIndex, points: Points, k: int, exclude: Positions | None, threads: int
) -> tuple[Floats, Positions, Iterable[tuple[slice, Ragged]]]:
    """Return each point's k nearest nodes, and batches of those that tie with the last."""
    has_spare = k + (exclude is not None) < index.shape[0]
    lengths, ends = find_nearest(index, points, k + has_spare, threads, exclude)
    last = np.where(lengths[:, k - 1] < np.inf, lengths[:, k - 1], 0.0)  # no path takes such a step
    ties: Iterable[tuple[slice, Ragged]]
    if has_spare and (lengths[:, k] <= tie_ceiling(last)).any():
        ties = ties_with(index, points, last, threads)
    else:
        none = Ragged(np.zeros(len(points) + 1, np.int64), np.empty(0), np.empty(0, np.int64))
        ties = [(slice(0, len(points)), none)]
    return np.ascontiguousarray(lengths[:, :k]), np.ascontiguousarray(ends[:, :k]), ties


def _edges(index: BaseIndex, nodes: Points, k: int, threads: int) -> Compressed:
    count = len(nodes)
    if k == 0:
        return Compressed.of(sparse.csr_array((count, count)))
    lengths, ends, ties = _nearest_and_ties(index, nodes, k, np.arange(count), threads)
    links = [(np.repeat(np.arange(count), k), ends.ravel(), lengths.ravel())]
    room = most = max(_MAX_TIED_EDGES, _MAX_TIED_EDGES_PER_NODE * count)
    for batch, tied in ties:
        if (room := room - len(tied.rows)) < 0:
            raise ValueError(
                f"So many rows are equally far apart that metric='geodesic' would need over "
                f"{most:,} edges. Use a step that tells them apart, or another metric."
            )
        links.append((batch.start + tied.query_ids(), tied.rows, tied.distances))
    starts, ends, lengths = map(np.concatenate, zip(*links, strict=True))
    keys, kept = np.unique(np.r_[starts * count + ends, ends * count + starts], return_index=True)
    offsets = np.searchsorted(keys, np.arange(count + 1) * count)
    parts = lengths[kept % lengths.size], keys % count, offsets
    return Compressed.of(sparse.csr_array(parts, shape=(count, count)))


def _warn_of_components(graph: _NeighborGraph) -> None:
    from scipy.sparse.csgraph import connected_components

    offsets, ends, lengths = graph.edges
    links = sparse.csr_array((lengths < np.inf, ends, offsets), (len(offsets) - 1,) * 2, copy=True)
    links.eliminate_zeros()
    sizes = np.bincount(connected_components(links, directed=False)[1][graph.node_of])
    if np.count_nonzero(sizes) > 1:
        warn(
            f"The neighbour graph of metric='geodesic' falls into {np.count_nonzero(sizes)} "
            f"pieces, the smallest of {sizes[sizes > 0].min()} training rows. Rows that a query "
            "cannot reach are infinitely far, and do not vote. To join the pieces, raise "
            "n_neighbors in metric_params."
        )


@kernel
def _search(
    graph: _NeighborGraph,
    step_lengths: Floats,
    step_nodes: Positions,
    tied: Ragged,
    first: int,
    query: int,
    found: Collector,
    scratch: _DijkstraScratch,
) -> tuple[int, int]:
    """Answer queries from `query` on, until a checkpoint is due.

    `tied` holds further first steps for the batch of queries that begins at `first`. Returns the
    next query, and the number of nodes reached.
    """
    shortest, edges = scratch.shortest, graph.edges
    visited = 0
    while query < first + len(tied.offsets) - 1 and visited < _NODES_BETWEEN_CHECKPOINTS:
        counts = 0, 0
        for step in range(step_nodes.shape[1]):
            counts = _relax(scratch, counts, step_nodes[query, step], step_lengths[query, step])
        for step in range(tied.offsets[query - first], tied.offsets[query - first + 1]):
            counts = _relax(scratch, counts, tied.rows[step], tied.distances[step])
        while counts[0] > 0:
            length, node, last = -scratch.heap_keys[0], scratch.heap_nodes[0], counts[0] - 1
            if length > found.bounds[query]:
                break
            sift_down(
                scratch.heap_keys,
                scratch.heap_nodes,
                0,
                last,
                scratch.heap_keys[last],
                scratch.heap_nodes[last],
            )
            counts = last, counts[1]
            if length > shortest[node]:  # a shorter path got here first
                continue
            members = graph.members[graph.member_offsets[node] : graph.member_offsets[node + 1]]
            offer_tied(found, query, length, members)
            for edge in range(edges.offsets[node], edges.offsets[node + 1]):
                counts = _relax(
                    scratch, counts, np.int64(edges.indices[edge]), length + edges.values[edge]
                )

        if found.bounds[query] == np.inf:
            for row in range(len(graph.node_of)):
                is_due = shortest[graph.node_of[row]] == np.inf and is_allowed(found, query, row)
                if is_due and not offer(found, query, np.inf, row):
                    break
        for node in scratch.reached[: counts[1]]:
            shortest[node] = np.inf
        visited += counts[1] + 1
        query += 1
    return query, visited


@routine
def _relax(
    scratch: _DijkstraScratch, counts: tuple[int, int], node: Any, length: float
) -> tuple[int, int]:
    """Record a path to a node, if it is the shortest so far.

    `counts` are the size of the heap and the number of nodes reached. Returns their new values.
    """
    slot, n_reached = counts
    if not length < scratch.shortest[node]:
        return counts
    if scratch.shortest[node] == np.inf:
        scratch.reached[n_reached] = node
        n_reached += 1
    scratch.shortest[node] = length
    keys = scratch.heap_keys
    while slot > 0 and keys[(slot - 1) // 2] < -length:
        parent = (slot - 1) // 2
        keys[slot], scratch.heap_nodes[slot] = keys[parent], scratch.heap_nodes[parent]
        slot = parent
    keys[slot], scratch.heap_nodes[slot] = -length, node
    return counts[0] + 1, n_reached
