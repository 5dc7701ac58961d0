"""What a worker does with its rows, and how the answers of several shards become one.

A row's *marks* are what a vote needs to know of it, as a line of floats (see `electorate`). They
travel with the row's position, so no task ever needs the targets of the whole table.
"""

from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.points import Points
from nearkin.search import TIE_TOLERANCE, Searcher
from nearkin.search.ragged import join


class QueryBatch(NamedTuple):
    """Queries that are answered together."""

    points: Points
    first: int  # the position of the first among all queries
    own_marks: Floats | None = None  # of training rows, which are kept out of their own lists

    @property
    def positions(self) -> Positions:
        return self.first + np.arange(len(self.points))


class Nearest(NamedTuple):
    """Each query's nearest rows among some shards, by (distance, position)."""

    distances: Floats  # (m, places)
    rows: Positions  # (m, places)
    marks: Floats  # (m, places, marks)


class Tied(NamedTuple):
    """The rows at the last distance of some lists. Copies are listed once, by their first row."""

    owners: Positions  # (entries,): the query, within its batch
    distances: Floats  # (entries,)
    leaders: Positions  # (entries,)
    members: Positions  # (rows,): every row that an entry stands for, ascending
    leader_of: Positions  # (rows,)
    marks: Floats  # (rows, marks)
    values: Floats  # (leaders, columns), ascending: tells copies in different shards; may be empty


class Shard:
    def __init__(
        self, rows: Points, metric: Metric, algorithm: str, first: int, marks: Floats | None
    ) -> None:
        self.rows, self.first, self._algorithm = rows, first, algorithm
        self.marks = np.empty((len(rows), 0)) if marks is None else marks
        self.searcher = Searcher(rows, metric, algorithm, n_jobs=1, copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self.rows, self.searcher.metric, self._algorithm, self.first, self.marks)

    def __sizeof__(self) -> int:
        """Tells Dask that queries are cheaper to move."""
        values = self.rows.nbytes if isinstance(self.rows, np.ndarray) else 12 * self.rows.size
        index = self.rows.size if self.searcher.algorithm == "scan" else values
        return values + index + self.marks.nbytes

    def facts(self) -> tuple[Metric, str, bool]:
        return self.searcher.metric, self.searcher.algorithm, self.searcher.is_sparse

    def digests(self, positions: Positions) -> Array:
        """Two words for each of these rows, which are equal where the rows are."""
        rows = np.asarray(self.rows[positions - self.first], np.float64)
        words = b"".join(blake2b(row.tobytes(), digest_size=16).digest() for row in rows)
        return np.frombuffer(words, np.uint64).reshape(-1, 2)

    def own_batch(self, span: slice) -> QueryBatch:
        return QueryBatch(self.rows[span], self.first + span.start, self.marks[span])

    def nearest(self, batch: QueryBatch, places: int) -> Nearest:
        places = min(places, len(self.rows))
        distances, rows = self.searcher.nearest(batch.points, places, n_jobs=1)
        return Nearest(distances, self.first + rows, self.marks[rows])

    def tied(
        self, open_ties: tuple[Positions, Points, Floats] | None, collapses: bool
    ) -> Tied | None:
        """The rows that tie with some queries' last distances, and are no nearer."""
        if open_ties is None:
            return None
        queries, points, last = open_ties
        group_of = self.searcher.group_of if collapses else None
        if group_of is None:
            hits = self.searcher.within(points, last * (1 + TIE_TOLERANCE), n_jobs=1)
        else:
            hits = join([part for _, part in self.searcher.tied(points, last, n_jobs=1)])
        hits = hits.only(hits.distances >= last[hits.query_ids()])
        groups, entries = np.unique(hits.rows, return_inverse=True)
        members = leaders = leader_of = groups
        if group_of is not None:
            members = np.flatnonzero(np.isin(group_of, groups))
            _, firsts, at = np.unique(group_of[members], return_index=True, return_inverse=True)
            leaders = members[firsts]
            leader_of = leaders[at]
        return Tied(
            queries[hits.query_ids()],
            hits.distances,
            self.first + leaders[entries],
            self.first + members,
            self.first + leader_of,
            self.marks[members],
            np.asarray(self.rows[leaders], np.float64) if collapses else np.empty(0),
        )


def merge(places: int, *parts: Nearest) -> Nearest:
    """The parts come in the order of their rows, so a stable sort ranks ties by position."""
    whole = Nearest(*(np.concatenate(each, axis=1) for each in zip(*parts, strict=True)))
    return _at(whole, np.argsort(whole.distances, axis=1, kind="stable")[:, :places])


def without_own_rows(found: Nearest, batch: QueryBatch) -> Nearest:
    """Drop each query's own row, or its last one if copies have crowded that out."""
    is_past = np.logical_or.accumulate(found.rows[:, :-1] == batch.positions[:, None], axis=1)
    return _at(found, np.arange(is_past.shape[1]) + is_past)


def _at(found: Nearest, places: Positions) -> Nearest:
    queries = np.arange(len(places))[:, None]
    return Nearest._make(each[queries, places] for each in found)
