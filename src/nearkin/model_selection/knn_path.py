"""Scores a whole grid, with one search for each fold, scaling and metric.

The k nearest rows come first in any longer list of nearest rows. So one search for the largest k
gives the predictions for all smaller ones, under every weighting.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin._jit.threads import chunk_slices, run, thread_count
from nearkin._typing import Floats
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.points import Points
from nearkin.model_selection.folds import Fold, check_test_weights
from nearkin.model_selection.grid import Grid
from nearkin.model_selection.metric_inputs import Data, Split, new_encoder, resolve_scaling
from nearkin.model_selection.scorers import Scorer, ValidationData
from nearkin.model_selection.vectorized_scores import Scores, vectorized_score
from nearkin.models.neighbors.voting.knn import PredictionBatch, VoteSpec, predict_batches
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.preprocessing import Table
from nearkin.preprocessing.categories import MAX_CATEGORIES
from nearkin.preprocessing.extreme_warnings import already_checked
from nearkin.search import Searcher

# A scorer that needs all predictions at once gets as many settings per search as fit in this.
_PREDICTION_BYTES = 1 << 28
# Each fold holds copies of the table, so folds run in parallel only if it is at most this large.
_SMALL_TABLE = 1 << 20  # values, once encoded


@dataclass(frozen=True)
class KnnPath:
    """The settings of one tuning run, and how to score them, on one machine or on a cluster."""

    grid: Grid
    settings: list[dict[str, Any]]  # every combination, in the order of `cv_results_`
    metrics: list[Metric]  # the grid's distances, unfitted
    scorer: Scorer
    share_ties: bool
    p: float
    metric_params: dict[str, Any] | None
    pooled_rows: int | None  # the number of rows under leave-one-out, and None otherwise
    wants_errors: bool  # whether standard errors must be estimated within a fold

    def score(self, score_metrics: Callable[[Any], Iterable[Any]]) -> Scores:
        """Return one fold's scores, in the order of `settings`.

        `score_metrics` takes a scaling, and yields the values and errors of each metric in turn,
        of shape (2, ks, weightings). The ks are `Grid.distinct_ks`, and then "all" if it is tried.
        """
        ks = [*self.grid.distinct_ks, "all"]
        k_positions = [ks.index(k) for k in self.grid.n_neighbors]
        by_scaling = [np.stack(list(score_metrics(each)), axis=1) for each in self.grid.scaling]
        return Scores(*np.stack(by_scaling, axis=3)[:, :, k_positions].reshape(2, -1))

    def vote_spec(self, ks: list[int] | None, wants_probabilities: bool) -> VoteSpec:
        """Return the request for predictions at these ks, under every weighting of the grid."""
        return VoteSpec(ks, self.grid.weights, self.share_ties, wants_probabilities)


@dataclass(frozen=True)
class _IndexedFold:
    """A fold's training rows, indexed under one distance, and its test rows."""

    searcher: Searcher
    train_targets: list[TrainingTargets]
    queries: Points | None  # None under leave-one-out
    test_targets: list[TrainingTargets]
    test_data: ValidationData


