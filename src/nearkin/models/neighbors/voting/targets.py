"""What the training rows say: their classes or targets and their weights, as ballots."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.models.neighbors.voting.accumulate import NeighborVotes
from nearkin.models.neighbors.voting.grouped import DuplicateVoteSums, Sums, row_blocks
from nearkin.models.neighbors.voting.neighborhoods import Neighborhoods


@dataclass(frozen=True)
class TrainingTargets:
    """The training rows as voters in one vote: on one output's class, or on all numeric outputs."""

    n_rows: int
    labels: Array | None = None  # (n,) int32
    n_classes: int = 1
    targets: Floats | None = None  # (n, outputs)
    sample_weight: Floats | None = None
    class_weight: Floats | None = None  # (classes,)
    is_balanced: bool = False  # each class weighs the same in all
    group_of: Positions | None = None  # the searcher's groups of identical rows

    @property
    def width(self) -> int:
        """The numbers on a ballot."""
        return 1 if self.targets is None else 1 + self.targets.shape[1]

    def among(self, rows: Positions) -> "TrainingTargets":
        """The voters of a model trained on `rows` alone."""
        arrays = {name: getattr(self, name) for name in ("labels", "targets", "sample_weight")}
        taken = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, n_rows=len(rows), group_of=None, **taken)

    def ballots(self, found: Neighborhoods) -> tuple[NeighborVotes, Array]:
        """The ballots of a batch, and which of its listed rows (m, places) have any weight."""
        count, places = found.rows.shape
        rows = found.rows.ravel()
        listed = self.weigh_classes(
            found,
            NeighborVotes(
                np.arange(0, len(rows) + 1, places),
                found.distances.ravel(),
                np.ones(len(rows), np.int64),
                self.labels_of(rows),
                self.amounts_of(rows),
            ),
        )
        has_vote = (listed.amounts[:, 0] > 0).reshape(count, places)
        if found.tail is None:
            return listed, has_vote
        is_in_tail = (found.distances == found.distances[:, -1:]).ravel()
        listed.counts[is_in_tail] = listed.amounts[is_in_tail] = 0
        return _interleave(listed, self.tail_ballots(found)), has_vote

    def tail_ballots(self, found: Neighborhoods) -> NeighborVotes:
        """The ballots of a batch's tail alone."""
        return self.weigh_classes(found, self._bloc_ballots(found))

    def class_ballots(self, found: Neighborhoods, distances: Floats, sums: Floats) -> NeighborVotes:
        """A ballot for each query and class, from the sums (m, classes, width) of the rows' own."""
        offsets = np.arange(0, distances.size + 1, self.n_classes)
        labels = np.tile(np.arange(self.n_classes, dtype=np.int32), len(sums))
        counts, amounts = np.ones(len(labels), np.int64), sums.reshape(-1, self.width)
        return self.weigh_classes(
            found, NeighborVotes(offsets, distances.ravel(), counts, labels, amounts)
        )

    def prepare(self, found: Neighborhoods) -> None:
        """Form the blocs that a batch needs, before several threads would each do so."""
        if found.tail is not None and self.group_of is not None:
            _ = self._blocs

    def overall(self, left_out: Positions | None) -> Floats:
        """The summed ballots of all rows, (1, classes, width); or of all but each of `left_out`."""
        totals = self._class_sums.of(np.arange(self.n_classes))[None]
        if left_out is not None:
            totals = np.repeat(totals, len(left_out), axis=0)
            own_class = np.arange(len(left_out)), self.labels_of(left_out)
            totals[own_class] = self._rest_of_class(left_out)
        if self.is_balanced:
            return (totals > 0).astype(np.float64)
        return totals if self.class_weight is None else totals * self.class_weight[:, None]

    def have_vote(self, rows: Positions) -> Array:
        """Which of these rows have a weight above 0."""
        weights = np.ones(len(rows)) if self.sample_weight is None else self.sample_weight[rows]
        if self.class_weight is not None:
            weights *= self.class_weight[self.labels_of(rows)]
        return weights > 0

    def labels_of(self, rows: Positions) -> Array:
        return np.zeros(len(rows), np.int32) if self.labels is None else self.labels.take(rows)

    def amounts_of(self, rows: Positions) -> Floats:
        amounts = np.ones((len(rows), self.width))
        if self.targets is not None:
            amounts[:, 1:] = self.targets.take(rows, axis=0)
        if self.sample_weight is not None:
            amounts *= self.sample_weight.take(rows)[:, None]
        return amounts

    def weigh_classes(self, found: Neighborhoods, ballots: NeighborVotes) -> NeighborVotes:
        amounts = ballots.amounts[:, 0]
        if self.class_weight is not None:
            amounts *= self.class_weight[ballots.labels]
        elif self.is_balanced:
            totals = self._class_sums.of(ballots.labels)[:, 0]
            if (
                found.leave_one_out
            ):  # a row that is left out does not count towards its class either
                own = np.repeat(found.queries, np.diff(ballots.offsets))
                is_own_class = ballots.labels == self.labels_of(own)
                totals[is_own_class] = self._rest_of_class(own[is_own_class])[:, 0]
            np.divide(amounts, totals, out=amounts, where=totals > 0)
        return ballots

    def _bloc_ballots(self, found: Neighborhoods) -> NeighborVotes:
        assert found.tail is not None
        offsets, distances, groups = found.tail
        if self.group_of is None:
            counts, amounts = np.ones(len(groups), np.int64), self.amounts_of(groups)
            if found.leave_one_out:
                is_own = groups == found.queries[found.tail.query_ids()]
                counts[is_own] = amounts[is_own] = 0
            return NeighborVotes(offsets, distances, counts, self.labels_of(groups), amounts)

        blocs = self._blocs
        chosen, starts = blocs.in_groups(groups)
        sizes, offsets, labels = np.diff(starts), starts[offsets], blocs.labels[chosen]
        counts = blocs.counts[chosen].astype(np.int64)
        amounts = blocs.amounts(chosen, self.amounts_of)
        if found.leave_one_out:
            own = np.repeat(found.queries, np.diff(offsets))
            is_own = np.repeat(groups, sizes) == self.group_of[own]
            is_own &= labels == self.labels_of(own)
            counts[is_own] -= 1
            amounts[is_own] = blocs.without(chosen[is_own], self.amounts_of(own[is_own]))
        return NeighborVotes(offsets, np.repeat(distances, sizes), counts, labels, amounts)

    @cached_property
    def _blocs(self) -> DuplicateVoteSums:
        assert self.group_of is not None
        return DuplicateVoteSums(
            self.group_of, self.labels, self.n_classes, self.width, self.amounts_of
        )

    @cached_property
    def _class_sums(self) -> Sums:
        sums = Sums(self.n_classes, self.width)
        for rows in row_blocks(self.n_rows, self.width):
            sums.add(self.labels_of(rows), self.amounts_of(rows))
        return sums

    def _rest_of_class(self, rows: Positions) -> Floats:
        return self._class_sums.without(self.labels_of(rows), self.amounts_of(rows))


def _interleave(listed: NeighborVotes, tail: NeighborVotes) -> NeighborVotes:
    """Each query's listed ballots, followed by those of its tail."""
    before = np.repeat(listed.offsets[1:], np.diff(tail.offsets))
    columns = zip(listed[1:], tail[1:], strict=True)
    merged = (np.insert(head, before, rest, axis=0) for head, rest in columns)
    return NeighborVotes(listed.offsets + tail.offsets, *merged)
