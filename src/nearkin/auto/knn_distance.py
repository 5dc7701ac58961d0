"""A row's mean distance to its nearest training rows, on which the width of its interval depends.

Conformal intervals hold only if held-out rows and new rows are measured alike. A fold has fewer
rows than the final model and other column weights, so distances in it are longer, and intervals
calibrated on them are too narrow. Held-out rows are therefore measured in the final model, each
with itself and its group left out.
"""

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import make_metric
from nearkin.model_selection.folds import Fold, held_out_rows
from nearkin.search import Searcher

_N_NEIGHBORS = 5
_MAX_SKIPPED_ROWS = 200  # a larger group gets an index without it, instead of a longer search
# A fold is separated if its test rows lie this many times farther out than in a shuffled fold.
_MIN_SEPARATION = 1.2


def manhattan_searcher(rows: Array, n_jobs: int | None) -> Searcher:
    return Searcher(rows, make_metric("manhattan"), n_jobs=n_jobs, copy=False)


def mean_knn_distance(searcher: Searcher, queries: Array, n_jobs: int | None) -> Floats:
    """Return each query's mean distance to its nearest few training rows."""
    k = min(_N_NEIGHBORS, searcher.n_rows)
    return searcher.nearest(queries, k, n_jobs=n_jobs)[0].mean(axis=1)


def typical_distance(distances: Floats) -> float:
    """Return the median of the distances that are not 0."""
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def held_out_knn_distance(
    searcher: Searcher,
    folds: list[Fold],
    groups: Positions | None,
    are_shuffled: bool,
    n_jobs: int | None,
) -> Floats:
    """Return the mean kNN distance of the folds' test rows, one fold after another.

    Folds that are not known to be shuffled may separate their test rows from their training rows,
    in time or in space, as new rows will be separated. The test rows are then measured against
    their own fold's training rows.
    """
    if groups is None or not np.ptp(groups):
        groups = np.arange(searcher.n_rows)
    left_out = _distance_to_other_groups(searcher, held_out_rows(folds), groups, n_jobs)
    if are_shuffled:
        return left_out
    by_fold = [_distance_between(searcher, test, train, n_jobs) for train, test in folds]
    in_folds = np.concatenate(by_fold)
    # Fewer rows alone lengthen distances by at most the ratio of the counts, as in one dimension.
    thinning = np.mean([searcher.n_rows / len(fold.train) for fold in folds])
    return in_folds if in_folds.mean() > _MIN_SEPARATION * thinning * left_out.mean() else left_out


def _distance_to_other_groups(
    searcher: Searcher, rows: Positions, groups: Positions, n_jobs: int | None
) -> Floats:
    """Return the mean kNN distance of each of `rows` to the rows outside its own group."""
    # The searcher's own rows are cross-fitted, so that no target mean includes the row's target.
    queries, own_groups = np.asarray(searcher.take(rows)), groups[rows]
    means, sizes = np.empty(len(queries)), np.bincount(groups)[own_groups]
    is_small = sizes <= _MAX_SKIPPED_ROWS
    if is_small.any():
        k = min(_N_NEIGHBORS + int(sizes[is_small].max()), searcher.n_rows)
        distances, neighbors = searcher.nearest(queries[is_small], k, n_jobs=n_jobs)
        is_other = groups[neighbors] != own_groups[is_small, None]
        is_counted = is_other & (is_other.cumsum(axis=1) <= _N_NEIGHBORS)
        means[is_small] = distances.mean(axis=1, where=is_counted)
    for group in np.unique(own_groups[~is_small]):
        in_group, others = own_groups == group, np.flatnonzero(groups != group)
        means[in_group] = _distance_between(searcher, rows[in_group], others, n_jobs)
    return means


def _distance_between(
    searcher: Searcher, test: Positions, train: Positions, n_jobs: int | None
) -> Floats:
    """Return the mean kNN distance of each of the searcher's `test` rows to its `train` rows."""
    subset = manhattan_searcher(np.asarray(searcher.take(train)), n_jobs)
    return mean_knn_distance(subset, np.asarray(searcher.take(test)), n_jobs)
