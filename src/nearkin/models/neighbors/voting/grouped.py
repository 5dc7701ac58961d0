"""Sums of the rows' ballots by class or by bloc, from which any one row can be taken out again.

Identical rows of one class vote as one *bloc*, whose ballot is the sum of theirs. A tie among a
million copies then costs a ballot for each class. Ballots are made a block of rows at a time, and
sums are kept only for blocs of several rows.
"""

from collections.abc import Callable, Iterator

import numpy as np

from nearkin._jit.compile import kernel
from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.models.neighbors.voting import neighborhoods
from nearkin.search.ragged import offsets_of


def row_blocks(n_rows: int, width: int) -> Iterator[Positions]:
    for span in chunk_slices(n_rows, neighborhoods.BATCH_SIZE // (4 + width)):
        yield np.arange(span.start, span.stop)


class Sums:
    """Each part's sum, with its largest term kept apart.

    Taking a row from a total that it dominates would leave its rounding error, not the others.
    """

    def __init__(self, n_parts: int, width: int) -> None:
        self._largest, self._others = np.zeros((2, n_parts, width))

    def add(self, parts: Array, amounts: Floats) -> None:
        _add_terms(parts, amounts, self._largest, self._others)

    def of(self, parts: Array) -> Floats:
        return self._others.take(parts, axis=0) + self._largest.take(parts, axis=0)

    def without(self, parts: Array, amounts: Floats) -> Floats:
        """The sums of these parts, each without one of its terms."""
        largest, others = self._largest.take(parts, axis=0), self._others.take(parts, axis=0)
        return np.where(amounts == largest, others, others - amounts + largest)


@kernel
def _add_terms(parts: Array, amounts: Floats, largest: Floats, others: Floats) -> None:
    for row in range(len(parts)):
        part = parts[row]
        for column in range(amounts.shape[1]):
            term = amounts[row, column]
            if abs(term) > abs(largest[part, column]):
                term, largest[part, column] = largest[part, column], term
            others[part, column] += term


class DuplicateVoteSums:
    """The blocs, ordered by group and then by class."""

    def __init__(
        self,
        group_of: Array,
        labels: Array | None,
        n_classes: int,
        width: int,
        amounts_of: Callable[[Array], Floats],
    ) -> None:
        def keys_of(rows: Positions | slice) -> Positions:
            keys = np.multiply(group_of[rows], n_classes, dtype=np.int64)
            return keys if labels is None else np.add(keys, labels[rows], out=keys)

        keys = keys_of(slice(None))
        keys.sort()
        is_edge = np.r_[True, keys[1:] != keys[:-1], True]
        keys = keys[is_edge[:-1]]
        self.counts = np.diff(np.flatnonzero(is_edge).astype(np.int32))
        self.labels = (keys % n_classes).astype(np.int32)

        # Where a bloc's ballot is: among the sums, or with its only row.
        self._source = np.cumsum(self.counts > 1, dtype=np.int32)
        self._sums = Sums(int(self._source[-1]), width)
        self._source -= 1
        for rows in row_blocks(len(group_of), width):
            blocs = np.searchsorted(keys, keys_of(rows))
            is_alone = self.counts[blocs] == 1
            self._source[blocs[is_alone]] = rows[is_alone]
            self._sums.add(self._source[blocs[~is_alone]], amounts_of(rows[~is_alone]))

        keys //= n_classes
        self._offsets = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True]).astype(np.int32)

    def in_groups(self, groups: Positions) -> tuple[Positions, Positions]:
        """The blocs of these groups end to end, and where those of each group start."""
        firsts = self._offsets[groups]
        sizes = self._offsets[groups + 1] - firsts
        starts = offsets_of(sizes)
        return np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], sizes), starts

    def amounts(self, blocs: Positions, amounts_of: Callable[[Array], Floats]) -> Floats:
        sources, is_sum = self._source[blocs], self.counts[blocs] > 1
        if is_sum.all():
            return self._sums.of(sources)
        amounts = amounts_of(sources)  # there are fewer sums than rows, so each source is a row
        amounts[is_sum] = self._sums.of(sources[is_sum])
        return amounts

    def without(self, blocs: Positions, amounts: Floats) -> Floats:
        """The ballots of these blocs, each without that of one of its rows."""
        rest, is_sum = np.zeros(amounts.shape), self.counts[blocs] > 1
        rest[is_sum] = self._sums.without(self._source[blocs[is_sum]], amounts[is_sum])
        return rest
