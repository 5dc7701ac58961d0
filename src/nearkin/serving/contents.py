"""All that an `Index` holds at one moment. A change returns new contents, and the old stay whole.

Rows are numbered in the order of adding, through all the segments. New rows are merged with the
last segments, as in `search.indexes.segmented`. A removed row stays in its segment and is filtered
out, until that segment is merged or has lost so many rows that it is built again.

Successive contents share their array of ids, which grows in place beyond the rows that any reader
sees, and their `Removals`. So only the newest may be changed, by one writer at a time.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from nearkin._typing import Array, Positions
from nearkin.metrics import Metric
from nearkin.search.filters.row_filter import ALL_ROWS, RowFilter
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.indexes.segmented import SegmentedIndex, first_to_merge
from nearkin.search.validation import MAX_ROWS
from nearkin.serving.id_table import id_table
from nearkin.serving.ids import id_after, integers_among
from nearkin.serving.removals import Removals, spare_capacity
from nearkin.serving.segments import ServedSegment, build_segment
from nearkin.serving.vectors import common_type, narrowed

_MAX_REMOVED_SHARE = 0.25  # of a segment's rows
# Dropping rows renumbers the rest, which copies all ids. Up to this share of all rows can wait.
_MIN_DROPPED_SHARE = 1 / 4096


class Contents:
    """The segments, the id of each row, and which rows are removed."""

    def __init__(
        self,
        metric: Metric,
        template: Array | None = None,
        segments: Sequence[ServedSegment] = (),
        ids: Array | None = None,
        next_id: int = 0,
        removals: Removals | None = None,
    ) -> None:
        self.metric, self.segments, self.next_id = metric, tuple(segments), next_id
        self.template = template  # no rows, with the width and type of the first vectors
        self.ids = np.empty(0, np.int64) if ids is None else ids  # may have room for more rows
        self.starts = list(accumulate((segment.n_rows for segment in segments), initial=0))
        self.n_rows = self.starts[-1]
        self.n_live = self.n_rows - sum(segment.n_removed for segment in segments)
        self._removals = removals if self.n_live < self.n_rows else None
        self.index: BaseIndex  # absent if there are no segments
        if len(segments) == 1:
            self.index = segments[0].searched.search_index
        elif segments:
            self.index = SegmentedIndex([segment.searched for segment in segments])

    def rows_of(self, ids: Array) -> Positions:
        """The row of each id, or -1 if it is unknown."""
        rows = np.empty(len(ids), np.int64)
        rows.fill(-1)
        if ids.dtype == object and self.ids.dtype != object:
            is_integer, integers = integers_among(ids)
            rows[is_integer] = self.rows_of(integers)
            return rows
        # Of the rows that have had an id, only the last can be live.
        for segment, start in zip(self.segments, self.starts, strict=False):
            segment.id_table.find(self.ids[start : start + segment.n_rows], start, ids, rows)
        if self._removals:
            rows[~self._removals.is_live(rows)] = -1
        return rows

    def row_filter(self, among: Array | None, n_queries: int) -> tuple[RowFilter, int]:
        """The filter for the live rows that have one of these ids, and the number of them."""
        if among is not None:
            is_allowed = np.zeros(self.n_rows + 1, bool)  # the last entry takes the unknown ids
            is_allowed[self.rows_of(among)] = True
            if len(rows := is_allowed[:-1].nonzero()[0]) < self.n_live:
                ranges = np.array([(0, len(rows))], np.int64).repeat(n_queries, axis=0)
                return RowFilter.of_rows(rows, self.n_rows, ranges), len(rows)
        if self._removals:
            return self._removals.row_filter(self.n_rows, n_queries), self.n_live
        return ALL_ROWS, self.n_live

    @property
    def dtype(self) -> np.dtype:
        """The narrowest type that holds every vector. Some must have been added."""
        assert self.template is not None
        return common_type(self.template.dtype, *(segment.dtype for segment in self.segments))

    def take(self, rows: Positions) -> Array:
        """A copy of the vectors in these rows."""
        if self.template is None:
            return np.empty((0, 0))
        vectors = np.empty((len(rows), self.template.shape[1]), self.dtype)
        for segment, start in zip(self.segments, self.starts, strict=False):
            if (is_here := (rows >= start) & (rows < start + segment.n_rows)).any():
                vectors[is_here] = segment.take(rows[is_here] - start)
        return vectors

    def without(self, rows: Positions, threads: int) -> "Contents":
        """These contents without some live rows."""
        return self._marked(rows)._tidied(threads) if len(rows) else self

    def with_rows(
        self, vectors: Array, ids: Array, replaced: Positions, threads: int
    ) -> "Contents":
        """These contents with more vectors, and without the rows that had their ids."""
        if self.n_rows + len(ids) > MAX_ROWS:
            raise ValueError(f"An Index holds at most {MAX_ROWS:,} vectors.")
        old = self._marked(replaced) if len(replaced) else self
        first = first_to_merge([segment.n_rows for segment in old.segments], len(ids))
        new = old._rebuilt(
            first, len(old.segments), threads, old._is_worth_dropping(first), (vectors, ids)
        )
        return new._tidied(threads) if len(replaced) else new

    def compacted(self, threads: int) -> "Contents":
        """These contents with no trace of removed rows. Unlike a change, any reader may do this."""
        return self._tidied(threads, is_thorough=True)

    def _marked(self, rows: Positions) -> "Contents":
        """Mark live rows as removed, and leave them in their segments."""
        removals = self._removals or Removals.of(np.ones(self.n_rows, bool))
        counts = np.diff(np.sort(rows).searchsorted(self.starts)).tolist()
        segments = [
            segment._replace(n_removed=segment.n_removed + count)
            for segment, count in zip(self.segments, counts, strict=True)
        ]
        return Contents(
            self.metric, self.template, segments, self.ids, self.next_id, removals.without(rows)
        )

    def _is_worth_dropping(self, first: int, stop: int | None = None) -> bool:
        n_removed = sum(segment.n_removed for segment in self.segments[first:stop])
        return n_removed > self.n_rows * _MIN_DROPPED_SHARE

    def _tidied(self, threads: int, is_thorough: bool = False) -> "Contents":
        """Build each segment again that has lost many rows, or if `is_thorough`, any."""
        tidy = self
        for place, segment in reversed(list(enumerate(self.segments))):
            is_due = segment.n_removed > segment.n_rows * _MAX_REMOVED_SHARE
            if segment.n_removed and (
                is_thorough or (is_due and tidy._is_worth_dropping(place, place + 1))
            ):
                tidy = tidy._rebuilt(place, place + 1, threads, drops=True)
        return tidy

    def _rebuilt(
        self,
        first: int,
        stop: int,
        threads: int,
        drops: bool,
        added: tuple[Array, Array] | None = None,
    ) -> "Contents":
        """Merge a run of segments into one.

        If it `drops`, their removed rows are left out. Vectors and ids may be `added` to a run that
        ends the contents.
        """
        run, start, end = self.segments[first:stop], self.starts[first], self.starts[stop]
        ids, n_rows, next_id, removals = self.ids, self.n_rows, self.next_id, self._removals
        if drops:
            assert removals is not None
            is_live = removals.is_live(slice(n_rows))
            parts = [
                segment.take(np.flatnonzero(is_live[at : at + segment.n_rows]))
                for segment, at in zip(run, self.starts[first:], strict=False)
            ]
            is_kept = np.ones(n_rows, bool)
            is_kept[start:end] = is_live[start:end]
            ids, removals = ids[:n_rows][is_kept], Removals.of(is_live[is_kept])
            n_rows = len(ids)
        else:
            parts = [segment.take(slice(None)) for segment in run]

        if added:
            parts.append(added[0])
            ids, next_id = _appended(ids, n_rows, added[1]), id_after(added[1], next_id)
            removals = removals and removals.with_room_for(n_rows + len(added[1]))
        template = self.template
        if template is None:
            template = np.empty((0, parts[0].shape[1]), parts[0].dtype)

        segments = list(self.segments)
        if ids.dtype != self.ids.dtype:  # the first text
            segments[:first] = [
                segment._replace(id_table=id_table(ids[at : at + segment.n_rows]))
                for segment, at in zip(segments[:first], self.starts, strict=False)
            ]
        del segments[first:stop]
        if parts := [part for part in parts if len(part)]:
            vectors = narrowed(_joined(parts), template.dtype)
            merged = build_segment(vectors, ids[start : start + len(vectors)], self.metric, threads)
            n_removed = 0 if drops else sum(segment.n_removed for segment in run)
            segments.insert(first, merged._replace(n_removed=n_removed))
        return Contents(self.metric, template, segments, ids, next_id, removals)


def _joined(parts: list[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts, dtype=common_type(*(part.dtype for part in parts)))


def _appended(ids: Array, n_rows: int, new: Array) -> Array:
    """Put new ids after the first `n_rows`, in place if there is room."""
    stop, dtype = n_rows + len(new), np.result_type(ids, new)
    if stop > len(ids) or dtype != ids.dtype:
        old, ids = ids, np.empty(stop + spare_capacity(stop), dtype)
        ids[:n_rows] = old[:n_rows]
    ids[n_rows:stop] = new
    return ids
