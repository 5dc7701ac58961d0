"""Scores a grid over shards, without bringing predictions to the client.

There is one search for each fold, scaling and metric. The common scores are weighted means of a
term for each row, so a batch is reduced to three sums on the worker that counted its votes. Any
other scorer needs all predictions at once, and gets them on one worker.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from nearkin._typing import Floats
from nearkin.distributed.cluster import submit
from nearkin.distributed.data.block_reader import BlockReader
from nearkin.distributed.data.blocks import Blocks
from nearkin.distributed.data.encoding import EncoderCache
from nearkin.distributed.data.targets import ShardedTargets, TargetSummary
from nearkin.distributed.search.index import ShardedIndex
from nearkin.distributed.search.queries import stream_batches, warn_of_no_votes
from nearkin.distributed.search.voting import BatchVotes, VotePlan
from nearkin.distributed.task_graph import TaskGraph
from nearkin.metrics import make_metric
from nearkin.model_selection.folds import check_test_weights
from nearkin.model_selection.knn_path import KnnPath
from nearkin.model_selection.metric_inputs import encoded_params
from nearkin.model_selection.scorers import Scorer, ValidationData
from nearkin.model_selection.vectorized_scores import Scores, vectorized_score


def score_fold(
    path: KnnPath,
    encoders: EncoderCache,
    targets: ShardedTargets,
    queries: Blocks | None,
    truth: Blocks,
) -> Scores:
    """Return each setting's score, for a model of the rows of `encoders` and their `targets`.

    `queries` are the test rows, or None for leave-one-out, and `truth` their encoded targets.
    """

    def score_metrics(scaling: Any) -> Iterator[Scores]:
        for name, metric in zip(path.grid.metric, path.metrics, strict=True):
            encoder = encoders.get(metric, scaling)
            params = encoded_params(name, path.metric_params, encoder)
            reader = BlockReader(encoder, make_metric(name, path.p, params))
            index = ShardedIndex(encoders.rows, reader, "auto", targets)
            yield _score_index(path, index, queries, truth)

    return path.score(score_metrics)


def _score_index(
    path: KnnPath, index: ShardedIndex, queries: Blocks | None, truth: Blocks
) -> Scores:
    """Return the scores of every k and weighting, from one search of `index`."""
    client, ks = index.client, path.grid.distinct_ks
    shape = len(ks), len(path.grid.weights)
    scorer = submit(client, _WorkerScorer, path.scorer, index.target_summary, shape, *truth.futures)
    needs_all, wants_probabilities = submit(client, _WorkerScorer.needs, scorer).result()
    spec = path.vote_spec(ks, wants_probabilities)
    plan = VotePlan(index, spec, leave_one_out=queries is None)

    def add_tasks(graph: TaskGraph, batch: TaskRef) -> TaskRef:
        votes = plan.add_tasks(graph, batch)
        return votes if needs_all else graph.add(_WorkerScorer.sums, scorer, votes)

    batches = stream_batches(plan.search, queries, add_tasks)
    if needs_all:
        scoring = submit(client, _WorkerScorer.from_votes, scorer, path.wants_errors, *batches)
        scores, without_votes = scoring.result()
    else:
        sums, without_votes = zip(*(each.result() for each in batches), strict=True)
        scores = submit(client, _WorkerScorer.from_sums, scorer, sum(sums)).result()
    warn_of_no_votes(without_votes)
    return scores


class _WorkerScorer:
    """Holds the true targets of a fold's test rows on a worker, and scores predictions of them."""

    def __init__(
        self, scorer: Scorer, summary: TargetSummary, shape: tuple[int, int], *encoded: Floats
    ) -> None:
        self._scorer, self._summary, self._shape = scorer, summary, shape
        self._truth = summary.decode(np.concatenate(encoded))
        self._size = sum(each.nbytes for each in encoded)
        check_test_weights(self._truth[0].sample_weight)
        self._mean = vectorized_score(scorer.scoring, self._truth)

    def __sizeof__(self) -> int:
        return self._size

    def needs(self) -> tuple[bool, bool]:
        """Return whether it needs all predictions at once, and whether it needs probabilities."""
        return self._mean is None, (self._mean or self._scorer).wants_probabilities

    def sums(self, votes: BatchVotes) -> tuple[Floats, int | None]:
        """Return a batch's `MeanScore.sums`, and its first query without votes."""
        assert self._mean is not None
        return self._mean.sums(votes.predictions, self._shape), votes.first_without_votes

    def from_sums(self, sums: Floats) -> Scores:
        assert self._mean is not None
        return self._mean.from_sums(sums)

    def from_votes(
        self, wants_errors: bool, *batches: BatchVotes
    ) -> tuple[Scores, list[int | None]]:
        """Return the scores of all batches together, and each one's first query without votes."""
        truth, summary = self._truth, self._summary
        if truth[0].targets is None:
            y = summary.decode_labels([each.labels for each in truth if each.labels is not None])
        else:
            y = truth[0].targets.reshape(-1, *summary.target_shape)
        data = ValidationData(np.empty((len(y), 0)), y, truth[0].sample_weight)
        predictions = (each for batch in batches for each in batch.predictions)
        scores = self._scorer.score_batches(predictions, self._shape, truth, data, wants_errors)
        return scores, [batch.first_without_votes for batch in batches]
