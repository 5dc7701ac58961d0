"""The neighbours of each query, in batches of bounded size.

Sharing ties needs every row that ties with the k-th neighbour, and there may be a million of them.
A list of k + 1 rows shows whether the tie goes on past rank k. Only where it reaches the end of the
list does a second search fetch the *extra ties*: every row that lies at the list's last distance,
or beyond it within the tolerance. They come as groups of identical rows, so that duplicates cost
nothing.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points
from nearkin.search import Ragged, Searcher
from nearkin.search.ties import may_tie

# Sizes are in neighbours, which take 16 bytes each when found and some 80 while they are counted.
BATCH_SIZE = 1 << 19  # searched in one call
PIECE_SIZE = 1 << 15  # counted by one thread, within its cache


class Neighborhoods(NamedTuple):
    """The nearest rows of m queries, by rank."""

    queries: Positions  # (m,): which of the caller's queries these are
    distances: Floats  # (m, n_listed)
    rows: Positions  # (m, n_listed)
    leave_one_out: bool  # the queries are training rows, each kept out of its own list
    extra_ties: Ragged | None = None  # replaces the listed rows at the last distance

    @classmethod
    def without_ranks(
        cls, queries: Positions, leave_one_out: bool, extra_ties: Ragged | None = None
    ) -> "Neighborhoods":
        """Return neighbourhoods with empty lists, for votes in which rank plays no part."""
        shape = (len(queries), 0)
        return cls(queries, np.empty(shape), np.empty(shape, np.int64), leave_one_out, extra_ties)

    def part(self, chosen: Array | slice, extra_ties: Ragged | None = None) -> "Neighborhoods":
        """Return the neighbourhoods of the `chosen` queries, with the given extra ties."""
        lists = self.queries[chosen], self.distances[chosen], self.rows[chosen]
        return Neighborhoods(*lists, self.leave_one_out, extra_ties)


def query_batches(
    searcher: Searcher, queries: Points | None, size_per_query: int
) -> Iterator[tuple[Positions, Points]]:
    """Yield the positions and values of the queries in batches. None takes the training rows."""
    count = searcher.n_rows if queries is None else len(queries)
    if count == 1 and queries is not None:  # there is nothing to split
        yield np.zeros(1, np.int64), queries
        return
    row_size = searcher.row_size if queries is None else queries.size // count
    for span in chunk_slices(count, BATCH_SIZE // (size_per_query + row_size // 8)):
        values = searcher.take(span) if queries is None else queries[span]
        if queries is not None and span.start > 0:  # so that an error names the caller's row
            values = searcher.check_queries(values, first_row=span.start)
        yield np.arange(span.start, span.stop), values


def nearest_rows(
    searcher: Searcher,
    queries: Points | None,
    n_listed: int,
    size_per_query: int,
    n_jobs: int | None,
    shared_rank: int | None = None,
) -> Iterator[Neighborhoods]:
    """Yield each query's `n_listed` nearest rows. With None, each training row is left out in turn.

    If `shared_rank` is given, that rank (from 0) shares its ties, and extra ties are fetched where
    its tie group may go on past the list.
    """
    leave_one_out = queries is None
    for positions, values in query_batches(searcher, queries, size_per_query):
        exclude = positions if leave_one_out else None
        distances, rows = searcher.nearest(values, n_listed, exclude=exclude, n_jobs=n_jobs)
        found = Neighborhoods(positions, distances, rows, leave_one_out)
        if shared_rank is None or n_listed == searcher.n_rows - leave_one_out:
            yield found
        else:
            yield from _with_extra_ties(searcher, values, found, shared_rank, n_jobs)


def tie_may_continue(distances: Floats, rank: int) -> Array:
    """Return a mask of the lists in which the tie group of `rank` may go on past the end."""
    last = distances[:, -1]
    return may_tie(distances[:, rank], last) & (last < np.inf)


def _with_extra_ties(
    searcher: Searcher, values: Points, found: Neighborhoods, shared_rank: int, n_jobs: int | None
) -> Iterator[Neighborhoods]:
    """Yield the queries that need no extra ties, and then the others with theirs."""
    may_continue = tie_may_continue(found.distances, shared_rank)
    if not np.count_nonzero(may_continue):
        yield found
        return
    if not may_continue.all():
        yield found.part(~may_continue)
    found, last = found.part(may_continue), found.distances[may_continue, -1]
    for span, tied in searcher.tied(values[may_continue], last, n_jobs=n_jobs):
        yield found.part(span, tied.filter(tied.distances >= last[span][tied.query_ids()]))


def split_batch(found: Neighborhoods, row_size: int, group_size: int) -> list[Neighborhoods]:
    """Split a batch into pieces of about `PIECE_SIZE`, given the cost of a row and of a group."""
    count, n_listed = found.rows.shape
    if found.extra_ties is None:
        runs = chunk_slices(count, PIECE_SIZE // (n_listed * row_size))
        return [found] if len(runs) == 1 else [found.part(run) for run in runs]
    offsets, distances, groups = found.extra_ties
    size_before = np.arange(count) * n_listed * row_size + offsets[:-1] * group_size
    starts = np.unique(size_before // PIECE_SIZE, return_index=True)[1]
    parts = []
    for start, stop in pairwise([*starts, count]):
        inside = slice(offsets[start], offsets[stop])
        ties = Ragged(offsets[start : stop + 1] - offsets[start], distances[inside], groups[inside])
        parts.append(found.part(slice(start, stop), ties))
    return parts
