"""Cross-fitting: each member's scores for rows that were held out from every step of its fit.

The feature transform, the metrics and the members are all fitted anew in each fold.
"""

import time
import warnings
from typing import NamedTuple

import numpy as np

from nearkin._exceptions import NearkinWarning
from nearkin._typing import Floats
from nearkin.auto.members import MEMBER_SPECS, REFERENCE_METRIC, FitContext, MetricSpec
from nearkin.metric_learning.feature_transform import fit_feature_transform
from nearkin.metric_learning.learned_metric import LearnedMetric
from nearkin.metric_learning.loss import LeaveOneOutLoss
from nearkin.metric_learning.optimize import learn_metric, sample_rows
from nearkin.model_selection import progress
from nearkin.model_selection.folds import Fold
from nearkin.model_selection.metric_inputs import errors_in_table_cells

_REFIT_COST = 1.0  # the final fit's time over a fold's: it has more rows, but learns no metric


class OutOfFoldScores(NamedTuple):
    """The result of cross-fitting."""

    folds: list[Fold]  # those that were run
    scores: dict[str, Floats]  # by member: (the folds' test rows in turn, outputs)
    metrics: dict[MetricSpec, LearnedMetric]  # the mean over the folds


def cross_fit(
    context: FitContext, names: list[str], skip_slow: bool, folds: list[Fold], deadline: float
) -> OutOfFoldScores:
    """Fit the named members in each fold, and return their scores for its test rows.

    With `skip_slow`, members that are too slow for this table are left out. To meet the deadline,
    folds and members are dropped too, but at least one fold and one member always run.
    """
    results: list[OutOfFoldScores] = []
    for fold in folds:
        start = time.monotonic()
        # The first fold leaves time for the final fit. Later ones begin only if they can finish.
        fold_deadline = np.inf if results else start + (deadline - start) / (1 + _REFIT_COST)
        with warnings.catch_warnings(), progress.step(len(results), len(folds) + 1):
            warnings.simplefilter("ignore", NearkinWarning)  # the final fit gives those that matter
            results.append(_fit_fold(context, names, skip_slow, fold, fold_deadline))
        names, skip_slow = list(results[0].scores), False  # every fold must fit the same members
        if (now := time.monotonic()) + (now - start) * (1 + _REFIT_COST) > deadline:
            break
    folds = folds[: len(results)]
    return OutOfFoldScores(
        folds,
        {name: np.concatenate([result.scores[name] for result in results]) for name in names},
        {spec: _mean([r.metrics[spec] for r in results], folds) for spec in results[0].metrics},
    )


def _fit_fold(
    context: FitContext, names: list[str], skip_slow: bool, fold: Fold, deadline: float
) -> OutOfFoldScores:
    test_table, random = context.training.table.take(fold.test), np.random.RandomState(context.seed)
    context = context._replace(training=context.training.take(fold.train))
    metric_training = context.training.for_metric_learning()
    transform, rows = fit_feature_transform(metric_training, random)
    with errors_in_table_cells(test_table.names, fold.test):
        queries = transform.apply(test_table)
    sample = sample_rows(len(rows), random)

    def learn(spec: MetricSpec) -> LearnedMetric:
        loss = LeaveOneOutLoss(transform, rows, metric_training, sample, spec.power)
        return learn_metric(loss, spec.is_isotropic, spec.is_for_knn, deadline=deadline)

    metrics = {REFERENCE_METRIC: learn(REFERENCE_METRIC)}
    scores: dict[str, Floats] = {}
    for index, name in enumerate(names):
        member_class, spec, _ = MEMBER_SPECS[name]
        if scores and time.monotonic() > deadline:
            break
        if skip_slow and not member_class.is_affordable(rows, context.training):
            continue
        with progress.step(index, len(names)):
            if spec not in metrics:
                metrics[spec] = learn(spec)
            member = member_class(metrics[spec], transform.sources).fit(rows, context)
        scores[name] = member.scores(queries)
    return OutOfFoldScores([fold], scores, metrics)


def _mean(metrics: list[LearnedMetric], folds: list[Fold]) -> LearnedMetric:
    """Average the folds' metrics. That is free, and steadier than learning one on all rows."""
    sizes = [len(fold.train) for fold in folds]
    weights = np.average([metric.weights for metric in metrics], axis=0, weights=sizes)
    log_alpha = np.average(np.log([metric.alpha for metric in metrics]), weights=sizes)
    return LearnedMetric(weights, float(np.exp(log_alpha)), metrics[0].power)
