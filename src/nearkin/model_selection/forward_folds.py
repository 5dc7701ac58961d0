"""Folds that run forward in time, and a rule for stopping once enough rows have been tested."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin._typing import Positions
from nearkin.model_selection.folds import Fold

_MAX_PERIODS = 5
# The errors within a group, or at one time, are correlated, so many rows alone are not enough.
_ENOUGH_GROUPS = 30


@dataclass(frozen=True)
class ForwardFolds:
    """A splitter whose `groups` are times. Each period is predicted from all earlier rows.

    The test periods cover the later half of the times, so every model trains on at least the
    earlier half. They come latest first, and stop once `enough_rows` rows have been tested.
    """

    enough_rows: int

    def split(self, X: Any, y: Any, groups: Positions) -> Iterator[Fold]:
        times = np.unique(groups)
        later = times[(len(times) + 1) // 2 :]
        periods = np.array_split(later, min(_MAX_PERIODS, len(later)))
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
    """Yield folds until they have tested `enough_rows` rows, and enough groups if there are any."""
    n_rows = n_groups = 0
    for fold in folds:
        yield fold
        n_rows += len(fold.test)
        n_groups += 0 if groups is None else len(np.unique(groups[fold.test]))
        if n_rows >= enough_rows and (groups is None or n_groups >= _ENOUGH_GROUPS):
            return
