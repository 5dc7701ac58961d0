"""Cross-fitting: each member's scores for rows that were held out from every step of its fit.

The feature transform and the metrics are learned anew in each *round*, without its held-out rows.
A round is usually one fold. But for kernel ridge regression on a small table, one Cholesky factor
predicts each held-out row from all other rows, held out or not. Shuffled folds are then merged into
two rounds, and only the learning is limited to about half of the rows.
"""

import time
import warnings
from typing import NamedTuple

import numpy as np

from nearkin._exceptions import NearkinWarning
from nearkin._typing import Floats
from nearkin.auto.budget import share_of_time
from nearkin.auto.learning import are_all_scaled, for_each_member, learn
from nearkin.auto.members import MEMBER_SPECS, FitContext, MetricSpec
from nearkin.auto.members.specs import reference_metric
from nearkin.auto.ridge.network import left_out_predictions
from nearkin.auto.ridge.solvers import MAX_DIRECT_ROWS
from nearkin.metric_learning.learned_metric import LearnedMetric
from nearkin.metric_learning.scales.kernel import ScaledKernel
from nearkin.model_selection import progress
from nearkin.model_selection.folds import Fold, held_out_rows
from nearkin.model_selection.metric_inputs import errors_in_table_cells

_EFFORT = 0.5  # of a round's learning, beside the final fit's: it only has to rank and calibrate
_SHARE_OF_TIME = 0.45
_MAX_HELD_OUT_SHARE = 0.62  # of the rows, in one round: three folds of five


class OutOfFoldScores(NamedTuple):
    """The result of cross-fitting."""

    folds: list[Fold]  # those that were run
    scores: dict[str, Floats]  # by member: (the folds' test rows in turn, outputs)
    metrics: dict[MetricSpec, LearnedMetric]  # the mean over the folds, of those without scales
    n_rounds: int = 1  # that were planned; the final fit is the next step of the progress


def cross_fit(
    context: FitContext, names: list[str], folds: list[Fold], are_shuffled: bool, deadline: float
) -> OutOfFoldScores:
    """Fit the named members in each round, and return their scores for its held-out rows.

    To meet the deadline, rounds and members are dropped, but one of each always runs.
    """
    deadline, n_rows = share_of_time(deadline, _SHARE_OF_TIME), len(context.training.y)
    if time.monotonic() > deadline:
        folds, names = folds[:1], names[:1]
    leaves_one_out = are_shuffled and are_all_scaled(names) and n_rows <= MAX_DIRECT_ROWS
    rounds = _merged(folds, n_rows) if leaves_one_out else [[fold] for fold in folds]
    results: list[OutOfFoldScores] = []
    for number, own_folds in enumerate(rounds):
        start = time.monotonic()
        # Two rounds share the time. More than that run only while there is time to spare.
        own_deadline = share_of_time(deadline, 1 / min(2, len(rounds) - number))
        with warnings.catch_warnings(), progress.step(number, len(rounds) + 1):
            warnings.simplefilter("ignore", NearkinWarning)  # the final fit gives those that matter
            results.append(_fit_round(context, names, own_folds, leaves_one_out, own_deadline))
        if (now := time.monotonic()) + (now - start) / 2 > deadline:
            break
    folds = [fold for result in results for fold in result.folds]
    return OutOfFoldScores(
        folds,
        {name: np.concatenate([result.scores[name] for result in results]) for name in names},
        {spec: _mean([r.metrics[spec] for r in results], folds) for spec in results[0].metrics},
        len(rounds),
    )


def _merged(folds: list[Fold], n_rows: int) -> list[list[Fold]]:
    rounds = [[folds[0]]]
    for fold in folds[1:]:
        if len(held_out_rows([*rounds[-1], fold])) > _MAX_HELD_OUT_SHARE * n_rows:
            rounds.append([])
        rounds[-1].append(fold)
    return rounds


def _fit_round(
    context: FitContext, names: list[str], folds: list[Fold], leaves_one_out: bool, deadline: float
) -> OutOfFoldScores:
    test = held_out_rows(folds)
    train, test_table = folds[0].train, context.training.table.take(test)
    train = train[~np.isin(train, test)]
    own_context = context._replace(training=context.training.take(train))
    specs = [reference_metric(names), *(MEMBER_SPECS[name].metric for name in names)]
    learned = learn(own_context, specs, _EFFORT, share_of_time(deadline, 0.5))
    with errors_in_table_cells(test_table.names, test):
        queries = learned.transform.apply(test_table)

    def scores(name: str) -> Floats:
        kernel = learned.metrics[MEMBER_SPECS[name].metric]
        if not (leaves_one_out and isinstance(kernel, ScaledKernel)):
            return learned.fit_member(name, own_context).scores(queries)
        everything = context.training.take(np.r_[train, test])
        coordinates = np.vstack([learned.coordinates, queries])
        return left_out_predictions(kernel, coordinates, everything, len(test))

    plain = {spec: learned.column_weights(spec) for spec in specs if not spec.is_scaled}
    return OutOfFoldScores(folds, for_each_member(scores, names, own_context), plain)


def _mean(metrics: list[LearnedMetric], folds: list[Fold]) -> LearnedMetric:
    """Average the folds' metrics. That is free, and steadier than learning one on all rows."""
    sizes = [len(fold.train) for fold in folds]
    weights = np.average([metric.weights for metric in metrics], axis=0, weights=sizes)
    log_alpha = np.average(np.log([metric.alpha for metric in metrics]), weights=sizes)
    return LearnedMetric(weights, float(np.exp(log_alpha)), metrics[0].power)
