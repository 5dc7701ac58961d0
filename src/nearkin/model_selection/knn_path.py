"""Scores a whole grid, with one search for each fold, scaling and metric.

The k nearest rows are the first of the K nearest, so a search for the largest k answers for all the
smaller ones, under every weighting.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin._jit.threads import chunk_slices, run, thread_count
from nearkin._typing import Floats
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.points import Points
from nearkin.model_selection.folds import Fold, refuse_weightless
from nearkin.model_selection.grid import Grid
from nearkin.model_selection.metric_inputs import Data, Split, new_encoder, resolve_scaling, split
from nearkin.model_selection.scorers import Scorer, ValidationData
from nearkin.model_selection.vectorized_scores import Scores, row_score
from nearkin.models.neighbors.voting.knn import PredictionBatch, VoteSpec, predict_batches
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.preprocessing import Table
from nearkin.preprocessing.categories import MAX_CATEGORIES
from nearkin.preprocessing.extremes import already_checked
from nearkin.search import Searcher

# A scorer that needs all predictions at once gets as many settings a search as fit in this.
_ANSWER_BYTES = 1 << 28
# Each fold holds copies of the table, so only those of a small one are scored side by side.
_SMALL_TABLE = 1 << 20  # values, once encoded


@dataclass(frozen=True)
class _Trial:
    """A fold's training rows, indexed, and its rows to judge on."""

    searcher: Searcher
    voters: list[TrainingTargets]
    queries: Points | None
    truth: list[TrainingTargets]
    judged: ValidationData


@dataclass(frozen=True)
class KnnPath:
    """All that the folds of one tuning run have in common."""

    table: Data
    data: ValidationData
    voters: list[TrainingTargets]
    grid: Grid
    metrics: list[Metric]  # the grid's, unfitted
    scorer: Scorer
    share_ties: bool
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None

    def score_folds(self, folds: list[Fold], wants_errors: bool) -> list[Scores]:
        """Encoding and indexing a small table cannot be shared out, so threads take whole folds.

        The folds that would not keep every thread busy come last, one at a time.
        """
        threads, dealt = thread_count(self.n_jobs), 0
        if self._is_small() and self._runs_only_our_code():
            dealt = len(folds) - len(folds) % threads
        scores = run(lambda fold: self.score(fold, wants_errors), folds[:dealt], threads)
        return scores + [self.score(fold, wants_errors) for fold in folds[dealt:]]

    def _is_small(self) -> bool:
        """A geodesic's unlabeled rows are read and encoded in each fold, and may be any number."""
        if not isinstance(self.table, Table) or "unlabeled" in (self.metric_params or {}):
            return False
        slots = sum(min(len(each.texts), MAX_CATEGORIES) for each in self.table.labels.values())
        return len(self.table) * (self.table.shape[1] + slots) <= _SMALL_TABLE

    def _runs_only_our_code(self) -> bool:
        """A user's distance, weights or scorer need not be safe under threads."""
        return (
            all(metric.is_thread_safe for metric in self.metrics)
            and not any(map(callable, self.grid.weights))
            and row_score(self.scorer.scoring, self.voters) is not None
        )

    @already_checked()
    def score(self, fold: Fold | None, wants_errors: bool) -> Scores:
        """Each setting's score in the order of `Grid.settings`; a fold of None is leave-one-out."""
        given = split(self.table, fold, self.metrics[0].input_kind is InputKind.DISTANCES)
        if fold is None:
            voters, judged, truth = self.voters, self.data, self.voters
        else:
            judged = self.data.among(fold.test)
            voters, truth = ([each.among(rows) for each in self.voters] for rows in fold)
        refuse_weightless(judged.sample_weight)

        results, weights = np.empty((2, *self.grid.shape)), voters[0].sample_weight
        for scaling_at, scaling in enumerate(self.grid.scaling):
            inputs = self._inputs(given, scaling, weights)
            for metric_at, (rows, queries, metric) in enumerate(inputs):
                searcher = Searcher(
                    rows, metric, n_jobs=self.n_jobs, copy=False, sample_weight=weights
                )
                grouped = [replace(each, group_of=searcher.group_of) for each in voters]
                trial = _Trial(searcher, grouped, queries, truth, judged)
                results[:, metric_at, :, scaling_at] = self._score_ks(trial, wants_errors)
        return Scores(*results.reshape(2, -1))

    def _inputs(
        self, given: Split, scaling: Any, weights: Floats | None
    ) -> Iterator[tuple[Points, Points | None, Metric]]:
        """Each distance with its rows and queries. Those that want one encoding share it."""
        encoded: dict[Any, Split] = {}
        for name, metric in zip(self.grid.metric, self.metrics, strict=True):
            encoder = new_encoder(self.table, metric, resolve_scaling(scaling, metric, self.table))
            key = encoder and (encoder.scaling, encoder.keep_gaps)
            if key not in encoded:
                encoded[key] = given.encoded(encoder, weights)
            yield encoded[key].for_metric(name, self.p, self.metric_params)

    def _score_ks(self, trial: _Trial, wants_errors: bool) -> Floats:
        """Values and errors, (2, ks, weightings), with the ks in the user's order."""
        counted = sorted({k for k in self.grid.n_neighbors if isinstance(k, int)})
        by_k: dict[int | str, Floats] = {}
        if counted:
            for ks, scores in self._score_runs(trial, counted, wants_errors):
                by_k.update(zip(ks, np.stack(scores, axis=1), strict=True))
        if "all" in self.grid.n_neighbors:
            ((_, scores),) = self._score_runs(trial, None, wants_errors)
            by_k["all"] = np.concatenate(scores)
        return np.stack([by_k[k] for k in self.grid.n_neighbors], axis=1)

    def _score_runs(
        self, trial: _Trial, ks: list[int] | None, wants_errors: bool
    ) -> Iterator[tuple[Any, Scores]]:
        """Runs of `ks` with their scores, a search for each."""
        n_ks, n_weightings = 1 if ks is None else len(ks), len(self.grid.weights)
        fast = row_score(self.scorer.scoring, trial.truth)
        if fast is not None:
            batches = self._ask(trial, ks, fast.wants_probabilities)
            yield ks, fast.over(batches, (n_ks, n_weightings), trial.truth[0].n_rows)
            return
        bytes_per_k = n_weightings * self.scorer.bytes_per_setting(trial.truth)
        for span in chunk_slices(n_ks, _ANSWER_BYTES // bytes_per_k):
            some, shape = None if ks is None else ks[span], (span.stop - span.start, n_weightings)
            batches = self._ask(trial, some, self.scorer.wants_probabilities)
            yield some, self.scorer.over(batches, shape, trial.truth, trial.judged, wants_errors)

    def _ask(
        self, trial: _Trial, ks: list[int] | None, probabilities: bool
    ) -> Iterator[PredictionBatch]:
        question = VoteSpec(ks, self.grid.weights, self.share_ties, probabilities)
        return predict_batches(trial.searcher, trial.voters, trial.queries, question, self.n_jobs)
