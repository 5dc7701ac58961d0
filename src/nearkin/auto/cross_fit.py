"""Has each member answer rows that neither it, nor its distance, nor the coordinates ever saw."""

import time
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from nearkin._exceptions import NearkinWarning
from nearkin._typing import Array, Floats, Positions
from nearkin.auto.members import DISTANCES, MEMBER_SPECS, FitContext, Member, is_affordable
from nearkin.metric_learning.feature_transform import Coordinates, fit_coordinates
from nearkin.metric_learning.loss import Loss
from nearkin.metric_learning.optimize import LearnedMetric, learn, pick_rows
from nearkin.metric_learning.training_set import Reading
from nearkin.model_selection import progress
from nearkin.model_selection.folds import Fold, check_disjoint_folds, make_folds, shuffled_folds
from nearkin.model_selection.metric_inputs import placed_in_table

_REFIT_COST = 1.0  # the final fit, in folds: it has more rows, but learns no weights
_FOLDS, _ENOUGH_HELD_OUT, _MAX_HELD_OUT = 5, 2500, 10_000
_ENOUGH_GROUPS = 20


class OutOfFoldScores(NamedTuple):
    """The held-out rows of all folds, end to end."""

    rows: Positions
    scores: dict[str, Floats]  # by member: (rows, outputs)
    distances: dict[str, LearnedMetric]  # the mean over the folds
    n_folds: int


def trial_folds(cv: Any, X: Any, reading: Reading, seed: int) -> list[Fold]:
    """Folds of the rows that count. A user's splitter sees all of X."""
    examples = reading.examples
    if len(reading.y) < 2 or (examples.groups is not None and not examples.groups.any()):
        raise ValueError(
            f"sample_weight is zero for all but one {'row' if len(reading.y) < 2 else 'group'}, "
            "so none is left to validate on."
        )
    labels = examples.targets.argmax(axis=1) if examples.is_classification else None
    if cv is None:
        count = max(_FOLDS, len(reading.y) // _MAX_HELD_OUT)
        folds = []
        for fold in shuffled_folds(len(reading.y), count, labels, examples.groups, seed):
            folds.append(fold)
            if _are_enough(folds, examples.groups):
                break
        return folds
    if isinstance(cv, Integral):
        return list(shuffled_folds(len(reading.y), int(cv), labels, examples.groups, seed))
    given = make_folds(
        cv, X, reading.given_y, reading.given_groups, examples.is_classification, seed
    )
    if given is None:
        raise ValueError(
            "cv=LeaveOneOut() would refit everything for each row. Give a number of folds."
        )
    check_disjoint_folds(given)
    places = np.full(len(reading.given_y), -1)
    places[reading.positions] = np.arange(len(reading.y))
    folds = [Fold(*(places[side][places[side] >= 0] for side in fold)) for fold in given]
    if not (folds := [fold for fold in folds if len(fold.train) and len(fold.test)]):
        raise ValueError(
            "sample_weight is zero for all the training rows or all the held-out rows of each "
            "fold. Use other folds."
        )
    return folds


def _are_enough(folds: list[Fold], groups: Positions | None) -> bool:
    held = np.concatenate([fold.test for fold in folds])
    if len(held) < _ENOUGH_HELD_OUT:
        return False
    if groups is None or len(folds) >= _FOLDS:
        return True
    # However many its rows, one group shows only once how wrong a new group can be.
    shares = np.bincount(groups[held]) / len(held)
    return bool(1 / (shares @ shares) >= _ENOUGH_GROUPS)


def run_trials(
    task: FitContext,
    names: Sequence[str],
    are_optional: bool,
    folds: Sequence[Fold],
    deadline: float,
) -> OutOfFoldScores:
    """Members that `are_optional` may be skipped as too slow. The deadline can drop any but one."""
    parts: list[OutOfFoldScores] = []
    sizes = []
    for fold in folds:
        start = time.monotonic()
        # The first fold leaves time for the final fit. Later ones begin only if they can end.
        own_deadline = np.inf if parts else start + (deadline - start) / (1 + _REFIT_COST)
        with warnings.catch_warnings(), progress.step(len(parts), len(folds) + 1):
            warnings.simplefilter("ignore", NearkinWarning)  # the final fit gives those that matter
            parts.append(_try_fold(task, names, are_optional and not parts, fold, own_deadline))
        names = list(parts[0].scores)
        sizes.append(len(fold.train))
        if (now := time.monotonic()) + (now - start) * (1 + _REFIT_COST) > deadline:
            break
    return OutOfFoldScores(
        np.concatenate([part.rows for part in parts]),
        {name: np.concatenate([part.scores[name] for part in parts]) for name in names},
        {key: _mean([part.distances[key] for part in parts], sizes) for key in parts[0].distances},
        len(parts),
    )


def _try_fold(
    task: FitContext, names: Sequence[str], are_optional: bool, fold: Fold, deadline: float
) -> OutOfFoldScores:
    held_out, random = task.examples.table.take(fold.test), np.random.RandomState(task.seed)
    task = task._replace(examples=task.examples.take(fold.train))
    teachers = task.examples.teaching()
    coordinates, rows = fit_coordinates(teachers, random)
    with placed_in_table(held_out.names, fold.test):
        queries = coordinates.of(held_out)
    picks = pick_rows(teachers, random)
    distances: dict[str, LearnedMetric] = {}

    def distance(key: str) -> LearnedMetric:
        if key not in distances:
            power, is_even, is_local = DISTANCES[key]
            loss = Loss(coordinates, rows, teachers, picks, power)
            distances[key] = learn(loss, is_even, is_local, deadline=deadline)
        return distances[key]

    distance("neighbours")  # by which rows are shown and remoteness is judged, whatever the blend
    scores: dict[str, Floats] = {}
    for number, name in enumerate(names):
        if scores and time.monotonic() > deadline:
            break
        if not are_optional or is_affordable(MEMBER_SPECS[name].family, rows, task):
            with progress.step(number, len(names)):
                member = fit_member(
                    name, distance(MEMBER_SPECS[name].distance), coordinates, rows, task
                )
            if any(member.models):
                scores[name] = member.scores(queries, coordinates.sources)
            else:  # the fold trains on one class, for which there is no machine
                only = task.examples.targets[task.examples.weights.argmax()]
                scores[name] = np.tile(only, (len(queries), 1))
    return OutOfFoldScores(fold.test, scores, distances, 1)


def fit_member(
    name: str, learned: LearnedMetric, coordinates: Coordinates, rows: Array, task: FitContext
) -> Member:
    stretched = learned.stretch(rows, coordinates.sources)
    return Member(name, learned, MEMBER_SPECS[name].fit(stretched, learned, task))


def normalized(learned: LearnedMetric) -> LearnedMetric:
    """With weights that sum to 1, so that distances are alike from fold to fold."""
    return learned._replace(weights=learned.weights / (learned.weights.sum() or 1.0))


def _mean(by_fold: list[LearnedMetric], sizes: list[int]) -> LearnedMetric:
    """Steadier than one more descent on all rows, and free."""
    weights = np.average([each.weights for each in by_fold], axis=0, weights=sizes)
    log_alpha = np.average(np.log([each.alpha for each in by_fold]), weights=sizes)
    return LearnedMetric(weights, float(np.exp(log_alpha)), by_fold[0].power)
