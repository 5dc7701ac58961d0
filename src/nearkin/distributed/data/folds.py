"""Splits the rows of a Dask table into folds, which are the same as on one machine."""

import copy
from collections.abc import Iterator
from operator import getitem
from typing import Any

import numpy as np
from distributed import Future
from sklearn.utils import check_random_state

from nearkin._typing import Floats, Positions
from nearkin.distributed.cluster import submit
from nearkin.distributed.data.blocks import Blocks, concat_blocks
from nearkin.distributed.data.targets import ShardedTargets, TargetSummary
from nearkin.model_selection.folds import make_folds


class ShardedFolds:
    """The folds that `cv` stands for, kept on a worker. Leave-one-out has none."""

    def __init__(
        self, cv: Any, targets: ShardedTargets, groups: Blocks | None, random_state: Any
    ) -> None:
        self._client = client = targets.encoded.client
        self._sides = submit(
            client,
            _sides,
            _repeatable(cv),
            targets.summary,
            groups and submit(client, concat_blocks, *groups.futures),
            _seeded(random_state),
            *targets.encoded.futures,
        )
        self.train_sizes: list[int] = submit(client, _train_sizes, self._sides).result()

    def __iter__(self) -> Iterator[list[Future]]:
        """Yield futures of each fold's training positions and test positions, both ascending."""
        for at in range(0, 2 * len(self.train_sizes), 2):
            yield [submit(self._client, getitem, self._sides, side) for side in (at, at + 1)]


def _repeatable(cv: Any) -> Any:
    """Return a `cv` that gives the same folds each time, since Dask may run a task again."""
    if isinstance(cv, Iterator):
        return list(cv)
    cv = copy.copy(cv)
    if hasattr(cv, "random_state"):
        cv.random_state = _seeded(cv.random_state)
    return cv


def _seeded(random_state: Any) -> Any:
    return int(check_random_state(None).randint(2**31)) if random_state is None else random_state


def _sides(
    cv: Any, summary: TargetSummary, groups: Any, random_state: Any, *encoded: Floats
) -> list[Positions]:
    """Return the training positions and then the test positions of each fold, in one list."""
    first_output = np.concatenate([block[:, 0] for block in encoded])
    stratify = bool(summary.classes) and not summary.target_shape
    y = first_output.astype(np.int64) if summary.classes else first_output
    weights = np.concatenate([block[:, -1] for block in encoded]) if summary.is_weighted else None
    folds = make_folds(cv, np.empty((len(y), 0)), y, groups, stratify, random_state, weights)
    return [np.sort(side) for fold in folds or () for side in fold]


def _train_sizes(sides: list[Positions]) -> list[int]:
    return [len(train) for train in sides[::2]]
