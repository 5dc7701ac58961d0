"""Rows that stay in a memory-mapped file, so that only an index's codes take up memory."""

import mmap
from collections.abc import Callable
from typing import Any, TypeGuard

import numpy as np

from nearkin._jit.compile import read_only
from nearkin._typing import Array, Positions


class UnverifiedMmap(mmap.mmap):
    """A memory map of a model file, whose checksum is verified when it is first searched."""

    check: Callable[["UnverifiedMmap"], None]  # raises if the bytes are damaged
    can_defer_check = False  # whether nothing but a searcher reads the rows
    is_check_deferred = False  # whether a searcher has taken on the duty to verify it

    def verify(self) -> None:
        self.check(self)


class LazyRows:
    """A table that is never whole in memory. `fetch` returns the rows that are asked for."""

    def __init__(self, n_rows: int, fetch: Callable[[Any], Array]) -> None:
        self._fetch = fetch
        first = fetch(slice(0, 1))
        self.shape, self.dtype = (n_rows, first.shape[1]), first.dtype
        self.size = n_rows * first.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Positions) -> Array:
        return read_only(self._fetch(rows))

    def take(self, rows: Positions, axis: int = 0) -> Array:
        return self[rows]


# Dense training rows. Both kinds give C-contiguous float32 or float64 for a slice or positions,
# except that an array may be of one of the compact types, which the scan reads as they are.
COMPACT_TYPES = (np.dtype(np.float16), np.dtype(np.int8), np.dtype(np.uint8))
Rows = Array | LazyRows


def mapping_of(rows: Any) -> mmap.mmap | None:
    """The memory map that an array is a view of, if any."""
    while isinstance(rows, np.ndarray | memoryview):
        rows = rows.base if isinstance(rows, np.ndarray) else rows.obj
    return rows if isinstance(rows, mmap.mmap) else None


def is_on_disk(rows: Any) -> bool:
    return isinstance(rows, LazyRows) or mapping_of(rows) is not None


def lazy_subset(rows: Rows, positions: Array) -> LazyRows:
    """The rows at these positions, read only when they are asked for."""
    floats = as_floats(rows)
    return LazyRows(len(positions), lambda wanted: floats[positions[wanted]])


def is_compact(rows: Any) -> TypeGuard[Array]:
    """Whether these are numbers of one or two bytes each."""
    return isinstance(rows, np.ndarray) and rows.itemsize < 4 and rows.dtype != bool


def as_floats(rows: Any) -> Any:
    """Rows of a compact type as float32, converted only when they are asked for. Others as is."""
    if not is_compact(rows):
        return rows
    return LazyRows(len(rows), lambda wanted: rows[wanted].astype(np.float32))


def unwritable(rows: Rows) -> Rows:
    return rows if isinstance(rows, LazyRows) else read_only(rows)
