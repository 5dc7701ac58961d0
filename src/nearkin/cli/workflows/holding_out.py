"""Which rows are held out to measure the error: at random, by group, or the latest."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin._typing import Positions
from nearkin.cli.inputs.training_table import Training
from nearkin.model_selection.folds import Fold, shuffled_folds

FOLDS = 5
# This many rows fix an error rate to within one point in a hundred, 19 times out of 20.
ENOUGH_ROWS = 10_000
# However many its rows, one group or time shows only once how wrong a new one can be.
_ENOUGH_GROUPS = 30


@dataclass(frozen=True)
class ForwardFolds:
    """A splitter whose `groups` are times. Each fold is predicted from all earlier rows.

    The folds cover the later half of the times, so no model has to learn from a sliver.
    """

    enough_rows: int

    def split(self, X: Any, y: Any, groups: Positions) -> Iterator[Fold]:
        times = np.unique(groups)
        later = times[(len(times) + 1) // 2 :]
        periods = np.array_split(later, min(FOLDS, len(later)))
        folds = (
            Fold(np.flatnonzero(groups < period[0]), np.flatnonzero(np.isin(groups, period)))
            for period in reversed(periods)
        )
        return until_enough(folds, self.enough_rows, groups)

    def get_n_splits(self, X: Any, y: Any, groups: Positions) -> int:
        return len(list(self.split(X, y, groups)))


def until_enough(
    folds: Iterable[Fold], enough_rows: int, groups: Positions | None
) -> Iterator[Fold]:
    n_rows = n_groups = 0
    for fold in folds:
        yield fold
        n_rows += len(fold.test)
        n_groups += 0 if groups is None else len(np.unique(groups[fold.test]))
        if n_rows >= enough_rows and (groups is None or n_groups >= _ENOUGH_GROUPS):
            return


def outer_folds(training: Training, seed: int) -> list[Fold]:
    if training.times is not None:
        return list(ForwardFolds(ENOUGH_ROWS).split(None, None, training.times))
    labels = training.targets if training.is_classification else None
    folds = shuffled_folds(len(training.y), FOLDS, labels, training.groups, seed)
    return list(until_enough(folds, ENOUGH_ROWS, training.groups))


def cluster_ids(training: Training, rows: Positions) -> Positions:
    """For each row of the table, the rows that stand or fall with it when `rows` are judged."""
    if training.times is not None:  # errors at neighbouring times go together
        return training.times // int(np.sqrt(len(np.unique(training.times[rows]))))
    return np.arange(len(training.y)) if training.groups is None else training.groups
