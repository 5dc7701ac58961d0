"""How far a row lies from the training rows, which sets the width of its interval.

Conformal intervals hold only if held-out rows and new rows are measured alike. A fold has fewer
rows than the final model and other column weights, so distances in it are longer, and intervals
calibrated on them are too narrow. Held-out rows are therefore measured in the final model, each
with itself and its group left out.
"""

from collections.abc import Sequence

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import make_metric
from nearkin.model_selection.folds import Fold
from nearkin.search import Searcher

_NEAR_ROWS = 5
_MAX_SKIPPED_ROWS = 200  # a larger group is left out of the index, and not skipped in a search
_SEPARATION = 1.2  # how much more remote than by chance the rows of a separated fold are


def manhattan_searcher(rows: Array, n_jobs: int | None) -> Searcher:
    return Searcher(rows, make_metric("manhattan"), n_jobs=n_jobs, copy=False)


def remoteness(searcher: Searcher, queries: Array, n_jobs: int | None) -> Floats:
    """The mean distance to the nearest few training rows."""
    k = min(_NEAR_ROWS, searcher.n_rows)
    return searcher.nearest(queries, k, n_jobs=n_jobs)[0].mean(axis=1)


def held_out_remoteness(
    searcher: Searcher,
    folds: Sequence[Fold],
    groups: Positions | None,
    are_shuffled: bool,
    n_jobs: int | None,
) -> Floats:
    """The remoteness of the folds' test rows, end to end.

    Folds that are not known to be shuffled may keep their test rows apart, in time or in space, as
    new rows will be. Those rows are then measured against their own fold's training rows.
    """
    rows = np.concatenate([fold.test for fold in folds])
    # As the model holds them, so that a mean target that stands for text omits the row's own.
    queries = np.asarray(searcher.take(rows))
    if groups is None or not np.ptp(groups):
        groups = np.arange(searcher.n_rows)
    left_out = _outside_own_group(searcher, queries, groups[rows], groups, n_jobs)
    if are_shuffled:
        return left_out
    parts = np.split(queries, np.cumsum([len(fold.test) for fold in folds])[:-1])
    pairs = zip(folds, parts, strict=True)
    in_folds = np.concatenate([_among(searcher, fold.train, part, n_jobs) for fold, part in pairs])
    # Taking rows away at random lengthens distances most along a line: in step with their share.
    thinning = np.mean([searcher.n_rows / len(fold.train) for fold in folds])
    return in_folds if in_folds.mean() > _SEPARATION * thinning * left_out.mean() else left_out


def _outside_own_group(
    searcher: Searcher, queries: Array, own_groups: Positions, groups: Positions, n_jobs: int | None
) -> Floats:
    remote, sizes = np.empty(len(queries)), np.bincount(groups)[own_groups]
    is_small = sizes <= _MAX_SKIPPED_ROWS
    if is_small.any():
        k = min(_NEAR_ROWS + int(sizes[is_small].max()), searcher.n_rows)
        distances, found = searcher.nearest(queries[is_small], k, n_jobs=n_jobs)
        is_other = groups[found] != own_groups[is_small, None]
        is_near = is_other & (is_other.cumsum(axis=1) <= _NEAR_ROWS)
        remote[is_small] = distances.mean(axis=1, where=is_near)
    for group in np.unique(own_groups[~is_small]):
        is_member = own_groups == group
        others = np.flatnonzero(groups != group)
        remote[is_member] = _among(searcher, others, queries[is_member], n_jobs)
    return remote


def _among(searcher: Searcher, rows: Positions, queries: Array, n_jobs: int | None) -> Floats:
    return remoteness(manhattan_searcher(np.asarray(searcher.take(rows)), n_jobs), queries, n_jobs)
