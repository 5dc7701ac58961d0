"""One worker's part of a search, and the merge of the shards' neighbour lists.

A neighbour's encoded targets (see `data.targets`) travel with its position, so that no task ever
needs the targets of the whole table.
"""

from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.points import Points
from nearkin.search import Searcher
from nearkin.search.filters.row_filter import ALL_ROWS, RowFilter
from nearkin.search.ragged import join
from nearkin.search.ties import tie_ceiling


class QueryBatch(NamedTuple):
    """Consecutive queries that are searched together."""

    points: Points
    first: int  # the position of the first among all queries
    own_targets: Floats | None = None  # only if the queries are training rows (leave-one-out)

    @property
    def positions(self) -> Positions:
        return self.first + np.arange(len(self.points))


class NeighborLists(NamedTuple):
    """Each query's nearest rows in one or more shards, sorted by (distance, position)."""

    distances: Floats  # (queries, k)
    rows: Positions  # (queries, k)
    targets: Floats  # (queries, k, encoded columns)


class TiedRows(NamedTuple):
    """The rows that tie with the last neighbour of some queries.

    There is an entry for each query and tied row. Duplicate rows share one entry, under the first
    of them, which is their representative.
    """

    query_ids: Positions  # (entries,): the query, within its batch
    distances: Floats  # (entries,)
    representatives: Positions  # (entries,)
    members: Positions  # (rows,): every row that an entry stands for, ascending
    representative_of: Positions  # (rows,)
    targets: Floats  # (rows, encoded columns)
    # The representatives' coordinates, in the order of their rows, by which duplicates in different
    # shards are recognised. It is empty unless duplicates are collapsed.
    values: Floats


class Shard:
    """An index of one block of training rows, with their encoded targets.

    `first` is the position of the block's first row among all training rows.
    """

    def __init__(
        self, rows: Points, metric: Metric, algorithm: str, first: int, targets: Floats | None
    ) -> None:
        self.rows, self.first, self._algorithm = rows, first, algorithm
        self.targets = np.empty((len(rows), 0)) if targets is None else targets
        self.searcher = Searcher(rows, metric, algorithm, n_jobs=1, copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self.rows, self.searcher.metric, self._algorithm, self.first, self.targets)

    def __sizeof__(self) -> int:
        """Return the bytes held, from which Dask learns that queries are cheaper to move."""
        values = self.rows.nbytes if isinstance(self.rows, np.ndarray) else 12 * self.rows.size
        index = self.rows.size if self.searcher.algorithm == "scan" else values
        return values + index + self.targets.nbytes

    def describe(self) -> tuple[Metric, str, bool]:
        """Return the fitted distance, the name of the index, and whether the rows are sparse."""
        return self.searcher.metric, self.searcher.algorithm, self.searcher.is_sparse

    def digests(self, positions: Positions) -> Array:
        """Return a 128-bit hash of each of these rows, as two 64-bit words."""
        rows = np.asarray(self.rows[positions - self.first], np.float64)
        words = b"".join(blake2b(row.tobytes(), digest_size=16).digest() for row in rows)
        return np.frombuffer(words, np.uint64).reshape(-1, 2)

    def training_batch(self, span: slice) -> QueryBatch:
        """Return some of the shard's own rows as queries, for leave-one-out."""
        return QueryBatch(self.rows[span], self.first + span.start, self.targets[span])

    def nearest(self, batch: QueryBatch, k: int, where: Array | None = None) -> NeighborLists:
        """Return each query's k nearest allowed rows in this shard, or all if it has fewer."""
        n_queries, row_filter = len(batch.points), ALL_ROWS
        if where is not None:
            row_filter = RowFilter.of_conditions(len(where), n_queries, where)
        if k := min(k, len(self.rows if where is None else row_filter.rows_by_key)):
            distances, rows = self.searcher.nearest(batch.points, k, None, 1, row_filter)
        else:
            distances, rows = np.empty((n_queries, 0)), np.empty((n_queries, 0), np.int64)
        return NeighborLists(distances, self.first + rows, self.targets[rows])

    def tied(
        self, open_ties: tuple[Positions, Points, Floats] | None, collapses_duplicates: bool
    ) -> TiedRows | None:
        """Return the rows that tie with each query's last distance and are no nearer.

        `open_ties` holds the queries' positions in their batch, their points and those distances.
        """
        if open_ties is None:
            return None
        queries, points, last = open_ties
        group_of = self.searcher.group_of if collapses_duplicates else None
        if group_of is None:
            hits = self.searcher.within(points, tie_ceiling(last), n_jobs=1)
        else:
            hits = join([part for _, part in self.searcher.tied(points, last, n_jobs=1)])
        hits = hits.filter(hits.distances >= last[hits.query_ids()])
        groups, entries = np.unique(hits.rows, return_inverse=True)
        members = representatives = representative_of = groups
        if group_of is not None:
            members = np.flatnonzero(np.isin(group_of, groups))
            _, firsts, at = np.unique(group_of[members], return_index=True, return_inverse=True)
            representatives = members[firsts]
            representative_of = representatives[at]
        return TiedRows(
            queries[hits.query_ids()],
            hits.distances,
            self.first + representatives[entries],
            self.first + members,
            self.first + representative_of,
            self.targets[members],
            np.asarray(self.rows[representatives] if collapses_duplicates else (), np.float64),
        )


def merge(k: int, *parts: NeighborLists) -> NeighborLists:
    """Merge the lists of several shards, and keep each query's k nearest rows.

    The parts come in the order of their rows, so a stable sort ranks ties by position.
    """
    combined = NeighborLists(*(np.concatenate(each, axis=1) for each in zip(*parts, strict=True)))
    return _take_ranks(combined, np.argsort(combined.distances, axis=1, kind="stable")[:, :k])


def without_own_rows(found: NeighborLists, batch: QueryBatch) -> NeighborLists:
    """Drop each query's own row from its list, or the last row if duplicates displaced it."""
    is_past = np.logical_or.accumulate(found.rows[:, :-1] == batch.positions[:, None], axis=1)
    return _take_ranks(found, np.arange(is_past.shape[1]) + is_past)


def _take_ranks(found: NeighborLists, ranks: Positions) -> NeighborLists:
    queries = np.arange(len(ranks))[:, None]
    return NeighborLists._make(each[queries, ranks] for each in found)
