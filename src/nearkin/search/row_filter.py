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

    def for_queries(self, queries: slice | Positions) -> "RowFilter":
        return self._replace(ranges=self.ranges[queries]) if len(self.keys) else self


ALL_ROWS = RowFilter(_NONE, np.empty((0, 2), np.int64))


@inlined
def allows(row_filter: RowFilter, query: int, row: int) -> bool:
    if len(row_filter.keys) == 0:
        return True
    key, ends = row_filter.keys[np.uint64(row)], row_filter.ranges[np.uint64(query)]
    return (ends[0] <= key) & (key < ends[1])
