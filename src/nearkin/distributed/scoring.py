"""Scores every k and weighting from one search, without bringing predictions to the client.

The common scores are weighted means of a term for each row, so a batch is reduced to three sums
where it is counted. Any other scorer needs all predictions at once, and gets them on one worker.
"""

from dataclasses import dataclass

import numpy as np
from dask.task_spec import TaskRef

from nearkin._typing import Floats
from nearkin.distributed.cluster import submit
from nearkin.distributed.data.blocks import Blocks
from nearkin.distributed.data.targets import ShardedTargets
from nearkin.distributed.search.index import ShardedIndex
from nearkin.distributed.search.queries import stream, warn_of_unanswered
from nearkin.distributed.search.voting import Outcome, VotePlan
from nearkin.distributed.task_graph import TaskGraph
from nearkin.model_selection.folds import refuse_weightless
from nearkin.model_selection.scorers import Scorer, ValidationData
from nearkin.model_selection.vectorized_scores import Scores, row_score
from nearkin.models.neighbors.voting.knn import VoteSpec


class ShardScorer:
    """Holds the true targets of a fold's test rows, on a worker."""

    def __init__(self, scorer: Scorer, electorate: ShardedTargets, *marks: Floats) -> None:
        self._scorer, self._electorate = scorer, electorate
        self._truth = electorate.voters(np.concatenate(marks))
        self._size = sum(each.nbytes for each in marks)
        refuse_weightless(self._truth[0].sample_weight)
        self._mean = row_score(scorer.scoring, self._truth)
        weights = self._mean and self._mean.weights
        self._weights = None if weights is None else weights / weights.max()

    def __sizeof__(self) -> int:
        return self._size

    def needs(self) -> tuple[bool, bool]:
        """Whether it needs all answers at once, and whether it needs probabilities."""
        return self._mean is None, (self._mean or self._scorer).wants_probabilities

    def sums(self, outcome: Outcome) -> tuple[Floats, int | None]:
        """Of w t, w² t and w² t², for the terms t and their weights w: (3, ks, weightings)."""
        assert self._mean is not None
        terms = np.stack([self._mean.terms(each) for each in outcome.answers], axis=1)
        weights = 1.0 if self._weights is None else self._weights[outcome.answers[0].queries]
        weighted = terms * weights
        sums = [(weighted * factor).sum(axis=2) for factor in (1.0, weights, weighted)]
        return np.array(sums), outcome.first_unanswered

    def from_sums(self, sums: Floats) -> Scores:
        assert self._mean is not None
        return self._mean.from_sums(sums[0], sums[1], sums[2], self._truth[0].n_rows)

    def from_answers(
        self, wants_errors: bool, *outcomes: Outcome
    ) -> tuple[Scores, list[int | None]]:
        truth, electorate = self._truth, self._electorate
        answers = [each for outcome in outcomes for each in outcome.answers]
        if truth[0].targets is None:
            y = electorate.spell([each.labels for each in truth if each.labels is not None])
        else:
            y = truth[0].targets.reshape(-1, *electorate.target_shape)
        judged = ValidationData(np.empty((len(y), 0)), y, truth[0].sample_weight)
        shape = len(answers[0].predictions), 1 + max(each.weighting for each in answers)
        scores = self._scorer.over(answers, shape, truth, judged, wants_errors)
        return scores, [outcome.first_unanswered for outcome in outcomes]


@dataclass(frozen=True)
class ShardTrial:
    """A fold's rows to judge on, which are None under leave-one-out, and their marks."""

    queries: Blocks | None
    marks: Blocks
    scorer: Scorer
    wants_errors: bool

    def scores(self, index: ShardedIndex, electorate: ShardedTargets, question: VoteSpec) -> Scores:
        client = index.client
        judge = submit(client, ShardScorer, self.scorer, electorate, *self.marks.futures)
        needs_all, wants_probabilities = submit(client, ShardScorer.needs, judge).result()
        question = question._replace(wants_probabilities=wants_probabilities)
        poll = VotePlan(index, electorate, question, leave_one_out=self.queries is None)

        def plan(graph: TaskGraph, batch: TaskRef) -> TaskRef:
            outcome = poll.outcome(graph, batch)
            return outcome if needs_all else graph.add(ShardScorer.sums, judge, outcome)

        batches = stream(poll.search, self.queries, plan)
        if needs_all:
            judging = submit(client, ShardScorer.from_answers, judge, self.wants_errors, *batches)
            scores, unanswered = judging.result()
        else:
            sums, unanswered = zip(*(each.result() for each in batches), strict=True)
            scores = submit(client, ShardScorer.from_sums, judge, sum(sums)).result()
        warn_of_unanswered(unanswered)
        return scores
