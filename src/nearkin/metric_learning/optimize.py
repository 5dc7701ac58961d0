"""Minimises the leave-one-out loss over the column weights, and selects columns by that loss."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize

from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.learned_metric import LearnedMetric
from nearkin.metric_learning.loss import LeaveOneOutLoss

LossOnRows = Callable[[Positions], LeaveOneOutLoss]

# There are few weights to learn, so a sample of a large table does nearly as well as all of it.
_MIN_SAMPLE_SIZE, _SAMPLE_SHARE, _MAX_SAMPLE_SIZE = 1200, 0.1, 4800
_MAX_ITERATIONS = 20
_SHRINKAGE = {1: 4.0, 2: 2.0}  # by power: the penalty on unequal log weights, worth so many rows
_INITIAL_WEIGHT_SUM = {1: 0.5, 2: 0.2}  # by power
_INITIAL_ALPHA = 0.1
_LOG_WEIGHT_BOUNDS, _LOG_ALPHA_BOUNDS = (-14, 3), (-8, 3)
# With less ridge the kernel may grow so wide that the fit is a sum over single columns. That suits
# an RBF network, but lets useless columns keep a weight that would spoil a search for neighbours.
_KNN_LOG_ALPHA_BOUNDS = (-2.5, 3)
_COLUMN_PENALTY = 0.005  # the share of the validation error that a selected column must remove
_MAX_SELECTION_PASSES = 3


def sample_rows(n_rows: int, random: np.random.RandomState) -> Positions:
    """Return the positions of the rows to learn weights from, in random order."""
    size = int(np.clip(_SAMPLE_SHARE * n_rows, _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE))
    return random.permutation(n_rows)[:size]


def learn_metric(
    loss: LeaveOneOutLoss,
    is_isotropic: bool = False,
    is_for_knn: bool = True,
    is_selected: Array | None = None,
    deadline: float = math.inf,
) -> LearnedMetric:
    """Return the column weights and the ridge penalty that minimise `loss`, found by L-BFGS.

    With `is_isotropic`, all columns share one weight. `is_for_knn` keeps the ridge high enough for
    the weights to suit a search for neighbours. Columns outside the mask `is_selected` get weight
    0. The search stops early when `time.monotonic` passes `deadline`.
    """
    columns = np.unique(loss.sources)
    columns = columns if is_selected is None else columns[is_selected[columns]]
    if not len(columns):
        return LearnedMetric(np.zeros(loss.n_columns), 1.0, loss.power)
    n_weights = 1 if is_isotropic else len(columns)
    shrinkage = _SHRINKAGE[loss.power] / loss.n_rows

    def weights_and_alpha(logs: Floats) -> tuple[Floats, float]:
        weights = np.zeros(loss.n_columns)
        weights[columns] = np.exp(logs[:-1])
        return weights, math.exp(logs[-1])

    def objective(logs: Floats) -> tuple[float, Floats]:
        value, d_columns, d_alpha = loss(*weights_and_alpha(logs))
        d_weights = d_columns[columns].sum(keepdims=True) if is_isotropic else d_columns[columns]
        deviations = logs[:-1] - logs[:-1].mean()
        gradient = np.r_[d_weights + 2 * shrinkage * deviations, d_alpha]
        return value + shrinkage * (deviations @ deviations), gradient

    def stop_at_deadline(_: Any) -> None:
        if time.monotonic() > deadline:
            raise StopIteration

    alpha_bounds = _KNN_LOG_ALPHA_BOUNDS if is_for_knn else _LOG_ALPHA_BOUNDS
    best = minimize(
        objective,
        np.log([_INITIAL_WEIGHT_SUM[loss.power] / len(columns)] * n_weights + [_INITIAL_ALPHA]),
        jac=True,
        method="L-BFGS-B",
        bounds=[_LOG_WEIGHT_BOUNDS] * n_weights + [alpha_bounds],
        callback=stop_at_deadline,
        options={"maxiter": _MAX_ITERATIONS, "maxfun": _MAX_ITERATIONS + 5, "ftol": 1e-4},
    )
    return LearnedMetric(*weights_and_alpha(best.x), loss.power)


def select_columns(
    loss_on: LossOnRows, sample: Positions, groups: Positions | None, is_forward: bool
) -> Array:
    """Return a mask of the columns that greedy forward or backward selection keeps.

    The weights are learned on half of the sample, and each subset is scored on the other half.
    `loss_on` makes the loss on some of the training rows.
    """
    groups = np.arange(len(sample)) if groups is None else groups[sample]
    is_held_out = np.unique(groups, return_inverse=True)[1] % 2 == 1
    if min(is_held_out.sum(), (~is_held_out).sum()) < 2:
        raise ValueError("select needs at least 4 rows, and 2 groups if there are any.")
    weights, alpha, _ = learn_metric(loss_on(sample[~is_held_out]))
    validation_loss = loss_on(sample[is_held_out])

    def cost(is_kept: Array) -> float:
        return validation_loss(weights * is_kept, alpha)[0] + _COLUMN_PENALTY * is_kept.sum()

    heaviest_first = np.argsort(-weights, kind="stable")
    is_kept = np.full(len(weights), not is_forward)
    is_kept[heaviest_first[0]] = True
    lowest = cost(is_kept)
    for _ in range(_MAX_SELECTION_PASSES):
        before = lowest
        for column in heaviest_first if is_forward else heaviest_first[::-1]:
            subset = is_kept.copy()
            subset[column] = is_forward
            if subset.any() and is_kept[column] != is_forward and (new := cost(subset)) < lowest:
                is_kept, lowest = subset, new
        if lowest == before:
            break
    return is_kept
