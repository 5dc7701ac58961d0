"""The labels or numeric targets of the training rows, their weights, and the votes they cast.

A row's vote is a class and a vector of *amounts*: the row's weight, followed in regression by that
weight times each of its targets. Regression has a single class, 0.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.models.neighbors.voting.accumulate import NeighborVotes
from nearkin.models.neighbors.voting.grouped import DuplicateVoteSums, LeaveOneOutSums, row_blocks
from nearkin.models.neighbors.voting.neighborhoods import Neighborhoods


@dataclass(frozen=True)
class TrainingTargets:
    """What the training rows vote for: one output's classes, or all numeric outputs at once."""

    n_rows: int
    labels: Array | None = None  # (n,) int32
    n_classes: int = 1
    targets: Floats | None = None  # (n, outputs)
    sample_weight: Floats | None = None
    class_weight: Floats | None = None  # (classes,)
    is_balanced: bool = False  # every class has the same total weight
    group_of: Positions | None = None  # the searcher's groups of identical rows

    @property
    def width(self) -> int:
        """The number of amounts in a vote."""
        return 1 if self.targets is None else 1 + self.targets.shape[1]

    @property
    def is_classification(self) -> bool:
        """Whether the rows vote for classes, and not with numbers."""
        return self.targets is None

    def take(self, rows: Positions) -> "TrainingTargets":
        """Return the targets of a model that is trained on `rows` alone."""
        arrays = {name: getattr(self, name) for name in ("labels", "targets", "sample_weight")}
        taken = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, n_rows=len(rows), group_of=None, **taken)

    def neighbor_votes(self, found: Neighborhoods) -> tuple[NeighborVotes, Array]:
        """Return the votes of a batch, and a mask (m, n_listed) of the rows that have weight."""
        shape, rows = found.rows.shape, found.rows.ravel()
        offsets = np.arange(0, len(rows) + 1, shape[1])
        listed = self.row_votes(found, offsets, found.distances.ravel(), rows)
        has_vote = (listed.amounts[:, 0] > 0).reshape(shape)
        if found.extra_ties is None:
            return listed, has_vote
        is_replaced = (found.distances == found.distances[:, -1:]).ravel()
        listed.counts[is_replaced] = listed.amounts[is_replaced] = 0
        return _interleave(listed, self.extra_votes(found)), has_vote

    def row_votes(
        self, found: Neighborhoods, offsets: Positions, distances: Floats, rows: Positions
    ) -> NeighborVotes:
        """Return a vote for each of `rows`, which `offsets` divides among the queries."""
        counts, labels = np.ones(len(rows), np.int64), self.labels_of(rows)
        votes = NeighborVotes(offsets, distances, counts, labels, self.amounts_of(rows))
        return self._apply_class_weights(found, votes)

    def class_votes(self, found: Neighborhoods, distances: Floats, sums: Floats) -> NeighborVotes:
        """Return a vote for each query and class, from summed amounts (m, classes, width)."""
        offsets = np.arange(0, distances.size + 1, self.n_classes)
        labels = np.tile(np.arange(self.n_classes, dtype=np.int32), len(sums))
        counts, amounts = np.ones(len(labels), np.int64), sums.reshape(-1, self.width)
        votes = NeighborVotes(offsets, distances.ravel(), counts, labels, amounts)
        return self._apply_class_weights(found, votes)

    def sum_duplicates(self, found: Neighborhoods) -> None:
        """Sum the duplicates if the batch needs that, so that several threads do not each do so."""
        if found.extra_ties is not None and self.group_of is not None:
            _ = self._bundles

    def overall(self, left_out: Positions | None) -> Floats:
        """Return the summed amounts of all rows, of shape (1, classes, width).

        With `left_out`, the first axis has an entry for each of those rows: the sums without it.
        """
        totals = self._class_sums.of(np.arange(self.n_classes))[None]
        if left_out is not None:
            totals = np.repeat(totals, len(left_out), axis=0)
            own_class = np.arange(len(left_out)), self.labels_of(left_out)
            totals[own_class] = self._rest_of_class(left_out)
        if self.is_balanced:
            return (totals > 0).astype(np.float64)
        return totals if self.class_weight is None else totals * self.class_weight[:, None]

    def have_vote(self, rows: Positions) -> Array:
        """Return a mask of the rows whose sample weight and class weight are above 0."""
        weights = np.ones(len(rows)) if self.sample_weight is None else self.sample_weight[rows]
        if self.class_weight is not None:
            weights *= self.class_weight[self.labels_of(rows)]
        return weights > 0

    def labels_of(self, rows: Positions) -> Array:
        """Return the class that each of `rows` votes for."""
        return np.zeros(len(rows), np.int32) if self.labels is None else self.labels.take(rows)

    def amounts_of(self, rows: Positions) -> Floats:
        """Return the amounts (rows, width) of these rows' votes, before class weights."""
        amounts = np.ones((len(rows), self.width))
        if self.targets is not None:
            amounts[:, 1:] = self.targets.take(rows, axis=0)
        if self.sample_weight is not None:
            amounts *= self.sample_weight.take(rows)[:, None]
        return amounts

    def _apply_class_weights(self, found: Neighborhoods, votes: NeighborVotes) -> NeighborVotes:
        """Multiply the votes by their classes' weights, in place, and return them."""
        if self.class_weight is not None:
            votes.amounts[:, 0] *= self.class_weight[votes.labels]
        elif self.is_balanced:
            amounts, totals = votes.amounts[:, 0], self._class_sums.of(votes.labels)[:, 0]
            if found.leave_one_out:  # the query does not count towards its class's total either
                own = np.repeat(found.queries, np.diff(votes.offsets))
                is_own_class = votes.labels == self.labels_of(own)
                totals[is_own_class] = self._rest_of_class(own[is_own_class])[:, 0]
            np.divide(amounts, totals, out=amounts, where=totals > 0)
        return votes

    def extra_votes(self, found: Neighborhoods) -> NeighborVotes:
        """Return the votes of the extra ties, with one for each bundle of duplicates."""
        assert found.extra_ties is not None
        offsets, distances, groups = found.extra_ties
        if self.group_of is None:
            votes = self.row_votes(found, offsets, distances, groups)
            if found.leave_one_out:
                is_own = groups == found.queries[found.extra_ties.query_ids()]
                votes.counts[is_own] = votes.amounts[is_own] = 0
            return votes

        bundles = self._bundles
        chosen, starts = bundles.in_groups(groups)
        sizes, offsets, labels = np.diff(starts), starts[offsets], bundles.labels[chosen]
        counts = bundles.counts[chosen].astype(np.int64)
        amounts = bundles.amounts(chosen, self.amounts_of)
        if found.leave_one_out:
            own = np.repeat(found.queries, np.diff(offsets))
            is_own = np.repeat(groups, sizes) == self.group_of[own]
            is_own &= labels == self.labels_of(own)
            counts[is_own] -= 1
            amounts[is_own] = bundles.without(chosen[is_own], self.amounts_of(own[is_own]))
        votes = NeighborVotes(offsets, np.repeat(distances, sizes), counts, labels, amounts)
        return self._apply_class_weights(found, votes)

    @cached_property
    def _bundles(self) -> DuplicateVoteSums:
        assert self.group_of is not None
        return DuplicateVoteSums(
            self.group_of, self.labels, self.n_classes, self.width, self.amounts_of
        )

    @cached_property
    def _class_sums(self) -> LeaveOneOutSums:
        sums = LeaveOneOutSums(self.n_classes, self.width)
        for rows in row_blocks(self.n_rows, self.width):
            sums.add(self.labels_of(rows), self.amounts_of(rows))
        return sums

    def _rest_of_class(self, rows: Positions) -> Floats:
        """Return for each row the summed amounts of the other rows of its class."""
        return self._class_sums.without(self.labels_of(rows), self.amounts_of(rows))


def _interleave(listed: NeighborVotes, extra_ties: NeighborVotes) -> NeighborVotes:
    """Return each query's listed votes, followed by those of its extra ties."""
    before = np.repeat(listed.offsets[1:], np.diff(extra_ties.offsets))
    columns = zip(listed[1:], extra_ties[1:], strict=True)
    merged = (np.insert(head, before, rest, axis=0) for head, rest in columns)
    return NeighborVotes(listed.offsets + extra_ties.offsets, *merged)
