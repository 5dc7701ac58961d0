"""The rows around each query, in batches of bounded size.

Sharing the last places needs every row that ties with the k-th, and there may be a million of them.
A list of k + 1 rows shows whether the tie goes on past the k-th place. Only where it reaches the
end of the list does a second search fetch the *tail*: all that lies at the list's last distance or
ties with it, as groups of identical rows, so that copies cost nothing.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points
from nearkin.search import TIE_TOLERANCE, Ragged, Searcher

# Sizes are in neighbours, which take 16 bytes each when found and some 80 while they are counted.
BATCH_SIZE = 1 << 19  # searched in one call
PIECE_SIZE = 1 << 15  # counted by one thread, within its cache


class Neighborhoods(NamedTuple):
    """The nearest rows of m queries."""

    queries: Positions  # (m,): which of the caller's queries these are
    distances: Floats  # (m, places)
    rows: Positions  # (m, places)
    leave_one_out: bool  # the queries are training rows, each kept out of its own list
    tail: Ragged | None = None  # replaces the listed rows that lie at the last distance

    @classmethod
    def unlisted(
        cls, queries: Positions, leave_one_out: bool, tail: Ragged | None = None
    ) -> "Neighborhoods":
        """Queries whose lists have no places."""
        shape = (len(queries), 0)
        return cls(queries, np.empty(shape), np.empty(shape, np.int64), leave_one_out, tail)

    def part(self, chosen: Array | slice, tail: Ragged | None = None) -> "Neighborhoods":
        return Neighborhoods(
            self.queries[chosen],
            self.distances[chosen],
            self.rows[chosen],
            self.leave_one_out,
            tail,
        )


def query_batches(
    searcher: Searcher, queries: Points | None, size_per_query: int
) -> Iterator[tuple[Positions, Points]]:
    """Positions and values of the queries; without queries, those of the training rows."""
    count = searcher.n_rows if queries is None else len(queries)
    row_size = searcher.row_size if queries is None else queries.size // count
    batches = chunk_slices(count, BATCH_SIZE // (size_per_query + row_size // 8))
    for span in batches:
        values = searcher.take(span) if queries is None else queries[span]
        if queries is not None and span.start > 0:  # so that an error names the caller's row
            values = searcher.checked(values, first_row=span.start)
        yield np.arange(span.start, span.stop), values


def nearest_rows(
    searcher: Searcher,
    queries: Points | None,
    places: int,
    size_per_query: int,
    n_jobs: int | None,
    shared_place: int | None = None,
) -> Iterator[Neighborhoods]:
    """Lists of `places` rows, with tails where the tie at `shared_place` outruns the list."""
    leave_one_out = queries is None
    for positions, values in query_batches(searcher, queries, size_per_query):
        skip = positions if leave_one_out else None
        distances, rows = searcher.nearest(values, places, skip=skip, n_jobs=n_jobs)
        found = Neighborhoods(positions, distances, rows, leave_one_out)
        if shared_place is None or places == searcher.n_rows - leave_one_out:
            yield found
        else:
            yield from _with_tails(searcher, values, found, shared_place, n_jobs)


def _with_tails(
    searcher: Searcher, values: Points, found: Neighborhoods, shared_place: int, n_jobs: int | None
) -> Iterator[Neighborhoods]:
    last = found.distances[:, -1]
    # Twice the tolerance, so that rounding cannot hide a tie; the tally draws the exact line.
    may_go_on = last * (1 - 2 * TIE_TOLERANCE) <= found.distances[:, shared_place]
    may_go_on &= last < np.inf
    if not may_go_on.any():
        yield found
        return
    if not may_go_on.all():
        yield found.part(~may_go_on)
    found, last = found.part(may_go_on), last[may_go_on]
    for span, tied in searcher.tied(values[may_go_on], last, n_jobs=n_jobs):
        yield found.part(span, tied.only(tied.distances >= last[span][tied.query_ids()]))


def pieces(found: Neighborhoods, row_size: int, group_size: int) -> list[Neighborhoods]:
    """Cut a batch into runs of queries that are counted at one time, given what entries cost."""
    count, places = found.rows.shape
    if found.tail is None:
        runs = chunk_slices(count, PIECE_SIZE // (places * row_size))
        return [found] if len(runs) == 1 else [found.part(run) for run in runs]
    offsets, distances, groups = found.tail
    size_before = np.arange(count) * places * row_size + offsets[:-1] * group_size
    starts = np.unique(size_before // PIECE_SIZE, return_index=True)[1]
    parts = []
    for start, stop in pairwise([*starts, count]):
        inside = slice(offsets[start], offsets[stop])
        tail = Ragged(offsets[start : stop + 1] - offsets[start], distances[inside], groups[inside])
        parts.append(found.part(slice(start, stop), tail))
    return parts
