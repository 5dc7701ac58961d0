"""Which rows are removed, without a copy for each removal.

Each removal makes a new version. A row's key is the version that removed it, and all versions share
one array of keys. A reader of version v sees the rows whose key is above v, which is a `RowFilter`.
So a writer may mark rows while others search: a key that falls from `_LIVE` to a later version is
still in their range.
"""

from typing import NamedTuple

import numpy as np

from nearkin._typing import Array, Positions
from nearkin.search.filters.row_filter import RowFilter

_LIVE = 2**31 - 1


def spare_capacity(n_rows: int) -> int:
    """Room for more rows, so that an array with an entry for each is seldom copied."""
    return 256 + n_rows // 128


class Removals(NamedTuple):
    """One version. Only the newest may be changed, by one writer at a time."""

    keys: Array  # int32, with room for more rows
    version: int
    # The last marks in `keys`, with their version. A write that fails, or that a fork cuts short,
    # leaves marks behind whose version never came to be.
    last_marks: list[tuple[int, Positions]]

    @classmethod
    def of(cls, is_live: Array) -> "Removals":
        keys = np.full(len(is_live) + spare_capacity(len(is_live)), _LIVE, np.int32)
        keys[: len(is_live)][~is_live] = 0
        return cls(keys, 0, [])

    def is_live(self, rows: slice | Positions) -> Array:
        return self.keys[rows] > self.version

    def row_filter(self, n_rows: int, n_queries: int) -> RowFilter:
        ranges = np.array([(self.version + 1, _LIVE + 1)], np.int64)
        return RowFilter(self.keys[:n_rows], ranges.repeat(n_queries, axis=0))

    def without(self, rows: Positions) -> "Removals":
        """The next version, in which these live rows are removed too."""
        for version, marked in self.last_marks:
            if version > self.version:
                self.keys[marked] = _LIVE
        self.last_marks[:] = [(self.version + 1, rows)]
        self.keys[rows] = self.version + 1
        return self._replace(version=self.version + 1)

    def with_room_for(self, n_rows: int) -> "Removals":
        if n_rows <= len(self.keys):
            return self
        is_live = np.ones(n_rows, bool)
        is_live[: len(self.keys)] = self.is_live(slice(None))
        return Removals.of(is_live)
