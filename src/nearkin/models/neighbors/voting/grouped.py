"""Sums of votes, by class or over duplicate rows, from which any one row can be taken out again.

Identical rows of one class form a *bundle*, which casts the sum of their votes. A tie among a
million duplicates then costs one vote for each class. Votes are computed a block of rows at a time,
and sums are kept only for bundles of several rows.
"""

from collections.abc import Callable, Iterator

import numpy as np

from nearkin._jit.compile import kernel
from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.models.neighbors.voting import neighborhoods
from nearkin.search.ragged import join_ranges


def row_blocks(n_rows: int, width: int) -> Iterator[Positions]:
    """Yield the positions of all rows, in blocks whose votes take bounded memory."""
    for span in chunk_slices(n_rows, neighborhoods.BATCH_SIZE // (4 + width)):
        yield np.arange(span.start, span.stop)


class LeaveOneOutSums:
    """A sum of vectors for each of several parts, with its largest term kept apart.

    Subtracting a term from a total that it dominates would leave only rounding error.
    """

    def __init__(self, n_parts: int, width: int) -> None:
        self._largest, self._others = np.zeros((2, n_parts, width))

    def add(self, parts: Array, amounts: Floats) -> None:
        """Add each row of `amounts` to the sum of its part."""
        _add_terms(parts, amounts, self._largest, self._others)

    def of(self, parts: Array) -> Floats:
        """Return the sums of these parts."""
        return self._others.take(parts, axis=0) + self._largest.take(parts, axis=0)

    def without(self, parts: Array, amounts: Floats) -> Floats:
        """Return the sums of these parts, each without its term in `amounts`."""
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
    """The bundles of the training rows, ordered by group of duplicates and then by class."""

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
        is_boundary = np.r_[True, keys[1:] != keys[:-1], True]
        keys = keys[is_boundary[:-1]]
        self.counts = np.diff(np.flatnonzero(is_boundary).astype(np.int32))
        self.labels = (keys % n_classes).astype(np.int32)

        # A bundle's position among the sums or, if it has only one row, among the rows.
        self._source = np.cumsum(self.counts > 1, dtype=np.int32)
        self._sums = LeaveOneOutSums(int(self._source[-1]), width)
        self._source -= 1
        for rows in row_blocks(len(group_of), width):
            bundles = np.searchsorted(keys, keys_of(rows))
            is_alone = self.counts[bundles] == 1
            self._source[bundles[is_alone]] = rows[is_alone]
            self._sums.add(self._source[bundles[~is_alone]], amounts_of(rows[~is_alone]))

        keys //= n_classes
        self._offsets = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True]).astype(np.int32)

    def in_groups(self, groups: Positions) -> tuple[Positions, Positions]:
        """Return the bundles of these groups end to end, and where those of each group start."""
        firsts = self._offsets[groups]
        return join_ranges(firsts, self._offsets[groups + 1] - firsts)

    def amounts(self, bundles: Positions, amounts_of: Callable[[Array], Floats]) -> Floats:
        """Return the summed amounts of these bundles. `amounts_of` gives those of single rows."""
        sources, is_sum = self._source[bundles], self.counts[bundles] > 1
        if is_sum.all():
            return self._sums.of(sources)
        amounts = amounts_of(sources)  # there are fewer sums than rows, so each source is a row
        amounts[is_sum] = self._sums.of(sources[is_sum])
        return amounts

    def without(self, bundles: Positions, amounts: Floats) -> Floats:
        """Return the summed amounts of these bundles, each without one of its rows."""
        rest, is_sum = np.zeros(amounts.shape), self.counts[bundles] > 1
        rest[is_sum] = self._sums.without(self._source[bundles[is_sum]], amounts[is_sum])
        return rest
