"""Search results whose length differs from query to query."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearkin._typing import Array, Floats, Positions


class Ragged(NamedTuple):
    """Query i has the entries from offsets[i] to offsets[i + 1], as in a CSR matrix."""

    offsets: Positions
    distances: Floats
    rows: Positions

    @classmethod
    def empty(cls, offsets: Positions) -> "Ragged":
        """Room for the entries that `offsets` counts, which are yet to be filled in."""
        return cls(offsets, np.empty(offsets[-1]), np.empty(offsets[-1], np.int64))

    def query_ids(self) -> Positions:
        """The query of each entry."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def batches(self, n_entries: int) -> list["Ragged"]:
        """Views of runs of queries, each of about so many entries, with offsets from 0."""
        starts = self.offsets.searchsorted(np.arange(0, len(self.rows), n_entries))
        batches = []
        for first, stop in pairwise([*starts.tolist(), len(self.offsets) - 1]):
            offsets = self.offsets[first : stop + 1]
            entries = slice(offsets[0], offsets[-1])
            batches.append(
                Ragged(offsets - offsets[0], self.distances[entries], self.rows[entries])
            )
        return batches

    def filter(self, kept: Array) -> "Ragged":
        """The entries where `kept` is true. Distances that were left out stay so."""
        distances = self.distances[kept] if len(self.distances) else self.distances
        return Ragged(offsets_of(kept)[self.offsets], distances, self.rows[kept])


def offsets_of(counts: Array) -> Positions:
    """The running totals of `counts`, starting from 0."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def split_by_query(values: Array, offsets: Positions) -> Array:
    """Return an array of arrays, as scikit-learn does, even if they all have the same length."""
    parts = (values[start:stop] for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(parts, dtype=object, count=len(offsets) - 1)


def join(parts: list[Ragged]) -> Ragged:
    """Concatenate results. It empties the list as it goes, so that memory is not needed twice."""
    counts = [np.diff(part.offsets) for part in parts]
    offsets = offsets_of(np.concatenate(counts) if counts else np.empty(0, np.int64))
    whole = Ragged.empty(offsets)
    stop = offsets[-1]
    while parts:
        part = parts.pop()
        start = stop - len(part.rows)
        whole.distances[start:stop], whole.rows[start:stop] = part.distances, part.rows
        stop = start
    return whole


def join_ranges(starts: Array, sizes: Array) -> tuple[Positions, Positions]:
    """The ranges with these starts and sizes, end to end, and the offsets of each among them."""
    offsets = offsets_of(sizes)
    positions = np.repeat(starts - offsets[:-1], sizes)
    positions += np.arange(len(positions))
    return positions, offsets
