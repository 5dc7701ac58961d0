"""What the training rows say: their classes or targets and their weights, as ballots.

Identical rows of one class vote as one *bloc*, whose ballot is the sum of theirs. A tie among a
million copies then costs a ballot for each class.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin._base import Array, Floats, Positions
from nearkin.models.neighbourhoods import Neighbourhoods
from nearkin.models.tally import Ballots
from nearkin.search.ragged import offsets_of


class _Blocs(NamedTuple):
    offsets: Positions  # (groups + 1,): each group's blocs
    labels: Array
    counts: Positions
    amounts: Floats


@dataclass(frozen=True)
class Voters:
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

    def among(self, rows: Positions) -> "Voters":
        """The voters of a model trained on `rows` alone."""
        arrays = {name: getattr(self, name) for name in ("labels", "targets", "sample_weight")}
        taken = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, n_rows=len(rows), group_of=None, **taken)

    def ballots(self, found: Neighbourhoods) -> tuple[Ballots, Array]:
        """The ballots of a batch, and which of its listed rows (m, places) have any weight."""
        count, places = found.rows.shape
        rows = found.rows.ravel()
        listed = self._weigh_classes(
            found,
            Ballots(
                np.arange(0, len(rows) + 1, places),
                found.distances.ravel(),
                np.ones(len(rows), np.int64),
                self._labels_of(rows),
                self._amounts_of(rows),
            ),
        )
        has_vote = (listed.amounts[:, 0] > 0).reshape(count, places)
        if found.tail is None:
            return listed, has_vote
        is_in_tail = (found.distances == found.distances[:, -1:]).ravel()
        listed.counts[is_in_tail] = listed.amounts[is_in_tail] = 0
        return _interleave(listed, self.tail_ballots(found)), has_vote

    def tail_ballots(self, found: Neighbourhoods) -> Ballots:
        """The ballots of a batch's tail alone."""
        return self._weigh_classes(found, self._bloc_ballots(found))

    def overall(self, left_out: Positions | None) -> Floats:
        """The summed ballots of all rows, (1, classes, width); or of all but each of `left_out`."""
        totals = self._class_totals[None]
        if left_out is not None:
            totals = np.repeat(totals, len(left_out), axis=0)
            own_class = np.arange(len(left_out)), self._labels_of(left_out)
            totals[own_class] = self._rest_of_class[left_out]
        if self.is_balanced:
            return (totals > 0).astype(np.float64)
        return totals if self.class_weight is None else totals * self.class_weight[:, None]

    def _labels_of(self, rows: Positions) -> Array:
        return np.zeros(len(rows), np.int32) if self.labels is None else self.labels.take(rows)

    def _amounts_of(self, rows: Positions) -> Floats:
        amounts = np.ones((len(rows), self.width))
        if self.targets is not None:
            amounts[:, 1:] = self.targets.take(rows, axis=0)
        if self.sample_weight is not None:
            amounts *= self.sample_weight.take(rows)[:, None]
        return amounts

    def _weigh_classes(self, found: Neighbourhoods, ballots: Ballots) -> Ballots:
        amounts = ballots.amounts[:, 0]
        if self.class_weight is not None:
            amounts *= self.class_weight[ballots.labels]
        elif self.is_balanced:
            totals = self._class_totals[ballots.labels, 0]
            if found.leaves_out:  # a row that is left out does not count towards its class either
                own = np.repeat(found.queries, np.diff(ballots.offsets))
                is_own_class = ballots.labels == self._labels_of(own)
                totals[is_own_class] = self._rest_of_class[own[is_own_class], 0]
            np.divide(amounts, totals, out=amounts, where=totals > 0)
        return ballots

    def _bloc_ballots(self, found: Neighbourhoods) -> Ballots:
        assert found.tail is not None
        offsets, distances, groups = found.tail
        if self.group_of is None:
            counts, amounts = np.ones(len(groups), np.int64), self._amounts_of(groups)
            if found.leaves_out:
                is_own = groups == found.queries[found.tail.owners()]
                counts[is_own] = amounts[is_own] = 0
            return Ballots(offsets, distances, counts, self._labels_of(groups), amounts)

        blocs = self._blocs
        sizes = blocs.offsets[groups + 1] - blocs.offsets[groups]
        starts = offsets_of(sizes)
        chosen = np.arange(starts[-1]) + np.repeat(blocs.offsets[groups] - starts[:-1], sizes)
        offsets, counts, amounts = starts[offsets], blocs.counts[chosen], blocs.amounts[chosen]
        if found.leaves_out:
            bloc_of, rest_of_bloc = self._rest_of_bloc
            own = np.repeat(found.queries, np.diff(offsets))
            is_own = chosen == bloc_of[own]
            counts[is_own] -= 1
            amounts[is_own] = rest_of_bloc[own[is_own]]
        return Ballots(offsets, np.repeat(distances, sizes), counts, blocs.labels[chosen], amounts)

    def _everyone(self) -> tuple[Array, Floats]:
        rows = np.arange(self.n_rows)
        return self._labels_of(rows), self._amounts_of(rows)

    def _find_blocs(self) -> tuple[Positions, Positions, Floats]:
        """Each bloc's key (its group and class), each row's bloc, and each row's ballot."""
        assert self.group_of is not None
        labels, amounts = self._everyone()
        keys = self.group_of.astype(np.int64) * self.n_classes + labels
        return *np.unique(keys, return_inverse=True), amounts

    @cached_property
    def _blocs(self) -> _Blocs:
        keys, bloc_of, amounts = self._find_blocs()
        groups, labels = np.divmod(keys, self.n_classes)
        return _Blocs(
            offsets_of(np.bincount(groups)),
            labels.astype(np.int32),
            np.bincount(bloc_of),
            _sum_by(bloc_of, amounts),
        )

    @cached_property
    def _class_totals(self) -> Floats:
        return _sum_by(*self._everyone(), self.n_classes)

    @cached_property
    def _rest_of_bloc(self) -> tuple[Positions, Floats]:
        _, bloc_of, amounts = self._find_blocs()
        return bloc_of, _sum_of_others(bloc_of, amounts)

    @cached_property
    def _rest_of_class(self) -> Floats:
        return _sum_of_others(*self._everyone())


def _sum_by(part_of: Array, amounts: Floats, n_parts: int = 0) -> Floats:
    return np.column_stack([np.bincount(part_of, column, n_parts) for column in amounts.T])


def _sum_of_others(part_of: Array, amounts: Floats) -> Floats:
    """For each row, the sum over the other rows of its part."""
    # Taking a row from a total that it dominates would leave its rounding error, not the others.
    dominates = np.abs(amounts) > 0.75 * _sum_by(part_of, np.abs(amounts))[part_of]
    without_dominant = _sum_by(part_of, np.where(dominates, 0, amounts))[part_of]
    return np.where(dominates, without_dominant, _sum_by(part_of, amounts)[part_of] - amounts)


def _interleave(listed: Ballots, tail: Ballots) -> Ballots:
    """Each query's listed ballots, followed by those of its tail."""
    before = np.repeat(listed.offsets[1:], np.diff(tail.offsets))
    columns = zip(listed[1:], tail[1:], strict=True)
    merged = (np.insert(head, before, rest, axis=0) for head, rest in columns)
    return Ballots(listed.offsets + tail.offsets, *merged)