@dataclass(frozen=True)
class FoldScorer:
    """Scores a `KnnPath` on folds of a table that is in memory."""

    path: KnnPath
    table: Data
    data: ValidationData
    targets: list[TrainingTargets]
    n_jobs: int | None

    def score_folds(self, folds: list[Fold] | None) -> list[Scores]:
        """Return the scores of each fold. None is leave-one-out, which counts as one fold.

        Encoding and indexing a small table use one thread, so each thread takes whole folds. The
        folds that are left over, and would not keep every thread busy, run last, one at a time.
        """
        if folds is None:
            return [self._score_fold(None)]
        threads, n_parallel = thread_count(self.n_jobs), 0
        if self._is_small() and self._is_thread_safe():
            n_parallel = len(folds) - len(folds) % threads
        scores = run(self._score_fold, folds[:n_parallel], threads)
        return scores + [self._score_fold(fold) for fold in folds[n_parallel:]]

    def _is_small(self) -> bool:
        # The unlabeled rows of "geodesic" are encoded in each fold too, and may be any number.
        if not isinstance(self.table, Table) or "unlabeled" in (self.path.metric_params or {}):
            return False
        one_hot = sum(min(len(each.texts), MAX_CATEGORIES) for each in self.table.labels.values())
        return len(self.table) * (self.table.shape[1] + one_hot) <= _SMALL_TABLE

    def _is_thread_safe(self) -> bool:
        """Return whether folds can run in parallel. A user's function need not be thread-safe."""
        return (
            all(metric.is_thread_safe for metric in self.path.metrics)
            and not any(map(callable, self.path.grid.weights))
            and vectorized_score(self.path.scorer.scoring, self.targets) is not None
        )

    @already_checked()
    def _score_fold(self, fold: Fold | None) -> Scores:
        path = self.path
        raw = Split.of(self.table, fold, path.metrics[0].input_kind is InputKind.DISTANCES)
        train, test, test_data = self.targets, self.targets, self.data
        if fold is not None:
            train, test = ([each.take(rows) for each in self.targets] for rows in fold)
            test_data = self.data.take(fold.test)
        check_test_weights(test_data.sample_weight)
        weights = train[0].sample_weight

        def score_metrics(scaling: Any) -> Iterator[Floats]:
            for rows, queries, metric in self._inputs(raw, scaling, weights):
                searcher = Searcher(
                    rows, metric, n_jobs=self.n_jobs, copy=False, sample_weight=weights
                )
                grouped = [replace(each, group_of=searcher.group_of) for each in train]
                indexed = _IndexedFold(searcher, grouped, queries, test, test_data)
                parts = self._score_ks(indexed, ks) if (ks := path.grid.distinct_ks) else []
                if "all" in path.grid.n_neighbors:
                    parts += self._score_ks(indexed, None)
                yield np.concatenate(parts, axis=1)

        return path.score(score_metrics)

    def _inputs(
        self, raw: Split, scaling: Any, weights: Floats | None
    ) -> Iterator[tuple[Points, Points | None, Metric]]:
        """Yield the rows, queries and distance for each metric, encoding them once if possible."""
        encoded: dict[Any, Split] = {}
        for name, metric in zip(self.path.grid.metric, self.path.metrics, strict=True):
            encoder = new_encoder(self.table, metric, resolve_scaling(scaling, metric, self.table))
            key = encoder and (encoder.scaling, encoder.keep_gaps)
            if key not in encoded:
                encoded[key] = raw.encoded(encoder, weights)
            yield encoded[key].for_metric(name, self.path.p, self.path.metric_params)

    def _score_ks(self, fold: _IndexedFold, ks: list[int] | None) -> list[Scores]:
        """Return the scores of `ks`, in one part for each search. None lets all rows vote."""
        scorer, truth = self.path.scorer, fold.test_targets
        n_ks, n_weightings = 1 if ks is None else len(ks), len(self.path.grid.weights)

        def predict(span: slice, wants_probabilities: bool) -> Iterator[PredictionBatch]:
            spec = self.path.vote_spec(ks and ks[span], wants_probabilities)
            return predict_batches(
                fold.searcher, fold.train_targets, fold.queries, spec, self.n_jobs
            )

        if fast := vectorized_score(scorer.scoring, truth):
            batches = predict(slice(None), fast.wants_probabilities)
            return [fast.from_sums(fast.sums(batches, (n_ks, n_weightings)))]
        bytes_per_k = n_weightings * scorer.bytes_per_setting(truth)
        return [
            scorer.score_batches(
                predict(span, scorer.wants_probabilities),
                (span.stop - span.start, n_weightings),
                truth,
                fold.test_data,
                self.path.wants_errors,
            )
            for span in chunk_slices(n_ks, _PREDICTION_BYTES // bytes_per_k)
        ]
