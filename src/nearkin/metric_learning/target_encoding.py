"""Target encoding: each category is replaced by the mean target of its rows.

The means are shrunk towards the overall mean, the more so the fewer rows a category has. They are
cross-fitted: a training row gets the mean of the rows in other folds, since its own target would
otherwise leak into its coordinates.
"""

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.training_set import TrainingSet
from nearkin.preprocessing.columns import code_indices
from nearkin.preprocessing.vectors import mean_and_spread

MAX_TARGET_MEANS = 8  # for one column: a mean for each of the commonest classes
_N_FOLDS = 10


def assign_folds(training: TrainingSet, n_folds: int, random: np.random.RandomState) -> Positions:
    """Return a random fold for each row, which the rows of a group share."""
    groups = np.arange(len(training.y)) if training.groups is None else training.groups
    return (random.permutation(groups.max() + 1) % n_folds)[groups]


def prediction_unit(predictions: Floats, targets: Floats) -> float:
    """Return the divisor that gives cross-fitted predictions a spread of 1 or less.

    Those that explain little of the target are not scaled up, since they are mostly noise.
    """
    return max(mean_and_spread(predictions)[1], mean_and_spread(targets)[1] / 4) or 1.0


def fit_target_means(
    training: TrainingSet, column: int, random: np.random.RandomState
) -> tuple[Floats, Floats]:
    """Return the centred mean targets of each category, and the cross-fitted ones of each row."""
    weights = training.weights / training.weights.mean()
    commonest = np.argsort(-training.targets.sum(axis=0), kind="stable")
    targets = training.targets[:, commonest[: 1 if len(commonest) == 2 else MAX_TARGET_MEANS]]
    targets = targets - np.average(targets, axis=0, weights=weights)
    n_means = len(training.table.labels[column].texts) + 1
    indices = code_indices(training.table.values[:, column]) % n_means

    def sizes_and_totals(weights: Floats) -> tuple[Array, Floats]:
        totals = [np.bincount(indices, weights * output, n_means) for output in targets.T]
        return np.bincount(indices, weights, n_means), np.column_stack(totals)

    smoothing = _smoothing(*sizes_and_totals(weights), weights @ targets**2)

    def means(weights: Floats) -> Floats:
        sizes, totals = sizes_and_totals(weights)
        totals[-1] = 0  # a missing or unseen value gets the overall mean
        return totals / (sizes + smoothing)[:, None]

    fold_of = assign_folds(training, _N_FOLDS, random)
    out_of_fold = np.empty(targets.shape)
    for fold in range(_N_FOLDS):
        out_of_fold[fold_of == fold] = means(weights * (fold_of != fold))[indices[fold_of == fold]]
    unit = prediction_unit(out_of_fold, targets)
    return means(weights) / unit, out_of_fold / unit


def _smoothing(sizes: Floats, totals: Floats, squares: Floats) -> float:
    """Return the number of rows at which a category's mean is shrunk by half.

    This is the empirical Bayes choice: the variance within categories over that between them.
    """
    is_seen = sizes > 0
    n_rows, n_categories = sizes.sum(), is_seen.sum()
    explained = (np.square(totals[is_seen]).sum(axis=1) / sizes[is_seen]).sum()
    within = (squares.sum() - explained) / max(1, n_rows - n_categories)
    between = (explained - within * n_categories) / n_rows
    return float(np.clip(within / between, 0.5, 100)) if between > 0 else 100.0
