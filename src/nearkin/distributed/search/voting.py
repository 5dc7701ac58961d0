"""Counts the votes of merged neighbour lists, with the code that counts them on one machine.

The training rows that appear in a batch's lists are numbered anew, in their original order, and
become its `TrainingTargets`. If ties are shared and a tie may continue past the end of a list,
every shard is searched once more for the rest of the tied rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from dask.task_spec import TaskRef

from nearkin._typing import Array, Floats, Positions
from nearkin.distributed.data.targets import TargetSummary
from nearkin.distributed.search.index import SearchPlan, ShardedIndex
from nearkin.distributed.search.shards import NeighborLists, QueryBatch, Shard, TiedRows
from nearkin.distributed.task_graph import TaskGraph
from nearkin.metrics.points import Points
from nearkin.models.neighbors.voting import knn
from nearkin.models.neighbors.voting.knn import PredictionBatch, VoteSpec
from nearkin.models.neighbors.voting.neighborhoods import Neighborhoods, tie_may_continue
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.search import Ragged
from nearkin.search.ragged import offsets_of

_OpenTies = tuple[Positions, Points, Floats]  # some queries of a batch, and their last distances


class BatchVotes(NamedTuple):
    """The predictions for one batch of queries."""

    predictions: list[PredictionBatch]  # for each output and weighting
    first_without_votes: int | None  # the first query whose neighbours have no vote


class VotePlan:
    """Lays out the tasks that compute the predictions of a `VoteSpec`, one batch at a time."""

    def __init__(self, index: ShardedIndex, spec: VoteSpec, leave_one_out: bool) -> None:
        assert spec.ks is not None
        summary, n_available = index.target_summary, index.n_rows - leave_one_out
        self._k, n_listed = spec.ks[-1], spec.list_length(n_available)
        numbers = sum(2 + output.n_classes * spec.wants_probabilities for output in summary.outputs)
        output_size = len(spec.ks) * len(spec.weightings) * numbers // 4
        self.search = SearchPlan(index, n_listed, leave_one_out, output_size)
        self._may_have_extra_ties = spec.share_ties and n_listed < n_available
        collapses = self._may_have_extra_ties and index.collapses_duplicates
        self._counter = _VoteCounter(summary, spec, collapses)

    def add_tasks(self, graph: TaskGraph, batch: TaskRef) -> TaskRef:
        """Add the tasks that search and vote for one batch. The last one returns `BatchVotes`."""
        found = self.search.nearest(graph, batch)
        if not self._may_have_extra_ties:
            return graph.add(self._counter.count, batch, found, None)
        open_ties = graph.add(_open_ties, batch, found, self._k)
        tied = self.search.on_all(graph, Shard.tied, open_ties, self._counter.collapses_duplicates)
        return graph.add(self._counter.count, batch, found, open_ties, *tied)


def _open_ties(batch: QueryBatch, found: NeighborLists, k: int) -> _OpenTies | None:
    """Return the queries whose tie for rank k may continue past their list, or None."""
    queries = np.flatnonzero(tie_may_continue(found.distances, k - 1))
    return (queries, batch.points[queries], found.distances[queries, -1]) if len(queries) else None


@dataclass(frozen=True)
class _VoteCounter:
    """The task that turns a batch's neighbour lists and tied rows into predictions."""

    summary: TargetSummary
    spec: VoteSpec
    collapses_duplicates: bool

    def count(
        self, batch: QueryBatch, found: NeighborLists, open_ties: _OpenTies | None, *parts: TiedRows
    ) -> BatchVotes:
        size, leave_one_out = len(batch.points), batch.own_targets is not None
        # Number the distinct training rows that this batch involves, and collect their targets.
        width = found.targets.shape[2]
        seen = [(found.rows.ravel(), found.targets.reshape(found.rows.size, width))]
        if batch.own_targets is not None:
            seen.append((batch.positions, batch.own_targets))
        if open_ties:
            tied = TiedRows(*map(np.concatenate, zip(*parts, strict=True)))
            seen.append((tied.members, tied.targets))
        rows, encoded = map(np.concatenate, zip(*seen, strict=True))
        known, firsts, numbers = np.unique(rows, return_index=True, return_inverse=True)

        queries = np.searchsorted(known, batch.positions) if leave_one_out else np.arange(size)
        listed = numbers[: found.rows.size].reshape(found.rows.shape)
        whole = Neighborhoods(queries, found.distances, listed, leave_one_out)
        group_of, lists = None, [whole]
        if open_ties:
            group_of, extra_ties = self._extra_ties(tied, known, open_ties[0])
            lists = [
                whole.part(np.delete(np.arange(size), open_ties[0])),
                whole.part(open_ties[0], extra_ties),
            ]
        all_targets = self.summary.decode(encoded[firsts], group_of)

        predictions = self._empty_predictions(batch, all_targets)
        has_no_votes = np.zeros(size, bool)
        for piece in (each for part in lists for each in knn.pieces_to_count(part, all_targets)):
            at = np.searchsorted(queries, piece.queries)
            results = knn.count_piece(all_targets, self.spec, piece)
            for out, (_, output, _, result) in zip(predictions, results, strict=True):
                knn.fill_with_overall_average(all_targets[output], piece, result)
                out.predictions[:, at] = result.predictions
                if out.probabilities is not None:
                    out.probabilities[:, at] = result.probabilities
                has_no_votes[at] |= result.has_no_votes.any(axis=0)
        first = batch.first + int(has_no_votes.argmax()) if has_no_votes.any() else None
        return BatchVotes(predictions, first)

    def _extra_ties(
        self, tied: TiedRows, known: Positions, queries: Positions
    ) -> tuple[Array | None, Ragged]:
        """Return each known row's group of duplicates, and the tied rows of `queries`.

        The tied rows are in the order in which a single index gives them.
        """
        entries, group_of = np.searchsorted(known, tied.representatives), None
        if self.collapses_duplicates:
            # Rows of different shards are duplicates if their coordinates have the same bits.
            representatives = np.unique(tied.representatives)
            bits = tied.values.view(f"V{tied.values.strides[0]}").ravel()
            _, firsts, same = np.unique(bits, return_index=True, return_inverse=True)
            first_duplicate = known.copy()
            first_duplicate[np.searchsorted(known, tied.members)] = representatives[firsts[same]][
                np.searchsorted(representatives, tied.representative_of)
            ]
            group_of = np.unique(first_duplicate, return_inverse=True)[1]
            entries = group_of[entries]
        once = np.unique(tied.query_ids * len(known) + entries, return_index=True)[1]
        order = once[np.lexsort((entries[once], tied.distances[once], tied.query_ids[once]))]
        offsets = offsets_of(np.bincount(tied.query_ids[order], minlength=queries[-1] + 1)[queries])
        return group_of, Ragged(offsets, tied.distances[order], entries[order])

    def _empty_predictions(
        self, batch: QueryBatch, all_targets: list[TrainingTargets]
    ) -> list[PredictionBatch]:
        shape = len(self.spec.ks or ()), len(batch.points)
        return [
            PredictionBatch(
                batch.positions,
                output,
                weighting,
                np.empty(shape, np.int32)
                if targets.targets is None
                else np.empty((*shape, targets.width - 1)),
                np.empty((*shape, targets.n_classes)) if self.spec.wants_probabilities else None,
            )
            for output, targets in enumerate(all_targets)
            for weighting in range(len(self.spec.weightings))
        ]
