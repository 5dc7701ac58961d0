"""Counts the votes of merged lists, by the steps and in the order of `models.voting`.

The rows that a batch has met are numbered anew, in their own order, and become `TrainingTargets`.
Where a shared tie outruns a list, every shard is asked once more, for the rest of the tie.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from dask.task_spec import TaskRef

from nearkin._typing import Array, Floats, Positions
from nearkin.distributed.data.targets import ShardedTargets
from nearkin.distributed.search.index import ShardedIndex
from nearkin.distributed.search.shards import Nearest, QueryBatch, Shard, Tied
from nearkin.distributed.task_graph import TaskGraph
from nearkin.metrics.points import Points
from nearkin.models.neighbors.voting import knn
from nearkin.models.neighbors.voting.accumulate import TieRule
from nearkin.models.neighbors.voting.knn import PredictionBatch, VoteSpec
from nearkin.models.neighbors.voting.neighborhoods import Neighborhoods
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.models.neighbors.voting.weights import is_kernel
from nearkin.search import TIE_TOLERANCE, Ragged
from nearkin.search.ragged import offsets_of

_OpenTies = tuple[Positions, Points, Floats]  # some queries of a batch, and their last distances


class Outcome(NamedTuple):
    answers: list[PredictionBatch]  # for each vote and weighting, of the whole batch
    first_unanswered: int | None  # the first query for which nobody voted


class VotePlan:
    """Lays out the tasks that answer a question, a batch of queries at a time."""

    def __init__(
        self,
        index: ShardedIndex,
        electorate: ShardedTargets,
        question: VoteSpec,
        leave_one_out: bool,
    ) -> None:
        assert question.ks is not None
        self._k, available = question.ks[-1], index.n_rows - leave_one_out
        looks_beyond = question.share_ties or any(map(is_kernel, question.weightings))
        places = min(self._k + looks_beyond, available)
        numbers = sum(
            2 + vote.n_classes * question.wants_probabilities for vote in electorate.votes
        )
        answer_size = len(question.ks) * len(question.weightings) * numbers // 4
        self.search = index.search(places, leave_one_out, answer_size)
        self._has_tails = question.share_ties and places < available
        self._counter = _Counter(electorate, question, self._has_tails and index.collapses)

    def outcome(self, graph: TaskGraph, batch: TaskRef) -> TaskRef:
        found = self.search.nearest(graph, batch)
        if not self._has_tails:
            return graph.add(self._counter.count, batch, found, None)
        open_ties = graph.add(_open_ties, batch, found, self._k)
        tied = self.search.on_all(graph, Shard.tied, open_ties, self._counter.collapses)
        return graph.add(self._counter.count, batch, found, open_ties, *tied)


def _open_ties(batch: QueryBatch, found: Nearest, k: int) -> _OpenTies | None:
    last = found.distances[:, -1]
    may_go_on = (last * (1 - 2 * TIE_TOLERANCE) <= found.distances[:, k - 1]) & (last < np.inf)
    queries = np.flatnonzero(may_go_on)
    return (queries, batch.points[queries], last[queries]) if len(queries) else None


@dataclass(frozen=True)
class _Counter:
    electorate: ShardedTargets
    question: VoteSpec
    collapses: bool

    def count(
        self, batch: QueryBatch, found: Nearest, open_ties: _OpenTies | None, *parts: Tied
    ) -> Outcome:
        size, leave_one_out = len(batch.points), batch.own_marks is not None
        met = [(found.rows.ravel(), found.marks.reshape(found.rows.size, found.marks.shape[2]))]
        if batch.own_marks is not None:
            met.append((batch.positions, batch.own_marks))
        if open_ties:
            tied = Tied(*map(np.concatenate, zip(*parts, strict=True)))
            met.append((tied.members, tied.marks))
        rows, marks = map(np.concatenate, zip(*met, strict=True))
        known, firsts, numbers = np.unique(rows, return_index=True, return_inverse=True)

        queries = np.searchsorted(known, batch.positions) if leave_one_out else np.arange(size)
        listed = numbers[: found.rows.size].reshape(found.rows.shape)
        whole = Neighborhoods(queries, found.distances, listed, leave_one_out)
        group_of, lists = None, [whole]
        if open_ties:
            group_of, tail = self._tail(tied, known, open_ties[0])
            lists = [
                whole.part(np.delete(np.arange(size), open_ties[0])),
                whole.part(open_ties[0], tail),
            ]
        all_voters = self.electorate.voters(marks[firsts], group_of)

        answers, is_unanswered = self._blank(batch, all_voters), np.zeros(size, bool)
        for piece in (each for part in lists for each in knn.pieces_to_count(part, all_voters)):
            at = np.searchsorted(queries, piece.queries)
            for answer, counted in zip(answers, self._count(piece, all_voters), strict=True):
                answer.predictions[:, at] = counted.predictions
                if answer.probabilities is not None:
                    answer.probabilities[:, at] = counted.probabilities
                is_unanswered[at] |= counted.has_no_votes.any(axis=0)
        first = batch.first + int(is_unanswered.argmax()) if is_unanswered.any() else None
        return Outcome(answers, first)

    def _tail(
        self, tied: Tied, known: Positions, queries: Positions
    ) -> tuple[Array | None, Ragged]:
        """The groups of the known rows, and the tail in the order that one index gives it."""
        entries, group_of = np.searchsorted(known, tied.leaders), None
        if self.collapses:
            leaders = np.unique(tied.leaders)
            bits = tied.values.view(f"V{tied.values.strides[0]}").ravel()
            _, firsts, same = np.unique(bits, return_index=True, return_inverse=True)
            first_copy = known.copy()
            first_copy[np.searchsorted(known, tied.members)] = leaders[firsts[same]][
                np.searchsorted(leaders, tied.leader_of)
            ]
            group_of = np.unique(first_copy, return_inverse=True)[1]
            entries = group_of[entries]
        once = np.unique(tied.owners * len(known) + entries, return_index=True)[1]
        order = once[np.lexsort((entries[once], tied.distances[once], tied.owners[once]))]
        offsets = offsets_of(np.bincount(tied.owners[order], minlength=queries[-1] + 1)[queries])
        return group_of, Ragged(offsets, tied.distances[order], entries[order])

    def _blank(self, batch: QueryBatch, all_voters: list[TrainingTargets]) -> list[PredictionBatch]:
        shape = len(self.question.ks or ()), len(batch.points)
        return [
            PredictionBatch(
                batch.positions,
                output,
                weighting,
                np.empty(shape, np.int32)
                if voters.targets is None
                else np.empty((*shape, voters.width - 1)),
                np.empty((*shape, voters.n_classes)) if self.question.wants_probabilities else None,
            )
            for output, voters in enumerate(all_voters)
            for weighting in range(len(self.question.weightings))
        ]

    def _count(
        self, found: Neighborhoods, all_voters: list[TrainingTargets]
    ) -> Iterator[knn.VoteResult]:
        ks, weightings, shares_ties, wants_shares = self.question
        steps, rule = np.array(ks, np.int64), TieRule(shares_ties, shares_ties)
        for voters in all_voters:
            ballots, has_vote = voters.ballots(found)
            for weighting in weightings:
                runs = knn.weigh(weighting, found, has_vote, steps, rule)
                counted = knn.count_ballots(voters, ballots, runs, steps, rule, wants_shares)
                knn.answer_from_all_rows(voters, found, counted)
                yield counted
