"""Which training rows each query may return.

Every row has an integer key, and every query a range of keys. That one form holds each kind of
condition. For a mask, the allowed rows are numbered, and the range covers them all. For "in the
same group, and earlier", the rows are numbered in the order of (group, date), and each query's
range runs from its group's start to its own date.
"""

from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import inlined
from nearkin._typing import Array, Positions
from nearkin.search.ragged import join_ranges

_NONE = np.empty(0, np.int32)


class RowFilter(NamedTuple):
    """Query i may return the rows whose key is at least ranges[i, 0] and below ranges[i, 1]."""

    keys: Array  # (rows,) int32; empty if every row is allowed
    ranges: Positions  # (queries, 2)
    # int32: the row that has each key. With it, an index can list a query's rows and read no
    # others. It is empty if keys repeat.
    rows_by_key: Array = _NONE

    @classmethod
    def of_rows(cls, rows: Array, n_rows: int, ranges: Positions) -> "RowFilter":
        """Query i may return ``rows[ranges[i, 0] : ranges[i, 1]]``. No row is listed twice."""
        keys = np.full(n_rows, -1, np.int32)
        keys[rows] = np.arange(len(rows), dtype=np.int32)
        return cls(keys, ranges, rows.astype(np.int32, copy=False))

    @classmethod
    def of_conditions(
        cls,
        n_rows: int,
        n_queries: int,
        mask: Array | None = None,
        groups: tuple[Array, Array] | None = None,
        dates: tuple[Array, Array] | None = None,
    ) -> "RowFilter":
        """A query may return the rows in `mask` that are in its group, and before its date.

        `groups` and `dates` each hold the rows' values and then the queries'. Groups are integer
        codes, and dates are numbers or datetime64. A negative code, NaN and NaT are missing values,
        which match nothing.
        """
        if groups is None and dates is None:
            rows = np.arange(n_rows) if mask is None else np.flatnonzero(mask)
            return cls.of_rows(rows, n_rows, np.tile([0, len(rows)], (n_queries, 1)))

        group_ranks, date_ranks = np.zeros((2, n_rows + n_queries), np.int64)
        is_known = np.ones(n_rows + n_queries, bool)
        if groups is not None:
            codes = np.concatenate(groups)
            group_ranks = np.unique(codes, return_inverse=True)[1]
            is_known &= codes >= 0
        if dates is None:
            date_ranks[n_rows:] = 1
        else:
            values = np.concatenate(dates)
            date_ranks = np.unique(values, return_inverse=True)[1]
            is_known &= ~np.isnan(values)
        # One number sorts as (group, date) does.
        group_starts = group_ranks * (date_ranks.max() + 1)
        places = group_starts + date_ranks

        rows = np.flatnonzero(is_known[:n_rows] if mask is None else is_known[:n_rows] & mask)
        rows = rows[np.argsort(places[rows], kind="stable")]
        ends = np.column_stack([group_starts[n_rows:], places[n_rows:]])
        return cls.of_rows(rows, n_rows, places[rows].searchsorted(ends) * is_known[n_rows:, None])

    @property
    def is_active(self) -> bool:
        """Whether any row can be excluded."""
        return len(self.keys) > 0

    def for_queries(self, queries: slice | Positions) -> "RowFilter":
        return self._replace(ranges=self.ranges[queries]) if len(self.keys) else self

    def from_row(self, first_row: int) -> "RowFilter":
        """The filter for an index whose row 0 is `first_row`."""
        return RowFilter(self.keys[first_row:], self.ranges) if first_row else self

    def allowed(self, queries: int | Positions, rows: Positions) -> Array:
        """Whether each query may return its row, under an active filter. The two broadcast."""
        keys = self.keys[rows]
        return (self.ranges[queries, 0] <= keys) & (keys < self.ranges[queries, 1])

    def counts(self) -> Positions:
        """How many rows each query may return, under an active filter."""
        ends = (
            self.ranges if len(self.rows_by_key) else np.sort(self.keys).searchsorted(self.ranges)
        )
        return ends[:, 1] - ends[:, 0]

    def rows_in_reach(self) -> Positions:
        """The rows that some query may return under an active filter, in ascending order."""
        starts, stops = self.ranges[np.argsort(self.ranges[:, 0])].T
        stops = np.maximum.accumulate(stops)
        if not len(self.rows_by_key):
            before = starts.searchsorted(self.keys, side="right") - 1
            return np.flatnonzero((before >= 0) & (self.keys < stops[before]))
        starts[1:] = np.maximum(starts[1:], stops[:-1])  # so that no key is listed twice
        keys = join_ranges(starts, stops - starts)[0]
        return np.sort(self.rows_by_key[keys]).astype(np.int64)


ALL_ROWS = RowFilter(_NONE, np.empty((0, 2), np.int64))


@inlined
def allows(row_filter: RowFilter, query: int, row: int) -> bool:
    if len(row_filter.keys) == 0:
        return True
    key, ends = row_filter.keys[np.uint64(row)], row_filter.ranges[np.uint64(query)]
    return (ends[0] <= key) & (key < ends[1])
