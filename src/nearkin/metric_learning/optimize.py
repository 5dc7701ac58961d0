"""Descends the leave-one-out loss to a weight for each column, and selects columns by it."""

import math
import time
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.feature_transform import Coordinates
from nearkin.metric_learning.loss import Loss
from nearkin.metric_learning.training_set import Examples

# Weights are few numbers, so beyond the first rows only a share adds enough to be worth its time.
_ROWS_ALL_USED, _SHARE_USED, _MAX_ROWS_USED = 1200, 0.1, 4800
_MAX_STEPS = 20
_EVENNESS = {1: 4.0, 2: 2.0}  # by power: the pull of log weights to their mean, in rows
_FIRST_TOTAL = {1: 0.5, 2: 0.2}
_FIRST_ALPHA = 0.1
_LOG_WEIGHTS, _LOG_ALPHA = (-14, 3), (-8, 3)
# With less ridge the kernel may grow so wide that the fit is a sum over single columns. That suits
# a network, but lets useless columns keep a weight that would spoil a search for neighbours.
_LOCAL_LOG_ALPHA = (-2.5, 3)
_WORTH_A_COLUMN = 0.005  # the share of the validation error that a column must remove
_MAX_PASSES = 3


class LearnedMetric(NamedTuple):
    """The distance is the sum of weight * gap ** power, in a kernel of width 1 with this ridge."""

    weights: Floats  # by column; 0 for one that is constant or left out
    alpha: float
    power: int

    def factors(self, sources: Positions) -> tuple[Array, Array]:
        """Each coordinate's factor, and which coordinates to keep: always at least one."""
        factors = (self.weights[sources] ** (1 / self.power)).astype(np.float32)
        is_kept = factors > 0
        is_kept[0] |= not is_kept.any()
        return factors, is_kept

    def stretch(self, rows: Array, sources: Positions) -> Array:
        """Coordinates in which the plain Manhattan or Euclidean distance is the learned one."""
        factors, is_kept = self.factors(sources)
        return rows.compress(is_kept, axis=1) * factors[is_kept]


def weights_by_name(learned: LearnedMetric, names: tuple[Any, ...] | None) -> dict[Any, float]:
    """Scaled so that the largest is 1."""
    weights = learned.weights / (learned.weights.max() or 1.0)
    return dict(zip(names or range(len(weights)), weights.tolist(), strict=True))


def pick_rows(examples: Examples, random: np.random.RandomState) -> Positions:
    picks = random.permutation(len(examples.weights))
    return picks[: int(np.clip(_SHARE_USED * len(picks), _ROWS_ALL_USED, _MAX_ROWS_USED))]


def learn(
    loss: Loss,
    is_even: bool = False,
    is_local: bool = True,
    allowed: Array | None = None,
    deadline: float = math.inf,
) -> LearnedMetric:
    """With `is_even`, one weight serves all columns. Only those `allowed` get any.

    `is_local` keeps the ridge high enough for the weights to suit a search for neighbours.
    """
    columns = np.unique(loss.sources)
    columns = columns if allowed is None else columns[allowed[columns]]
    if not len(columns):
        return LearnedMetric(np.zeros(loss.n_columns), 1.0, loss.power)
    count, pull = 1 if is_even else len(columns), _EVENNESS[loss.power] / loss.n_rows

    def settings(logs: Floats) -> tuple[Floats, float]:
        weights = np.zeros(loss.n_columns)
        weights[columns] = np.exp(logs[:-1])
        return weights, math.exp(logs[-1])

    def objective(logs: Floats) -> tuple[float, Floats]:
        value, by_column, by_alpha = loss(*settings(logs))
        slopes = by_column[columns].sum(keepdims=True) if is_even else by_column[columns]
        unevenness = logs[:-1] - logs[:-1].mean()
        return value + pull * (unevenness @ unevenness), np.r_[
            slopes + 2 * pull * unevenness, by_alpha
        ]

    def stop_when_late(_: Any) -> None:
        if time.monotonic() > deadline:
            raise StopIteration

    start = np.log([_FIRST_TOTAL[loss.power] / len(columns)] * count + [_FIRST_ALPHA])
    best = minimize(
        objective,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[_LOG_WEIGHTS] * count + [_LOCAL_LOG_ALPHA if is_local else _LOG_ALPHA],
        callback=stop_when_late,
        options={"maxiter": _MAX_STEPS, "maxfun": _MAX_STEPS + 5, "ftol": 1e-4},
    )
    return LearnedMetric(*settings(best.x), loss.power)


def select_columns(
    coordinates: Coordinates, rows: Array, examples: Examples, picks: Positions, is_forward: bool
) -> Array:
    """Which columns earn their place on half of the rows, under weights from the other half."""
    groups = np.arange(len(picks)) if examples.groups is None else examples.groups[picks]
    is_judge = np.unique(groups, return_inverse=True)[1] % 2 == 1
    if min(is_judge.sum(), (~is_judge).sum()) < 2:
        raise ValueError("select needs at least 4 rows, and 2 groups if there are any.")
    teacher, judge = (
        Loss(coordinates, rows, examples, picks[half], power=1) for half in (~is_judge, is_judge)
    )
    weights, alpha, _ = learn(teacher)

    def cost(is_kept: Array) -> float:
        return judge(weights * is_kept, alpha)[0] + _WORTH_A_COLUMN * is_kept.sum()

    heaviest_first = np.argsort(-weights, kind="stable")
    is_kept = np.full(len(weights), not is_forward)
    is_kept[heaviest_first[0]] = True
    least = cost(is_kept)
    for _ in range(_MAX_PASSES):
        before = least
        for column in heaviest_first if is_forward else heaviest_first[::-1]:
            trial = is_kept.copy()
            trial[column] = is_forward
            if trial.any() and is_kept[column] != is_forward and (tried := cost(trial)) < least:
                is_kept, least = trial, tried
        if least == before:
            break
    return is_kept
